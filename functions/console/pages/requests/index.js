// The log of the gateway's calls. It is read on demand, as a search of it may read many rows.
// `#/requests/<id>/<its time>` has one of them open.

import { api } from "../../lib/api.js";
import { h, styles } from "../../lib/dom.js";
import { cost } from "../../lib/figures.js";
import { count, duration } from "../../lib/format.js";
import { LEAST_COSTS, Listing } from "../../lib/listing.js";
import { action, empty, page, time, toast } from "../../lib/parts.js";
import { showDetails, status } from "./details.js";
import { exportRequests } from "./export.js";

await styles(import.meta.resolve("./requests.css"));

const OUTCOMES = { "": "Any status", 400: "Refused or failed", 500: "Failed (5xx)" };
const TIMES = { "": "Any time taken", 1: "1 s or more", 10: "10 s or more", 60: "1 min or more" };
const FIELDS = {
  id: "Request id",
  model: "Model",
  served_by: "Served by",
  endpoint: "Endpoint",
  key: "Key id",
};
const DAYS = { created_after: "From (UTC)", created_before: "Before" };
const FIGURES = [
  { title: "Status", cell: status },
  { title: "Started", cell: (call) => time(call.created_at), numeric: true, wide: true },
  { title: "Attempts", cell: (call) => count(call.attempts), numeric: true, wide: true },
  { title: "Time", cell: (call) => duration(call.seconds), numeric: true, wide: true },
  { title: "Tokens", cell: (call) => count(call.usage.total_tokens), numeric: true, wide: true },
  { title: "Cost", cell: cost, numeric: true, wide: true },
];

const search = () => /\?.*/.exec(location.hash)?.[0] ?? "";

export async function render(main, { args: [id, at], query, signal, me }) {
  const { data: keys } = await api("/v1/keys", { signal });
  const keyNames = new Map(keys.map((key) => [key.id, key.name]));
  const moveTo = (place) => signal.aborted || history.pushState(null, "", place + search());

  function open(call) {
    showDetails(call, keyNames.get(call.key)).addEventListener("close", () => moveTo("#/requests"));
  }

  function summary(call) {
    function onclick() {
      moveTo(`#/requests/${encodeURIComponent(call.id)}/${Math.floor(call.created_at)}`);
      open(call);
    }
    // Spend goes by the model that answered, which a group or another name may have led to.
    const served = call.served_by && call.served_by !== call.model && `served by ${call.served_by}`;
    const facts = [served, call.route, keyNames.get(call.key), call.user, call.error];
    const about = facts.filter(Boolean);
    const narrow = h("span.narrow", " · ", time(call.created_at), " · ", cost(call));
    return [
      h("button.clipped", { onclick, "aria-haspopup": "dialog" }, call.model ?? "No model"),
      h(".clipped.small.muted", about.join(" · "), narrow),
    ];
  }

  const columns = [{ title: "Request", cell: summary }, ...FIGURES];
  const source = { path: "/v1/requests", query, signal, isLive: false };
  const list = new Listing({ label: "Requests", columns, nothing, ...source });
  const filters = () => Object.fromEntries(new URLSearchParams(search()));
  const save = action(() => exportRequests(filters(), keyNames, signal));
  const buttons = [
    h("button.button", { onclick: save }, "Export CSV"),
    h("button.button", { onclick: () => list.showNewest() }, "Refresh"),
  ];
  main.append(page("Requests", "Calls to the gateway. Those to an agent are in Runs.", buttons));
  main.firstChild.append(list.start(controls(list, query, me)));
  if (!id) return;
  // Its time saves a search of the whole log.
  const second = at && { created_after: at, created_before: Number(at) + 1 };
  const wanted = { id, tenant: query.get("tenant"), ...second };
  const [call] = (await api("/v1/requests", { query: wanted, signal })).data;
  if (call) return open(call);
  history.replaceState(null, "", `#/requests${search()}`);
  toast("That request is no longer in the log.");
}

function controls(list, query, me) {
  function day(name, label) {
    // A time of day is shown as a chip instead.
    if (!/^(\d{4}-\d\d-\d\d)?$/.test(query.get(name) ?? "")) return null;
    const input = list.input(name, label, { type: "date", min: "2000-01-01", max: "9999-12-31" });
    return h("label.row", h("span.small.muted", label), input);
  }
  return [
    list.select("min_status", "Status", OUTCOMES),
    list.select("min_seconds", "Time taken", TIMES),
    list.select("min_cost", "Cost", LEAST_COSTS),
    Object.entries(FIELDS).map(([name, label]) => list.input(name, label)),
    !me.user_id && list.input("user", "User"),
    me.tenant === "default" && list.input("tenant", "Tenant"),
    h(
      ".row",
      Object.entries(DAYS).map(([name, label]) => day(name, label)),
    ),
  ];
}

function nothing() {
  const hint = "A call to a model is here a second after it ends, unless request_log is off.";
  return empty("requests", "No requests yet", hint);
}
