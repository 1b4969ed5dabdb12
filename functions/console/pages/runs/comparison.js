// Two runs side by side: what each was sent, the tools that it called, and its answer.

import { api, backOff, exactJson } from "../../lib/api.js";
import { align } from "../../lib/changes.js";
import { fill, h } from "../../lib/dom.js";
import { exactly, isJson, membersOf, pretty, visible } from "../../lib/exact.js";
import { section } from "../../lib/figures.js";
import { changeText, costText, count, duration } from "../../lib/format.js";
import { lastAddress } from "../../lib/listing.js";
import { action, backLink, badge, code, notice, refill } from "../../lib/parts.js";
import { laterEvents, pathOf } from "../../lib/run/follow.js";
import { answerOf } from "../../lib/run/outcome.js";
import { RunView } from "../../lib/run/view.js";
import { startEvaluation } from "../evaluations/start.js";
import { titleOf } from "./list.js";
import { requestChanges } from "./prompts.js";

const CHANGE_NOTHING = ["text.delta", "reasoning.delta", "step.alive", "pending.alive"];

export async function comparisonPage(main, id, { args: [, , otherId], query, signal, me }) {
  const runs = await Promise.all([id, otherId].map((each) => api(pathOf(each), { signal })));
  const evaluation = query.get("evaluation");
  const names = evaluation ? ["Baseline", "Candidate"] : ["Original", "Replay"];
  const sides = runs.map((run, n) => ({ run, name: names[n], view: new RunView() }));
  const back = evaluation
    ? backLink(lastAddress(me, `#/evaluations/${encodeURIComponent(evaluation)}`), "Evaluation")
    : backLink(`#/runs/${id}/replay`, "Replays");
  const verdict = h("p.muted", { role: "status" });
  const heading = h(".run-head", back, h("h1", titleOf(runs[0])), verdict);
  const sent = h("div");
  const body = h(".stack.roomy");
  const head = h("header.page-head", heading, runs[1].replay && nextSteps(...runs, signal));
  fill(main, h(".page.run", head, body, sent));

  function draw() {
    const words = verdictOf(sides);
    if (verdict.textContent !== words) verdict.textContent = words;
    const calls = callRows(sides);
    refill(
      body,
      pair(sides, sides.map(summaryOf)),
      section("Answer", pair(sides, sides.map(endingOf))),
      calls.length > 0 && section("Tool calls", calls),
    );
  }

  async function keepUp(side) {
    for await (const events of laterEvents(side.run.id, side.view, signal)) {
      const run = await runAfter(events, side.run, signal);
      const hasChanged = run !== side.run || run.ended_at;
      side.view.take(events);
      side.run = run;
      if (hasChanged) draw();
    }
  }

  draw();
  await Promise.all(sides.map(keepUp));
  fill(sent, await firstRequests(...runs, signal));
}

/** The run as these events leave it. A restart of the server ends neither it nor the page. */
async function runAfter(events, run, signal) {
  if (run.ended_at || events.every((event) => CHANGE_NOTHING.includes(event.type))) return run;
  for (let failures = 0; ; failures++) {
    try {
      return await api(pathOf(run.id), { signal });
    } catch (error) {
      if (error.status !== 0 && !(error.status >= 500)) throw error;
    }
    await backOff(failures, signal);
  }
}

function verdictOf(sides) {
  const [original, run] = sides.map((side) => side.run);
  if (!run.ended_at) return "Replaying…";
  const diverged = run.replay?.divergences.length;
  const answer = run.output === original.output ? "The same answer" : "Another answer";
  const facts = [
    run.replay && changeText(run.replay),
    run.replay?.from_step > 1 && `From call ${run.replay.from_step}`,
    run.status === "completed" ? answer : "It did not complete",
    diverged && `${diverged} ${diverged === 1 ? "call" : "calls"} diverged`,
  ];
  return facts.filter(Boolean).join(" · ");
}

function nextSteps(original, { id, entity, replay }, signal) {
  const { instructions, model, live_reads } = replay;
  const evaluate = () => startEvaluation({ entity, instructions, model, live_reads }, signal);
  return h(
    ".row",
    h("a.button", { href: `#/runs/${original.id}/replay?from=${id}` }, "Edit and replay"),
    h("button.button", { onclick: action(evaluate) }, "Evaluate on recent runs"),
  );
}

/** On a phone one stands under the other, so each says whose it is. */
function pair(sides, contents) {
  const cell = ({ name }, n) =>
    h("div", { role: "group", "aria-label": name, "data-side": name }, contents[n]);
  return h(".pair", sides.map(cell));
}

function summaryOf({ run, name, view }) {
  const answers = view.ofKind("model").filter((line) => line.usage);
  const models = new Set(answers.map((line) => line.name).filter(Boolean));
  const seconds = answers.reduce((sum, { from, to }) => sum + to - from, 0);
  const facts = {
    Model: [...models].join(", ") || "–",
    Version: run.version ?? "–",
    "Model time": duration(seconds),
    Tokens: count(run.usage.total_tokens),
    Cost: costText(view),
  };
  const link = h("a", { href: `#/runs/${run.id}`, "data-key": name }, name);
  return h(
    ".card.stack.side-summary",
    h(".row.between", h("h2", link), badge(run.status)),
    h(
      "dl.facts",
      Object.entries(facts).map(([title, value]) => [h("dt", title), h("dd", value)]),
    ),
  );
}

function endingOf({ run: { output, output_parsed: parsed, error, ended_at: endedAt } }) {
  const none = h("p.muted", endedAt ? "No answer." : "Working…");
  const answer = output ? answerOf(output, parsed != null) : none;
  return h(".card.stack", error && notice("bad", error.message), answer);
}

/** The same calls stand level. Between them, those that differ are paired in order. */
function callRows(sides) {
  const [before, after] = sides.map(callsOf);
  const rows = [];
  let unpaired = [];
  for (const [x, y] of align(...[before, after].map((calls) => calls.map(({ key }) => key)))) {
    const row = [before[x], after[y]];
    if (x === null && unpaired.length) {
      unpaired.shift()[1] = after[y];
      continue;
    }
    rows.push(row);
    unpaired = y === null ? [...unpaired, row] : [];
  }
  const isLeftOut = (call) => sides[1].run.ended_at && !after.some(({ key }) => key === call.key);
  return rows.map(([old, now]) =>
    pair(sides, [callCard(old, old && isLeftOut(old)), callCard(now, false)]),
  );
}

function callsOf({ run, view }) {
  const results = new Map(view.ofKind("tool").map(({ step, result }) => [step, result]));
  return view.ofKind("model").flatMap((line) =>
    (line.calls ?? []).map(({ tool, arguments: text }, n) => {
      const step = `${line.step}/${n}`;
      const given = argumentsText(text);
      const divergence = run.replay?.divergences.find((each) => each.step === step);
      const result = results.get(step);
      return { tool, given, key: `${tool} ${given}`, result, divergence };
    }),
  );
}

/** In one order and without the note to the user, as neither makes it another call. */
function argumentsText(text) {
  if (!text.trim().startsWith("{") || !isJson(text)) return text;
  const named = membersOf(text).filter(([name]) => name !== "userMessage");
  const lines = named.sort(byName).map(([name, json]) => `${name}: ${pretty(json)}`);
  return lines.join("\n");
}

const byName = ([one], [other]) => one.localeCompare(other);

function callCard(call, isLeftOut) {
  if (!call) return h("p.no-call.small.muted", "No call here");
  const { tool, given, result, divergence } = call;
  const mark = divergence && (divergence.live ? "diverged: read live" : "diverged: not sent");
  return h(
    ".card.stack.compared-call",
    { class: divergence || isLeftOut ? "differs" : null },
    h(
      ".row",
      h("code", tool),
      mark && badge(mark, "warn"),
      isLeftOut && badge("not repeated", "warn"),
    ),
    given && code(visible(given)),
    result && h("details.more", h("summary", "Result"), exactly(result)),
  );
}

/** How the first call that the replay made itself differs from the original's. */
async function firstRequests(original, other, signal) {
  const kept = (other.replay?.from_step ?? 1) - 1;
  async function request(run, after) {
    const { data } = await exactJson(`${pathOf(run.id)}/prompts`, {
      query: { limit: 1, after },
      signal,
    });
    return data[0]?.request;
  }
  try {
    const asked = [request(original, kept ? `main/${kept}` : null), request(other)];
    const [before, after] = await Promise.all(asked);
    if (!before || !after) return null;
    const changes = requestChanges(before, after) ?? h("p.muted", "Both were sent the same.");
    return section(`What differs in the request of call ${kept + 1}`, changes);
  } catch (error) {
    // A key may replay an agent whose prompts it may not read.
    if (![400, 403].includes(error.status)) throw error;
  }
}
