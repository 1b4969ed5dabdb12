"""What a session is told of its user's earlier ones, and taking that back when one is deleted."""

from contextlib import suppress
from functools import partial
from typing import Any

from shared.core.principal import Principal, user_of
from shared.core.text.sections import clipped
from shared.llm.conversation import Json
from shared.runs.checks import AFTERWARDS
from shared.runs.deletion import rewrite_run
from shared.runs.entries import Noted
from shared.runs.errors import Busy
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs

RECALLED_CHARACTERS = 300
DELETED = "[deleted]"
DUE = f"{AFTERWARDS}unquote "  # With a quotation's index, it is the key of a note.


def summary_of(record: Json) -> str:
    """As later sessions are told of it."""
    return f"{_one_line(record['request'])} => {_one_line(record['response'])}"


async def unquote(runs: Runs, tenant: str, records: list[Json]) -> None:
    """Take one user's records out of that user's runs. One that is at work does it at its end."""
    if not (records and records[0]["user"]):  # Requests that name no user are told of none.
        return
    summaries = set(map(summary_of, records))
    first_end = min(record["ended_at"] for record in records)
    async for row in runs.listing.rows(Principal(tenant, "operator", user_of(records[0]["user"]))):
        view = row.value["view"]
        if view and view["ended_at"] and view["ended_at"] < first_end:
            continue
        log = runs.log(RunRef(tenant, row.value["run"]))
        await log.refresh()
        for index, quotation in enumerate(_quotations_in(log)):
            if quotation in summaries:
                with suppress(Busy):  # An earlier try has noted it.
                    await log.append(Noted(key=f"{DUE}{index}", event=None, data={}))
        await unquote_noted(runs, log)


async def unquote_noted(runs: Runs, log: RunLog) -> None:
    """Only an ended run's log can be rewritten."""
    if not log.state.ended:
        return
    for index, quotation in enumerate(_quotations_in(log)):
        if f"{DUE}{index}" in log.state.notes and quotation != DELETED:
            # The context goes last, so that a rewrite which was cut short can be done again.
            await rewrite_run(runs, log, partial(_without_in_prompts, quotation))
            await rewrite_run(runs, log, partial(_without, quotation))


def _quotations_in(log: RunLog) -> list[str]:
    context = log.state.notes.get("context")
    return context.data.get("sessions", []) if context else []


def _one_line(text: str | None) -> str:
    return " ".join(clipped(text or "", RECALLED_CHARACTERS).split())


def _without_in_prompts(quotation: str, entry: Json) -> Any:
    return entry if entry.get("key") == "context" else _without(quotation, entry)


def _without(quotation: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without(quotation, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(quotation, item) for item in value]
    return value.replace(quotation, DELETED) if isinstance(value, str) else value
