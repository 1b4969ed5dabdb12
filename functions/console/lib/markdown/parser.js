// markdown-it, set up for what models write. HTML is not read: it stays text.

import MarkdownIt from "../../vendor/markdown-it/markdown-it.esm.min.mjs";
import { safeUrl } from "../dom.js";
import { formulas } from "./formulas.js";
import { prose } from "./prose.js";
import { tables } from "./tables.js";
import { unfinished } from "./unfinished.js";

const MAX_NESTING = 32;
const MAX_FILLED_CELLS = 5000; // The empty cells that short rows of tables are given.

const parser = new MarkdownIt({ html: false, linkify: true, maxNesting: MAX_NESTING });
parser.validateLink = (address) => safeUrl(address) !== null;
parser.normalizeLinkText = (text) => text;
parser.use(formulas).use(prose).use(tables).use(unfinished);
parser.block.ruler.before("table", "too_deep", tooDeep);

/** While the text `isGrowing`, what its end has opened is read as it will be once closed. */
export function parse(text, isGrowing) {
  return parser.parse(text, { isGrowing, tableCellBudget: MAX_FILLED_CELLS });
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
