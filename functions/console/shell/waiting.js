// The number of approvals and questions that wait, for the sidebar.

import { api, sleep } from "../lib/api.js";

const POLL_MS = 5000;

/** Calls `show` with the number, or with null while it is unknown. */
export async function followWaiting(show, signal) {
  for (;;) {
    // The Approvals page reads the whole list, and shows its number itself.
    if (!document.hidden && !document.querySelector(".waiting-list")) {
      const found = await api("/v1/pending", { query: { limit: 0 }, signal }).catch(() => null);
      show(found?.total ?? null);
    }
    await sleep(POLL_MS, signal);
  }
}
