"""Creating, finding, steering and ending runs."""

import asyncio
import logging
import re
from collections import OrderedDict
from contextlib import suppress
from hashlib import sha256
from typing import Literal
from uuid import uuid4
from weakref import WeakValueDictionary

import orjson

from shared.errors import Conflict, CortexError, NotFound, Unavailable
from shared.llm.conversation import Json
from shared.principal import Principal
from shared.runs.due import DueIndex
from shared.runs.entries import Created, Ended, EpochClaimed, Failure, MessageReceived
from shared.runs.listing import RunListing
from shared.runs.log import RunLog, RunRef
from shared.runs.scheduler import Epoch, Scheduler
from shared.runs.state import Refused, Superseded
from shared.runs.views import run_view
from shared.storage.store import Store

logger = logging.getLogger("cortex.runs")
RUN_ID = re.compile(r"(?:run_)?([0-9a-f]{32})")
# Logs kept folded between steps, so that a step reads only what is new.
WARM_LOGS = 1024


class Runs:
    def __init__(self, store: Store, scheduler: Scheduler) -> None:
        self.due = DueIndex(store.documents)
        self._store = store
        self._scheduler = scheduler
        self._listing = RunListing(store.documents)
        self._open: WeakValueDictionary[RunRef, RunLog] = WeakValueDictionary()
        self._warm: OrderedDict[RunRef, RunLog] = OrderedDict()
        self._stopping = asyncio.Event()

    def log_for(self, caller: Principal, idempotency_key: str | None) -> RunLog:
        """A new run's. With a key the id follows from it, so a repeat meets the first one's log."""
        identity = orjson.dumps([caller.tenant, caller.user, idempotency_key])
        digits = sha256(identity).hexdigest()[:32] if idempotency_key else uuid4().hex
        return self.log(RunRef(caller.tenant, f"run_{digits}"))

    async def create(self, log: RunLog, created: Created) -> None:
        if not (created.fingerprint and (await log.refresh()).created):
            await self.due.mark(log.ref)
            with suppress(Refused):
                await log.append(created)
        if log.created.fingerprint != created.fingerprint:
            message = "Idempotency-Key: was already used with a different body"
            raise Conflict(message, field="Idempotency-Key", code="idempotency_key_reused")
        if log.state.epoch == 0:
            try:
                await self._listing.record(log)
                await self.begin_epoch(log, 1, "start")
            except Unavailable as error:
                logger.warning("%s is left for the sweep to start: %s", log.ref.id, error)

    async def get(self, principal: Principal, run_id: str) -> RunLog:
        """Also by its request id, which is what GraphQL clients know it by."""
        if found := RUN_ID.fullmatch(run_id.replace("-", "")):
            log = self.log(RunRef(principal.tenant, f"run_{found[1]}"))
            if (await log.refresh()).created and principal.may_see(log.created.caller.user):
                return log
        raise NotFound(f"There is no run '{run_id[:100]}'.", code="run_not_found")

    async def page(self, principal: Principal, after: str | None, limit: int) -> list[Json]:
        cursor = await self.get(principal, after) if after else None
        return [
            view or run_view(await self.get(principal, run_id))
            for run_id, view in await self._listing.page(principal, cursor, limit)
        ]

    async def send_message(self, log: RunLog, text: str) -> None:
        await self.due.mark(log.ref)
        await log.append(MessageReceived(text=text))
        await self._wake(log)

    async def cancel(self, log: RunLog) -> None:
        """Cancelling a run that has ended changes nothing."""
        with suppress(Superseded):
            await self.end(log, Ended(status="cancelled"))
            await self._wake(log)

    async def fail(self, log: RunLog, error: CortexError, epoch: int) -> None:
        await self.end(log, Ended(status="failed", error=Failure.of(error), epoch=epoch))

    async def end(self, log: RunLog, ended: Ended) -> None:
        await log.append(ended)
        with suppress(Unavailable):  # The due mark stays, so the sweep does it.
            await self.settle(log)

    async def settle(self, log: RunLog) -> None:
        """Bring the views of an ended run up to date."""
        self._warm.pop(log.ref, None)
        await self._listing.record(log)
        await self.due.clear(log.ref)

    async def begin_epoch(
        self, log: RunLog, number: int, cause: Literal["start", "restart", "stall", "history"]
    ) -> None:
        """Of all who try to begin one epoch, one does."""
        try:
            await log.append(EpochClaimed(epoch=number, cause=cause))
        except Superseded:
            return
        self._keep_warm(log)
        if cause in ("restart", "stall"):
            await self._listing.record(log)  # The crash may have come before it was listed.
        await self._scheduler.start(log.created.workflow, _epoch(log.ref, number))

    async def for_work(self, epoch: Epoch) -> RunLog:
        """The epoch's run, up to date. Raises `Superseded` if the epoch is over."""
        log = self.log(RunRef(epoch["tenant"], epoch["run"]))
        state = await log.refresh()
        if state.ended or state.epoch != epoch["number"]:
            self._warm.pop(log.ref, None)
            raise Superseded("This epoch is over.")
        self._keep_warm(log)
        return log

    def log(self, ref: RunRef) -> RunLog:
        """One object per run in a process, so that a writer wakes the readers."""
        if not (log := self._open.get(ref)):
            log = self._open[ref] = RunLog(self._store, ref, self._stopping)
        return log

    def forget_ended_elsewhere(self, unfinished: set[RunRef]) -> None:
        for ref in self._warm.keys() - unfinished:
            del self._warm[ref]

    def stop_following(self) -> None:
        """End the open streams, so that the server can stop."""
        self._stopping.set()

    def _keep_warm(self, log: RunLog) -> None:
        self._warm[log.ref] = log
        self._warm.move_to_end(log.ref)
        if len(self._warm) > WARM_LOGS:
            self._warm.popitem(last=False)

    async def _wake(self, log: RunLog) -> None:
        with suppress(Unavailable):  # Every wait has a timer too.
            await self._scheduler.wake(_epoch(log.ref, log.state.epoch))


def _epoch(ref: RunRef, number: int) -> Epoch:
    return {"tenant": ref.tenant, "run": ref.id, "number": number}
