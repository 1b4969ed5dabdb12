"""One run's log: checked appends, and reading as it grows.

Streams read the log, so any instance can serve one. A writer in the same process wakes them, and
other streams poll.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from math import inf
from typing import TypeVar
from uuid import UUID

from shared.core.errors import CortexError, NotFound, Unavailable
from shared.llm.conversation import Json
from shared.runs.checks import check_entry
from shared.runs.entries import Created, Delta, Entry, StepClaimed
from shared.runs.folding import apply_entry
from shared.runs.schema import LogSchema
from shared.runs.state import RunState
from shared.runs.task import RunTask
from shared.runs.upgrades import FORMAT
from shared.storage.documents import PAGE_SIZE
from shared.storage.log import Log
from shared.storage.store import Store

MAIN = "main"
RECENT_ENTRIES = 32
# Entries from other instances are found by polling: often after news, seldom after long silence.
FASTEST_POLL_SECONDS = 0.05
WORKING_POLL_SECONDS = 0.25
SLOWEST_POLL_SECONDS = 1.0
POLL_SHARE_OF_SILENCE = 0.1
PIECES_OF_A_SHORT_ANSWER = 2
UNSTORED_SECONDS = 0.05  # Text is gathered for this long, as each piece costs its stream a send.

Numbered = tuple[int, Entry]
T = TypeVar("T", bound=RunTask)


@dataclass(frozen=True, slots=True)
class RunRef:
    tenant: str
    id: str

    @property
    def uuid(self) -> str:
        return str(UUID(self.id.removeprefix("run_")))


class RunLog:
    """`state` may lag behind the store, but an append never succeeds on a stale one."""

    branch = MAIN
    logs_deltas = True  # Whether what its models say is logged as it comes.
    unused_claim: StepClaimed | None = None  # Stored with the run, for this process to take up.
    epoch_here: int | None = None  # The latest whose steps are all taken in this process.

    def __init__(
        self, store: Store, kinds: Mapping[str, LogSchema], ref: RunRef, stopping: asyncio.Event
    ) -> None:
        self.ref = ref
        self.state = RunState()
        self.stored = Log(store, f"{ref.tenant}/runs/{ref.id}", FORMAT)
        self.kinds = kinds
        self._store = store
        self._stopping = stopping
        self._lock = asyncio.Lock()
        self._watchers = 0  # Steps that wait in `news`. Streams need not poll beside them.
        self._recent: deque[Entry] = deque(maxlen=RECENT_ENTRIES)
        self._waiters: dict[asyncio.Future[bool], bool] = {}  # Whether each wants unstored text.
        # What this process's models have said beyond the log, by step and attempt.
        self.unstored_text: dict[tuple[str, int], str] = {}
        self._pieces_shown = 0
        self._followers = 0
        self._version_read: int | None = None  # The store's `outside_version` at the last look.

    @property
    def created(self) -> Created:
        assert self.state.created, "only a run that exists is handed out"
        return self.state.created

    @property
    def schema(self) -> LogSchema:
        return self._schema_named(self.created.workflow)

    def task_as(self, task_type: type[T]) -> T:
        """For code that is given runs of one kind only."""
        task = self.created.task
        assert isinstance(task, task_type)
        return task

    async def refresh(self) -> RunState:
        async with self._lock:
            await self._catch_up()
        return self.state

    async def reload(self) -> None:
        """After stored entries were rewritten. Readers never see a state that is half read."""
        fresh = RunLog(self._store, self.kinds, self.ref, self._stopping)
        await fresh.refresh()
        self.state, self._recent = fresh.state, fresh._recent

    async def append(self, entry: Entry, *more: Entry) -> None:
        """Raises `Refused` if one of the entries does not follow from those already stored.

        They are stored in one write, so none may be one that an earlier of them rules out.
        """
        async with self._lock:
            self._version_read = None  # A write that is cut short may be stored all the same.
            while True:
                check_entry(self.state, entry)
                if isinstance(entry, Created):
                    schema = self._schema_named(entry.workflow)
                else:
                    schema = self.schema
                    for each in more:
                        check_entry(self.state, each)
                bodies = [schema.encode(each) for each in (entry, *more)]
                if await self.stored.append(self._stored_entries + 1, *bodies):
                    for each in (entry, *more):
                        self._apply(each)
                    return
                await self._catch_up()

    def take_unused_claim(self, step: str) -> StepClaimed | None:
        """Once, and only while no other attempt can have taken the step."""
        claim, self.unused_claim = self.unused_claim, None
        if claim and claim.step == step and self.state.holds(step, 1) and time.time() < claim.until:
            return claim
        return None

    def show(self, step: str, attempt: int, text: str) -> None:
        """Give this process's streams a piece of text ahead of the entry that will hold it."""
        self.unstored_text[step, attempt] = self.unstored_text.get((step, attempt), "") + text
        self._pieces_shown += 1
        for waiter, wants_text in self._waiters.items():
            if wants_text:
                _wake(waiter, True)

    @property
    def is_followed_here(self) -> bool:
        return self._followers > 0

    def drop_unstored(self, step: str, attempt: int) -> None:
        self.unstored_text.pop((step, attempt), None)

    async def follow(
        self, after: int = 0, until: float = inf, *, with_unstored: bool = False
    ) -> AsyncGenerator[list[Numbered], None]:
        """Every entry after number `after`, once and in order, up to `until` or the run's end.

        `with_unstored` adds an empty page when there is no entry left, and `unstored_text` is new.
        """
        news_at = time.monotonic()
        pieces_seen, next_piece_at = 0, 0.0
        self._followers += 1
        try:
            while True:
                now = time.monotonic()
                if after < self.state.tail:
                    entries = await self._between(after, self.state.tail)
                    yield list(enumerate(entries, after + 1))
                    after += len(entries)
                    news_at = time.monotonic()
                elif self.state.ended or after >= until:
                    return
                elif self._stopping.is_set():
                    raise Unavailable("This server is stopping. The run goes on when it is back.")
                elif now < next_piece_at:
                    await self._grows(next_piece_at - now)
                    next_piece_at = 0
                elif with_unstored and pieces_seen < self._pieces_shown:
                    pieces_seen, next_piece_at = self._pieces_shown, now + UNSTORED_SECONDS
                    yield []
                else:
                    has_grown = await self._grows(self._poll_seconds(now - news_at), with_unstored)
                    if not (has_grown or self._watchers):
                        await self._look()
        finally:
            self._followers -= 1

    async def wait_until(self, is_met: Callable[[RunState], bool]) -> RunState:
        """Return when the run has ended, or its state meets the condition."""
        async with aclosing(self.follow(self.state.tail - 1)) as pages:
            async for _ in pages:
                if is_met(self.state):
                    break
        return self.state

    async def first_entry(self) -> Created | None:
        """Without reading the rest. None if the run is gone."""
        bodies = await self.stored.read(0, 1)
        entry = self._decode(bodies[0]) if bodies else None
        return entry if isinstance(entry, Created) else None

    async def news(self, seconds: float) -> None:
        """Return when this process adds an entry, or after `seconds` and a look at the store."""
        self._watchers += 1
        try:
            if not await self._grows(seconds):
                await self._look()
        finally:
            self._watchers -= 1

    def _poll_seconds(self, silence: float) -> float:
        state = self.state
        if state.epoch == self.epoch_here:
            return SLOWEST_POLL_SECONDS
        if state.is_writing_text and len(state.latest_text) > PIECES_OF_A_SHORT_ANSWER:
            return WORKING_POLL_SECONDS  # On Cosmos, its pieces come no faster.
        slowest = WORKING_POLL_SECONDS if state.claims else SLOWEST_POLL_SECONDS
        return min(max(silence * POLL_SHARE_OF_SILENCE, FASTEST_POLL_SECONDS), slowest)

    async def _grows(self, seconds: float, wants_text: bool = False) -> bool:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[bool] = loop.create_future()
        self._waiters[waiter] = wants_text
        timer = loop.call_later(seconds, _wake, waiter, False)
        try:
            return await waiter
        finally:
            timer.cancel()
            del self._waiters[waiter]

    async def _look(self) -> None:
        if not self._lock.locked():  # Whoever holds it is at the store already.
            with suppress(Unavailable):  # The next look may succeed, and no entry is lost.
                await self._refresh_if_changed()

    async def _refresh_if_changed(self) -> None:
        read_version = self._store.outside_version
        version = await read_version() if read_version else None
        if version is None or version != self._version_read:
            await self.refresh()
            self._version_read = version

    @property
    def _stored_entries(self) -> int:
        return self.state.tail + len(self.state.late)

    def _schema_named(self, name: str) -> LogSchema:
        if name not in self.kinds:
            raise CortexError(f"{self.ref.id} is a run of the unknown kind '{name}'.")
        return self.kinds[name]

    def _decode(self, body: Json) -> Entry:
        if body.get("type") == "created":
            return self._schema_named(body["workflow"]).decode(body)
        if not self.state.created:
            raise CortexError(f"The log of {self.ref.id} is damaged: it has no beginning.")
        return self.schema.decode(body)

    async def _between(self, after: int, tail: int) -> list[Entry]:
        if tail - after <= len(self._recent):
            return list(self._recent)[after - tail :]
        bodies = await self.stored.read_from_any(after, min(tail - after, PAGE_SIZE))
        if not bodies:
            raise NotFound(f"The run '{self.ref.id}' has been deleted.", code="run_not_found")
        return [self._decode(body) for body in bodies]

    async def _catch_up(self) -> None:
        while True:
            page = await self.stored.read(self._stored_entries, PAGE_SIZE)
            for body in page:
                if self.state.ended and body["type"] not in ("charged", "rated", "noted"):
                    return  # It was deleted, and another run has its id.
                self._apply(self._decode(body))
            if len(page) < PAGE_SIZE:
                return

    def _apply(self, entry: Entry) -> None:
        apply_entry(self.state, entry)
        if not self.state.late:
            self._recent.append(entry)
        if isinstance(entry, Delta) and (entry.step, entry.attempt) in self.unstored_text:
            writer = entry.step, entry.attempt
            self.unstored_text[writer] = self.unstored_text[writer][len(entry.text) :]
        for waiter in self._waiters:
            _wake(waiter, True)


def _wake(waiter: asyncio.Future[bool], has_news: bool) -> None:
    if not waiter.done():
        waiter.set_result(has_news)
