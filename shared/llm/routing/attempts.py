"""Getting a first token: failover, retries and hedging. After it, a call is never moved.

A time-out is not repeated on the same endpoint, and the caller's own mistake is not repeated
anywhere. A hedged copy is sent only if the budget has room for it. An agent's copies, and a
stream's, race here, inside one step. An async pathway's are separate activities, so on the Function
app they may run on different instances.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from shared.core.errors import CortexError, InvalidRequest, MaybeAccepted, ModelError, OperatorError
from shared.core.telemetry.spans import is_recording
from shared.llm.codecs.failures import CALLERS_FAULT
from shared.llm.conversation import ModelRequest
from shared.llm.events import StreamEvent, Verbatim
from shared.llm.providers.provider import Batches, Notes
from shared.llm.routing.endpoint import Endpoint
from shared.llm.routing.forced_calls import demands_call, with_call_made
from shared.llm.routing.hedging import MAX_COPIES
from shared.llm.routing.metering import Charge, metered
from shared.llm.routing.tracing import traced

FIRST_BACKOFF_SECONDS = 0.25
MAX_HELD_FRAMES = 20


@dataclass(slots=True)
class Begun:
    endpoint: Endpoint
    notes: Notes
    first: list[StreamEvent]
    rest: Batches
    request: ModelRequest | None = None  # As the provider took it.


async def begin(
    endpoint: Endpoint, request: ModelRequest, notes: Notes, charge: Charge, paced: bool = True
) -> Begun:
    """Call one endpoint, up to its first token; or for a plain request, to its end."""
    try:
        return await _begin(endpoint, request, notes, charge, paced)
    except BaseException:
        charge.release()  # If it was sent, it has been settled.
        raise


async def _begin(
    endpoint: Endpoint, request: ModelRequest, notes: Notes, charge: Charge, paced: bool
) -> Begun:
    endpoint.check_key()
    endpoint.chosen_at = time.monotonic()
    if paced and endpoint.requests_per_second:
        await endpoint.wait_for_slot(endpoint.requests_per_second)
    started = time.monotonic()
    begun = Begun(endpoint, notes, [], metered(endpoint, request, notes, charge))
    if is_recording():
        begun.rest = traced(endpoint, request, begun.rest, notes.is_guarded)
    if endpoint.gate:
        begun.rest = endpoint.gate.through(begun.rest, request.stream)
    if demands_call(request):
        begun.rest = with_call_made(begun.rest, request, notes)
    try:
        with endpoint.activity.call():
            async for batch in begun.rest:
                begun.first += batch
                if not request.stream:
                    continue
                if any(map(_has_content, batch)) or len(begun.first) > MAX_HELD_FRAMES:
                    break
    except ModelError as error:
        endpoint.failed(error)
        raise
    endpoint.succeeded(time.monotonic() - started)
    return begun


def _has_content(event: StreamEvent) -> bool:
    """A relayed stream opens with frames that say nothing, and may fail after them."""
    return not isinstance(event, Verbatim) or str(event.data.get("type")).endswith("delta")


@dataclass(slots=True)
class Attempts:
    """One call's tries. Every endpoint gets one before any gets a second."""

    endpoints: list[Endpoint]  # Best first.
    begin: Callable[[Endpoint], Awaitable[Begun]]
    max_attempts: int
    max_wait: float
    _started: int = 0
    _failures: dict[Endpoint, float | None] = field(default_factory=dict)  # When to try again.

    async def first_to_begin(self, hedge_after: float | None) -> Begun:
        if not hedge_after:
            return await self._keep_trying()
        copies = {asyncio.create_task(self._keep_trying())}
        launched = 1
        winner = None
        try:
            while True:
                wait = hedge_after * 2 ** (launched - 1) * random.uniform(1, 1.2)
                timeout = wait if launched < MAX_COPIES else None
                done, _ = await asyncio.wait(copies, timeout=timeout, return_when="FIRST_COMPLETED")
                if not done:
                    launched += 1
                    if sound := [e for e in self.endpoints if e not in self._failures]:
                        endpoint = sound[self._started % len(sound)]
                        copies.add(asyncio.create_task(self._try(endpoint)))
                for copy in done:
                    if not copy.exception() or len(copies) == 1:
                        winner = copy
                        return copy.result()
                    copies.remove(copy)
        finally:
            await _cancel([copy for copy in copies if copy is not winner])

    async def _try(self, endpoint: Endpoint) -> Begun:
        self._started += 1
        try:
            return await self.begin(endpoint)
        except InvalidRequest:
            self._failures[endpoint] = None
            raise
        except ModelError as error:
            if error.code == "budget_reserved":  # No fault of the endpoint's.
                raise
            backoff = (
                FIRST_BACKOFF_SECONDS * 2 ** min(self._started - 1, 10) * random.uniform(1, 1.2)
            )
            wait = min(backoff, self.max_wait) if error.retry_after is None else error.retry_after
            # After a time-out the caller has waited long enough.
            is_worth_it = error.transient and error.code != "provider_timeout"
            self._failures[endpoint] = time.monotonic() + wait if is_worth_it else None
            raise

    async def _keep_trying(self) -> Begun:
        endpoint = self.endpoints[0]
        failure = None
        while True:
            try:
                return await self._try(endpoint)
            except CortexError as error:
                # What one member of a group cannot take, another may.
                is_final = error.status in CALLERS_FAULT and error.code != "unsupported"
                is_about_money = not isinstance(error, InvalidRequest | ModelError)
                is_about_money |= error.code == "budget_reserved"
                if is_final or is_about_money or isinstance(error, MaybeAccepted):
                    raise
                failure = _more_useful(failure, error)
                if not (following := await self._next()):
                    raise failure from None
                endpoint = following

    async def _next(self) -> Endpoint | None:
        if untried := next((e for e in self.endpoints if e not in self._failures), None):
            return untried
        again = {endpoint: at for endpoint, at in self._failures.items() if at is not None}
        if self._started >= self.max_attempts or not again:
            return None
        endpoint = min(again, key=again.__getitem__)
        if (wait := again[endpoint] - time.monotonic()) > self.max_wait:
            return None
        await asyncio.sleep(max(0, wait))
        return endpoint


def _more_useful(earlier: CortexError | None, later: CortexError) -> CortexError:
    """A caller who could succeed by waiting is told so, whatever another member lacks."""
    is_passing = isinstance(earlier, ModelError) and earlier.transient
    is_beside_the_point = later.code == "unsupported" or (
        is_passing and isinstance(later, OperatorError)
    )
    return earlier if earlier and is_beside_the_point else later


async def _cancel(losers: list[asyncio.Task[Begun]]) -> None:
    for loser in losers:
        loser.cancel()
    for outcome in await asyncio.gather(*losers, return_exceptions=True):
        if isinstance(outcome, Begun):
            await outcome.rest.aclose()
