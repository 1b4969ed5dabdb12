// A line for a tool call or a planned task, which opens to show what went in and came out.

import { fill, h } from "../../lib/dom.js";
import { isJson, membersOf } from "../../lib/exact.js";
import { icon } from "../../lib/icons.js";
import { badgesOf, factsOf, gist } from "../../lib/run/facts.js";

const LOOKS = {
  queued: ["clock", "Not started"],
  running: [null, "Running"],
  retrying: [null, "Running"],
  ok: ["check", "Done"],
  completed: ["check", "Done"],
  failed: ["alert", "Failed"],
  timed_out: ["clock", "Timed out"],
  denied: ["shield", "Denied"],
  unknown: ["question", "Outcome unknown"],
  skipped: ["close", "Skipped"],
  cancelled: ["close", "Cancelled"],
};

export function stepPart(item) {
  const summary = h("summary");
  const body = h("div");
  const showBody = () => fill(body, element.open && factsOf(item));
  const element = h("details.step", { ontoggle: showBody }, summary, body);

  function draw() {
    const [iconName, label] = LOOKS[item.status];
    const mark = iconName ? icon(iconName) : h("span.spinner");
    element.dataset.status = item.status;
    fill(
      summary,
      h("span.mark", { role: "img", "aria-label": label }, mark),
      h("span.name.clipped", item.name.replace("__", " · ")),
      h("span.clipped.muted", item.kind === "task" ? "Task" : gist(firstText(item.given))),
      !["queued", "running"].includes(item.status) && badgesOf(item),
      icon("chevron"),
    );
    showBody();
  }

  return { element, draw };
}

/** The first argument that is text usually says what a call is about. */
function firstText(given) {
  if (!given?.startsWith("{") || !isJson(given)) return null;
  const [, value] = membersOf(given).find(([, json]) => json.startsWith('"')) ?? [];
  return value && JSON.parse(value);
}
