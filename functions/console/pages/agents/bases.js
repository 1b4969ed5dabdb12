// The choice of an agent's knowledge bases.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { GroupField } from "./group-field.js";
import { LABELS } from "./settings.js";

/** The tenant's. A user's own would be shown to everyone who chats with the agent. */
export async function loadBases(signal) {
  const bases = [];
  for (let after, hasMore = true; hasMore;) {
    const found = await api("/v1/vector_stores", { query: { limit: 100, after }, signal });
    bases.push(...found.data.filter((base) => !base.user));
    after = found.last_id;
    hasMore = found.has_more;
  }
  return bases;
}

/** An entry that it has already keeps its place and its filters. */
export function basesField(chosen, bases) {
  const baseOf = (entry) => bases.find(({ id, name }) => [id, name].includes(entry.base));
  const others = bases.filter((base) => !chosen.some((entry) => baseOf(entry) === base));
  const entries = [...chosen, ...others.map(({ id }) => ({ base: id, filters: null }))];
  const boxes = entries.map((entry) =>
    h("input", { type: "checkbox", checked: chosen.includes(entry) }),
  );
  const rows = entries.map((entry, n) => {
    const base = baseOf(entry);
    const about = h("span.small.muted", describe(base), entry.filters && ", with a filter");
    return h(".choice", h("label", boxes[n], base?.name || entry.base), about);
  });
  const none = h(
    "p.muted",
    "None yet. Make one under ",
    h("a", { href: "#/knowledge" }, "Knowledge"),
    ".",
  );
  const read = () => entries.filter((_, n) => boxes[n].checked);
  return new GroupField(LABELS.knowledge, read, rows.length ? h(".choices", rows) : none);
}

function describe(base) {
  if (!base) return "Not one of the tenant's knowledge bases";
  const { total } = base.file_counts;
  return `${count(total)} ${total === 1 ? "file" : "files"}`;
}
