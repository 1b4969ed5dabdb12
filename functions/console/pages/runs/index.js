// `#/runs`, `#/runs/<id>/<tab>` and `#/runs/<id>/compare/<other id>`.

import { fill, styles } from "../../lib/dom.js";
import { loading, noSuch } from "../../lib/parts.js";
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
    fill(main, noSuch("run", visit.me, "#/runs", "See all runs"));
  }
}
