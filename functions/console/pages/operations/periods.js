// The ledger's days, which are UTC and are written as 2030-01-31.

const DAY_MS = 86_400_000;
const short = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
const long = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeZone: "UTC" });

export const PERIODS = {
  1: "Today",
  7: "Last 7 days",
  30: "Last 30 days",
  90: "Last 90 days",
  month: "This month",
  "last-month": "Last month",
};

const dayAt = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);

export const today = () => dayAt(Date.now());

export const addDays = (day, days) => dayAt(Date.parse(day) + days * DAY_MS);

export const shortDay = (day) => short.format(new Date(day));

export const longDay = (day) => long.format(new Date(day));

export const lengthOf = ({ from, to }) => (Date.parse(to) - Date.parse(from)) / DAY_MS + 1;

/** The first and the last day of one of `PERIODS`. */
export function daysOf(period) {
  const firstOfMonth = (day) => `${day.slice(0, 8)}01`;
  const to = period === "last-month" ? addDays(firstOfMonth(today()), -1) : today();
  const from = period.endsWith("month") ? firstOfMonth(to) : addDays(to, 1 - Number(period));
  return { from, to };
}
