// `#/evaluations` lists them, and `#/evaluations/<id>` is the report of one.

import { h, styles } from "../../lib/dom.js";
import { changeText, costText, percent } from "../../lib/format.js";
import { Listing } from "../../lib/listing.js";
import { action, badge, empty, page, time } from "../../lib/parts.js";
import { reportPage } from "./report.js";
import { askForEvaluation } from "./start.js";

await styles(import.meta.resolve("./evaluations.css"));

const COLUMNS = [
  { title: "Evaluation", cell: summary },
  { title: "Result", cell: result },
  { title: "Pass rate", cell: passRates, numeric: true, wide: true },
  { title: "Started", cell: (run) => time(run.created_at), numeric: true, wide: true },
  { title: "Cost", cell: costText, numeric: true, wide: true },
];

export function render(main, visit) {
  const { args, query, signal, me } = visit;
  if (args[0]) return reportPage(main, args[0], visit);
  const source = { path: "/v1/evaluations", query, signal, me };
  const list = new Listing({ label: "Evaluations", columns: COLUMNS, nothing, ...source });
  const ask = action(() => askForEvaluation(query.get("entity"), signal));
  const add = h("button.button.primary", { onclick: ask }, "New evaluation");
  main.append(page("Evaluations", "Changes to an agent, tried on past runs or on cases.", add));
  main.firstChild.append(list.start(list.input("entity", "Agent")));
}

function nothing() {
  const hint = "Start one here, or from a run's replay, or run cortex eval.";
  return empty("evaluations", "No evaluations yet", hint);
}

function summary({ id, entity, evaluation, created_at: at }) {
  const { cases } = evaluation;
  const about = `${changeText(evaluation)} · ${cases} ${cases === 1 ? "case" : "cases"}`;
  return [
    h("a.clipped", { href: `#/evaluations/${id}`, "data-key": id }, entity),
    h(".clipped.small.muted", about, h("span.narrow", " · ", time(at))),
  ];
}

function result({ status, ended_at: endedAt, evaluation }) {
  const { done, cases, candidate, comparison } = evaluation;
  if (!endedAt) return badge(`${done} of ${cases} done`, "accent");
  if (status !== "completed") return badge(status);
  const unscored = cases - (candidate?.cases ?? 0);
  const counts = [
    [comparison?.worse.length, "worse", "bad"],
    [comparison?.better.length, "better", "good"],
    [!comparison && candidate && candidate.cases - candidate.passed, "failed", "bad"],
    [unscored, "not scored", "warn"],
  ];
  const badges = counts.filter(([n]) => n).map(([n, words, tone]) => badge(`${n} ${words}`, tone));
  if (badges.length) return h(".badges", badges);
  return comparison ? badge("no change") : badge("all passed", "good");
}

function passRates({ evaluation: { baseline, candidate } }) {
  return [baseline && `${percent(baseline.pass_rate)} → `, percent(candidate?.pass_rate)];
}
