"""Reading the request log."""

import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from shared.core.errors import InvalidRequest
from shared.llm.conversation import Json
from shared.request_log.batches import SPAN_SECONDS
from shared.request_log.log import RequestLog
from shared.storage.sorted_index import TIME_DIGITS, Page, sortable

MOST_BATCHES = 500  # For one page.
MOST_ROWS = 20_000
CURSOR = re.compile(rf"(\d{{{TIME_DIGITS}}}-[0-9a-f]{{8}})-(\d{{1,6}})")  # A batch and a row.


@dataclass(frozen=True)
class RequestFilter:
    equal: Mapping[str, Any]
    ranges: Mapping[str, tuple[float, float]]  # Both ends are included.
    without: Sequence[str]  # Fields that are null.
    created_after: float = 0
    created_before: float = inf

    def allows(self, row: Json) -> bool:
        amounts = row | {"tokens": row["usage"]["total_tokens"]}
        for name, (lowest, highest) in self.ranges.items():
            if amounts[name] is None or not lowest <= amounts[name] <= highest:
                return False
        if any(row[name] is not None for name in self.without):
            return False
        is_in_time = self.created_after <= row["created_at"] < self.created_before
        return is_in_time and all(row[name] == value for name, value in self.equal.items())


async def page_of_requests(
    log: RequestLog, tenant: str, wanted: RequestFilter, after: str | None, limit: int
) -> Page[Json]:
    """It reads a bounded stretch, so a page may be short although more follow."""
    await log.flush()
    found: list[Json] = []
    batches: set[str] = set()
    scanned = 0
    async for key, index, row in _rows(log, tenant, wanted, after):
        batches.add(key)
        scanned += 1
        is_wanted = wanted.allows(row)
        is_too_far = len(batches) > MOST_BATCHES or scanned > MOST_ROWS
        if is_too_far or (is_wanted and len(found) == limit):
            return Page(found, f"{key}-{index}")
        if is_wanted:
            found.append(row)
    return Page(found, None)


async def _rows(
    log: RequestLog, tenant: str, wanted: RequestFilter, cursor: str | None
) -> AsyncIterator[tuple[str, int, Json]]:
    """Newest first, from the row that the cursor names."""
    place = CURSOR.fullmatch(cursor or "")
    if cursor and not place:
        raise InvalidRequest("after: should be the `next` of an earlier page", field="after")
    start = None
    if place:
        start = f"{place[1]}~"
    elif wanted.created_before < inf:
        start = sortable(wanted.created_before + SPAN_SECONDS)
    # Batches expire by themselves, but the retention may have been shortened since.
    oldest = sortable(max(wanted.created_after, time.time() - log.kept_seconds))
    async for batch in log.batches(tenant).rows(start):
        if batch.key < oldest:
            return
        rows = batch.value["rows"]
        if place and batch.key == place[1]:
            rows = rows[: int(place[2]) + 1]
        for index in reversed(range(len(rows))):
            yield batch.key, index, rows[index]
