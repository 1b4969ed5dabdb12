// A markdown-it plugin that finds TeX in `\(…\)`, `\[…\]`, `$…$` and `$$…$$`.

// None reads past another mark like its own first one, so many unclosed marks cost little.
const KINDS = [
  { pattern: /\\\(((?:[^\\]|\\[^()])+)\\\)/y, isFormula: () => true },
  { pattern: /\\\[((?:[^\\]|\\[^[\]])+)\\\]/y, isFormula: isNoLabel },
  { pattern: /(?<!\$)\$\$((?:[^\\$`]|\\[^])+)\$\$(?!\$)/y, isFormula: isWhole },
  {
    // Not `US$5`, `$5-$10`, `$HOME/$USER` or `${a}${b}`, but `$n$th`.
    pattern: /(?<![a-z\d$])\$((?:[^\\$`\n]|\\.)+)\$(?![\d{]|(?!(?:s|th|st)\b)[a-z])/iy,
    isFormula: isNoMoney,
  },
];
const CLOSING = { $$: "$$", "\\[": "\\]" };
const ONLY_OPENS = /^..\s*(?:$|\\begin)/;
const MOST_LINES_ABOVE = 40; // Each `$$` of a paragraph reads them again.
const FENCE = /^(?:```|~~~)/;

export function formulas(parser) {
  parser.inline.ruler.before("escape", "formula", inline);
  const alt = ["paragraph", "reference", "blockquote", "list"];
  parser.block.ruler.before("fence", "formula", block, { alt });
}

/** The formula that begins there, with its marks, if one does. */
export function formulaAt(text, position) {
  if (text[position] !== "$" && text[position] !== "\\") return null;
  if (text[position - 1] === "\\") return null;
  for (const { pattern, isFormula } of KINDS) {
    pattern.lastIndex = position;
    const [source, tex] = pattern.exec(text) ?? [];
    if (tex?.trim() && isFormula(tex)) return source;
  }
  return null;
}

/** `\[1\]` and `\[see below\]` are escaped brackets. */
function isNoLabel(tex) {
  return !/^(?:\d[\d, ]*|[a-z]{3}[a-z ]*)$/i.test(tex);
}

/** Not what lies between the signs of `Price ($) and tax ($)`, `$(a)/$(b)` or `"$1" "$#"`. */
function isWhole(tex) {
  return !/^[),.;:/]|[(/:"]$/.test(tex);
}

function isNoMoney(tex) {
  const hasCommands = /[\\^_]/.test(tex);
  const isPadded = tex.startsWith(" ") && tex.endsWith(" ");
  if (isPadded) return hasCommands || /^ (?:[a-z]|[^|]*=[^|]*) $/i.test(tex);
  if (tex !== tex.trim() || !isWhole(tex)) return false;
  const isAmountAndWords =
    /^\d/.test(tex) && /\s\(?[a-z]{2,}\s|[\u3000-\u9fff\uff00-\uffef]/i.test(tex);
  return hasCommands || !isAmountAndWords;
}

function inline(state, isSilent) {
  const source = formulaAt(state.src, state.pos);
  if (!source || state.pos + source.length > state.posMax) return false;
  if (!isSilent) state.push("formula", "", 0).content = source;
  state.pos += source.length;
  return true;
}

/** One of several lines, which could else be taken for a list or a heading's underline. */
function block(state, first, end, isSilent) {
  const lineAt = (n) => state.src.slice(state.bMarks[n] + state.tShift[n], state.eMarks[n]);
  const start = state.bMarks[first] + state.tShift[first];
  const opening = state.src.slice(start, start + 2);
  if (!Object.hasOwn(CLOSING, opening) || state.sCount[first] - state.blkIndent >= 4) return false;
  const closing = CLOSING[opening];
  if (lineAt(first).includes(closing, 2)) return false;

  // A sentence may begin with `$$`, so a blank line ends that.
  const mayHaveGaps = ONLY_OPENS.test(lineAt(first));
  function isInside(n) {
    if (n >= end || FENCE.test(lineAt(n))) return false;
    if (state.isEmpty(n)) return mayHaveGaps;
    const hasLeftItsList = state.isEmpty(n - 1) && state.sCount[n] < state.blkIndent;
    return !hasLeftItsList;
  }
  let last = first + 1;
  while (isInside(last) && !lineAt(last).includes(closing) && !lineAt(last).startsWith(opening)) {
    last++;
  }
  const isClosed = isInside(last) && lineAt(last).trimEnd().endsWith(closing);
  const isArriving = state.env.isGrowing && last >= state.lineMax;
  if (!isClosed && !isArriving) return false;
  if (isSilent) return !(opening === "$$" && isOpenInParagraph(state, first));

  state.line = Math.min(last + 1, end);
  const token = state.push(isClosed ? "formula_block" : "formula_arriving", "", 0);
  token.content = state.getLines(first, state.line, state.blkIndent, false).trim();
  token.map = [first, state.line];
  return true;
}

/** Whether a `$$` on this line closes one that the paragraph above it has opened. */
function isOpenInParagraph(state, line) {
  if (state.parentType !== "paragraph" || line - state.line > MOST_LINES_ABOVE) return false;
  const above = state.getLines(state.line, line, 0, false).replace(/`[^`]*`/g, "");
  const marks = above.split("$$").length - 1;
  return marks % 2 === 1;
}
