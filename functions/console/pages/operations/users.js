// Export or erase all that is stored about one user.

import { api, sleep, url } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { form, pair, textField } from "../../lib/form.js";
import { action, confirm, loading, notice } from "../../lib/parts.js";
import { tenantField } from "./fields.js";

const POLL_MS = 1000;
const ABOUT =
  "Export or erase all that is stored about one user: runs, threads, memory, files, " +
  "workspaces, schedules, logins and keys.";
const ERASING =
  "Their runs are cancelled and their keys stop working. Their threads, memory, files and " +
  "workspaces go for good. Usage totals stay, without the name.";

const pathOf = (user) => `/v1/users/${encodeURIComponent(user)}`;

export function users(body, { signal, me, query }) {
  const fields = {
    user: textField("User", query.get("user"), { required: true, maxlength: 256 }),
    tenant: tenantField((me.isRoot && query.get("tenant")) || me.tenant, !me.isRoot),
  };
  const outcome = h("div", { "aria-live": "polite" });
  const buttons = h("button.button.danger", { type: "button", onclick: action(erase) }, "Erase");
  const layout = pair(fields.user, fields.tenant);
  const shown = form(fields, { verb: "Export", save: download, layout, buttons });
  shown.classList.add("user-form");
  shown.addEventListener("input", () => {
    const chosen = { user: fields.user.value ?? "", tenant: fields.tenant.value ?? "" };
    history.replaceState(null, "", `#/operations/users?${new URLSearchParams(chosen)}`);
  });

  /** As a link, so that the browser streams it to a file. */
  function download({ user, tenant }) {
    h("a", { href: url(`${pathOf(user)}/export`, { tenant }), download: "" }).click();
  }

  async function erase() {
    const wrong = Object.values(fields).find((field) => !field.check());
    if (wrong) return wrong.focus();
    const name = fields.user.value;
    const query = { tenant: fields.tenant.value };
    const title = `Erase the user ${name} of the tenant ${query.tenant}?`;
    if (!(await confirm(title, ERASING, "Erase"))) return;
    fill(outcome, loading(`Erasing ${name}…`));
    try {
      let erasure = await api(pathOf(name), { method: "DELETE", query, signal });
      while (erasure.status !== "erased") {
        const delay = `${name} is not erased yet, and Cortex will try again. ${erasure.error}`;
        if (erasure.error) fill(outcome, notice("warn", delay));
        await sleep(POLL_MS, signal);
        erasure = await api(`${pathOf(name)}/erasure`, { query, signal });
      }
      fill(outcome, h("p", `${name} has been erased.`));
    } catch (error) {
      if (error.name !== "AbortError") fill(outcome, notice("bad", error.message));
    }
  }

  body.append(h("p.muted", ABOUT), shown, outcome);
}
