"""A branch's work: the agent loop or one tool call, within the branch's own time limit."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from shared.agents.driver import LoopDriver
from shared.agents.results import whole_text
from shared.agents.rounds import calls_of
from shared.agents.task import AgentTask, Bounds
from shared.core.errors import CortexError, Unavailable
from shared.llm.conversation import ToolCall
from shared.llm.routing.gate import working_time
from shared.runs.branch import BranchLog
from shared.runs.entries import BranchOpened, Ended, Failure, ToolAnswered
from shared.runs.errors import Refused, RetryAt
from shared.runs.log import RunLog
from shared.runs.passes import Pass

MAX_ERROR_CHARACTERS = 2000


def call_branch(task: AgentTask, call: ToolCall, bounds: Bounds) -> BranchOpened:
    """A branch of the run of `task` that makes one call, with its checks and its approval."""
    chat = replace(task.chat, given=None) if task.chat else None
    own_task = replace(task, input=[], turn=None, bounds=bounds, task_types=[], chat=chat)
    return BranchOpened(task=own_task, call=call)


async def run_branch(
    driver: LoopDriver,
    log: RunLog,
    name: str,
    epoch: int,
    work: Callable[[BranchLog], Awaitable[ToolAnswered]] | None = None,
) -> None:
    """Work on a branch until it has ended. Raises `Busy` if it must wait.

    `work`, if it is given, stands in for the loop, and its result ends the branch.
    """
    branch = BranchLog(log, name)
    seconds = branch.opened.seconds
    if time.time() < branch.opened.not_before:
        raise RetryAt(branch.opened.not_before)
    if branch.state.ended:
        return
    try:
        # Only its own work is counted, and so no wait for a person.
        async with working_time(seconds and seconds - branch.state.worked_seconds):
            if work:
                await _end_with(branch, await work(branch))
            elif branch.opened.call:
                await _end_with(branch, await _make_call(driver, branch, epoch))
            else:
                await driver.run(branch, epoch)
    except TimeoutError:
        failure = Failure(f"It took more than {seconds:g} s.", "timed_out", 504)
        await Pass(log).end_branch(name, Ended(status="failed", error=failure))
    except (Refused, Unavailable):
        if log.state.ended or not branch.state.ended:
            raise
    except CortexError as error:
        await Pass(log).end_branch(name, Ended(status="failed", error=Failure.of(error)))


async def _make_call(driver: LoopDriver, branch: BranchLog, epoch: int) -> ToolAnswered:
    await driver.calls.make(branch, epoch, 1, 0)
    _, result = calls_of(branch, 1)[0]
    assert result
    return result


async def _end_with(branch: BranchLog, result: ToolAnswered) -> None:
    text = await whole_text(branch, result)
    if result.outcome == "ok":
        ending = Ended(status="completed", output=text, details={"format": result.format})
    else:
        failure = Failure(text[:MAX_ERROR_CHARACTERS], _error_code(branch, result), 502)
        ending = Ended(status="failed", error=failure)
    await branch.append(ending)


def _error_code(branch: BranchLog, result: ToolAnswered) -> str:
    if not all(answer.ok for answer in branch.state.answers.values()):
        return "approval_denied"
    if result.outcome == "unknown":
        return "outcome_unknown"
    return result.code or "task_failed"
