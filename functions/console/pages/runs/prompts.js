// Each model call's request as it was sent, and how it differs from the one before.

import { api } from "../../lib/api.js";
import { changedLines, outline } from "../../lib/changes.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { action, badge, code, copyButton, empty, load, notice } from "../../lib/parts.js";
import { pathOf } from "../../lib/run/follow.js";
import { runHead } from "./head.js";

const PAGE_SIZE = 10; // Each call repeats the whole conversation.
// Where the providers' protocols keep each part of a request.
const TOOLS = ["tools", "toolConfig"];
const INSTRUCTIONS = ["system", "systemInstruction", "instructions"];
const CONVERSATION = ["messages", "input", "contents", "prompt"];
const INEXACT =
  "This is not the very request that was sent. Something in it has been erased since, " +
  "or the model's entry in the config has changed.";

export async function promptsPage(main, id, { signal, me }) {
  const run = await api(pathOf(id), { signal });
  const body = h("div");
  fill(main, h(".page.run", runHead(run, "prompts", me).elements, body));

  await load(body, async () => {
    const calls = h(".calls");
    const more = h("button.button", { onclick: action(showMore) }, "Show later calls");
    let last = null;

    async function showMore() {
      const query = { limit: PAGE_SIZE, after: last?.step };
      const { data, has_more: hasMore } = await api(`${pathOf(id)}/prompts`, { query, signal });
      const rows = data.map((prompt, n) => callRow(prompt, data[n - 1] ?? last));
      calls.append(...rows);
      if (last) rows[0].firstChild.focus();
      last = data.at(-1);
      more.hidden = !hasMore;
    }

    try {
      await showMore();
    } catch (error) {
      if (error.status !== 403) throw error;
      return empty("key", "This key may not read these prompts", error.message);
    }
    if (!last) return empty("chat", "No model call yet", "A call is here once it has ended.");
    calls.firstChild.open = true;
    return h(".stack", calls, h(".row", more));
  });
}

/** The lines in which two requests differ. Null if none does. */
export function requestChanges(before, after) {
  const text = (request) => partsOf(request).map(([name, words]) => `[${name}]\n${words}`);
  return changedLines(text(before).join("\n"), text(after).join("\n"));
}

function callRow(prompt, previous) {
  const { step, model, changes, answered } = prompt;
  const laneOf = (call) => call?.step.split("/")[0];
  const before = laneOf(previous) === laneOf(prompt) ? previous.request : null;
  const ontoggle = () => fill(row.lastChild, row.open && details(prompt, before));
  const summary = h(
    "summary.row",
    icon("chevron"),
    h("strong", step.replace(/^main\//, "Call ")),
    h("span.muted", model),
    changes.map((name) => badge(name === "compaction" ? "compacted" : `${name} changed`, "warn")),
    !answered && badge("not answered", "bad"),
  );
  const row = h("details", { ontoggle }, summary, h(".stack"));
  return row;
}

function details({ request, exact, endpoint, protocol, recalled }, before) {
  if (!request) return h("p.muted", "This request was not kept.");
  const about = [endpoint && `Sent to ${endpoint}`, `${protocol} protocol`];
  if (recalled.length) about.push(`memories recalled: ${recalled.length}`);
  const json = JSON.stringify(request, null, 2);
  const parts = partsOf(request).map(([name, words]) => [h("dt", name), h("dd", code(words))]);
  const whole = h("dl.facts.request-parts", parts);
  const folded = (title, content) => h("details.more", h("summary", title), content);
  const sinceBefore = () => [
    h("h2", "Since the call before"),
    requestChanges(before, request) ?? h("p.muted", "Nothing changed."),
    folded("The whole request", whole),
  ];
  return [
    h(
      ".row.between",
      h("p.small.muted", about.filter(Boolean).join(" · ")),
      copyButton("Copy the request", () => json),
    ),
    !exact && notice("warn", INEXACT),
    before ? sinceBefore() : whole,
    folded("As JSON", code(json)),
  ];
}

/** Pairs of a name and a text. */
function partsOf(request) {
  const present = (names) => names.filter((name) => name in request);
  const field = (name) => [name, outline(request[name])];
  const known = [...TOOLS, ...INSTRUCTIONS, ...CONVERSATION];
  const settings = Object.entries(request).filter(([name]) => !known.includes(name));
  return [
    ...present(INSTRUCTIONS).map(field),
    ...present(CONVERSATION).flatMap((name) => [request[name]].flat().map(messagePart)),
    ...present(TOOLS).map(field),
    ["settings", outline(Object.fromEntries(settings))],
  ];
}

function messagePart(message) {
  if (typeof message === "string") return ["prompt", message];
  const { role, ...rest } = message;
  const values = Object.values(rest);
  return [role ?? rest.type, outline(values.length === 1 ? values[0] : rest)];
}
