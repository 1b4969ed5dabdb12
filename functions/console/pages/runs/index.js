// `#/runs`, `#/runs/<id>/<tab>` and `#/runs/<id>/compare/<other id>`.

import { fill, h, styles } from "../../lib/dom.js";
import { empty, loading, onlyTenant } from "../../lib/parts.js";
import { comparisonPage } from "./comparison.js";
import { listPage } from "./list.js";
import { promptsPage } from "./prompts.js";
import { replayPage } from "./replay.js";
import { runPage } from "./run.js";

await Promise.all(["./runs.css", "./replay.css"].map((file) => styles(import.meta.resolve(file))));

const PAGES = { prompts: promptsPage, replay: replayPage, compare: comparisonPage };

export async function render(main, visit) {
  const [id, tab] = visit.args;
  if (!id) return listPage(main, visit);
  const show = Object.hasOwn(PAGES, tab) ? PAGES[tab] : runPage;
  try {
    await show(fill(main, loading()), id, visit);
  } catch (error) {
    if (error.code !== "run_not_found") throw error;
    const back = h("a.button", { href: "#/runs" }, "See all runs");
    const hint = `It may have been deleted. ${onlyTenant(visit.me)}`;
    fill(main, empty("search", "There is no such run", hint, back));
  }
}
