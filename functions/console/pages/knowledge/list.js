// The knowledge bases that the visitor may read.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { formDialog, textField } from "../../lib/form.js";
import { bytes, count } from "../../lib/format.js";
import { Listing } from "../../lib/listing.js";
import { badge, empty, onlyTenant, page, time } from "../../lib/parts.js";

const ABOUT = "The documents that agents answer from.";
const HINT = "Make one here, or run: cortex knowledge add help ./articles";
const NAME_HINT = "An agent reads the knowledge base when its knowledge setting lists this name.";
const TONES = { completed: "good", in_progress: "accent", failed: "bad", expired: "warn" };
const WORDS = { completed: "ready", in_progress: "reading" };
const COLUMNS = [
  { title: "Knowledge base", cell: title },
  { title: "Status", cell: (base) => statusBadge(base.status) },
  { title: "Files", cell: (base) => count(base.file_counts.total), numeric: true },
  { title: "Size", cell: (base) => bytes(base.usage_bytes), numeric: true, wide: true },
  { title: "Last used", cell: (base) => time(base.last_active_at), numeric: true, wide: true },
];

export const statusBadge = (status) => badge(WORDS[status] ?? status, TONES[status]);

export const nameField = (name) =>
  textField("Name", name, { required: true, maxlength: 256, hint: NAME_HINT });

export function listPage(main, { query, signal, me }) {
  const nothing = () => empty("knowledge", "No knowledge bases yet", `${onlyTenant(me)} ${HINT}`);
  const source = { path: "/v1/vector_stores", query, signal, me };
  const list = new Listing({ label: "Knowledge bases", columns: COLUMNS, nothing, ...source });
  const add = h("button.button.primary", { onclick: askForName }, "New knowledge base");
  main.append(page("Knowledge", ABOUT, add));
  main.firstChild.append(list.start());
}

function title({ id, name, description, user, file_counts: { failed } }) {
  const about = [
    description,
    user && `Belongs to ${user}`,
    failed && `${count(failed)} could not be read`,
  ];
  return [
    h("a.clipped", { href: `#/knowledge/${id}`, "data-key": id }, name || id),
    h(".clipped.small.muted", about.filter(Boolean).join(" · ")),
  ];
}

function askForName() {
  async function save(body) {
    const { id } = await api("/v1/vector_stores", { body });
    location.hash = `#/knowledge/${id}`;
  }
  formDialog("New knowledge base", { name: nameField() }, { verb: "Create", save });
}
