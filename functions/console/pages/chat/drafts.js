// What has been written and not sent, for each chat. Signing out forgets it all.

import { forget, recall, remember } from "../../lib/remembered.js";

const filesBySignIn = new WeakMap(); // A browser cannot store them, so they last until a reload.

export class Draft {
  #prefix;
  #name;
  #files;

  /** `chat` is undefined for a new one. */
  constructor(me, chat) {
    if (!filesBySignIn.has(me)) filesBySignIn.set(me, new Map());
    this.#files = filesBySignIn.get(me);
    this.#prefix = `draft.${JSON.stringify([me.tenant, me.owners[0]])}.`;
    this.#name = this.#prefix + (chat ?? "");
  }

  /** `lost` names the files that did not outlast a reload. */
  read() {
    const { text = "", names = [] } = JSON.parse(recall(this.#name)) ?? {};
    const files = this.#files.get(this.#name);
    return { text, files: files ?? [], lost: files ? [] : names };
  }

  write(text, files) {
    this.#files.set(this.#name, files);
    const names = files.map((file) => file.name);
    if (text || names.length) remember(this.#name, JSON.stringify({ text, names }));
    else forget(this.#name);
  }

  /** A new chat has been given its id. */
  moveTo(chat) {
    const { text, files } = this.read();
    this.write("", []);
    this.#name = this.#prefix + chat;
    this.write(text, files);
  }
}
