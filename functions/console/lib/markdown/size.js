// How much of a text is read as Markdown. The rest is shown as plain text, since a page stalls
// when it has too many elements to lay out.

import { parse } from "./parser.js";

export const MAX_LENGTH = 200_000;
const MAX_ELEMENTS = 15_000;
// Any other token is one element.
const ELEMENTS = { text: 0, inline: 0, formula: 4, formula_block: 4, fence: 8, code_block: 8 };

/** The `tokens` of the text's start, and that start's `length`. */
export function parseStart(text) {
  const start = text.slice(0, MAX_LENGTH);
  const tokens = parse(start, false);
  const line = firstLineTooMany(tokens);
  if (line === null) return { tokens, length: start.length };
  const lines = start.split(/(?<=\n|\r(?!\n))/, line);
  const shorter = lines.join("");
  return { tokens: parse(shorter, false), length: shorter.length };
}

/** The index of the line where the tokens come to too many elements, or null. */
export function firstLineTooMany(tokens) {
  let elements = 0;
  let line = 0;
  for (const token of tokens) {
    line = token.map?.[0] ?? line;
    elements += elementsOf(token);
    if (elements > MAX_ELEMENTS) return line;
  }
  return null;
}

function elementsOf({ type, nesting, children }) {
  if (nesting < 0) return 0;
  const own = ELEMENTS[type] ?? 1;
  return (children ?? []).reduce((sum, child) => sum + elementsOf(child), own);
}
