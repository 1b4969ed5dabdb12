"""The steps of an ingestion. Each reads, cuts and embeds some files, and stores them at once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from shared.config.knowledge import KnowledgeLimits
from shared.core.errors import CortexError, Erased, NotFound, TooLarge, Unavailable
from shared.core.fairness import computing
from shared.core.principal import user_of
from shared.core.text.sections import bullets, joined
from shared.features.knowledge.bases import Bases, missing
from shared.features.knowledge.catalog import Catalogs
from shared.features.knowledge.chunking import chunks_of
from shared.features.knowledge.commits import Commits
from shared.features.knowledge.draft import Draft
from shared.features.knowledge.embedding import Embedders, embedder_changed
from shared.features.knowledge.reading import PLAIN, Reader, ending_of
from shared.features.knowledge.records import Base, BaseFile, Chunk, Status
from shared.features.knowledge.task import FilesRead, IngestionTask
from shared.features.memory.models import Models
from shared.index.vectors import Vector
from shared.llm import tokens
from shared.runs.entries import Ended
from shared.runs.errors import RetryAt
from shared.runs.log import RunLog
from shared.runs.steps import Attempt, Steps

# A step is what a crash can cost, and how often progress shows.
STEP_FILES = 100
STEP_BYTES = 500_000
CONVERSION_BYTES = 50_000  # What a file counts for at least, if it takes a converter.
EMBEDDED_TOGETHER = 32
MAX_NAMED_FAILURES = 2000


@dataclass
class Reading:
    """What came of one file."""

    file: BaseFile
    chunks: list[Chunk] = field(default_factory=list)
    vectors: Vector | None = None
    error: CortexError | None = None
    is_gone: bool = False


@dataclass(frozen=True)
class Ingestion:
    limits: KnowledgeLimits
    bases: Bases
    catalogs: Catalogs
    commits: Commits
    reader: Reader
    embedders: Embedders
    steps: Steps

    async def next_step(self, log: RunLog, epoch: int) -> None:
        step = f"files-{len(log.state.results) + 1}"
        await self.steps.perform(log, epoch, step, self._step)
        if not log.state.ended and step not in log.state.results:
            raise RetryAt(log.state.claims[step].until)

    async def stop(self, base: Base, run: str, status: Status, why: str | None = None) -> None:
        """Mark the files that a run has not come to, and never will."""

        def edit(draft: Draft) -> None:
            for file in draft.before.of_run(run):
                if file.status == "in_progress":
                    code = why and "server_error"
                    draft.put(replace(file, status=status, error=why, error_code=code))

        with suppress(NotFound):
            await self.commits.change(base, edit)

    async def _step(self, attempt: Attempt) -> None:
        log = attempt.log
        task = log.task_as(IngestionTask)
        base = await self.bases.find(log.ref.tenant, task.base)
        if not base:
            raise missing(task.base)
        files = (await self.catalogs.of(base)).of_run(log.ref.id)
        waiting = [file for file in files if file.status == "in_progress"]
        if not waiting:
            await attempt.end_run(_report(task, base, files))
            return
        models = self.embedders.for_base(log.created.caller, base)
        readings = await asyncio.gather(*(self._read(base, file) for file in _next_of(waiting)))
        try:
            await _embed(models, readings)
        except CortexError as error:
            if not await attempt.rest_after(error):
                raise
            return
        catalog = await self.commits.change(base, lambda d: self._store(d, readings, models))
        files = catalog.of_run(log.ref.id)
        read = {reading.file.id for reading in readings}
        result = FilesRead(
            step=attempt.step,
            attempt=attempt.number,
            done=sum(file.status != "in_progress" for file in files),
            total=len(files),
            failures=_failures(base, [file for file in files if file.id in read]),
        )
        await attempt.record(result)

    async def _read(self, base: Base, file: BaseFile) -> Reading:
        files = self.reader.files
        stored = await files.find(base.tenant, file.id)
        if not stored:
            return Reading(file, is_gone=True)
        try:
            document = await self.reader.read(stored)
            if file.source:  # Until now, it would have expired if a crash had left it behind.
                await files.update(stored, expires_at=None)
        except NotFound:
            return Reading(file, is_gone=True)
        except CortexError as error:
            if isinstance(error, Erased) or error.code == Unavailable.code:
                raise
            return Reading(file, error=error)
        chunks = await computing.run(chunks_of, document.text, file.chunking, document.has_pages)
        if not chunks:
            return Reading(file, error=CortexError("has no text.", code="no_text"))
        if too_large := self._over_limit(len(chunks), 0):
            return Reading(file, error=too_large)
        return Reading(file, chunks)

    def _store(self, draft: Draft, readings: list[Reading], models: Models) -> None:
        if draft.embedder not in (None, models.embedder):
            raise embedder_changed(draft.base, models.embedder)
        draft.embedder = models.embedder
        versions = draft.before.versions
        chunks, size = draft.base.chunks, draft.base.usage_bytes
        for reading in readings:
            file = draft.files.get(reading.file.id)
            if not file or (file.status, file.run) != ("in_progress", reading.file.run):
                continue  # It was removed, cancelled or added again meanwhile.
            if reading.is_gone:
                draft.remove(file.id)
                continue
            if reading.vectors is None:
                draft.put(_failed(file, reading.error))
                continue
            done = _completed(file, reading.chunks, reading.vectors)
            others = versions.get(file.source or "", ())
            older = [old for old in others if old.created_at < file.created_at]
            new_chunks = chunks + done.chunks - sum(old.chunks for old in (file, *older))
            new_size = size + done.usage_bytes - sum(old.usage_bytes for old in (file, *older))
            if error := self._over_limit(new_chunks, new_size):
                draft.put(_failed(file, error))
                continue
            chunks, size = new_chunks, new_size
            for old in older:
                draft.remove(old.id)
            draft.put_chunks(done, reading.chunks, reading.vectors)

    def _over_limit(self, chunks: int, size: int) -> CortexError | None:
        if chunks > self.limits.max_chunks:
            limit = f"{self.limits.max_chunks:,} chunks"
        elif size > self.limits.max_size:
            limit = f"{self.limits.max_size / 2**20:,.0f} MB"
        else:
            return None
        return TooLarge(f"would take the base over its limit of {limit}.")


def _next_of(waiting: list[BaseFile]) -> list[BaseFile]:
    taken: list[BaseFile] = []
    size = 0
    for file in waiting[:STEP_FILES]:
        size += file.size if ending_of(file.name) in PLAIN else max(file.size, CONVERSION_BYTES)
        if taken and size > STEP_BYTES:
            break
        taken.append(file)
    return taken


async def _embed(models: Models, readings: list[Reading]) -> None:
    texts = [chunk.searched_text for reading in readings for chunk in reading.chunks]
    if not texts:
        return
    starts = range(0, len(texts), EMBEDDED_TOGETHER)
    parts = [await models.embed(texts[start : start + EMBEDDED_TOGETHER]) for start in starts]
    vectors = np.concatenate(parts)
    for reading in readings:
        if count := len(reading.chunks):
            reading.vectors, vectors = vectors[:count], vectors[count:]


def _completed(file: BaseFile, chunks: list[Chunk], vectors: Vector) -> BaseFile:
    size = vectors.nbytes + sum(tokens.size(chunk.text) for chunk in chunks)
    return replace(file, status="completed", chunks=len(chunks), usage_bytes=size)


def _failed(file: BaseFile, error: CortexError | None) -> BaseFile:
    assert error, "a file that has no vectors has an error"
    why = error.message.removeprefix(f"{file.name}: ")
    if error.code == "unsupported_file":
        code = error.code
    else:
        code = "server_error" if isinstance(error, Unavailable) else "invalid_file"
    return replace(file, status="failed", error=why, error_code=code)


def _failures(base: Base, files: list[BaseFile]) -> list[str]:
    """A user's file goes by its id in a run that would outlast that user's erasure."""
    lines = []
    for file in files:
        if file.status == "failed":
            is_anothers = user_of(file.owner) not in (None, base.owner)
            lines.append(f"{file.id if is_anothers else file.source or file.name}: {file.error}")
    return lines


def _report(task: IngestionTask, base: Base, files: list[BaseFile]) -> Ended:
    added = sum(file.status == "completed" for file in files)
    failures = [*task.unread, *_failures(base, files)]
    counts = f"{added} added, {task.unchanged} unchanged, {task.removed} removed"
    summary = f"{counts}, {len(failures)} could not be read." if failures else f"{counts}."
    output = joined(summary, bullets(failures[:MAX_NAMED_FAILURES]))
    return Ended(status="completed", output=output, details={"failed": len(failures)})
