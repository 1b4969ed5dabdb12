// The ledger's totals, which can be narrowed down to the requests and runs behind them.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { choice, figures } from "../../lib/figures.js";
import { count } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { keepInAddress } from "../../lib/listing.js";
import { empty, load, notice } from "../../lib/parts.js";
import { costOf, totalOf } from "./accounts.js";
import { breakdown } from "./breakdown.js";
import { budgetButton, budgetSection, usedUpNotices } from "./budgets.js";
import { lengthOf, PERIODS, today } from "./periods.js";
import { GROUPS, MEASURES, nameOf, SpendView } from "./spend-view.js";

const UNLISTED =
  "Requests are listed for as long as their log keeps them. Calls that Cortex makes by itself, " +
  "as for memory, are neither requests nor runs.";

export function spend(body, { signal, me, query }) {
  let view = new SpendView(query);
  const controls = h(".row.spend-controls");
  const dates = h(".row");
  const report = h(".stack.roomy");
  const show = () => load(report, () => draw(view, { signal, me, show }));

  function change(parts) {
    view = view.with(parts);
    keepInAddress(view.query);
    return show();
  }

  function choosePeriod(period) {
    change(period === "custom" ? { ...view.days, period: null } : { period, from: null, to: null });
    showDates();
  }

  function showDates() {
    const date = (name, label) => {
      function onchange({ target }) {
        // A year that is half typed is before `min`.
        if (target.value && target.validity.valid) change({ [name]: target.value });
      }
      const limits = { min: "2000-01-01", max: "9999-12-30" };
      return h("input", {
        type: "date",
        "aria-label": label,
        value: view.days[name],
        ...limits,
        onchange,
      });
    };
    fill(dates, view.period === "custom" && [date("from", "First day"), date("to", "Last day")]);
  }

  const groups = Object.entries(GROUPS)
    .filter(([group]) => group !== "tenant" || me.isRoot)
    .map(([group, title]) => [group, `By ${title.toLowerCase()}`]);
  fill(
    controls,
    choice("Measure", MEASURES, view.measure, (measure) => change({ measure })),
    choice("Group", Object.fromEntries(groups), view.group, (group) => change({ group })),
    choice("Period", { ...PERIODS, custom: "Choose days" }, view.period, choosePeriod),
    dates,
  );
  showDates();
  body.append(controls, report);
  return show();
}

async function draw(view, { signal, me, show }) {
  if (view.days.to < view.days.from) return notice("warn", "The last day is before the first.");
  const group_by = [...new Set(["day", "tenant", "entity", view.group])].join(",");
  const [usage, { data: budgets }, { data: keys }] = await Promise.all([
    api("/v1/usage", { query: { ...view.usageQuery, group_by }, signal }),
    api("/v1/budgets", { query: { tenant: view.filters.tenant }, signal }),
    api("/v1/keys", { signal }),
  ]);
  const accounts = { budgets, keys, me, done: show };
  const hint = "Call a model, choose a longer period, or remove a filter.";
  return [
    usedUpNotices(accounts),
    chips(view, keys),
    usage.data.length
      ? [
          headline(view, usage),
          unpricedNotice(usage.total),
          breakdown(view, usage.data, accounts, leads(view, usage.data, accounts)),
        ]
      : empty("operations", "Nothing was used in these days", hint),
    budgetSection(accounts),
  ];
}

function chips(view, keys) {
  const shown = Object.entries(view.filters).map(([field, value]) => {
    const name = nameOf(field, value, keys);
    const words = value === null ? name : `${GROUPS[field]}: ${name}`;
    const href = view.withoutFilter(field).address;
    const attributes = { href, "aria-label": `Remove the filter ${words}` };
    return h("a.button.small", attributes, h("span.clipped", words), icon("close"));
  });
  return shown.length > 0 && h(".row.spend-filters", shown);
}

function headline({ days }, { data, total }) {
  const hasToday = lengthOf(days) > 1 && days.from <= today() && today() <= days.to;
  const todays = totalOf(data.filter((row) => row.day === today()));
  return figures({
    Cost: largeCost(total),
    ...(hasToday && { "Cost today": largeCost(todays) }),
    "Model calls": count(total.requests),
    Tokens: count(total.input_tokens + total.output_tokens),
  });
}

function largeCost(total) {
  const { cost, unpriced_requests: unpriced } = total;
  if (!cost || !unpriced) return costOf(total);
  return [costOf({ cost }), h("p.small.muted", `+ ${count(unpriced)} with no price`)];
}

function unpricedNotice({ unpriced_requests: calls }) {
  if (!calls) return null;
  const which = calls === 1 ? "1 model call, which has" : `${count(calls)} model calls, which have`;
  return notice(
    "warn",
    `These costs leave out ${which} no price for the model, a hosted tool or the service tier. `,
    ["State the prices under ", h("code", "prices"), " in the settings."],
  );
}

/** The ways on from these figures: to what is behind them, and to a budget. */
function leads(view, rows, accounts) {
  const tenants = [...new Set(rows.map((row) => row.tenant))];
  const { me, keys } = accounts;
  const { model, user, key } = view.filters;
  const link = (href, words) => h("a.button.small", { href }, words);
  if (tenants.length > 1) {
    const note = "Requests and runs are listed for one tenant at a time.";
    return { buttons: link(view.with({ group: "tenant" }).address, "Choose a tenant"), note };
  }
  const [tenant] = tenants;
  const hasRequests = rows.some((row) => !row.entity);
  const isOwn = tenant === me.tenant;
  const buttons = [
    user && budgetButton({ tenant, user }, accounts, "User's budget"),
    key && budgetButton({ tenant, key }, accounts, "Key's budget"),
    hasRequests && link(view.requestsAddress(isOwn ? null : tenant), "See requests"),
    isOwn && link(view.runsAddress(keys), "See runs"),
  ];
  const notes = [
    !isOwn && `To see the runs of ${tenant}, sign in with one of its keys.`,
    isOwn && model && "Runs are listed whichever models they called.",
    hasRequests && UNLISTED,
  ];
  return { buttons, note: notes.filter(Boolean).join(" ") };
}
