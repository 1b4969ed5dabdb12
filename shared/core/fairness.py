"""Places in a pool, at which tenants take turns.

Work that is stuck frees no place, so some pools assure each tenant of a few. A pool that protects a
provider or the machine's memory assures none, and is never passed. The users and keys of one tenant
share its turns.
"""

import asyncio
import os
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from shared.core.telemetry.context import current_work

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Tenant = str | None  # Cortex's own work has none, and takes turns as one more tenant.
# Each value is an ordered set, from which a waiter that gives up is removed at once.
Waiting = OrderedDict[Tenant, OrderedDict[asyncio.Future[None], None]]


def has_room(limit: int, assured: int, taken: int, own: int) -> bool:
    """A tenant with fewer than `assured` places is let into a full pool, up to twice its size.

    So one tenant alone can use the whole pool, and work that is stuck there holds up no other.
    """
    return taken < limit or (own < assured and taken < 2 * limit)


class FairSemaphore:
    """A place goes to the waiting tenant that holds fewest. Those that hold as many take turns.

    Background work gets one only when nothing else waits, and leaves the last place free.
    """

    def __init__(self, limit: int, assured: int = 0) -> None:
        self.limit = limit
        self.taken = 0
        self._assured = assured
        self._held = Counter[Tenant]()
        self._waiting: Waiting = OrderedDict()
        self._background: Waiting = OrderedDict()

    @asynccontextmanager
    async def place(self) -> AsyncIterator[None]:
        """For the tenant whose work is running."""
        tenant = current_work().tenant
        await self.acquire(tenant)
        try:
            yield
        finally:
            self.release(tenant)

    async def acquire(self, tenant: Tenant) -> None:
        turn = asyncio.get_running_loop().create_future()
        waiting = self._background if current_work().is_background else self._waiting
        waiting.setdefault(tenant, OrderedDict())[turn] = None
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                _remove(waiting, tenant, turn)
            else:  # It had just been let in.
                self.release(tenant)
            raise

    def release(self, tenant: Tenant) -> None:
        self.taken -= 1
        self._held[tenant] -= 1
        if not self._held[tenant]:
            del self._held[tenant]
        for waiting in (self._waiting, self._background):
            if tenant in waiting:
                waiting.move_to_end(tenant)
        self._admit()

    def has_room_for(self, tenant: Tenant) -> bool:
        return has_room(self.limit, self._assured, self.taken, self._held[tenant])

    def ahead_of(self, tenant: Tenant) -> int:
        """About how many would get a place before this tenant's next."""
        own = len(self._waiting.get(tenant, ()))
        return sum(min(len(turns), own + 1) for turns in self._waiting.values())

    @property
    def is_full(self) -> bool:
        """For the work that is running."""
        return self.taken >= (
            self._background_limit if current_work().is_background else self.limit
        )

    @property
    def _background_limit(self) -> int:
        return max(1, self.limit - 1)

    def _admit(self) -> None:
        while waiting := self._waiting or self._background:
            tenant = min(waiting, key=self._held.__getitem__)
            if waiting is self._background and self.taken >= self._background_limit:
                return
            if not self.has_room_for(tenant):
                return
            turn = next(iter(waiting[tenant]))
            _remove(waiting, tenant, turn)
            if not turn.cancelled():
                self.taken += 1
                self._held[tenant] += 1
                turn.set_result(None)


def _remove(waiting: Waiting, tenant: Tenant, turn: asyncio.Future[None]) -> None:
    if turns := waiting.get(tenant):
        turns.pop(turn, None)
        if not turns:
            del waiting[tenant]


class FairThreads:
    """For work that can take long. `asyncio.to_thread` has few threads, and files need them."""

    def __init__(self, limit: int, assured: int) -> None:
        self._limit = limit
        self._assured = assured
        self._pools: WeakKeyDictionary[
            asyncio.AbstractEventLoop, tuple[FairSemaphore, ThreadPoolExecutor]
        ] = WeakKeyDictionary()

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            places = FairSemaphore(self._limit, self._assured)
            self._pools[loop] = places, ThreadPoolExecutor(2 * self._limit, "cortex-work")
        places, threads = self._pools[loop]
        tenant = current_work().tenant
        context = copy_context()

        def finish(working: asyncio.Future[T]) -> None:
            places.release(tenant)
            working.exception()  # Or asyncio would log one that no caller is left to get.

        await places.acquire(tenant)
        working = loop.run_in_executor(threads, lambda: context.run(function, *arguments))
        # A thread cannot be stopped, so it keeps its place even if its caller leaves.
        working.add_done_callback(finish)
        await asyncio.wait([working])
        return working.result()


CORES = max(2, os.cpu_count() or 0)
computing = FairThreads(CORES + 2, assured=1)
custom_code = FairThreads(32, assured=4)  # The operator's own functions, which may block.
