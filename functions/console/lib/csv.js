// Tables as CSV files, for spreadsheets.

import { saveFile } from "./dom.js";

const BYTE_ORDER_MARK = "\uFEFF"; // Without it, Excel does not read UTF-8.
const FORMULA = /^[\t\r\n]|^\s*[=+\-@＝＋－＠]/;
const NUMBER_OR_DATE = /^[\s.,:/%$e()+-]*\d[\d\s.,:/%$e()+-]*$|^(true|false)$/i;
const decimal = new Intl.NumberFormat("en", { maximumFractionDigits: 9, useGrouping: false });

/** Each row is an object with the same names. A value is text, a number, a `Date` or null. */
export function downloadCsv(name, rows) {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  const text = lines.map((values) => `${values.map(cell).join(",")}\r\n`).join("");
  saveFile(new Blob([BYTE_ORDER_MARK, text], { type: "text/csv" }), name);
}

function cell(value) {
  if (value == null) return "";
  if (typeof value === "number") return decimal.format(value);
  if (value instanceof Date) {
    return value.toISOString().slice(0, 19).replace("T", " ").replace(" 00:00:00", "");
  }
  // An apostrophe keeps a spreadsheet from running the text, or reading it as a number or a date.
  const mark = FORMULA.test(value) || NUMBER_OR_DATE.test(value) ? "'" : "";
  return `"${mark}${value.replaceAll('"', '""')}"`;
}
