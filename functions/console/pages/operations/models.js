import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { exactMoney, figures, poll } from "../../lib/figures.js";
import { count, duration } from "../../lib/format.js";
import { badge, empty, table, time } from "../../lib/parts.js";
import { named } from "./rows.js";

// The worst first.
const STATES = {
  unhealthy: { title: "Unhealthy", tone: "bad" },
  no_key: { title: "No key", tone: "bad" },
  unanswered: { title: "Unanswered", tone: "warn" },
  healthy: { title: "Healthy", tone: "good" },
  idle: { title: "Idle", tone: null },
};
const ABOUT =
  "As this instance has found them. Calls and errors are of the last five minutes, and latency " +
  "is to the first token, over the last ten calls. Prices are for a million tokens in and out.";

export function models(body, { signal, me }) {
  const read = () => api("/v1/endpoints", { signal });
  return poll(body, read, ({ data }) => draw(data, me), signal);
}

function draw(endpoints, me) {
  if (!endpoints.length) {
    return empty("operations", "This key may use no model", "Add some to the key's models.");
  }
  const rank = (endpoint) => Object.keys(STATES).indexOf(endpoint.status);
  const number = (title, cell) => ({ title, cell, numeric: true, wide: true });
  const columns = [
    { title: "Model", cell: name },
    { title: "Health", cell: health },
    number("Price", price),
    number("Latency", (e) => duration(e.latency_seconds)),
    endpoints.some((e) => e.ping_seconds) && number("Ping", (e) => duration(e.ping_seconds)),
    me.isRoot && number("Calls", (e) => count(e.calls)),
    me.isRoot && number("Errors", (e) => count(e.errors)),
  ];
  const rows = endpoints.toSorted((a, b) => rank(a) - rank(b));
  const totals = Object.entries(STATES).map(([status, { title }]) => [
    title,
    count(endpoints.filter((endpoint) => endpoint.status === status).length),
  ]);
  return [
    figures(Object.fromEntries(totals)),
    h(".stack", table("Endpoints", columns.filter(Boolean), rows), h("p.small.muted", ABOUT)),
  ];
}

function name(endpoint) {
  const latency = endpoint.latency_seconds && [" · ", duration(endpoint.latency_seconds)];
  return [
    named(endpoint.model, endpoint.endpoint !== "default" && endpoint.endpoint),
    h("p.small.muted.on-phones", price(endpoint), latency),
  ];
}

function health(endpoint) {
  const { status, last_error: error } = endpoint;
  const reason = reasonOf(endpoint);
  // Only an operator of the default tenant is given an error's words.
  const words = error && (error.message ?? error.code.replaceAll("_", " "));
  const isNews = error && words !== reason;
  return h(
    ".health",
    badge(status, STATES[status].tone),
    reason && h("p.small", reason),
    isNews && h("p.small.muted", "Last error, ", time(error.at), `: ${words}`),
  );
}

function reasonOf({ status, problem, waiting, silent_seconds: silence }) {
  if (problem) return problem;
  if (status === "no_key") return "The server has no key for its provider.";
  if (silence == null || status === "healthy") return null;
  const waiters = waiting ? ` Calls still waiting: ${count(waiting)}.` : "";
  return `A call has gone ${duration(silence)} with no answer.${waiters}`;
}

function price({ has_price: hasPrice, price: rates }) {
  if (!hasPrice) return "No price";
  if (!rates) return "Not by tokens";
  if (!rates.input && !rates.output) return "Free";
  return `${exactMoney(rates.input)} / ${exactMoney(rates.output)}`;
}
