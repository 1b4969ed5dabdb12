// Usage by one thing, such as the model: as a chart, a table and a file.

import { downloadCsv } from "../../lib/csv.js";
import { h } from "../../lib/dom.js";
import { exactMoney, meter, series, swatch } from "../../lib/figures.js";
import { count, percent } from "../../lib/format.js";
import { table } from "../../lib/parts.js";
import { costOf, totalOf } from "./accounts.js";
import { budgetButton, usedUpBadge } from "./budgets.js";
import { chart } from "./chart.js";
import { addDays, lengthOf } from "./periods.js";
import { actions } from "./rows.js";
import { GROUPS, MEASURES, nameOf } from "./spend-view.js";

const NAMED_STACKS = 7;
const FIRST_ROWS = 50;
const MOST_BARS = 366;
const OF_A_TENANT = ["entity", "user", "key"]; // Another tenant may have one of the same name.
const BUDGETED = ["user", "key", "tenant"];
const tokens = (total) => total.input_tokens + total.output_tokens;
// How much of each measure a total has, how that is shown, and how the chart's scale is written.
const AMOUNTS = {
  cost: { of: (total) => total.cost, show: costOf, mark: exactMoney },
  calls: { of: (total) => total.requests, show: (total) => count(total.requests), mark: count },
  tokens: { of: tokens, show: (total) => count(tokens(total)), mark: count },
};

/** `rows` are usage by day, tenant, agent and the view's group. `leads` stand above the table. */
export function breakdown(view, rows, accounts, leads) {
  const groups = groupsOf(view, rows, accounts);
  const title = `Totals by ${GROUPS[view.group].toLowerCase()}`;
  const shown = view.query.has("all") ? groups : groups.slice(0, FIRST_ROWS);
  const all = h("a", { href: view.with({ all: "1" }).address }, `Show all ${count(groups.length)}`);
  const save = h("button.button.small", { onclick: () => exportCsv(view, groups) }, "Export CSV");
  return [
    chartOf(view, groups, rows),
    h(
      "section.stack",
      h(".row.between", h("h2", title), h(".row", leads.buttons, save)),
      table(title, columnsOf(view, totalOf(rows), accounts), shown),
      shown.length < groups.length && h("p", all),
      leads.note && h("p.small.muted", leads.note),
    ),
  ];
}

/** The largest first, but days by their date. */
function groupsOf({ group, measure }, rows, { keys, me }) {
  const tenantOf = (row) => (me.isRoot && OF_A_TENANT.includes(group) ? row.tenant : null);
  const hasTenants = new Set(rows.map((row) => row.tenant)).size > 1;
  const found = Map.groupBy(rows, (row) => JSON.stringify([tenantOf(row), row[group]]));
  const groups = [...found.values()].map((own) => {
    const value = own[0][group];
    const tenant = hasTenants ? tenantOf(own[0]) : null;
    return { value, tenant, name: nameOf(group, value, keys), rows: own, total: totalOf(own) };
  });
  if (group === "day") return groups.reverse();
  const { of } = AMOUNTS[measure];
  groups.sort((a, b) => of(b.total) - of(a.total) || b.total.requests - a.total.requests);
  return groups.map((each, n) => ({ ...each, colour: series(Math.min(n, NAMED_STACKS)) }));
}

function chartOf(view, groups, rows) {
  const length = lengthOf(view.days);
  if (length < 2 || length > MOST_BARS) return null;
  const days = Array.from({ length }, (_, n) => addDays(view.days.from, n));
  const stacks = view.group === "day" ? [{ name: "All", colour: series(0), rows }] : named(groups);
  const addressOf = (value) => view.onDay(value).address;
  // With no price at all, a chart of the cost would say that the calls were free.
  const { cost, unpriced_requests: unpriced } = totalOf(rows);
  const measure = view.measure === "cost" && !cost && unpriced ? "calls" : view.measure;
  const title = `${MEASURES[measure]} by day (UTC)`;
  return chart(title, days, stacks, AMOUNTS[measure], addressOf);
}

function named(groups) {
  const first = groups.slice(0, NAMED_STACKS).map(({ name, tenant, colour, rows }) => {
    return { name: tenant ? `${name} · ${tenant}` : name, colour, rows };
  });
  const rows = groups.slice(NAMED_STACKS).flatMap((group) => group.rows);
  return rows.length ? [...first, { name: "Others", colour: series(NAMED_STACKS), rows }] : first;
}

function columnsOf(view, whole, accounts) {
  const { of } = AMOUNTS[view.measure];
  const whose = ({ value, rows }) => ({ tenant: rows[0].tenant, [view.group]: value });
  const isBudgeted = BUDGETED.includes(view.group);

  function name(group) {
    const href = view.narrowedTo(group).address;
    return h(
      ".named.group-name",
      group.colour && swatch(group.colour),
      group.value === "" ? group.name : h("a", { href }, group.name),
      group.tenant && h("span.small.muted", ` · ${group.tenant}`),
      isBudgeted && group.value && usedUpBadge(whose(group), accounts),
    );
  }

  function share({ total, colour }) {
    if (!of(total)) return null;
    const part = of(total) / of(whole);
    return h(".gauge", meter(part, colour), part < 0.001 ? "<0.1%" : percent(part));
  }

  const amounts = Object.entries(AMOUNTS).map(([measure, { show }]) => ({
    title: MEASURES[measure],
    cell: ({ total }) => show(total),
    numeric: true,
    wide: measure !== view.measure,
  }));
  return [
    { title: GROUPS[view.group], cell: name },
    { title: "Share", cell: share, numeric: true, wide: true },
    ...amounts,
    ...(isBudgeted
      ? [actions((group) => group.value && budgetButton(whose(group), accounts))]
      : []),
  ];
}

function exportCsv({ group, days }, groups) {
  const rows = groups.map(({ value, name, tenant, total }) => ({
    ...(groups.some((each) => each.tenant) && { Tenant: tenant }),
    [GROUPS[group]]: group === "day" ? new Date(value) : name,
    ...(group === "key" && { "Key id": value }),
    "Cost (USD)": total.cost || total.unpriced_requests < total.requests ? total.cost : null,
    "Model calls": total.requests,
    "Calls with no price": total.unpriced_requests,
    "Input tokens": total.input_tokens,
    "Cached tokens": total.cached_tokens,
    "Output tokens": total.output_tokens,
  }));
  downloadCsv(`spend-by-${GROUPS[group].toLowerCase()}-${days.from}-to-${days.to}.csv`, rows);
}
