// Markdown on the page, whole or as it arrives. As text is added, only its last blocks are read
// again.

import { h, styles } from "../dom.js";
import { parse } from "./parser.js";
import { patch } from "./patch.js";
import { firstLineTooMany, MAX_LENGTH, parseStart } from "./size.js";
import { treeOf } from "./tree.js";

await styles(import.meta.resolve("./markdown.css"));

// The last block's first line may yet turn out to belong to the one before it.
const UNSETTLED_BLOCKS = 2;
// A block that is longer than this is read again only when it has grown by a share.
const LONG_BLOCK = 8000;
const GROWTH = 1.01;
const OPENING_LENGTH = 1000;
const RIGHT_TO_LEFT = /^\P{L}*(?=\p{L})[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]/u;
const ONLY_MARKS = /^[\s\d#>*+=`~$\\._-]*$/;
const TABLE_ROW = /^\s*\|/;

export class Markdown {
  element = h(".markdown");
  text = "";
  #settled = []; // The nodes that more text cannot change, bar a link's definition.
  #unsettled = [];
  #tail = ""; // The text of the unsettled nodes.
  #drawnLength = 0; // Of the tail.
  #excessAt = MAX_LENGTH; // Where plain text begins.

  append(more) {
    this.#tail += more;
    if (this.text.length < OPENING_LENGTH) this.element.dir = directionOf(this.text + more);
    this.text += more;
    if (this.text.length > this.#excessAt) this.#drawExcess();
    else if (this.#tail.length < LONG_BLOCK) this.#drawTail();
    else if (this.#tail.length > this.#drawnLength * GROWTH) this.#drawTail();
  }

  /** With the whole text, which may differ from what was appended. */
  finish(text = this.text) {
    const { tokens, length } = parseStart(text);
    const nodes = treeOf(tokens);
    this.#excessAt = length < text.length ? length : MAX_LENGTH;
    if (length < text.length) nodes.push(excessOf(text.slice(length)));
    patch(this.element, this.#settled.concat(this.#unsettled), nodes);
    this.element.dir = directionOf(text);
    this.text = text;
    this.#tail = text;
    this.#settled = [];
    this.#unsettled = nodes;
    this.#drawnLength = text.length;
    return this;
  }

  #drawTail() {
    const lines = this.#tail.split(/\r\n?|\n/);
    const tokens = parse(withoutDoubtfulEnd(lines).join("\n"), true);
    if (firstLineTooMany(tokens) !== null) return this.finish();
    const nodes = treeOf(tokens, true);
    patch(this.element, this.#unsettled, nodes);
    // Only a line that is whole can settle what comes before it.
    const whole = nodes.filter((node) => node.line < lines.length - 1).length;
    const settled = nodes.splice(0, Math.max(whole - UNSETTLED_BLOCKS, 0));
    for (const node of settled) this.#settled.push(node);
    if (settled.length) this.#tail = lines.slice(nodes[0].line).join("\n");
    this.#unsettled = nodes;
    this.#drawnLength = this.#tail.length;
  }

  #drawExcess() {
    const [before, excess] = [this.#unsettled.at(-1), excessOf(this.text.slice(this.#excessAt))];
    if (before?.key !== excess.key) {
      this.finish();
    } else if (this.text.length > this.#drawnLength * GROWTH) {
      patch(this.element, [this.#unsettled.pop()], [excess]);
      this.#unsettled.push(excess);
      this.#drawnLength = this.text.length;
    }
  }
}

/** With `dir="auto"`, the browser would search all of a text that has no letter for each block. */
function directionOf(text) {
  return RIGHT_TO_LEFT.test(text.slice(0, OPENING_LENGTH)) ? "rtl" : "ltr";
}

function excessOf(text) {
  return { tag: "p.verbatim", key: "excess", children: [{ text }] };
}

/** Marks with no words yet, and a table's head with no rule yet, would be drawn as text first. */
function withoutDoubtfulEnd(lines) {
  const [third, second, last] = ["", "", ...lines.slice(-3)].slice(-3);
  if (!ONLY_MARKS.test(last) && !TABLE_ROW.test(last)) return lines;
  const isHead = TABLE_ROW.test(second) && !TABLE_ROW.test(third);
  return [...lines.slice(0, isHead ? -2 : -1), ""];
}
