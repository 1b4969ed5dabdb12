// A planned agent's tasks, wave after wave. Each is a button that says what it waits for.

import { fill, h, styles, svg } from "../../lib/dom.js";
import { exactly } from "../../lib/exact.js";
import { section, series } from "../../lib/figures.js";
import { keepInAddress } from "../../lib/listing.js";
import { badge, notice, refill } from "../../lib/parts.js";
import { layOut } from "./task-layout.js";

await styles(import.meta.resolve("./tasks.css"));

const COLOURS = 7; // The last of the series is grey.

const addressQuery = () => new URLSearchParams(location.hash.split("?")[1]);

export function taskGraph() {
  const picture = h(".task-graph");
  const about = h(".task-details", { "aria-live": "polite" });
  const element = section("Tasks", h(".tasks", picture, about));
  let tasks = [];
  let chosen = addressQuery().get("task");

  function show(latest) {
    element.hidden = !latest.length;
    if (JSON.stringify(latest) === JSON.stringify(tasks)) return;
    tasks = latest;
    if (tasks.length) draw();
  }

  function draw() {
    const { rows, arrows, left, height } = layOut(tasks);
    const task = tasks.find(({ id }) => id === chosen);
    const sources = [...new Set(arrows.map(({ from }) => from))];
    const isChosen = ({ from, to }) => from === chosen || to === chosen;
    // The chosen ones last, and so on top.
    const paths = arrows
      .toSorted((a, b) => Number(isChosen(a)) - Number(isChosen(b)))
      .map((arrow) =>
        svg("path", {
          d: arrow.path,
          class: task && !isChosen(arrow) ? "faint" : null,
          style: { stroke: series(sources.indexOf(arrow.from) % COLOURS) },
        }),
      );
    const lines = svg("svg", { width: left, height, "aria-hidden": true }, paths);
    const group = { role: "group", "aria-label": "Task graph" };
    refill(picture, h("div", group, lines, h("div", rows.map(button))));
    fill(
      about,
      task ? details(task) : h("p.muted", "Choose a task for its instruction and result."),
    );
  }

  function choose(id) {
    chosen = chosen === id ? null : id;
    const query = addressQuery();
    if (chosen) query.set("task", chosen);
    else query.delete("task");
    keepInAddress(query);
    draw();
    if (chosen) about.scrollIntoView({ block: "nearest" });
  }

  function button({ task: { id, status, depends_on: needs }, top, height }) {
    const style = { top: `${top}px`, height: `${height}px` };
    const state = { title: id, "data-key": id, "aria-pressed": id === chosen };
    return h(
      "button.task",
      { style, onclick: () => choose(id), ...state },
      h("span.clipped", id),
      badge(status),
      needs.length > 0 && h("span.unseen", `after ${needs.join(", ")}`),
    );
  }

  return { element, show };
}

function details({ id, name, description, depends_on: needs, error, output }) {
  return h(
    ".card.stack",
    h("h3", id, name !== id && h("span.muted", ` · ${name}`)),
    needs.length > 0 && h("p.small.muted", `After ${needs.join(", ")}`),
    h("p.verbatim", description),
    error && notice("bad", error),
    output && exactly(output),
  );
}
