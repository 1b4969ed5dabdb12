// The thumbs under an answer, which are its run's feedback. Pressing one again withdraws it.

import { api } from "../api.js";
import { h } from "../dom.js";
import { action, dialog, iconButton } from "../parts.js";
import { pathOf } from "./follow.js";

const MOST_CHARACTERS = 4000;
const MIDDLE_SCORE = 0.5;

/** `rated()` must bring `view` up to date. Call `show()` whenever that has changed. */
export function thumbs(run, view, rated) {
  const thumb = (name, label, score) =>
    iconButton(
      name,
      label,
      action(() => choose(score)),
    );
  const up = thumb("thumb-up", "Good answer", 1);
  const down = thumb("thumb-down", "Bad answer", 0);
  const comment = h("button.comment", { onclick: askForComment });
  for (const [key, button] of Object.entries({ up, down, comment })) button.dataset.key = key;
  let sending = Promise.resolve();

  const isChosen = (score) =>
    Boolean(view.feedback) && view.feedback.score > MIDDLE_SCORE === score > MIDDLE_SCORE;

  function show() {
    up.ariaPressed = isChosen(1);
    down.ariaPressed = isChosen(0);
    comment.hidden = !view.feedback;
    comment.textContent = view.feedback?.comment ? "Edit comment" : "Add a comment";
  }

  /** One at a time, so that the last press is the one that is kept. */
  function choose(score) {
    const toggle = () => send(isChosen(score) ? { method: "DELETE" } : { body: { score } });
    sending = sending.then(toggle, toggle);
    return sending;
  }

  async function send(request) {
    await api(`${pathOf(run)}/feedback`, request);
    await rated();
  }

  function askForComment() {
    const { score, comment: earlier } = view.feedback;
    const attributes = {
      rows: 4,
      maxlength: MOST_CHARACTERS,
      dir: "auto",
      "aria-label": "Comment",
    };
    const field = h("textarea", attributes, earlier);
    const onsubmit = action(async () => {
      await send({ body: { score, comment: field.value.trim() } });
      shown.close();
    });
    const buttons = h(
      ".row.end",
      h("button.button", { type: "button", onclick: () => shown.close() }, "Cancel"),
      h("button.button.primary", "Save"),
    );
    const shown = dialog("Comment on this answer", h("form.stack", { onsubmit }, field, buttons));
  }

  return { element: h(".thumbs", up, down, comment), show };
}
