// How a namespace is doing, and the way to erase all of it.

import { h } from "../../lib/dom.js";
import { figures, meter, section } from "../../lib/figures.js";
import { count } from "../../lib/format.js";
import { action, confirm, notice } from "../../lib/parts.js";
import { IN_CHATS } from "./namespace.js";

export async function vitals(memory, stats, reload) {
  const found = await memory.read("vitals");
  const { largest_component: largest, pe_saturation: surprise } = found;
  const levels = Object.entries(found.vitals).map(([name, value]) => [
    h("dt", name.replace("_", " ")),
    h("dd", meter(value), value.toFixed(2)),
  ]);
  const facts = {
    "Largest piece": `${count(largest.size)} memories`,
    "Its Fiedler value": `${largest.fiedler_value} (the nearer to 0, the more easily it splits)`,
    Surprise: surprise.count
      ? `${surprise.mean_pe.toFixed(2)} over two weeks, and ${surprise.trend}`
      : "Nothing was observed in the last two weeks.",
    Embedder: stats.embedder,
  };
  const consequence = `All the memories (${count(stats.memory_count)}) in it go for good. ${IN_CHATS}`;
  const erase = action(async () => {
    if (!(await confirm(`Erase the namespace ${memory.description}?`, consequence, "Erase")))
      return;
    await memory.erase({ everything: true });
    await reload();
  });
  const rows = Object.entries(facts).map(([name, value]) => [h("dt", name), h("dd", value)]);
  return [
    figures({
      Memories: count(stats.memory_count),
      "Not yet dreamt on": count(stats.unprocessed_observations),
      "Separate pieces": count(found.components),
      "In the largest": `${Math.round((100 * largest.size) / stats.memory_count)}%`,
    }),
    found.triggers.map((advice) => {
      const [tool, why] = advice.split(": ");
      return notice("accent", "Call ", h("code", tool), `: ${why}.`);
    }),
    h(
      ".memory-columns",
      h(".card", section("Levels", h("dl.facts.levels", levels))),
      h(".card", section("Graph", h("dl.facts", rows))),
    ),
    h(
      ".card.row.between",
      h("div", h("h2", "Erase everything"), h("p.muted", "Exports remain.")),
      h("button.button.danger", { onclick: erase }, "Erase namespace"),
    ),
  ];
}
