// What Spend is asked to show. All of it is in the address.

import { firstKey, keyName } from "./accounts.js";
import { addDays, daysOf, longDay, PERIODS } from "./periods.js";

export const MEASURES = { cost: "Cost", calls: "Model calls", tokens: "Tokens" };
// In the order in which narrowing goes through them.
export const GROUPS = {
  model: "Model",
  entity: "Agent",
  user: "User",
  key: "Key",
  day: "Day",
  tenant: "Tenant",
};
const FILTERS = ["tenant", "model", "entity", "user", "key"];
const NOBODY = { entity: "No agent", user: "No user", key: "The server's key" };
const AGENTS = { "": "Not recorded", _plain: "Chat with a model alone" };
const SERVERS_KEY = "key_0000000000000000";

export function nameOf(field, value, keys) {
  if (value === null) return NOBODY[field];
  if (field === "day") return longDay(value);
  if (field === "key") return keyName(value, keys);
  return field === "entity" && Object.hasOwn(AGENTS, value) ? AGENTS[value] : value;
}

export class SpendView {
  constructor(query) {
    const oneOf = (name, known, usual) =>
      Object.hasOwn(known, query.get(name)) ? query.get(name) : usual;
    this.query = query;
    this.measure = oneOf("measure", MEASURES, "cost");
    this.group = oneOf("group", GROUPS, "model");
    this.period = query.get("from") ? "custom" : oneOf("period", PERIODS, "30");
    this.days = query.get("from")
      ? { from: query.get("from"), to: query.get("to") || daysOf("1").to }
      : daysOf(this.period);
    // A filter is null for the usage that has no such thing, which `without` lists.
    const without = query.get("without")?.split(",") ?? [];
    this.filters = {};
    for (const field of FILTERS) {
      if (without.includes(field)) this.filters[field] = null;
      else if (query.get(field)) this.filters[field] = query.get(field);
    }
  }

  get address() {
    return `#/operations/spend?${this.query}`;
  }

  /** With these parts of the address changed. An empty one is removed. */
  with(changes) {
    return new SpendView(queryOf({ ...Object.fromEntries(this.query), ...changes }));
  }

  withoutFilter(field) {
    return this.with(asQuery({ ...this.filters, [field]: undefined }));
  }

  /** Only one row of the table, broken down by the next thing that is still open. */
  narrowedTo({ value, tenant }) {
    if (this.group === "day") return this.onDay(value);
    const filters = { ...this.filters, ...(tenant && { tenant }), [this.group]: value };
    return this.with({ ...asQuery(filters), group: nextGroup(filters), all: null });
  }

  onDay(day) {
    const group = this.group === "day" ? nextGroup(this.filters) : this.group;
    return this.with({ from: day, to: day, period: null, group, all: null });
  }

  get usageQuery() {
    return { ...asQuery(this.filters), ...this.days };
  }

  /** The request log has the calls that were made outside any run. */
  requestsAddress(tenant) {
    const { model, key, user } = this.filters;
    const filters = { ...asQuery({ key, user }), served_by: model, tenant };
    return `#/requests?${queryOf({ ...filters, ...this.#times })}`;
  }

  runsAddress(keys) {
    const { entity, user, key } = this.filters;
    const filters = { ...asQuery({ entity, user }), ...this.#times };
    filters.key = key === null ? SERVERS_KEY : key && firstKey(key, keys);
    return `#/runs?${queryOf(filters)}`;
  }

  get #times() {
    return { created_after: this.days.from, created_before: addDays(this.days.to, 1) };
  }
}

const nextGroup = (filters) => Object.keys(GROUPS).find((field) => !(field in filters));

function asQuery(filters) {
  const without = Object.keys(filters).filter((field) => filters[field] === null);
  return { ...filters, without: without.join(",") };
}

const queryOf = (parts) => new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
