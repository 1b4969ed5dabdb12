"""A thread's turn as events: its run's own, or else ones made from the messages that it keeps.

A thread outlives its runs, and some turns never had one. Its readers need not tell them apart.
"""

from collections.abc import Iterator

from shared.agents.clearance import DENIED
from shared.agents.rounds import task_of
from shared.agents.tool_errors import MAY_HAVE_WRITTEN, UNKNOWN_START
from shared.config import Config
from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.llm.conversation import Json, Message, ToolCall, ToolResult
from shared.runs.history import history_of
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.said import said_view
from shared.runs.scrubbing import scrubbed, scrubbed_call


async def turn_events(
    config: Config, runs: Runs, caller: Principal, turn: Json, messages: list[Message]
) -> tuple[str | None, list[Json]]:
    """The run that they are of, if it is still kept, and the events."""
    if log := await _run_of(runs, caller, turn):
        events = await history_of(config, log)
        if events[0]["input"] is None:  # It is private, but not from those who read its thread.
            events[0]["input"] = said_view(task_of(log).input)
        return log.ref.id, events
    opening = _opening_of(messages)
    made = [
        {"type": "run.created", "input": said_view(opening)},
        *_events_in(config, messages[len(opening) :]),
        *_ending_of(turn["outcome"] or {}),
    ]
    return None, [event | {"id": n, "at": turn["at"]} for n, event in enumerate(made, 1)]


async def _run_of(runs: Runs, caller: Principal, turn: Json) -> RunLog | None:
    if turn.get("is_edited"):  # Then the run still has what was taken out of the turn.
        return None
    try:
        log = await runs.get(caller, turn["run"])
    except NotFound:
        return None
    # Once a run is gone, its Idempotency-Key can give another run the same id.
    return log if log.created.at == turn["at"] else None


def _opening_of(messages: list[Message]) -> list[Message]:
    for number, message in enumerate(messages):
        if message.role in ("assistant", "tool"):
            return messages[:number]
    return messages


def _events_in(config: Config, messages: list[Message]) -> Iterator[Json]:
    calls: list[tuple[str, ToolCall]] = []  # Without a result yet. A model may reuse an id.
    for number, message in enumerate(messages, 1):
        if message.role == "user":
            for said in said_view([message]):
                text = scrubbed(config, said["text"])
                yield {"type": "message.received", "text": text, "files": said["files"]}
        elif message.role == "assistant":
            step = f"main/{number}"
            text = scrubbed(config, message.text or message.refusal)
            reasoning = scrubbed(config, message.reasoning)
            yield {"type": "model.finished", "step": step, "text": text, "reasoning": reasoning}
            calls = [(f"{step}/{index}", call) for index, call in enumerate(message.tool_calls)]
            for step, call in calls:
                arguments = scrubbed_call(config, call).arguments
                yield {
                    "type": "tool.started",
                    "step": step,
                    "tool": call.name,
                    "arguments": arguments,
                }
        for result in message.parts:
            if isinstance(result, ToolResult):
                yield from _finish_of(config, result, calls)


def _finish_of(
    config: Config, result: ToolResult, calls: list[tuple[str, ToolCall]]
) -> Iterator[Json]:
    """Takes the result's call out of `calls`."""
    for index, (step, call) in enumerate(calls):
        if call.id == result.call_id:
            del calls[index]
            about = {"step": step, "tool": call.name, "result": scrubbed(config, result.text)}
            yield {"type": "tool.finished", **about, **_outcome_of(result)}
            return


def _outcome_of(result: ToolResult) -> Json:
    """A message keeps only what the model was told."""
    if result.is_error and result.text.startswith(DENIED):
        return {"outcome": "error", "denied": True}
    if result.is_error:
        return {"outcome": "unknown" if result.text.endswith(MAY_HAVE_WRITTEN) else "error"}
    # A note of an approver's edit may stand before it.
    is_unknown = any(line.startswith(UNKNOWN_START) for line in result.text.split("\n", 2)[:2])
    return {"outcome": "unknown" if is_unknown else "ok"}


def _ending_of(outcome: Json) -> Iterator[Json]:
    cost = {"cost": outcome.get("cost", 0), "unpriced": outcome.get("unpriced", False)}
    yield {"type": "step.charged", "step": "main/0", "attempt": 1, **cost}
    yield {
        "type": f"run.{outcome.get('status', 'completed')}",
        **{name: outcome.get(name) for name in ("finish_reason", "error")},
        **{name: outcome.get(name, []) for name in ("warnings", "files", "sources")},
    }
