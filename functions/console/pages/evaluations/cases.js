// An evaluation's cases. Each leads to its run, or to its two runs side by side.

import { outline } from "../../lib/changes.js";
import { h } from "../../lib/dom.js";
import { section } from "../../lib/figures.js";
import { Listing } from "../../lib/listing.js";
import { badge } from "../../lib/parts.js";

const KINDS = { worse: "Got worse", better: "Got better", same: "Unchanged", all: "All cases" };
const TONES = { worse: "bad", better: "good" };

export function caseList({ id, evaluation: { comparison } }, { query, signal, me }) {
  // With no filter in the address, those that got worse are shown, if any did.
  const usual = comparison?.worse.length ? "worse" : "all";
  const { [usual]: usualTitle, ...otherTitles } = KINDS;
  if (query.get("change") === usual) query.delete("change");
  const changeBadge = ({ change }) => change && badge(change, TONES[change]);
  const columns = [
    { title: "Case", cell: (each) => summary(each, id) },
    comparison && { title: "Change", cell: changeBadge, wide: true },
    { title: "Candidate", cell: ({ candidate }) => checksOf(candidate) },
  ];
  const list = new Listing({
    label: "Cases",
    path: `/v1/evaluations/${id}/cases`,
    columns: columns.filter(Boolean),
    query,
    signal,
    me,
    isLive: false,
    turns: ["Previous", "Next"],
    cursorOf: (page) => page.data.at(-1).index,
    translate: ({ change = usual }) => (change === "all" ? {} : { change }),
    nothing: () => h("p.muted", "There are no cases."),
  });
  const filter = comparison && list.select("change", "Show", { "": usualTitle, ...otherTitles });
  return section("Cases", list.start(filter));
}

function summary({ index, name, baseline, candidate }, evaluation) {
  const [before, after] = [baseline?.result, candidate?.result];
  const title = name ?? (after ?? before)?.input ?? `Case ${index + 1}`;
  const one = (after ?? before)?.run;
  const place =
    before && after ? `${before.run}/compare/${after.run}?evaluation=${evaluation}` : one;
  const answer = after && (after.error ?? outline(after.output ?? ""));
  return [
    place ? h("a.clipped", { href: `#/runs/${place}` }, title || "Untitled") : title,
    h(".clipped.small.muted", candidate?.unscored ?? answer),
  ];
}

function checksOf(score) {
  if (score?.passed == null) return badge("not scored", "warn");
  if (score.passed) return badge("passed", "good");
  const failed = score.failed.map((name) => badge(`failed: ${name}`, "bad"));
  return [h(".badges", failed), score.reason && h(".small.muted", score.reason)];
}
