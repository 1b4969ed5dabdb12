"""A user's runs, with the internal ones, which are in no list."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from shared.core.errors import CortexError, Unavailable
from shared.llm.conversation import Json
from shared.runs.deletion import erase_run
from shared.runs.entries import Created, ToolAnswered
from shared.runs.events import event_view
from shared.runs.log import RunLog, RunRef
from shared.runs.queries import unfinished_runs
from shared.runs.runs import Runs
from shared.runs.views import run_view
from shared.storage.collection import Collection
from shared.storage.documents import PAGE_SIZE
from shared.storage.formats import Format
from shared.storage.store import Store
from shared.users.personal_data import Exported, json_lines

MARK_FORMAT = Format("run being erased")
READ_TOGETHER = 32


@dataclass(frozen=True)
class RunData:
    store: Store
    runs: Runs

    formats = ("run entry", "run listing", "run credentials", "masked values", "run being erased")
    places = ("runs", "run-lists", "run-credentials", "masked-values", "runs-being-erased")

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        """What the API shows of each, and its input. A log also holds the operator's prompts."""
        async for log, created in self.of_user(tenant, user):
            if not ((await log.refresh()).created and log.schema.is_exported):
                continue
            folder = f"runs/{log.ref.id}"
            yield Exported(
                f"{folder}/run.json", run_view(log) | {"input": created.task.exported_input()}
            )
            yield Exported(f"{folder}/events.jsonl", json_lines(_events(log)))
            results = log.state.results.values()
            for blob in {r.blob for r in results if isinstance(r, ToolAnswered) and r.blob}:
                pieces = self.store.blobs.get_stream(f"{tenant}/runs/{log.ref.id}/{blob}")
                yield Exported(f"{folder}/long-results/{blob}.txt", pieces)

    async def stop(self, tenant: str, user: str) -> None:
        """Cancel those that have not ended, while their workers can still read that."""
        for ref in await unfinished_runs(self.runs, tenant):
            if await self.is_users(ref, user):
                log = self.runs.log(ref)
                await log.refresh()
                await self.runs.cancel(log)

    async def erase(self, tenant: str, user: str) -> None:
        """Each is marked first: a log that is half deleted no longer says whose it was."""
        marks = Collection(self.store.documents, f"{tenant}/runs-being-erased", MARK_FORMAT, Json)
        async for log, created in self._all(tenant):
            if await self._belongs(log, created, user) or await self._is_remnant(log, created):
                await marks.put(log.ref.id, {})
        async for mark in marks.scan():
            await erase_run(self.runs, RunRef(tenant, mark.key))
            await marks.delete(mark.key)
        # A run that ended as it was deleted may have been listed again.
        await self.runs.listing.remove_user(tenant, user)

    async def of_user(self, tenant: str, user: str) -> AsyncIterator[tuple[RunLog, Created]]:
        async for log, created in self._all(tenant):
            if created and await self._belongs(log, created, user):
                yield log, created

    async def is_users(self, ref: RunRef, user: str) -> bool:
        log = self.runs.log(ref)
        return await self._belongs(log, await _first_entry(log), user)

    async def _all(self, tenant: str) -> AsyncIterator[tuple[RunLog, Created | None]]:
        partitions = await self.store.documents.partitions(f"{tenant}/runs")
        for start in range(0, len(partitions), READ_TOGETHER):
            names = partitions[start : start + READ_TOGETHER]
            logs = [self.runs.log(RunRef(tenant, name.rpartition("/")[2])) for name in names]
            entries = await asyncio.gather(*map(_first_entry, logs))
            for log, created in zip(logs, entries, strict=True):
                yield log, created

    async def _belongs(self, log: RunLog, created: Created | None, user: str) -> bool:
        if not created:
            return False
        return created.user == user or await self.runs.kinds[created.workflow].belongs_to(log, user)

    async def _is_remnant(self, log: RunLog, created: Created | None) -> bool:
        """Of a deletion that a crash cut short. Nobody can read it, and it may be this user's."""
        return not created and not await log.stored.exists()


async def _first_entry(log: RunLog) -> Created | None:
    try:
        return await log.first_entry()
    except Unavailable:
        raise
    except (CortexError, ValueError):  # One damaged run must not keep every user from erasure.
        return None


async def _events(log: RunLog) -> AsyncIterator[Json]:
    after = 0
    while page := await log.stored.read(after, PAGE_SIZE):
        for body in page:
            yield event_view(log.schema.decode(body), log)
        after += len(page)
