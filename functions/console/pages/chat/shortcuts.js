// The Chat page's keyboard shortcuts, and the dialog that lists them.

import { h } from "../../lib/dom.js";
import { dialog } from "../../lib/parts.js";

const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);
const COMMAND = IS_APPLE ? "⌘" : "Ctrl";
// The composer itself takes those that have no `name`.
const SHORTCUTS = [
  { name: "newChat", about: "New chat", keys: [COMMAND, "Shift", "O"] },
  { name: "search", about: "Search chats", keys: [COMMAND, "K"] },
  { name: "write", about: "Go to the message", keys: ["Shift", "Escape"] },
  { about: "Send", keys: ["Enter"] },
  { about: "New line", keys: ["Shift", "Enter"] },
  { about: "Stop the answer", keys: ["Escape"] },
  { about: "Edit your last message", keys: ["↑"] },
  { name: "list", about: "Show these shortcuts", keys: [COMMAND, "/"] },
];

/** `actions` has a function for each `name` but `list`. */
export function listenForShortcuts(actions, signal) {
  function onkeydown(event) {
    if (event.altKey || document.querySelector("dialog[open]")) return;
    const { name } = SHORTCUTS.find(({ keys }) => isPressed(keys, event)) ?? {};
    if (!name) return;
    event.preventDefault();
    ({ list: showShortcuts, ...actions })[name]();
  }
  addEventListener("keydown", onkeydown, { signal });
}

function isPressed(keys, event) {
  if (keys.at(-1).toLowerCase() !== event.key?.toLowerCase()) return false;
  if (keys.includes(COMMAND) !== (IS_APPLE ? event.metaKey : event.ctrlKey)) return false;
  // Many keyboards take Shift for a slash.
  return event.key === "/" || keys.includes("Shift") === event.shiftKey;
}

export function showShortcuts() {
  const key = (name) => h("kbd", name);
  const rows = SHORTCUTS.map(({ about, keys }) => [h("dt", about), h("dd", keys.map(key))]);
  const close = h("button.button", { onclick: () => shown.close() }, "Close");
  const shown = dialog("Keyboard shortcuts", h("dl.shortcuts", rows), h(".row.end", close));
}
