// The choice of who answers: an agent, or a model alone.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { recall, remember } from "../../lib/remembered.js";

const PLAIN = "_plain"; // The entity of a run that has no instructions and no tools.

/** Null if the caller may use neither. */
export async function loadPicker(me, signal) {
  const [entities, models] = await Promise.all([
    api("/v1/entities", { signal }),
    me.plain_models ? api("/v1/models", { query: { kind: "chat" }, signal }) : { data: [] },
  ]);
  const first = firstOf(entities.data);
  const agents = entities.data
    .filter((entity) => !entity.isSystem && !entity.missingEnvVars?.length)
    .map(({ id, name, description }) => ({
      target: { entity: id },
      label: name ?? (id === "default" ? "Default agent" : id),
      about: description ?? "An agent, which can use its tools as it answers.",
      isFirst: id === first?.id,
    }));
  const plain = models.data.map(({ id, display_name }) => ({
    target: { entity: PLAIN, model: id },
    label: display_name,
    about: "The model alone, with no instructions and no tools.",
  }));
  const choices = [...agents, ...plain];
  if (!choices.length) return null;

  const keyOf = ({ entity, model }) => (entity === PLAIN ? `model:${model}` : `agent:${entity}`);
  const find = (key) => choices.find((choice) => keyOf(choice.target) === key);
  const option = ({ target, label }) => h("option", { value: keyOf(target) }, label);
  const group = (label, some) => some.length > 0 && h("optgroup", { label }, some.map(option));
  const about = h("p.muted");
  const element = h(
    "select.picker",
    { "aria-label": "Agent or model", hidden: choices.length === 1 },
    group("Agents", agents),
    group("Models", plain),
  );

  function show(choice) {
    if (choice) [element.value, about.textContent] = [keyOf(choice.target), choice.about];
  }

  function adopt(select) {
    remember("target", select.value);
    show(find(select.value));
  }

  function copy() {
    const select = h("select", group("Agents", agents), group("Models", plain));
    select.value = element.value;
    return select;
  }

  element.addEventListener("change", () => adopt(element));
  show(find(recall("target")) ?? choices.find((choice) => choice.isFirst) ?? choices[0]);
  return {
    element,
    about,
    hasChoice: choices.length > 1,
    copy,
    adopt,
    target: () => find(element.value).target,
    choose: (thread) => show(find(keyOf(thread))),
  };
}

/** Whoever serves a Python file has come to try its agent, and not the built-in one. */
function firstOf(entities) {
  const usual = entities.find((entity) => entity.isDefault);
  const isBuiltIn = usual?.id === "default" && !usual.definedAt;
  return (isBuiltIn && entities.find((entity) => entity.isPython)) || usual;
}
