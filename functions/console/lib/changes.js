// What differs between two lists or texts, and nested data as lines that can be compared.

import { diff } from "./pending.js";

const MOST_COMPARISONS = 4_000_000; // Past this, the middle counts as replaced whole.
const CONTEXT_LINES = 2;
const ENCODED = /[\w+/=-]{2000,}/g; // A picture or a signature.

/** Pairs of indexes, in order. An item that only one list has is paired with null. */
export function align(before, after) {
  const pairs = [];
  let [left, right] = [0, 0];
  for (const [x, y] of [...matches(before, after), [before.length, after.length]]) {
    while (left < x) pairs.push([left++, null]);
    while (right < y) pairs.push([null, right++]);
    if (left < before.length) pairs.push([left++, right++]);
  }
  return pairs;
}

/** The lines that differ, with a few around them. Null if none does. */
export function changedLines(before, after) {
  if (before === after) return null;
  const [old, now] = [before.split("\n"), after.split("\n")];
  const lines = align(old, now).map(([x, y]) => {
    if (x === null) return `+ ${now[y]}`;
    return y === null ? `- ${old[x]}` : `  ${old[x]}`;
  });
  const isShown = (n) =>
    lines.slice(Math.max(0, n - CONTEXT_LINES), n + CONTEXT_LINES + 1).some((l) => l[0] !== " ");
  const shown = lines.flatMap((line, n) => {
    if (isShown(n)) return line;
    return n === 0 || isShown(n - 1) ? "  ⋯" : [];
  });
  return diff(shown.join("\n"));
}

/** JSON's values as indented lines. Texts keep their own line breaks. */
export function outline(value) {
  if (typeof value === "string") return value.replace(ENCODED, abridged);
  if (!isNested(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return value.map((item) => `• ${indented(outline(item))}`).join("\n");
  const fields = Object.entries(value).map(([name, item]) => {
    const text = outline(item);
    const isBlock = isNested(item) || text.includes("\n");
    return isBlock ? `${name}:\n  ${indented(text)}` : `${name}: ${text}`;
  });
  return fields.join("\n");
}

/** Not a number that `exactJson` has kept, which has no prototype. */
const isNested = (value) => value instanceof Object && Object.keys(value).length > 0;

const indented = (text) => text.replaceAll("\n", "\n  ");

const abridged = (text) => `${text.slice(0, 40)}… (${text.length} characters)`;

/** The indexes of a longest common subsequence. Equal ends, which are usual, cost little. */
function matches(before, after) {
  const found = [];
  let start = 0;
  while (start < before.length && before[start] === after[start]) found.push([start, start++]);
  const last = [];
  let [x, y] = [before.length, after.length];
  while (x > start && y > start && before[x - 1] === after[y - 1]) last.push([--x, --y]);
  const middle = commonItems(before.slice(start, x), after.slice(start, y));
  return [...found, ...middle.map(([x, y]) => [start + x, start + y]), ...last.reverse()];
}

function commonItems(old, now) {
  const found = [];
  if (old.length * now.length > MOST_COMPARISONS) return found;
  // `longest[x][y]` is the length of the best match between `old` from x and `now` from y.
  const longest = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let x = old.length - 1; x >= 0; x--) {
    for (let y = now.length - 1; y >= 0; y--) {
      const skipping = Math.max(longest[x + 1][y], longest[x][y + 1]);
      longest[x][y] = old[x] === now[y] ? longest[x + 1][y + 1] + 1 : skipping;
    }
  }
  for (let x = 0, y = 0; x < old.length && y < now.length;) {
    if (old[x] === now[y]) found.push([x++, y++]);
    else if (longest[x + 1][y] >= longest[x][y + 1]) x++;
    else y++;
  }
  return found;
}
