// `#/memory/<tab>/<namespace>/<user>`, and after it what Browse keeps in the address.

import { h, styles } from "../../lib/dom.js";
import { choice, tabs } from "../../lib/figures.js";
import { empty, load, page, refill } from "../../lib/parts.js";
import { browse } from "./browse.js";
import { describe, namespaceOf } from "./namespace.js";
import { vitals } from "./vitals.js";

await styles(import.meta.resolve("./memory.css"));

const TABS = { browse: "Browse", vitals: "Vitals" };

export function render(main, { args: [tab, name = "", user = ""], query, signal, me }) {
  if (!Object.hasOwn(TABS, tab)) tab = "browse";
  const placeOf = (tab) => `#/memory/${[tab, name, user].map(encodeURIComponent).join("/")}`;
  const address = () => (query.size ? `${placeOf(tab)}?${query}` : placeOf(tab));
  let showing = new AbortController();

  function show() {
    showing.abort();
    showing = new AbortController();
    const until = AbortSignal.any([signal, showing.signal]);
    return load(body, () => open(until));
  }

  function go(toName, toUser) {
    if (signal.aborted) return; // The field also changes as its page is left.
    [name, user] = [toName, toUser];
    query.delete("memory");
    history.pushState(null, "", address());
    show();
  }

  async function open(until) {
    const memory = namespaceOf(name, user, until);
    const stats = await memory.read("stats");
    if (!name) {
      // The default one is often unused, as each agent has its own.
      const other = stats.namespaces.find((each) => each !== stats.namespace);
      name = !stats.memory_count && other ? other : stats.namespace;
      history.replaceState(null, "", address());
      return open(until);
    }
    memory.description = describe(stats, user || me.user_id);
    const names = [name, ...stats.namespaces].sort().map((each) => [each, each]);
    const select = choice("Namespace", Object.fromEntries(names), name, (to) => go(to, user));
    select.dataset.key = "namespace";
    refill(picker, select);
    if (!stats.memory_count) return nothing(memory, stats, me);
    return [
      tabs("Memory", TABS, tab, placeOf),
      tab === "vitals" ? await vitals(memory, stats, show) : browse(memory, query),
    ];
  }

  const whose = h("input", {
    "aria-label": "User",
    placeholder: "User (none)",
    value: user,
    autocapitalize: "none",
    onchange: () => go(name, whose.value.trim()),
  });
  const picker = h("div");
  const body = h(".stack.roomy");
  const about = "What Cortex has been told, and how it finds it again.";
  main.append(page("Memory", about, picker, !me.user_id && whose));
  main.firstChild.append(body);
  return show();
}

function nothing(memory, { namespace, namespaces }, me) {
  const others = namespaces.filter((each) => each !== namespace);
  const hints = [
    `The namespace ${memory.description} is empty.`,
    others.length
      ? `There is also: ${others.join(", ")}.`
      : "Talk to an agent that has useMemory, or send text to POST /api/observe.",
    !me.user_id && "Each user has memories of their own: name one above.",
  ];
  return empty("memory", "Nothing is remembered here", hints.filter(Boolean).join(" "));
}
