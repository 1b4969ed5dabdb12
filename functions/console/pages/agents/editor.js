// An agent's form. It sends only what was edited, and only over the version that it was shown.

import { api } from "../../lib/api.js";
import { changedLines, outline } from "../../lib/changes.js";
import { fill, h } from "../../lib/dom.js";
import { checkField, fieldError, form, pair, selectField, textField } from "../../lib/form.js";
import { notice } from "../../lib/parts.js";
import { basesField, loadBases } from "./bases.js";
import { troubles } from "./read-only.js";
import { LABELS, editsIn, pathOf, settingsFor, valuesOf } from "./settings.js";
import { ToolPicker } from "./tools.js";

const ID = {
  required: true,
  maxlength: 64,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]*",
  rule: "Use letters, digits, dots, dashes and _, and begin with a letter or a digit.",
  hint: "How programs name it. It cannot be changed.",
};
const DELETED = "Not saved: someone has deleted this agent.";
const NO_WORKSPACES = "This server has no workspaces that this key may give.";

/** Tells of `saved` (with the agent) and `state`. */
export class Editor extends EventTarget {
  #agent; // As it was last read or saved. A new one has no id.
  #offers;
  #signal;
  #fields;
  #troubles = h(".stack");
  #conflict = h("div", { tabindex: -1 });
  #status = h("span.small.muted", { role: "status" });
  #discard = h("button.button", { type: "button", onclick: () => this.#reset() }, "Discard");
  element = h(".agent-editor");

  /** `patternsOf` is the agent whose tools it starts with. */
  static async of(agent, { signal }, patternsOf = agent.id) {
    const [tools, models, bases] = await Promise.all([
      loadTools(patternsOf, signal),
      api("/v1/models", { query: { kind: "chat" }, signal }),
      loadBases(signal),
    ]);
    return new Editor(agent, { tools, models: models.data, bases }, signal);
  }

  constructor(agent, offers, signal) {
    super();
    this.#agent = agent;
    this.#offers = offers;
    this.#signal = signal;
    for (const type of ["input", "change"]) {
      this.element.addEventListener(type, () => this.#showState());
    }
    this.#draw(this.#saved);
  }

  get hasEdits() {
    return Object.keys(editsIn(this.#values, this.#saved)).length > 0;
  }

  get #hasWorkspaces() {
    return this.#offers.tools.data.some((tool) => tool.comes_with === "workspace");
  }

  get #saved() {
    return valuesOf(this.#agent, this.#hasWorkspaces);
  }

  get #values() {
    const entries = Object.entries(this.#fields);
    return Object.fromEntries(entries.map(([name, field]) => [name, field.value]));
  }

  #draw(values) {
    const isNew = !this.#agent.id;
    const fields = this.#simpleFields(values);
    const isSet = (name) => [fields[name].value].flat().some(Boolean);
    const picker = new ToolPicker(values, this.#offers.tools, isSet);
    const { name, description, instructions, model, knowledge, useMemory, workspace } = fields;
    for (const { row } of [knowledge, useMemory, workspace]) {
      row.addEventListener("change", () => picker.refresh());
    }
    const id = isNew && idField(name);
    this.#fields = { ...(id && { id }), ...fields, tools: picker.tools, approval: picker.approval };
    const layout = [
      id ? pair(name, id) : name.row,
      ...[description, instructions, model, knowledge].map((field) => field.row),
      pair(useMemory, workspace),
      picker.tools.row,
      this.#conflict,
    ];
    const buttons = [this.#status, !isNew && this.#discard];
    const save = () => (isNew ? this.#create() : this.#update());
    const verb = isNew ? "Make agent" : "Save";
    fill(this.element, this.#troubles, form(this.#fields, { verb, save, layout, buttons }));
    fill(this.#troubles, !isNew && troubles(this.#agent));
    this.#showState();
  }

  #simpleFields(values) {
    const { sharedMemory, workspace } = this.#agent;
    const models = Object.fromEntries(this.#offers.models.map(({ id }) => [id, id]));
    const whose = (isShared) => (isShared ? "All users share one." : "Each user has their own.");
    const machine = `A sandbox for commands and files. ${whose(workspace?.shared)}`;
    return {
      name: textField(LABELS.name, values.name),
      description: textField(LABELS.description, values.description, {
        hint: "For people, and for other agents that may hand it a task.",
      }),
      instructions: textField(LABELS.instructions, values.instructions, { rows: 9, dir: "auto" }),
      model: selectField(LABELS.model, values.model ?? "", {
        "": "The server's default",
        ...models,
      }),
      knowledge: basesField(values.knowledge, this.#offers.bases),
      useMemory: checkField(LABELS.useMemory, values.useMemory, {
        hint: `A memory that lasts across chats. ${whose(sharedMemory)}`,
      }),
      workspace: checkField(LABELS.workspace, values.workspace, {
        disabled: !(this.#hasWorkspaces || values.workspace),
        hint: this.#hasWorkspaces ? machine : NO_WORKSPACES,
      }),
    };
  }

  async #create() {
    const values = this.#values;
    const settings = settingsFor(values, this.#agent, this.#hasWorkspaces);
    const body = { ...this.#agent, ...settings, id: values.id };
    try {
      this.#tellSaved(await api("/v1/entities", { body }));
    } catch (error) {
      throw error.status === 409 ? fieldError("id", "Another agent already has this id.") : error;
    }
  }

  async #update() {
    if (!this.hasEdits) return fill(this.#status, "Nothing to save");
    const body = settingsFor(this.#values, this.#agent, this.#hasWorkspaces);
    const headers = { "if-match": `"${this.#agent.version}"` };
    try {
      this.#agent = await api(pathOf(this.#agent.id), { method: "PATCH", body, headers });
    } catch (error) {
      if (error.code === "entity_not_found") throw new Error(DELETED);
      if (error.code !== "entity_changed") throw error;
      return this.#showConflict();
    }
    fill(this.#conflict);
    fill(this.#troubles, troubles(this.#agent));
    this.#showState(`Saved as version ${this.#agent.version}`);
    this.#tellSaved(this.#agent);
  }

  /** The person's edits are laid over the newer version, for them to check and save again. */
  async #showConflict() {
    const { id } = this.#agent;
    const signal = this.#signal;
    const [latest, tools] = await Promise.all([api(pathOf(id), { signal }), loadTools(id, signal)]);
    const before = this.#saved;
    const mine = editsIn(this.#values, before);
    const difference = changedLines(outlineOf(this.#agent), outlineOf(latest));
    this.#agent = latest;
    this.#offers.tools = tools;
    const theirs = editsIn(this.#saved, before);
    const both = Object.keys(mine).filter((name) => name in theirs);
    const outcome = both.length
      ? `Saving again replaces their change to: ${both.map((name) => LABELS[name]).join(", ")}.`
      : "Saving again keeps both their changes and yours.";
    const words = notice("bad", `Not saved: someone else has changed this agent. ${outcome}`);
    fill(this.#conflict, h(".stack", words, difference));
    this.#draw({ ...this.#saved, ...mine });
    this.#conflict.focus();
  }

  #reset() {
    fill(this.#conflict);
    this.#draw(this.#saved);
    this.element.querySelector(".button.primary").focus();
  }

  #showState(ifSaved = "") {
    const { hasEdits } = this;
    const words = hasEdits ? "Unsaved edits" : ifSaved;
    // A screen reader would repeat it at each key.
    if (this.#status.textContent !== words) fill(this.#status, words);
    this.#discard.hidden = !hasEdits;
    this.dispatchEvent(new Event("state"));
  }

  #tellSaved(agent) {
    if (!this.#signal.aborted) this.dispatchEvent(new CustomEvent("saved", { detail: agent }));
  }
}

const loadTools = (entity, signal) => api("/v1/tools", { query: { entity }, signal });

const outlineOf = ({ version, updatedAt, ...settings }) => outline(settings);

/** It follows the name until it is edited itself. */
function idField(name) {
  const suggestion = () => {
    const words = name.control.value.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
    return (words.match(/[a-z0-9]+/g) ?? []).join("-").slice(0, ID.maxlength);
  };
  let suggested = suggestion();
  const field = textField("Id", suggested || null, ID);
  name.control.addEventListener("input", () => {
    if (field.control.value !== suggested) return;
    suggested = field.control.value = suggestion();
    field.showError(null);
  });
  return field;
}
