// Retrying an answer and editing a message. Each takes the place of its turn and the later ones.

import { fill, h, styles } from "../../lib/dom.js";
import { action, confirm, copyButton, dialog, iconButton, notice } from "../../lib/parts.js";
import { isSendKey } from "./composer.js";

await styles(import.meta.resolve("./actions.css"));

export class Rewinder {
  #conversation;
  #picker;

  constructor(conversation, picker) {
    this.#conversation = conversation;
    this.#picker = picker;
  }

  /** For the foot of an answer. A failure has its Retry beside its cause. */
  retryButtons(turn) {
    const retry = action(() => this.retry(turn));
    const retryWith = action(async () => (await this.#choose()) && this.retry(turn));
    return h(
      ".rewinding",
      turn.view.status !== "failed" && iconButton("retry", "Retry", retry),
      this.#picker.hasChoice && iconButton("swap", "Retry with another agent or model", retryWith),
    );
  }

  /** For below the message that began a turn, whose words `bubble` shows. */
  requestButtons(turn, bubble) {
    const edit = iconButton("edit", "Edit message", () => this.#edit(turn, bubble, edit));
    edit.classList.add("edit");
    const copy = copyButton("Copy message", () => turn.view.request.text);
    return h(".row.request-foot", copy, h(".rewinding", edit));
  }

  async retry(turn) {
    const later = this.#laterWords(turn);
    if (later && !(await confirm("Retry this answer?", later, "Retry"))) return;
    await this.#replace(turn, {}, "Retry anyway");
  }

  #edit(turn, bubble, opener) {
    const refusal = h("div");
    const close = () => {
      editor.remove();
      bubble.hidden = false;
      opener.focus();
    };
    const onsubmit = action(async () => {
      const input = text.value.trim();
      if (!input) return text.focus();
      try {
        if (await this.#replace(turn, { input }, "Send anyway")) close();
      } catch (error) {
        fill(refusal, notice("bad", `Not sent. ${error.message}`));
      }
    });
    const onkeydown = (event) => {
      if (event.key === "Escape") close();
      if (!isSendKey(event)) return;
      event.preventDefault();
      editor.requestSubmit();
    };
    const text = h("textarea", { dir: "auto", "aria-label": "Edited message", onkeydown });
    const cancel = h("button.button", { type: "button", onclick: close }, "Cancel");
    const later = h("p.small.muted", this.#laterWords(turn));
    const buttons = h(".row.end", later, cancel, h("button.button.primary", "Send"));
    const editor = h("form.message-editor", { onsubmit }, text, refusal, buttons);
    text.value = turn.view.request.text;
    bubble.after(editor);
    bubble.hidden = true;
    text.focus();
  }

  /** Resolves to whether it was done. The server refuses at first if a tool has changed something. */
  async #replace(turn, fields, verb) {
    const body = { ...fields, replaces: turn.number };
    try {
      await this.#conversation.startRun(body);
    } catch (error) {
      if (error.code !== "has_written") throw error;
      const consequence = error.message.replace(/ Send `confirm_writes.*/, "");
      if (!(await confirm("This may repeat a change", consequence, verb))) return false;
      await this.#conversation.startRun({ ...body, confirm_writes: true });
    }
    this.#conversation.dispatchEvent(new Event("lost-focus"));
    return true;
  }

  #laterWords(turn) {
    const later = this.#conversation.messagesAfter(turn);
    if (!later) return "";
    const messages = later === 1 ? "message" : `${later} messages`;
    return `This removes your later ${messages} from the chat.`;
  }

  /** Resolves to whether one was chosen. It then answers the later messages too. */
  #choose() {
    const select = this.#picker.copy();
    const cancel = h("button.button", { type: "button", onclick: () => shown.close() }, "Cancel");
    const buttons = h(".row.end", cancel, h("button.button.primary", { value: "yes" }, "Retry"));
    const fields = [h("label.field", "Answer with", select), buttons];
    const shown = dialog("Retry", h("form.stack", { method: "dialog" }, fields));
    return new Promise((resolve) => {
      shown.addEventListener("close", () => {
        if (shown.returnValue) this.#picker.adopt(select);
        resolve(Boolean(shown.returnValue));
      });
    });
  }
}
