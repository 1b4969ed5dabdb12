"""One place where a model is served: its health, its speed and its rate limit.

An unhealthy endpoint is used last, except for one probing call now and then, and a success restores
it. One that has refused Cortex's account rests for longer between probes. Among healthy endpoints,
those whose first token is about as soon as the best one's take turns.
"""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from shared.config.models import ModelConfig
from shared.core.errors import ModelError, OperatorError
from shared.core.fairness import FairSemaphore
from shared.core.telemetry.context import current_work
from shared.llm.codecs.failures import BAD_GENERATION, CALLERS_FAULT
from shared.llm.providers.provider import Provider
from shared.llm.routing.activity import EndpointActivity, RecentCounts
from shared.llm.routing.gate import Gate
from shared.llm.routing.known_refusals import KnownRefusals

logger = logging.getLogger("cortex.models")
MAX_QUEUE_SECONDS = 30
"""Limit: Seconds that a call may wait for an endpoint's `requestsPerSecond`. One that would wait
longer goes elsewhere, or gets 429.
"""
MAX_QUEUE_LENGTH = 1000
"""Limit: Calls that wait for an endpoint's `requestsPerSecond`. A further one goes elsewhere, or
gets 429.
"""
MAX_ERROR_SHARE = 0.1
"""Limit: The share of an endpoint's calls that may fail in five minutes. Past it, the endpoint is
unhealthy and is used last.
"""
MAX_ERRORS_IN_A_ROW = 3
"""Limit: Errors in a row at one endpoint. With this many it is unhealthy, and is used last."""
# An endpoint that is passed over gets a call this often, or its record could never improve.
PROBE_SECONDS = 15
EVEN_LATENCY_SECONDS = 0.02
# After a failure that someone must mend. If there is no other endpoint, it is still tried.
OPERATORS_REST_SECONDS = 60


@dataclass(eq=False)
class Endpoint:
    model: str  # The model's key.
    config: ModelConfig
    name: str
    provider: Provider
    requests_per_second: float | None
    gate: Gate | None = None
    url: str | None = field(default=None, repr=False)
    shown_model: str = ""  # What people and programs are told that the model is called.
    latency: float = 0  # To the first token, over the last ten calls.
    chosen_at: float = 0
    problem: str | None = None  # What its operator must mend, until a call succeeds.
    refusals: KnownRefusals = field(default_factory=KnownRefusals)
    activity: EndpointActivity = field(default_factory=EndpointActivity)
    _resting_until: float = 0
    _next_slot: float = 0
    _head: FairSemaphore = field(default_factory=lambda: FairSemaphore(1))
    _errors_in_a_row: int = 0
    _latencies: deque[float] = field(default_factory=lambda: deque(maxlen=10))
    _record: RecentCounts = field(default_factory=RecentCounts)  # What its health is judged by.

    @property
    def missing_key(self) -> str | None:
        if not self.config.lacks:
            return None
        return f"{self.shown_model} needs the variable {self.config.lacks}."

    def check_key(self) -> None:
        if message := self.missing_key:
            error = ModelError(message, status=503, code="provider_key_missing")
            self.activity.counts.add(calls=1)
            self.activity.failed(error.code, message)
            raise error

    def is_healthy(self, now: float) -> bool:
        if self.problem:
            return False
        calls, errors = self._record.totals(now)
        return errors <= calls * MAX_ERROR_SHARE and self._errors_in_a_row < MAX_ERRORS_IN_A_ROW

    def is_due(self, now: float) -> bool:
        return now > self.chosen_at + PROBE_SECONDS

    def is_available(self, now: float) -> bool:
        return now >= self._resting_until and (self.is_due(now) or self.is_healthy(now))

    def succeeded(self, latency: float) -> None:
        if self._errors_in_a_row and not self.is_healthy(time.monotonic()):
            self._record = RecentCounts()  # It is back.
        if self.problem:
            self.problem = None
            self._resting_until = 0
        self._errors_in_a_row = 0
        self._record.add(calls=1)
        self.activity.answered()
        self._latencies.append(latency)
        self.latency = fmean(self._latencies)

    def failed(self, error: ModelError) -> None:
        """A caller's own mistake, or one that a prompt can cause, says nothing of the endpoint."""
        if error.status in CALLERS_FAULT or error.code == BAD_GENERATION:
            return
        self._errors_in_a_row += 1
        self._record.add(calls=1, errors=1)
        problem = error.message
        rest = error.retry_after or 0
        if isinstance(error, OperatorError):
            self.problem = problem = error.with_reason
            rest = OPERATORS_REST_SECONDS
        self._resting_until = time.monotonic() + rest
        self.activity.failed(error.code, problem)
        logger.warning("%s (endpoint %s): %s", self.shown_model, self.name, problem)

    def queue_seconds(self, now: float) -> float:
        return max(0, self._next_slot - now) + self._calls_ahead() / (self.requests_per_second or 1)

    async def wait_for_slot(self, rate: float) -> None:
        """A slot is taken at the head of the queue, so a caller who leaves wastes none."""
        arrived = time.monotonic()
        wait = self.queue_seconds(arrived)
        if wait > MAX_QUEUE_SECONDS or self._calls_ahead() >= MAX_QUEUE_LENGTH:
            message = "Too many requests are waiting for this model."
            raise ModelError(message, status=429, retry_after=wait, code="queue_full")
        async with self._head.place():
            await asyncio.sleep(max(0, self._next_slot - time.monotonic()))
            self._next_slot = max(self._next_slot, arrived) + 1 / rate

    def _calls_ahead(self) -> int:
        """Of a call that the current tenant would make now."""
        return self._head.taken + self._head.ahead_of(current_work().tenant)


def in_order(endpoints: list[Endpoint]) -> list[Endpoint]:
    """Available ones first, and of those the soonest to answer. Those about as fast take turns."""
    if len(endpoints) == 1:
        return endpoints
    now = time.monotonic()
    available = [endpoint for endpoint in endpoints if endpoint.is_available(now)]
    delays = {endpoint: endpoint.latency + endpoint.queue_seconds(now) for endpoint in endpoints}
    best = min((delays[endpoint] for endpoint in available), default=0)

    def rank(endpoint: Endpoint) -> tuple[bool, float, float]:
        is_even = delays[endpoint] <= max(best + EVEN_LATENCY_SECONDS, best * 1.2)
        return (
            endpoint not in available,
            0 if is_even or endpoint.is_due(now) else delays[endpoint],
            endpoint.chosen_at,
        )

    return sorted(endpoints, key=rank)
