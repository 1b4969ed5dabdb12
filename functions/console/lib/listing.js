// A list that the server filters and pages. Its filters and its page are kept in the address.

import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { choice, poll } from "./figures.js";
import { icon } from "./icons.js";
import { empty, load, refill, table } from "./parts.js";

const PAGE_SIZE = 25;
const CHIP_WORDS = { created_after: "From", created_before: "Before", key: "Key:", without: "No" };
const USUAL_OPTIONS = {
  translate: (same) => same,
  isLive: true,
  turns: ["Newer", "Older"],
  cursorOf: (page) => page.next ?? page.last_id,
};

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
  #refresh;
  #selects = new Map();
  #chips = h(".row");
  #rows = h(".stack.linked-rows");
  // With no submit button, Enter changes a field and sends nothing.
  #form = h("form.row", { role: "search", onsubmit: (event) => event.preventDefault() });

  /**
   * It takes `label`, `path`, `columns`, and the visit's `query`, `signal` and `me`. `nothing()` is
   * shown if there are no rows at all, `translate` turns filters into a query, and `isLive` keeps
   * it up to date. `turns` name the pages before and after, and `cursorOf(page)` is where it ends.
   */
  constructor({ query, ...options }) {
    this.#options = { ...USUAL_OPTIONS, ...options };
    this.#query = query;
    this.#form.ariaLabel = "Filters";
  }

  select(name, label, titles) {
    const value = this.#query.get(name) ?? "";
    const control = choice(label, titles, value, (chosen) => this.filter(name, chosen));
    this.#selects.set(name, control);
    return control;
  }

  input(name, label, attributes) {
    // A date also changes while its year is half typed.
    const onchange = ({ target }) =>
      target.validity.valid && this.filter(name, target.value.trim());
    const control = h("input", {
      name,
      "aria-label": label,
      placeholder: label,
      value: this.#query.get(name),
      autocapitalize: "none",
      onchange,
      ...attributes,
    });
    // Once it is filled, its placeholder no longer says which filter it is.
    return control.type === "date" ? control : h(".filter", { "data-label": label }, control);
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
    this.#open();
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
    this.#open();
  }

  /** Reads the same page again, which stays on show meanwhile. */
  refresh() {
    return this.#refresh();
  }

  #open() {
    const { path, signal, me, translate, isLive } = this.#options;
    const cursors = this.#query.getAll("after");
    if (me) lastAddresses.set(me, { ...lastAddresses.get(me), [currentPlace()]: location.hash });
    const unshown = this.#filters.filter(([name, value]) => !this.#isShown(name, value));
    const chips = unshown.map(([name, value]) => this.#chip(name, value));
    fill(this.#chips, chips);

    this.#showing.abort();
    this.#showing = new AbortController();
    const until = AbortSignal.any([signal, this.#showing.signal]);
    const filters = translate(Object.fromEntries(this.#filters));
    const query = { ...filters, limit: PAGE_SIZE, after: cursors.at(-1) };
    const read = () => api(path, { query, signal: until });
    const draw = (found) => this.#draw(found, cursors);
    this.#refresh = async () => {
      try {
        refill(this.#rows, draw(await read()));
      } catch (error) {
        if (!until.aborted) throw error;
      }
    };
    if (isLive) poll(this.#rows, read, draw, until);
    else load(this.#rows, async () => draw(await read()));
  }

  /** By a control. Any other filter, and a value that a select does not offer, gets a chip. */
  #isShown(name, value) {
    return this.#selects.get(name)?.value === value || Boolean(this.#form.elements.namedItem(name));
  }

  #chip(name, value) {
    const start = Object.hasOwn(CHIP_WORDS, name) ? CHIP_WORDS[name] : `${name} =`;
    const words = `${start} ${value}`;
    const onclick = () => {
      this.filter(name, "");
      [...this.#form.elements].at(-1)?.focus();
    };
    const attributes = { onclick, "aria-label": `Remove the filter ${words}` };
    return h("button.button.small", attributes, h("span.clipped", words), icon("close"));
  }

  #draw(found, cursors) {
    const { label, columns, turns, cursorOf } = this.#options;
    const { data, has_more: hasMore } = found;
    const turn = (words, to) =>
      h("button.button", { "data-key": words, onclick: () => this.#turnTo(to) }, words);
    const newer = cursors.length > 0 && turn(turns[0], cursors.slice(0, -1));
    const older = hasMore && turn(turns[1], [...cursors, cursorOf(found)]);
    const rows = data.length ? table(label, columns, data) : this.#none(hasMore, cursors);
    return [rows, h(".row.end", newer, older)];
  }

  #none(hasOlder, cursors) {
    if (hasOlder) return h("p.muted", "None of these matches. Older ones may.");
    if (cursors.length) return h("p.muted", "There are no more.");
    if (!this.#filters.length) return this.#options.nothing();
    const onclick = () => {
      for (const control of this.#form.elements) control.value = "";
      this.#query = new URLSearchParams();
      this.showNewest();
    };
    const clear = h("button.button", { onclick }, "Clear filters");
    const hint = this.#form.querySelector("input") && "A name has to match exactly.";
    return empty("search", "Nothing matches", hint, clear);
  }
}
