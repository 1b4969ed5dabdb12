// One run, drawn from its events.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { figures, section } from "../../lib/figures.js";
import { costText, count, duration } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, confirm, copyButton, time } from "../../lib/parts.js";
import { pendingCard } from "../../lib/pending.js";
import { eventsSince, laterEvents, pathOf } from "../../lib/run/follow.js";
import { answerOf, fileList, noticesOf } from "../../lib/run/outcome.js";
import { sourceList } from "../../lib/run/sources.js";
import { thumbs } from "../../lib/run/thumbs.js";
import { isOpen, RunView } from "../../lib/run/view.js";
import { runHead } from "./head.js";
import { hasPrompts } from "./rights.js";
import { scoreBadge, titleOf } from "./list.js";
import { taskGraph } from "./tasks.js";
import { timeline } from "./timeline.js";

const TICK_MS = 1000;
const ROLES = { user: "User", assistant: "Assistant" };

export async function runPage(main, id, { signal, me }) {
  const view = new RunView();
  // Together, so that the server reads a long log once for both.
  const [run, first] = await Promise.all([
    api(pathOf(id), { signal }),
    eventsSince(id, view, signal),
  ]);
  if (run.evaluation) return location.replace(`#/evaluations/${run.id}`);

  const promptOf = (step) =>
    hasPrompts(run, me) && `#/runs/${run.id}/prompts?${new URLSearchParams({ step })}`;
  const steps = timeline(run, promptOf);
  const graph = taskGraph();
  const numbers = h("div");
  const asks = h(".stack");
  const request = h("div");
  const outcome = h(".stack.roomy");
  const cards = new Map();
  const rated = async () => take(await eventsSince(run.id, view, signal));
  const feedback = feedbackPart(view, me.role === "approver" ? null : thumbs(run.id, view, rated));
  const cancel = h("button.button", { onclick: action(stop) }, icon("stop"), "Cancel run");
  const head = runHead(run, "", me, cancel);
  const parts = [numbers, asks, request, outcome, feedback.element, metadataOf(run), graph.element];
  fill(main, h(".page.run", head.elements, parts, section("Timeline", steps.element)));

  async function stop() {
    const named = `“${titleOf(run)}”${run.user ? `, for ${run.user},` : ""}`;
    const consequence = `${named} stops now. What it has done stays done.`;
    if (await confirm("Cancel this run?", consequence, "Stop it")) {
      await api(`${pathOf(id)}/cancel`, { method: "POST" });
    }
  }

  function take(events) {
    const hadEnded = Boolean(view.ending);
    const changed = view.take(events);
    steps.show(changed);
    for (const item of changed) if (item.kind === "wait") showWait(item);
    graph.show(view.ofKind("task").map((task) => ({ ...task })));
    head.update({ status: view.status, ended_at: view.ending?.at });
    cancel.hidden = Boolean(view.ending) || me.role === "approver";
    if (view.ending && !hadEnded) fill(outcome, outcomeOf(view));
    feedback.draw();
    tick();
  }

  /** A card is kept while it is open, as someone may be typing in it. */
  function showWait(wait) {
    if (!isOpen(wait)) return cards.get(wait)?.remove();
    const { pending } = wait;
    const via = pending.via && h("p.small.muted", `Asked by ${pending.via.join(" → ")}`);
    cards.set(wait, asks.appendChild(h(".stack", via, pendingCard(run.id, pending, me))));
  }

  function tick() {
    const now = view.ending?.at ?? Date.now() / 1000;
    const shown = {
      Time: duration(Math.max(0, now - run.created_at)),
      Cost: costText(view),
      Tokens: count(view.tokens),
      Steps: count(view.ofKind("model", "tool").length),
    };
    fill(numbers, figures(shown));
    steps.reach(now);
  }

  take(first);
  fill(request, requestOf(view));
  const clock = setInterval(() => view.ending || tick(), TICK_MS);
  try {
    for await (const events of laterEvents(run.id, view, signal)) take(events);
  } finally {
    clearInterval(clock);
  }
}

/** A long text scrolls, so the keyboard must be able to reach it. */
function textCard(title, text, ...children) {
  const scrolls = { tabindex: 0, role: "group", "aria-label": title };
  const copy = copyButton(`Copy the ${title.toLowerCase()}`, () => text);
  const heading = h(".row.between", h("h2", title), copy);
  return h("section.stack", heading, h(".card.stack.run-text", scrolls, children));
}

function requestOf(view) {
  const messages = view.items.filter((item) => item.isInput);
  if (!messages.length) return null;
  const shown = messages.map(({ role, text, files }) => [
    messages.length > 1 && h("p.small.muted", ROLES[role]),
    text && h("p.verbatim", { dir: "auto" }, text),
    fileList(files),
  ]);
  return textCard("Request", messages.map(({ text }) => text).join("\n\n"), shown);
}

function outcomeOf({ ending, answers }) {
  const { output_parsed: parsed, files, sources } = ending;
  const answer = ending.output ?? answers.at(-1);
  const cited = sourceList(sources, answer);
  return [
    noticesOf(ending),
    answer && textCard("Answer", answer, answerOf(answer, parsed != null)),
    cited && section("Sources", cited),
    files.length > 0 && section("Files", fileList(files)),
  ];
}

function feedbackPart(view, rating) {
  const score = h(".row");
  const comment = h("p.verbatim", { dir: "auto" });
  const element = section("Feedback", h(".row.small.muted", rating?.element, score), comment);

  function draw() {
    const { feedback, ending } = view;
    rating?.show();
    element.hidden = !feedback && !(rating && ending);
    fill(score, feedback && [scoreBadge(feedback), time(feedback.created_at)]);
    fill(comment, feedback?.comment).hidden = !feedback?.comment;
  }

  return { element, draw };
}

function metadataOf({ metadata }) {
  const labels = Object.entries(metadata).map(([key, value]) => {
    const href = `#/runs?${new URLSearchParams({ [`metadata.${key}`]: value })}`;
    return [h("dt", key), h("dd", value !== "" && h("a.verbatim", { href }, String(value)))];
  });
  return labels.length > 0 && section("Metadata", h("dl.facts", labels));
}
