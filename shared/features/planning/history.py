"""Finished sessions, kept for each user after their runs are gone."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

from shared.agents.past_runs import PastRun
from shared.config import Config
from shared.core.errors import Conflict, NotFound
from shared.core.principal import SYSTEM_TENANT, Principal, user_of
from shared.core.text.sections import clipped
from shared.features.planning.quotations import unquote
from shared.features.planning.session import Session
from shared.features.planning.views import task_results
from shared.llm.conversation import Json
from shared.runs.deletion import delete_if_ended_at, delete_run
from shared.runs.log import RunLog, RunRef
from shared.runs.personal_data import RunData
from shared.runs.runs import Runs
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.due_queue import DueQueue
from shared.storage.formats import Format
from shared.storage.sealing import Sealer
from shared.storage.sorted_index import sortable
from shared.users.personal_data import Exported, json_lines

FORMAT = Format("session record")
EXPIRY_FORMAT = Format("session expiry")
PAGE_SIZE = 50
# So that any record fits a document.
TEXT_CHARACTERS = 40_000
"""Limit: Characters of a request, and of an answer, that history keeps. The rest is cut."""
OUTPUTS_CHARACTERS = 30_000


@dataclass(frozen=True)
class History:
    config: Config
    documents: Documents
    sealer: Sealer
    runs: Runs
    run_data: RunData

    formats = (FORMAT.name,)
    places = ("sessions",)

    async def keep(self, log: RunLog) -> None:
        """Called for every run that ends, perhaps more than once."""
        ended = log.state.ended
        if not (ended and log.created.workflow == "session" and self.config.agent):
            return
        if seconds := self.config.storage.result_ttl_seconds:
            mark = {"tenant": log.ref.tenant, "run": log.ref.id, "at": ended.at}
            await self._expiring.add(log.ref.id, mark, ended.at + seconds)
        settings = self.config.history
        session = Session(self.config, log)
        lasts = ended.at + settings.retention_days * 86_400 - time.time()
        if not settings.enabled or session.task.is_private or lasts <= 0:
            return
        records = self._records(log.ref.tenant, log.created.caller.owner)
        record = self.record_of(session)
        if settings.encryption_enabled:
            record = {"sealed": self.sealer.seal(record, records.partition)}
        key = f"{sortable(ended.at)}-{log.ref.id}"
        await records.put(key, record, lasts)
        await _ids(records).put(key, {}, lasts)
        keys = [row.key async for row in _ids(records).scan()]
        for old in keys[: -settings.max_records_per_user]:
            await self._remove(records, old)

    def record_of(self, session: Session) -> Json:
        state = session.log.state
        assert state.ended
        results = task_results(state)
        return {
            "session_id": session.log.ref.id,
            "user": session.log.created.caller.user,
            "ended_at": state.ended.at,
            "status": state.ended.status,
            "request": clipped(session.request, TEXT_CHARACTERS),
            "response": state.ended.output and clipped(state.ended.output, TEXT_CHARACTERS),
            "error": state.ended.error and state.ended.error.message,
            "validation_score": session.noted("validation").get("composite_score"),
            "duration_seconds": round(state.spent_seconds, 3),
            "tasks": [self._task(result, OUTPUTS_CHARACTERS // len(results)) for result in results],
        }

    def _task(self, result: Json, characters: int) -> Json:
        wanted = self.config.history.persist_task_outputs
        output = result["output"] if wanted is None or result["name"] in wanted else None
        return {
            "task": result["task"],
            "name": result["name"],
            "status": result["status"],
            "error": result["error"] and result["error"][:200],
            "output": output and clipped(output, characters),
        }

    async def page(
        self, caller: Principal, limit: int, search: str | None = None, after: str | None = None
    ) -> list[Json]:
        """Newest first. With `search`, those whose request or response has all of its words."""
        if search and not self.config.history.search_enabled:
            raise Conflict("Search is switched off (history.search_enabled).")
        if not limit:
            return []
        words = (search or "").casefold().split()
        size = PAGE_SIZE if words else min(limit, PAGE_SIZE)
        start = (await self._place(caller, after))[1] if after else None
        found: list[Json] = []
        for owner in caller.owners:  # What has no owner is the oldest.
            records = self._records(caller.tenant, owner)
            async for stored in records.scan(before=start, descending=True, page_size=size):
                record = self._opened(records, stored.value)
                text = f"{record['request']} {record['response']}".casefold()
                if all(word in text for word in words):
                    found.append(record)
                if len(found) == limit:
                    return found
        return found

    async def get(self, caller: Principal, session_id: str) -> Json:
        records, key = await self._place(caller, session_id)
        if not (record := await records.get(key)):
            raise _missing(session_id)
        return self._opened(records, record)

    async def delete(self, caller: Principal, session_id: str) -> None:
        """With its run, which holds the same words. That goes first, or it would bring it back."""
        records, key = await self._place(caller, session_id)
        await delete_run(self.runs, self.runs.log(RunRef(caller.tenant, session_id)))
        await self._forget(caller.tenant, records, [key])

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        records = (record async for _, _, record in self._of_user(tenant, user))
        yield Exported("history.jsonl", json_lines(records))

    async def erase(self, tenant: str, user: str) -> None:
        async for records, key, _ in self._of_user(tenant, user):
            await self._remove(records, key)

    async def _of_user(
        self, tenant: str, user: str
    ) -> AsyncIterator[tuple[Collection[Json], str, Json]]:
        """Under any agent's name, since the config may have had another."""
        parts = await self._sessions(tenant).parts()
        for records in (part for part in parts if not part.partition.endswith("/ids")):
            async for stored in records.scan():
                record = self._opened(records, stored.value)
                named = user_of(record["user"])
                run = RunRef(tenant, record["session_id"])
                if named == user or (not named and await self.run_data.is_users(run, user)):
                    yield records, stored.key, record

    async def delete_for(self, tenant: str, past: Sequence[PastRun]) -> None:
        ids = {run.id for run in past}
        for owner in {None, *(run.owner for run in past)}:
            records = self._records(tenant, owner)
            keys = [row.key async for row in _ids(records).scan() if _run_in(row.key) in ids]
            await self._forget(tenant, records, keys)

    async def _forget(self, tenant: str, records: Collection[Json], keys: list[str]) -> None:
        """The records go last, as they lead to the runs that were told of them."""
        stored = [await records.get(key) for key in keys]
        found = [self._opened(records, record) for record in stored if record]
        await unquote(self.runs, tenant, found)
        for key in keys:
            await self._remove(records, key)

    async def delete_expired_runs(self) -> None:
        async def delete(mark: Json) -> None:
            await delete_if_ended_at(self.runs, RunRef(mark["tenant"], mark["run"]), mark["at"])

        await self._expiring.drain(delete)

    async def _remove(self, records: Collection[Json], key: str) -> None:
        await records.delete(key)
        await _ids(records).delete(key)

    async def _place(self, caller: Principal, session_id: str) -> tuple[Collection[Json], str]:
        for owner in caller.owners:
            records = self._records(caller.tenant, owner)
            async for row in _ids(records).scan():
                if _run_in(row.key) == session_id:
                    return records, row.key
        raise _missing(session_id)

    def _opened(self, records: Collection[Json], record: Json) -> Json:
        if "sealed" in record:
            return self.sealer.open(record["sealed"], records.partition)
        return record

    def _sessions(self, tenant: str) -> Collection[Json]:
        return Collection(self.documents, f"{tenant}/sessions", FORMAT, Json)

    def _records(self, tenant: str, owner: str | None) -> Collection[Json]:
        name = f"{self.config.agent and self.config.agent.id}\n{owner or ''}"
        return self._sessions(tenant).part(sha256(name.encode()).hexdigest())

    @property
    def _expiring(self) -> DueQueue[Json]:
        partition = f"{SYSTEM_TENANT}/expiring-sessions"
        return DueQueue(Collection(self.documents, partition, EXPIRY_FORMAT, Json))


def _run_in(key: str) -> str:
    return key.partition("-")[2]


def _ids(records: Collection[Json]) -> Collection[Json]:
    """The same keys with empty bodies, so that counting them reads no records."""
    return Collection(records.documents, f"{records.partition}/ids", None, Json)


def _missing(session_id: str) -> NotFound:
    return NotFound(
        f"This user's history has no session '{session_id[:100]}'.", code="session_not_found"
    )
