"""Writing the request log. No call waits for it.

Each tenant's rows are stored once a second, many in one document, so a busy server makes few writes
for each call. The Function app also writes whenever it has no invocation open.
"""

import asyncio
import logging
from collections import defaultdict, deque

from shared.accounts.ledger import FLUSH_SECONDS, Ledger
from shared.config.telemetry import RequestLogConfig
from shared.core.errors import Unavailable
from shared.core.telemetry.context import Work, doing
from shared.llm.conversation import Json
from shared.request_log.batches import batches_of, in_batches
from shared.request_log.rows import GatewayCall, row_of
from shared.storage.documents import Documents
from shared.storage.hourly_list import HourlyList, Hours

logger = logging.getLogger("cortex.requests")
MOST_WAITING = 500  # Batches, while the store is down.
BATCHES_READ_TOGETHER = 50


class RequestLog:
    def __init__(self, config: RequestLogConfig, documents: Documents, ledger: Ledger) -> None:
        self.kept_seconds = config.retention_days * 86_400
        self._documents = documents
        self._ledger = ledger
        self._hours = Hours(documents)
        self._calls: list[GatewayCall] = []  # Waiting for their price.
        self._rows: defaultdict[str, list[Json]] = defaultdict(list)  # By tenant.
        self._waiting: deque[tuple[str, str, list[Json]]] = deque()  # Tenant, key and rows.
        self._flusher: asyncio.Task[None] | None = None
        self._flushing = asyncio.Lock()

    def add(self, call: GatewayCall) -> None:
        if call.is_priced:  # Then its request need not stay in memory.
            self._rows[call.caller.tenant].append(row_of(call))
        else:
            self._calls.append(call)
        self._flusher = self._flusher or asyncio.create_task(self._keep_flushing())

    def batches(self, tenant: str) -> HourlyList[Json]:
        return HourlyList(batches_of(self._documents, tenant), self._hours, BATCHES_READ_TOGETHER)

    async def flush(self) -> None:
        """Whatever cannot be stored now is kept for the next time."""
        async with self._flushing:
            with doing(Work()):  # It stores for everyone, so no one user's fence may stop it.
                await self._make_batches()
                while self._waiting:
                    await self._store(*self._waiting[0])
                    self._waiting.popleft()

    async def close(self) -> None:
        if self._flusher:
            self._flusher.cancel()
        try:
            await self.flush()
        except Unavailable as error:
            logger.error("The last of the request log could not be stored: %s", error)

    async def _keep_flushing(self) -> None:
        try:
            while self._calls or self._rows or self._waiting:
                await asyncio.sleep(FLUSH_SECONDS)
                try:
                    await self.flush()
                except Unavailable as error:
                    logger.warning("The request log is waiting to be stored: %s", error)
        finally:
            self._flusher = None

    async def _make_batches(self) -> None:
        await self._ledger.price_calls()
        while self._calls:
            call = self._calls.pop()
            self._rows[call.caller.tenant].append(row_of(call))
        rows, self._rows = self._rows, defaultdict(list)
        for tenant, own in rows.items():
            self._waiting += ((tenant, key, batch) for key, batch in in_batches(own))
        while len(self._waiting) > MOST_WAITING:
            _, _, lost = self._waiting.popleft()
            logger.error("%d calls are lost to the request log, as its store is down.", len(lost))

    async def _store(self, tenant: str, key: str, rows: list[Json]) -> None:
        """A call that began before its user's erasure is left out."""
        kept = []
        for row in rows:
            user = row["user"]
            is_erased_since = self._ledger.fence.is_erased_since
            if not (user and await is_erased_since(tenant, user, row["created_at"])):
                kept.append(row)
        if kept:
            await self.batches(tenant).add(key, {"rows": kept}, self.kept_seconds)
