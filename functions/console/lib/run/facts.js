// All that is known of one call, wait or task, for the line that opens to show it.

import { url } from "../api.js";
import { h } from "../dom.js";
import { exactly, visible } from "../exact.js";
import { count } from "../format.js";
import { badge, code } from "../parts.js";

const GIST_CHARACTERS = 200;
const TONES = { failed: "bad", denied: "warn", rejected: "warn", retrying: "warn" };
const WAITS = { approval: "Approval", question: "Question" };

export const nameOfWait = ({ pending }) => `${WAITS[pending.kind] ?? "Client"}: ${pending.tool}`;

/** What is unusual about it. Nothing, if it simply worked. */
export function badgesOf({ status, failures = [], copies }) {
  const words = status === "unknown" ? "outcome unknown" : status;
  const retries = failures.length > 1 ? `retried ${failures.length} times` : "retried";
  return [
    failures.length > 0 && status !== "retrying" && badge(retries, "warn"),
    copies > 0 && badge("hedged"),
    !["ok", "completed"].includes(status) &&
      badge(words, status === "unknown" ? "warn" : TONES[status]),
  ];
}

export const gist = (text) => visible((text ?? "").slice(0, GIST_CHARACTERS));

/** `first` are more pairs of a name and a value. */
export function factsOf(item, first = []) {
  const { usage, failures = [], child, error, progress, calls = [] } = item;
  const given = item.given ?? item.pending?.arguments_text;
  const waits = item.kind === "wait" ? [item] : (item.waits ?? []);
  const proposed = item.kind === "tool" && waits.find((wait) => wait.edited && !wait.pending.via);
  const said = item.rejected?.text ?? item.text;
  const facts = [
    ...first,
    ["Tokens", usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`],
    ["Cached", usage?.cached_tokens && `${count(usage.cached_tokens)} tokens`],
    ...failures.map((failure, n) => [`Attempt ${n + 1}`, failure]),
    ["Done by", child && h("a", { href: `#/runs/${child}` }, "Open the child run")],
    ["Progress", progress],
    ["Task", item.description],
    ["Proposed", proposed && exactly(proposed.pending.arguments_text)],
    ["Arguments", given && exactly(given)],
    ["Edited to", item.edited && exactly(item.edited)],
    ...waits.map((wait) => [WAITS[wait.pending.kind] ?? "Client", verdictOf(wait, item)]),
    ["Error", error ?? item.rejected?.reason],
    ["Reasoning", item.reasoning && code(item.reasoning)],
    ["Said", said && code(said)],
    ...calls.map((call) => ["Called", [h("code", call.tool), exactly(call.arguments)]]),
    ["Result", resultOf(item)],
  ];
  const rows = facts.map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null));
  return h("dl.facts", rows);
}

function verdictOf({ status, by, answer, pending }, item) {
  const verdict = status[0].toUpperCase() + status.slice(1).replace("_", " ");
  const about = item.kind === "tool" && pending.via ? ` (${pending.tool})` : "";
  const words = answer && status !== "timed_out" ? [": ", visible(answer)] : null;
  // The server's own key has no id.
  const who = by ?? (["approved", "denied"].includes(status) && "the operator");
  return h("span.verbatim", verdict, who && ` by ${who}`, about, words);
}

function resultOf({ result, output, length, resultUrl }) {
  const text = result ?? output;
  if (text == null) return null;
  if (text === "") return h("span.muted", "Empty");
  const shown = [...text].length;
  const cut = length > shown && `The first ${count(shown)} of ${count(length)} characters.`;
  const whole = resultUrl && [" ", h("a", { href: url(resultUrl) }, "Download all of it")];
  return [exactly(text), cut && h("p.small.muted", cut, whole)];
}
