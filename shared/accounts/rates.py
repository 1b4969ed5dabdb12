"""Requests a minute, shared by all instances. Each leases a block of them, and counts alone.

So a rate is never exceeded, but up to 7.5% of it may go unused for each other instance. While the
store is down, each instance counts the whole rate alone.
"""

import asyncio
import time
from dataclasses import dataclass

from shared.core.cached import OUTAGE_SECONDS, PATIENCE_SECONDS
from shared.core.errors import RateLimited, Unavailable
from shared.storage.documents import Documents

BLOCKS_PER_LIMIT = 20


@dataclass(slots=True)
class _RateLease:
    minute: int
    limit: int
    left: int = 0
    taken: int = 0  # By all instances, as far as is known.
    is_last: bool = False
    renewal: asyncio.Task[None] | None = None


class RateLimits:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._leases: dict[tuple[str, int], _RateLease] = {}
        self._down_until = 0.0

    async def take(self, tenant: str, key_id: str, limit: int) -> None:
        minute = int(time.time() // 60)
        block = max(1, limit // BLOCKS_PER_LIMIT)
        lease = self._leases.get((key_id, limit))  # A key and its replacement may have two limits.
        if not lease or lease.minute != minute:
            lease = self._leases[key_id, limit] = _RateLease(minute, limit)
        while not lease.left:
            if lease.is_last:
                error = RateLimited(f"This key may make {limit} requests a minute.")
                error.headers["retry-after"] = str(60 - int(time.time() % 60))
                raise error
            await asyncio.shield(self._renewal(lease, tenant, key_id, block))
        lease.left -= 1
        if lease.left < block // 2 and not lease.is_last:
            self._renewal(lease, tenant, key_id, block)  # Ahead of need, so that nobody waits.

    def _renewal(
        self, lease: _RateLease, tenant: str, key_id: str, block: int
    ) -> asyncio.Task[None]:
        async def renew() -> None:
            name = f"{key_id}/{lease.minute}/{lease.limit}"
            taken = lease.taken + block  # While the store is down, each instance counts alone.
            if time.monotonic() > self._down_until:
                try:
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        total = await self._documents.increment(
                            f"{tenant}/rates", name, {"taken": block}, ttl=120
                        )
                    taken = max(taken, total["taken"])
                except (TimeoutError, Unavailable):
                    self._down_until = time.monotonic() + OUTAGE_SECONDS
            lease.left += max(0, min(block, lease.limit - (taken - block)))
            lease.taken = taken
            lease.is_last = taken >= lease.limit

        if not lease.renewal or lease.renewal.done():
            lease.renewal = asyncio.create_task(renew())
            lease.renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return lease.renewal
