// markdown-it, set up for what models write. HTML is not read: it stays text.

import MarkdownIt from "../../vendor/markdown-it/markdown-it.esm.min.mjs";
import { safeUrl } from "../dom.js";
import { formulas, formulaAt } from "./formulas.js";
import { prose } from "./prose.js";
import { unfinished } from "./unfinished.js";

const MAX_NESTING = 32;
const MAX_FILLED_CELLS = 5000; // The empty cells that short rows of tables are given.
const LINE_BREAK = /<br ?\/?>/iy;
const CODE_OR_FORMULA = /(?<![`\\])(`{1,3})(?!`).{1,500}?(?<!`)\1(?!`)|\$|\\\(/g;
const HIDDEN_PIPE = "\0"; // markdown-it has by then replaced any that the text had.

const parser = new MarkdownIt({ html: false, linkify: true, maxNesting: MAX_NESTING });
parser.validateLink = (address) => safeUrl(address) !== null;
parser.normalizeLinkText = (text) => text;
parser.use(formulas).use(prose).use(unfinished);
parser.core.ruler.before("block", "hide_pipes", hidePipes);
parser.core.ruler.after("block", "restore_pipes", restorePipes);
parser.block.ruler.before("table", "too_deep", tooDeep);
parser.inline.ruler.before("autolink", "line_break", lineBreak);

/** While the text `isGrowing`, what its end has opened is read as it will be once closed. */
export function parse(text, isGrowing) {
  return parser.parse(text, { isGrowing, tableCellBudget: MAX_FILLED_CELLS });
}

/** So that a pipe in code or in a formula does not end a table's cell. */
function hidePipes(state) {
  const lines = state.src.split("\n");
  state.src = lines.map((line) => (line.includes("|") ? withPipesHidden(line) : line)).join("\n");
}

function withPipesHidden(line) {
  let done = "";
  for (const { 0: found, 1: ticks, index } of line.matchAll(CODE_OR_FORMULA)) {
    const span = ticks ? found : formulaAt(line, index);
    if (!span || index < done.length) continue;
    // In code, `\|` is the usual way to write a pipe. In TeX it is a sign of its own.
    const pipes = ticks ? /(?<!\\)\|/g : /\|/g;
    done += line.slice(done.length, index) + span.replace(pipes, HIDDEN_PIPE);
  }
  return done + line.slice(done.length);
}

function restorePipes({ tokens }) {
  for (const token of tokens) token.content = token.content.replaceAll(HIDDEN_PIPE, "|");
}

/** markdown-it would drop what lies deeper than its limit. A list goes two levels at a time. */
function tooDeep(state, line) {
  if (state.level < MAX_NESTING - 2) return false;
  state.push("paragraph_open", "p", 1);
  const content = state.getLines(line, line + 1, state.blkIndent, false);
  Object.assign(state.push("inline", "", 0), { content, children: [] });
  state.push("paragraph_close", "p", -1);
  state.line = line + 1;
  return true;
}

/** A table's cell has no other way to break a line. */
function lineBreak(state, isSilent) {
  LINE_BREAK.lastIndex = state.pos;
  if (!LINE_BREAK.test(state.src)) return false;
  if (!isSilent) state.push("hardbreak", "br", 0);
  state.pos = LINE_BREAK.lastIndex;
  return true;
}
