import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, money } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, badge, empty, load, table, time } from "../../lib/parts.js";
import { editKey, newKey, replaceKey } from "./key-form.js";
import { firstKey } from "./lineage.js";
import { actions, dangerButton, named, rowButton } from "./rows.js";

const REVOKING = "Whatever uses it is refused within 30 seconds. This cannot be undone.";

export function keys(body, signal, me) {
  const list = h("div");
  const show = () => load(list, async () => draw((await api("/v1/keys", { signal })).data));

  function buttons(key) {
    const name = key.name ?? key.id;
    const replace = rowButton("Replace", name, () => replaceKey(key.id, me, show));
    if (key.revoked_at) return !key.replaced_by && [replace];
    return [
      rowButton("Edit", name, () => editKey(key.id, me, show)),
      replace,
      dangerButton("Revoke", name, REVOKING, "DELETE", `/v1/keys/${key.id}`, show),
    ];
  }

  function draw(found) {
    if (!found.length) {
      const hint = "Make one for each app or person, with limits of its own.";
      return empty("key", "No keys yet", hint);
    }
    const whose = (key) => [key.role, key.user, me.isRoot && key.tenant];
    const columns = [
      { title: "Key", cell: (key) => named(key.name ?? key.id, ...whose(key)) },
      { title: "Status", cell: status },
      { title: "Limits", cell: (key) => h("span.small.muted", limits(key)), wide: true },
      { title: "Created", cell: (key) => time(key.created_at), numeric: true, wide: true },
      actions(buttons),
    ];
    const inUseFirst = (a, b) => Boolean(a.revoked_at) - Boolean(b.revoked_at);
    return table("Keys", columns, found.toReversed().sort(inUseFirst));
  }

  const onclick = action(async () => {
    const { data } = await api("/v1/keys", { signal });
    const own = data.findLast((key) => !key.revoked_at && firstKey(key.id, data) === me.owners[0]);
    newKey(own, me, show);
  });
  const create = h("button.button.primary", { onclick }, icon("plus"), "New key");
  const about = h("p.muted", "A key's secret is shown once, when it is made.");
  body.append(h(".row.between", about, create), list);
  return show();
}

function status({ revoked_at, replaced_by, expires_at }) {
  if (revoked_at) return badge("revoked");
  if (replaced_by) return badge("replaced", "warn");
  const hasExpired = expires_at != null && expires_at * 1000 <= Date.now();
  return hasExpired ? badge("expired", "warn") : badge("active", "good");
}

function limits({ models, tools, requests_per_minute: rate, budget, expires_at }) {
  const parts = [
    models && (models.join(", ") || "no models"),
    tools && `tools: ${tools.join(", ") || "none"}`,
    rate && `${count(rate)} a minute`,
    budget?.daily != null && `${money(budget.daily)} a day`,
    budget?.monthly != null && `${money(budget.monthly)} a month`,
    expires_at != null && `until ${new Date(expires_at * 1000).toISOString().slice(0, 10)}`,
  ];
  return parts.filter(Boolean).join(" · ") || "None";
}
