// `#/agents` lists them, `#/agents/_new` makes one, and `#/agents/<id>` edits and tries one.

import { styles } from "../../lib/dom.js";
import { agentPage, newAgentPage } from "./agent.js";
import { NEW } from "./settings.js";
import { listPage } from "./list.js";

await styles(import.meta.resolve("./agents.css"));

export function render(main, context) {
  const [id, tab] = context.args;
  if (!id) return listPage(main, context.signal);
  return id === NEW ? newAgentPage(main, context) : agentPage(main, id, tab, context);
}
