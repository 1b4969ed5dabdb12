// A thread's turns. Each is drawn from its events, whichever tab or client began it.

import { api, sleep } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { action, failed, iconButton } from "../../lib/parts.js";
import { Rewinder } from "./rewind.js";
import { Turn } from "./turn.js";

const TURNS_AT_ONCE = 20;
const TITLE_CHARACTERS = 80;
const NEAR_END_PIXELS = 40;
const POLL_MS = 3000;

/**
 * Tells of `begun` (a new thread, with its title), `sent`, `lost-focus` and `state`. For what
 * others do, it tells of `looked` (with the thread as it is now) and `deleted`.
 */
export class Conversation extends EventTarget {
  #context;
  #isNew;
  #shown = []; // Its turns, oldest first.
  #unconfirmed = {};
  #unconfirmedMessage = null;
  #catchingUp = Promise.resolve();
  #otherTabs = new BroadcastChannel("chat");
  #toldState = "idle";
  #isAtEnd = true;
  #earlier = h(".earlier");
  #turns = h(".turns");
  #scroller = h(".scroller", { tabindex: 0, role: "region", "aria-label": "Conversation" });
  #toEnd = iconButton("send", "Go to the end", () => this.#scrollToEnd());

  constructor(thread, context) {
    super();
    this.id = thread?.id ?? `chat-${randomName()}`;
    this.#isNew = !thread;
    this.#context = {
      ...context,
      rewinder: new Rewinder(this, context.picker),
      rated: (turn) => this.#rated(turn),
      lostFocus: () => this.dispatchEvent(new Event("lost-focus")),
    };
    this.element = h(
      ".conversation",
      fill(this.#scroller, this.#earlier, this.#turns),
      this.#toEnd,
    );
    this.#stayAtEnd();
    this.#keepUp(thread);
  }

  /** `idle`, `working` or `asking`. */
  get state() {
    if (!this.#live) return "idle";
    return this.#live.question ? "asking" : "working";
  }

  /** The turn that is under way, if one is. */
  get #live() {
    const latest = this.#shown.at(-1);
    return latest && !latest.view.ending ? latest : null;
  }

  load() {
    return this.#catchUp();
  }

  /** While a run is under way, the text answers its question, or else joins it. */
  async send(text, files) {
    const ids = files.map((file) => file.id);
    const said = JSON.stringify([text, ids]);
    // If the reply to this was lost, the server may have it already, and the chat may have moved
    // on. Sent the same way again, it is taken once.
    if (this.#unconfirmedMessage?.said !== said) {
      this.#unconfirmedMessage = { said, deliver: this.#deliveryOf(text, ids) };
    }
    try {
      await this.#unconfirmedMessage.deliver();
      this.#unconfirmedMessage = null;
    } catch (error) {
      const wasRefused = error.status >= 400 && error.status < 500;
      if (wasRefused) this.#unconfirmedMessage = null;
      throw error;
    }
    this.#scrollToEnd();
  }

  editLast() {
    this.#shown.at(-1)?.element.querySelector("button.edit")?.click();
  }

  /** How many the person has sent since the one that began `turn`, also while the agent worked. */
  messagesAfter(turn) {
    const turns = this.#shown.filter(({ number }) => number >= turn.number);
    const added = turns.flatMap(({ view }) => view.ofKind("message")).filter((m) => !m.isInput);
    return turns.length - 1 + added.length;
  }

  stop() {
    return api(`/v1/runs/${this.#live.run}/cancel`, { method: "POST" });
  }

  /** A function that sends it, and may be called again. */
  #deliveryOf(text, files) {
    const begin = () => this.startRun({ input: text, files });
    if (!this.#live) return begin;
    if (files.length) throw new Error("Files cannot join a run. Wait for its end, or stop it.");
    const { run, question } = this.#live;
    if (question) {
      return () => api(`/v1/runs/${run}/pending/${question}`, { body: { answer: text } });
    }
    const headers = { "idempotency-key": randomName() };
    return async () => {
      try {
        await api(`/v1/runs/${run}/messages`, { body: { text }, headers });
      } catch (error) {
        if (error.status !== 409) throw error;
        await begin(); // The run has just ended.
      }
    };
  }

  /** `fields` are those of `POST /v1/runs`. */
  async startRun(fields) {
    const { picker, signal } = this.#context;
    const title = this.#isNew ? titleFor(fields.input) : undefined;
    const body = { ...fields, thread: this.id, title, ...picker.target() };
    // If the answer to this was lost, sending it again must not start the work again.
    const asked = JSON.stringify(body);
    if (this.#unconfirmed.asked !== asked) this.#unconfirmed = { asked, key: randomName() };
    const headers = { "idempotency-key": this.#unconfirmed.key };
    await api("/v1/runs", { body, headers });
    this.#unconfirmed = {};
    this.#isNew = false;
    if (signal.aborted) return;
    this.#otherTabs.postMessage({ thread: this.id });
    if (title) this.dispatchEvent(new CustomEvent("begun", { detail: title }));
    this.dispatchEvent(new Event("sent"));
    await this.#catchUp().catch(() => {}); // It has been sent, and the next look will show it.
    this.#scrollToEnd();
  }

  #rated(turn) {
    this.#otherTabs.postMessage({ thread: this.id, rated: turn.run });
    return turn.refresh();
  }

  get #path() {
    return `/v1/threads/${encodeURIComponent(this.id)}`;
  }

  /** This browser's other tabs say when they add to the thread. Other clients must be looked for. */
  async #keepUp(thread) {
    const { signal } = this.#context;
    signal.addEventListener("abort", () => this.#otherTabs.close());
    this.#otherTabs.onmessage = ({ data }) => {
      if (data.thread !== this.id) return;
      const rated = this.#shown.find((turn) => turn.run === data.rated);
      (rated ? rated.refresh() : this.#catchUp()).catch(() => {});
    };
    let seen = thread?.updated_at;
    while (!signal.aborted) {
      try {
        await sleep(POLL_MS, signal);
        if (this.#isNew || document.hidden) continue;
        const latest = await api(this.#path, { signal });
        this.dispatchEvent(new CustomEvent("looked", { detail: latest }));
        const isShown = latest.latest_run && latest.latest_run === this.#shown.at(-1)?.run;
        if (isShown || latest.updated_at === seen) continue;
        // A thread names its run a moment before that run can be read.
        if (await this.#catchUp()) seen = latest.updated_at;
      } catch (error) {
        // Other failures may pass.
        if (error.code === "thread_not_found") return this.dispatchEvent(new Event("deleted"));
      }
    }
  }

  /** One at a time, so that no turn is added twice. Resolves to whether it found a new one. */
  #catchUp() {
    const next = () => this.#showLatest();
    this.#catchingUp = this.#catchingUp.then(next, next);
    return this.#catchingUp;
  }

  async #showLatest() {
    const last = this.#shown.at(-1);
    if (last) {
      const [newest, previous] = (await this.#page(2)).data;
      if (newest?.number === last.number) return false;
      if (previous?.number === last.number && !previous.replaced) {
        this.#show([...this.#shown, this.#turnFor(newest)]);
        return true;
      }
    }
    // More than one is new, or the new one has taken the place of others.
    const page = await this.#page(TURNS_AT_ONCE);
    this.#show(page.data.map((turn) => this.#turnFor(turn)).reverse());
    this.#offerEarlier(page.has_more);
    return page.data.length > 0;
  }

  #page(limit, after) {
    return api(`${this.#path}/turns`, { query: { limit, after }, signal: this.#context.signal });
  }

  #offerEarlier(hasMore) {
    const onclick = action(async () => {
      const page = await this.#page(TURNS_AT_ONCE, this.#shown[0].number);
      const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
      this.#show([...page.data.map((turn) => this.#turnFor(turn)).reverse(), ...this.#shown]);
      this.#offerEarlier(page.has_more);
      this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    });
    fill(this.#earlier, hasMore && h("button.button.small", { onclick }, "Show earlier messages"));
  }

  #turnFor(listed) {
    const known = this.#shown.find((turn) => turn.number === listed.number);
    if (listed.replaced) known?.markReplaced();
    if (known) return known;
    const turn = new Turn(listed, this.#context);
    turn
      .follow(() => this.#tellState())
      .catch((error) => {
        if (error.name !== "AbortError")
          turn.element.append(failed(error, () => location.reload()));
      });
    return turn;
  }

  /** Those that stay are not moved, so they keep the keyboard's focus and what is selected. */
  #show(turns) {
    for (const turn of this.#shown) if (!turns.includes(turn)) turn.element.remove();
    let next = null;
    for (const { element } of turns.toReversed()) {
      if (!element.parentNode) this.#turns.insertBefore(element, next);
      next = element;
    }
    this.#shown = turns;
    this.#tellState();
  }

  #tellState() {
    if (this.state === this.#toldState) return;
    this.#toldState = this.state;
    this.element.classList.toggle("at-work", this.state !== "idle");
    this.dispatchEvent(new Event("state"));
  }

  /** New text keeps the end in view, unless the reader has scrolled up. */
  #stayAtEnd() {
    let top = 0;
    const notePlace = () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      const isNear = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
      this.#toEnd.hidden = this.#isAtEnd = isNear || (this.#isAtEnd && scrollTop >= top);
      top = scrollTop;
    };
    this.#scroller.addEventListener("scroll", notePlace);
    this.#scroller.addEventListener("click", (event) => {
      if (event.target.closest("summary")) this.#isAtEnd = false; // What opens is to be read.
    });
    const observer = new ResizeObserver(() => (this.#isAtEnd ? this.#scrollToEnd() : notePlace()));
    for (const element of [this.#turns, this.#scroller]) observer.observe(element);
    this.#context.signal.addEventListener("abort", () => observer.disconnect());
  }

  #scrollToEnd() {
    this.#toEnd.hidden = this.#isAtEnd = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }
}

function titleFor(text) {
  const characters = [...text.slice(0, 1000).replace(/\s+/g, " ")];
  const cut = characters.length > TITLE_CHARACTERS ? "…" : "";
  return characters.slice(0, TITLE_CHARACTERS).join("") + cut;
}

/** Not `randomUUID`, which a page served over plain HTTP lacks. */
function randomName() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36)).join("");
}
