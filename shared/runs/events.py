"""A run's entries, as the events of its stream. These names are permanent.

Each event has a `type`, and its time in `at`. An event of a step also has `step` and `attempt`. An
agent's step is named `main/<round>`, or `main/<round>/<call>` for a tool. A `cost` is in dollars,
and `unpriced` means that it leaves out a call whose price is unknown.

## The run

- `run.created`: The first event, with `entity` or `pathway`, `thread`, `user` and `input`.
- `run.started`, `run.resumed`: Work begins or goes on. The `cause` is `start`, `restart`,
  `stall`, `wake` or, in any long run, `history`.
- `message.received`: The user sent more `text`, which the model sees in its next round.
- `run.revised`: The caller came back with other tools, instructions or options.
- `run.warning`: Its `message` names something that the run goes on without.
- `run.rated`: The run was given a `score` and a `comment` before it ended. A null score
  withdraws the rating.
- `run.paused`, `run.cancelling`, `run.noted`: It has begun to wait, has been asked to stop, or
  has kept something for itself.
- `run.completed`, `run.failed`, `run.cancelled`: The last event, with `output`, `output_parsed`,
  `finish_reason`, `error`, `warnings`, `files` and `sources`. The calls in `unknown_steps` may or
  may not have taken effect.
- `error`: This stream ended but the run did not, so reconnect. It has no number.

## Model calls

- `model.started`, `model.restarted`: On a restart, discard the step's earlier text.
- `text.delta`, `reasoning.delta`: The next `text` of the answer, or of the model's reasoning.
- `model.finished`: It has `model`, `text`, `reasoning`, `tool_calls`, `finish_reason`, `usage`
  and `cost`. An answer that broke the schema is in `rejected`, with its `reason`,
  and not in `text`.
- `model.failed`: A pathway's call failed with `error`. Its code may go on without it.

## Tool calls

- `tool.started`, `tool.restarted`: They have `tool` and `arguments`. A restarted write is not
  sent again.
- `tool.progress`: The tool reports `progress`, `total` and `message`.
- `tool.delayed`: The call waits for its workspace or for the run `child`, as `phase` and
  `message` say.
- `tool.finished`: The `outcome` is `ok`, `error` or `unknown`, and `denied` says that a person
  refused the call. `result` is only the start of a text whose `length` is over 48,000, and
  `result_url` then gives all of it.

## People

- `pending.created`: The run waits for the approval, answer or client's result in `pending`.
- `pending.answered`: It has `pending_id`, `ok`, `by`, `timed_out` and `text`, and the
  `arguments` if they were edited.
- `pending.alive`: A client is still at work on `pending_id`.

## Any step

- `step.alive`: A long step is still at work.
- `step.deferred`: The step met `error`, and will be tried again at `until`.
- `step.charged`: The `cost` and `usage` of an attempt that has no result. With `attempt` 0, they
  are those of the child run that the step began.

## Planned agents

Their steps are named `<lane>/<round>`, where a lane is one conversation with a model, such as
`plan-1` or `task-report-1`.

- `intent.classified`: It has `intent_mode`, `confidence` and `reasoning`.
- `capabilities.found`: It has `capabilities`, `down`, `gaps` and `suggestions`.
- `ant.hatched`: A specialist was started for a capability that was missing.
- `plan.made`: It has `tasks` and `waves`.
- `task.started`, `task.finished`: They have `task` and `name`. The second has `status`,
  `output`, `error` and `file`.
- `lane.started`, `lane.ended`: Only the `lane` with `is_answer` streams its text. The second has
  `status` and `error`.
- `answer.validated`: It has `passed`, `findings` and `score`.
- `learning.finished`: It has `action`, `staged_tasks`, `applied_tasks` and `complexity`.

## Other work

- `pathway.started`, `pathway.restarted`, `pathway.planned`: A pass over a pathway's code, and
  the number of model `calls` that it needs next.
- `knowledge.progress`: Files `done` of the `total`, and `failures`.
- `batch.validated`, `batch.progress`, `batch.written`: A batch's file was read, some lines were
  answered, and its results were saved.
- `case.scored`: An evaluation has scored one case.
- `phase.finished`: Memory's upkeep has finished a phase, with its `report`.
"""

from typing import assert_never
from urllib.parse import quote

from shared.llm.conversation import Json
from shared.runs.citations import citations_field
from shared.runs.entries import (
    Answered,
    Asked,
    BranchEnded,
    BranchOpened,
    Charged,
    Created,
    CustomResult,
    Delayed,
    Delta,
    Ended,
    Entry,
    EpochClaimed,
    Heartbeat,
    LeaseRenewed,
    MessageReceived,
    ModelAnswered,
    ModelFailed,
    Noted,
    Paused,
    Rated,
    ReasoningPiece,
    Revised,
    StepClaimed,
    StepDeferred,
    StepResult,
    ToolAnswered,
    ToolProgressed,
    Warned,
)
from shared.runs.log import RunLog
from shared.runs.schema import LogSchema
from shared.runs.views import (
    edit_view,
    ending_view,
    error_view,
    pending_view,
    products_view,
    subject_of,
    unknown_steps,
    usage_view,
)


def event_view(entry: Entry, log: RunLog) -> Json:
    """Each entry is one event, so an event's id is its number in the log."""
    match entry:
        case Created():
            view: Json = {"type": "run.created", **subject_of(entry)}
            view["input"] = entry.task.shown_input()
        case EpochClaimed():
            kind = "run.started" if entry.cause == "start" else "run.resumed"
            view = {"type": kind, "epoch": entry.epoch, "cause": entry.cause}
        case MessageReceived():
            view = {"type": "message.received", "text": entry.text}
        case Asked():
            view = {"type": "pending.created", "step": entry.step, "pending": pending_view(entry)}
        case Delayed():
            view = {"type": "tool.delayed", "step": entry.step, "tool": entry.call.name}
            view |= {"phase": entry.phase, "message": entry.message}
            view |= {"child": entry.child} if entry.child else {}
        case Heartbeat():
            view = {"type": "pending.alive", "pending_id": entry.id}
        case Answered():
            view = _answer_view(entry, log.state.asked[entry.id])
        case Revised() | Paused():
            view = {"type": f"run.{entry.type}"}
        case BranchOpened() | BranchEnded() | Noted():
            view = _branch_view(entry)
        case Rated() | Warned():
            view = _remark_view(entry)
        case Ended():
            view = {"type": f"run.{entry.status}", **ending_view(entry), **products_view(log)}
            view["unknown_steps"] = unknown_steps(log)
        case _:
            view = _step_view(entry, log) | {"step": entry.step, "attempt": entry.attempt}
    return view | {"at": entry.at}


def _answer_view(entry: Answered, asked: Asked) -> Json:
    """A client's result is left to `tool.finished`, which cuts a long one short."""
    answer = {"ok": entry.ok, "by": entry.by, "timed_out": entry.timed_out}
    view: Json = {"type": "pending.answered", "pending_id": entry.id, **answer}
    if asked.kind in ("approval", "question"):
        view["text"] = entry.text
    if entry.edit:
        view |= edit_view(entry.edit) | {"arguments_text": entry.edit.arguments}
    return view


def _remark_view(entry: Rated | Warned) -> Json:
    if isinstance(entry, Rated):
        return {"type": "run.rated", "score": entry.score, "comment": entry.comment}
    return {"type": "run.warning", "message": entry.message}


def _branch_view(entry: BranchOpened | BranchEnded | Noted) -> Json:
    match entry:
        case BranchOpened():
            return {"type": "lane.started", "lane": entry.branch, "is_answer": entry.is_answer}
        case BranchEnded():
            error = entry.ending.error and error_view(entry.ending.error)
            ending = {"status": entry.ending.status, "error": error}
            return {"type": "lane.ended", "lane": entry.branch, **ending}
    return {"type": entry.event, **entry.data} if entry.event else {"type": "run.noted"}


def _step_view(
    entry: StepClaimed
    | LeaseRenewed
    | StepDeferred
    | Delta
    | ReasoningPiece
    | ToolProgressed
    | Charged
    | StepResult,
    log: RunLog,
) -> Json:
    match entry:
        case Charged():
            cost = {"cost": entry.dollars, "unpriced": entry.is_unpriced}
            return {"type": "step.charged", **cost, "usage": usage_view(entry.usage)}
        case StepClaimed():
            return _start_view(entry, log.schema)
        case ReasoningPiece():
            return {"type": "reasoning.delta", "text": entry.text}
        case LeaseRenewed():
            return {"type": "step.alive"}
        case StepDeferred():
            return {"type": "step.deferred", "error": entry.error, "until": entry.until}
        case ToolProgressed():
            progress = {"progress": entry.done, "total": entry.total, "message": entry.message}
            return {"type": "tool.progress", "tool": entry.tool, **progress}
        case Delta():
            return {"type": "text.delta", "text": entry.text, **citations_field(entry.citations)}
        case ModelAnswered():
            message = entry.reply.message
            return {
                "type": "model.finished",
                "model": entry.model,
                **_text_view(entry),
                "reasoning": message.reasoning,
                "tool_calls": [
                    {"tool": c.name, "arguments": c.arguments} for c in message.tool_calls
                ],
                "finish_reason": entry.reply.finish,
                "usage": usage_view(entry.reply.usage),
                "cost": entry.dollars,
                "unpriced": entry.lacks_price,
            }
        case ModelFailed():
            return {"type": "model.failed", "error": error_view(entry.error)}
        case CustomResult():
            return entry.event()
        case ToolAnswered():
            return _result_view(entry, log)
        case _:
            assert_never(entry)


def _result_view(entry: ToolAnswered, log: RunLog) -> Json:
    only_if_set = {
        "denied": entry.outcome == "error" and log.state.was_denied(entry.step),
        "cost": entry.dollars,
        "unpriced": entry.is_unpriced,
        "replayed": entry.replayed,
        "result_url": entry.blob and f"/v1/runs/{log.ref.id}/result?step={quote(entry.step)}",
    }
    return {
        "type": "tool.finished",
        "tool": entry.tool,
        "outcome": entry.outcome,
        "result": entry.text,
        "length": entry.length,
        **{name: value for name, value in only_if_set.items() if value},
    }


def _text_view(answer: ModelAnswered) -> Json:
    """A rejected answer is kept out of `text`, which clients show as the answer."""
    text = answer.reply.message.text or answer.reply.message.refusal
    if answer.rejected:
        return {"text": "", "rejected": {"reason": answer.rejected, "text": text}}
    return {"text": text, **citations_field(answer.reply.message.citations)}


def _start_view(entry: StepClaimed, schema: LogSchema) -> Json:
    verb = "started" if entry.attempt == 1 else "restarted"
    if call := entry.call:
        return {"type": f"tool.{verb}", "tool": call.name, "arguments": call.arguments}
    kind = "pathway" if entry.pathway else schema.step_kind
    return {"type": f"{kind}.{verb}"}
