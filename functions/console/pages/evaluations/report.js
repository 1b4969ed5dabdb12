// One evaluation: its progress, the two versions side by side, and its cases.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { exactMoney, meter, poll } from "../../lib/figures.js";
import { changeText, costText, count, duration, percent } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { lastAddress } from "../../lib/listing.js";
import {
  action,
  backLink,
  badge,
  code,
  confirm,
  loading,
  noSuch,
  notice,
  table,
  time,
} from "../../lib/parts.js";
import { caseList } from "./cases.js";

const SIGNIFICANT = 0.05;
const AWAITS = "There are no verdicts until cortex eval has run this evaluation's Python checks.";
const MEASURES = {
  Passed: ({ passed, cases }) => `${count(passed)} of ${count(cases)}`,
  "Pass rate": passRate,
  "Model cost": costText,
  "Model time (median)": ({ median_seconds: seconds }) => duration(seconds),
  "Cases that diverged": ({ diverged }) => count(diverged),
};

export async function reportPage(main, id, visit) {
  const { signal, me } = visit;
  const path = `/v1/evaluations/${encodeURIComponent(id)}`;
  let run;
  try {
    fill(main, loading());
    run = await api(path, { signal });
  } catch (error) {
    if (error.status !== 404) throw error;
    return fill(main, noSuch("evaluation", me, "#/evaluations", "See all evaluations"));
  }
  const report = h(".stack.roomy");
  const cases = h("div");
  fill(main, h(".page.evaluation", report, cases));

  async function stop() {
    const title = `Cancel the evaluation of ${run.entity}?`;
    if (!(await confirm(title, "The scores so far are kept.", "Stop it"))) return;
    await api(`/v1/runs/${run.id}/cancel`, { method: "POST" });
  }

  function draw(latest) {
    if (latest.ended_at && !cases.firstChild) fill(cases, caseList(latest, visit));
    return reportOf(latest, stop, me);
  }

  // An ended one changes no more.
  const read = async () => (run = run.ended_at ? run : await api(path, { signal }));
  await poll(report, read, draw, signal);
}

function reportOf(run, stop, me) {
  const { entity, status, error, warnings, evaluation } = run;
  const { done, cases, instructions, candidate, max_cost: limit } = evaluation;
  const spent = costText(run);
  const facts = [
    badge(status),
    changeText(evaluation),
    time(run.created_at),
    limit == null ? `Cost: ${spent}` : `${spent} spent of at most ${exactMoney(limit)}`,
    h("code", run.id),
  ];
  const heading = h(
    ".run-head",
    backLink(lastAddress(me, "#/evaluations"), "Evaluations"),
    h("h1", `Evaluation of ${entity}`),
    h(
      ".row.small.muted",
      facts.map((fact) => h("span", fact)),
    ),
  );
  const cancel = { onclick: action(stop), "data-key": "cancel" };
  const progress = [h("p", `${count(done)} of ${count(cases)} cases done`), meter(done / cases)];
  const unscored = cases - (candidate?.cases ?? 0);
  const leftOut = `Cases with no verdict, which the figures leave out: ${unscored} of ${cases}.`;
  return [
    h(
      "header.page-head",
      heading,
      !run.ended_at && h("button.button", cancel, icon("stop"), "Cancel"),
    ),
    !run.ended_at && h(".stack", { role: "status" }, progress),
    error && notice("bad", error.message),
    warnings.map((warning) => notice("warn", warning)),
    run.ended_at && unscored > 0 && notice("warn", evaluation.awaits_functions ? AWAITS : leftOut),
    run.ended_at && candidate && verdict(evaluation.comparison),
    candidate && versions(evaluation),
    run.ended_at &&
      instructions &&
      h("details.more", h("summary", "The candidate's instructions"), code(instructions)),
  ];
}

function verdict(comparison) {
  if (!comparison) return null;
  const { worse, better, p_value: p } = comparison;
  if (!worse.length && !better.length) return notice("good", "No case got worse or better.");
  const chance = p < SIGNIFICANT ? "is unlikely to be chance" : "could be chance";
  const figure = p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`;
  const counts = h("strong", `${worse.length} got worse and ${better.length} got better.`);
  return notice(worse.length ? "bad" : "good", counts, ` The difference ${chance} (${figure}).`);
}

function versions({ baseline, candidate }) {
  const column = (title, summary) => ({ title, cell: (name) => MEASURES[name](summary) });
  const columns = [
    { title: h("span.unseen", "Measure"), cell: (name) => h("span.muted", name) },
    baseline && column("Baseline", baseline),
    column("Candidate", candidate),
  ];
  return h(".versions", table("Versions", columns.filter(Boolean), Object.keys(MEASURES)));
}

function passRate({ pass_rate: rate, interval: [low, high] }) {
  const style = { "--low": low, "--high": high, "--rate": rate };
  return [
    h("strong", percent(rate)),
    h("span.interval", { style }),
    h("span.small.muted", `95% interval: ${percent(low)} to ${percent(high)}`),
  ];
}
