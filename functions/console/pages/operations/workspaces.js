import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { keepInAddress } from "../../lib/listing.js";
import { badge, empty, load, table, time } from "../../lib/parts.js";
import { actions, dangerButton, named, rowButton } from "./rows.js";

const PAGE_SIZE = 50;
const TONES = { awake: "good", waking: "accent" };

/** The address's `after` is the last workspace of the page before. */
export function workspaces(body, { signal, me, query }) {
  const after = query.get("after");

  function show(from) {
    if (signal.aborted) return;
    const next = new URLSearchParams(from ? { after: from } : {});
    keepInAddress(next);
    return workspaces(body, { signal, me, query: next });
  }

  function buttons({ id, entity, user, owner, status }) {
    const name = owner ? `${entity} of ${owner}` : entity;
    const whose = owner ? `for the ${user ? "user" : "key"} ${owner}` : "for all who share it";
    const deleting = `This is the workspace that the agent ${entity} has ${whose}. Its machine, its files and its checkpoint go for good.`;
    const path = `/v1/workspaces/${id}`;
    const save = async () => {
      await api(`${path}/checkpoint`, { method: "POST" });
      await show(after);
    };
    return [
      status === "awake" && rowButton("Checkpoint", name, save),
      dangerButton("Delete", name, deleting, "DELETE", path, () => show(after)),
    ];
  }

  return load(body, async () => {
    const page = { limit: PAGE_SIZE, after };
    const { data, has_more } = await api("/v1/workspaces", { query: page, signal });
    if (!data.length && !after) {
      const hint = "Give an agent workspace: true. It gets one at its first command.";
      return empty("tool", "No workspaces yet", hint);
    }
    const columns = [
      { title: "Workspace", cell: (w) => named(w.entity, w.owner ?? "shared", w.error) },
      { title: "Status", cell: (w) => badge(w.status, w.error ? "bad" : TONES[w.status]) },
      { title: "Runs on", cell: (w) => w.backend ?? "–", wide: true },
      { title: "Network", cell: (w) => (w.network ? "On" : "Off"), wide: true },
      { title: "Checkpoint", cell: checkpoint, wide: true },
      actions(buttons),
    ];
    const turn = (label, to) =>
      h("button.button", { "data-key": label, onclick: () => show(to) }, label);
    return [
      table("Workspaces", columns, data),
      h(".row.end", after && turn("First page"), has_more && turn("Next page", data.at(-1).id)),
    ];
  });
}

function checkpoint({ checkpoint: saved }) {
  return saved ? [time(saved.created_at), `, ${bytes(saved.bytes)}`] : "None";
}
