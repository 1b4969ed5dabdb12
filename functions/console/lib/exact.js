// Arguments and results, shown exactly. JSON stays text here, as parsing it would round long
// numbers, turn 1.0 into 1, and move keys that look like numbers to the front.

import { h } from "./dom.js";
import { code } from "./parts.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST_INDENT = 20;
const MOST_MARKS = 1000;
// What shows as nothing or as a plain space, or turns the text around it. Two of these are part
// of an emoji when they follow one.
const HIDDEN = new RegExp(
  String.raw`(?![ \t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]` +
    String.raw`(?<!\p{Extended_Pictographic}(?:\uFE0F?\u200D|\uFE0F))`,
  "gu",
);

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** A JSON object or list, indented. Any other text stays as it is. */
export function pretty(text) {
  if (!/^\s*[{[]/.test(text) || !isJson(text)) return text;
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const pieces = text.match(TOKEN).map((token, n, tokens) => {
    if (isOpening(token)) {
      depth++;
      return isClosing(tokens[n + 1]) ? token : token + newLine();
    }
    if (isClosing(token)) {
      depth--;
      return isOpening(tokens[n - 1]) ? token : newLine() + token;
    }
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token;
  });
  return pieces.join("");
}

const isOpening = (token) => token === "{" || token === "[";

const isClosing = (token) => token === "}" || token === "]";

/** Of a JSON object: pairs of a name and its value's JSON text, in the order they were written. */
export function membersOf(text) {
  const members = [];
  let depth = 0;
  let tokens = [];
  for (const token of text.match(TOKEN).slice(1)) {
    if (depth === 0 && (token === "," || token === "}")) {
      if (tokens.length) members.push([JSON.parse(tokens[0]), tokens.slice(2).join("")]);
      tokens = [];
      continue;
    }
    if (isOpening(token)) depth++;
    if (isClosing(token)) depth--;
    tokens.push(token);
  }
  return members;
}

/** The same JSON, with each hidden character as its escape, so that it can be seen and edited. */
export function escaped(json) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(HIDDEN, (character) => character.split("").map(escape).join(""));
}

/** Children for `h`, with a mark in place of each hidden character. */
export function visible(text) {
  const children = [];
  let end = 0;
  for (const { 0: character, index } of text.matchAll(HIDDEN)) {
    if (children.length >= MOST_MARKS * 2) break;
    children.push(text.slice(end, index), h("span.hidden-character", nameOf(character)));
    end = index + character.length;
  }
  return [...children, text.slice(end).replace(HIDDEN, (character) => `[${nameOf(character)}]`)];
}

function nameOf(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/** A block of text, indented if it is JSON. */
export const exactly = (text) => code(visible(pretty(text)));
