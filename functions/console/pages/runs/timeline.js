// A run's steps against time. A line is drawn again only when an event changes it.

import { fill, h } from "../../lib/dom.js";
import { costText, duration } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { badgesOf, factsOf, gist, nameOfWait } from "../../lib/run/facts.js";

const ICONS = { model: "chat", tool: "tool", wait: "shield" };
// The browser lays out only the groups of lines that are in view.
const GROUP = 50;

export function timeline({ created_at: start }) {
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
        draw(rows.get(line), line, start);
        continue;
      }
      if (rows.size % GROUP === 0) lines.append(h(".lines"));
      rows.set(line, lines.lastChild.appendChild(rowFor(line, start)));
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

function rowFor(line, start) {
  if (line.kind === "note") return h("p.note", line.text);
  if (line.kind === "message") return h("p.note.verbatim", `Message: ${line.text}`);
  const row = h("details", { ontoggle: () => draw(row, line, start) }, h("summary.line"), h("div"));
  return draw(row, line, start);
}

function draw(row, line, start) {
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
  fill(row.lastChild, row.open && details(line, start));
  return row;
}

function gistOf({ kind, text, calls = [], given, child }) {
  if (child) return "child run";
  if (kind !== "model") return gist(given);
  return gist(text || calls.map((call) => `→ ${call.tool}`).join(" "));
}

function details(line, start) {
  return factsOf(line, [
    ["Step", h("code", line.step)],
    ["Began", `${duration(line.from - start)} into the run`],
  ]);
}
