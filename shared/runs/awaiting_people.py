"""The approvals and questions that wait for a person, across runs."""

import asyncio
from collections.abc import Collection
from typing import Literal

from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.llm.conversation import Json
from shared.runs.family import ancestors_of, name_in_parent
from shared.runs.listing import is_visible
from shared.runs.runs import Runs
from shared.runs.views import pending_view, subject_of

PersonKind = Literal["approval", "question"]
LOGS_AT_ONCE = 16


async def awaiting_people(
    runs: Runs, principal: Principal, entity: str | None = None, kind: PersonKind | None = None
) -> list[Json]:
    """Oldest first. Only unfinished runs that the caller may see are read."""
    kinds = {"approval"} if principal.role == "approver" else {"approval", "question"}
    if kind:
        kinds &= {kind}
    rows = [row.value async for row in runs.listing.rows(principal, unfinished=True)]
    # A row of format 1 does not say whose key made it, so its log decides.
    visible = [row for row in rows if not row["key"] or is_visible(principal, row)]
    ids = [row["run"] for row in visible if entity in (None, row["entity"])]
    found: list[Json] = []
    for start in range(0, len(ids), LOGS_AT_ONCE):
        some = ids[start : start + LOGS_AT_ONCE]
        for items in await asyncio.gather(*(_of_run(runs, principal, run, kinds) for run in some)):
            found += items
    return sorted(found, key=lambda item: (item["created_at"], item["run"], item["id"]))


async def _of_run(runs: Runs, principal: Principal, run: str, kinds: Collection[str]) -> list[Json]:
    try:
        log = await runs.get(principal, run)
        asked = [each for each in log.state.pending.values() if each.kind in kinds]
        if log.state.ended or not asked:
            return []
        if line := await ancestors_of(runs, log):
            runs.check_visible(principal, line[-1])
            # Those that its parent has asked again are listed there.
            asked = [each for each in asked if name_in_parent(each) not in line[0].state.asked]
    except NotFound:
        return []
    about = {"run": run, "title": log.created.task.title(), **subject_of(log.created)}
    about["key"] = None if about["user"] else log.created.caller.key
    return [pending_view(each) | about for each in asked]
