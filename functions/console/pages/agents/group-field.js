// Several controls that make one value, with all that lib/form.js asks of a field.

import { fill, h } from "../../lib/dom.js";

export class GroupField {
  #read;
  #error = h("p.small.field-error", { role: "alert" });
  isShown = true;

  constructor(label, read, ...children) {
    this.#read = read;
    const attributes = { tabindex: -1, onchange: () => this.showError(null) };
    this.row = h("fieldset.field", attributes, h("legend", label), this.#error, children);
    this.control = this.row;
  }

  get value() {
    return this.#read();
  }

  /** Another value that the same controls make. */
  also(read) {
    return Object.assign(new GroupField(null, read), {
      showError: (message) => this.showError(message),
      focus: () => this.focus(),
    });
  }

  check() {
    this.showError(null);
    return true;
  }

  showError(message) {
    fill(this.#error, message);
  }

  focus() {
    this.row.focus();
  }
}
