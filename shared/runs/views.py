"""A run, as the API shows them. These names are permanent."""

from dataclasses import asdict
from urllib.parse import quote

import orjson

from shared.core.json_text import valid_json
from shared.core.principal import user_of
from shared.llm.conversation import Json, Usage
from shared.runs.citations import sources_view
from shared.runs.entries import (
    Asked,
    Created,
    Edit,
    Ended,
    Failure,
    Rated,
    ToolAnswered,
)
from shared.runs.log import RunLog

ENDING = ("output", "output_parsed", "finish_reason", "error")
TOKEN_COUNTS = tuple(asdict(Usage()))


def run_view(log: RunLog) -> Json:
    state, ended = log.state, log.state.ended
    subject = log.created.task.subject()
    return {
        "id": log.ref.id,
        "object": "run",
        "status": state.shown_status,
        **subject_of(log.created),
        "version": subject.version,
        "metadata": subject.metadata,
        "feedback": _feedback_view(state.rating) if state.rating else None,
        "title": log.created.task.title(),
        "parent": log.created.parent.run if log.created.parent else None,
        "created_at": log.created.at,
        "ended_at": ended.at if ended else None,
        **(ending_view(ended) if ended else dict.fromkeys(ENDING)),
        **products_view(log),
        **log.schema.view(state),
        "pending": [pending_view(asked) for asked in state.pending.values()],
        **({"edits": edits} if (edits := _edits_of(log)) else {}),
        "usage": usage_view(state.usage),
        **cost_view(log),
    }


def cost_view(log: RunLog) -> Json:
    return {"cost": round(log.state.dollars, 9), "unpriced": bool(log.state.unpriced)}


def products_view(log: RunLog) -> Json:
    """What goes with its answer."""
    # Derived, not logged, so that no crash can come between an outcome and its warning.
    unknown = [
        f"Outcome unknown: the call at step {step} may have taken effect."
        for step in unknown_steps(log)
    ]
    return {
        "warnings": log.state.warnings + unknown,
        "files": [
            file | {"url": f"/v1/runs/{log.ref.id}/files/{quote(name, safe='')}"}
            for name, file in files_of(log).items()
        ],
        "sources": sources_view(log),
    }


def _feedback_view(rated: Rated) -> Json:
    return {"score": rated.score, "comment": rated.comment, "created_at": rated.at}


def files_of(log: RunLog) -> dict[str, Json]:
    """By name, the last of each: the stored files that it made, and any that its log holds."""
    return {file["name"]: file for file in _all_files(log)}


def stored_files_of(log: RunLog) -> list[str]:
    """The ids of all that go with it, even where a later one has the same name."""
    made = [file["id"] for file in _all_files(log) if "id" in file]
    return made + log.created.task.copied_files()


def _all_files(log: RunLog) -> list[Json]:
    files = list(log.schema.files(log.state))
    for result in log.state.results.values():
        if isinstance(result, ToolAnswered):
            files += result.files
    return files


def subject_of(created: Created) -> Json:
    subject = created.task.subject()
    trial = {"replay_of": subject.replay_of} if subject.trial else {}
    return trial | {
        "entity": subject.entity,
        "pathway": subject.pathway,
        "thread": subject.thread,
        "user": user_of(created.caller.user),
    }


def pending_view(asked: Asked) -> Json:
    form = {"server": asked.form.server, "schema": asked.form.schema} if asked.form else {}
    return {
        "id": asked.id,
        "kind": asked.kind,
        "tool": asked.call.name,
        **_arguments_view(asked.call.arguments),
        **_defaults_view(asked.defaults),
        "operator_only": asked.for_operator,
        "created_at": asked.at,
        "expires_at": asked.until,
        **form,
    } | {key: value for key, value in (("preview", asked.preview), ("via", asked.via)) if value}


def _arguments_view(text: str) -> Json:
    """Also as text, since JavaScript would round long numbers and put keys in another order."""
    arguments = orjson.loads(text or "{}")
    return {"arguments": arguments, "arguments_text": orjson.dumps(arguments).decode()}


def _defaults_view(defaults: Json) -> Json:
    if not defaults:
        return {}
    return {"defaults": defaults, "defaults_text": orjson.dumps(defaults).decode()}


def edit_view(edit: Edit) -> Json:
    preview = {"preview": edit.preview} if edit.preview else {}
    return {"arguments": orjson.loads(edit.arguments), **preview}


def _edits_of(log: RunLog) -> list[Json]:
    """The calls that were approved with other arguments than the model gave."""
    edits = []
    for answer in log.state.answers.values():
        if answer.edit:
            call = log.state.asked[answer.id].call
            about = {"pending_id": answer.id, "tool": call.name, "by": answer.by}
            proposed = {"proposed_arguments": orjson.loads(call.arguments or "{}")}
            edits.append(about | proposed | edit_view(answer.edit))
    return edits


def error_view(failure: Failure) -> Json:
    return {"message": failure.message, "code": failure.code}


def ending_view(ended: Ended) -> Json:
    error = ended.error and error_view(ended.error)
    # Not kept twice. An erasure may have rewritten the text since it was checked.
    parsed = valid_json(ended.output) if ended.is_typed and ended.output else None
    return {
        "output": ended.output,
        "output_parsed": parsed,
        "finish_reason": ended.finish,
        "error": error,
    }


def unknown_steps(log: RunLog) -> list[str]:
    """Those whose calls may or may not have taken effect."""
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
    return steps


def usage_view(usage: Usage) -> Json:
    counts = {name: getattr(usage, name) for name in TOKEN_COUNTS}  # `asdict` is ten times slower.
    return counts | {"total_tokens": usage.input_tokens + usage.output_tokens}
