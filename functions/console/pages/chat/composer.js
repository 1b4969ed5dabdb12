// Where a message is written, with its attachments, and sent or stopped.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { action, iconButton, notice } from "../../lib/parts.js";

const ONLY_FILES = "See what I have attached.";
const PLACEHOLDERS = {
  idle: "Write a message…",
  working: "Add to your request…",
  asking: "Answer the question…",
};

/** A touch keyboard has no Shift+Enter, so there Enter makes a new line. */
export function isSendKey(event) {
  const isTouch = matchMedia("(pointer: coarse)").matches;
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && !isTouch;
}

export class Composer {
  #conversation;
  #draft;
  #attached = new Map(); // Each file, with its stored self once it has been uploaded.
  #isSending = false;
  #refusal = h("div");
  #chips = h(".row");
  #text = h("textarea", {
    rows: 1,
    dir: "auto",
    "aria-label": "Message",
    oninput: () => this.#edited(),
    onkeydown: (event) => this.#onKey(event),
    onpaste: (event) =>
      !event.clipboardData.getData("text") && this.#attach(event.clipboardData.files),
  });
  #chooser = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange: () => this.#attach(this.#chooser.files),
  });
  #send = iconButton("send", "Send", () => this.#submit());
  #stop = iconButton(
    "stop",
    "Stop",
    action(() => this.#conversation.stop().then(() => this.focus())),
  );

  /** Files may be dropped anywhere on `page`. Without a `draft`, what is written is not kept. */
  constructor(conversation, picker, page, draft) {
    this.#draft = draft;
    this.#conversation = conversation;
    const attach = iconButton("clip", "Attach files", () => this.chooseFiles());
    const controls = h(".controls", attach, picker.element, h(".go", this.#stop, this.#send));
    const box = h(".composer", this.#chips, this.#text, controls, this.#chooser);
    this.element = h(".stack", this.#refusal, box);
    conversation.addEventListener("state", () => this.#update());
    conversation.addEventListener("lost-focus", () => this.focusUnlessTouch());
    for (const type of ["dragover", "drop"]) {
      page.addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        if (type === "drop") this.#attach(event.dataTransfer.files);
      });
    }
    if (draft) this.#restore(draft.read());
    this.#update();
  }

  focus() {
    this.#text.focus();
  }

  /** On a phone, focus would cover the conversation with the keyboard. */
  focusUnlessTouch() {
    if (matchMedia("(pointer: fine)").matches) this.focus();
  }

  /** Its height can be measured only once it is on the page. */
  fit() {
    this.#text.style.height = "";
    if (this.#text.value) this.#text.style.height = `${this.#text.scrollHeight}px`;
  }

  suggest(text) {
    this.#text.value ||= text;
    this.#edited();
    this.focus();
  }

  chooseFiles() {
    this.#chooser.click();
  }

  #restore({ text, files, lost }) {
    this.#text.value = text;
    for (const file of files) this.#attached.set(file, null);
    this.#listFiles();
    if (lost.length) fill(this.#refusal, notice("warn", `Attach again: ${lost.join(", ")}`));
  }

  #edited() {
    this.#draft?.write(this.#text.value, [...this.#attached.keys()]);
    this.#update();
  }

  #onKey(event) {
    if (event.shiftKey || event.isComposing) return;
    const isIdle = this.#conversation.state === "idle";
    if (isSendKey(event)) this.#submit();
    else if (event.key === "Escape" && !isIdle) this.#stop.click();
    else if (event.key === "ArrowUp" && isIdle && !this.#text.value) this.#conversation.editLast();
    else return;
    event.preventDefault();
  }

  #attach(files) {
    for (const file of files) this.#attached.set(file, null);
    this.#chooser.value = "";
    fill(this.#refusal);
    this.#listFiles();
    this.#edited();
  }

  #listFiles() {
    const chips = [...this.#attached.keys()].map((file) => {
      const remove = iconButton("close", `Remove ${file.name}`, () => {
        this.#attached.delete(file);
        this.#listFiles();
        this.#edited();
        this.focus();
      });
      const size = h("span.muted", bytes(file.size));
      return h(".chip", icon("file"), h("span.clipped", file.name), size, remove);
    });
    fill(this.#chips, chips);
  }

  /** The draft stays until the server has taken it. */
  async #submit() {
    const draft = this.#text.value;
    if (this.#isSending || !(draft.trim() || this.#attached.size)) return;
    this.#isSending = true;
    fill(this.#refusal);
    this.focus();
    this.#update();
    try {
      await this.#conversation.send(draft.trim() || ONLY_FILES, await this.#uploaded());
      this.#text.value = this.#text.value.replace(draft, ""); // More may have been typed since.
      this.#attached.clear();
      this.#listFiles();
    } catch (error) {
      fill(this.#refusal, notice("bad", `Not sent. ${error.message}`));
    } finally {
      this.#isSending = false;
      this.#edited();
    }
  }

  async #uploaded() {
    for (const [file, stored] of this.#attached) {
      if (stored) continue;
      const body = new FormData();
      body.append("file", file);
      body.append("thread", this.#conversation.id); // So that it is deleted with the chat.
      const { id, filename, mime_type } = await api("/v1/files", { body });
      if (this.#attached.has(file)) this.#attached.set(file, { id, name: filename, mime_type });
    }
    return [...this.#attached.values()];
  }

  #update() {
    const state = this.#conversation.state;
    const hasDraft = Boolean(this.#text.value.trim()) || this.#attached.size > 0;
    this.#text.placeholder = PLACEHOLDERS[state];
    this.#stop.hidden = state === "idle";
    this.#send.hidden = state !== "idle" && !hasDraft;
    this.#send.disabled = this.#isSending || !hasDraft;
    fill(this.#send, this.#isSending ? h("span.spinner") : icon("send"));
    this.fit();
  }
}
