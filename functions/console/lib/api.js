// Requests to the server that served the console. The sign-in cookie is the credential.

import { saveFile } from "./dom.js";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 8000;
const TEXT_OR_KEY = /"[^"\\]*(?:\\.[^"\\]*)*":?/g;
const LAST_EVENTS = ["run.completed", "run.failed", "run.cancelled"];

/** Tells the shell: `online`, `offline` and `signed-out`. */
export const connection = new EventTarget();

/** `status` is 0 if the server was not reached. `field` is the one that was refused, if any. */
export class ApiError extends Error {
  constructor(message, status, code, field) {
    super(message);
    Object.assign(this, { status, code, field });
  }
}

/** Relative to the page, so that the console works behind a proxy's prefix. */
export function url(path, query = {}) {
  const address = new URL(`.${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") address.searchParams.set(name, value);
  }
  return address.href;
}

/** The answer's JSON. With a `body` (a value, JSON text or FormData) the usual method is POST. */
export async function api(path, options) {
  const response = await send(path, options);
  return response.status === 204 ? null : response.json();
}

/** As `api`, for JSON that is only shown. Its numbers and the order of its keys stay as written. */
export async function exactJson(path, options) {
  // An object puts keys that look like numbers first, so each key is parsed with a prefix.
  const prefixed = (token) => (token.endsWith(":") ? `"_${token.slice(1)}` : token);
  const text = await (await send(path, options)).text();
  return JSON.parse(text.replace(TEXT_OR_KEY, prefixed), asWritten);
}

function asWritten(_, value, { source } = {}) {
  if (typeof value === "number" && source && source !== `${value}`) return JSON.rawJSON(source);
  if (!(value instanceof Object) || Array.isArray(value)) return value;
  const members = Object.entries(value).map(([key, member]) => [key.slice(1), member]);
  return new Proxy(Object.fromEntries(members), { ownKeys: () => members.map(([key]) => key) });
}

/** Saves the answer as a file. Unlike a link, it throws a refusal and does not save it. */
export async function download(path, name) {
  saveFile(await (await send(path)).blob(), name);
}

/**
 * Yields a run's events in batches, each with its `id`, until the run ends or `signal` aborts.
 * Streams are cut by proxies, restarts and Azure's time limit, so it resumes where it was.
 */
export async function* runEvents(run, { signal, after = 0 } = {}) {
  const path = `/v1/runs/${encodeURIComponent(run)}/events`;
  for (let failures = 0; ; failures++) {
    try {
      const response = await send(path, { signal, headers: { "last-event-id": after } });
      if (response.status === 204) return;
      for await (const events of batches(response.body)) {
        after = events.at(-1).id;
        failures = 0;
        yield events;
        if (LAST_EVENTS.includes(events.at(-1).type)) return;
      }
    } catch (error) {
      const isFinal = error.status >= 400 && error.status < 500 && error.status !== 429;
      if (signal?.aborted || isFinal) throw error;
    }
    await backOff(failures, signal);
  }
}

export function backOff(failures, signal) {
  return sleep(Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS), signal);
}

/** Rejects when `signal` aborts, which ends a polling loop with its page. */
export function sleep(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort);
    setTimeout(() => resolve(signal?.removeEventListener("abort", abort)), milliseconds);
  });
}

async function send(path, { method, query, body, headers = {}, signal } = {}) {
  if (body !== undefined && !(body instanceof FormData)) {
    if (typeof body !== "string") body = JSON.stringify(body);
    headers = { "content-type": "application/json", ...headers };
  }
  method ??= body === undefined ? "GET" : "POST";
  let response;
  try {
    response = await fetch(url(path, query), { method, body, headers, signal, cache: "no-store" });
  } catch (error) {
    if (signal?.aborted) throw error;
    connection.dispatchEvent(new Event("offline"));
    throw new ApiError("The server cannot be reached. Check that it is running.", 0);
  }
  connection.dispatchEvent(new Event("online"));
  if (response.ok) return response;
  if (response.status === 401 && path !== "/api/config")
    connection.dispatchEvent(new Event("signed-out"));
  const { error, detail } = (await response.json().catch(() => null)) ?? {};
  const message = error?.message ?? error ?? detail ?? `The server answered ${response.status}.`;
  throw new ApiError(String(message), response.status, error?.code, error?.param);
}

/** The numbered events of each network read. Heartbeats and interruptions have no number. */
async function* batches(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", read; !(read = await reader.read()).done;) {
      const blocks = (rest + read.value).split("\n\n");
      rest = blocks.pop();
      const events = blocks.flatMap((block) => {
        const id = /(?:^|\n)id: (\d+)/.exec(block);
        // Not `.`, which stops at the Unicode line separators that JSON may hold.
        const data = /(?:^|\n)data: ([^\n]*)/.exec(block);
        return id && data ? [{ ...JSON.parse(data[1]), id: Number(id[1]) }] : [];
      });
      if (events.length) yield events;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
