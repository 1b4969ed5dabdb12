// What a model says, as it arrives, under its folded reasoning.

import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { Markdown } from "../../lib/markdown/index.js";
import { answerOf } from "../../lib/run/outcome.js";
import { isOpen } from "../../lib/run/view.js";

// Drawing then takes at most a fifth of the time, however long one block has grown.
const REST_PER_DRAW = 4;

export function saidPart(item) {
  const label = h("span");
  const thoughts = new Text();
  const summary = h("summary", icon("chevron"), label);
  const reasoning = h("details.reasoning", summary, h("p.verbatim", { dir: "auto" }, thoughts));
  const words = h("div");
  let markdown = null;
  let drawn = "";
  let isDue = false;

  function draw() {
    reasoning.hidden = !item.reasoning;
    label.textContent = isOpen(item) && !item.text ? "Thinking…" : "Reasoning";
    if (item.reasoning?.startsWith(thoughts.data)) {
      thoughts.appendData(item.reasoning.slice(thoughts.length));
    } else {
      thoughts.data = item.reasoning ?? "";
    }
    words.hidden = !item.text;
    if (!item.text) return;
    if (item.isTyped) fill(words, answerOf(item.text, true));
    else if (!isOpen(item)) continued().finish(item.text);
    else if (!isDue) drawSoon(0);
  }

  /** The Markdown that shows the start of the text. A new attempt needs a new one. */
  function continued() {
    if (!markdown || !item.text.startsWith(drawn)) {
      markdown = new Markdown();
      drawn = "";
      fill(words, markdown.element);
    }
    return markdown;
  }

  function drawSoon(rest) {
    isDue = true;
    setTimeout(() => requestAnimationFrame(drawMore), rest);
  }

  function drawMore() {
    isDue = false;
    if (!isOpen(item) || !item.text || item.text === drawn) return;
    const began = performance.now();
    continued().append(item.text.slice(drawn.length));
    drawn = item.text;
    drawSoon((performance.now() - began) * REST_PER_DRAW);
  }

  return { element: h(".said", reasoning, words), draw };
}
