// The dialogs that set a budget. `accounts` and `whose` are as in budgets.js.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { exactMoney } from "../../lib/figures.js";
import { fieldError, formDialog, pair, selectField, textField } from "../../lib/form.js";
import { firstKey, keyName, liveKey } from "./accounts.js";
import { amountField, tenantField } from "./fields.js";

const ABOUT =
  "Once it is used up, model calls are refused. So are all calls to models that have no price. " +
  "Days and months are UTC.";

const keyOf = ({ key }, keys) => liveKey(firstKey(key, keys), keys);

export function kindOf({ user, key }) {
  if (user) return "user";
  return key ? "key" : "tenant";
}

export function ownerName(whose, keys) {
  if (!whose.key) return whose.user ?? whose.tenant;
  return keyName(keyOf(whose, keys)?.id ?? whose.key, keys);
}

/** Such as "the user ann". The tenant is named to those who manage several. */
export function describe(whose, { keys, me }) {
  const kind = kindOf(whose);
  const where = me.isRoot && kind !== "tenant" ? ` (tenant ${whose.tenant})` : "";
  return `the ${kind} ${ownerName(whose, keys)}${where}`;
}

export function canSet(whose, { keys, me }) {
  return whose.key ? Boolean(keyOf(whose, keys)) : Boolean(whose.user) || me.isRoot;
}

export function budgetOf({ tenant, user = null, key = null }, { budgets, keys }) {
  const first = key && firstKey(key, keys);
  return budgets.find((b) => b.tenant === tenant && b.user === user && b.key === first);
}

export async function editBudget(whose, accounts) {
  const stored = await storedBudget(whose, accounts);
  const fields = amountFields(stored);
  async function save(amounts) {
    if (!isSame(await storedBudget(whose, accounts), stored)) {
      throw new Error("Someone has changed this budget meanwhile. Open it again to see how.");
    }
    await saveAmounts(whose, amounts, accounts);
  }
  const spent = stored?.spent;
  const layout = [
    spent &&
      h(
        "p",
        `Spent so far: ${exactMoney(spent.daily)} today, and ${exactMoney(spent.monthly)} this month.`,
      ),
    pair(fields.daily, fields.monthly),
    h("p.small.muted", ABOUT),
  ];
  formDialog(`Budget for ${describe(whose, accounts)}`, fields, { verb: "Save", save, layout });
}

export function newBudget(accounts) {
  const { keys, me } = accounts;
  const kinds = { user: "A user", key: "A key", ...(me.isRoot && { tenant: "A whole tenant" }) };
  const names = keys
    .filter((key) => !key.revoked_at)
    .map(({ id, tenant }) => [
      id,
      me.isRoot ? `${keyName(id, keys)} · ${tenant}` : keyName(id, keys),
    ]);
  const fields = {
    kind: selectField("For", "user", kinds, { onchange: showKind }),
    user: textField("User", null, { required: true }),
    key: selectField("Key", null, { "": "", ...Object.fromEntries(names) }, { required: true }),
    tenant: tenantField(me.tenant, !me.isRoot),
    ...amountFields(),
  };
  function showKind() {
    const kind = fields.kind.value;
    fields.user.row.hidden = kind !== "user";
    fields.key.row.hidden = kind !== "key";
    fields.tenant.row.hidden = kind === "key";
  }
  async function save({ kind, user, key, tenant, ...amounts }) {
    const whose = { user, key, tenant: tenant ?? keys.find(({ id }) => id === key).tenant };
    if (await storedBudget(whose, accounts)) {
      throw fieldError(kind, `This ${kind} has a budget already. Edit that one under Budgets.`);
    }
    await saveAmounts(whose, amounts, accounts);
  }
  showKind();
  const layout = [
    [fields.kind.row, fields.user.row, fields.key.row, fields.tenant.row],
    pair(fields.daily, fields.monthly),
    h("p.small.muted", ABOUT),
  ];
  formDialog("New budget", fields, { verb: "Set budget", save, layout });
}

export async function saveBudget(whose, amounts, { keys }) {
  const { tenant, user, key } = whose;
  if (!key) return api("/v1/budgets", { method: "PUT", body: { tenant, user, ...amounts } });
  try {
    await api(`/v1/keys/${keyOf(whose, keys).id}`, { method: "PATCH", body: { budget: amounts } });
  } catch (error) {
    // A key's amounts are named `budget.daily` and `budget.monthly`.
    const bare = (text) => text?.replace(/^budget\./, "");
    throw fieldError(bare(error.field), bare(error.message));
  }
}

async function saveAmounts(whose, amounts, accounts) {
  if (amounts.daily === null && amounts.monthly === null) {
    throw fieldError("daily", "Give an amount for a day, for a month, or for both.");
  }
  await saveBudget(whose, amounts, accounts);
  accounts.done();
}

/** The page's list may be old. */
async function storedBudget(whose, { keys }) {
  const { data: budgets } = await api("/v1/budgets", { query: { tenant: whose.tenant } });
  return budgetOf(whose, { budgets, keys });
}

const isSame = (a, b) => a?.daily === b?.daily && a?.monthly === b?.monthly;

const amountFields = (budget) => ({
  daily: amountField("Dollars a day", budget?.daily),
  monthly: amountField("Dollars a month", budget?.monthly),
});
