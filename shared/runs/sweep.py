"""Repair what crashes and lost messages leave behind."""

import logging
import time
from contextlib import suppress

from shared.errors import CortexError
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.storage.documents import Stale

logger = logging.getLogger("cortex.runs")
# A mark is written before its run. One that is still alone after this long has none coming.
ORPHAN_SECONDS = 3600
MAX_FRUITLESS_EPOCHS = 50


async def sweep(runs: Runs, lease_seconds: float, *, restart: bool = False) -> None:
    """Give each stalled run a new epoch. With `restart` no earlier worker lives: all get one."""
    unfinished = set()
    async for ref, marked_at, etag in runs.due.marks():
        log = runs.log(ref)
        try:
            state = await log.refresh()
            if state.ended:
                await runs.settle(log)
            elif state.created:
                unfinished.add(ref)
                if restart or _is_stalled(log, lease_seconds):
                    await _resume(runs, log, restart)
            elif time.time() > marked_at + ORPHAN_SECONDS:
                with suppress(Stale):
                    await runs.due.clear(ref, etag)
        except (CortexError, ValueError) as error:  # One damaged run must not strand the others.
            logger.warning("%s could not be swept: %s", ref.id, error)
    runs.forget_ended_elsewhere(unfinished)


async def _resume(runs: Runs, log: RunLog, restart: bool) -> None:
    if log.state.fruitless_epochs < MAX_FRUITLESS_EPOCHS:
        logger.info("Resuming %s.", log.ref.id)
        await runs.begin_epoch(log, log.state.epoch + 1, "restart" if restart else "stall")
    else:
        message = (
            f"One step was interrupted {MAX_FRUITLESS_EPOCHS} times. It may be crashing its host."
        )
        await runs.fail(log, CortexError(message, code="too_many_restarts"), log.state.epoch)


def _is_stalled(log: RunLog, lease_seconds: float) -> bool:
    leases = (claim.until for claim in log.state.claims.values())
    return time.time() > max([log.state.last_at + lease_seconds, *leases])
