"""What is said of a run after it has ended: ratings, and an evaluation's notes."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from shared.core.errors import Conflict, NotFound
from shared.llm.conversation import Json
from shared.llm.guardrails.guard import Guardrails
from shared.runs.entries import Noted, Rated
from shared.runs.errors import Busy
from shared.runs.log import RunLog
from shared.runs.runs import Runs

MAX_RATINGS = 100
"""Limit: Times that one run is rated. Another rating gets a 409."""
MAX_COMMENT_CHARS = 4000
"""Limit: Characters of the comment in a run's feedback. More are refused."""
SETTLING_SECONDS = 5
POLL_SECONDS = 0.1

Comment = Annotated[str, Field(max_length=MAX_COMMENT_CHARS)]


async def rate(
    runs: Runs, guardrails: Guardrails, log: RunLog, score: float | None, comment: str | None
) -> None:
    """The latest rating takes the place of earlier ones. One with no score withdraws them."""
    if score is not None and len(log.state.ratings) >= MAX_RATINGS:
        raise Conflict(f"A run can be rated {MAX_RATINGS} times.", code="too_many_ratings")
    if comment and (guard := guardrails.of(log.created.caller)):
        comment = guard.masked(comment)
    await log.append(Rated(score=score, comment=comment or None))
    await list_again(runs, log)


async def note_afterwards(runs: Runs, log: RunLog, key: str, data: Json) -> None:
    """The first note with a key stays. A run that has been deleted gets none."""
    if not ((await log.refresh()).ended and await log.stored.exists()):
        return
    with suppress(Busy):
        await log.append(Noted(key=key, event=None, data=data))
    if not await log.stored.exists():  # It was deleted meanwhile.
        await log.stored.delete()


async def list_again(runs: Runs, log: RunLog) -> None:
    """So that lists show what has been said of it."""
    await _wait_until_listed(runs, log)
    while True:  # Another instance may list an older rating meanwhile.
        listed = (len(log.state.ratings), log.state.ended)
        await runs.listing.record(log)
        if not await log.stored.exists():  # It was deleted meanwhile.
            await log.stored.delete()
            await runs.listing.remove(log)
            raise NotFound(f"The run '{log.ref.id}' has been deleted.", code="run_not_found")
        state = await log.refresh()
        if listed == (len(state.ratings), state.ended):
            return


async def _wait_until_listed(runs: Runs, log: RunLog) -> None:
    """Whoever has just ended the run may still be writing its rows, without this rating."""
    ended = log.state.ended
    while ended and time.time() < ended.at + SETTLING_SECONDS:
        if all(mark.ref != log.ref for mark in await runs.due.of_tenant(log.ref.tenant)):
            return
        await asyncio.sleep(POLL_SECONDS)
