// A knowledge base's files, and the text that was read from one.

import { api, sleep } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { Listing } from "../../lib/listing.js";
import { copyButton, empty, load, notice, time } from "../../lib/parts.js";
import { actions, dangerButton } from "../operations/rows.js";
import { statusBadge } from "./list.js";

const BATCH_SIZE = 2000;
const POLL_MS = 500;
const MOST_SHOWN = 200_000;
const REMOVING = "Agents can no longer find what it says.";
const HINT = "Upload or drop Markdown, text, PDF, Word, PowerPoint, Excel, CSV or HTML files.";
const STATUSES = { "": "Any status", completed: "Ready", in_progress: "Reading", failed: "Failed" };

export function filesTab({ path, place, mayChange, showBase, query, signal, me }) {
  const progress = h(".stack", { "aria-live": "polite" });
  const remove = ({ id, filename }) =>
    dangerButton("Remove", filename, REMOVING, "DELETE", `${path}/files/${id}`, follow);
  const columns = [
    { title: "File", cell: (file) => title(file, place) },
    { title: "Status", cell: (file) => statusBadge(file.status) },
    { title: "Chunks", cell: (file) => count(file.chunks), numeric: true, wide: true },
    { title: "Added", cell: (file) => time(file.created_at), numeric: true, wide: true },
    mayChange && actions(remove),
  ].filter(Boolean);
  const nothing = () => empty("file", "No files yet", mayChange && HINT);
  const source = { path: `${path}/files`, query, signal, me, isLive: false };
  const list = new Listing({ label: "Files", columns, nothing, ...source });
  let latest;

  /** Draws again for as long as files are being read. */
  async function follow() {
    const mine = (latest = Symbol());
    try {
      while (latest === mine) {
        const base = await api(path, { signal });
        showBase(base);
        await list.refresh();
        if (base.status !== "in_progress") return;
        await sleep(POLL_MS, signal);
      }
    } catch (error) {
      if (!signal.aborted) fill(progress, notice("warn", `This may be old. ${error.message}`));
    }
  }

  async function add(files) {
    await upload(files, path, progress);
    await follow();
  }

  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => {
      add([...picker.files]);
      picker.value = ""; // So that the same file can be chosen again.
    },
  });
  const choosing = { type: "button", onclick: () => picker.click() };
  const choose = mayChange && h("button.button.primary", choosing, "Upload files");
  const files = list.start(list.select("filter", "Status", STATUSES), choose);
  if (mayChange) acceptDrops(add, signal);
  follow();
  return h(".stack.files", progress, mayChange && picker, files);
}

function acceptDrops(add, signal) {
  function onDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") add([...event.dataTransfer.files]);
  }
  addEventListener("dragover", onDrag, { signal });
  addEventListener("drop", onDrag, { signal });
}

/** One file that is refused holds up no other. */
async function upload(files, path, progress) {
  const ids = [];
  const refusals = [];
  for (const [number, file] of files.entries()) {
    fill(progress, h("p.muted", `Uploading ${number + 1} of ${files.length}…`));
    const body = new FormData();
    body.append("purpose", "assistants");
    body.append("file", file);
    await api("/v1/files", { body }).then(
      (stored) => ids.push(stored.id),
      (error) => refusals.push(error.message),
    );
  }
  while (ids.length) {
    const body = { file_ids: ids.splice(0, BATCH_SIZE) };
    await api(`${path}/file_batches`, { body }).catch((error) => refusals.push(error.message));
  }
  const notices = refusals.map((message) => notice("bad", message));
  fill(progress, notices);
}

function title({ id, filename, status, source, attributes, last_error }, place) {
  const labels = Object.entries(attributes).map(([key, value]) => `${key}: ${value}`);
  const why = last_error?.message.replace(`${filename}: `, "It ");
  const link = { href: `${place}/files/${id}`, "data-key": id };
  return [
    status === "completed" ? h("a.clipped", link, filename) : h("strong", filename),
    h(".small.muted", [why, source, ...labels].filter(Boolean).join(" · ")),
  ];
}

/** As it was read, which is what a search finds and an agent gets. */
export function fileText(id, { path, signal }) {
  const element = h("section.stack");
  load(element, async () => {
    const filePath = `${path}/files/${encodeURIComponent(id)}`;
    const file = await api(filePath, { signal });
    const [{ text }] = (await api(`${filePath}/content`, { signal })).data;
    const cut = `These are the first ${count(MOST_SHOWN)} characters. Copy the text for all of it.`;
    return [
      h(
        ".row.between",
        h("h2", file.filename),
        copyButton("Copy the text", () => text),
      ),
      text.length > MOST_SHOWN && notice("warn", cut),
      h("p.card.verbatim.file-text", { dir: "auto" }, text.slice(0, MOST_SHOWN)),
    ];
  });
  return element;
}
