// The dialogs that make, edit and replace a key.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import {
  fieldError,
  formDialog,
  jsonField,
  listField,
  numberField,
  pair,
  selectField,
  textField,
  timeField,
} from "../../lib/form.js";
import { code, copyButton, dialog } from "../../lib/parts.js";
import { amountField, tenantField } from "./fields.js";

const ROLES = {
  service: "Service: acts for any user",
  user: "User: acts for one user",
  approver: "Approver: reads runs and answers approvals",
  operator: "Operator: also manages keys",
};
const REPLACING =
  "The new key takes over this one's data, schedules and spending, and the two have one budget. " +
  "This one works until you revoke it.";
const SHARED = "It has one budget with the keys that it replaced or that replaced it.";

/** It starts with the limits of `own`, the key that is signed in, as it can have no wider ones. */
export function newKey(own, me, done) {
  const start = { ...own, name: null, role: "service", tenant: me.tenant };
  const saved = (made) => reveal(made.key, done);
  keyDialog("New key", start, me, { verb: "Create key", save: create, saved, isNew: true });
}

export async function replaceKey(id, me, done) {
  const key = await api(`/v1/keys/${id}`); // The list may be old.
  const save = (values, changes) => create({ ...values, replaces: id }, changes);
  const saved = (made) => reveal(made.key, done);
  const options = { verb: "Create key", save, saved, about: REPLACING };
  keyDialog(`Replace ${key.name ?? id}`, key, me, options);
}

export async function editKey(id, me, done) {
  const key = await api(`/v1/keys/${id}`);
  async function save({ role, user = null }, changes) {
    const isMoved = "role" in changes || "user" in changes;
    const body = isMoved ? { ...changes, role, user } : changes;
    await api(`/v1/keys/${id}`, { method: "PATCH", body });
    done();
  }
  const about = (key.replaces || key.replaced_by) && SHARED;
  keyDialog(`Edit ${key.name ?? id}`, key, me, { verb: "Save", save, about });
}

function create({ guardrails, ...values }, changes) {
  if (values.expires_at !== null && values.expires_at * 1000 <= Date.now()) {
    throw fieldError("expires_at", "This time has passed, so the key would never work.");
  }
  // Those that it inherits may be ones that this operator could not state.
  const isInherited = guardrails && !("guardrails" in changes);
  const body = { user: null, ...values, ...(isInherited ? {} : { guardrails }) };
  return api("/v1/keys", { body });
}

function keyDialog(title, key, me, { about, isNew, ...options }) {
  const patterns = (label, given, example) =>
    listField(label, given, { placeholder: given?.length === 0 ? "None" : `All, or ${example}` });
  const rate = { min: 1, step: 1, placeholder: "No limit" };
  const fields = {
    name: textField("Name", key.name, { required: isNew }),
    role: selectField("Role", key.role, ROLES, { onchange: showUser }),
    user: textField("User", key.user, { required: true }),
    tenant: tenantField(key.tenant, !isNew || !me.isRoot),
    models: patterns("Models", key.models, "gpt-*"),
    "budget.daily": amountField("Dollars a day", key.budget?.daily),
    "budget.monthly": amountField("Dollars a month", key.budget?.monthly),
    requests_per_minute: numberField("Requests a minute", key.requests_per_minute, rate),
    expires_at: timeField("Expires (UTC)", key.expires_at),
    tools: patterns("Tools for its agents", key.tools, "shop__*"),
    guardrails: jsonField("Guardrails", key.guardrails, { placeholder: "None. As JSON" }),
  };
  function showUser() {
    fields.user.row.hidden = fields.role.value !== "user";
  }
  showUser();
  const more = h(
    "details.more",
    { open: Boolean(key.tools || key.guardrails) },
    h("summary", "Tools and guardrails"),
    h(".stack", fields.tools.row, fields.guardrails.row),
  );
  const layout = [
    about && h("p.muted", about),
    pair(fields.name, fields.tenant),
    [fields.role.row, fields.user.row],
    pair(fields.models, fields.requests_per_minute),
    pair(fields["budget.daily"], fields["budget.monthly"]),
    fields.expires_at.row,
    more,
  ];
  formDialog(title, fields, { ...options, layout }).classList.add("key-dialog");
}

function reveal(secret, done) {
  const shown = dialog(
    "Copy the key now",
    h("p.muted", "Cortex keeps only its hash, so it cannot be shown again."),
    h(
      ".secret",
      code(secret),
      copyButton("Copy the key", () => secret),
    ),
    h(".row.end", h("button.button.primary", { onclick: () => shown.close() }, "Done")),
  );
  shown.addEventListener("close", done);
}
