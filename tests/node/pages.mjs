// Chat pages on the official clients. Each line of input is a command, and gets one line back.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from "ai";

const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

class AiSdkPage {
  ran = [];

  constructor({ url, headers, id, tools, messages }) {
    const body = { tools: Object.fromEntries(tools.map(({ name, ...tool }) => [name, tool])) };
    const transport = new DefaultChatTransport({ api: url, headers, body });
    const onToolCall = ({ toolCall }) => void this.ran.push(toolCall.toolName);
    this.chat = new Chat({ id, messages, transport, onToolCall });
  }

  send = (text, files) => this.chat.sendMessage({ text, files });
  rejoin = () => this.chat.resumeStream();
  catchUp = this.rejoin;
  retry = () => this.chat.sendMessage();
  stop = () => this.chat.stop();
  regenerate = () => this.chat.regenerate();
  edit = (messageId, text) => this.chat.sendMessage({ messageId, text });

  async load(url, headers) {
    this.chat.messages = (await (await fetch(url, { headers })).json()).data;
  }

  async approve(ids, approved) {
    for (const id of ids) await this.chat.addToolApprovalResponse({ id, approved });
    if (hasApprovals(this.chat)) await this.chat.sendMessage();
  }

  async supply(toolCallId, output) {
    await this.chat.addToolOutput({ toolCallId, output });
    while (hasResults(this.chat) && !this.chat.error) await this.chat.sendMessage();
  }

  async view() {
    const { messages, error } = this.chat;
    const replies = messages.filter((message) => message.role === "assistant");
    if (messages.length && !error) await validateUIMessages({ messages });
    const parts = replies.flatMap((message) => message.parts);
    const texts = (type) => parts.filter((part) => part.type === type).map((part) => part.text);
    const calls = parts.filter(isToolUIPart);
    const asked = calls.filter((p) => p.state === "approval-requested").map((p) => p.approval.id);
    return {
      messages,
      error: error?.message,
      ran: this.ran,
      texts: texts("text"),
      reasoning: texts("reasoning"),
      calls: calls.map((part) => ({
        id: part.toolCallId,
        name: getToolName(part),
        result: part.state === "output-denied" ? "denied" : (part.output ?? part.errorText ?? null),
      })),
      approvals: asked,
      runs: Object.fromEntries(asked.map((id) => [id, replies.at(-1).id])),
      sources: parts.filter((part) => part.type.startsWith("source-")).map((part) => part.title),
      files: parts.filter((part) => part.type === "file").map((part) => part.url),
    };
  }
}

class AgUiPage {
  ran = [];
  files = [];

  constructor({ url, headers, id, tools, messages }) {
    this.agent = new HttpAgent({ url, headers, threadId: id, initialMessages: messages });
    this.tools = tools;
  }

  async run(parameters) {
    this.error = undefined;
    const subscriber = {
      onRunErrorEvent: ({ event }) => void (this.error = event.message),
      onCustomEvent: ({ event }) => void this.files.push(event.value.url),
      onRunFinishedEvent: ({ event }) => {
        const calls = this.agent.messages.flatMap((message) => message.toolCalls ?? []);
        for (const id of event.outcome.pendingToolCallIds ?? []) {
          this.ran.push(calls.find((call) => call.id === id).function.name);
        }
      },
    };
    await this.agent
      .runAgent({ tools: this.tools, ...parameters }, subscriber)
      .catch((error) => (this.error = error.message));
  }

  send(text, files = []) {
    const attached = files.map(({ url, filename }) => {
      const [, mimeType, value] = url.match(/^data:(.*);base64,(.*)/);
      return { type: "image", source: { type: "data", mimeType, value }, metadata: { filename } };
    });
    const content = files.length ? [{ type: "text", text }, ...attached] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.catchUp();
  }

  catchUp() {
    const open = this.agent.pendingInterrupts;
    return this.run({ resume: open.map(({ id }) => ({ interruptId: id, status: "cancelled" })) });
  }

  // Until a run has finished, the client wants its interrupts answered again.
  rejoin = () => this.run(this.agent.pendingInterrupts.length ? this.answers : {});
  retry = this.rejoin;
  stop = () => this.agent.abortRun();

  setState = (state) => this.agent.setState(state);

  async load(url, headers) {
    this.agent.setMessages((await (await fetch(url, { headers })).json()).data);
  }

  regenerate() {
    const last = this.agent.messages.findLast((message) => message.role === "user");
    return this.edit(last.id, last.content);
  }

  edit(id, content) {
    const earlier = this.agent.messages.slice(0, this.agent.messages.findIndex((m) => m.id === id));
    this.agent.setMessages([...earlier, { id, role: "user", content }]);
    return this.run();
  }

  approve(ids, approved) {
    const answer = { status: "resolved", payload: { approved } };
    this.answers = { resume: ids.map((interruptId) => ({ interruptId, ...answer })) };
    return this.run(this.answers);
  }

  supply(toolCallId, content) {
    const question = this.agent.pendingInterrupts.find((each) => each.toolCallId === toolCallId);
    if (question) {
      return this.run({ resume: [{ interruptId: question.id, status: "resolved", payload: content }] });
    }
    this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId, content });
    return this.run();
  }

  view() {
    const { messages, pendingInterrupts } = this.agent;
    const texts = (role) => messages.filter((m) => m.role === role && m.content).map((m) => m.content);
    const calls = messages.flatMap((message) => message.toolCalls ?? []);
    return {
      messages,
      state: this.agent.state,
      error: this.error,
      ran: this.ran,
      texts: texts("assistant"),
      reasoning: texts("reasoning"),
      calls: calls.map(({ id, function: { name } }) => {
        const result = messages.find((message) => message.toolCallId === id)?.content ?? null;
        return { id, name, result };
      }),
      approvals: pendingInterrupts.filter((each) => each.reason === "tool_call").map(({ id }) => id),
      runs: Object.fromEntries(pendingInterrupts.map(({ id, metadata }) => [id, metadata.run])),
      sources: messages.flatMap((m) => m.metadata?.citations ?? []).map((source) => source.title),
      files: this.files,
    };
  }
}

const pages = [];
for await (const line of createInterface({ input: process.stdin })) {
  const { open, number, action, given, waits, module } = JSON.parse(line);
  if (module) {
    const exported = await import(module).catch((error) => ({ error: error.stack }));
    console.log(JSON.stringify({ ...exported, warnings: warnings.splice(0) }));
    continue;
  }
  if (open) pages[number] = new (open.protocol === "ai-sdk" ? AiSdkPage : AgUiPage)(open);
  const page = pages[number];
  if (action) page.work = Promise.all([page.work, page[action](...given)]);
  if (waits) await page.work;
  const view = await page.view();
  console.log(JSON.stringify({ ...view, error: view.error ?? null, warnings: warnings.splice(0) }));
}
