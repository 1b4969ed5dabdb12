// Brings a run's events to its view.

import { api, backOff, runEvents, sleep } from "../api.js";

const LOOKS_FOR_COSTS = 5; // About eight seconds in all.
const WINDING_DOWN_SECONDS = 60;
// Over HTTP/1.1 a browser has six connections to a server, for all its tabs together. If streams
// held them all, Stop and Approve would never be sent.
const MOST_STREAMS = 3;
const POLL_MS = 1000;

export const pathOf = (run) => `/v1/runs/${encodeURIComponent(run)}`;

/** The events that the view lacks so far, with any costs and ratings that followed the run's end. */
export async function eventsSince(run, view, signal) {
  return (await api(`${pathOf(run)}/history`, { query: { after: view.lastId }, signal })).data;
}

/** Yields batches of the events that the view lacks, until no more are due. Give it each. */
export async function* laterEvents(run, view, signal) {
  const isLive = !view.ending;
  if (isLive) yield* streamed(run, view, signal);
  while (!view.ending) {
    await sleep(POLL_MS, signal);
    yield await eventsSince(run, view, signal).catch(unlessLasting);
  }
  const isRecent = isLive || Date.now() / 1000 - view.ending.at < WINDING_DOWN_SECONDS;
  if (!view.mayCostMore || !isRecent) return;
  for (let looks = 0; looks < LOOKS_FOR_COSTS; looks++) {
    await backOff(looks, signal);
    yield await eventsSince(run, view, signal).catch(() => []); // The run is shown all the same.
  }
}

/** Until the run ends, or so many newer streams have begun, in any tab, that it must give way. */
async function* streamed(run, view, signal) {
  const others = new BroadcastChannel("streams");
  const crowded = new AbortController();
  let newer = 0;
  others.onmessage = () => {
    if (++newer >= MOST_STREAMS) crowded.abort();
  };
  others.postMessage("begun");
  try {
    const either = AbortSignal.any([signal, crowded.signal]);
    yield* runEvents(run, { signal: either, after: view.lastId });
  } catch (error) {
    if (!crowded.signal.aborted) throw error;
  } finally {
    others.close();
  }
}

/** No events, after a failure that may pass. */
function unlessLasting(error) {
  const mayPass = error.status === 0 || error.status === 429 || error.status >= 500;
  if (!mayPass) throw error;
  return [];
}
