"""Getting a first token: failover, retries and hedging. After it, a call is never moved."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from shared.errors import ModelError
from shared.llm.codecs.failures import CALLERS_FAULT
from shared.llm.conversation import ModelRequest
from shared.llm.events import StreamEvent, Verbatim
from shared.llm.providers.provider import Batches
from shared.llm.routing.endpoint import Endpoint

logger = logging.getLogger("cortex.models")
FIRST_BACKOFF_SECONDS = 0.25
MAX_COPIES = 3
MAX_HELD_FRAMES = 1000


@dataclass(slots=True)
class Begun:
    endpoint: Endpoint
    dropped: list[str]
    first: list[StreamEvent]
    rest: Batches


async def begin(endpoint: Endpoint, request: ModelRequest, paced: bool = True) -> Begun:
    """Call one endpoint, up to its first token; or for a plain request, to its end."""
    endpoint.chosen_at = time.monotonic()
    if paced and endpoint.requests_per_second:
        await endpoint.wait_for_slot(endpoint.requests_per_second)
    started, dropped = time.monotonic(), list[str]()
    begun = Begun(endpoint, dropped, [], endpoint.provider.answer(request, dropped))
    try:
        async for batch in begun.rest:
            begun.first += batch
            # A relayed stream opens with frames that say nothing, and may fail after them.
            has_content = not all(isinstance(event, Verbatim) for event in batch)
            if request.stream and (has_content or len(begun.first) > MAX_HELD_FRAMES):
                break
    except ModelError as error:
        if error.status not in CALLERS_FAULT:
            endpoint.failed(error)
            logger.warning("%s (endpoint %s): %s", endpoint.model, endpoint.name, error)
        raise
    endpoint.succeeded(time.monotonic() - started)
    return begun


@dataclass(slots=True)
class Attempts:
    """One call's tries. Every endpoint gets one before any gets a second."""

    endpoints: list[Endpoint]  # Best first.
    begin: Callable[[Endpoint], Awaitable[Begun]]
    max_attempts: int
    max_wait: float
    _started: int = 0
    _failures: dict[Endpoint, tuple[float, ModelError]] = field(default_factory=dict)

    async def first_to_begin(self, hedge_after: float | None) -> Begun:
        if not hedge_after:
            return await self._keep_trying()
        copies, launched = {asyncio.create_task(self._keep_trying())}, 1
        winner = None
        try:
            while True:
                wait = hedge_after * 2 ** (launched - 1) * random.uniform(1, 1.2)
                timeout = wait if launched < MAX_COPIES else None
                done, _ = await asyncio.wait(copies, timeout=timeout, return_when="FIRST_COMPLETED")
                if not done:
                    copies.add(asyncio.create_task(self._try(self._next_for_a_copy())))
                    launched += 1
                for copy in done:
                    if not copy.exception() or len(copies) == 1:
                        winner = copy
                        return copy.result()
                    copies.remove(copy)
        finally:
            await _cancel([copy for copy in copies if copy is not winner])

    def _next_for_a_copy(self) -> Endpoint:
        sound = [e for e in self.endpoints if e not in self._failures] or self.endpoints
        return sound[self._started % len(sound)]

    async def _try(self, endpoint: Endpoint) -> Begun:
        self._started += 1
        return await self.begin(endpoint)

    async def _keep_trying(self) -> Begun:
        endpoint, tries = self.endpoints[0], 0
        while True:
            try:
                return await self._try(endpoint)
            except ModelError as error:
                tries += 1
                backoff = FIRST_BACKOFF_SECONDS * 2 ** (tries - 1) * random.uniform(1, 1.2)
                wait = (
                    min(backoff, self.max_wait) if error.retry_after is None else error.retry_after
                )
                self._failures[endpoint] = time.monotonic() + wait, error
                if error.status in CALLERS_FAULT or not (following := await self._next(tries)):
                    raise
                endpoint = following

    async def _next(self, tries: int) -> Endpoint | None:
        if untried := next((e for e in self.endpoints if e not in self._failures), None):
            return untried
        # After a time-out the caller has waited long enough.
        again = {
            endpoint: ready_at
            for endpoint, (ready_at, error) in self._failures.items()
            if error.transient and error.code != "provider_timeout"
        }
        if tries >= self.max_attempts or not again:
            return None
        endpoint = min(again, key=again.__getitem__)
        if (wait := again[endpoint] - time.monotonic()) > self.max_wait:
            return None
        await asyncio.sleep(max(0, wait))
        return endpoint


async def _cancel(losers: list[asyncio.Task[Begun]]) -> None:
    for loser in losers:
        loser.cancel()
    for outcome in await asyncio.gather(*losers, return_exceptions=True):
        if isinstance(outcome, Begun):
            await outcome.rest.aclose()
