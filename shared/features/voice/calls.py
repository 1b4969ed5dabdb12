"""A realtime model's tool call, made as a run of its own."""

import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

import orjson

from shared.agents.branches import call_branch
from shared.agents.entities import Entities, entity_of
from shared.agents.results import INSPECT
from shared.agents.run_kind import BranchingKind
from shared.agents.task import AgentTask, Bounds
from shared.core.errors import Conflict
from shared.core.principal import Principal
from shared.llm.conversation import Json, Message, Options, ToolCall
from shared.llm.frames import FileText
from shared.runs.entries import Ended
from shared.runs.log import RunLog
from shared.runs.passes import Pass
from shared.runs.runs import Runs
from shared.runs.state import RunState
from shared.runs.views import run_view

RESULT_CHARACTERS = 16_000
"""Limit: Characters of a tool's result that a voice model is shown, as its window is small. It can
read on with `InspectToolResult`.
"""


@dataclass(frozen=True)
class VoiceCallKind(BranchingKind):
    """Its input ends with the call, which a model has made already. No model is asked."""

    entities: Entities

    name = "voice_call"

    async def ending(self, log: RunLog) -> Ended:
        task = log.task_as(AgentTask)
        entity = await entity_of(self.entities, log)
        bounds = Bounds(entity.settings.tools or [INSPECT])
        opening = partial(call_branch, task, task.input[-1].tool_calls[0], bounds)
        return replace(await Pass(log).branch("call", opening), at=time.time())


async def start(runs: Runs, caller: Principal, entity: str, session: str, call: ToolCall) -> RunLog:
    """A repeat meets the first one's run."""
    log = _log(runs, caller, session, call.id)
    given = [*await _result_to_read(runs, caller, session, call), Message("assistant", [call])]
    task = AgentTask(entity=entity, input=given, options=Options())
    mark = sha256(orjson.dumps([entity, call.name, call.arguments])).hexdigest()
    try:
        await runs.start(log, VoiceCallKind.name, caller, task, fingerprint=mark)
    except Conflict:
        message = "call_id: was already used for a different call"
        raise Conflict(message, field="call_id", code="call_id_reused") from None
    return log


def _log(runs: Runs, caller: Principal, session: str, call_id: str) -> RunLog:
    return runs.log_for(caller, f"voice {session} {call_id}")


async def _result_to_read(
    runs: Runs, caller: Principal, session: str, call: ToolCall
) -> list[Message]:
    """Each call is a run of its own, so one that reads an earlier result gets that as a file."""
    if call.name.lower() != INSPECT.lower():
        return []
    try:
        reference = orjson.loads(call.arguments)["resultRef"].strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        return []  # The run tells the model what is wrong.
    ended = (await _log(runs, caller, session, reference).refresh()).ended
    if not (ended and ended.output):
        return []
    return [Message("user", [FileText("result", reference, ended.output).as_part()])]


async def progress(log: RunLog, call: ToolCall) -> AsyncGenerator[Json, None]:
    """Its view each time that it begins to wait for a person, and when it has ended."""
    shown: set[str] = set()

    def has_new_question(state: RunState) -> bool:
        return state.status == "waiting" and not shown.issuperset(state.pending)

    while True:
        await log.wait_until(has_new_question)
        shown.update(log.state.pending)
        view = view_of(log, call)
        yield view
        if view["item"]:
            return


def view_of(log: RunLog, call: ToolCall) -> Json:
    run = run_view(log)
    item = None
    if ended := log.state.ended:
        failure = ended.error.message if ended.error else "The call was cancelled."
        text = (ended.output or "") if ended.status == "completed" else f"Error: {failure}"
        item = output_of(call, text)
    shown = {name: run[name] for name in ("status", "pending", "files")}
    return {"call_id": call.id, "name": call.name, "run_id": run["id"], **shown, "item": item}


def output_of(call: ToolCall, text: str) -> Json:
    if len(text) > RESULT_CHARACTERS:
        text = (
            f"{text[:RESULT_CHARACTERS]}\n[This is the start of {len(text)} characters. {INSPECT} "
            f"searches them, or reads on from offset {RESULT_CHARACTERS}, as the resultRef "
            f"`{call.id}`.]"
        )
    return {"type": "function_call_output", "call_id": call.id, "output": text}
