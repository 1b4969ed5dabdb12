// Numbers and times as people read them. Times are Unix seconds, and what is unknown is a dash.

const NONE = "–";
const AGES = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const WEEK = 7 * 86400;
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto", style: "short" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const whole = new Intl.NumberFormat("en");
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

export const dateTime = (at) => (at == null ? NONE : full.format(at * 1000));

export const count = (number) => (number == null ? NONE : whole.format(number));

export const percent = (share) => (share == null ? NONE : `${Number((share * 100).toFixed(1))}%`);

export function ago(at) {
  if (at == null) return NONE;
  const age = Date.now() / 1000 - at;
  if (Math.abs(age) > WEEK) return day.format(at * 1000);
  const [unit, size] = AGES.find(([, size]) => Math.abs(age) >= size) ?? [];
  return unit ? relative.format(-Math.trunc(age / size), unit) : "just now";
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A model call often costs a fraction of a cent. */
export function money(dollars) {
  if (dollars == null) return NONE;
  if (dollars === 0 || dollars >= 0.1) return cents.format(dollars);
  return dollars < 0.0001 ? "<$0.0001" : `$${dollars.toFixed(4)}`;
}

/** Of a run or a call, whose `cost` leaves out what is `unpriced`. */
export function costText({ cost, unpriced }) {
  if (!unpriced) return money(cost);
  return cost > 0 ? `${money(cost)} + no price` : "No price";
}

export function bytes(size) {
  if (size == null) return NONE;
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${Math.round(size / 1e3)} KB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** What a replay or an evaluation changes. */
export function changeText({ instructions, model }) {
  if (instructions) return model ? `Other instructions, on ${model}` : "Other instructions";
  return model ? `On ${model}` : "Its own instructions and model";
}

/** A `tool.progress` event, in words. */
export function progressText({ progress, total, message }) {
  const count = total ? `${progress} of ${total}` : `${progress}`;
  return `${message ?? "Working…"} (${count})`;
}
