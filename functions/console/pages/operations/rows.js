// What the tables of this page have in common.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { action, confirm } from "../../lib/parts.js";

/** A row's name, with what else tells it apart beneath. */
export function named(name, ...about) {
  return h(".named", h("strong", name), h(".small.muted", about.filter(Boolean).join(" · ")));
}

/** The last column, of buttons. */
export function actions(cell) {
  return { title: h("span.unseen", "Actions"), cell: (row) => h(".row.end.actions", cell(row)) };
}

/** A reader hears whose button it is. */
export function rowButton(verb, name, work) {
  const label = `${verb} ${name}`;
  const attributes = { "aria-label": label, "data-key": label, onclick: action(work) };
  return h("button.button.small", attributes, verb);
}

/** A button that asks first, then sends `method` to `path` and calls `done`. */
export function dangerButton(verb, name, consequence, method, path, done) {
  return rowButton(verb, name, async () => {
    if (!(await confirm(`${verb} ${name}?`, consequence, verb))) return;
    await api(path, { method }).finally(done); // A refusal may mean that the table is old.
  });
}
