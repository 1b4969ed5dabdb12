// Every approval and question that waits for this person, oldest first.

import { api, sleep } from "../../lib/api.js";
import { h, styles } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { empty, load, notice, onlyTenant, page } from "../../lib/parts.js";
import { WaitingItem } from "./item.js";

await styles(import.meta.resolve("./approvals.css"));

const POLL_MS = 3000;
const AT_ONCE = 50;
const ABOUT = "Tool calls and questions that wait for a person, oldest first.";
const NOTHING = "When an agent needs an approval or an answer, it appears here.";

export async function render(main, { query, signal, me, showWaiting }) {
  const items = new Map(); // Each is drawn once, so that what is typed in it stays.
  const answeredHere = new Set(); // A list that was read before the answer still has them.
  let limit = Math.max(AT_ONCE, Math.trunc(query.get("limit")) || 0);
  const list = h("ol.waiting-list", { "aria-label": "Waiting" });
  const nothing = empty("check", "Nothing is waiting", `${NOTHING} ${onlyTenant(me)}`);
  const stale = notice("warn", "This could not be refreshed, so it may be old. Trying again…");
  const more = h("button.button", { onclick: showMore });
  const body = h(".stack");
  main.append(page("Approvals", ABOUT));
  main.firstChild.classList.add("approvals");
  main.firstChild.append(body);

  // By the second click of a double click, the next card may have moved under the pointer.
  list.addEventListener("click", ignoreRepeat, { capture: true });

  async function read() {
    const { data, total } = await api("/v1/pending", { query: { limit }, signal });
    const waiting = new Map(data.map((pending) => [`${pending.run} ${pending.id}`, pending]));
    const outdated = [...answeredHere].filter((key) => waiting.delete(key));
    for (const [key, item] of items) {
      if (waiting.has(key)) continue;
      if (item.hasDraft) item.showAsOver();
      else remove(key);
    }
    for (const [key, pending] of waiting) {
      if (!items.has(key)) add(key, pending);
      items.get(key).showTimes();
    }
    more.hidden = total <= data.length;
    more.textContent = `Show more (${count(total - data.length)} newer)`;
    nothing.hidden = items.size > 0;
    showWaiting(total - outdated.length);
  }

  async function refresh() {
    try {
      await read();
      stale.remove();
    } catch {
      signal.throwIfAborted();
      showWaiting(null);
      if (list.isConnected) body.prepend(stale);
    }
  }

  function add(key, pending) {
    const item = new WaitingItem(pending, me, () => {
      answeredHere.add(key);
      remove(key);
      refresh();
    });
    const later = [...items.values()].filter((other) => other.askedAt > item.askedAt);
    const [next] = later.sort((a, b) => a.askedAt - b.askedAt);
    list.insertBefore(item.element, next?.element ?? null);
    items.set(key, item);
  }

  function remove(key) {
    const element = items.get(key)?.element;
    if (element?.contains(document.activeElement)) {
      const neighbour = element.nextElementSibling ?? element.previousElementSibling;
      (neighbour ?? main.closest("main")).focus();
    }
    element?.remove();
    items.delete(key);
  }

  async function showMore() {
    const last = list.lastElementChild;
    limit += AT_ONCE;
    history.replaceState(null, "", `#/approvals?limit=${limit}`);
    await refresh();
    last?.nextElementSibling?.focus();
  }

  await load(body, async () => {
    await read();
    return [list, nothing, h(".row", more)];
  });
  for (;;) {
    await sleep(POLL_MS, signal);
    if (!document.hidden) await refresh();
  }
}

function ignoreRepeat(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}
