"""Finding runs through their lists."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from functools import partial
from math import inf

from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.llm.conversation import Json
from shared.llm.guardrails.guard import masked_metadata
from shared.runs.filters import RunFilter, read_filter
from shared.runs.listing import is_visible, row_key
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.task import REPLAYS
from shared.runs.views import run_view
from shared.storage.collection import Stored
from shared.storage.sorted_index import key_of_cursor, page_of, sortable

MOST_SCANNED = 2000
"""Limit: Runs that one page of a filtered list looks at. The page then ends, and may be empty and
still have more.
"""
UNFINISHED = ("queued", "running", "waiting", "returned")
# An earlier release kept its views without these.
LATER_FIELDS: Json = {
    "output_parsed": None,
    "version": None,
    "metadata": {},
    "feedback": None,
    "unpriced": False,
}


async def page_of_runs(
    runs: Runs,
    principal: Principal,
    after: str | None,
    limit: int,
    filters: Mapping[str, str | None],
    trial: str | None = None,
) -> tuple[list[Json], str | None]:
    """With what to give as `after` if there may be more."""
    wanted = read_filter(filters)
    rows = _rows(runs, principal, after, wanted, trial)
    page = await page_of(
        rows, lambda row: _view_if_wanted(runs, principal, row.value, wanted), limit, MOST_SCANNED
    )
    if page.cursor and len(page.items) == limit:
        return page.items, page.items[-1]["id"]
    return page.items, page.cursor


async def matching_runs(
    runs: Runs, principal: Principal, filters: Mapping[str, str | None], trial: str | None = None
) -> AsyncGenerator[Json, None]:
    """The views that pass `filters`, newest first, however long that takes."""
    wanted = read_filter(filters)
    async for row in _rows(runs, principal, None, wanted, trial):
        if view := await _view_if_wanted(runs, principal, row.value, wanted):
            yield view


async def runs_and_replays(
    runs: Runs, principal: Principal, filters: Mapping[str, str | None]
) -> AsyncGenerator[Json, None]:
    """For a deletion, as a replay holds a copy of its source's words."""
    for trial in (None, REPLAYS):
        async for view in matching_runs(runs, principal, filters, trial):
            yield view


async def _rows(
    runs: Runs, principal: Principal, after: str | None, wanted: RunFilter, trial: str | None
) -> AsyncIterator[Stored[Json]]:
    """`after` is a page's cursor, or a run's id."""
    starts = []
    if after:
        starts.append(key_of_cursor(after) or row_key(await runs.get(principal, after)))
    if wanted.created_before < inf:
        starts.append(f"{sortable(wanted.created_before)}~")
    start = min(starts, default=None)
    thread = wanted.equal.get("thread")
    is_unfinished = wanted.equal.get("status") in UNFINISHED
    oldest = sortable(wanted.created_after)
    rows = runs.listing.rows(principal, start, thread, is_unfinished, trial, wanted.needs_score)
    async for row in rows:
        if row.key < oldest:
            return
        yield row


async def _view_if_wanted(
    runs: Runs, principal: Principal, row: Json, wanted: RunFilter
) -> Json | None:
    if not wanted.allows_row(row):
        return None
    if row["key"] and not is_visible(principal, row):
        return None
    view: Json = row["view"]
    if not (view and row["key"]):  # A row of format 1 does not say whose key made it.
        try:
            view = run_view(await runs.get(principal, row["run"]))
        except NotFound:
            return None
    for name, value in LATER_FIELDS.items():
        view.setdefault(name, value)
    masked = partial(masked_metadata, runs.sealer, principal.tenant)
    return view if wanted.allows_view(view, masked) else None


async def runs_of_entity(runs: Runs, tenant: str, user: str | None, entity: str) -> list[RunLog]:
    """The entity's runs for a user, named as one or by `contextId`; or those for no user."""
    ids = []
    for trial in (None, REPLAYS):
        rows = runs.listing.rows(Principal(tenant, "operator", user), trial=trial)
        ids += [row.value["run"] async for row in rows if row.value["entity"] == entity]
    logs = [runs.log(RunRef(tenant, run)) for run in ids]
    return [log for log in logs if (await log.refresh()).created and log.created.user == user]


async def unfinished_runs(runs: Runs, tenant: str) -> set[RunRef]:
    """The internal ones too. Some may have ended since."""
    refs = {mark.ref async for mark in runs.due.marks() if mark.ref.tenant == tenant}
    rows = runs.listing.rows(Principal(tenant, "operator"), unfinished=True)
    return refs | {RunRef(tenant, row.value["run"]) async for row in rows}
