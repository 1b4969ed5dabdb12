"""Runs by age, for a tenant and for each of its users. Rebuilt from logs, never the reverse."""

import asyncio
from hashlib import sha256

import orjson

from shared.llm.conversation import Json
from shared.principal import Principal
from shared.runs.log import RunLog
from shared.runs.views import run_view
from shared.storage.documents import Documents
from shared.storage.formats import Format

FORMAT = Format("run listing")
MAX_SUMMARY_BYTES = 16 * 1024


class RunListing:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def record(self, log: RunLog) -> None:
        """An ended run's view is kept too, which saves reading its log to list it."""
        view = run_view(log) if log.state.ended else None
        if len(orjson.dumps(view)) > MAX_SUMMARY_BYTES:
            view = None
        body = FORMAT.stamp({"run": log.ref.id, "view": view})
        partitions = {_partition(log.ref.tenant, user) for user in (None, log.created.caller.user)}
        await asyncio.gather(*(self._documents.upsert(p, _key(log), body) for p in partitions))

    async def page(
        self, principal: Principal, after: RunLog | None, limit: int
    ) -> list[tuple[str, Json | None]]:
        """Run ids, newest first, each with its view if that was kept."""
        documents = await self._documents.scan(
            _partition(principal.tenant, principal.user),
            before=_key(after) if after else None,
            limit=limit,
            descending=True,
        )
        rows = [FORMAT.read(document.body) for document in documents]
        return [(row["run"], row["view"]) for row in rows]


def _partition(tenant: str, user: str | None) -> str:
    owner = sha256(user.encode()).hexdigest() if user else "all"
    return f"{tenant}/run-lists/{owner}"


def _key(log: RunLog) -> str:
    return f"{round(log.created.at * 1e6):018d}-{log.ref.id}"
