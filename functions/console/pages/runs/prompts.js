// Each model call's request as it was sent, and how it differs from the one before.

import { api, exactJson } from "../../lib/api.js";
import { changedLines, outline } from "../../lib/changes.js";
import { fill, h } from "../../lib/dom.js";
import { visible } from "../../lib/exact.js";
import { icon } from "../../lib/icons.js";
import { action, badge, code, copyButton, empty, load, notice } from "../../lib/parts.js";
import { factsOf } from "../../lib/run/facts.js";
import { eventsSince, pathOf } from "../../lib/run/follow.js";
import { RunView } from "../../lib/run/view.js";
import { runHead } from "./head.js";
import { canReplay } from "./rights.js";

const PAGE_SIZE = 10; // Each call repeats the whole conversation.
// Where the providers' protocols keep each part of a request.
const TOOLS = ["tools", "toolConfig"];
const INSTRUCTIONS = ["system", "systemInstruction", "instructions"];
const CONVERSATION = ["messages", "input", "contents", "prompt"];
const INEXACT =
  "This is not the very request that was sent. Something in it has been erased since, " +
  "or the model's entry in the config has changed.";

/** `step` in the address is the call that is open. */
export async function promptsPage(main, id, { query, signal, me }) {
  const view = new RunView();
  const [run, events] = await Promise.all([
    api(pathOf(id), { signal }),
    eventsSince(id, view, signal),
  ]);
  view.take(events);
  const answers = new Map(view.ofKind("model").map((call) => [call.step, call]));
  const context = { run, answers, canReplay: canReplay(run, me) };
  const body = h("div");
  fill(main, h(".page.run", runHead(run, "prompts", me).elements, body));

  await load(body, async () => {
    const calls = h(".calls");
    const more = h("button.button", { onclick: action(showMore) }, "Show later calls");
    const rowOf = (step) => [...calls.children].find((row) => row.dataset.step === step);
    let last = null;

    async function showMore() {
      const asked = { query: { limit: PAGE_SIZE, after: last?.step }, signal };
      const { data, has_more: hasMore } = await exactJson(`${pathOf(id)}/prompts`, asked);
      const rows = data.map((prompt, n) => callRow(prompt, data[n - 1] ?? last, context));
      calls.append(...rows);
      if (last) rows[0]?.firstChild.focus();
      last = data.at(-1) ?? last;
      more.hidden = !hasMore;
    }

    try {
      await showMore();
      while (answers.has(query.get("step")) && !rowOf(query.get("step")) && !more.hidden) {
        await showMore();
      }
    } catch (error) {
      if (error.status !== 403) throw error;
      return empty("key", "This key may not read these prompts", error.message);
    }
    if (!last) return empty("chat", "No model call yet", "A call is here once it has ended.");
    const chosen = rowOf(query.get("step"));
    (chosen ?? calls.firstChild).open = true;
    if (chosen) requestAnimationFrame(() => chosen.firstChild.focus());
    return h(".stack", calls, h(".row", more));
  });
}

/** The lines in which two requests differ. Null if none does. */
export function requestChanges(before, after) {
  const text = (request) => partsOf(request).map(([name, words]) => `[${name}]\n${words}`);
  return changedLines(text(before).join("\n"), text(after).join("\n"));
}

function callRow(prompt, previous, context) {
  const { step, model, changes, answered } = prompt;
  const laneOf = (call) => call?.step.split("/")[0];
  const before = laneOf(previous) === laneOf(prompt) ? previous.request : null;
  const ontoggle = () =>
    fill(row.lastChild, row.open && [details(prompt, before), answerTo(step, context)]);
  const onclick = () => {
    const query = row.open ? "" : `?${new URLSearchParams({ step })}`;
    history.replaceState(null, "", `#/runs/${context.run.id}/prompts${query}`);
  };
  const summary = h(
    "summary.row",
    { onclick },
    icon("chevron"),
    h("strong", step.replace(/^main\//, "Call ")),
    h("span.muted", model),
    changes.map((name) => badge(name === "compaction" ? "compacted" : `${name} changed`, "warn")),
    !answered && badge("not answered", "bad"),
  );
  const row = h("details", { ontoggle, "data-step": step }, summary, h(".stack"));
  return row;
}

/** What the model made of the request, and the way to try it again from there. */
function answerTo(step, { run, answers, canReplay }) {
  const href = `#/runs/${run.id}/replay?from_step=${step.split("/")[1]}`;
  return [
    answers.has(step) && [h("h2", "The model's answer"), factsOf(answers.get(step))],
    canReplay && h(".row", h("a.button.small", { href }, "Replay from this call")),
  ];
}

function details({ request, exact, endpoint, protocol, recalled }, before) {
  if (!request) return h("p.muted", "This request was not kept.");
  const about = [endpoint && `Sent to ${endpoint}`, `${protocol} protocol`];
  if (recalled.length) about.push(`memories recalled: ${recalled.length}`);
  const json = JSON.stringify(request, null, 2);
  const parts = partsOf(request).map(([name, words]) => [
    h("dt", name),
    h("dd", code(visible(words))),
  ]);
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
    folded("As JSON", code(visible(json))),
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
