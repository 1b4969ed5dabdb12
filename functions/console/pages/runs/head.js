// What every tab of a run has at its top: who and what it is, and the ways to keep it.

import { api, download } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { tabs } from "../../lib/figures.js";
import { action, backLink, badge, dialog, notice, time, toast } from "../../lib/parts.js";
import { pathOf } from "../../lib/run/follow.js";
import { listAddress, titleOf } from "./list.js";
import { canReplay, hasPrompts, isBackend } from "./rights.js";

const TABS = { "": "Overview", prompts: "Prompts" };

/** `update(run)` shows its latest status. `controls` stand before its own buttons. */
export function runHead(run, tab, me, ...controls) {
  const status = h("span", { role: "status" });
  const canKeep = canReplay(run, me);
  const save = h("button.button", { onclick: action(() => saveToSet(run)) }, "Save to a set");
  const asTest = action(() => download(`${pathOf(run.id)}/pytest`, `test_${run.id}.py`));
  const test = h("button.button", { onclick: asTest }, "Download as a test");
  const address = (name) => `#/runs/${run.id}${name && `/${name}`}`;

  function update(latest) {
    if (status.textContent !== latest.status) fill(status, badge(latest.status));
    save.hidden = !(canKeep && latest.ended_at) || Boolean(run.parent);
    test.hidden = !canKeep || latest.status !== "completed";
  }

  update(run);
  const elements = [
    h("header.page-head", heading(run, status, me), h(".row", controls, save, test)),
    hasPrompts(run, me) &&
      tabs("Run", canKeep ? { ...TABS, replay: "Replay" } : TABS, tab, address),
  ];
  return { elements, update };
}

function heading(run, status, me) {
  const link = (href, ...words) => h("a", { href }, words);
  const version = `version ${run.version}`;
  const versions = `#/agents/${encodeURIComponent(run.entity)}/versions`;
  const chat = `#/chat/${encodeURIComponent(run.thread)}`;
  const facts = [
    run.entity ?? run.pathway,
    run.version && (isBackend(me) ? link(versions, version) : version),
    run.user && `for ${run.user}`,
    run.thread && me.role !== "approver" && link(chat, "Open its chat"),
    time(run.created_at),
    run.parent && link(`#/runs/${run.parent}`, "Parent run"),
    run.replay_of && link(`#/runs/${run.replay_of}/compare/${run.id}`, "Compare with the original"),
    h("code", run.id),
  ];
  return h(
    ".run-head",
    backLink(listAddress(me), "Runs"),
    h("h1", titleOf(run)),
    h(
      ".row.small.muted",
      status,
      run.replay && badge("replay", "accent"),
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
  );
}

async function saveToSet(run) {
  const sets = (await api("/v1/run-sets")).data;
  const name = h("input", { required: true, list: "run-sets", autocapitalize: "none" });
  const known = sets.map(({ id }) => h("option", { value: id }));
  const refusal = h("div", { hidden: true });
  const form = h(
    "form.stack",
    { onsubmit: action(save) },
    h("p.muted", "A saved run does not expire, and cortex eval --set replays it."),
    h("label.field", "Set", name),
    h("datalist", { id: "run-sets" }, known),
    refusal,
    h(
      ".row.end",
      h("button.button", { type: "button", onclick: () => shown.close() }, "Cancel"),
      h("button.button.primary", "Save"),
    ),
  );
  const shown = dialog("Save to a set", form);

  async function save() {
    const set = name.value.trim();
    const path = `/v1/run-sets/${encodeURIComponent(set)}/runs`;
    try {
      const members = sets.some(({ id }) => id === set) ? (await api(path)).data : [];
      // Saving it again would drop the checks that it has there.
      const isSaved = members.some((member) => member.run === run.id);
      if (!isSaved) await api(`${path}/${run.id}`, { method: "PUT" });
      shown.close();
      toast(isSaved ? `It is already in ${set}.` : `Saved to ${set}.`);
    } catch (error) {
      fill(refusal, notice("bad", error.message)).hidden = false;
    }
  }
}
