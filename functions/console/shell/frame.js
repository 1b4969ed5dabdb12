// The sidebar and the place for a page. On a phone the sidebar is a drawer.

import { url } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { action, iconButton } from "../lib/parts.js";
import { signOut } from "./sign-in.js";
import { themeSwitch } from "./theme.js";

/** `mayLeave()` resolves to false if the person wants to stay with their unsaved edits. */
export function frame(me, pages, { restart, mayLeave, signal }) {
  const links = new Map(pages.map((page) => [page.name, linkTo(page)]));
  const waiting = h("span.waiting-count", { hidden: true });
  links.get("approvals").append(waiting);
  const groups = [...Map.groupBy(pages, (page) => page.group)].map(([title, some]) => {
    const items = some.map(({ name }) => links.get(name));
    const heading = h("p.group-title", { "aria-hidden": true }, title);
    return title ? h(".nav-group", { role: "group", "aria-label": title }, heading, items) : items;
  });
  const brand = () =>
    h(".brand", h("img", { src: url("/console/logo.svg"), alt: "" }), h("span", me.title));
  const leave = action(async () => {
    if (!((await mayLeave()) && (await signOut(me)))) return;
    history.replaceState(null, "", "#/"); // The next person has other threads.
    restart();
  });
  const side = h(".side");
  const close = iconButton("close", "Close the menu", () => setDrawer(false));
  const sidebar = h(
    "aside.sidebar",
    { onclick: (event) => event.target.closest("a") && setDrawer(false) },
    h(".sidebar-head", brand(), close),
    h("nav", { "aria-label": "Pages" }, groups),
    side,
    h(".row.between", themeSwitch(), me.sign_in && iconButton("sign-out", "Sign out", leave)),
  );
  const menu = iconButton("menu", "Menu", () => setDrawer(true));
  menu.ariaExpanded = "false";
  const topbar = h("header.topbar", menu, brand());
  const main = h("main", { tabindex: -1 });
  // Following the link would replace the page's address.
  const onclick = action(() => main.focus());
  const skip = h("a.button.skip", { href: "#", onclick }, "Skip to content");
  const element = h(
    ".frame",
    { onkeydown: (event) => event.key === "Escape" && setDrawer(false) },
    skip,
    topbar,
    sidebar,
    h(".scrim", { onclick: () => setDrawer(false) }),
    main,
  );
  // A phone that is turned on its side has no drawer, and its page must not stay inert.
  matchMedia("(max-width: 760px)").addEventListener("change", () => setDrawer(false), { signal });

  function setDrawer(isOpen) {
    if (element.classList.contains("drawer-open") === isOpen) return;
    element.classList.toggle("drawer-open", isOpen);
    main.inert = topbar.inert = skip.inert = isOpen;
    menu.ariaExpanded = String(isOpen);
    const current = sidebar.querySelector("nav [aria-current]") ?? close;
    (isOpen ? current : menu).focus();
  }

  function mark(name) {
    for (const [page, link] of links) link.ariaCurrent = page === name ? "page" : null;
  }

  function showWaiting(number) {
    waiting.hidden = !number;
    fill(waiting, number > 0 && [count(number), h("span.unseen", " waiting")]);
    menu.classList.toggle("has-news", number > 0);
    menu.ariaDescription = number > 0 ? `${count(number)} waiting in Approvals` : null;
  }

  return { element, main, side, mark, showWaiting };
}

function linkTo({ name, title }) {
  const picture = icon(name === "approvals" ? "shield" : name);
  return h("a.item", { href: `#/${name}` }, picture, title);
}
