// All the requests that the filters match, as a CSV file.

import { api } from "../../lib/api.js";
import { downloadCsv } from "../../lib/csv.js";
import { count } from "../../lib/format.js";

const PAGE_SIZE = 100;
const MOST_ROWS = 20_000;

export async function exportRequests(filters, keyNames, signal) {
  const calls = [];
  let after = null;
  do {
    const query = { ...filters, limit: PAGE_SIZE, after };
    const { data, next } = await api("/v1/requests", { query, signal });
    calls.push(...data);
    after = next;
    if (calls.length > MOST_ROWS) {
      throw new Error(`More than ${count(MOST_ROWS)} requests match. Choose fewer days.`);
    }
  } while (after);
  if (!calls.length) throw new Error("No request matches, so there is nothing to export.");
  const rows = calls.map((call) => ({
    "Started (UTC)": new Date(call.created_at * 1000),
    "Request id": call.id,
    Route: call.route,
    Model: call.model,
    "Served by": call.served_by,
    Endpoint: call.endpoint,
    Key: keyNames.get(call.key),
    "Key id": call.key,
    User: call.user,
    Status: call.status,
    Error: call.error,
    Attempts: call.attempts,
    Seconds: call.seconds,
    "Input tokens": call.usage.input_tokens,
    "Output tokens": call.usage.output_tokens,
    "Cost (USD)": call.cost,
    "Lacks a price": call.unpriced ? "yes" : "no",
  }));
  downloadCsv("requests.csv", rows);
}
