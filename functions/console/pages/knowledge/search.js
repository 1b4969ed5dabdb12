// The passages that a search of one base finds.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { keepInAddress } from "../../lib/listing.js";
import { empty, load } from "../../lib/parts.js";

const RESULTS = 6; // As many as an agent gets.

export function searchTab({ path, place, query, signal }) {
  const results = h(".stack", { "aria-live": "polite" });
  const field = h("input", {
    type: "search",
    required: true,
    value: query.get("q"),
    "aria-label": "Search the knowledge base",
    placeholder: "Ask what a user would ask",
  });

  async function search() {
    const body = { query: field.value, max_num_results: RESULTS };
    const { data } = await api(`${path}/search`, { body, signal });
    if (!data.length) return empty("search", "Nothing was found", "No file has been read yet.");
    return h(
      "ol.passages",
      data.map((found) => passage(found, place)),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    keepInAddress(new URLSearchParams({ q: field.value }));
    load(results, search);
  }

  if (field.value) load(results, search);
  else results.append(h("p.muted", "This finds the passages that an agent would be given."));

  const form = h("form.row", { role: "search", onsubmit }, field, h("button.button", "Search"));
  return h("section.stack", form, results);
}

function passage({ file_id: file, filename, heading, page, score, content }, place) {
  const link = h("a", { href: `${place}/files/${file}` }, filename);
  const within = [heading, page && `page ${page}`].filter(Boolean).join(" · ");
  return h(
    "li",
    h(
      ".row.between",
      h("p", h("strong", link), " ", h("span.small.muted", within)),
      h("span.small.muted", `Score ${score.toFixed(2)}`),
    ),
    h("p.verbatim", { dir: "auto" }, content[0].text),
  );
}
