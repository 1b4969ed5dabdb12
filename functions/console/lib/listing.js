// A list that the server filters and pages. Its filters and its page are kept in the address.

import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { choice, poll } from "./figures.js";
import { icon } from "./icons.js";
import { empty, load, table } from "./parts.js";

const PAGE_SIZE = 25;

/** The choices of a `min_cost` filter. */
export const LEAST_COSTS = {
  "": "Any cost",
  0.01: "$0.01 or more",
  "0.10": "$0.10 or more",
  "1.00": "$1 or more",
};

// By `me`, as the next person to sign in has other rows.
const lastAddresses = new WeakMap();

/** Where a link back to the list at `place` leads: to the filters and the page that it had. */
export const lastAddress = (me, place) => lastAddresses.get(me)?.[place] ?? place;

const currentPlace = () => location.hash.split("?")[0] || "#/";

/** Makes `query` the address's, as a step that Back undoes. The page is not drawn afresh. */
export function keepInAddress(query) {
  const address = query.size ? `${currentPlace()}?${query}` : currentPlace();
  if (address !== location.hash) history.pushState(null, "", address);
}

export class Listing {
  #options;
  #query; // `after` is there once for each newer page.
  #showing = new AbortController();
  #chips = h(".row");
  #rows = h(".stack.linked-rows");
  // With no submit button, Enter changes a field and sends nothing.
  #form = h("form.row", { role: "search", onsubmit: (event) => event.preventDefault() });

  /**
   * It takes `label`, `path`, `columns`, and the visit's `query`, `signal` and `me`. `nothing()` is
   * shown if there are no rows at all, `translate` turns filters into a query, and `isLive` keeps
   * it up to date.
   */
  constructor({ query, ...options }) {
    this.#options = { translate: (same) => same, isLive: true, ...options };
    this.#query = query;
    this.#form.ariaLabel = "Filters";
  }

  select(name, label, titles) {
    const value = this.#query.get(name) ?? "";
    const control = choice(label, titles, value, (chosen) => this.filter(name, chosen));
    // A value that it does not offer is shown as a chip.
    if (Object.hasOwn(titles, value)) control.name = name;
    return control;
  }

  input(name, label) {
    return h("input", {
      name,
      "aria-label": label,
      placeholder: label,
      value: this.#query.get(name),
      autocapitalize: "none",
      onchange: (event) => this.filter(name, event.target.value.trim()),
    });
  }

  filter(name, value) {
    if (value) this.#query.set(name, value);
    else this.#query.delete(name);
    this.showNewest();
  }

  showNewest() {
    this.#turnTo([]);
  }

  /** The list's element, with these controls above it. */
  start(...controls) {
    fill(this.#form, controls);
    this.reload();
    return h(".stack.listing", this.#form, this.#chips, this.#rows);
  }

  get #filters() {
    return [...this.#query].filter(([name]) => name !== "after");
  }

  #turnTo(cursors) {
    if (this.#options.signal.aborted) return; // A field also changes as its page is left.
    this.#query.delete("after");
    for (const cursor of cursors) this.#query.append("after", cursor);
    keepInAddress(this.#query);
    this.reload();
  }

  /** Reads the same page again. */
  reload() {
    const { path, signal, me, translate, isLive } = this.#options;
    if (signal.aborted) return;
    const cursors = this.#query.getAll("after");
    if (me) lastAddresses.set(me, { ...lastAddresses.get(me), [currentPlace()]: location.hash });
    const unshown = this.#filters.filter(([name]) => !this.#form.elements.namedItem(name));
    const chips = unshown.map(([name, value]) => this.#chip(name, value));
    fill(this.#chips, chips);

    this.#showing.abort();
    this.#showing = new AbortController();
    const until = AbortSignal.any([signal, this.#showing.signal]);
    const filters = translate(Object.fromEntries(this.#filters));
    const query = { ...filters, limit: PAGE_SIZE, after: cursors.at(-1) };
    const read = () => api(path, { query, signal: until });
    const draw = (found) => this.#draw(found, cursors);
    if (isLive) poll(this.#rows, read, draw, until);
    else load(this.#rows, async () => draw(await read()));
  }

  #chip(name, value) {
    const words = `${name} = ${value}`;
    const onclick = () => {
      this.filter(name, "");
      this.#form.lastChild?.focus();
    };
    const attributes = { onclick, "aria-label": `Remove the filter ${words}` };
    return h("button.button.small", attributes, h("span.clipped", words), icon("close"));
  }

  #draw({ data, next }, cursors) {
    const { label, columns } = this.#options;
    const turn = (words, to) =>
      h("button.button", { "data-key": words, onclick: () => this.#turnTo(to) }, words);
    const newer = cursors.length > 0 && turn("Newer", cursors.slice(0, -1));
    const older = next && turn("Older", [...cursors, next]);
    const rows = data.length ? table(label, columns, data) : this.#none(next);
    return [rows, h(".row.end", newer, older)];
  }

  #none(hasOlder) {
    if (hasOlder) return h("p.muted", "None of these matches. Older ones may.");
    if (!this.#filters.length) return this.#options.nothing();
    const onclick = () => {
      for (const control of this.#form.elements) control.value = "";
      this.#query = new URLSearchParams();
      this.showNewest();
    };
    const clear = h("button.button", { onclick }, "Clear filters");
    return empty("search", "Nothing matches", "A name has to match exactly.", clear);
  }
}
