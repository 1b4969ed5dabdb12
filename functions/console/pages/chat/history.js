// The sidebar's list of chats, and its search.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { action } from "../../lib/parts.js";

const PAGE = 40;
const TYPING_MS = 200;
const lists = new WeakMap();

/** One for each sign-in, so that opening a chat keeps the search and the place in the list. */
export function historyOf(me) {
  if (!lists.has(me)) lists.set(me, new History());
  return lists.get(me);
}

class History {
  #threads = [];
  #current;
  #scrolled = 0;
  #typing;
  #asking = new AbortController();
  #search = h("input", {
    type: "search",
    placeholder: "Search chats",
    "aria-label": "Search chats",
    maxlength: 200,
    oninput: () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#load([]), TYPING_MS);
    },
  });
  #list = h("nav.chats", {
    "aria-label": "Chats",
    onscroll: () => (this.#scrolled = this.#list.scrollTop),
  });
  #element = h(
    ".chat-list",
    h("a.item", { href: "#/chat" }, icon("plus"), "New chat"),
    h("label.search", icon("search"), this.#search),
    this.#list,
  );

  showIn(side, current) {
    side.append(this.#element);
    this.#list.scrollTop = this.#scrolled;
    const isListed = this.#threads.some((thread) => thread.id === current);
    this.#mark(current);
    if (!isListed) this.#load([]);
  }

  focusSearch() {
    this.#search.focus();
  }

  refresh(current) {
    this.#current = current;
    this.#load([]);
  }

  async #load(earlier, after) {
    this.#asking.abort();
    const { signal } = (this.#asking = new AbortController());
    const query = {
      own: true,
      limit: PAGE,
      q: this.#search.value.trim(),
      after,
    };
    const button = (label, from, cursor) =>
      h("button.button.small", { onclick: action(() => this.#load(from, cursor)) }, label);
    try {
      const { data, next } = await api("/v1/threads", { query, signal });
      this.#threads = [...earlier, ...data];
      const none = query.q
        ? "No chat has those words. Try others."
        : "Your chats will be listed here.";
      const sofar = next ? "None of the latest chats matches." : none;
      const rows = this.#threads.length ? this.#rows() : h("p.muted", sofar);
      fill(this.#list, rows, next && button("Show more", this.#threads, next));
      this.#mark(this.#current);
      if (earlier.length) this.#list.querySelectorAll("a")[earlier.length]?.focus();
    } catch (error) {
      if (signal.aborted) return;
      this.#threads = [];
      fill(this.#list, h("p.muted", error.message), button("Try again", earlier, after));
    }
  }

  #rows() {
    const periods = Map.groupBy(this.#threads, (thread) => periodOf(thread.updated_at));
    const link = ({ id, title }) => {
      const attributes = { href: `#/chat/${encodeURIComponent(id)}`, title, "data-id": id };
      return h("a.item", attributes, h("span.clipped", title || "Untitled"));
    };
    return [...periods].map(([period, threads]) => [h("p.period", period), threads.map(link)]);
  }

  #mark(current) {
    this.#current = current;
    for (const link of this.#list.querySelectorAll("a")) {
      link.ariaCurrent = link.dataset.id === current ? "true" : null;
    }
  }
}

function periodOf(at) {
  const daysBefore = (new Date().setHours(0, 0, 0, 0) / 1000 - at) / 86400;
  if (daysBefore <= 0) return "Today";
  if (daysBefore <= 1) return "Yesterday";
  return daysBefore <= 7 ? "Past week" : "Earlier";
}
