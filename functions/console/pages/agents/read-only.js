// An agent that the server's files define, and where it is changed.

import { h } from "../../lib/dom.js";
import { code, notice } from "../../lib/parts.js";
import { LABELS, canCopy, valuesOf } from "./settings.js";
import { RULES } from "./tools.js";

const HIDDEN =
  "This agent is defined in the server's files. Only the server's operator can see or change " +
  "its settings.";

export function readOnly(agent, me) {
  if (!agent.version) return [notice(null, HIDDEN), agent.description && h("p", agent.description)];
  const values = valuesOf(agent, false);
  const names = (list) => list.map((name) => h("code", name));
  const tools = names(values.tools.filter((name) => name !== "*"));
  if (values.tools.includes("*")) tools.unshift("Every tool");
  if (agent.isPython) tools.unshift("Those in its code");
  const rules = Object.entries(values.approval).map(([name, rule]) =>
    h("span", h("code", name), ` ${RULES[rule].toLowerCase()}`),
  );
  if (agent.isPython) rules.unshift("As its code says");
  const lines = (items, none) => (items.length ? items.map((item) => h("div", item)) : none);
  const written = values.instructions && code(values.instructions);
  const bases = names(values.knowledge.map(({ base }) => base));
  const shown = {
    description: values.description ?? "None",
    instructions: written || (agent.isPython ? "See its code" : "None"),
    model: values.model ?? "The server's default",
    tools: lines([...tools, ...names(Object.keys(agent.customTools))], "None"),
    approval: lines(rules, "No rules of its own"),
    knowledge: lines(bases, "None"),
    useMemory: values.useMemory ? "On" : "Off",
    workspace: agent.workspace ? (values.workspace ? "On" : "Off") : "Only if its tools need one",
  };
  const facts = Object.entries(shown).map(([name, value]) => [
    h("dt", LABELS[name]),
    h("dd", value),
  ]);
  const copying = canCopy(agent, me) && " Or copy it, and edit the copy here.";
  return [notice(null, whereToChange(agent), copying), troubles(agent), h("dl.facts", facts)];
}

/** What the agent asks for and does not get. */
export function troubles({ warnings = [], missingEnvVars = [] }) {
  const lacking = missingEnvVars.map((name) => `It cannot run until the secret ${name} is set.`);
  return [...lacking, ...warnings].map((words) => notice("warn", words));
}

function whereToChange({ isPython, definedAt }) {
  if (!definedAt) return "This agent is built in. To replace it, define a default in the config.";
  const where = isPython ? "in Python" : "in the config";
  return [`This agent is defined ${where}. Change it at `, h("code", definedAt), "."];
}
