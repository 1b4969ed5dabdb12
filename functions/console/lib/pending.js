// The card on which a person answers what a run is waiting for.

import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { escaped, exactly, isJson, membersOf, pretty, visible } from "./exact.js";
import { fieldsOf } from "./form.js";
import { icon } from "./icons.js";
import { action, code, notice } from "./parts.js";

const MOST_ROWS = 16;

/** The caller removes it at the run's `pending.answered` event, or when `answered` is called. */
export function pendingCard(run, pending, me, answered) {
  const path = `/v1/runs/${encodeURIComponent(run)}/pending/${encodeURIComponent(pending.id)}`;
  const answer = (body) => api(path, { body }).then(answered);
  if (pending.kind === "approval") return approval(pending, answer, me);
  if (pending.schema) return toolQuestion(pending, answer);
  if (pending.kind === "question") return question(pending, answer);
  const about = h("p.muted", "The program that started this run has to answer this call.");
  return card(
    "clock",
    "Waiting for a client",
    pending.tool,
    details(pending.arguments_text),
    about,
  );
}

/** A unified diff, coloured. */
export function diff(text) {
  const kinds = { "+": "added", "-": "removed", "@": "place" };
  const lines = text.replace(/\n$/, "").split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@"));
  const rows = lines.map((line, n) =>
    h("span", { class: n < start ? "place" : kinds[line[0]] }, visible(`${line}\n`)),
  );
  return h("pre.code.diff", { tabindex: 0 }, rows);
}

function card(iconName, title, tool, ...children) {
  const head = h(".pending-head", icon(iconName), h("strong", title), tool && h("code", tool));
  return h(".pending", { role: "group", "aria-label": title }, head, children);
}

function approval(pending, answer, me) {
  const { tool, arguments_text: given, defaults_text: defaults, preview, operator_only } = pending;
  const placeholder = "Reason (optional, the user sees it)";
  const reason = h("input", { placeholder, "aria-label": "Reason" });
  const refusal = h("div", { hidden: true });
  const button = (kind, label, body) => {
    const onclick = action(async () => {
      refusal.hidden = true;
      try {
        await answer(body());
      } catch (error) {
        fill(refusal, notice("bad", error.message)).hidden = false;
      }
    });
    return h(`button.button${kind}`, { onclick }, label);
  };
  const deny = button("", "Deny", () => ({ approved: false, reason: reason.value }));
  const approve = button(".primary", "Approve", () => {
    const why = JSON.stringify(reason.value);
    return `{"approved": true, "reason": ${why}, "arguments": ${edited() ?? "null"}}`;
  });
  const { editor, edited } = argumentsEditor(given, (isEdited) => {
    approve.textContent = isEdited ? "Approve as edited" : "Approve";
  });
  const shown = preview
    ? [
        /^@@ /m.test(preview) ? diff(preview) : code(visible(preview)),
        h("details", h("summary", "Exact arguments"), details(given, defaults)),
      ]
    : details(given, defaults);
  const controls =
    operator_only && !["operator", "approver"].includes(me.role)
      ? h("p.muted", "Only an operator or an approver can answer this. Ask one to open the run.")
      : [(given !== "{}" || defaults) && editor, refusal, h(".row", reason, deny, approve)];
  return card("shield", "Approval needed", tool, shown, controls);
}

/** `edited()` gives the arguments' text as it was typed, or undefined if it was left alone. */
function argumentsEditor(given, changed) {
  const proposed = escaped(pretty(given));
  const rows = Math.min(proposed.split("\n").length + 1, MOST_ROWS);
  const oninput = () => changed(field.value !== proposed);
  const field = h("textarea", { rows, spellcheck: "false", "aria-label": "Arguments", oninput });
  field.value = proposed;
  const editor = h("details", h("summary", "Edit the arguments"), field);

  function edited() {
    if (field.value === proposed) return undefined;
    if (field.value.trim().startsWith("{") && isJson(field.value)) return field.value;
    throw new Error("These arguments cannot be sent: they are not a JSON object.");
  }

  return { editor, edited };
}

function question({ arguments: { question: text, options } }, answer) {
  const field = h("input", {
    required: true,
    placeholder: "Your answer",
    "aria-label": "Your answer",
  });
  const choices = (Array.isArray(options) ? options : [])
    .map(String)
    .map((option) =>
      h("button.button", { onclick: action(() => answer({ answer: option })) }, option),
    );
  const onsubmit = action(() => answer({ answer: field.value }));
  const form = h("form.row", { onsubmit }, field, h("button.button.primary", "Answer"));
  const offered = choices.length > 0 && h(".row", choices);
  return card("question", "A question for you", null, asking(text), offered, form);
}

const asking = (text) => h("p.verbatim", { dir: "auto" }, visible(`${text ?? ""}`));

function toolQuestion({ server, tool, schema, arguments: { question: text } }, answer) {
  const { rows, values } = fieldsOf(schema);
  const onclick = action(() => answer({ approved: false }));
  const buttons = h(
    ".row",
    h("button.button", { type: "button", onclick }, "Decline"),
    h("button.button.primary", rows.length ? "Answer" : "Go ahead"),
  );
  const onsubmit = action(() => answer({ answer: values() }));
  const form = h("form.pending-form", { onsubmit }, rows, buttons);
  return card("question", `A question from ${server}`, tool, asking(text), form);
}

/** Every argument in full: what is approved must be what was shown. */
function details(given, defaults = "{}") {
  const row = ([name, json], note) => [h("dt", visible(name), note), h("dd", valueOf(json))];
  const rows = [
    ...membersOf(given).map((member) => row(member)),
    ...membersOf(defaults).map((member) => row(member, h("em", " (default)"))),
  ];
  return rows.length ? h("dl.facts", rows) : h("p.muted", "It takes no arguments.");
}

/** A text goes without its quotation marks, unless it could then be taken for another value. */
function valueOf(json) {
  if (/^[{[]/.test(json)) return exactly(json);
  const text = json.startsWith('"') ? JSON.parse(json) : null;
  if (text?.includes("\n")) return code(visible(text));
  const isPlain = text && text === text.trim() && !isJson(text);
  return isPlain ? h("span.verbatim", visible(text)) : h("code.verbatim", visible(json));
}
