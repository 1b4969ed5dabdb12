// One memory: its words, where it came from, what it used to say, and its links.

import { h } from "../../lib/dom.js";
import { count, dateTime } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, badge, confirm, iconButton } from "../../lib/parts.js";
import { graph } from "./graph.js";
import { IN_CHATS, seconds } from "./namespace.js";

const percent = (share) => `${Math.round(share * 100)}%`;

export async function detail(memory, id, drawing, { choose, close, erased }) {
  const [held, { history }, around] = await Promise.all([
    memory.tool("retrieve", { id }),
    memory.tool("belief", { concept_id: id }).catch(withoutHistory),
    drawing,
  ]);
  const erase = action(async () => {
    const consequence = `“${around.nodes[0].name}” goes for good from the namespace ${memory.description}, with its history and all that was derived from it. ${IN_CHATS}`;
    if (await confirm("Erase this memory?", consequence, "Erase")) {
      erased(await memory.erase({ id }));
    }
  });
  const { origin, source_file: file } = held.provenance;
  const facts = {
    Observed: dateTime(seconds(held.observed_at)),
    From: file ? `${origin}, ${file}` : origin,
    Importance: percent(held.salience),
    Confidence: percent(held.confidence),
    Retained: `${percent(held.retrievability)}, recalled ${count(held.access_count)}×`,
    Id: h("code", id),
  };
  return h(
    "section.card.stack",
    { "aria-label": "Chosen memory", onkeydown: (event) => event.key === "Escape" && close() },
    h(
      ".row.between",
      h(".row", badge(held.category, "accent"), held.faded && badge("faded")),
      h(
        ".row",
        h("button.button.small", { onclick: erase }, icon("trash"), "Erase"),
        iconButton("close", "Close", close),
      ),
    ),
    h("p.verbatim", held.whole_text),
    h(
      "dl.facts.small",
      Object.entries(facts).map(([name, value]) => [h("dt", name), h("dd.verbatim", value)]),
    ),
    history.length > 0 && [h("h3", "History"), h("ol.plain.history", history.map(step).reverse())],
    around.edges.length > 0 && [h("h3", "Links"), links(id, around, choose)],
    around.edges.length > 0 && graph(around, id, choose),
  );
}

/** A namespace may leave the tool out of its `cognitive_tools`. */
function withoutHistory(error) {
  if (error.code !== "tool_not_found") throw error;
  return { history: [] };
}

function step({ new_definition: text, old_definition: before, reason, valid_from }, n) {
  return h(
    "li",
    h("p.small.muted", `From ${dateTime(seconds(valid_from))}`, reason && ` · ${reason}`),
    h("p.verbatim", text),
    n === 0 && before && before !== text && h("p.verbatim.small.muted", `Before: ${before}`),
  );
}

function links(id, { nodes, edges }, choose) {
  const items = edges
    .filter(({ source, target }) => source === id || target === id)
    .map(({ source, target, relation }) => {
      const other = nodes.find((node) => node.id === (source === id ? target : source));
      const words = source === id ? relation : `${relation} this`;
      const label = badge(relation === "related" ? relation : words, tone(relation));
      return h("li", label, h("button.link", { onclick: () => choose(other.id) }, other.name));
    });
  return h("ul.plain.links", items);
}

const tone = (relation) => (relation === "contradicts" ? "bad" : null);
