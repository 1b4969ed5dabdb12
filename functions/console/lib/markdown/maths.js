// A formula, which Temml turns into MathML. One that it cannot typeset is shown as it was written.

import { fill, h, styles } from "../dom.js";
import { enhance } from "./patch.js";

const MAX_LENGTH = 5000;
const MAX_DEPTH = 60;
// With these, a few characters can keep Temml busy for minutes: definitions, a huge number of
// columns, and commands that copy their argument, when nested.
const DEFINITION = /\\(?:[gex]?def|(?:future)?let|(?:new|renew|provide)command)(?![a-z])/i;
const ODD_ENVIRONMENT = /\\begin(?![a-z])(?! ?\{(?:[a-z]+at\*?\} ?\{\d\d?|[a-z]+(?<!at)\*?)\})/i;
const COPYING = /\\(?:cancelto|(?:math)?[lrc]lap|equilibrium)|<=>>|<<=>/g;
const MAX_COPYING = 3;
// Temml would give these a style attribute, which the content security policy refuses.
const MACROS = { "\\pmb": "\\boldsymbol", "\\sideset": "{}#1#3#2" };

let library;

/** `source` has its marks. */
export function formula(source) {
  const isDisplay = /^(?:\$\$|\\\[)/.test(source);
  const marks = isDisplay || source.startsWith("\\") ? 2 : 1;
  const tex = source.slice(marks, -marks);

  function draw(element, before) {
    if (before) return;
    element.append(source);
    if (!isAffordable(tex)) return;
    library ??= load();
    enhance(element, library, (temml) => fill(element, typeset(temml, tex, isDisplay) ?? source));
  }

  if (!isDisplay) return { tag: "span.maths", key: source, draw };
  return { tag: "span.maths.display", attributes: { tabindex: 0 }, key: source, draw };
}

async function load() {
  const sheet = styles(import.meta.resolve("../../vendor/temml/Temml-Local.css"));
  const [module] = await Promise.all([import("../../vendor/temml/temml.mjs"), sheet]);
  return module.default;
}

function isAffordable(tex) {
  if (tex.length > MAX_LENGTH || DEFINITION.test(tex) || ODD_ENVIRONMENT.test(tex)) return false;
  return (tex.match(COPYING) ?? []).length <= MAX_COPYING;
}

function typeset(temml, tex, displayMode) {
  const holder = h("span");
  const options = { displayMode, throwOnError: true, maxSize: [20, 200], macros: { ...MACROS } };
  try {
    temml.render(tex, holder, options);
  } catch {
    return null;
  }
  if (depthOf(holder) > MAX_DEPTH) return null;
  // `\label` and `\ref` must neither take an id of the page's nor change its address.
  for (const element of holder.querySelectorAll("[id], [href]")) {
    element.removeAttribute("id");
    element.removeAttribute("href");
  }
  return [...holder.childNodes];
}

const depthOf = (element) => 1 + Math.max(0, ...[...element.children].map(depthOf));
