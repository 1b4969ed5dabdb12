// One call to the gateway.

import { outline } from "../../lib/changes.js";
import { h } from "../../lib/dom.js";
import { exactMoney } from "../../lib/figures.js";
import { costText, count, dateTime, duration } from "../../lib/format.js";
import { badge, code, dialog } from "../../lib/parts.js";

/** A stream that broke off has the status 200, and an error. */
export function status({ status, error }) {
  if (status >= 400) return badge(String(status), "bad");
  return error ? badge("broke off", "warn") : badge(String(status), "good");
}

export function showDetails(call, keyName) {
  const { usage } = call;
  const facts = {
    Id: h("code", call.id),
    Started: dateTime(call.created_at),
    Route: call.route,
    Status: status(call),
    Error: call.error,
    Model: call.model,
    "Served by": call.served_by,
    Endpoint: call.endpoint,
    Attempts: count(call.attempts),
    Cache: call.cache,
    Key: call.key ? [keyName, " ", h("code", call.key)] : "The server's key",
    User: call.user,
    Time: duration(call.seconds),
    Tokens: `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    Cost: call.unpriced ? costText(call) : exactMoney(call.cost),
  };
  const rows = Object.entries(facts).map(
    ([name, value]) => value && [h("dt", name), h("dd", value)],
  );
  const body = (title, value) => value && [h("h3", title), code(outline(value))];
  const shown = dialog(
    "Request",
    h("dl.facts", { tabindex: 0 }, rows),
    body("Sent", call.request),
    body("Answered", call.response),
    h(".row.end", h("button.button", { onclick: () => shown.close() }, "Close")),
  );
  shown.classList.add("request-details");
  return shown;
}
