import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { exactMoney } from "../../lib/figures.js";
import { count } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, badge, empty, load, table, time } from "../../lib/parts.js";
import { costOf, firstKey, keyName, liveKey, totalOf } from "./accounts.js";
import { kindOf } from "./budget-form.js";
import { usedUpNotices } from "./budgets.js";
import { editKey, newKey, replaceKey } from "./key-form.js";
import { daysOf } from "./periods.js";
import { actions, dangerButton, named, rowButton } from "./rows.js";

const REVOKING = "Whatever uses it is refused within 30 seconds. This cannot be undone.";

export function keys(body, { signal, me }) {
  const list = h(".stack.roomy");
  const read = async (path, query) => (await api(path, { query, signal })).data;
  const show = () =>
    load(list, async () => {
      const month = { ...daysOf("month"), group_by: "key" };
      const reads = [read("/v1/keys"), read("/v1/budgets"), read("/v1/usage", month)];
      return draw(...(await Promise.all(reads)));
    });

  function buttons(key, found) {
    const name = keyName(key.id, found);
    const replace = rowButton("Replace", name, () => replaceKey(key.id, me, show));
    if (key.revoked_at) return !key.replaced_by && [replace];
    const whose = key.user ? `the user ${key.user} in` : "the tenant";
    const consequence = [
      `It is the ${key.role} key ${key.id} of ${whose} ${key.tenant}.`,
      firstKey(key.id, found) === me.owners[0] && "You signed in with it, or with its replacement.",
      REVOKING,
    ];
    const words = consequence.filter(Boolean).join(" ");
    return [
      rowButton("Edit", name, () => editKey(key.id, me, show)),
      replace,
      dangerButton("Revoke", name, words, "DELETE", `/v1/keys/${key.id}`, show),
    ];
  }

  function draw(found, budgets, usage) {
    if (!found.length) {
      const hint = "Make one for each app or person, with limits of its own.";
      return empty("key", "No keys yet", hint);
    }
    const usedUp = budgets.filter((budget) => budget.used_up.length);
    const whose = (key) => [key.role, key.user, me.isRoot && key.tenant];
    const name = (key) => [
      named(keyName(key.id, found), ...whose(key)),
      h("p.small.muted.on-phones", spending(key, usage), " this month"),
    ];
    const columns = [
      { title: "Key", cell: name },
      {
        title: "Status",
        cell: (key) => [status(key, usedUp), h("p.small.muted", "Made ", time(key.created_at))],
      },
      { title: "Limits", cell: (key) => h("span.small.muted", limits(key)), wide: true },
      { title: "This month", cell: (key) => spending(key, usage), numeric: true, wide: true },
      actions((key) => buttons(key, found)),
    ];
    const inUseFirst = (a, b) => Boolean(a.revoked_at) - Boolean(b.revoked_at);
    const ofKeys = usedUp.filter((budget) => found.some((key) => isUnder(key, budget)));
    return [
      usedUpNotices({ budgets: ofKeys, keys: found, me }),
      table("Keys", columns, found.toReversed().sort(inUseFirst)),
    ];
  }

  const onclick = action(async () =>
    newKey(liveKey(me.owners[0], await read("/v1/keys")), me, show),
  );
  const create = h("button.button.primary", { onclick }, icon("plus"), "New key");
  const about = h("p.muted", "A key's secret is shown once, when it is made.");
  body.append(h(".row.between", about, create), list);
  return show();
}

function isUnder(key, budget) {
  if (budget.key) return budget.keys.includes(key.id);
  return budget.tenant === key.tenant && [null, key.user].includes(budget.user);
}

function status(key, usedUp) {
  if (key.revoked_at) return badge("revoked");
  if (key.expires_at != null && key.expires_at * 1000 <= Date.now())
    return badge("expired", "warn");
  const budget = usedUp.find((each) => isUnder(key, each));
  if (budget)
    return badge(budget.key ? "budget used up" : `${kindOf(budget)}'s budget used up`, "bad");
  return key.replaced_by ? badge("replaced", "warn") : badge("active", "good");
}

function spending({ id }, usage) {
  const href = `#/operations/spend?period=month&key=${id}`;
  return h("a", { href }, costOf(totalOf(usage.filter((row) => row.key === id))));
}

function limits({ models, tools, requests_per_minute: rate, budget, expires_at, guardrails }) {
  const parts = [
    models && (models.join(", ") || "no models"),
    tools && `tools: ${tools.join(", ") || "none"}`,
    rate && `${count(rate)} a minute`,
    budget?.daily != null && `${exactMoney(budget.daily)} a day`,
    budget?.monthly != null && `${exactMoney(budget.monthly)} a month`,
    expires_at != null && `until ${new Date(expires_at * 1000).toISOString().slice(0, 10)}`,
    guardrails && "guardrails",
  ];
  return parts.filter(Boolean).join(" · ") || "None";
}
