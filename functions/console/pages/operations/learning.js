// What runs have taught: staged, promoted, and the changes that can be undone.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { section } from "../../lib/figures.js";
import { badge, empty, load, table, time } from "../../lib/parts.js";
import { actions, dangerButton, named, rowButton } from "./rows.js";

const TONES = { high: "good", medium: "accent" };
const VERBS = { applied: "accepted", rejected: "rejected" };
const titleOf = ({ name, blueprint }) =>
  blueprint ? `${blueprint.task}: ${blueprint.section}` : name;
const TYPE = { title: "Task type", cell: (type) => named(titleOf(type), type.description) };
const ABOUT = "Models wrote these from users' requests. All users' runs read one you accept.";

export function learning(body, { signal }) {
  const show = () => learning(body, { signal });

  const decide = (verb, route, name) =>
    rowButton(verb, name, async () => {
      await api(`/v1/deltas/${encodeURIComponent(name)}/${route}`, { method: "POST" });
      await show();
    });

  function stagedTable(staged) {
    const columns = [
      TYPE,
      { title: "From", cell: (delta) => delta.owner ?? "Unknown", wide: true },
      { title: "Confidence", cell: (d) => badge(d.confidence, TONES[d.confidence]) },
      { title: "Confirmed by", cell: (delta) => delta.principals, numeric: true, wide: true },
      actions(({ name }) => [decide("Reject", "reject", name), decide("Accept", "apply", name)]),
    ];
    const rows = staged.toSorted((a, b) => b.principals - a.principals);
    return [h("p.muted", ABOUT), table("Staged", columns, rows)];
  }

  function historyTable(history, agent) {
    const undoing = `The planned agent ${agent} loses this change, for all its users. These task types then have to be confirmed afresh.`;
    const latest = history.findLast((change) => !change.is_undone);
    const names = (change) => change.tasks.join(", ");
    // A run or another operator may have made a later change since this was drawn.
    const path = `/v1/deltas/rollback?at=${latest?.at}`;
    const undo = (change) => dangerButton("Roll back", names(change), undoing, "POST", path, show);
    const who = ({ run }) => (run ? h("a", { href: `#/runs/${run}` }, "A run") : "An operator");
    const columns = [
      { title: "Change", cell: (change) => named(names(change), VERBS[change.action]) },
      { title: "By", cell: who, wide: true },
      { title: "When", cell: (change) => time(change.at) },
      actions((c) => (c.is_undone ? badge("rolled back") : c === latest && undo(c))),
    ];
    return table("History", columns, history.toReversed());
  }

  return load(body, async () => {
    const { agent, staged, promoted, history } = await api("/v1/deltas", { signal });
    if (!agent) {
      const hint = "Only a planned agent learns. Run cortex setup to describe one.";
      return empty("memory", "There is no planned agent", hint);
    }
    const none = `Nothing is staged. Come back when ${agent} has planned a new kind of task.`;
    return [
      section("Staged", staged.length ? stagedTable(staged) : h("p.muted", none)),
      promoted.length > 0 && section("Accepted", table("Accepted", [TYPE], promoted)),
      history.length > 0 && section("History", historyTable(history, agent)),
    ];
  });
}
