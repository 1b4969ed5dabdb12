// Budgets, and what is left of them. `accounts` is `{budgets, keys, me, done}`, and `whose` is
// `{tenant, user?, key?}`.

import { h } from "../../lib/dom.js";
import { cost, exactMoney, meter } from "../../lib/figures.js";
import { count } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, badge, confirm, notice, table } from "../../lib/parts.js";
import {
  budgetOf,
  canSet,
  describe,
  editBudget,
  kindOf,
  newBudget,
  ownerName,
  saveBudget,
} from "./budget-form.js";
import { actions, named, rowButton } from "./rows.js";

const MOST_NOTICES = 3;
const PERIODS = { daily: "today", monthly: "this month" };

export function budgetSection(accounts) {
  const { budgets } = accounts;
  const onclick = () => newBudget(accounts);
  const create = h(
    "button.button.small",
    { onclick, "data-key": "new budget" },
    icon("plus"),
    "New budget",
  );
  const columns = [
    { title: "Whose", cell: (budget) => whoseCell(budget, accounts) },
    {
      title: "Spent",
      cell: (budget) => [use(budget, "daily"), use(budget, "monthly")],
      numeric: true,
    },
    actions((budget) => canSet(budget, accounts) && buttons(budget, accounts)),
  ];
  const rows = budgets.toSorted((a, b) => b.used_up.length - a.used_up.length);
  const none = h("p.muted", "No budget is set, so nothing limits spending.");
  return h(
    "section.stack",
    h(".row.between", h("h2", "Budgets"), create),
    rows.length ? table("Budgets", columns, rows) : none,
  );
}

export function usedUpNotices(accounts) {
  const isInUse = (budget) => !budget.key || canSet(budget, accounts);
  const usedUp = accounts.budgets.filter((budget) => budget.used_up.length && isInUse(budget));
  const lines = usedUp.slice(0, MOST_NOTICES).map((budget) => {
    const period = budget.used_up.at(-1);
    const whose = describe(budget, accounts);
    const amount = `${period} budget of ${exactMoney(budget[period])}`;
    return h("p", h("strong", `The ${amount} for ${whose} is used up.`), ` ${refusal(budget)}`);
  });
  const more = usedUp.length - lines.length;
  const others = more > 0 && h("p", `More are used up: ${count(more)}. See Budgets, on Spend.`);
  return lines.length > 0 && notice("bad", lines, others);
}

export function usedUpBadge(whose, accounts) {
  return budgetOf(whose, accounts)?.used_up.length > 0 && badge("budget used up", "bad");
}

export function budgetButton(whose, accounts, words = "Budget") {
  if (!canSet(whose, accounts)) return null;
  const label = `${words} for ${describe(whose, accounts)}`;
  const onclick = action(() => editBudget(whose, accounts));
  return h("button.button.small", { onclick, "aria-label": label, "data-key": label }, words);
}

function refusal({ used_up: periods, ...limits }) {
  if (periods.some((period) => limits[period] === 0)) return "Model calls are refused.";
  const until = periods.includes("monthly") ? "the month ends" : "midnight";
  return `Model calls are refused until ${until} (UTC).`;
}

function whoseCell(budget, accounts) {
  const kind = kindOf(budget);
  const name = ownerName(budget, accounts.keys);
  const cell = named(name, kind, kind !== "tenant" && accounts.me.isRoot && budget.tenant);
  if (budget.used_up.length) cell.firstChild.append(" ", badge("used up", "bad"));
  return cell;
}

function use({ spent, used_up: usedUp, ...limits }, period) {
  const limit = limits[period];
  if (limit == null) return null;
  const bar = usedUp.includes(period) ? meter(1, "var(--bad)") : meter(spent[period] / limit);
  return h(
    ".gauge",
    bar,
    h("span", cost({ cost: spent[period] }), ` of ${exactMoney(limit)} ${PERIODS[period]}`),
  );
}

function buttons(budget, accounts) {
  const whose = describe(budget, accounts);
  async function remove() {
    const amounts = ["daily", "monthly"]
      .filter((period) => budget[period] != null)
      .map((period) => `${exactMoney(budget[period])} ${period}`);
    const consequence = `Its limit of ${amounts.join(" and ")} goes. Other budgets still apply.`;
    if (!(await confirm(`Remove the budget for ${whose}?`, consequence, "Remove"))) return;
    await saveBudget(budget, { daily: null, monthly: null }, accounts).finally(accounts.done);
  }
  return [
    rowButton("Edit", `the budget for ${whose}`, () => editBudget(budget, accounts)),
    rowButton("Remove", `the budget for ${whose}`, remove),
  ];
}
