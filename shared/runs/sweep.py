"""Repair what crashes and lost messages leave behind.

It reads the index of runs at work (`due.py`), and leaves alone any run that is younger than a
lease. It gives a silent run a new epoch, unless that only waits for its turn, and finishes the
views of a run that has ended.
"""

import logging
import time
from contextlib import suppress

from shared.core.errors import CortexError
from shared.core.isolation import isolated
from shared.runs.due import Mark
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.storage.documents import Stale
from shared.storage.sorted_index import sortable

logger = logging.getLogger("cortex.runs")
# A mark is written before its run. One that is still alone after this long has none coming.
ORPHAN_SECONDS = 3600
MAX_FRUITLESS_EPOCHS = 50
"""Limit: Times that one step is interrupted by a crash. Its run then fails, since it may be the
cause.
"""
TIMER_GRACE_SECONDS = 1  # For a waiting run's own timer to act first.
PARENT_SECONDS = 1200  # It has nothing to log while its children work, and they wake it.


async def sweep(runs: Runs, lease_seconds: float, *, restart: bool = False) -> None:
    """Give each stalled run a new epoch. With `restart` no earlier worker lives: all get one."""
    working = set()
    lease_ago = sortable(time.time() - lease_seconds)
    async for mark in runs.due.marks():
        if mark.row_key > lease_ago and not restart:
            working.add(mark.ref)  # Most runs are too young to have stalled, and are not read.
            continue
        with isolated(mark.ref.id):
            if mark.at <= time.time() and await _look_after(runs, mark, lease_seconds, restart):
                working.add(mark.ref)
    runs.keep_warm_only(working)


async def _look_after(runs: Runs, mark: Mark, lease_seconds: float, restart: bool) -> bool:
    """Whether the run is at work."""
    log, now = runs.log(mark.ref), time.time()
    state = await log.refresh()
    if state.ended:
        await runs.settle(log)
    elif not state.created:
        if now > mark.at + ORPHAN_SECONDS:
            with suppress(Stale):
                await runs.due.clear(mark.ref, mark.etag)
                await runs.credentials.delete(mark.ref)
                await runs.masked_values.delete(mark.ref)
    elif (until := _rests_until(log)) is None:
        leases = (claim.until for claim in state.claims.values())
        silence = PARENT_SECONDS if state.children and not state.claims else lease_seconds
        if restart or now > max([state.last_at + silence, *leases]):
            await _resume(runs, log, restart)
        elif state.children and now > state.last_at + lease_seconds:
            await runs.wake(log, was_waiting=True)  # A command cannot, and a crash may not have.
        return True
    elif (restart and not state.pending) or now > until + TIMER_GRACE_SECONDS:
        await _resume(runs, log, restart)
    elif now > mark.at + lease_seconds:  # Whoever marked it has added their entry by now.
        await runs.announce(log)
        with suppress(Stale):
            if until == float("inf"):
                await runs.put_in_lists(log)
                await runs.due.clear(mark.ref, mark.etag)
            else:
                await runs.due.postpone(mark, until)
    return False


def _rests_until(log: RunLog) -> float | None:
    """When there is next work to do, if there is none now. It may be infinite."""
    state = log.state
    if state.status == "waiting" and not state.holds_a_call:
        return min(map(state.deadline, state.pending.values()))
    return state.deferred_until if log.schema.rests_when_deferred else None


async def _resume(runs: Runs, log: RunLog, restart: bool) -> None:
    if runs.is_queued(log):  # A new epoch would only join the same queue, at its back.
        return
    if log.state.fruitless_epochs < MAX_FRUITLESS_EPOCHS:
        logger.info("Resuming %s.", log.ref.id)
        await runs.begin_epoch(log, log.state.epoch + 1, "restart" if restart else "stall")
    else:
        message = (
            f"One step was interrupted {MAX_FRUITLESS_EPOCHS} times. It may be crashing its host."
        )
        await runs.fail(log, CortexError(message, code="too_many_restarts"), log.state.epoch)
