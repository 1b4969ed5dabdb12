// Forms that save what they show, with each error beside its field.
//
//   const fields = {
//     name: textField("Name", key.name, { required: true }),
//     "budget.daily": numberField("Dollars a day", key.budget?.daily, { min: 0 }),
//   };
//   form(fields, { verb: "Save", save: (values, changes) => api(path, { body: values }) });

import { fill, h, styles } from "./dom.js";
import { action, dialog, notice } from "./parts.js";

await styles(import.meta.resolve("../styles/form.css"));

const INPUT_TYPES = { email: "email", uri: "url", date: "date", "date-time": "datetime-local" };
let fieldsMade = 0;

/**
 * `fields` are named as the server names them, with a dot for each level. `save(values, changes)`
 * gets the values of all that are shown, and the top-level ones that were changed. An empty field
 * is null. What `save` throws is shown beside the field that it names, or else above the buttons.
 * `layout` replaces the usual column of rows, and `buttons` stand before the one that saves.
 */
export function form(fields, { verb, save, layout, buttons }) {
  const refusal = h("div");
  const rows = layout ?? Object.values(fields).map((field) => field.row);
  const end = h(".row.end", buttons, h("button.button.primary", verb));
  return h("form.form", { novalidate: true, onsubmit: action(submit) }, rows, refusal, end);

  async function submit() {
    fill(refusal);
    const shown = Object.entries(fields).filter(([, field]) => field.isShown);
    const wrong = shown.filter(([, field]) => !field.check());
    if (wrong.length) return wrong[0][1].focus();
    const values = nested(shown.map(([name, field]) => [name, field.value]));
    const changed = shown.filter(([, field]) => field.isChanged).map(([n]) => n.split(".")[0]);
    try {
      await save(values, Object.fromEntries(changed.map((name) => [name, values[name]])));
    } catch (error) {
      if (error.name === "AbortError") return;
      const [, field] = fieldNamed(shown, error.field) ?? [];
      if (!field) return fill(refusal, notice("bad", error.message));
      field.showError(plainly(error, field));
      field.focus();
    }
  }
}

/** A `form` in a dialog. Once `save` has succeeded it closes, and `saved` gets the result. */
export function formDialog(title, fields, { save, saved, buttons, ...options }) {
  const cancel = h("button.button", { type: "button", onclick: () => shown.close() }, "Cancel");
  async function saveAndClose(values, changes) {
    const result = await save(values, changes);
    shown.close();
    saved?.(result);
  }
  const parts = { ...options, save: saveAndClose, buttons: [buttons, cancel] };
  const shown = dialog(title, form(fields, parts));
  return shown;
}

/** For `save` to throw. */
export const fieldError = (field, message) => Object.assign(new Error(message), { field });

/** Two fields side by side. */
export const pair = (...fields) =>
  h(
    ".pair",
    fields.map((field) => field.row),
  );

/** A control with its label, its hint and its error. Hide its `row` to leave it out. */
export class Field {
  #read;
  #start;
  #written;
  #hint = h("p.small.muted");
  #error = h("p.small.field-error", { role: "alert" });

  /** `read()` gives the control's value, or throws. `rule` says its `pattern` in words. */
  constructor(label, control, value, read, { hint, rule } = {}) {
    const id = `field-${++fieldsMade}`;
    Object.assign(this, { control, rule });
    this.#read = read;
    this.#hint.id = `${id}-hint`;
    this.#error.id = `${id}-error`;
    control.id = id;
    control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
    this.row = h(".field", h("label", { for: id }, label), control, this.#error, this.#hint);
    this.row.addEventListener("input", () => this.showError(null));
    this.#start = value ?? null;
    this.#written = this.#state;
    this.showHint(hint);
  }

  get isShown() {
    return !this.row.closest("[hidden]");
  }

  get isChanged() {
    return this.#state !== this.#written;
  }

  /** Untouched, it is exactly what it was given, which a control may have rounded or reworded. */
  get value() {
    return this.isChanged ? this.#read() : this.#start;
  }

  /** Whether it can be saved. If not, it says why. */
  check() {
    const { validity, validationMessage, required } = this.control;
    try {
      if (validity.patternMismatch && this.rule) throw new Error(this.rule);
      if (validationMessage) throw new Error(validationMessage);
      const { value } = this;
      if (required && value === null) throw new Error("Fill in this field.");
      this.showError(null);
      return true;
    } catch (error) {
      this.showError(error.message);
      return false;
    }
  }

  showError(message) {
    this.control.ariaInvalid = message ? "true" : null;
    fill(this.#error, message);
  }

  showHint(...children) {
    fill(this.#hint, children);
  }

  focus() {
    this.row.closest("details")?.toggleAttribute("open", true);
    this.control.focus();
  }

  get #state() {
    return this.control.type === "checkbox" ? this.control.checked : this.control.value;
  }
}

// Each of these takes `hint`, `rule`, and the attributes of its control. `rows` makes it a textarea.

export function textField(label, value, options = {}) {
  const read = (text) => (options.rows ? text : text.trim());
  return typedField(label, value, value, read, options);
}

export function numberField(label, value, options) {
  return typedField(label, value, value, Number, { type: "number", step: "any", ...options });
}

/** Names, with commas between them. One may have spaces, as in `knowledge/Help centre`. */
export function listField(label, value, options) {
  function read(text) {
    // One that it was given with a comma in it stays whole.
    const whole = (value ?? []).filter((name) => name.includes(",") && text.includes(name));
    const others = whole.reduce((rest, name) => rest.replace(name, ""), text);
    return [...whole, ...others.split(",").flatMap((name) => name.trim() || [])];
  }
  const hint = "With commas between them.";
  return typedField(label, value, value?.join(", "), read, { hint, ...options });
}

/** Unix seconds, shown in UTC. */
export function timeField(label, value, options) {
  const text = value == null ? null : new Date(value * 1000).toISOString().slice(0, 16);
  const read = (text) => Date.parse(`${text}Z`) / 1000;
  const attributes = { type: "datetime-local", max: "9999-12-31T23:59", ...options };
  return typedField(label, value, text, read, attributes);
}

export function jsonField(label, value, options) {
  function read(text) {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(`This is not JSON. ${error.message}`);
    }
  }
  const text = value == null ? null : JSON.stringify(value, null, 2);
  return typedField(label, value, text, read, { rows: 4, class: "monospaced", ...options });
}

/** `titles` is by value, with "" for null. A value that it lacks is offered as well. */
export function selectField(label, value, titles, { hint, ...attributes } = {}) {
  const chosen = value ?? Object.keys(titles)[0] ?? "";
  const offered = Object.hasOwn(titles, chosen) ? titles : { ...titles, [chosen]: chosen };
  const options = Object.entries(offered).map(([name, title]) =>
    h("option", { value: name, selected: name === String(chosen) }, title),
  );
  const control = h("select", attributes, options);
  return new Field(label, control, chosen || null, () => control.value || null, { hint });
}

export function checkField(label, value, { hint, ...attributes } = {}) {
  const control = h("input", { type: "checkbox", checked: Boolean(value), ...attributes });
  const field = new Field(label, control, Boolean(value), () => control.checked, { hint });
  field.row.classList.add("check");
  return field;
}

function typedField(label, value, text, read, { hint, rule, ...attributes } = {}) {
  const control = attributes.rows
    ? h("textarea", attributes, text)
    : h("input", { value: text, autocapitalize: "none", autocomplete: "off", ...attributes });
  const readText = () => (control.value.trim() ? read(control.value) : null);
  return new Field(label, control, value, readText, { hint, rule });
}

function nested(entries) {
  const values = {};
  for (const [name, value] of entries) {
    const path = name.split(".");
    const last = path.pop();
    let parent = values;
    for (const step of path) parent = parent[step] ??= {};
    parent[last] = value;
  }
  return values;
}

/** The server may name a part of a field, as in `models[2]`, or a group of them, as in `budget`. */
function fieldNamed(entries, path) {
  if (!path) return undefined;
  const isWithin = (inner, outer) => `${inner.replaceAll("[", ".")}.`.startsWith(`${outer}.`);
  return entries.find(([name]) => isWithin(path, name) || isWithin(name, path));
}

/** "name: String should have…" becomes "Should have…", as it stands beside that field. */
function plainly({ message, field: path }, field) {
  if (field.rule && message.includes("should match pattern")) return field.rule;
  const prefix = `${path}: `;
  const said = message.startsWith(prefix) ? message.slice(prefix.length) : message;
  const words = said
    .replace(/^(String|List|Value) should/, "should")
    .replace(/^(is|has|was) /, "it $1 ")
    .replace(" after validation", "");
  const sentence = words[0].toUpperCase() + words.slice(1);
  const whole = /[.?]$/.test(sentence) ? sentence : `${sentence}.`;
  // Within JSON, the place is part of the answer.
  const isDeep = field.control.classList.contains("monospaced") && path.includes(".");
  return isDeep ? `At ${path}: ${whole}` : whole;
}

/** Controls for the flat JSON Schema of a question. `values()` leaves out the empty ones. */
export function fieldsOf(schema) {
  const fields = Object.entries(schema.properties ?? {}).map(([name, field]) => {
    const required = Array.isArray(schema.required) && schema.required.includes(name);
    const { control, read } = controlFor(field, required);
    const about = field.description && h("span.small.muted", String(field.description));
    return { name, read, row: h("label", String(field.title ?? name), control, about) };
  });
  const values = () => fields.map(({ name, read }) => [name, read()]);
  return {
    rows: fields.map(({ row }) => row),
    values: () => Object.fromEntries(values().filter(([, value]) => value !== undefined)),
  };
}

function controlFor(field, required) {
  const choices = choicesOf(field.type === "array" ? (field.items ?? {}) : field);
  return choices.length ? chooser(field, choices, required) : input(field, required);
}

/** Pairs of a value and its label. */
function choicesOf(field) {
  if (field.type === "boolean") return [true, false].map((yes) => [yes, yes ? "Yes" : "No"]);
  if (field.enum) return field.enum.map((value, n) => [value, field.enumNames?.[n] ?? value]);
  const titled = (field.oneOf ?? field.anyOf ?? []).filter((one) => "const" in one);
  return titled.map((one) => [one.const, one.title ?? one.const]);
}

function chooser(field, choices, required) {
  const multiple = field.type === "array";
  const preset = [field.default].flat();
  const options = choices.map(([value, label]) =>
    h("option", { selected: preset.includes(value) }, String(label)),
  );
  const blank = !multiple && h("option", { value: "" });
  const control = h("select", { required, multiple }, blank, options);
  const chosen = () => choices.filter((_, n) => options[n].selected).map(([value]) => value);
  return { control, read: () => (multiple && chosen().length ? chosen() : chosen()[0]) };
}

function input(field, required) {
  const isNumber = ["number", "integer"].includes(field.type);
  const control = h("input", {
    required,
    type: isNumber ? "number" : (INPUT_TYPES[field.format] ?? "text"),
    step: field.type === "number" ? "any" : null,
    min: field.minimum,
    max: field.maximum,
    value: field.default,
  });
  const read = () => {
    const { value } = control;
    if (!value) return undefined;
    // A long whole number would be rounded.
    if (isNumber && /^-?[1-9]\d{15,}$/.test(value)) return JSON.rawJSON(value);
    if (isNumber) return Number(value);
    if (field.type === "array") return value.split(",").map((item) => item.trim());
    return field.format === "date-time" ? new Date(value).toISOString() : value;
  };
  return { control, read };
}
