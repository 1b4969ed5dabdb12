// The agents that this key may use.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { badge, empty, load, page, table } from "../../lib/parts.js";
import { NEW, addressOf, titleOf, valuesOf } from "./settings.js";

const ABOUT = "A model with instructions, tools and knowledge. Open one to edit it and try it.";
const COLUMNS = [
  { title: "Agent", cell: summary },
  { title: "Model", cell: modelOf, numeric: true, wide: true },
  { title: "Version", cell: ({ version }) => h("code", version ?? "–"), numeric: true, wide: true },
  { title: "Defined in", cell: sourceOf, numeric: true },
];

export function listPage(main, signal) {
  const body = h("div");
  main.append(page("Agents", ABOUT, h("a.button.primary", { href: addressOf(NEW) }, "New agent")));
  main.firstChild.append(body);
  return load(body, async () => {
    const agents = (await api("/v1/entities", { signal })).data;
    if (!agents.length) return empty("agents", "No agents", "This key may use none.");
    return h(".linked-rows", table("Agents", COLUMNS, agents));
  });
}

function summary(agent) {
  const { id, description, isDefault } = agent;
  const link = h("a.clipped", { href: addressOf(id) }, titleOf(agent));
  const about = [titleOf(agent) !== id && id, description].filter(Boolean).join(" · ");
  return [h(".agent-title", link, isDefault && badge("default")), h(".clipped.small.muted", about)];
}

/** Only those who may read an agent's settings are told its version. */
function modelOf(agent) {
  return agent.version ? (valuesOf(agent).model ?? "Default") : "–";
}

function sourceOf({ source, isPython, version, definedAt }) {
  if (source === "api") return "Console or API";
  if (!version) return "Server's files";
  if (isPython) return "Python";
  return definedAt ? "Config" : "Cortex";
}
