// A run as its events tell it. Chat and the run's page both draw this, live and after a reload.

import { progressText } from "../format.js";

const NOTES = {
  "run.resumed": (event) => `Resumed (${event.cause})`,
  "run.warning": (event) => event.message,
  "intent.classified": (event) => `Taken as a ${event.intent_mode} request`,
  "plan.made": ({ tasks }) => `Planned ${tasks.length} ${tasks.length === 1 ? "task" : "tasks"}`,
  "answer.validated": ({ passed, score }) =>
    `The answer ${passed ? "passed" : "failed"} validation${score == null ? "" : `: ${score}`}`,
  "learning.finished": ({ staged_tasks: staged }) => staged.length && `Staged ${staged.join(", ")}`,
};
const OPEN = ["queued", "running", "retrying", "waiting"];
const WORKING = "Working…";

export const isOpen = (item) => OPEN.includes(item.status);

export class RunView {
  /**
   * In the order in which they began. Each has a `kind`:
   * - `message`: `role`, `text` and `files`. Those that began the run have `isInput`.
   * - `model`: a model call, with `text` and `reasoning`. The user is meant to read it if `isAnswer`.
   * - `tool`: a tool call, with `name`, `given` (JSON text), `result` and its `waits`.
   * - `wait`: the `pending` that a person or a client was asked, and then `by` and `answer`.
   * - `task`: one of a planned agent's.
   * - `output`: the run's answer, if no model call has said it.
   * - `note`: anything else worth a line.
   * Calls and waits also have a `status`, `from` and, once they are over, `to`.
   */
  items = [];
  lastId = 0;
  /** The last event, with the run's `status`. */
  ending = null;
  feedback = null;
  cost = 0;
  unpriced = false;
  tokens = 0;
  activity = WORKING;
  /** A call that was cut short is charged as it winds down, which may be after the run's end. */
  mayCostMore = false;

  #byKey = new Map();
  #waitsByStep = new Map();
  #costs = new Map(); // By step and attempt.
  #answerLanes = new Set(["main"]);
  #changed = new Set();

  /** Returns the items that the events add or change. Those it has had already are passed over. */
  take(events) {
    this.#changed = new Set();
    for (const event of events) {
      if (event.id <= this.lastId) continue;
      this.lastId = event.id;
      this.#takeOne(event);
    }
    return this.#changed;
  }

  ofKind(...kinds) {
    return this.items.filter((item) => kinds.includes(item.kind));
  }

  get openWaits() {
    return this.ofKind("wait").filter(isOpen);
  }

  get status() {
    if (this.ending) return this.ending.status;
    const waits = this.openWaits;
    const isHeld = (call) => waits.some((wait) => wait.step === call.step);
    const calls = this.ofKind("model", "tool");
    if (!waits.length) return calls.length ? "running" : "queued";
    if (calls.some((call) => isOpen(call) && !isHeld(call))) return "running";
    return waits.every((wait) => wait.pending.kind === "tool_call") ? "returned" : "waiting";
  }

  /** The texts that are meant for the user. */
  get answers() {
    return this.items.filter((item) => item.isAnswer && item.text).map((item) => item.text);
  }

  /** The last message of those that began the run. */
  get request() {
    return this.items.findLast((item) => item.isInput && item.role === "user");
  }

  #takeOne(event) {
    const { type, id, at } = event;
    const note = NOTES[type]?.(event);
    if (note) this.#set(id, { kind: "note", text: note });
    switch (type) {
      case "run.created":
        for (const [n, said] of (event.input ?? []).entries()) {
          this.#set(`input ${n}`, { kind: "message", ...said, isInput: true });
        }
        return;
      case "message.received": {
        const { text, files = [] } = event;
        return this.#set(id, { kind: "message", role: "user", text, files });
      }
      case "pending.created":
        return this.#ask(event);
      case "pending.answered":
        return this.#answer(event);
      case "plan.made":
        for (const task of event.tasks) {
          const status = this.#byKey.get(`task ${task.id}`)?.status ?? "queued";
          this.#set(`task ${task.id}`, { ...task, kind: "task", status });
        }
        return;
      case "task.started":
        return this.#set(`task ${event.task}`, { status: "running" });
      case "task.finished": {
        const { status, output, error } = event;
        return this.#set(`task ${event.task}`, { status, output, error });
      }
      case "lane.started":
        return event.is_answer && this.#answerLanes.add(event.lane);
      case "lane.ended":
        return this.#endLane(event);
      case "run.rated":
        this.feedback = event.score == null ? null : { ...event, created_at: at };
        return;
      case "run.completed":
      case "run.failed":
      case "run.cancelled":
        return this.#end({ ...event, status: type.replace("run.", "") });
      default:
        return event.step && this.#takeOfStep(event);
    }
  }

  #set(key, facts) {
    if (!this.#byKey.has(key)) {
      this.#byKey.set(key, {});
      this.items.push(this.#byKey.get(key));
    }
    return this.#change(this.#byKey.get(key), facts);
  }

  #change(item, facts) {
    this.#changed.add(item);
    return Object.assign(item, facts);
  }

  #call(step, kind, name, from) {
    if (this.#byKey.has(step)) return this.#byKey.get(step);
    const lane = laneOf(step);
    const isAnswer = kind === "model" && this.#answerLanes.has(lane);
    const empty = { status: "running", text: "", reasoning: "", failures: [], copies: 0 };
    const waits = this.#waitsOf(step);
    return this.#set(step, { kind, name, step, lane, from, isAnswer, waits, ...empty });
  }

  #waitsOf(step) {
    if (!this.#waitsByStep.has(step)) this.#waitsByStep.set(step, []);
    return this.#waitsByStep.get(step);
  }

  #takeOfStep(event) {
    const { type, at } = event;
    const [kind] = type.split(".");
    const [step, copy] = event.step.split("~"); // A hedged call's copies are one step.
    if (["model", "tool"].includes(kind)) this.#call(step, kind, event.tool ?? "Model", at);
    if (type === "step.charged" && !this.#byKey.has(step)) {
      // Calls between two steps have a cost, and no event that begins them.
      this.#change(this.#call(step, "model", "Model", at), { status: "ok", to: at });
    }
    const call = this.#byKey.get(step);
    if (!call || type === "step.alive") return;
    this.#count(call, event);
    if (copy && type.endsWith("started")) {
      this.mayCostMore = true;
      this.#change(call, { copies: Math.max(call.copies, Number(copy)) });
    } else {
      this.#change(call, changesTo(call, event));
    }
    this.activity = activityAfter(event) ?? this.activity;
  }

  /** Each event gives the total of one attempt, as the server's own sum takes it. */
  #count(call, { step, attempt, cost, unpriced, usage }) {
    this.tokens += usage?.total_tokens ?? 0;
    if (unpriced) this.unpriced = call.unpriced = true;
    if (cost == null) return;
    const key = `${step} ${attempt}`;
    const known = this.#costs.get(key) ?? 0;
    const added = Math.max(cost - known, 0);
    this.#costs.set(key, known + added);
    call.cost = (call.cost ?? 0) + added;
    this.cost += added;
  }

  #ask({ pending, step, at }) {
    const facts = { kind: "wait", pending, step, lane: laneOf(step), status: "waiting", from: at };
    this.#waitsOf(step).push(this.#set(pending.id, facts));
  }

  #answer(event) {
    const wait = this.#byKey.get(event.pending_id);
    const { by, text: answer, arguments_text: edited } = event;
    this.#closeWait(wait, { status: verdictOn(wait.pending, event), by, answer, edited }, event.at);
  }

  /** A call that was not approved may get no event of its own, as its run may end first. */
  #closeWait(wait, facts, at) {
    const { step, status, pending } = this.#change(wait, { ...facts, to: at });
    if (this.#byKey.has(step)) this.#changed.add(this.#byKey.get(step));
    if (pending.via || pending.kind === "question" || ["approved", "answered"].includes(status)) {
      return;
    }
    const call = this.#call(step, "tool", pending.tool, at);
    this.#change(call, { status, given: pending.arguments_text, to: at });
  }

  #endLane({ lane, status, error, at }) {
    const own = this.items.filter((item) => `${item.lane}+`.startsWith(`${lane}+`));
    this.#cutShort(own, error, at);
    // It was an answer to fewer messages than have come, and another takes its place.
    if (status === "cancelled") for (const item of own) this.#change(item, { isAnswer: false });
  }

  #end(ending) {
    const { output, output_parsed: parsed, unknown_steps: unknown = [] } = ending;
    this.ending = ending;
    this.#cutShort(this.items, ending.error, ending.at);
    for (const call of this.ofKind("tool").filter(({ step }) => unknown.includes(step))) {
      this.#change(call, { status: "unknown" });
    }
    const isTyped = parsed != null;
    const last = this.items.findLast((item) => item.isAnswer && item.text);
    if (output && output.trim() === last?.text.trim()) this.#change(last, { isTyped });
    else if (output && ending.status !== "cancelled") {
      this.#set("output", { kind: "output", text: output, isAnswer: true, isTyped });
    }
  }

  /** With an `error`, a model call that is still open is where it came from, if it is the only one. */
  #cutShort(items, error, at) {
    const open = items.filter(isOpen);
    const models = open.filter((item) => item.kind === "model");
    for (const item of open) {
      if (item.kind === "wait") {
        this.#closeWait(item, { status: "cancelled" }, at);
      } else if (error && models.length === 1 && item === models[0]) {
        this.#change(item, { status: "failed", error: error.message, to: at });
      } else {
        this.#change(item, { status: "cancelled", to: at });
      }
      if (["model", "tool"].includes(item.kind)) this.mayCostMore = true;
    }
  }
}

const laneOf = (step) => step.split("/")[0];

function verdictOn({ kind }, { ok, timed_out: isLate }) {
  if (isLate) return "timed_out";
  if (kind === "approval") return ok ? "approved" : "denied";
  return kind === "question" && !ok ? "declined" : "answered";
}

function changesTo(call, event) {
  const { at: to } = event;
  switch (event.type) {
    case "model.started":
    case "model.restarted":
    case "tool.started":
    case "tool.restarted": {
      // A call that is sent again with the answer to its question has not failed.
      const wasCutOff = event.attempt > 1 && call.status === "running" && !call.waits.length;
      const failures = wasCutOff ? [...call.failures, "It was interrupted."] : call.failures;
      if (!isOpen(call)) return {}; // It was refused, and only its result is still to come.
      return { status: "running", given: event.arguments, text: "", reasoning: "", failures };
    }
    case "text.delta":
      return { text: call.text + event.text };
    case "reasoning.delta":
      return { reasoning: call.reasoning + event.text };
    case "tool.delayed":
      return { progress: event.message, child: event.child ?? call.child };
    case "tool.progress":
      return { progress: progressText(event) };
    case "step.deferred": {
      const failures = [...call.failures, event.error];
      return { status: "retrying", text: "", reasoning: "", failures };
    }
    case "model.failed":
      return { status: "failed", error: event.error.message, to };
    case "model.finished": {
      const { model: name, text, reasoning, tool_calls: calls, usage, rejected } = event;
      const status = rejected ? "rejected" : "ok";
      return { status, to, name, text: text ?? "", reasoning, calls, usage, rejected };
    }
    case "tool.finished": {
      const { result, length, result_url: resultUrl } = event;
      return { status: outcomeOf(call, event), to, result, length, resultUrl, progress: null };
    }
  }
}

function outcomeOf(call, { outcome, denied }) {
  if (denied) return "denied";
  if (outcome !== "error") return outcome;
  return call.status === "timed_out" ? "timed_out" : "failed";
}

function activityAfter(event) {
  if (event.type === "step.deferred") return `Trying again shortly. ${event.error}`;
  if (event.type === "tool.delayed") return event.message;
  if (event.type === "tool.progress") return progressText(event);
  return event.type.endsWith("started") ? WORKING : null;
}
