// The newest runs, kept up to date.

import { h } from "../../lib/dom.js";
import { cost } from "../../lib/figures.js";
import { costText, count, duration } from "../../lib/format.js";
import { lastAddress, LEAST_COSTS, Listing } from "../../lib/listing.js";
import { badge, empty, onlyTenant, page, time, toast } from "../../lib/parts.js";

const STATUSES = {
  "": "Any status",
  running: "Running",
  waiting: "Waiting",
  returned: "Returned to its client",
  queued: "Queued",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
};
const MIDDLE_SCORE = 0.5;
const SCORES = { "": "Any score", rated: "Rated", low: "0.5 or less", high: "0.5 or more" };
const BOUNDS = {
  rated: { min_score: 0 },
  low: { max_score: MIDDLE_SCORE },
  high: { min_score: MIDDLE_SCORE },
};
const PERIODS = { "": "Any time", 1: "The last hour", 24: "The last day", 168: "The last week" };
const FIELDS = { entity: "Agent", pathway: "Pathway", thread: "Thread", user: "User" };
const COLUMNS = [
  { title: "Run", cell: summary },
  { title: "Status", cell: (run) => h(".badges", badge(run.status), scoreBadge(run.feedback)) },
  { title: "Started", cell: (run) => time(run.created_at), numeric: true, wide: true },
  { title: "Time", cell: (run) => duration(secondsOf(run)), numeric: true, wide: true },
  { title: "Tokens", cell: (run) => count(run.usage.total_tokens), numeric: true, wide: true },
  { title: "Cost", cell: cost, numeric: true, wide: true },
];

export const listAddress = (me) => lastAddress(me, "#/runs");

export const titleOf = (run) => run.title ?? run.entity ?? run.pathway;

const secondsOf = (run) => run.ended_at && run.ended_at - run.created_at;

export function scoreBadge(feedback) {
  if (!feedback) return null;
  const { score } = feedback;
  return badge(`score ${Number(score.toFixed(2))}`, score > MIDDLE_SCORE ? "good" : "bad");
}

export function listPage(main, { query, signal, me }) {
  const nothing = () => noRuns(me);
  const source = { path: "/v1/runs", query, signal, me, translate };
  const list = new Listing({ label: "Runs", columns: COLUMNS, nothing, ...source });
  const fields = Object.entries(FIELDS).filter(([name]) => name !== "user" || !me.user_id);
  const element = list.start(
    list.select("status", "Status", STATUSES),
    list.select("hours", "Started", PERIODS),
    list.select("score", "Score", SCORES),
    list.select("min_cost", "Cost", LEAST_COSTS),
    fields.map(([name, label]) => list.input(name, label)),
    metadataField(list),
  );
  main.append(page("Runs", "What agents and pathways are doing, and what they did.", opener()));
  main.firstChild.append(element);
}

/** A value that is not understood goes to the server, which refuses it. */
function translate(filters) {
  const query = { ...filters };
  if (Object.hasOwn(BOUNDS, query.score)) {
    Object.assign(query, BOUNDS[query.score], { score: null });
  }
  if (query.hours > 0) {
    const start = Math.floor(Date.now() / 1000 - query.hours * 3600);
    Object.assign(query, { created_after: start, hours: null });
  }
  return query;
}

/** For an id from a log or from a reply. */
function opener() {
  const words = { "aria-label": "Open a run by its id", placeholder: "Open a run by its id" };
  const field = h("input", { ...words, required: true, autocapitalize: "none" });
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/runs/${encodeURIComponent(field.value.trim())}`;
  }
  return h("form", { onsubmit }, field);
}

/** Each entry adds a filter, as several labels may be asked for. */
function metadataField(list) {
  function onchange() {
    const [, key, value] = /^([^=]+?)\s*=\s*(.+)$/.exec(field.value.trim()) ?? [];
    if (key) {
      field.value = "";
      list.filter(`metadata.${key}`, value);
    } else if (field.value) {
      toast("Write metadata as key=value, such as plan=pro.");
    }
  }
  const words = { "aria-label": "Metadata", placeholder: "Metadata", title: "As key=value" };
  const field = h("input", { ...words, autocapitalize: "none", onchange });
  return field;
}

function noRuns(me) {
  const about = `${onlyTenant(me)} Each request to an agent is a run.`;
  if (me.role === "approver") return empty("runs", "No runs yet", about);
  const hint = `${about} Send one, and watch it here.`;
  return empty("runs", "No runs yet", hint, h("a.button", { href: "#/chat" }, "Go to Chat"));
}

function summary(run) {
  const about = [run.entity ?? run.pathway, run.user, run.parent && "child run"];
  return [
    h("a.clipped", { href: `#/runs/${run.id}`, "data-key": run.id }, titleOf(run)),
    h(
      ".clipped.small.muted",
      about.filter(Boolean).join(" · "),
      h("span.narrow", " · ", time(run.created_at), ` · ${costText(run)}`),
    ),
  ];
}
