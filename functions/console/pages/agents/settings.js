// Between an agent's settings, as the server has them, and the values that its form shows.

export const NEW = "_new"; // No agent can have this id.
export const BLANK = { tools: [], approval: {}, knowledge: [], useMemory: false, workspace: null };
export const LABELS = {
  name: "Name",
  description: "Description",
  instructions: "Instructions",
  model: "Model",
  knowledge: "Knowledge bases",
  useMemory: "Memory",
  workspace: "Workspace",
  tools: "Tools",
  approval: "Approvals",
};
const MODEL_SETTINGS = ["modelOverride", "preferredModel", "model"]; // The first that is set wins.
const WORKSPACE_TOOLS = ["workspacessh", "bash", "code_exec"];

export const pathOf = (id) => `/v1/entities/${encodeURIComponent(id)}`;

export const addressOf = (id) => `#/agents/${encodeURIComponent(id)}`;

export const titleOf = ({ id, name }) => name || id;

/** `hasWorkspaces` is whether the server can give this key's agents one. */
export function valuesOf(agent, hasWorkspaces) {
  const { name = null, description = null, instructions = null } = agent;
  const { tools, approval, knowledge, useMemory } = agent;
  const model = agent[modelSettingOf(agent)] ?? null;
  const workspace = agent.workspace?.enabled ?? (hasWorkspaces && toolsBringWorkspace(agent));
  const values = { name, description, instructions, model, knowledge, useMemory, workspace };
  return { ...values, tools, approval };
}

/** Those of `values` that differ from `before`. */
export function editsIn(values, before) {
  const differs = (name) => JSON.stringify(values[name]) !== JSON.stringify(before[name]);
  const names = Object.keys(LABELS).filter(differs);
  return Object.fromEntries(names.map((name) => [name, values[name]]));
}

/** The fewest settings to change, so that the agent is as `values` show it. */
export function settingsFor(values, agent, hasWorkspaces) {
  const { model, workspace, ...settings } = editsIn(values, valuesOf(agent, hasWorkspaces));
  if (model) settings[modelSettingOf(agent)] = model;
  if (model === null) {
    for (const name of MODEL_SETTINGS.filter((name) => agent[name])) settings[name] = null;
  }
  if (settings.useMemory === false && agent.sharedMemory) settings.sharedMemory = false;
  // Other tools may also bring a workspace, or take it away.
  if (valuesOf({ ...agent, ...settings }, hasWorkspaces).workspace !== values.workspace) {
    settings.workspace = { ...agent.workspace, enabled: values.workspace };
  }
  return settings;
}

/** Python's functions and a planner's task types are not settings, so a copy would lack them. */
export const canCopy = (agent, me) => agent.version && !agent.isPython && agent.id !== me.agent;

/** Secrets cannot be read. In the server's files, resources and custom tools may hold some. */
export function copyOf(agent) {
  const copy = { ...agent, id: undefined, name: `${titleOf(agent)} (copy)`, isDefault: false };
  const leftOut = agent.secretKeys.length ? ["secrets"] : [];
  if (agent.source === "config") {
    if (agent.resources.length) leftOut.push("resources");
    if (Object.keys(agent.customTools).length) leftOut.push("custom tools");
    Object.assign(copy, { resources: [], customTools: {} });
  }
  return { copy, leftOut };
}

const modelSettingOf = (agent) => MODEL_SETTINGS.find((name) => agent[name]) ?? "model";

function toolsBringWorkspace({ tools, isDefault }) {
  const isNamed = tools.some((name) => WORKSPACE_TOOLS.includes(name.toLowerCase()));
  return isNamed || (tools.includes("*") && !isDefault);
}
