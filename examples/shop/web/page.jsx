import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { useEffect } from "react";
import { createRoot } from "react-dom/client";

const POLL_MS = 3000;

async function session() {
  const response = await fetch("/session");
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// A token lasts for minutes, so each request gets a new one.
const headers = async () => ({ authorization: `Bearer ${(await session()).token}` });
const chatId = (sessionStorage.chatId ??= crypto.randomUUID());

async function openChat() {
  const { api } = await session();
  const response = await fetch(`${api}/${chatId}/messages`, { headers: await headers() });
  if (!response.ok) throw new Error(await response.text());
  const { data } = await response.json();
  return { id: chatId, messages: data, transport: new DefaultChatTransport({ api, headers }) };
}

// Staff, or another tab, may answer an approval. The page then fetches the rest of the reply.
function useOthersAnswers(reply, isBusy, resumeStream) {
  useEffect(() => {
    const asked = approvalsIn(reply);
    if (isBusy || !asked.length) return;
    let isCurrent = true;
    const timer = setInterval(async () => {
      const url = new URL(`/v1/runs/${reply.id}`, (await session()).api);
      const response = await fetch(url, { headers: await headers() });
      if (!response.ok) return;
      const waiting = (await response.json()).pending.map(({ id }) => id);
      if (isCurrent && asked.some(({ id }) => !waiting.includes(id))) resumeStream();
    }, POLL_MS);
    return () => {
      isCurrent = false;
      clearInterval(timer);
    };
  }, [reply, isBusy, resumeStream]);
}

function approvalsIn(reply) {
  const parts = reply?.parts ?? [];
  return parts.filter((part) => part.state === "approval-requested").map((part) => part.approval);
}

function HelpDesk({ chat }) {
  const { messages, sendMessage, addToolApprovalResponse, resumeStream, status, error } = useChat({
    ...chat,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const reply = messages.findLast(({ role }) => role === "assistant");
  const isBusy = status === "submitted" || status === "streaming";
  // A new message would cancel the run, and leave buttons that approve nothing.
  const awaitsApproval = approvalsIn(reply).length > 0;
  useOthersAnswers(reply, isBusy, resumeStream);

  return (
    <>
      <h1>Help desk</h1>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, index) => (
            <Part key={index} role={role} part={part} answer={addToolApprovalResponse} />
          ))}
        </article>
      ))}
      {error && <p role="alert">{inWords(error)}</p>}
      <form action={(form) => void sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" placeholder="Order 1004 came broken." required />
        <button disabled={isBusy || awaitsApproval}>Send</button>
      </form>
    </>
  );
}

function Part({ role, part, answer }) {
  if (part.type === "text") return <p>{role === "user" ? part.text : replyIn(part.text)}</p>;
  if (part.type.startsWith("source-")) {
    return (
      <details>
        <summary>Source: {part.title}</summary>
        {part.providerMetadata.cortex.text}
      </details>
    );
  }
  if (!isToolUIPart(part)) return null;
  if (part.state !== "approval-requested") {
    return <p className="tool">{`${getToolName(part)}: ${STATES[part.state] ?? "at work"}`}</p>;
  }
  const { id, descriptor } = part.approval;
  if (descriptor.operator_only) return <p>Our staff must approve this refund.</p>;
  return (
    <fieldset>
      <legend>{`Refund ${(part.input.cents / 100).toFixed(2)} for order ${part.input.order_id}?`}</legend>
      <button onClick={() => answer({ id, approved: true })}>Approve</button>{" "}
      <button onClick={() => answer({ id, approved: false })}>Decline</button>
    </fieldset>
  );
}

const STATES = { "output-available": "done", "output-denied": "declined", "output-error": "failed" };

// The agent's result is typed, so its text is a `Resolution` in JSON.
function replyIn(text) {
  try {
    return JSON.parse(text).reply;
  } catch {
    return text;
  }
}

// The message of a refused request is its whole body.
function inWords(error) {
  try {
    return JSON.parse(error.message).error.message;
  } catch {
    return error.message;
  }
}

const root = createRoot(document.querySelector("main"));
openChat().then(
  (chat) => root.render(<HelpDesk chat={chat} />),
  (error) => root.render(<p role="alert">{inWords(error)}</p>),
);
