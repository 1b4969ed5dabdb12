// Finds out who is here, then shows the sign-in form or the page that the address names.

import { api, connection } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { confirm, empty, failed, loading } from "../lib/parts.js";
import { frame } from "./frame.js";
import { offlineBanner } from "./offline.js";
import { pagesFor } from "./pages.js";
import { signIn } from "./sign-in.js";
import { followWaiting } from "./waiting.js";

const UNSAVED = "Your edits on this page have not been saved, and will be lost.";

const root = h(".root");
let session = new AbortController();

async function start() {
  session.abort();
  const { signal } = (session = new AbortController());
  fill(root, h("main", loading()));
  try {
    const me = await api("/api/config", { signal });
    document.title = me.title;
    if (me.signed_in) enter(me, signal);
    else fill(root, signIn(me, start)).querySelector("input")?.focus();
  } catch (error) {
    if (!signal.aborted) fill(root, h("main", failed(error, start)));
  }
}

function enter(me, signal) {
  const pages = pagesFor(me.role);
  const shell = frame(me, pages, { restart: start, mayLeave, signal });
  let visit = new AbortController();
  let hasEdits = () => false;
  let shownPage = null;

  async function mayLeave() {
    return !hasEdits() || confirm("Leave without saving?", UNSAVED, "Leave");
  }

  function leave() {
    visit.abort();
    hasEdits = () => false;
    // Back, or the end of a sign-in, can come while one is open.
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  }

  async function navigate({ oldURL, newURL }) {
    if (hasEdits()) {
      // The address has changed already, so it is put back while the person decides.
      history.pushState(null, "", oldURL);
      if (!(await mayLeave())) return;
      history.replaceState(null, "", newURL);
    }
    route();
  }

  function route() {
    leave();
    const { signal } = (visit = new AbortController());
    const [, path, search] = /^#?\/?([^?]*)(.*)/.exec(location.hash);
    const [given, ...args] = path.split("/");
    const name = given || pages[0].name;
    const isFirst = shownPage === null;
    const tab = shownPage === name && document.activeElement.closest(".tabs a");
    shownPage = name;
    // So that the keyboard and a screen reader go on from the new page, not from the sidebar.
    if (!isFirst) shell.main.focus();
    open(shell, pages, name, args, {
      me,
      signal,
      query: new URLSearchParams(search),
      showWaiting: shell.showWaiting,
      guardEdits: (test) => !signal.aborted && (hasEdits = test),
    });
    if (tab) keepOnTab(shell.main, signal);
  }

  fill(root, shell.element);
  addEventListener("hashchange", navigate, { signal });
  addEventListener("beforeunload", (event) => hasEdits() && event.preventDefault(), { signal });
  connection.addEventListener("signed-out", checkSignIn, { signal });
  signal.addEventListener("abort", leave);
  route();
  followWaiting(shell.showWaiting, signal);
}

/** Choosing a tab draws its page afresh. The keyboard stays among the tabs, once they are there. */
function keepOnTab(main, signal) {
  const observer = new MutationObserver(() => {
    const tab = main.querySelector(".tabs [aria-current]");
    if (!tab) return;
    observer.disconnect();
    if (document.activeElement === main) tab.focus();
  });
  observer.observe(main, { childList: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
}

/** A 401 may also be a provider's or a proxy's, and starting afresh would then never end. */
async function checkSignIn() {
  const me = await api("/api/config", { signal: session.signal }).catch(() => null);
  if (me && !me.signed_in) start();
}

async function open(shell, pages, name, args, context) {
  const { me, signal } = context;
  // Each visit has elements of its own, so a slow page cannot draw over the next one.
  const main = h(".view", loading());
  const side = h("div");
  fill(shell.main, main);
  fill(shell.side, side);
  shell.mark(name);
  const page = pages.find((each) => each.name === name);
  document.title = `${page?.title ?? "No such page"} · ${me.title}`;
  if (!page) {
    const home = h("a.button", { href: `#/${pages[0].name}` }, `Go to ${pages[0].title}`);
    return fill(main, empty("search", "There is no such page", "Check the address.", home));
  }
  try {
    const { render } = await import(`../pages/${name}/index.js`).catch((cause) => {
      throw new Error("Check your connection and that the server is running.", { cause });
    });
    signal.throwIfAborted();
    await render(fill(main), { ...context, args: args.map(decodeURIComponent), side });
  } catch (error) {
    // A browser remembers that a module failed to load, until the page is reloaded.
    if (!signal.aborted)
      fill(
        main,
        failed(error, () => location.reload()),
      );
  }
}

// Leaving a page aborts its requests, which is no failure.
addEventListener("unhandledrejection", (event) => {
  if (event.reason?.name === "AbortError") event.preventDefault();
});
document.body.append(offlineBanner(), root);
start();
