// A block of code, coloured by highlight.js.

import { h } from "../dom.js";
import { copyButton } from "../parts.js";
import { enhance, patch } from "./patch.js";

// The time that colouring takes can grow with the square of a text's length, and of a line's.
const SECTION_LENGTH = 6000;
const LONGEST_LINE = 500;

let library;

export function codeBlock(language, code, isArriving) {
  // A line is coloured once it is whole.
  const wholeLength = isArriving ? code.lastIndexOf("\n") + 1 : code.length;
  const children = sectionsOf(code.slice(0, wholeLength)).map((text) => section(language, text));
  if (isArriving) children.push({ text: code.slice(wholeLength) });
  const head = { tag: ".row.between", key: language, draw: drawHead };
  const pre = { tag: "pre", attributes: { tabindex: 0 }, children: [{ tag: "code", children }] };
  return { tag: ".code-block", children: [head, pre] };
}

function drawHead(element, before) {
  if (before) return;
  const copy = copyButton("Copy code", () => element.nextSibling.textContent);
  element.append(h("span.clipped", this.key), copy);
}

/** Cut where a string or a comment is least likely to be open. */
function sectionsOf(code) {
  const sections = [];
  let rest = code;
  while (rest.length > SECTION_LENGTH) {
    const start = rest.slice(0, SECTION_LENGTH);
    const cuts = [/^[^]+\n\n(?=\S)/, /^[^]+\n\n/, /^[^]+\n/].map((cut) => cut.exec(start)?.[0]);
    sections.push(cuts.find((cut) => cut?.length > SECTION_LENGTH / 4) ?? start);
    rest = rest.slice(sections.at(-1).length);
  }
  return rest ? [...sections, rest] : sections;
}

function section(language, code) {
  function draw(element, before) {
    const shown = (this.shown = before?.shown ?? { nodes: [] });
    if (code === before?.code) return;
    const show = (nodes) => {
      patch(element, shown.nodes, nodes);
      shown.nodes = nodes;
    };
    if (!language) return show([{ text: code }]);
    if (before && code.startsWith(before.code)) {
      const added = { text: code.slice(before.code.length) };
      patch(element, [], [added]);
      shown.nodes.push(added);
    } else {
      show([{ text: code }]);
    }
    library ??= import("../../vendor/highlight/highlight.min.js");
    enhance(element, library, (loaded) => show(coloured(loaded.default, language, code)));
  }
  return { tag: "span", key: language, code, draw };
}

function coloured(highlighter, language, code) {
  const isMinified = code.split("\n").some((line) => line.length > LONGEST_LINE);
  if (isMinified || !highlighter.getLanguage(language)) return [{ text: code }];
  // Its tree, as the content security policy lets no HTML be parsed.
  const { root } = highlighter.highlight(code, { language, ignoreIllegals: true })._emitter;
  return runsOf(root, null);
}

/** Each piece of text, in the innermost scope that it has. */
function runsOf({ scope, children }, outer) {
  const inner = scope && !scope.startsWith("language:") ? scope.split(".")[0] : outer;
  return children.flatMap((child) => {
    if (typeof child !== "string") return runsOf(child, inner);
    return inner ? { tag: `span.hljs-${inner}`, children: [{ text: child }] } : { text: child };
  });
}
