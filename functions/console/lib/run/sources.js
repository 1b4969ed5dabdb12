// The passages that an answer cites. Each opens, beside the words that it supports.

import { externalLink, h, safeUrl } from "../dom.js";
import { dialog } from "../parts.js";

export function sourceList(sources, output = "") {
  const cards = sources
    .filter((source) => source.text || safeUrl(source.url))
    .map((source) => h("li", opener(source, output), link(source)));
  return cards.length > 0 && h("ul.sources", { "aria-label": "Sources" }, cards);
}

/** A provider's own search gives only a title and an address. */
function opener(source, output) {
  const title = h("span.clipped", { dir: "auto" }, source.title);
  if (!source.text) return title;
  const onclick = () => showPassage(source, output);
  return h("button", { onclick }, title, h("span.clipped.muted", placeOf(source)));
}

function link({ url }) {
  if (!safeUrl(url)) return null;
  const anchor = externalLink(url, new URL(url).hostname.replace(/^www\./, "") || url);
  anchor.classList.add("clipped");
  return anchor;
}

function placeOf({ heading, page }) {
  return [heading, page && `Page ${page}`].filter(Boolean).join(" · ");
}

function showPassage(source, output) {
  const characters = [...output]; // Spans count code points.
  const claims = (source.spans ?? []).map(({ start, end }) =>
    characters.slice(start, end).join(""),
  );
  const shown = dialog(
    source.title || "Source",
    placeOf(source) && h("p.muted", placeOf(source)),
    h("blockquote.passage.verbatim", { dir: "auto", tabindex: 0 }, source.text),
    claims.filter(Boolean).map((claim) => h("p.muted", { dir: "auto" }, `Cited for: ${claim}`)),
    h(".row.end", link(source), h("button.button", { onclick: () => shown.close() }, "Close")),
  );
}
