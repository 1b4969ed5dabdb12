// The Chat page: one thread, with the list of the others in the sidebar.

import { api } from "../../lib/api.js";
import { fill, h, styles } from "../../lib/dom.js";
import { formDialog, textField } from "../../lib/form.js";
import { action, confirm, empty, iconButton, load, notice } from "../../lib/parts.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Draft } from "./drafts.js";
import { exportChat } from "./export.js";
import { historyOf } from "./history.js";
import { loadPicker } from "./picker.js";
import { listenForShortcuts, showShortcuts } from "./shortcuts.js";

await styles(import.meta.resolve("./chat.css"));
await styles(import.meta.resolve("./actions.css"));

export async function render(main, { args: [id], signal, me, side }) {
  const list = historyOf(me);
  list.showIn(side, id);
  let composer;
  const shortcuts = {
    newChat: () => (location.hash = "#/chat"),
    search: () => list.focusSearch(),
    write: () => composer?.focus(),
  };
  listenForShortcuts(shortcuts, signal);

  async function build() {
    const [thread, picker] = await Promise.all([
      id ? api(pathOf(id), { signal }).catch(unlessMissing) : null,
      loadPicker(me, signal),
    ]);
    if (id && !thread) return missingChat();
    if (!picker) {
      const hint = "Ask this server's operator to add cortex-agent to its models.";
      return empty("key", "This key may use no agent", hint);
    }

    const isOwn = !thread || me.owners.includes(thread.owner);
    const conversation = new Conversation(thread, { me, signal, picker, isOwn });
    const head = h("header.chat-head");
    const page = h(".chat", head, conversation.element);
    const draft = new Draft(me, id);
    composer = new Composer(conversation, picker, page, draft);
    const about = `This is ${thread?.owner}'s chat. Only they can add to it.`;
    const foot = isOwn ? composer.element : notice(null, about);
    page.append(h(".chat-foot", foot, !thread && starters(composer)));

    function name(title) {
      document.title = `${title} · ${me.title}`;
      page.classList.remove("new");
      heading.textContent = heading.title = title;
      if (!heading.parentNode) fill(head, heading, buttons);
    }

    const heading = h("h1.clipped");
    const path = pathOf(conversation.id);
    const renamed = ({ title }) => {
      name(title);
      list.refresh(conversation.id);
    };
    const save = action(() => exportChat(path, heading.textContent));
    const remove = action(() => deleteChat(path, heading.textContent, draft));
    const buttons = h(
      ".row",
      isOwn && iconButton("edit", "Rename chat", () => rename(path, heading.textContent, renamed)),
      iconButton("download", "Export as Markdown", save),
      isOwn && iconButton("trash", "Delete chat", remove),
    );

    conversation.addEventListener("begun", ({ detail: title }) => {
      // Without a `hashchange`, which would draw the page afresh.
      history.replaceState(null, "", `#/chat/${conversation.id}`);
      draft.moveTo(conversation.id);
      name(title);
    });
    conversation.addEventListener("sent", () => list.refresh(conversation.id));
    conversation.addEventListener("looked", ({ detail: latest }) => {
      if (latest.title && latest.title !== heading.textContent) renamed(latest);
    });
    conversation.addEventListener("deleted", () => {
      page.replaceWith(missingChat());
      list.refresh();
    });
    if (thread) {
      name(thread.title || "Untitled");
      picker.choose(thread);
      await conversation.load();
    } else {
      page.classList.add("new");
      fill(head, h("h1", "What are we working on?"), picker.about);
    }
    return page;
  }

  await load(main, build);
  composer?.fit();
  composer?.focusUnlessTouch();
}

const pathOf = (id) => `/v1/threads/${encodeURIComponent(id)}`;

function missingChat() {
  const again = h("a.button", { href: "#/chat" }, "New chat");
  return empty("chat", "There is no such chat", "It may have been deleted.", again);
}

function starters(composer) {
  const question = "What can you help me with?";
  const starter = (kind, label, onclick) => h(`button.button.small${kind}`, { onclick }, label);
  return h(
    ".row.starters",
    starter("", question, () => composer.suggest(question)),
    starter("", "Ask about a file", () => composer.chooseFiles()),
    starter(".for-keyboards", "Keyboard shortcuts", showShortcuts),
  );
}

function rename(path, current, renamed) {
  const title = textField("Title", current, { required: true, maxlength: 200 });
  const save = async (body) => renamed(await api(path, { method: "PATCH", body }));
  formDialog("Rename chat", { title }, { verb: "Save", save });
  title.control.select();
}

function unlessMissing(error) {
  if (error.code !== "thread_not_found") throw error;
}

async function deleteChat(path, title, draft) {
  const consequence =
    `“${title}” is deleted for good, with its messages, runs and files, ` +
    "and what the agent remembered from it.";
  if (!(await confirm("Delete this chat?", consequence, "Delete"))) return;
  await api(path, { method: "DELETE" });
  draft.write("", []);
  location.hash = "#/chat";
}
