// Starting an evaluation: a form for the change to try, then its cost to agree to.

import { api } from "../../lib/api.js";
import { exactMoney } from "../../lib/figures.js";
import { checkField, formDialog, numberField, selectField, textField } from "../../lib/form.js";
import { count, money } from "../../lib/format.js";
import { confirm } from "../../lib/parts.js";

const USUAL_RUNS = 20;
const CHECK_HINT =
  "A model judges each answer by it. Left empty, a run passes if it completes and makes the " +
  "recorded writes.";

/** Opens its report, and says whether the person agreed. */
export async function startEvaluation(body, signal) {
  const estimate = await api("/v1/evaluations/estimate", { body, signal });
  const { cases, estimated_cost: cost, max_cost: limit } = estimate;
  const price =
    cost == null
      ? "Its cost is unknown, as a model has no price."
      : `That costs about ${money(cost)}, and it stops at ${exactMoney(limit)}.`;
  const runs = body.set ? `the runs of the set ${body.set}` : `the latest runs of ${body.entity}`;
  const about = `It replays ${runs}, ${count(cases)} in all. ${price}`;
  if (!(await confirm("Evaluate this change?", about, "Evaluate", ".primary"))) return false;
  const started = await api("/v1/evaluations", { body: { ...body, max_cost: limit || null } });
  location.hash = `#/evaluations/${started.id}`;
  return true;
}

export async function askForEvaluation(agent, signal) {
  const [agents, models, sets] = await Promise.all([
    api("/v1/entities", { signal }),
    api("/v1/models", { query: { kind: "chat" }, signal }),
    api("/v1/run-sets", { signal }),
  ]);
  const titles = ({ data }, prefix = "") =>
    Object.fromEntries(data.map(({ id }) => [id, prefix + id]));
  const keeping = { rows: 5, hint: "Left empty, it keeps its own." };
  const fields = {
    entity: selectField("Agent", agent, titles(agents), { required: true }),
    model: selectField("Model", "", { "": "The agent's own", ...titles(models) }),
    instructions: textField("Instructions", null, keeping),
    live_reads: checkField("Really make the reads that have no recording", false),
    set: selectField("Try it on", "", { "": "Its latest runs", ...titles(sets, "The set ") }),
    "runs.last": numberField("How many runs", USUAL_RUNS, { required: true, min: 1, step: 1 }),
    "checks.judge": textField("What a good answer does", null, { hint: CHECK_HINT }),
  };
  fields.set.control.addEventListener("change", () => {
    fields["runs.last"].row.hidden = Boolean(fields.set.value);
  });

  async function save({ set, checks, ...others }) {
    const body = { ...others, set: set ?? undefined, checks: checks.judge ? checks : undefined };
    // The form stays open, with what was typed.
    if (!(await startEvaluation(body, signal))) throw new DOMException("Declined", "AbortError");
  }
  formDialog("New evaluation", fields, { verb: "See the cost", save });
}
