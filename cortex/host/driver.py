"""Runs orchestrations on the event loop. It stores nothing: each run's log says how to go on."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from datetime import UTC, datetime
from functools import partial
from math import ceil
from typing import Any, cast

from orchestrators.activities import OVER
from orchestrators.context import Orchestrator, Payload, instance_id
from shared.core.fairness import FairSemaphore
from shared.runs.scheduler import Epoch

logger = logging.getLogger("cortex.runs")
MAX_ACTIVITIES = 512
"""Limit: Steps of runs that `cortex serve` works on at once. More wait, and tenants take turns.
Each tenant is assured of a sixteenth, until there are twice as many.
"""
ASSURED_SHARE = 16  # Each tenant is sure of one in so many.

RunActivity = Callable[[str, Payload], Awaitable[Payload]]


class AsyncioDriver:
    """The `Scheduler` of `cortex serve`."""

    works_here = True

    def __init__(
        self,
        orchestrator: Orchestrator,
        run_activity: RunActivity,
        max_activities: int = MAX_ACTIVITIES,
    ) -> None:
        self._orchestrator = orchestrator
        self._run_activity = run_activity
        self._slots = FairSemaphore(max_activities, ceil(max_activities / ASSURED_SHARE))
        self._contexts: dict[str, _AsyncioContext] = {}  # Of the orchestrations under way.
        self._queued: dict[str, int] = {}  # Their activities that wait for a slot.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_accepting = True

    async def start(self, epoch: Epoch) -> None:
        if self._is_accepting and instance_id(epoch) not in self._contexts:
            context = _AsyncioContext(partial(self._start_activity, epoch))
            self._contexts[instance_id(epoch)] = context
            self._spawn(self._drive(context, epoch))

    def can_start_here(self, tenant: str) -> bool:
        return self._is_accepting and self._slots.has_room_for(tenant)

    async def start_here(self, epoch: Epoch, lease_seconds: float) -> None:
        await self.start(epoch)

    async def wake(self, epoch: Epoch, verdict: Payload | None = None) -> bool:
        context = self._contexts.get(instance_id(epoch))
        if context:
            context.wakes.put_nowait(verdict)
        return context is not None

    def is_queued(self, epoch: Epoch) -> bool:
        return instance_id(epoch) in self._queued

    def refuse_new_work(self) -> None:
        """The activities under way go on."""
        self._is_accepting = False

    async def stop(self) -> None:
        """What is cut short here is resumed from its log at the next start."""
        self.refuse_new_work()
        await _cancel(self._tasks)
        self._contexts.clear()

    async def _drive(self, context: "_AsyncioContext", epoch: Epoch) -> None:
        try:
            orchestration = self._orchestrator(context, epoch)
            awaited = next(orchestration)
            while True:
                winner = await _first_done(cast(list[asyncio.Task[Any]], awaited))
                awaited = orchestration.send((winner, winner.result()))
        except StopIteration:
            pass
        except Exception:
            logger.exception("%s met a fault in Cortex, and is left to the sweep.", epoch["run"])
        finally:
            del self._contexts[instance_id(epoch)]
            await _cancel(context.waits)

    def _start_activity(self, epoch: Epoch, name: str, payload: Payload) -> asyncio.Task[Payload]:
        return self._spawn(self._activity(epoch, name, payload))

    async def _activity(self, epoch: Epoch, name: str, payload: Payload) -> Payload:
        await self._wait_for_slot(epoch)
        try:
            if self._is_accepting:
                return await self._run_activity(name, payload)
        except Exception:
            logger.exception("%s met a fault in Cortex. Its run is left to the sweep.", name)
        finally:
            self._slots.release(epoch["tenant"])
        return {"verdict": OVER}

    async def _wait_for_slot(self, epoch: Epoch) -> None:
        instance = instance_id(epoch)
        self._queued[instance] = self._queued.get(instance, 0) + 1
        try:
            await self._slots.acquire(epoch["tenant"])
        finally:
            self._queued[instance] -= 1
            if not self._queued[instance]:
                del self._queued[instance]

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        # An empty context, or the work would count as that of the request that started it.
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


class _AsyncioContext:
    """One orchestration's `OrchestrationContext`."""

    def __init__(self, start_activity: Callable[[str, Payload], asyncio.Task[Payload]]) -> None:
        self.wakes = asyncio.Queue[Payload | None]()  # Those that no wait has taken yet.
        self.waits: set[asyncio.Task[Any]] = set()  # Unlike activities, these end with it.
        self._start_activity = start_activity

    def now(self) -> datetime:
        return datetime.now(UTC)

    def call_activity(self, name: str, payload: Payload) -> asyncio.Task[Payload]:
        return self._start_activity(name, payload)

    def timer(self, at: datetime) -> asyncio.Task[Any]:
        return self._wait(self._sleep_until(at))

    def wait_for_wake(self) -> asyncio.Task[Any]:
        return self._wait(self.wakes.get())

    async def _sleep_until(self, at: datetime) -> None:
        # The loop has a clock of its own, by which a sleep can end early.
        while (seconds := (at - self.now()).total_seconds()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(seconds)

    def _wait(self, wait: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(wait)
        self.waits.add(task)
        task.add_done_callback(self.waits.discard)
        return task


async def _first_done(tasks: list[asyncio.Task[Any]]) -> asyncio.Task[Any]:
    if len(tasks) == 1:  # The usual case, for which `wait` costs two more turns of the loop.
        await tasks[0]
        return tasks[0]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    return next(task for task in tasks if task.done())


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
