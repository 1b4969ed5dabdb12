"""Where an agent's work lies in its run's log."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256

from shared.agents.task import AgentTask, ThreadTurn
from shared.llm.conversation import ToolCall
from shared.runs.branch import BranchLog
from shared.runs.entries import ModelAnswered, ToolAnswered, Warned
from shared.runs.log import MAIN, RunLog

EXTENSION = "timeout_ext"  # The branch that asks for more time. Clients know its question by this.
PENDING_ID = re.compile(r"call_([\w-]{22})_\d+_\d+", re.ASCII)


def task_of(log: RunLog) -> AgentTask:
    task = log.task_as(AgentTask)
    if not (revised := log.state.revised):
        return task
    given = [*revised.system, *(message for message in task.input if message.role != "system")]
    return replace(task, input=given, caller_tools=revised.caller_tools, options=revised.options)


def has_own_tools(log: RunLog) -> bool:
    """Every run has, except an ant's, which borrows its parent's."""
    parent = log.created.parent
    return parent is None or parent.has_own_tools


def model_step(log: RunLog, round_number: int) -> str:
    return f"{log.branch}/{round_number}"


def tool_step(log: RunLog, round_number: int, call: int) -> str:
    return f"{log.branch}/{round_number}/{call}"


def pending_id(log: RunLog, round_number: int, call: int) -> str:
    """It names its run, as it may be all that a client sends back, in OpenAI's 40 characters."""
    if log.branch != MAIN:
        branch = sha256(f"{log.ref.id} {log.branch}".encode()).hexdigest()[:16]
        return f"{EXTENSION if log.branch == EXTENSION else 'ask'}_{branch}_{round_number}_{call}"
    run = urlsafe_b64encode(bytes.fromhex(log.ref.id.removeprefix("run_"))).decode().rstrip("=")
    return f"call_{run}_{round_number}_{call}"


def run_named_by(pending: str) -> str | None:
    found = PENDING_ID.fullmatch(pending)
    return found and f"run_{urlsafe_b64decode(found[1] + '==').hex()}"


def answer_of(log: RunLog, round_number: int) -> ModelAnswered | None:
    answer = log.state.results.get(model_step(log, round_number))
    return answer if isinstance(answer, ModelAnswered) else None


def latest_round(log: RunLog) -> int:
    """The last round that the model answered, or the first."""
    steps = (
        step
        for step, result in reversed(log.state.results.items())
        if isinstance(result, ModelAnswered)
    )
    return int(next(steps, model_step(log, 1)).rpartition("/")[2])


def calls_of(log: RunLog, round_number: int) -> list[tuple[ToolCall, ToolAnswered | None]]:
    answer = answer_of(log, round_number)
    calls = answer.reply.message.tool_calls if answer else []
    results = (log.state.results.get(tool_step(log, round_number, n)) for n in range(len(calls)))
    return [
        (c, r if isinstance(r, ToolAnswered) else None) for c, r in zip(calls, results, strict=True)
    ]


def results_before(log: RunLog) -> int:
    """How many tool results its thread had when the run began."""
    first = answer_of(log, 1)
    return first.rendering.results_before if first and first.rendering else 0


def all_results(log: RunLog) -> Iterator[ToolAnswered | None]:
    """One for each call, in order. The model knows the nth of a thread as tr_n."""
    for round_number in range(1, latest_round(log) + 1):
        yield from (result for _, result in calls_of(log, round_number))


def whole_run(log: RunLog) -> RunLog:
    return log.run if isinstance(log, BranchLog) else log


def turn_in_thread(log: RunLog) -> ThreadTurn | None:
    """A branch has no thread of its own, so this is its run's."""
    task = whole_run(log).created.task
    return task.turn if isinstance(task, AgentTask) else None


def asks_before_writes(log: RunLog) -> bool:
    """Whether a write of its own might repeat one of an answer that is being replaced."""
    source = turn_in_thread(log) or log.created.parent
    return bool(source and source.asks_before_writes)


async def warn(log: RunLog, *warnings: str) -> None:
    """Each once, as a step may be done again."""
    for warning in warnings:
        if warning not in whole_run(log).state.warnings:
            await log.append(Warned(message=warning))


def call_key(log: RunLog, step: str) -> str:
    """The same for every attempt at one tool call, and for no other call."""
    return f"{log.ref.id} {log.created.at} {step}"
