// `#/operations/<tab>`. Each tab fills an element, and says for itself when it is empty.

import { h, styles } from "../../lib/dom.js";
import { tabs } from "../../lib/figures.js";
import { page } from "../../lib/parts.js";
import { ants } from "./ants.js";
import { keys } from "./keys.js";
import { learning } from "./learning.js";
import { models } from "./models.js";
import { spend } from "./spend.js";
import { users } from "./users.js";
import { workspaces } from "./workspaces.js";

await styles(import.meta.resolve("./operations.css"));

const TABS = { models, spend, keys, users, workspaces, learning, ants };
const TITLES = {
  models: "Models",
  spend: "Spend",
  keys: "Keys",
  users: "Users",
  workspaces: "Workspaces",
  learning: "Learning",
  ants: "Ants",
};

export function render(main, { args: [tab], query, signal, me }) {
  if (!Object.hasOwn(TABS, tab)) tab = "models";
  const body = h(".stack.roomy.operations");
  main.append(page("Operations", "Health, spending and access."));
  main.firstChild.append(
    tabs("Operations", TITLES, tab, (name) => `#/operations/${name}`),
    body,
  );
  return TABS[tab](body, { query, signal, me: { ...me, isRoot: me.tenant === "default" } });
}
