"""Starting, steering and ending runs, and the logs that this process has open."""

import asyncio
import logging
import re
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol
from uuid import uuid4
from weakref import WeakValueDictionary

import orjson

from shared.core.errors import Conflict, CortexError, NotFound, Unavailable
from shared.core.principal import Principal
from shared.core.telemetry.context import note_user
from shared.llm.conversation import Json
from shared.llm.routing.metering import Costs, counting
from shared.runs.checks import check_entry
from shared.runs.credentials import Credentials
from shared.runs.due import DueIndex, EndedIndex
from shared.runs.entries import (
    BETWEEN,
    Answered,
    Asked,
    Charged,
    Created,
    Ended,
    Entry,
    EpochCause,
    EpochClaimed,
    Failure,
    Heartbeat,
    MessageReceived,
    Noted,
    Parent,
    StepClaimed,
)
from shared.runs.errors import Busy, Refused, Superseded
from shared.runs.kinds import RunKind
from shared.runs.listing import RunListing, is_visible, summary_of
from shared.runs.log import MAIN, RunLog, RunRef
from shared.runs.masked_values import MaskedValues
from shared.runs.scheduler import Epoch, Scheduler
from shared.runs.state import CHILD_NOTE
from shared.runs.task import RunTask
from shared.runs.tracing import origin, record_end
from shared.storage.sealing import Sealer
from shared.storage.store import Store

logger = logging.getLogger("cortex.runs")
RUN_ID = re.compile(r"(?:run_)?([0-9a-f]{32})")
# Logs kept folded between steps, so that a step reads only what is new.
WARM_LOGS = 1024
MessageGuard = Callable[[RunLog, MessageReceived], Awaitable[MessageReceived]]


@dataclass(frozen=True)
class FirstStep:
    """That of a run whose request stays to follow it, and so can take the step itself."""

    name: str
    lease_seconds: float


class RunKeeper(Protocol):
    """What can keep a run past its retention."""

    async def keeps(self, ref: RunRef) -> bool: ...

    async def forget(self, ref: RunRef) -> None:
        """The run is being deleted all the same."""


class Runs:
    def __init__(self, store: Store, scheduler: Scheduler, sealer: Sealer) -> None:
        self.due = DueIndex(store.documents)
        self.ended = EndedIndex(store.documents)
        self.credentials = Credentials(store.documents, sealer)
        self.sealer = sealer
        self.masked_values = MaskedValues(store.documents, sealer)
        # Gives a message as its run's guardrails let it in, or raises.
        self.guard_message: MessageGuard | None = None
        # Told, at least once, of each run that has begun to wait or has ended.
        self.listeners: list[Callable[[RunLog], Awaitable[None]]] = []
        # Told of each run whose cost has grown since it ended.
        self.cost_listeners: list[Callable[[RunLog], Awaitable[None]]] = []
        self.keeper: RunKeeper | None = None
        self.kinds: dict[str, RunKind] = {}
        self._store = store
        self._scheduler = scheduler
        self.listing = RunListing(store.documents, self.due, self.log)
        self._open: WeakValueDictionary[RunRef, RunLog] = WeakValueDictionary()
        self._warm: OrderedDict[RunRef, RunLog] = OrderedDict()
        self._stopping = asyncio.Event()

    def register(self, kind: RunKind) -> None:
        assert kind.name not in self.kinds, f"two kinds of run are called '{kind.name}'"
        self.kinds[kind.name] = kind

    def kind_of(self, log: RunLog) -> RunKind:
        return self.kinds[log.created.workflow]

    def log_for(self, caller: Principal, name: str | None) -> RunLog:
        """A new run's. Its id follows from `name`, so a repeat meets the first one's log.

        Only Cortex gives such names, and each has a space, which keeps callers' keys apart.
        """
        if not name:
            return self.log(RunRef(caller.tenant, f"run_{uuid4().hex}"))
        assert " " in name
        return self._named(caller.tenant, caller.user, name)

    async def log_for_key(self, caller: Principal, idempotency_key: str) -> RunLog:
        """The log of the run that the caller began with this key, or is to begin."""
        name = idempotency_key.replace(" ", "\n")  # No header holds a line break.
        own, *unowned = (self._named(caller.tenant, owner, name) for owner in caller.owners)
        for log in unowned:
            if (await log.refresh()).created and is_visible(caller, summary_of(log.created)):
                return log
        return own

    def _named(self, tenant: str, owner: str | None, name: str) -> RunLog:
        digits = sha256(orjson.dumps([tenant, owner, name])).hexdigest()[:32]
        return self.log(RunRef(tenant, f"run_{digits}"))

    async def start(
        self,
        log: RunLog,
        kind: str,
        caller: Principal,
        task: RunTask,
        *,
        fingerprint: str | None = None,
        credentials: Json | None = None,
        parent: Parent | None = None,
        first_step: FirstStep | None = None,
        masked_values: dict[str, str] | None = None,
        asked: Asked | None = None,
    ) -> None:
        """Store a run and begin its work. A repeat with the same `fingerprint` meets the first."""
        created = Created(
            workflow=kind,
            caller=caller,
            task=task,
            has_credentials=credentials is not None,
            fingerprint=fingerprint,
            origin=origin(),
            parent=parent,
        )
        note_user(created.user)
        if await self.rejoin(log, fingerprint):
            return
        if parent:
            await self.note_child(RunRef(log.ref.tenant, parent.run), log)
        await self.listing.mark(log.ref, created)
        if masked_values:
            await self.masked_values.add(log.ref, masked_values)
        if credentials is not None:
            is_first = await self.credentials.put(log.ref, credentials, fingerprint)
            if not is_first:
                raise _key_reused()
        if not self._scheduler.can_start_here(log.ref.tenant):
            first_step = None
        await self._create(log, created, first_step, asked)

    async def _create(
        self, log: RunLog, created: Created, first_step: FirstStep | None, asked: Asked | None
    ) -> None:
        """The run, its first epoch, `asked` and the claim of `first_step` are one write."""
        entries: list[Entry] = [created, EpochClaimed(epoch=1, cause="start")]
        if asked:
            entries.append(asked)
        claim = None
        if first_step:
            until = time.time() + first_step.lease_seconds
            claim = StepClaimed(step=first_step.name, attempt=1, epoch=1, until=until)
            entries.append(claim)
        try:
            await log.append(*entries)
        except Refused:  # Another request was first.
            await self.listing.mark(log.ref, log.created)
            if created.has_credentials and not log.created.has_credentials:
                await self.credentials.delete(log.ref)
            await self._meet(log, created.fingerprint)
            return
        log.unused_claim = claim
        await self._begin(log, first_step)

    async def rejoin(self, log: RunLog, fingerprint: str | None) -> bool:
        """Whether an earlier request has started the run. Raises `Conflict` if it differed."""
        if not (fingerprint and (await log.refresh()).created):
            return False
        note_user(log.created.user)
        await self._meet(log, fingerprint)
        return True

    async def _meet(self, log: RunLog, fingerprint: str | None) -> None:
        if log.created.fingerprint != fingerprint:
            raise _key_reused()
        state = log.state
        if state.epoch == 1 and not (state.results or state.ended):
            await self._begin(log, None)  # The first request may have died before it could.

    async def _begin(self, log: RunLog, first_step: FirstStep | None) -> None:
        self._keep_warm(log)
        try:
            if first_step:
                await self._scheduler.start_here(_epoch(log.ref, 1), first_step.lease_seconds)
            else:
                await self._scheduler.start(_epoch(log.ref, 1))
        except Unavailable as error:
            logger.warning("%s is left for the sweep to start: %s", log.ref.id, error)

    async def get(self, principal: Principal, run_id: str) -> RunLog:
        """The id may also be written as a UUID."""
        if found := RUN_ID.fullmatch(run_id.replace("-", "")):
            log = self.log(RunRef(principal.tenant, f"run_{found[1]}"))
            if await self._is_stored(log) and is_visible(principal, summary_of(log.created)):
                return log
        raise _missing(run_id)

    def check_visible(self, principal: Principal, log: RunLog) -> None:
        """As `get` does, for a log that has just been read or written."""
        if not is_visible(principal, summary_of(log.created)):
            raise _missing(log.ref.id)

    async def _is_stored(self, log: RunLog) -> bool:
        """A log that this instance holds may have been deleted by another."""
        if log.state.created and not await log.stored.exists():
            self.forget(log.ref)
            return False
        return (await log.refresh()).created is not None

    async def tell(self, log: RunLog, news: MessageReceived | Answered | Heartbeat) -> None:
        """Input from outside is stored first. The event only wakes the run."""
        check_entry(log.state, news)
        if isinstance(news, MessageReceived) and not log.schema.takes_messages:
            raise Refused("Only an agent's run takes messages.")
        if isinstance(news, MessageReceived) and self.guard_message:
            news = await self.guard_message(log, news)
        await self.listing.mark(log.ref, log.created)
        await log.append(news)
        if not isinstance(news, MessageReceived):  # A message is read before the next round.
            await self.wake(log, was_waiting=True)

    async def cancel(self, log: RunLog) -> None:
        """Cancelling a run that has ended changes nothing."""
        output = "".join(log.state.latest_text) or None
        with suppress(Superseded):
            await self.end(log, Ended(status="cancelled", output=output))
            await self.wake(log)

    async def fail(self, log: RunLog, error: CortexError, epoch: int) -> None:
        await self.end(log, Ended(status="failed", error=Failure.of(error), epoch=epoch))

    async def end(self, log: RunLog, ended: Ended) -> None:
        await log.append(ended)
        await self.after_end(log, ended)

    async def after_end(self, log: RunLog, ended: Ended) -> None:
        """For whoever has appended `ended`."""
        if log.branch == MAIN:
            record_end(log, ended)
            with suppress(Unavailable):  # The due mark stays, so the sweep does it.
                await self.settle(log)

    async def settle(self, log: RunLog) -> None:
        """Bring the views of an ended run up to date."""
        self._warm.pop(log.ref, None)
        assert log.state.ended
        await self.charge_parent(log)
        await self.announce(log)
        await self.put_in_lists(log)
        await self.ended.add(log.ref, log.state.ended.at)
        await self.release(log)

    async def put_in_lists(self, log: RunLog) -> None:
        await self.listing.record(log)
        if not await log.stored.exists():  # It was deleted meanwhile.
            await self.listing.remove(log)

    async def charge(self, ref: RunRef, charged: Charged) -> None:
        """Add a cost that no result carries. A call can end after its run has."""
        log = self.log(ref)
        if not ((await log.refresh()).is_news(charged) and await log.stored.exists()):
            return
        await log.append(charged)
        if log.state.ended:
            await self.listing.record(log)
            await self.charge_parent(log)
            for listener in self.cost_listeners:
                await listener(log)
            if not await log.stored.exists():  # It was deleted meanwhile.
                await log.stored.delete()
                await self.listing.remove(log)

    @asynccontextmanager
    async def paying(self, log: RunLog) -> AsyncIterator[None]:
        """Charge the run for the block's model calls that are part of no step."""
        costs = Costs(log.ref.id)
        try:
            with counting(costs):
                yield
        finally:
            if costs.dollars or costs.has_unpriced:
                charged = Charged(
                    step=f"{BETWEEN}{uuid4().hex[:12]}",
                    attempt=1,
                    dollars=costs.dollars,
                    is_unpriced=costs.has_unpriced,
                    usage=costs.usage,
                )
                with suppress(Unavailable):  # The ledger has it.
                    await self.charge(log.ref, charged)

    async def charge_parent(self, log: RunLog) -> None:
        """With all that this run has cost so far. It may be repeated."""
        link = log.created.parent
        dollars, is_unpriced = log.state.dollars, bool(log.state.unpriced)
        if link and (dollars or is_unpriced):
            charged = Charged(step=link.step, attempt=0, dollars=dollars, is_unpriced=is_unpriced)
            await self.charge(RunRef(log.ref.tenant, link.run), charged)

    async def release(self, log: RunLog) -> None:
        if log.created.has_credentials:
            await self.credentials.delete(log.ref)
        await self.due.clear(log.ref)

    async def announce(self, log: RunLog) -> None:
        if log.branch != MAIN:
            return
        for listener in self.listeners:
            try:
                await listener(log)
            except Unavailable:
                raise
            except CortexError as error:  # Trying again would not help.
                logger.warning("News of %s was not passed on: %s", log.ref.id, error)

    async def note_child(self, parent: RunRef, child: RunLog) -> None:
        """Before the child is started, so that no crash can keep it from going with its parent."""
        log = self.log(parent)
        if child.ref.id not in log.state.child_ids:
            with suppress(Busy):  # Another attempt has noted it.
                await log.append(Noted(key=f"{CHILD_NOTE}{child.ref.id}", event=None, data={}))

    def forget(self, ref: RunRef) -> None:
        self._open.pop(ref, None)
        self._warm.pop(ref, None)

    async def begin_epoch(self, log: RunLog, number: int, cause: EpochCause) -> None:
        """Of all who try to begin one epoch, one does."""
        try:
            await log.append(EpochClaimed(epoch=number, cause=cause))
        except Superseded:
            return
        self._keep_warm(log)
        await self._scheduler.start(_epoch(log.ref, number))

    async def for_work(self, epoch: Epoch, tail: int | None = None) -> RunLog:
        """The epoch's run. Raises `Superseded` if the epoch is over.

        If this process has its first `tail` entries, the store is not read. The work's first
        append meets whatever another instance has added.
        """
        log = self.log(RunRef(epoch["tenant"], epoch["run"]))
        if tail is None or log.state.tail < tail:
            await log.refresh()
        state = log.state
        if state.ended or state.epoch != epoch["number"]:
            self._warm.pop(log.ref, None)
            raise Superseded("This epoch is over.")
        self._keep_warm(log)
        return log

    def log(self, ref: RunRef) -> RunLog:
        """One object per run in a process, so that a writer wakes the readers."""
        log = self._open.get(ref)
        if not log:
            log = self.unshared_log(ref)
            self._open[ref] = log
        return log

    def unshared_log(self, ref: RunRef) -> RunLog:
        return RunLog(self._store, self.kinds, ref, self._stopping)

    def keep_warm_only(self, working: set[RunRef]) -> None:
        for ref in self._warm.keys() - working:
            del self._warm[ref]

    def stop_following(self) -> None:
        """End the open streams, so that the server can stop."""
        self._stopping.set()

    def _keep_warm(self, log: RunLog) -> None:
        """For a run whose epoch this process has begun, or works for."""
        if self._scheduler.works_here:
            log.epoch_here = log.state.epoch
        self._warm[log.ref] = log
        self._warm.move_to_end(log.ref)
        if len(self._warm) > WARM_LOGS:
            self._warm.popitem(last=False)

    def is_queued(self, log: RunLog) -> bool:
        return self._scheduler.is_queued(_epoch(log.ref, log.state.epoch))

    async def wake(self, log: RunLog, was_waiting: bool = False) -> None:
        with suppress(Unavailable):  # The due mark is there for the sweep.
            is_delivered = await self._scheduler.wake(_epoch(log.ref, log.state.epoch))
            # A restart does not bring back the runs that wait.
            if was_waiting and not is_delivered:
                await self.begin_epoch(log, log.state.epoch + 1, "wake")


def _missing(run_id: str) -> NotFound:
    return NotFound(f"There is no run '{run_id[:100]}'.", code="run_not_found")


def _key_reused() -> Conflict:
    message = "Idempotency-Key: was already used with a different body"
    return Conflict(message, field="Idempotency-Key", code="idempotency_key_reused")


def _epoch(ref: RunRef, number: int) -> Epoch:
    return {"tenant": ref.tenant, "run": ref.id, "number": number}
