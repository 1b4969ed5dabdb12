// A run's steps against time. A line is drawn again only when an event changes it.

import { fill, h } from "../../lib/dom.js";
import { costText, duration } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { badgesOf, factsOf, gist, nameOfWait } from "../../lib/run/facts.js";

const ICONS = { model: "chat", tool: "tool", wait: "shield" };
// The browser lays out only the groups of lines that are in view.
const GROUP = 50;

/** `promptOf(step)` is the address of a model call's prompt, if this key may read it. */
export function timeline({ created_at: start }, promptOf) {
  const rows = new Map();
  const end = h("span");
  const axis = h(".track", h("span", "0"), end);
  const titles = [h("span", "Step"), axis, h("span", "Time"), h("span", "Cost")];
  const lines = h("div");
  const none = h("p.note", "No step has begun.");
  const element = h(".timeline", h(".line.titles", { "aria-hidden": true }, titles), lines, none);

  /** Takes the items of a `RunView` that have changed. */
  function show(changed) {
    for (const line of changed) {
      if (["task", "output"].includes(line.kind) || line.isInput) continue;
      if (rows.has(line)) {
        draw(rows.get(line), line, start, promptOf);
        continue;
      }
      if (rows.size % GROUP === 0) lines.append(h(".lines"));
      rows.set(line, lines.lastChild.appendChild(rowFor(line, start, promptOf)));
    }
    none.hidden = rows.size > 0;
  }

  /** Bars are placed in seconds, so one number rescales them all. */
  function reach(now) {
    const seconds = Math.max(now - start, 0.001);
    element.style.setProperty("--span", seconds);
    end.textContent = duration(seconds);
  }

  return { element, show, reach };
}

function rowFor(line, start, promptOf) {
  if (line.kind === "note") return h("p.note", line.text);
  if (line.kind === "message") return h("p.note.verbatim", `Message: ${line.text}`);
  const redraw = () => draw(row, line, start, promptOf);
  const row = h("details", { ontoggle: redraw }, h("summary.line"), h("div"));
  return redraw();
}

function draw(row, line, start, promptOf) {
  const { kind, status, from, to, lane, cost, unpriced } = line;
  const name = kind === "wait" ? nameOfWait(line) : line.name;
  const style = { "--from": from - start, "--to": to ? to - start : "var(--span)" };
  row.className = `${kind} ${status}`;
  fill(
    row.firstChild,
    h(
      "span.what",
      icon(ICONS[kind]),
      lane !== "main" && h("span.lane", lane.replace(/^task-|(-[01])+$/g, "")),
      h("span.clipped", name, h("span.muted", " ", gistOf(line))),
      badgesOf(line),
    ),
    h("span.track", h("span.bar", { style })),
    h("span", duration(to && to - from)),
    h("span", (cost != null || unpriced) && costText(line)),
  );
  fill(row.lastChild, row.open && details(line, start, promptOf));
  return row;
}

function gistOf({ kind, text, calls = [], given, child }) {
  if (child) return "child run";
  if (kind !== "model") return gist(given);
  return gist(text || calls.map((call) => `→ ${call.tool}`).join(" "));
}

function details(line, start, promptOf) {
  const href = line.usage && promptOf(line.step);
  return factsOf(line, [
    ["Step", h("code", line.step)],
    ["Began", `${duration(line.from - start)} into the run`],
    ["Prompt", href && h("a", { href }, "See what the model was sent")],
  ]);
}
