// What goes with an answer: how its run ended, and the files that it was given or made.

import { url } from "../api.js";
import { h, styles } from "../dom.js";
import { exactly } from "../exact.js";
import { bytes } from "../format.js";
import { icon } from "../icons.js";
import { Markdown } from "../markdown/index.js";
import { notice } from "../parts.js";

await styles(import.meta.resolve("./run.css"));

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const UNFINISHED = {
  length: "The answer was cut short at the model's limit.",
  content_filter: "The provider's filter ended this answer.",
};

/** A typed result is data, which Markdown would change. */
export function answerOf(text, isTyped) {
  return isTyped ? exactly(text) : new Markdown().finish(text).element;
}

/** `remedy` stands beside the cause of a failure. */
export function noticesOf({ status, error, finish_reason: reason, warnings }, remedy) {
  return [
    [...warnings, UNFINISHED[reason]].map((words) => words && notice("warn", words)),
    status === "failed" && notice("bad", h("p", `The run failed. ${error?.message ?? ""}`), remedy),
  ];
}

export function fileList(files) {
  return files.length > 0 && h(".row", files.map(fileLink));
}

/** A stored file has an `id`, and a task's text a `url`. One inside a message has neither. */
function fileLink(file) {
  const { id, name, url: path } = file;
  const size = file.bytes != null && h("span.muted", bytes(file.bytes));
  const label = [icon("file"), h("span.clipped", name), size];
  if (!id && !path) return h("span.chip", label);
  const href = url(id ? `/v1/files/${encodeURIComponent(id)}/content` : path);
  const chip = h("a.chip", { href, download: name, "data-key": href }, label);
  if (!file.is_picture && !PICTURE.test(file.mime_type)) return chip;
  const image = h("img", { src: href, alt: name, onerror: () => picture.replaceWith(chip) });
  const picture = h("a.picture", { href, target: "_blank" }, image);
  return picture;
}
