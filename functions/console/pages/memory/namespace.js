// Requests about one namespace of one user.

import { api } from "../../lib/api.js";

export const IN_CHATS =
  "An agent's chats lose the messages that it was learned from too, with their replies.";

export function namespaceOf(namespace, user, signal) {
  // A header holds bytes, which the server reads as UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(user));
  const headers = user ? { "x-cortex-user": bytes } : {};
  const ask = (path, query, body) =>
    api(path, { query: { namespace, ...query }, body, headers, signal });

  /** What takes things away is offered only by MCP. */
  async function erase(what) {
    const params = { name: "erase", arguments: what };
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
    const { result, error } = await ask("/mcp", {}, call);
    if (error) throw new Error(error.message);
    const [{ text }] = result.content;
    if (!text.startsWith("{")) throw new Error("To erase here, set mcp_serves to memory.");
    const answer = JSON.parse(text);
    if (result.isError) throw new Error(answer.error);
    return answer;
  }

  return {
    read: (what, query) => ask(`/api/${what}`, query),
    tool: (name, given = {}) => ask(`/api/tools/${name}`, {}, given),
    erase,
  };
}

/** A namespace with its owner, from its `stats`. */
export function describe({ namespace, is_shared: isShared }, user) {
  if (isShared) return `“${namespace}” that all requests with no user share`;
  return `“${namespace}” of ${user ? `the user ${user}` : "the key that you signed in with"}`;
}

/** Memory's times are ISO 8601, and the console's are Unix seconds. */
export const seconds = (iso) => (iso ? Date.parse(iso) / 1000 : null);
