"""Do a step under a lease, so that however often it is asked for, its result is recorded once.

A duplicate finds the claim and answers that it is busy. An attempt may record its result until
another takes the step, and its entries are refused after that.

A write's claim is its recorded intent. Whoever takes the step over records an unknown outcome and
sends nothing, unless the tool can find out what happened. Leases compare the instances' clocks, so
skew can cost a repeated model call or an unknown outcome, but never a second write.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from shared.core.errors import CortexError, Erased, ModelError, Unavailable
from shared.llm.conversation import Citation, Reply, ToolCall, Usage
from shared.llm.events import ReasoningDelta, RefusalDelta, StreamEvent, TextDelta, collect
from shared.llm.providers.provider import Batches
from shared.llm.routing.metering import Costs, counting
from shared.runs.entries import (
    Charged,
    Delta,
    Ended,
    Entry,
    LeaseRenewed,
    ModelAnswered,
    ReasoningPiece,
    Shown,
    StepClaimed,
    StepDeferred,
    StepResult,
    ToolAnswered,
)
from shared.runs.errors import Busy, RetryAt, Superseded
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.state import Claim, original

logger = logging.getLogger("cortex.runs")
RENEWALS_PER_LEASE = 3
WATCH_SECONDS = 0.9  # How soon a cancellation made on another instance is seen.
# Text is stored less often as an answer grows, and least often if its reader is in this process.
# On Cosmos that stays within `WATCH_SECONDS`, as a write also finds a cancellation, and a look in
# its place would cost as much.
DELTA_GROWTH, MOST_DELTA_GROWTH, MOST_DELTA_GROWTH_IF_FOLLOWED = 2, 1.8, 3.5
DRAIN_SECONDS = 5
RECORD_TRIES = 60
MAX_DEFERRALS = 2
MAX_REST_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Attempt:
    log: RunLog
    step: str
    number: int
    deferrals: int
    already_sent: bool  # An earlier attempt recorded the intent of a once-only effect.
    costs: Costs  # Of the model calls that it makes, by whatever code.
    runs: Runs
    last_text: list[Delta] = field(default_factory=list)  # Stored together with the result.

    @property
    def unrecorded_dollars(self) -> float:
        return self.costs.dollars - self.log.state.costs.get((self.step, self.number), 0)

    async def record_cost(self) -> None:
        """For an attempt that ends with no result to carry it."""
        state, own = self.log.state, (self.step, self.number)
        is_counted = own in state.costs or own in state.unpriced
        charged = Charged(
            step=self.step,
            attempt=self.number,
            dollars=self.costs.dollars,
            is_unpriced=self.costs.has_unpriced,
            usage=Usage() if is_counted else self.costs.usage,
        )
        if state.is_news(charged):
            await self.runs.charge(self.log.ref, charged)

    async def record(self, result: StepResult, ending: Ended | None = None) -> None:
        """With `ending`, the same write ends the run, unless a message has come meanwhile."""
        if isinstance(result, ModelAnswered | ToolAnswered):
            result = replace(
                result, dollars=self.costs.dollars, is_unpriced=self.costs.has_unpriced
            )
        else:
            with suppress(Unavailable):  # It is tried again as the attempt ends.
                await self.record_cost()
        if isinstance(result, ModelAnswered) and self.costs.has_unpriced and not result.dollars:
            result = replace(result, dollars=None)
        if ending:
            with suppress(Busy):
                await self._append(*self.last_text, result, ending)
                return
        await self._append(*self.last_text, result)

    async def end_run(self, ending: Ended) -> None:
        """End the run in place of a result. Any other ending would stop this attempt at once."""
        with suppress(Unavailable):  # It is tried again as the attempt ends.
            await self.record_cost()
        await self.runs.end(self.log, replace(ending, attempt=(self.step, self.number)))

    async def defer(self, seconds: float, error: str) -> None:
        with suppress(Unavailable):  # It is tried again as the attempt ends.
            await self.record_cost()
        until = time.time() + seconds
        await self._append(
            StepDeferred(step=self.step, attempt=self.number, until=until, error=error)
        )

    async def rest_after(self, error: CortexError) -> bool:
        """Defer the step if the failure may pass, and it has not rested too often."""
        if not (isinstance(error, ModelError) and error.transient):
            return False
        seconds = error.retry_after or 0.5 * 2**self.deferrals
        if rests := self.deferrals < MAX_DEFERRALS and seconds <= MAX_REST_SECONDS:
            await self.defer(seconds, error.message)
        return rests

    async def _append(self, *entries: Entry) -> None:
        """Work that has been done, and paid for, outwaits a store that is down for a while."""
        for _ in range(RECORD_TRIES - 1):
            try:
                return await self.log.append(*entries)
            except Unavailable as error:
                logger.warning("A step of %s is waiting: %s", self.log.ref.id, error)
            await asyncio.sleep(1)
        return await self.log.append(*entries)


class Steps:
    def __init__(self, runs: Runs, lease_seconds: float, delta_seconds: float) -> None:
        self._runs = runs
        self._lease_seconds = lease_seconds
        self._delta_seconds = delta_seconds
        self._effects: set[asyncio.Task[None]] = set()
        self._attempts: dict[Costs, Attempt] = {}  # Those at work.

    async def perform(
        self,
        log: RunLog,
        epoch: int,
        step: str,
        work: Callable[[Attempt], Coroutine[Any, Any, None]],
        *,
        once: bool = False,
        call: ToolCall | None = None,
        pathway: str | None = None,
        shown: Shown | None = None,
    ) -> None:
        """Claim `step` and await `work`, which appends the result.

        Raises `Busy` if another attempt has the step. If the run ends or the step is taken over,
        `work` is cancelled and this raises `Superseded`.
        """
        if unused := log.take_unused_claim(step):
            earlier, until = Claim(), unused.until
        else:
            earlier = log.state.claims.get(step) or Claim()
            until = time.time() + self._lease_seconds
            await log.append(
                StepClaimed(
                    step=step,
                    attempt=earlier.attempt + 1,
                    epoch=epoch,
                    until=until,
                    once=once,
                    call=call,
                    pathway=pathway,
                    shown=shown,
                )
            )
        costs = Costs(log.ref.id)
        attempt = Attempt(
            log, step, earlier.attempt + 1, earlier.deferrals, earlier.once, costs, self._runs
        )
        if time.time() >= until:
            # This process was frozen, and another may have reported the outcome as unknown.
            raise Busy("The lease ran out before the step began.")
        with counting(costs):
            working = asyncio.create_task(_without_exit(work, attempt))
        self._attempts[costs] = attempt
        keeping = asyncio.create_task(self._keep(attempt, working, until))
        if once:
            self._effects.add(working)
        try:
            await working
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if not keeping.done():  # Nothing asked for it, so it would only happen again.
                raise
            raise Superseded("The step is no longer this worker's.") from None
        finally:
            keeping.cancel()
            log.drop_unstored(step, attempt.number)
            self._effects.discard(working)
            costs.left = None  # A task that it left behind is no part of the run.
            try:
                await attempt.record_cost()
            except Unavailable as error:
                logger.warning("A cost of %s is only in the ledger: %s", log.ref.id, error)
            finally:
                del self._attempts[costs]

    def limit_cost(self, costs: Costs, log: RunLog, most: float | None) -> None:
        """Refuse the model calls that `costs` counts once the run has cost `most` in all."""
        run = self._runs.log(log.ref)

        def left() -> float:
            assert most is not None
            at_work = (other for other in self._attempts.values() if other.log.ref == run.ref)
            return most - run.state.dollars - sum(other.unrecorded_dollars for other in at_work)

        costs.left = None if most is None else left

    async def perform_when_due(
        self,
        log: RunLog,
        epoch: int,
        step: str,
        work: Callable[[Attempt], Coroutine[Any, Any, None]],
    ) -> None:
        """For a run of one step, which defers itself until it ends the run. Raises `RetryAt`."""
        if (log.state.deferred_until or 0) <= time.time():
            await self.perform(log, epoch, step, work)
        if not log.state.ended:
            raise RetryAt(log.state.claims[step].until)

    async def listen(self, attempt: Attempt, answer: Batches, is_held: bool = False) -> Reply:
        """A model's reply, with its text logged as it comes, unless that is held for a check."""
        events: list[StreamEvent] = []
        shows_reasoning = attempt.log.logs_deltas and attempt.log.created.task.shows_reasoning()
        thoughts = ReasoningWriter(attempt, self._delta_seconds)
        async with DeltaWriter(attempt, self._delta_seconds) as deltas, aclosing(answer):
            async for batch in answer:
                events += batch
                text = "".join(e.text for e in batch if isinstance(e, TextDelta | RefusalDelta))
                citations = [event for event in batch if isinstance(event, Citation)]
                has_text = bool(text or citations) and attempt.log.logs_deltas and not is_held
                if not deltas.has_begun:
                    thoughts.add(batch)
                    if has_text or (shows_reasoning and thoughts.is_due):
                        await thoughts.send()
                if has_text:
                    deltas.add(text, citations)
        return collect(events)

    async def drain(self) -> None:
        """Let once-only effects finish before a shutdown, or their outcome would be unknown."""
        if self._effects:
            await asyncio.wait(self._effects, timeout=DRAIN_SECONDS)

    async def _keep(self, attempt: Attempt, working: asyncio.Task[None], until: float) -> None:
        log, interval = attempt.log, self._lease_seconds / RENEWALS_PER_LEASE
        renew_at = until - self._lease_seconds + interval
        while log.state.holds(attempt.step, attempt.number):
            if (now := time.time()) < renew_at:
                await log.news(min(WATCH_SECONDS, renew_at - now))
                continue
            renew_at, until = now + interval, now + self._lease_seconds
            with suppress(Erased, Superseded, Unavailable):
                await log.append(
                    LeaseRenewed(step=attempt.step, attempt=attempt.number, until=until)
                )
        result, ended = log.state.results.get(original(attempt.step)), log.state.ended
        own = attempt.step, attempt.number
        if not (
            (ended and ended.attempt == own) or (result and (result.step, result.attempt) == own)
        ):
            working.cancel()


async def _without_exit(
    work: Callable[[Attempt], Coroutine[Any, Any, None]], attempt: Attempt
) -> None:
    """A task that raises `SystemExit` would stop the event loop, and with it every run."""
    try:
        await work(attempt)
    except SystemExit as error:
        logger.exception("%s met a fault in Cortex.", attempt.log.ref.id)
        raise CortexError("The run met a fault in Cortex (SystemExit).") from error


class ReasoningWriter:
    """Logs what a step's model thinks before its text."""

    def __init__(self, attempt: Attempt, interval: float) -> None:
        self._attempt = attempt
        self._interval = interval * MOST_DELTA_GROWTH
        self._unsent = ""
        self._due_at = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def add(self, batch: list[StreamEvent]) -> None:
        self._unsent += "".join(event.text for event in batch if isinstance(event, ReasoningDelta))

    async def send(self) -> None:
        if self._unsent:
            attempt = self._attempt
            piece = ReasoningPiece(step=attempt.step, attempt=attempt.number, text=self._unsent)
            await attempt.log.append(piece)
            self._unsent = ""
            self._due_at = time.monotonic() + self._interval


class DeltaWriter:
    """Logs a step's text: the first piece at once, later ones in ever larger batches.

    Streams in this process are shown each piece as it comes. The last batch is left in the attempt.
    """

    def __init__(self, attempt: Attempt, interval: float) -> None:
        self._attempt = attempt
        self._interval = interval
        self._first_interval = interval
        self._unsent = ""
        self._citations: list[Citation] = []
        self._is_showing = True  # Text waits while a citation does, so that it cannot overtake it.
        self._sender: asyncio.Task[None] | None = None
        self._is_over = asyncio.Event()

    async def __aenter__(self) -> "DeltaWriter":
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._sender and failure:
            self._sender.cancel()
            await asyncio.gather(self._sender, return_exceptions=True)
        elif self._sender:
            self._is_over.set()
            await self._sender
            if self._unsent or self._citations:
                self._attempt.last_text.append(self._take())

    @property
    def has_begun(self) -> bool:
        return self._sender is not None

    def add(self, text: str, citations: list[Citation]) -> None:
        if citations:
            self._is_showing = False
        self._show(text)
        self._unsent += text
        self._citations += citations
        if self._sender and self._sender.done():
            self._sender.result()  # If a piece was lost, the attempt must not go on.
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send())

    def _show(self, text: str) -> None:
        if text and self._is_showing:
            self._attempt.log.show(self._attempt.step, self._attempt.number, text)

    def _take(self) -> Delta:
        attempt = self._attempt
        text, self._unsent = self._unsent, ""
        citations, self._citations = self._citations, []
        return Delta(step=attempt.step, attempt=attempt.number, text=text, citations=citations)

    async def _send(self) -> None:
        while (self._unsent or self._citations) and not self._is_over.is_set():
            await self._attempt.log.append(self._take())
            if not (self._is_showing or self._citations):
                self._is_showing = True
                self._show(self._unsent)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), self._interval)
            is_followed = self._attempt.log.is_followed_here
            most = MOST_DELTA_GROWTH_IF_FOLLOWED if is_followed else MOST_DELTA_GROWTH
            self._interval = min(self._interval * DELTA_GROWTH, self._first_interval * most)
