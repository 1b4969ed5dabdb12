// A markdown-it plugin for tables as models write them: with pipes in code and in formulas, with
// more cells than columns, and with `<br>`.

import { formulaAt } from "./formulas.js";

const LINE_BREAK = /<br ?\/?>/iy;
const CODE_OR_FORMULA = /(?<![`\\])(`{1,3})(?!`).{1,500}?(?<!`)\1(?!`)|\$|\\\(/g;
const HIDDEN_PIPE = "\0"; // markdown-it has by then replaced any that the text had.
const ENDS_A_CELL = /^\$+(?:\s+\|\s|\s*\|\s*\$)|\s\|\s+\$+$/; // As in `| $$ | $$ |`, which rates prices.
const BEFORE_CELLS = /^[\s>]*\|?/;
const CELL_EDGE = /(?<!\\)\|/;

export function tables(parser) {
  parser.core.ruler.before("block", "hide_pipes", hidePipes);
  parser.core.ruler.after("block", "cells", readCells);
  parser.core.ruler.after("cells", "restore_pipes", restorePipes);
  parser.inline.ruler.before("autolink", "line_break", lineBreak);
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
    if (!span || index < done.length || ENDS_A_CELL.test(span)) continue;
    // In code, `\|` is the usual way to write a pipe. In TeX it is a sign of its own.
    const pipes = ticks ? /(?<!\\)\|/g : /\|/g;
    done += line.slice(done.length, index) + span.replace(pipes, HIDDEN_PIPE);
  }
  return done + line.slice(done.length);
}

function restorePipes({ tokens }) {
  for (const token of tokens) token.content = token.content.replaceAll(HIDDEN_PIPE, "|");
}

/** Notes which tokens are cells. A row's last one gets those that GFM would drop. */
function readCells({ tokens, src, env }) {
  env.cells = new Set();
  let lines, line, row, isHead;
  for (const token of tokens) {
    if (token.tag === "thead") {
      isHead = token.nesting > 0;
    } else if (token.type === "tr_open") {
      lines ??= src.split("\n");
      [line, row] = [lines[token.map[0]], []];
    } else if (token.type === "inline" && row) {
      row.push(token);
      env.cells.add(token.children);
    } else if (token.type === "tr_close") {
      if (!isHead) keepExtraCells(row, line);
      row = null;
    }
  }
}

function keepExtraCells(row, line) {
  const written = line.replace(BEFORE_CELLS, "").split(CELL_EDGE);
  const extra = written.slice(row.length).map((cell) => cell.trim().replaceAll("\\|", "|"));
  const last = row.at(-1);
  last.content = [last.content, ...extra].filter(Boolean).join(" | ");
}

/** A table's cell has no other way to break a line. */
function lineBreak(state, isSilent) {
  LINE_BREAK.lastIndex = state.pos;
  if (!LINE_BREAK.test(state.src) || !state.env.cells.has(state.tokens)) return false;
  if (!isSilent) state.push("hardbreak", "br", 0);
  state.pos = LINE_BREAK.lastIndex;
  return true;
}
