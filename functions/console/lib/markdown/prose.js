// A markdown-it plugin for where CommonMark misreads an answer. It would take characters out of
// paths, globs, names and sums, and it expects spaces that Chinese and Japanese do not have.

const CJK = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\u3000-\u30ff\uff00-\uffef]/u;
const NO_SPACES = /[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u; // Nor have these.
const OUTSIDE_A_TITLE = /(?<!\/wiki\/[\p{L}\p{M}\d_]{1,40})/u; // Of an article in such a script.
const ENDS_ADDRESS = new RegExp(
  `[\\s“”‘’…—]|(?:${CJK.source}|${NO_SPACES.source})${OUTSIDE_A_TITLE.source}`,
  "gu",
);
// The folders of `C:\Program Files\a` are one word.
const WORD = /(?:\b[a-z]:(?:\\[\w.()-]+(?: [\w.()-]+){0,3}(?=\\))+|\S)+/gi;
// A drive, or a backslash that is not there to escape: `\d`, `a\.ssh`, `a\*.txt`, `.\_a`.
const PATH = /\b[a-z]:\\|\\[\p{L}\d]|[\w%]\\\*?\.[a-z*]|^[.~]{1,2}\\/iu;

// Any other `__word__` is bold, unless a dot, a slash or a bracket makes it part of a name.
const SPECIAL_NAMES = `abstractmethods aenter aexit aiter all anext annotations author await bases
  bool builtins bytes call cause class class_getitem closure code complex contains context copy
  debug deepcopy defaults del delete dict dir doc enter eq exit file fixtures float format fspath
  func future ge globals gt hash import index init init_subclass int invert iter le len loader lt
  main match_args metaclass missing mocks module mro name ne neg new next package path pos post_init
  prepare proto pycache qualname reduce reduce_ex repr reversed round self set_name sizeof slots
  snapshots spec str subclasses tablename tests traceback version weakref wrapped abs asm attribute
  (?:get|set|del)(?:attr|attribute|item|state)? (?:instance|subclass)(?:check|hook)
  [ri]?(?:add|sub|mul|matmul|truediv|floordiv|mod|divmod|pow|lshift|rshift|and|or|xor)
  FILE LINE DIR DATE TIME FUNCTION CLASS METHOD NAMESPACE DEV GNUC APPLE VA_ARGS`.split(/\s+/);
const SPECIAL = `__(?:${SPECIAL_NAMES.join("|")})__`;

// What may stand beside the `*` of a product. In Chinese, emphasis has letters on both sides too.
const FACTOR = String.raw`[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\d²³)\]]`;

// Each is tried where a run of `*` or `_` begins.
const PART_OF_A_WORD = [
  /(?<=(?:^|\s)[a-z]{1,40})\*[a-z]{2,40}\*[.,;:!?]?(?:\s|$)/iy, // foo*bar*
  /(?<=(?:^|\s)\*[a-z]{2,40})\*[a-z]{1,40}[.,;:!?]?(?:\s|$)/iy, // *foo*bar
];
const NEVER_OPENS = [
  new RegExp(String.raw`(?<=${FACTOR})\*(?=${FACTOR}|[_(.-])`, "uy"), // a*b*c
  /(?<=\p{L})\*\d/uy, // 3米*4米*5米
  /\*+[)\]}]/y, // COUNT(*), a[*], (.*)
  /(?<=(?:^|[\s(^|"'/])\.)\*/y, // .*a.*
  /(?<=[\d*]-)\*+-|\*{3,}-\*/y, // 4111-****-****, ***-**-1234
  /(?<=[a-z\d)\]])\*\*(?=[\w(-])(?![a-z]+\*\*)/iy, // x**2 + y**2
  /\*(?=\/|[._-][a-z\d*{])(?!_[^_*]*_\*)/iy, // *.py, *_test.go
  /(?<=[^*][/\\]|\w[._-])\*(?!\*)/y, // src/*, test_*
  /\*\*\/(?![^*\n]*[^*\s/]\*\*|\*\*(?:\s|$))/y, // **/a/**, but not a bold /a
  /(?<=[\w\\][/\\]|\w\.)_|(?<=\\)_/y, // pkg/_a_, self._a_
  new RegExp(SPECIAL, "y"), // __init__
  /__\w{1,40}__\(/y, // __a__()
  /_\w{1,40}_(?=\.[a-z]|[/\\])/y, // _a_.py
];
const NEVER_CLOSES = [
  /(?<=[/\\])\*(?!\*)/y, // src/*
  /(?<=[/\\])\*\*[/\\](?!\*\*)/y, // src/**/a
  /(?<=[_.-])\*\.[a-z]/y, // test_*.py
  new RegExp(String.raw`(?<=${FACTOR})\*_?(?![)\]])(?:${FACTOR}|\()`, "uy"), // a*b
  /(?<=[([{])\*[)\]}]/y, // COUNT(*)
  new RegExp(`__(?<=\\b${SPECIAL})`, "y"), // __init__
  /(?<=[./\\]__\w{1,40})__|(?<=__\w{1,40})__\(/y, // a.__b__, __a__()
  /_+(?=\.[a-z*]|[/\\*]\.)/y, // _a_.py
];

export function prose(parser) {
  parser.inline.State = class extends parser.inline.State {
    scanDelims(start, canSplitWord) {
      return reconsidered(super.scanDelims(start, canSplitWord), this.src, start);
    }
  };
  parser.inline.ruler.before("escape", "path", backslashOfPath);
  bareAddresses(parser.linkify);
}

function reconsidered(run, text, start) {
  const [before = " ", after = " "] = [text[start - 1], text[start + run.length]];
  if (text[start] !== "_" && CJK.test(before + after)) {
    run.can_open ||= /\S/.test(after) && !/[\p{Pe}，。、；：！？]/u.test(after);
    run.can_close ||= /\S/.test(before) && !/\p{Ps}/u.test(before);
  }
  const matches = (pattern) => {
    pattern.lastIndex = start;
    return pattern.test(text);
  };
  if (PART_OF_A_WORD.some(matches)) return run;
  run.can_open &&= !NEVER_OPENS.some(matches);
  run.can_close &&= !NEVER_CLOSES.some(matches);
  return run;
}

function backslashOfPath(state, isSilent) {
  if (state.src[state.pos] !== "\\") return false;
  state.inPath ??= pathsIn(state.src);
  if (!state.inPath[state.pos]) return false;
  if (!isSilent) state.pending += "\\";
  state.pos++;
  return true;
}

/** For each character, whether it is part of one. */
function pathsIn(text) {
  const marks = new Uint8Array(text.length);
  for (const { 0: word, index } of text.matchAll(WORD)) {
    if (PATH.test(word)) marks.fill(1, index, index + word.length);
  }
  return marks;
}

function bareAddresses(linkify) {
  const [test, match, matchAtStart] = ["test", "match", "matchAtStart"].map((name) =>
    linkify[name].bind(linkify),
  );
  linkify.test = (text) => test(text.replace(ENDS_ADDRESS, " "));
  linkify.match = (text) => match(text.replace(ENDS_ADDRESS, " "));
  linkify.matchAtStart = (text) => matchAtStart(text.split(ENDS_ADDRESS, 1)[0]);
  linkify.add("www.", {
    validate(text, position) {
      const rest = text.slice(position).split(" ", 1)[0];
      return Math.max(linkify.testSchemaAt(`//${rest}`, "http:", 0) - "//".length, 0);
    },
    normalize: (found) => (found.url = `https://${found.url}`),
  });
}
