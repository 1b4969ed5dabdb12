"""A run's first step on the instance that took its request, with an orchestration behind it.

The run, its epoch and the claim of that step are stored in one write, so the first answer waits for
no scheduler.
"""

import asyncio
import logging
from typing import TYPE_CHECKING, Protocol

from orchestrators.activities import advance_run
from orchestrators.context import Payload
from orchestrators.tasks import TAIL_AT_START
from shared.core.errors import Unavailable
from shared.runs.scheduler import Epoch

if TYPE_CHECKING:  # The Function app imports this file as it starts.
    from shared.services import Services

logger = logging.getLogger("cortex.runs")


class Orchestrations(Protocol):
    async def start(self, epoch: Epoch) -> None: ...

    async def wake(self, epoch: Epoch, verdict: Payload | None = None) -> bool: ...


async def take_first_step(
    services: "Services", orchestrations: Orchestrations, epoch: Epoch, lease_seconds: float
) -> None:
    """The orchestration goes on from the step's verdict, or by itself once the lease is over."""
    starting = asyncio.create_task(orchestrations.start({**epoch, "patience": lease_seconds}))
    verdict = await advance_run(services, {"epoch": epoch, "item": {}, "tail": TAIL_AT_START})
    try:
        await starting
        await orchestrations.wake(epoch, verdict)
    except Unavailable as error:
        logger.warning("%s is left for the sweep: %s", epoch["run"], error)
