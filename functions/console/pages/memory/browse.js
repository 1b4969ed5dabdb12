// The latest memories or a search's results, beside the graph and the memory that is chosen.

import { h } from "../../lib/dom.js";
import { choice, swatch } from "../../lib/figures.js";
import { count } from "../../lib/format.js";
import { keepInAddress } from "../../lib/listing.js";
import { action, badge, empty, load, time, toast } from "../../lib/parts.js";
import { detail } from "./detail.js";
import { CATEGORIES, colourOf, graph } from "./graph.js";
import { seconds } from "./namespace.js";
import { reasons } from "./reasons.js";

const PAGE_SIZE = 20;
const MIN_SCORE = 0.3; // Below it, an agent's query would not find the memory.
const NEAREST = 30;
const KINDS = { "": "All kinds", ...Object.fromEntries(CATEGORIES.map((kind) => [kind, kind])) };

/** The address keeps the `search`, the `kind`, how many `pages` are shown, and the chosen `memory`. */
export function browse(memory, query) {
  const list = h(".stack");
  const side = h(".stack.memory-side", { tabindex: -1 });
  let category = CATEGORIES.includes(query.get("kind")) ? query.get("kind") : "";
  let chosen = query.get("memory");

  function keep(parts) {
    for (const [name, value] of Object.entries(parts)) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    if (list.isConnected) keepInAddress(query);
  }

  function filter() {
    keep({ search: field.value.trim(), kind: category, pages: null });
    showList();
  }

  function showList() {
    const text = query.get("search");
    kinds.hidden = Boolean(text);
    return load(list, () => (text ? search(text) : latest()));
  }

  async function search(text) {
    const { results } = await memory.tool("query_explain", { text, top_k: 10 });
    if (!results.length) return empty("search", "Nothing matches", "Try other words.");
    const items = results.map((hit) => item(hit, reasons(hit)));
    return [h("h2", "Best matches"), h("ol.plain.memories", items)];
  }

  async function latest() {
    const items = h("ol.plain.memories");
    const more = h("button.button", { onclick: action(addPage) }, "Show more");
    const shown = new Set(); // A memory made meanwhile pushes a shown one onto the next page.
    let offset = 0;
    async function add() {
      const found = await memory.read("memories", { category, limit: PAGE_SIZE, offset });
      const added = found.memories.filter(({ id }) => !shown.has(id)).map((each) => item(each));
      for (const { id } of found.memories) shown.add(id);
      items.append(...added);
      offset += PAGE_SIZE;
      more.hidden = offset >= found.count;
      return { total: found.count, added };
    }
    async function addPage() {
      const { added } = await add();
      added[0]?.firstChild.focus();
      keep({ pages: offset / PAGE_SIZE });
    }
    const { total } = await add();
    while (!more.hidden && offset < PAGE_SIZE * Number(query.get("pages"))) await add();
    if (!total) return empty("memory", "There are none", "Choose another kind, or add a memory.");
    return [h("h2", "Latest", h("span.muted.small", ` of ${count(total)}`)), items, more];
  }

  function item({ id, definition, category: kind, observed_at, faded, score }, why) {
    const isWeak = score < MIN_SCORE;
    const attributes = { "data-id": id, "aria-current": id === chosen, onclick: () => choose(id) };
    const facts = [swatch(colourOf(kind)), kind, " · ", time(seconds(observed_at))];
    return h(
      "li",
      h("button", attributes, h("span.memory-text", definition)),
      h("p.small.muted", facts, faded && " · faded", isWeak && [" ", badge("weak match")]),
      why,
    );
  }

  function choose(id) {
    chosen = id;
    keep({ memory: id });
    for (const button of list.querySelectorAll("[data-id]")) {
      button.ariaCurrent = button.dataset.id === id;
    }
    side.focus({ preventScroll: true });
    side.scrollTop = 0;
    showSide().then(() => {
      // On a phone it is not beside the list.
      const { top } = side.getBoundingClientRect();
      if (id && (top < 0 || top > innerHeight / 2)) side.scrollIntoView();
    });
  }

  function showSide() {
    return load(side, async () => {
      const around = chosen;
      const drawn = memory.read("graph", around ? { around, limit: NEAREST } : {});
      if (!around) return graph(await drawn, null, choose);
      return detail(memory, around, drawn, { choose, close, erased });
    });
  }

  function close() {
    const opener = list.querySelector('[aria-current="true"]');
    choose(null);
    opener?.focus();
  }

  function erased({ count: gone, copies_left: { length: left } }) {
    const copies = left ? ` Others with the same words remain: ${left}.` : "";
    toast(`Erased ${gone} ${gone === 1 ? "memory" : "memories"}.${copies}`);
    choose(null);
    showList();
  }

  const field = h("input", {
    type: "search",
    "aria-label": "Search memory",
    placeholder: "Search by meaning or by words",
    value: query.get("search"),
    oninput: () => field.value || filter(),
  });
  const kinds = choice("Kind", KINDS, category, (kind) => {
    category = kind;
    filter();
  });
  const onsubmit = (event) => {
    event.preventDefault();
    filter();
  };
  const submit = h("button.button.primary", "Search");
  showList();
  showSide();
  return [
    h("form.row.memory-search", { role: "search", onsubmit }, field, kinds, submit),
    h(".memory-columns", list, side),
  ];
}
