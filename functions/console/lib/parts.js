// Pieces that every page shares. Their looks are in styles/parts.css.

import { fill, h } from "./dom.js";
import { ago, dateTime } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const COPIED_MS = 1500;
const TONES = {
  good: ["completed", "ok"],
  bad: ["failed", "error", "timed_out"],
  warn: ["waiting", "unknown"],
  accent: ["running"],
};

/** A page's frame. Add its content to what this returns. */
export function page(title, about, ...actions) {
  const heading = h("div", h("h1", title), about && h("p.muted", about));
  return h(".page", h("header.page-head", heading, h(".row", actions)));
}

export const backLink = (href, label) => h("a.back", { href }, icon("back"), label);

/** `hint` says what to do next. */
export function empty(iconName, title, hint, ...actions) {
  const words = [h("p.state-title", title), h("p.muted", hint)];
  return h(".state", icon(iconName), words, actions.length > 0 && h(".row", actions));
}

/** For an empty page, since what its reader is after may be in another tenant. */
export const onlyTenant = (me) => `You see only the tenant “${me.tenant}”.`;

/** In place of a page whose `thing` was not found. `words` label the link to its list. */
export function noSuch(thing, me, href, words) {
  const hint = `It may have been deleted. ${onlyTenant(me)}`;
  return empty("search", `There is no such ${thing}`, hint, h("a.button", { href }, words));
}

export function loading(label = "Loading…") {
  return h(".state.loading", { role: "status" }, h("span.spinner"), h("p.muted", label));
}

export function failed(error, retry) {
  const again = h("button.button", { type: "button", onclick: retry }, "Try again");
  const state = empty("alert", "This could not be loaded", error.message, again);
  state.setAttribute("role", "alert");
  return state;
}

const latestLoads = new WeakMap();

/** Fills `element` with what `make` resolves to: loading until then, or failed with a retry. */
export async function load(element, make) {
  const mine = Symbol();
  latestLoads.set(element, mine);
  const key = focusedKey(element);
  fill(element, loading());
  let content;
  try {
    content = await make();
  } catch (error) {
    if (error.name === "AbortError") return;
    content = failed(error, () => load(element, make));
  }
  if (latestLoads.get(element) !== mine) return;
  fill(element, content);
  if (document.activeElement === document.body) focusKey(element, key);
}

/** Fills `element` anew. The keyboard stays on the control that has the same `data-key`. */
export function refill(element, ...children) {
  const key = focusedKey(element);
  focusKey(fill(element, children), key);
}

function focusedKey(element) {
  return element.contains(document.activeElement) && document.activeElement.dataset.key;
}

function focusKey(element, key) {
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** The tone is `good`, `bad`, `warn` or `accent`. A run's or step's status has its own. */
export function badge(text, tone = Object.keys(TONES).find((t) => TONES[t].includes(text))) {
  return h("span.badge", { class: tone }, text.replaceAll("_", " "));
}

export function notice(tone, ...children) {
  const role = tone === "bad" ? "alert" : null;
  return h(".notice", { class: tone, role }, icon("alert"), h("div", children));
}

export function time(at) {
  const datetime = at == null ? null : new Date(at * 1000).toISOString();
  return h("time", { datetime, title: dateTime(at) }, ago(at));
}

/** Each column is `{title, cell(row), numeric?, wide?}`. A `wide` one is left out on a phone. */
export function table(label, columns, rows) {
  const kind = ({ numeric, wide }) =>
    [numeric && "numeric", wide && "wide"].filter(Boolean).join(" ");
  const head = columns.map((c) => h("th", { scope: "col", class: kind(c) }, c.title));
  const body = rows.map((row) =>
    h(
      "tr",
      columns.map((c) => h("td", { class: kind(c) }, c.cell(row))),
    ),
  );
  const frame = { role: "group", "aria-label": label, tabindex: 0 };
  return h(".table", frame, h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Text as it is. It scrolls, so the keyboard can reach it. */
export const code = (text) => h("pre.code", { tabindex: 0 }, text);

export function iconButton(iconName, label, onclick) {
  const attributes = { type: "button", "aria-label": label, title: label, onclick };
  return h("button.icon-button", attributes, icon(iconName));
}

/** `text` is a function, as what is copied may still be growing. */
export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      return toast("The browser refused to copy. Select the text and copy it yourself.");
    }
    fill(button, icon("check"));
    setTimeout(() => fill(button, icon("copy")), COPIED_MS);
  });
  return button;
}

/** A click handler that runs `work` once at a time, and shows its failure. */
export function action(work) {
  return async (event) => {
    const control = event.currentTarget;
    event.preventDefault();
    if (control.ariaBusy) return;
    control.ariaBusy = "true"; // Not `disabled`, which would drop the keyboard's focus.
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") toast(error.message);
    } finally {
      control.ariaBusy = null;
    }
  };
}

export function toast(message) {
  const shown = h(".toast", { role: "alert" }, message);
  document.querySelector(".toast")?.remove();
  (document.querySelector("dialog[open]") ?? document.body).append(shown);
  setTimeout(() => shown.remove(), TOAST_MS);
}

/** An open modal dialog, which removes itself when closed. */
export function dialog(title, ...children) {
  const shown = h("dialog", { "aria-label": title, onclose: () => shown.remove() });
  document.body.append(fill(shown, h("h2", title), children));
  shown.showModal();
  return shown;
}

/** Whether the person wants something done that cannot be undone, or that costs money. */
export function confirm(title, consequence, verb, tone = ".danger") {
  const button = (kind, label, answer) =>
    h(`button.button${kind}`, { onclick: () => shown.close(answer) }, label);
  const buttons = h(".row.end", button("", "Cancel", ""), button(tone, verb, "yes"));
  const shown = dialog(title, h("p.muted", consequence), buttons);
  return new Promise((resolve) => {
    shown.addEventListener("close", () => resolve(shown.returnValue === "yes"));
  });
}
