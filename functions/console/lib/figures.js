// Tabs, filters and numbers, for the pages that report on something.

import { sleep } from "./api.js";
import { h, styles } from "./dom.js";
import { costText } from "./format.js";
import { load, notice, refill } from "./parts.js";

await styles(import.meta.resolve("../styles/figures.css"));

const SERIES = 8;
const POLL_MS = 3000;
const DOLLARS = { style: "currency", currency: "USD", maximumFractionDigits: 9 };

/** With every digit that the ledger keeps. */
export const exactMoney = new Intl.NumberFormat("en", DOLLARS).format;

/** Of anything with a `cost` that leaves out what is `unpriced`. Its title has every digit. */
export function cost(priced) {
  return h("span", { title: priced.cost ? exactMoney(priced.cost) : null }, costText(priced));
}

/** The colour of a chart's nth series. */
export const series = (n) => `var(--series-${n % SERIES})`;

/** `titles` is by name, and `address(name)` is where each leads. */
export function tabs(label, titles, current, address) {
  const links = Object.entries(titles).map(([name, title]) =>
    h("a", { href: address(name), "aria-current": name === current ? "page" : null }, title),
  );
  return h("nav.tabs", { "aria-label": label }, links);
}

/** `titles` is by value. That of "" comes first, although an object puts numbers before it. */
export function choice(label, titles, value, onchange) {
  const entries = Object.entries(titles).sort(([a], [b]) => Number(b === "") - Number(a === ""));
  const options = entries.map(([name, title]) =>
    h("option", { value: name, selected: name === String(value) }, title),
  );
  const attributes = { "aria-label": label, onchange: (event) => onchange(event.target.value) };
  return h("select", attributes, options);
}

/** Headline numbers, by their names. */
export function figures(values) {
  const items = Object.entries(values).map(([name, v]) => h("div", h("dt", name), h("dd", v)));
  return h("dl.figures", items);
}

/** A bar filled to `share` of 1. Only decoration: put the number beside it. */
export function meter(share, colour = "var(--accent)") {
  const style = { width: `${Math.max(0, Math.min(1, share)) * 100}%`, background: colour };
  return h("span.meter", h("span", { style }));
}

export const swatch = (colour) => h("span.swatch", { style: { background: colour } });

export function section(title, ...children) {
  return h("section.stack", h("h2", title), children);
}

/** As `load` with `draw(await read())`, and again whenever the answer changes. */
export async function poll(element, read, draw, signal) {
  let shown;
  await load(element, async () => {
    const answer = await read();
    shown = JSON.stringify(answer);
    return draw(answer);
  });
  const stale = notice("warn", "This could not be refreshed, so it may be old. Trying again…");
  for (;;) {
    await sleep(POLL_MS, signal);
    if (document.hidden) continue;
    try {
      const answer = await read();
      stale.remove();
      if (shown !== (shown = JSON.stringify(answer))) refill(element, draw(answer));
    } catch {
      signal.throwIfAborted();
      if (shown) element.prepend(stale);
    }
  }
}
