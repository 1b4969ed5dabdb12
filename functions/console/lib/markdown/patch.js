// Draws nodes, and touches only what differs from before, which so keeps its selection and scroll.
//
// A node is `{text}`, or `{tag, attributes, children}` as for `h`. In place of children it may have
// `draw(element, before)`, and a `key` that must be equal for its element to be used again.

import { h } from "../dom.js";

const SLICE_MS = 8;
const jobs = new Map();

/** Makes the last children of `parent`, which show `before`, show `nodes`. */
export function patch(parent, before, nodes) {
  for (const gone of before.slice(nodes.length)) gone.element.remove();
  nodes.forEach((node, n) => {
    const old = before[n] && isSameKind(before[n], node) ? before[n] : null;
    node.element = old?.element ?? (node.tag ? h(node.tag, node.attributes ?? {}) : new Text());
    if (node.draw) node.draw(node.element, old);
    else if (node.tag) patch(node.element, old?.children ?? [], node.children);
    else if (node.text !== old?.text) rewrite(node.element, node.text);
    if (!before[n]) parent.append(node.element);
    else if (!old) before[n].element.replaceWith(node.element);
  });
}

function isSameKind(one, other) {
  if (one.tag !== other.tag || one.key !== other.key) return false;
  return Object.entries(one.attributes ?? {}).every(([name, to]) => other.attributes[name] === to);
}

function rewrite(element, text) {
  if (text.startsWith(element.data)) element.appendData(text.slice(element.length));
  else element.data = text;
}

/**
 * Calls `work` with the library once that has loaded, unless newer work for the element replaces
 * it. Many jobs are spread over frames. If the library cannot be loaded, the plain text stays.
 */
export async function enhance(element, library, work) {
  const loaded = await library.catch(() => null);
  if (!loaded) return;
  const isIdle = jobs.size === 0;
  jobs.set(element, () => work(loaded));
  if (isIdle) queueMicrotask(doJobs);
}

function doJobs() {
  const until = performance.now() + SLICE_MS;
  for (const [element, job] of jobs) {
    if (performance.now() > until) return setTimeout(doJobs);
    jobs.delete(element);
    try {
      job();
    } catch (error) {
      reportError(error);
    }
  }
}
