"""A run's entries, as the events of its stream. These names are permanent."""

from typing import assert_never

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
