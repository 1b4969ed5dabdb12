// Every node is built here. A string always becomes text, so nothing can inject markup.

/**
 * `h("a.button.primary", {href, onclick}, "Open")`. The attributes may be left out, and `style`
 * is an object. Children may be nested lists; null, undefined and false are skipped.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

/** As `h`, for SVG elements. */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Replaces an element's children, which are given as to `h`. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") element.append(child);
  }
  return element;
}

/** Resolves once a page's own stylesheet applies: `await styles(import.meta.resolve("./x.css"))`. */
export function styles(href) {
  return new Promise((onload, onerror) => {
    document.head.append(h("link", { rel: "stylesheet", href, onload, onerror }));
  });
}

/** The address, if following it can run nothing. */
export function safeUrl(text) {
  return /^(https?:\/\/|mailto:)/i.test(text) && URL.canParse(text) ? new URL(text).href : null;
}

/** A link out of the console, or only its text if the address is not safe. */
export function externalLink(address, ...children) {
  const href = safeUrl(address);
  const attributes = { href, target: "_blank", rel: "noopener noreferrer" };
  return href ? h("a", attributes, children) : h("span", children);
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) set(element, name, value);
  if (classes.length) element.classList.add(...classes);
  return fill(element, rest);
}

function set(element, name, value) {
  if (value == null) return;
  if (name.startsWith("on")) {
    element.addEventListener(name.slice(2), value);
  } else if (name === "style") {
    // The content security policy refuses the attribute.
    for (const [property, to] of Object.entries(value)) element.style.setProperty(property, to);
  } else if (typeof value === "boolean" && !name.startsWith("aria-")) {
    element.toggleAttribute(name, value);
  } else {
    element.setAttribute(name, value);
  }
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
