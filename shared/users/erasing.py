"""Erasing a user. The intent is stored first, so that any instance can finish what one began.

Whoever holds the intent's lease puts up a fence for the user, cancels the user's runs, and waits
until every instance has seen the fence. Each feature then erases its part. Last, the name is taken
off the intent, and the store removes its own traces.

An erasure reads all of the tenant's data, so its time grows with the tenant. It also covers what
requests with no user stored under a `contextId` of that name. Google is asked to revoke the user's
grant, and the user is taken off the `assocUserIds` of agents that were made through the API, which
opens those to nobody else.

Version 0.1.0 did not record whose context variables it saved. They are found if they have been used
since, or if their `contextId` is the user's name or that of one of the user's runs. Any other
expires a year after it was saved.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, replace
from typing import Any

from shared.core.errors import CortexError, NotFound
from shared.core.principal import SYSTEM_TENANT
from shared.storage.collection import Collection, Stored
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.users.fence import KNOWN_SECONDS, Erasure, Fence, digest_of
from shared.users.personal_data import PersonalData

logger = logging.getLogger("cortex.users")
FORMAT = Format("erasure intent")
# For every instance to learn of an erasure, and for the writes that it had let through to land.
SETTLE_SECONDS = KNOWN_SECONDS + 1
POLL_SECONDS = 0.1
RENEWALS_PER_LEASE = 3


@dataclass(frozen=True)
class ErasureIntent:
    tenant: str
    digest: str
    user: str | None  # None once only the store's own leftovers remain.
    began_at: float
    leased_until: float = 0
    error: str | None = None  # Why the last attempt failed.

    @property
    def key(self) -> str:
        return f"{self.tenant}/{self.digest}"


class _ErasureLease:
    """One worker's hold on an intent. A second worker might erase what was stored afterwards."""

    def __init__(
        self, intents: Collection[ErasureIntent], stored: Stored[ErasureIntent], seconds: float
    ) -> None:
        self.intent = stored.value
        self._intents = intents
        self._etag = stored.etag
        self._seconds = seconds
        self._writing = asyncio.Lock()

    async def renew(self, **changes: Any) -> None:
        """Raises `Stale` if another worker has taken it."""
        async with self._writing:
            changes = {"leased_until": time.time() + self._seconds} | changes
            intent = replace(self.intent, **changes)
            self._etag = await self._intents.replace(intent.key, intent, self._etag)
            self.intent = intent

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / RENEWALS_PER_LEASE)
            with suppress(CortexError):  # The worker's own next renewal finds out.
                await self.renew()

    async def end(self) -> None:
        async with self._writing:
            await self._intents.delete(self.intent.key, self._etag)


class Eraser:
    def __init__(
        self,
        documents: Documents,
        lease_seconds: float,
        stop_work: Callable[[str, str], Awaitable[None]],
        features: Sequence[PersonalData],
    ) -> None:
        self._documents = documents
        self._intents = Collection(
            documents, f"{SYSTEM_TENANT}/erasure-intents", FORMAT, ErasureIntent
        )
        self._fence = Fence(documents)
        self._lease_seconds = lease_seconds
        self._stop_work = stop_work
        self._features = features
        self._workers: dict[str, asyncio.Task[None]] = {}

    async def erase(self, tenant: str, user: str, seconds: float) -> dict[str, Any]:
        """Begin it, or join the one under way. Return its status when it ends or time is up."""
        intent = ErasureIntent(tenant, digest_of(user), user, time.time())
        await self._intend(intent)
        until = time.monotonic() + seconds
        while stored := await self._intents.read(intent.key):
            if stored.value.error or time.monotonic() > until:
                break
            self._work_on(stored)
            await asyncio.sleep(POLL_SECONDS)
        return await self.status(tenant, user)

    async def status(self, tenant: str, user: str) -> dict[str, Any]:
        view = {"object": "erasure", "tenant": tenant, "user": user}
        if intent := await self._intents.get(f"{tenant}/{digest_of(user)}"):
            return view | {"status": "erasing", "error": intent.error}
        if await self._fence.stored(tenant, digest_of(user)):
            return view | {"status": "erased", "error": None}
        message = "This user is not being erased, and has not been in the last two days."
        raise NotFound(message, code="erasure_not_found")

    async def resume(self, restart: bool) -> None:
        """Take up those that nobody works on. With `restart`, no earlier worker lives."""
        async for stored in self._intents.scan():
            self._work_on(stored, restart)

    async def close(self) -> None:
        workers = list(self._workers.values())
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    async def _intend(self, intent: ErasureIntent) -> None:
        def edit(earlier: ErasureIntent) -> ErasureIntent | None:
            """Join one that is under way, unless it has failed or is past the user's data."""
            is_under_way = earlier is not intent and earlier.user and not earlier.error
            return None if is_under_way else intent

        await self._intents.change(intent.key, edit, default=lambda: intent)

    def _work_on(self, stored: Stored[ErasureIntent], restart: bool = False) -> None:
        is_free = restart or stored.value.leased_until < time.time()
        if is_free and stored.key not in self._workers:
            lease = _ErasureLease(self._intents, stored, self._lease_seconds)
            # Outside the request's context, whose own writes for this user are refused.
            worker = asyncio.create_task(self._attempt(lease), context=Context())
            self._workers[stored.key] = worker
            worker.add_done_callback(lambda _: self._workers.pop(stored.key))

    async def _attempt(self, lease: _ErasureLease) -> None:
        keeping = asyncio.create_task(lease.keep())
        try:
            await lease.renew(error=None)
            await self._finish(lease)
        except Exception as error:
            await _note_failure(lease, error)
        finally:
            keeping.cancel()

    async def _finish(self, lease: _ErasureLease) -> None:
        intent = lease.intent
        if intent.user:
            await self._fence.record(intent.tenant, intent.digest, Erasure(intent.began_at))
            await self._stop_work(intent.tenant, intent.user)
            await asyncio.sleep(SETTLE_SECONDS)
            for feature in self._features:
                await lease.renew()
                await feature.erase(intent.tenant, intent.user)
            await lease.renew(user=None)
        await self._documents.scrub()
        await lease.renew()
        ended = Erasure(intent.began_at, time.time())
        await self._fence.record(intent.tenant, intent.digest, ended)
        await lease.end()


async def _note_failure(lease: _ErasureLease, error: Exception) -> None:
    """The sweep tries again when the lease has run out. A lost lease is no failure."""
    if isinstance(error, CortexError):
        message = error.message
    else:
        logger.error("An erasure met a fault in Cortex.", exc_info=error)
        message = "It met a fault in Cortex. The server's log has the cause."
    with suppress(CortexError):
        await lease.renew(error=message)
        logger.warning("An erasure in %s will be tried again: %s", lease.intent.tenant, message)
