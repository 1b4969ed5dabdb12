// One knowledge base: its heading, and under that its files, a search or one file's text.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { tabs } from "../../lib/figures.js";
import { formDialog } from "../../lib/form.js";
import { bytes, count } from "../../lib/format.js";
import { lastAddress } from "../../lib/listing.js";
import { action, backLink, confirm, loading, noSuch } from "../../lib/parts.js";
import { filesTab, fileText } from "./files.js";
import { nameField } from "./list.js";
import { searchTab } from "./search.js";

const TABS = { "": "Files", search: "Search" };
const DELETING = "Agents can no longer search it. Files that were uploaded stay among your files.";

export async function basePage(main, visit) {
  const { args, signal, me } = visit;
  const [id, tab, file] = args;
  const path = `/v1/vector_stores/${encodeURIComponent(id)}`;
  let base;
  try {
    fill(main, loading());
    base = await api(path, { signal });
  } catch (error) {
    if (error.status !== 404) throw error;
    return fill(main, noSuch("knowledge base", me, "#/knowledge", "See all knowledge bases"));
  }
  const [title, summary] = [h("h1"), h("p.small.muted")];

  function show(latest) {
    base = latest;
    fill(title, base.name || base.id);
    fill(summary, summaryOf(base));
  }

  function rename() {
    const save = async (body) => show(await api(path, { body }));
    formDialog("Rename the knowledge base", { name: nameField(base.name) }, { verb: "Save", save });
  }

  async function remove() {
    if (!(await confirm(`Delete ${base.name || base.id}?`, DELETING, "Delete"))) return;
    await api(path, { method: "DELETE" });
    location.replace("#/knowledge");
  }

  show(base);
  const place = `#/knowledge/${base.id}`;
  const mayChange = !me.user_id || me.user_id === base.user;
  const context = { ...visit, path, place, mayChange, showBase: show };
  const buttons = [
    h("button.button", { onclick: rename }, "Rename"),
    h("button.button", { onclick: action(remove) }, "Delete"),
  ];
  const back = backLink(lastAddress(me, "#/knowledge"), "Knowledge");
  const heading = h(".run-head", back, title, summary);
  const head = h("header.page-head", heading, mayChange && h(".row", buttons));
  const current = tab === "search" ? tab : "";
  const address = (name) => (name ? `${place}/${name}` : lastAddress(me, place));
  const view = h(".page", head, tabs("Knowledge base", TABS, current, address));
  if (file) view.append(fileText(file, context));
  else view.append(current ? searchTab(context) : filesTab(context));
  fill(main, view);
}

function summaryOf({ file_counts: { total, in_progress, failed }, chunks, usage_bytes, user }) {
  const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
  const facts = [
    counted(total, "file"),
    counted(chunks, "chunk"),
    bytes(usage_bytes),
    in_progress && `${count(in_progress)} still to read`,
    failed && `${count(failed)} could not be read`,
    user && `Belongs to ${user}`,
  ];
  return facts.filter(Boolean).join(" · ");
}
