"""Adding files to a base and taking them out, and deleting a base."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from shared.config.knowledge import KnowledgeLimits
from shared.core.attribute_filters import Value
from shared.core.errors import NotFound, TooLarge
from shared.core.principal import Principal, user_of
from shared.core.telemetry.context import note_user
from shared.features.knowledge.bases import Bases, check_not_expired, no_such_file
from shared.features.knowledge.catalog import Catalogs
from shared.features.knowledge.commits import Commits
from shared.features.knowledge.draft import Draft
from shared.features.knowledge.records import Addition, Base, BaseFile, BaseMark
from shared.features.knowledge.task import IngestionKind, IngestionTask
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.storage.blobs import Blobs

MAX_FILES = 50_000
"""Limit: Files in one knowledge base. More get a 413."""
WRITTEN_TOGETHER = 64
TICK = 1e-6  # Between the files of one request, so that they keep their order.


@dataclass(frozen=True)
class Findings:
    """Of a sync, besides its additions."""

    unchanged: int = 0
    gone: Collection[str] = ()  # The ids of the files whose sources have gone.
    outdated: Collection[str] = ()  # And of unread versions that no source has any more.
    unread: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Contents:
    limits: KnowledgeLimits
    bases: Bases
    catalogs: Catalogs
    commits: Commits
    runs: Runs
    blobs: Blobs

    async def add(
        self,
        caller: Principal,
        base: Base,
        additions: Sequence[Addition],
        findings: Findings | None = None,
    ) -> RunLog:
        """The files are listed at once, and the run that is returned reads them."""
        check_not_expired(base)
        found = findings or Findings()
        note_user(user_of(base.owner))
        now = time.time()
        known = (await self.catalogs.of(base)).files
        times = {each.file.id: now + number * TICK for number, each in enumerate(additions)}
        new = [file_id for file_id in times if file_id not in known]
        if len(known) + len(new) - len(found.gone) > MAX_FILES:
            raise _too_many_files(base)
        if new and not findings:  # A sync's files may take the place of others.
            self._check_room(base)
        await self._note_uses(base, {file_id: times[file_id] for file_id in new})

        def edit(draft: Draft, run: str) -> None:
            for file_id in (*found.gone, *found.outdated):
                draft.remove(file_id)
            for each in additions:
                draft.put(_entry(draft.files.get(each.file.id), each, run, times[each.file.id]))
            if len(draft.files) > 2 * MAX_FILES:  # Requests that raced.
                raise _too_many_files(base)

        task = IngestionTask(
            base=base.id,
            base_name=base.name,
            files=len(times),
            unchanged=found.unchanged,
            removed=len(found.gone),
            unread=found.unread,
        )
        return await self._start(caller, base, task, edit)

    async def reindex(self, caller: Principal, base: Base) -> RunLog:
        """Drop every file's chunks, and read it again."""

        def edit(draft: Draft, run: str) -> None:
            for file in draft.before.files.values():
                draft.put(replace(_waiting(file, run), segment=None, chunks=0, usage_bytes=0))

        task = IngestionTask(base=base.id, base_name=base.name, files=sum(base.counts.values()))
        return await self._start(caller, base, task, edit)

    async def set_attributes(
        self, base: Base, file_id: str, attributes: dict[str, Value]
    ) -> BaseFile:
        def edit(draft: Draft) -> None:
            if file_id not in draft.files:
                raise no_such_file(file_id)
            draft.put(replace(draft.files[file_id], attributes=attributes))

        return (await self.commits.change(base, edit)).files[file_id]

    async def remove(self, base: Base, file_ids: Collection[str]) -> None:
        def edit(draft: Draft) -> None:
            for file_id in file_ids:
                draft.remove(file_id)

        await self.commits.change(base, edit)

    async def delete(self, base: Base) -> None:
        """It can be repeated, and the sweep finishes what a crash leaves."""
        records = self.bases.tables.bases(base.tenant)
        async with self.commits.marked(BaseMark(base.tenant, base.id)):
            if not base.is_deleted:
                with suppress(NotFound):
                    await self.remove(base, (await self.catalogs.of(base)).files)
            await records.change(base.id, lambda stored: replace(stored, is_deleted=True))
            await self.blobs.delete_under(base.folder)
            await self.bases.unlist(base)
            await records.delete(base.id)
        self.catalogs.forget(base)

    async def _start(
        self, caller: Principal, base: Base, task: IngestionTask, edit: Callable[[Draft, str], None]
    ) -> RunLog:
        # The run of a user's base is that user's, and so is erased with it.
        caller = caller.acting_for(user_of(base.owner))
        log = self.runs.log_for(caller, None)
        async with self.commits.marked(BaseMark(base.tenant, base.id, run=log.ref.id)):
            await self.commits.change(base, lambda draft: edit(draft, log.ref.id))
            await self.runs.start(log, IngestionKind.name, caller, task)
        await self.bases.note_activity(base)
        return log

    async def _note_uses(self, base: Base, times: dict[str, float]) -> None:
        uses = self.bases.tables.uses(base.tenant)
        rows = [(f"{file_id}/{base.id}", {"at": at}) for file_id, at in times.items()]
        for start in range(0, len(rows), WRITTEN_TOGETHER):
            await asyncio.gather(
                *(uses.put(*row) for row in rows[start : start + WRITTEN_TOGETHER])
            )

    def _check_room(self, base: Base) -> None:
        if base.chunks >= self.limits.max_chunks:
            raise TooLarge(
                f"The knowledge base '{base.label}' is at its limit of "
                f"{self.limits.max_chunks:,} chunks."
            )


def _too_many_files(base: Base) -> TooLarge:
    return TooLarge(f"The knowledge base '{base.label}' is limited to {MAX_FILES:,} files.")


def _entry(old: BaseFile | None, addition: Addition, run: str, now: float) -> BaseFile:
    file = addition.file
    entry = old or BaseFile(
        file.id, file.name, file.owner, file.sha256, file.size, now, run, source=addition.source
    )
    if addition.attributes is not None:
        entry = replace(entry, attributes=addition.attributes)
    if entry.status == "completed" and entry.chunking == addition.chunking:
        return replace(entry, run=run)
    return replace(_waiting(entry, run), chunking=addition.chunking)


def _waiting(file: BaseFile, run: str) -> BaseFile:
    """Any chunks that it has are searched until the new ones are stored."""
    return replace(file, run=run, status="in_progress", error=None, error_code=None)
