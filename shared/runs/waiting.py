"""Waiting for a run within a request, which cannot be held open for days."""

import asyncio
from collections.abc import Callable

from shared.core.errors import CortexError, Overdue, Unavailable
from shared.core.telemetry.context import current_work
from shared.runs.entries import Ended
from shared.runs.log import RunLog
from shared.runs.state import RunState

APPROVAL_SECONDS = 60
"""Limit: Seconds that a plain request waits for an approval. It then gets 409 `run_waiting`, and
the run goes on waiting.
"""


async def completed(log: RunLog) -> Ended:
    """Wait for the run's end. Raises if it fails, is cancelled or takes too long."""
    await settled(log)
    return check_completed(log)


def has_returned_calls(state: RunState) -> bool:
    return state.waits_only_for("tool_call")


def is_callers_turn(state: RunState) -> bool:
    """Whether it waits only for its caller: for its own tools, or approvals that it may give."""
    if state.status != "waiting":
        return False
    assert state.created
    is_operator = state.created.caller.approves_as_operator
    return all(
        asked.kind in ("tool_call", "approval") and (is_operator or not asked.for_operator)
        for asked in state.pending.values()
    )


async def settled(log: RunLog, stops: Callable[[RunState], bool] = has_returned_calls) -> None:
    """Wait for the run's end, or for a state at which its caller `stops`."""
    work = current_work()
    work.run_id = log.ref.id
    overdue = asyncio.timeout_at(work.deadline)
    patience = asyncio.timeout(None)

    def is_settled(state: RunState) -> bool:
        needs_person = any(a.kind in ("approval", "question") for a in state.pending.values())
        limit = asyncio.get_running_loop().time() + APPROVAL_SECONDS
        patience.reschedule(limit if needs_person else None)
        return stops(state)

    try:
        async with overdue, patience:
            await log.wait_until(is_settled)
    except TimeoutError:
        if overdue.expired():
            message = "The run takes longer than a request may wait, and goes on."
            raise Overdue(f"{message} See GET /v1/runs/{log.ref.id}.") from None
        message = "The run is waiting for an approval or an answer, and goes on with one."
        raise error_about(log, message, "run_waiting", 409) from None
    except Unavailable as error:
        raise error_about(log, error.message, error.code, error.status) from None


def check_completed(log: RunLog) -> Ended:
    ended = log.state.ended
    assert ended
    if ended.error:
        raise error_about(log, ended.error.message, ended.error.code, ended.error.status)
    if ended.status == "cancelled":
        raise error_about(log, "The run was cancelled.", "run_cancelled", 409)
    return ended


def error_about(log: RunLog, message: str, code: str, status: int = 502) -> CortexError:
    return CortexError(f"{message} See GET /v1/runs/{log.ref.id}.", code=code, status=status)
