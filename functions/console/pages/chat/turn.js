// One request and all that answered it: text, tool calls, tasks and what waits for a person.

import { fill, h, styles } from "../../lib/dom.js";
import { visible } from "../../lib/exact.js";
import { costText } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, badge, copyButton } from "../../lib/parts.js";
import { pendingCard } from "../../lib/pending.js";
import { eventsSince, laterEvents } from "../../lib/run/follow.js";
import { fileList, noticesOf } from "../../lib/run/outcome.js";
import { sourceList } from "../../lib/run/sources.js";
import { thumbs } from "../../lib/run/thumbs.js";
import { isOpen, RunView } from "../../lib/run/view.js";
import { saidPart } from "./said.js";
import { stepPart } from "./step.js";

await styles(import.meta.resolve("./turn.css"));

export class Turn {
  view = new RunView();
  #context;
  #thumbs;
  #drawn = new Map(); // By item: its `element`, and `draw()` for when it has changed.
  #parts = h(".parts");
  #status = h(".status", { role: "status" });
  #outcome = h(".outcome");
  #cost = h("span.cost");
  element = h("article.turn", this.#parts, this.#status, this.#outcome);

  /**
   * The first is one of `GET /v1/threads/{id}/turns`. `context` has `me`, `signal` and `isOwn`,
   * a `rewinder`, and is told that a turn was `rated(turn)`, or has `lostFocus()` with a card.
   */
  constructor({ number, run, replaced, events }, context) {
    Object.assign(this, { number, run });
    this.#context = context;
    if (run && context.isOwn) this.#thumbs = thumbs(run, this.view, () => context.rated(this));
    this.take(events);
    if (replaced) this.markReplaced();
  }

  markReplaced() {
    if (this.element.classList.contains("replaced")) return;
    this.element.classList.add("replaced");
    const why =
      "Replaced by a later message. It stays here, as its tools may have changed something.";
    this.element.prepend(h("p.small.muted", why));
  }

  /** The id of a question that waits for the person's words, if one does. */
  get question() {
    const pending = this.view.openWaits.map((wait) => wait.pending);
    return pending.find(({ kind, schema }) => kind === "question" && !schema)?.id;
  }

  /** Until its run has ended and is paid for. `changed` is called after each batch of events. */
  async follow(changed) {
    if (!this.run) return;
    for await (const events of laterEvents(this.run, this.view, this.#context.signal)) {
      this.take(events);
      changed();
    }
  }

  /** For a rating, which no stream tells of. */
  async refresh() {
    this.take(await eventsSince(this.run, this.view, this.#context.signal));
  }

  take(events) {
    for (const item of this.view.take(events)) this.#draw(item);
    if (!this.view.ending) return this.#drawStatus();
    if (!this.#outcome.firstChild) this.#drawEnding();
    // These two may change after the end.
    this.#thumbs?.show();
    this.#cost.hidden = !(this.view.cost > 0 || this.view.unpriced);
    this.#cost.textContent = costText(this.view);
  }

  #draw(item) {
    const make = partMakerFor(item);
    let part = this.#drawn.get(item);
    if (part?.make !== make) {
      if (part?.element.contains(document.activeElement)) this.#context.lostFocus();
      part?.element.remove();
      this.#drawn.delete(item);
      if (!make) return;
      part = { make, ...make(item, this.run, this.#context.me) };
      this.#parts.insertBefore(part.element, this.#elementAfter(item));
      this.#drawn.set(item, part);
    }
    part?.draw?.();
  }

  #elementAfter(item) {
    const { items } = this.view;
    const next = items.slice(items.lastIndexOf(item) + 1).find((each) => this.#drawn.has(each));
    return next ? this.#drawn.get(next).element : null;
  }

  #drawStatus() {
    const isWaiting = this.view.openWaits.length > 0;
    const saying = this.view.items.findLast((item) => item.isAnswer && isOpen(item));
    const working = saying?.text ? "Answering…" : this.view.activity;
    const words = isWaiting ? "Waiting for an answer." : working;
    if (this.#status.textContent === words) return;
    // A card or moving text speaks for itself, except to a screen reader.
    this.#status.classList.toggle("unseen", isWaiting || Boolean(saying?.text));
    fill(this.#status, h("span.spinner"), words);
  }

  #drawEnding() {
    const { ending, answers, request } = this.view;
    const { isOwn, rewinder } = this.#context;
    const mayRewind = isOwn && request;
    const bubble = this.#drawn.get(request)?.element;
    if (mayRewind) bubble.append(rewinder.requestButtons(this, bubble));
    this.#status.classList.add("unseen");
    if (this.#status.textContent) fill(this.#status, "The run has ended.");
    const again = { onclick: action(() => rewinder.retry(this)) };
    fill(
      this.#outcome,
      fileList(ending.files),
      sourceList(ending.sources, ending.output ?? answers.at(-1)),
      noticesOf(ending, mayRewind && h("button.button.small.retry", again, "Retry")),
      h(
        ".row.turn-foot",
        answers.length > 0 && copyButton("Copy answer", () => answers.join("\n\n")),
        this.#thumbs?.element,
        mayRewind && rewinder.retryButtons(this),
        ending.status === "cancelled" && badge("Stopped"),
        this.run && h("a", { href: `#/runs/${this.run}` }, "View run"),
        this.#cost,
      ),
    );
  }
}

/** Undefined for an item that a chat does not show. */
function partMakerFor(item) {
  switch (item.kind) {
    case "message":
      return item.role === "user" ? requestPart : saidPart;
    case "model":
    case "output":
      return item.isAnswer && (item.text || item.reasoning) ? saidPart : undefined;
    case "tool":
      return item.waits.some(isAgentsQuestion) ? undefined : stepPart;
    case "task":
      return stepPart;
    case "wait":
      if (isOpen(item)) return cardPart;
      return item.pending.kind === "question" ? questionPart : undefined;
  }
}

/** Its call has nothing to show but the question and the answer. */
function isAgentsQuestion({ pending }) {
  return pending.kind === "question" && !pending.schema && !pending.via;
}

function requestPart({ text, files }) {
  const words = text && h("p.verbatim", { dir: "auto" }, text);
  return { element: h(".request", words, fileList(files)) };
}

function cardPart({ pending }, run, me) {
  return { element: pendingCard(run, pending, me) };
}

function questionPart({ pending, status, answer }) {
  const question = h("p.verbatim", { dir: "auto" }, visible(`${pending.arguments.question ?? ""}`));
  const reply =
    status === "answered"
      ? requestPart({ text: answer, files: [] }).element
      : h("div", badge(status === "cancelled" ? "not answered" : status));
  return { element: h(".exchange", h(".question", icon("question"), question), reply) };
}
