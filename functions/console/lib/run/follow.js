// Brings a run's events to its view.

import { api, backOff, runEvents } from "../api.js";

const LOOKS_FOR_COSTS = 5; // About eight seconds in all.
const WINDING_DOWN_SECONDS = 60;

export const pathOf = (run) => `/v1/runs/${encodeURIComponent(run)}`;

/** The events that the view lacks so far, with any costs and ratings that followed the run's end. */
export async function eventsSince(run, view, signal) {
  return (await api(`${pathOf(run)}/history`, { query: { after: view.lastId }, signal })).data;
}

/** Yields batches of the events that the view lacks, until no more are due. Give it each. */
export async function* laterEvents(run, view, signal) {
  const isLive = !view.ending;
  if (isLive) yield* runEvents(run, { signal, after: view.lastId });
  const isRecent = isLive || Date.now() / 1000 - view.ending.at < WINDING_DOWN_SECONDS;
  if (!view.mayCostMore || !isRecent) return;
  for (let looks = 0; looks < LOOKS_FOR_COSTS; looks++) {
    await backOff(looks, signal);
    yield await eventsSince(run, view, signal).catch(() => []); // The run is shown all the same.
  }
}
