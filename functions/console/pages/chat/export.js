// A whole chat as a Markdown file.

import { api } from "../../lib/api.js";
import { saveFile } from "../../lib/dom.js";
import { RunView } from "../../lib/run/view.js";

const PAGE = 50;
const NAME_CHARACTERS = 60;

export async function exportChat(path, title) {
  const turns = [];
  let page;
  do {
    page = await api(`${path}/turns`, { query: { limit: PAGE, after: turns.at(-1)?.number } });
    turns.push(...page.data);
  } while (page.has_more);
  const text = [`# ${title}`, ...turns.reverse().flatMap(paragraphsOf)].join("\n\n");
  const name = [...title].slice(0, NAME_CHARACTERS).join("");
  saveFile(new Blob([`${text}\n`], { type: "text/markdown" }), `${name}.md`);
}

function paragraphsOf({ events }) {
  const view = new RunView();
  view.take(events);
  const paragraphs = [];
  let speaker;
  for (const [who, text] of [...view.items.flatMap(linesOf), ...endOf(view)]) {
    if (!text) continue;
    if (who !== speaker) paragraphs.push(`## ${who}`);
    speaker = who;
    paragraphs.push(text);
  }
  return paragraphs;
}

/** Pairs of who speaks and what they say. */
function linesOf(item) {
  if (item.kind === "message") {
    const who = item.role === "user" ? "You" : "Assistant";
    return [[who, item.text], ...item.files.map(({ name }) => [who, `*Attached: ${name}*`])];
  }
  if (item.kind === "wait" && item.pending.kind === "question") {
    return [
      ["Assistant", item.pending.arguments.question],
      ["You", item.answer],
    ];
  }
  if (item.kind === "tool") return [["Assistant", `*Tool \`${item.name}\`: ${item.status}*`]];
  return item.isAnswer ? [["Assistant", item.text]] : [];
}

function endOf({ status, ending }) {
  const sources = (ending?.sources ?? []).map(({ title, url }) =>
    ["- Source:", title, url].filter(Boolean).join(" "),
  );
  const notes = [...(ending?.warnings ?? [])];
  if (status !== "completed") notes.push(ending?.error?.message ?? `This run is ${status}.`);
  return [sources.join("\n"), ...notes.map((note) => `*${note}*`)].map((t) => ["Assistant", t]);
}
