// The form that replays a run with other instructions or another model, and its earlier replays.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { section } from "../../lib/figures.js";
import { changeText, costText, count } from "../../lib/format.js";
import { action, badge, notice, table, time } from "../../lib/parts.js";
import { pathOf } from "../../lib/run/follow.js";
import { runHead } from "./head.js";

const MOST_REPLAYS = 50;
const ABOUT =
  "A replay sends no write and leaves the agent as it is. " +
  "A tool call that matches a recorded one gets the recorded result.";

/** With `from` in the address, the form starts with that replay's changes. `from_step` is a call. */
export async function replayPage(main, id, { query, signal, me }) {
  const run = await api(pathOf(id), { signal });
  const ofRun = { replay_of: run.replay_of ?? id, limit: MOST_REPLAYS };
  const [entity, models, replays, tried] = await Promise.all([
    api(`/v1/entities/${encodeURIComponent(run.entity)}`, { signal }),
    api("/v1/models", { query: { kind: "chat" }, signal }),
    api("/v1/runs", { query: ofRun, signal }),
    query.has("from") ? api(pathOf(query.get("from")), { signal }) : run,
  ]);
  const earlier = replays.data.length > 0 && section("Replays", replayTable(replays.data));
  const start = { ...tried.replay };
  if (query.has("from_step")) start.from_step = query.get("from_step");
  const form = replayForm(run, entity, models.data, start, signal);
  fill(main, h(".page.run", runHead(run, "replay", me).elements, form, earlier));
}

function replayForm(run, entity, models, tried, signal) {
  const placeholder = "Leave this empty to keep the agent's own.";
  const instructions = h("textarea", { rows: 10, dir: "auto", placeholder });
  instructions.value = entity.instructions ?? "";
  const own = instructions.value; // As the browser has it, with its own line breaks.
  instructions.value = tried.instructions ?? own;
  const names = new Set([...models.map(({ id }) => id), tried.model].filter(Boolean));
  const options = [...names].map((name) => h("option", { selected: name === tried.model }, name));
  const model = h("select", h("option", { value: "" }, "The agent's own"), options);
  const fromStep = h("input", { type: "number", min: 1, value: tried.from_step ?? 1 });
  const liveReads = h("input", { type: "checkbox", checked: Boolean(tried.live_reads) });
  const refusal = h("div", { hidden: true });

  async function start() {
    const isEdited = instructions.value.trim() && instructions.value !== own;
    const body = {
      instructions: isEdited ? instructions.value : null,
      model: model.value || null,
      from_step: fromStep.valueAsNumber || 1,
      live_reads: liveReads.checked,
    };
    try {
      const replay = await api(`${pathOf(run.id)}/replay`, { body });
      if (!signal.aborted) location.hash = `#/runs/${run.id}/compare/${replay.id}`;
    } catch (error) {
      fill(refusal, notice("bad", error.message)).hidden = false;
    }
  }

  return h(
    "form.stack.replay-form",
    { onsubmit: action(start) },
    h("p.muted", ABOUT),
    h("label.field", "Instructions", instructions),
    h(".row", h("label.field", "Model", model), h("label.field", "From call", fromStep)),
    h("label.check", liveReads, "Really make the reads that have no recording"),
    refusal,
    h(".row", h("button.button.primary", "Replay and compare")),
  );
}

function replayTable(replays) {
  const link = ({ id, replay_of: source, replay, output }) => [
    h("a.clipped", { href: `#/runs/${source}/compare/${id}` }, changeText(replay)),
    h(".clipped.small.muted", output),
  ];
  const columns = [
    { title: "Replay", cell: link },
    { title: "Status", cell: (run) => badge(run.status) },
    {
      title: "Diverged",
      cell: (r) => count(r.replay.divergences.length),
      numeric: true,
      wide: true,
    },
    { title: "Started", cell: (run) => time(run.created_at), numeric: true, wide: true },
    { title: "Cost", cell: costText, numeric: true, wide: true },
  ];
  return h(".linked-rows", table("Replays", columns, replays));
}
