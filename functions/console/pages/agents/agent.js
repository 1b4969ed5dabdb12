// One agent: its settings beside a chat with it, and its versions.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { tabs } from "../../lib/figures.js";
import {
  action,
  backLink,
  confirm,
  empty,
  load,
  noSuch,
  notice,
  toast,
} from "../../lib/parts.js";
import { Editor } from "./editor.js";
import { readOnly } from "./read-only.js";
import { BLANK, NEW, addressOf, canCopy, copyOf, pathOf, titleOf } from "./settings.js";
import { noTrialYet, trial } from "./trial.js";
import { showVersions } from "./versions.js";

const TABS = { settings: "Settings", versions: "Versions" };
const DELETING =
  "Its versions, runs, chats, memories, workspaces, schedules and evaluations are deleted for " +
  "good, for every user. Runs under way are stopped. Its knowledge bases stay.";

export function agentPage(main, id, tab, context) {
  const { me, signal } = context;
  const current = tab === "versions" ? tab : "settings";

  return load(main, async () => {
    const agent = await find(id, signal);
    if (!agent) return noSuchAgent(me);
    const address = addressOf(agent.id);
    const title = h("h1");
    const idShown = h("code.muted", agent.id);
    const head = heading(title, idShown, buttonsFor(agent, context));
    const places = { settings: address, versions: `${address}/versions` };
    const links = h("div", { hidden: !agent.version });

    /** The chat is still there after a look at the versions. */
    function showTabs(chat) {
      const search = chat ? `?${new URLSearchParams({ chat })}` : "";
      const placeOf = (name) => places[name] + search;
      fill(links, tabs("Agent", TABS, current, placeOf));
    }

    function name(saved) {
      fill(title, titleOf(saved));
      idShown.hidden = titleOf(saved) === saved.id;
      document.title = `${titleOf(saved)} · ${me.title}`;
    }

    name(agent);
    showTabs(context.query.get("chat"));
    if (current === "versions") {
      const body = h("div");
      showVersions(body, agent.id, signal);
      return h(".page.agent", head, links, body);
    }
    const chat = await trial(agent, context, showTabs);
    // On a narrow screen the chat is below the settings.
    head.lastChild.prepend(h("button.button.small.to-trial", { onclick: chat.focus }, "Try it"));
    if (agent.source !== "api") return beside([head, links, readOnly(agent, me)], chat.element);
    const editor = await Editor.of(agent, context);
    editor.addEventListener("saved", ({ detail: saved }) => name(saved));
    editor.addEventListener("state", () => chat.showUnsaved(editor.hasEdits));
    context.guardEdits(() => editor.hasEdits);
    return beside([head, links, editor.element], chat.element);
  });
}

export function newAgentPage(main, context) {
  const { me, query, signal } = context;
  return load(main, async () => {
    const source = query.get("copy");
    const original = source && (await find(source, signal));
    if (source && !original) return noSuchAgent(me);
    if (original && !canCopy(original, me)) {
      const back = h("a.button", { href: addressOf(source) }, "Back to the agent");
      return empty("agents", "This agent cannot be copied", "Its code is on the server.", back);
    }
    const { copy, leftOut } = original ? copyOf(original) : { copy: BLANK, leftOut: [] };
    const editor = await Editor.of(copy, context, original?.id);
    context.guardEdits(() => editor.hasEdits);
    editor.addEventListener("saved", ({ detail: saved }) => {
      context.guardEdits(() => false);
      location.replace(addressOf(saved.id));
    });
    const about = original && h("span.muted", `A copy of ${titleOf(original)}`);
    const lacking = leftOut.length > 0 && notice("warn", `Not copied: its ${leftOut.join(", ")}.`);
    return beside([heading(h("h1", "New agent"), about), lacking, editor.element], noTrialYet());
  });
}

function find(id, signal) {
  return api(pathOf(id), { signal }).catch((error) => {
    if (error.status !== 404) throw error;
  });
}

function noSuchAgent(me) {
  return noSuch("agent", me, "#/agents", "All agents");
}

function heading(title, about, buttons) {
  const words = h(".run-head", backLink("#/agents", "Agents"), h(".row", title, about));
  return h("header.page-head", words, h(".row", buttons));
}

const beside = (settings, chat) => h(".studio", h(".page.agent", settings), chat);

function buttonsFor(agent, { me, guardEdits }) {
  const runs = `#/runs?${new URLSearchParams({ entity: agent.id })}`;
  const copy = `${addressOf(NEW)}?${new URLSearchParams({ copy: agent.id })}`;
  const onclick = action(async () => {
    const title = document.querySelector(".agent h1").textContent; // It may have been renamed.
    const which = title === agent.id ? title : `${title} (${agent.id})`; // Two may have one name.
    if (!(await confirm(`Delete ${which}?`, DELETING, "Delete"))) return;
    await api(pathOf(agent.id), { method: "DELETE" });
    guardEdits(() => false);
    location.replace("#/agents");
    toast(`Deleted ${title}.`);
  });
  return [
    h("a.button.small", { href: runs }, "View runs"),
    canCopy(agent, me) && h("a.button.small", { href: copy }, "Copy"),
    agent.source === "api" && h("button.button.small", { onclick }, "Delete"),
  ];
}
