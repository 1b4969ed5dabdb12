// One approval or question: whose it is and how long it has waited, above its card.

import { fill, h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { notice } from "../../lib/parts.js";
import { pendingCard } from "../../lib/pending.js";

const OVER = "This no longer waits: it was answered elsewhere, it expired, or its run ended.";

export class WaitingItem {
  #pending;
  #done;
  #card;
  #times = h("span");
  #over = h("div", { role: "status" });
  /** Whether the person has typed in its card. */
  hasDraft = false;

  /** `done` is called once it has been answered or dismissed here. */
  constructor(pending, me, done) {
    const { run, title, user, key, created_at } = pending;
    this.#pending = pending;
    this.#done = done;
    this.askedAt = created_at;
    this.#card = pendingCard(run, pending, me, done);
    const agent = [pending.entity ?? pending.pathway, ...(pending.via ?? [])].join(" → ");
    const who = h("span", h("strong", agent), ` for ${user ?? key ?? "the server's operator"}`);
    const link = h("a", { href: `#/runs/${run}` }, "View run");
    this.element = h(
      "li.waiting-item",
      { tabindex: -1, oninput: () => (this.hasDraft = true) },
      h(".row.between", who, h(".row.small.muted", this.#times, link)),
      title && h("p.small.muted.clipped", { title }, title),
      this.#over,
      this.#card,
    );
  }

  showTimes() {
    const { created_at: since, expires_at: until } = this.#pending;
    const now = Date.now() / 1000;
    const waited = h("span", { title: dateTime(since) }, `Waiting ${roughly(now - since)}`);
    const expiry = until
      ? h("span.expiry", { title: dateTime(until) }, `Expires in ${roughly(until - now)}`)
      : "Does not expire";
    fill(this.#times, waited, " · ", expiry);
  }

  /** What was typed can still be read and copied. */
  showAsOver() {
    if (this.#over.hasChildNodes()) return;
    const dismiss = h("button.button.small", { onclick: this.#done }, "Dismiss");
    fill(this.#over, notice("warn", h(".row.between", OVER, dismiss)));
    fill(this.#times);
    for (const button of this.#card.querySelectorAll("button")) button.disabled = true;
  }
}

function roughly(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return "under a minute";
  if (hours < 1) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}
