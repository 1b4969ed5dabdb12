"""What has lately happened at an endpoint."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf

WINDOW_SECONDS = 300
BUCKET_SECONDS = 30


@dataclass(slots=True)
class RecentCounts:
    """Calls and errors, of the last `WINDOW_SECONDS`."""

    _buckets: dict[int, list[int]] = field(default_factory=dict)

    def add(self, calls: int = 0, errors: int = 0) -> None:
        bucket = int(time.monotonic() // BUCKET_SECONDS)
        if bucket not in self._buckets:
            oldest = bucket - WINDOW_SECONDS // BUCKET_SECONDS
            self._buckets = {k: v for k, v in self._buckets.items() if k > oldest}
            self._buckets[bucket] = [0, 0]
        self._buckets[bucket][0] += calls
        self._buckets[bucket][1] += errors

    def totals(self, now: float) -> tuple[int, int]:
        oldest = (now - WINDOW_SECONDS) // BUCKET_SECONDS
        recent = [counts for bucket, counts in self._buckets.items() if bucket > oldest]
        calls, errors = (sum(counts[column] for counts in recent) for column in (0, 1))
        return max(calls, errors), errors  # A call may have begun before the window.


@dataclass(frozen=True, slots=True)
class LastError:
    code: str
    message: str
    at: float = field(default_factory=time.time)


@dataclass(slots=True)
class EndpointActivity:
    """For the operator. Routing does not read it, as a caller can leave a call at any time."""

    counts: RecentCounts = field(default_factory=RecentCounts)
    last_error: LastError | None = None
    waiting: list[float] = field(default_factory=list)  # When each unanswered call began.
    _answered_at: float = -inf
    _abandoned_at: float = -inf
    _abandoned_after: float = 0  # The longest of those waits, since the last answer.

    @contextmanager
    def call(self) -> Iterator[None]:
        """Around the wait for a call's first token."""
        began = time.monotonic()
        self.counts.add(calls=1)
        self.waiting.append(began)
        try:
            yield
        except asyncio.CancelledError:
            self._abandoned_at = time.monotonic()
            silence = self._abandoned_at - max(began, self._answered_at)
            self._abandoned_after = max(self._abandoned_after, silence)
            raise
        finally:
            self.waiting.remove(began)

    def answered(self) -> None:
        self._answered_at = time.monotonic()
        self._abandoned_at = -inf
        self._abandoned_after = 0

    def failed(self, code: str, message: str) -> None:
        self.counts.add(errors=1)
        self.last_error = LastError(code, message)

    def has_answered(self, now: float) -> bool:
        return now - self._answered_at < WINDOW_SECONDS

    def silent_seconds(self, now: float) -> float | None:
        """The longest that a call has gone unanswered since the last answer, if one has."""
        waits = [now - max(began, self._answered_at) for began in self.waiting[:1]]
        if now - self._abandoned_at < WINDOW_SECONDS:
            waits.append(self._abandoned_after)
        return max(waits, default=None)
