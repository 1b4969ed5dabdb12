"""A run and its entries, as the API shows them. These names are permanent."""

from dataclasses import asdict
from typing import assert_never

from shared.llm.conversation import Json, Usage
from shared.runs.entries import (
    AgentTask,
    CallsPlanned,
    Created,
    Delta,
    Ended,
    Entry,
    EpochClaimed,
    Failure,
    LeaseRenewed,
    MessageReceived,
    ModelAnswered,
    ModelFailed,
    StepClaimed,
    StepDeferred,
    StepResult,
    ToolAnswered,
    Warned,
)
from shared.runs.log import RunLog


def run_view(log: RunLog) -> Json:
    state, ended = log.state, log.state.ended
    return {
        "id": log.ref.id,
        "object": "run",
        "status": state.status,
        **_subject(log.created),
        "user": log.created.caller.user,
        "created_at": log.created.at,
        "ended_at": ended.at if ended else None,
        **(_ending(ended) if ended else {"output": None, "finish_reason": None, "error": None}),
        "warnings": state.warnings + _unknown_outcomes(log),
        "files": [],
        "pending": [],
        "usage": _usage(state.usage),
    }


def event_view(entry: Entry) -> Json:
    """Each entry is one event, so an event's id is its number in the log."""
    match entry:
        case Created():
            view: Json = {"type": "run.created", **_subject(entry)}
        case EpochClaimed():
            kind = "run.started" if entry.cause == "start" else "run.resumed"
            view = {"type": kind, "epoch": entry.epoch, "cause": entry.cause}
        case MessageReceived():
            view = {"type": "message.received", "text": entry.text}
        case Warned():
            view = {"type": "run.warning", "message": entry.message}
        case Ended():
            view = {"type": f"run.{entry.status}", **_ending(entry)}
        case _:
            view = _step_view(entry) | {"step": entry.step, "attempt": entry.attempt}
    return view | {"at": entry.at}


def _step_view(entry: StepClaimed | LeaseRenewed | StepDeferred | Delta | StepResult) -> Json:
    match entry:
        case StepClaimed():
            verb = "started" if entry.attempt == 1 else "restarted"
            if call := entry.call:
                return {"type": f"tool.{verb}", "tool": call.name, "arguments": call.arguments}
            return {"type": f"{'pathway' if entry.pathway else 'model'}.{verb}"}
        case LeaseRenewed():
            return {"type": "step.alive"}
        case StepDeferred():
            return {"type": "step.deferred", "error": entry.error, "until": entry.until}
        case Delta():
            return {"type": "text.delta", "text": entry.text}
        case ModelAnswered():
            message = entry.reply.message
            return {
                "type": "model.finished",
                "model": entry.model,
                "text": message.text or message.refusal,
                "tool_calls": [
                    {"tool": c.name, "arguments": c.arguments} for c in message.tool_calls
                ],
                "finish_reason": entry.reply.finish,
                "usage": _usage(entry.reply.usage),
            }
        case ModelFailed():
            return {"type": "model.failed", "error": _error(entry.error)}
        case CallsPlanned():
            return {"type": "pathway.planned", "calls": len(entry.calls)}
        case ToolAnswered():
            return {
                "type": "tool.finished",
                "tool": entry.tool,
                "outcome": entry.outcome,
                "result": entry.text,
            }
        case _:
            assert_never(entry)


def _subject(created: Created) -> Json:
    if isinstance(created.task, AgentTask):
        return {"entity": created.task.entity, "pathway": None}
    return {"entity": None, "pathway": created.task.pathway}


def _error(failure: Failure) -> Json:
    return {"message": failure.message, "code": failure.code}


def _ending(ended: Ended) -> Json:
    error = ended.error and _error(ended.error)
    return {"output": ended.output, "finish_reason": ended.finish, "error": error}


def _unknown_outcomes(log: RunLog) -> list[str]:
    """Derived, not logged, so that no crash can come between an outcome and its warning."""
    state = log.state
    steps = [
        s
        for s, r in state.results.items()
        if isinstance(r, ToolAnswered) and r.outcome == "unknown"
    ]
    if state.ended:
        steps += [
            step
            for step, claim in state.claims.items()
            if claim.once and (step, claim.attempt) != state.ended.attempt
        ]
    return [f"Outcome unknown: the call at step {step} may have taken effect." for step in steps]


def _usage(usage: Usage) -> Json:
    return asdict(usage) | {"total_tokens": usage.input_tokens + usage.output_tokens}
