// A markdown-it plugin for the end of a text that is still arriving. Bold text, code and links
// are shown as they will be once closed, so that their marks never flash by.

const LAST_MARKS = /[*_~`\\]{1,6}$/;
const OPEN_CODE = /(`+)([^`]+)$/y;
const OPEN_LINK = /!?\[([^[\]\n]*)(?:\]\([^\s()]*)?$/y;
const OPEN_FORMULA = /(?<!\\)(?:\\[([]|\$\$)(?:[^\\$]|\\[^()[\]])*$/y;

export function unfinished(parser) {
  parser.core.ruler.before("inline", "unfinished", findEnd);
  parser.inline.ruler.after("formula", "unfinished", openSpan);
  parser.inline.ruler2.after("balance_pairs", "unfinished", closeEmphasis);
}

function findEnd({ env, tokens, src }) {
  const last = tokens.findLast((token) => token.nesting === 0);
  if (!env.isGrowing || last?.type !== "inline" || src.endsWith("\n\n")) return;
  last.content = last.content.replace(LAST_MARKS, "");
  env.arriving = last.children;
}

function openSpan(state, isSilent) {
  if (isSilent || state.tokens !== state.env.arriving || state.level > 0) return false;
  const [code, link, formula] = [OPEN_CODE, OPEN_LINK, OPEN_FORMULA].map((pattern) => {
    pattern.lastIndex = state.pos;
    return pattern.exec(state.src);
  });
  if (code) state.push("code_inline", "code", 0).content = code[2];
  else if (link) state.pending += link[1];
  else if (formula) state.pending += formula[0];
  else return false;
  state.pos = state.posMax;
  return true;
}

function closeEmphasis(state) {
  if (state.tokens !== state.env.arriving) return;
  const { delimiters, tokens } = state;
  const unclosed = delimiters.filter(({ open, end }) => open && end < 0);
  for (const opener of unclosed.reverse()) {
    state.push("text", "", 0);
    opener.end = delimiters.length;
    delimiters.push({ marker: opener.marker, token: tokens.length - 1, end: -1 });
  }
}
