// markdown-it's tokens, as the nodes that patch.js draws.

import { safeUrl } from "../dom.js";
import { codeBlock } from "./code.js";
import { formula } from "./maths.js";

const MAX_DEPTH = 48;
const TASK = /^\[([ x])\] /i;
const ALIGNMENTS = { "text-align:center": ".centred", "text-align:right": ".numeric" };

const node = (tag, children = [], attributes = {}) => ({ tag, children, attributes });

/** The outermost nodes. Each has the index of its first `line`. */
export function treeOf(tokens, isGrowing = false) {
  const open = [node("")];
  const arriving = isGrowing && tokens.findLast(({ nesting }) => nesting === 0);
  let tooDeep = 0;
  for (const token of tokens) {
    const { children } = open.at(-1);
    if (tooDeep > 0 || (token.nesting > 0 && open.length > MAX_DEPTH)) {
      tooDeep += token.nesting;
      add(children, { text: token.markup || token.content });
    } else if (token.nesting > 0) {
      open.push({ ...container(token), line: token.map?.[0] });
    } else if (token.nesting < 0) {
      const closed = completed(open.pop());
      open.at(-1).children.push(closed);
    } else if (token.type === "inline") {
      for (const child of treeOf(token.children)) add(children, child);
    } else {
      add(children, { ...leaf(token, token === arriving, open), line: token.map?.[0] });
    }
  }
  return open[0].children;
}

function add(children, child) {
  if (child.tag) children.push(child);
  else if (children.at(-1)?.text) children.at(-1).text += child.text;
  else if (child.text) children.push(child);
}

function container(token) {
  switch (token.type) {
    case "heading_open": // One level down, as the page has its own first heading.
      return node(`h${Math.min(Number(token.tag[1]) + 1, 6)}`);
    case "ordered_list_open":
      return node("ol", [], { start: token.attrGet("start") });
    case "th_open":
    case "td_open":
      return node(token.tag + (ALIGNMENTS[token.attrGet("style")] ?? ""));
    case "link_open":
      return link(token.attrGet("href"), token.attrGet("title"));
    case "s_open":
      return node("del");
    default:
      return node(token.tag);
  }
}

function leaf(token, isArriving, open) {
  switch (token.type) {
    case "softbreak":
    case "hardbreak":
      return node("br");
    case "hr":
      return node("hr");
    case "code_inline":
      return node("code", [{ text: token.content }]);
    case "fence":
    case "code_block":
      return fenced(token, isArriving);
    case "formula":
    case "formula_block":
      return formula(token.content);
    case "formula_arriving":
      return node("p.verbatim.muted", [{ text: token.content }]);
    case "image":
      return image(token, open);
    default:
      return { text: token.content };
  }
}

function fenced({ info, content }, isArriving) {
  const [language] = info.trim().split(/\s/, 1);
  if (language === "math" && !isArriving) return formula(`$$${content}$$`);
  return codeBlock(language, content.replace(/\n$/, ""), isArriving);
}

function link(address, title) {
  const href = safeUrl(address);
  if (!href) return node("span");
  return node("a", [], { href, title, target: "_blank", rel: "noopener noreferrer" });
}

/** Loading a picture would tell its host whatever a model had put in the address. */
function image(token, open) {
  const address = token.attrGet("src");
  const words = { text: `Image: ${token.content || address}` };
  if (open.some(({ tag }) => tag === "a")) return words;
  return { ...link(address), children: [words] };
}

function completed(closed) {
  if (closed.tag === "table")
    return { ...node(".table", [closed], { tabindex: 0 }), line: closed.line };
  return closed.tag === "li" ? withCheckbox(closed) : closed;
}

function withCheckbox(item) {
  const [first] = item.children;
  const words = first?.tag === "p" ? first.children[0] : null;
  const task = TASK.exec(words?.text ?? "");
  if (!task) return item;
  words.text = words.text.replace(TASK, "");
  const checked = task[1] !== " ";
  const label = checked ? "Done" : "To do";
  const box = node("input", [], { type: "checkbox", disabled: true, checked, "aria-label": label });
  return node("li.to-do", [box, ...item.children]);
}
