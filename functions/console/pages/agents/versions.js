// What each version of an agent changed.

import { api } from "../../lib/api.js";
import { changedLines, outline } from "../../lib/changes.js";
import { h } from "../../lib/dom.js";
import { action, badge, code, confirm, empty, load, time, toast } from "../../lib/parts.js";

const VERSIONS_AT_ONCE = 20;
const IN_FILES = "This agent is in the server's files, so an earlier version is restored there.";
const IN_CODE = "No setting that is shown here changed. Its code, tools or resources did.";
const RESTORING = "Its runs use these settings from now on. The current version stays in the list.";

export function showVersions(body, id, signal, most = VERSIONS_AT_ONCE) {
  const path = `/v1/entities/${encodeURIComponent(id)}`;

  async function restore(version) {
    const title = `Restore version ${version} of ${id}?`;
    if (!(await confirm(title, RESTORING, "Restore", ".primary"))) return;
    await api(`${path}/versions/${version}/restore`, { method: "POST" });
    toast(`Restored ${version}.`);
    await showVersions(body, id, signal, most);
    body.querySelector(`[data-key="${version}"]`)?.focus();
  }

  return load(body, async () => {
    let entity, versions;
    try {
      const asked = [api(path, { signal }), api(`${path}/versions`, { signal })];
      [entity, { data: versions }] = await Promise.all(asked);
    } catch (error) {
      if (error.status === 403) return empty("key", "Its versions are not shown", error.message);
      throw error;
    }
    const canRestore = entity.source === "api";
    const card = (version, n) => versionCard(id, version, versions[n + 1], canRestore && restore);
    const onclick = () => showVersions(body, id, signal, most + VERSIONS_AT_ONCE);
    const older = h("button.button", { onclick, "data-key": "older" }, "Show older versions");
    return h(
      ".stack",
      !canRestore && h("p.muted", IN_FILES),
      versions.slice(0, most).map(card),
      versions.length > most && h(".row", older),
    );
  });
}

function versionCard(entity, { version, created_at: at, current, settings }, before, restore) {
  const runs = `#/runs?${new URLSearchParams({ entity, version })}`;
  const onclick = action(() => restore(version));
  const text = outline(settings);
  const sinceBefore = () => [
    changedLines(outline(before.settings), text) ?? h("p.small.muted", IN_CODE),
    h("details.more", h("summary", "All its settings"), code(text)),
  ];
  return h(
    ".card.stack",
    { role: "group", "aria-label": `Version ${version}` },
    h(
      ".row.between",
      h(
        ".row",
        h("code", version),
        current && badge("current", "good"),
        h(".small.muted", time(at)),
      ),
      h(
        ".row",
        h("a.button.small", { href: runs, "data-key": version }, "Its runs"),
        restore && !current && h("button.button.small", { onclick }, "Restore"),
      ),
    ),
    before ? sinceBefore() : code(text),
  );
}
