// A chat with the saved agent, beside its settings.

import { api } from "../../lib/api.js";
import { fill, h, styles } from "../../lib/dom.js";
import { action, empty, notice } from "../../lib/parts.js";
import { Composer } from "../chat/composer.js";
import { Conversation } from "../chat/conversation.js";
import { Draft } from "../chat/drafts.js";
import { addressOf } from "./settings.js";

await styles(import.meta.resolve("../chat/chat.css"));

const UNSAVED = "This chat is with the saved agent. Save to try your edits.";

export function noTrialYet() {
  const hint = "Once it is made, you can chat with it here.";
  return panel(null, empty("chat", "Make the agent first", hint));
}

/** Its thread is `chat` in the address. `onThread` gets the id of each new one, or null. */
export async function trial(agent, { me, query, signal }, onThread) {
  const picker = { target: () => ({ entity: agent.id }) };
  const unsaved = h(".trial-unsaved", { hidden: true }, notice(null, UNSAVED));
  const onclick = action(async () => {
    history.replaceState(null, "", addressOf(agent.id));
    onThread(null);
    await show(null);
    composer.focus();
  });
  const body = h(".trial-body");
  let composer;
  let showing = new AbortController();

  async function show(thread) {
    showing.abort();
    showing = new AbortController();
    const until = AbortSignal.any([signal, showing.signal]);
    const conversation = new Conversation(thread, { me, signal: until, picker, isOwn: true });
    const hint = !thread && empty("chat", "Try it", "Each message uses the latest saved version.");
    const chat = h(".trial-chat", h(".trial-turns", hint, conversation.element));
    const draft = new Draft(me, thread?.id ?? `agent ${agent.id}`);
    composer = new Composer(conversation, picker, chat, draft);
    chat.append(h(".trial-foot", unsaved, composer.element));
    conversation.addEventListener("begun", () => {
      hint.remove();
      draft.moveTo(conversation.id);
      history.replaceState(null, "", `${addressOf(agent.id)}?chat=${conversation.id}`);
      onThread(conversation.id);
    });
    fill(body, chat);
    new ResizeObserver(() => composer.fit()).observe(chat);
    if (thread) await conversation.load();
  }

  await show(await ownThread(query.get("chat"), me, signal));
  const element = panel(h("button.button.small", { onclick }, "New chat"), body);
  return {
    element,
    focus: () => composer.focus(),
    showUnsaved: (hasEdits) => (unsaved.hidden = !hasEdits),
  };
}

function panel(button, body) {
  const head = h(".row.between.trial-head", h("h2", "Chat"), button);
  return h("section.trial", { "aria-label": "Chat with this agent" }, head, body);
}

/** Someone who was sent the address gets a chat of their own. */
async function ownThread(id, me, signal) {
  if (!id) return null;
  const thread = await api(`/v1/threads/${encodeURIComponent(id)}`, { signal }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  return thread && me.owners.includes(thread.owner) ? thread : null;
}
