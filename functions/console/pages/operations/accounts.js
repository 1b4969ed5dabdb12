// Keys, budgets and usage, as the server reports them.

import { cost } from "../../lib/figures.js";

const COUNTS = ["requests", "unpriced_requests", "input_tokens", "cached_tokens", "output_tokens"];
const NANO = 1e9;

/** The id of the key that this one goes back to by replacement. Budgets and runs are kept by it. */
export function firstKey(id, keys) {
  const earlier = keys.find((key) => key.id === id)?.replaces;
  return earlier ? firstKey(earlier, keys) : id;
}

/** Of a key and its replacements, the newest that is not revoked. */
export const liveKey = (first, keys) =>
  keys.findLast((key) => !key.revoked_at && firstKey(key.id, keys) === first);

/** With its id, if another key has the same name. */
export function keyName(id, keys) {
  const name = keys.find((key) => key.id === id)?.name;
  if (!name) return id;
  return keys.some((key) => key.name === name && key.id !== id) ? `${name} (${id})` : name;
}

/** Dollars are added in billionths, as the ledger adds them. */
export function totalOf(rows) {
  const sum = (of) => rows.reduce((total, row) => total + of(row), 0);
  const counts = COUNTS.map((name) => [name, sum((row) => row[name])]);
  return { ...Object.fromEntries(counts), cost: sum((row) => Math.round(row.cost * NANO)) / NANO };
}

export const costOf = (total) => cost({ cost: total.cost, unpriced: total.unpriced_requests > 0 });
