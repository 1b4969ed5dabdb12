// Stacked bars, one a day. A table holds the same, for keyboards and readers.

import { fill, h } from "../../lib/dom.js";
import { swatch } from "../../lib/figures.js";
import { table } from "../../lib/parts.js";
import { totalOf } from "./accounts.js";
import { shortDay } from "./periods.js";

const LINES = 4;

/**
 * Each of `stacks` is `{name, colour, rows}`, with rows of usage. `of` gives a total's amount, `show`
 * shows a total, and `mark` writes an amount on the scale. A day leads to `addressOf(day)`.
 */
export function chart(title, days, stacks, { of, show, mark }, addressOf) {
  const byDay = new Map(stacks.map((stack) => [stack, Map.groupBy(stack.rows, (row) => row.day)]));
  const part = (stack, day) => totalOf(byDay.get(stack).get(day) ?? []);
  const whole = (day) => totalOf(stacks.map((stack) => part(stack, day)));
  const most = Math.max(...days.map((day) => of(whole(day))));
  const step = roundStep(Number.isInteger(most) ? Math.ceil(most / LINES) || 1 : most / LINES);
  const legend = h("p.legend");

  /** The legend doubles as the tooltip, which then covers nothing. */
  function point(day) {
    const keys = stacks.map((stack) =>
      h("span", swatch(stack.colour), stack.name, day && [" ", show(part(stack, day))]),
    );
    fill(legend, keys, day && h("strong", `${shortDay(day)}: `, show(whole(day))));
  }

  const piece = (stack, day) => {
    const height = `${(100 * of(part(stack, day))) / (step * LINES)}%`;
    return h("span", { style: { height, background: stack.colour } });
  };
  const bars = days.map((day) =>
    h(
      "div",
      { onpointerenter: () => point(day), onclick: () => (location.hash = addressOf(day)) },
      stacks.map((stack) => piece(stack, day)),
    ),
  );
  const scale = Array.from({ length: LINES + 1 }, (_, n) => h("span", mark(step * (LINES - n))));
  const marked = new Set([days[0], days[days.length >> 1], days.at(-1)]);
  const dates = [...marked].map((day) => h("span", shortDay(day)));
  const columns = [
    { title: "Day", cell: (day) => h("a", { href: addressOf(day) }, shortDay(day)) },
    ...stacks.map((s) => ({ title: s.name, cell: (day) => show(part(s, day)), numeric: true })),
    { title: "Total", cell: (day) => show(whole(day)), numeric: true },
  ];
  point(null);
  return h(
    "section.card.stack",
    h("h2", title),
    h(
      ".chart",
      { role: "img", "aria-label": `${title}, also listed below` },
      h(".scale", scale),
      h(".bars", { onpointerleave: () => point(null) }, bars),
      h(".dates", dates),
    ),
    legend,
    h(
      "details.more",
      h("summary", "Show the chart as a table"),
      table(title, columns, days.filter((day) => whole(day).requests).reverse()),
    ),
  );
}

/** The least round number that is no less than `least`. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((digit) => digit * power).find((step) => step >= least);
}
