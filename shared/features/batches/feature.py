"""A batch is a run: it reads its input, answers it a chunk at a time, and writes its files."""

import time
from contextlib import aclosing
from functools import partial

from shared.core.errors import InvalidRequest, NotFound
from shared.core.fairness import FairSemaphore, computing
from shared.core.telemetry.context import current_work
from shared.feature import Feature
from shared.features.batches.chunks import ChunkWork, why_stopping
from shared.features.batches.folder import BatchFolder
from shared.features.batches.lines import Lines
from shared.features.batches.listing import ROWS, BatchListing
from shared.features.batches.output import output_lines
from shared.features.batches.reading import InputReader, in_utf8
from shared.features.batches.records import (
    ANSWERED,
    BATCH,
    FAILED,
    READ,
    UNANSWERED,
    WRITE,
    BatchTask,
    ChunkAnswered,
    Ending,
    InputRead,
    OutputWritten,
    answered_chunks,
    batch_id,
    chunk_step,
    input_of,
    output_of,
)
from shared.llm.conversation import Json
from shared.runs.entries import Ended, Failure
from shared.runs.errors import RetryAt
from shared.runs.kinds import RunKind
from shared.runs.log import RunLog
from shared.runs.steps import Attempt
from shared.services import Services

BATCHES_AT_ONCE = 4  # On one instance. Each holds an activity, which agents need too.
"""Limit: Batches that one instance works on, or up to twice as many if they are of different
tenants. Others wait.
"""
QUEUED_SECONDS = 2
EXPIRED = Failure("The batch was not finished within 24 hours.", "batch_expired", 504)


class BatchesFeature(Feature, RunKind):
    name = BATCH
    task_type = BatchTask
    entry_types = (InputRead, ChunkAnswered, OutputWritten)
    winds_down = True
    impersonal_data = (ROWS,)

    def __init__(self, services: Services) -> None:
        self._services = services
        self._places = FairSemaphore(BATCHES_AT_ONCE, assured=1)
        self.listing = BatchListing(services)
        self.run_kinds = [self]

    def folder(self, log: RunLog) -> BatchFolder:
        return BatchFolder(self._services.store.blobs, log.ref)

    async def work(self, log: RunLog, epoch: int, item: Json) -> None:
        perform = partial(self._services.steps.perform, log, epoch)
        read = input_of(log)
        written = output_of(log)
        number = len(answered_chunks(log))
        if not read:
            await perform(READ, self._read)
        elif read.errors or written:
            await self.folder(log).clear()
            await self._services.runs.end(log, _ended(read, written, epoch))
        elif number < len(read.chunks) and not why_stopping(log):
            if not self._places.has_room_for(log.ref.tenant):
                raise RetryAt(time.time() + QUEUED_SECONDS)
            async with self._places.place():
                await perform(chunk_step(number), partial(self._answer, number))
        elif chunk_step(number) in log.state.claims:  # A crash may have left answers of it.
            await perform(chunk_step(number), partial(self._answer, number))
        else:
            await perform(WRITE, partial(self._write, read))

    async def _read(self, attempt: Attempt) -> None:
        """The requests are copied, so the input file may be deleted afterwards."""
        log = attempt.log
        task = log.task_as(BatchTask)
        files = self._services.files
        reader = InputReader(task.endpoint, self._services.config.max_body_bytes)
        sizes: list[int] = []

        async def keep(chunks: list[list[bytes]]) -> None:
            for lines in [] if reader.errors else chunks:
                await self.folder(log).put_requests(len(sizes), lines)
                sizes.append(len(lines))

        try:
            file = await files.get(log.created.caller, task.input_file)
            async with (
                aclosing(files.read(file)) as raw,
                aclosing(in_utf8(raw, file.encoding)) as pieces,
            ):
                async for piece in pieces:
                    await keep(await computing.run(reader.feed, piece))
                    if reader.has_given_up:
                        break
            await keep(await computing.run(reader.end))
        except NotFound:
            reader.refuse(NotFound("The input file has been deleted.", code="file_not_found"), None)
        except UnicodeError:
            reader.refuse(InvalidRequest("The file is not valid in its encoding."), None)
        result = InputRead(
            step=attempt.step,
            attempt=attempt.number,
            chunks=[] if reader.errors else sizes,
            model=reader.model,
            errors=reader.errors,
        )
        await attempt.record(result)

    async def _answer(self, number: int, attempt: Attempt) -> None:
        log = attempt.log
        current_work().is_background = True
        lines = Lines(self._services, log.created.caller, log.task_as(BatchTask).endpoint)
        await ChunkWork(attempt, self.folder(log), lines, number).run()

    async def _write(self, read: InputRead, attempt: Attempt) -> None:
        log = attempt.log
        began_at = time.time()
        chunks = [each.outcomes for each in answered_chunks(log)]
        chunks += [UNANSWERED * size for size in read.chunks[len(chunks) :]]
        ending: Ending = why_stopping(log) or "completed"
        if ending == "expired" and UNANSWERED not in "".join(chunks):
            ending = "completed"
        result = OutputWritten(
            step=attempt.step,
            attempt=attempt.number,
            ending=ending,
            began_at=began_at,
            output_file=await self._file(log, "output", chunks, ANSWERED, ending),
            error_file=await self._file(log, "error", chunks, FAILED + UNANSWERED, ending),
        )
        await attempt.record(result)

    async def _file(
        self, log: RunLog, kind: str, chunks: list[str], wanted: str, ending: Ending
    ) -> str | None:
        if set(wanted).isdisjoint("".join(chunks)):
            return None
        files = self._services.files
        file = await files.put(
            log.created.caller,
            f"{batch_id(log)}_{kind}.jsonl",
            output_lines(log, self.folder(log), chunks, wanted, ending),
            mime_type="application/jsonl",
            purpose="batch_output",
            key=f"batch {log.ref.id} {log.created.at} {kind}",
            is_limited=False,  # It has been paid for, and 50,000 vectors can be 2 GB.
        )
        if seconds := log.task_as(BatchTask).output_seconds:
            await files.update(file, expires_at=file.created_at + seconds)
        return file.id


def _ended(read: InputRead, written: OutputWritten | None, epoch: int) -> Ended:
    if not written:
        first = read.errors[0]
        place = f"Line {first['line']}: " if first["line"] else ""
        failure = Failure(place + first["message"], first["code"], 400)
        return Ended(status="failed", error=failure, epoch=epoch)
    if written.ending == "expired":
        return Ended(status="failed", error=EXPIRED, epoch=epoch)
    return Ended(status=written.ending, epoch=epoch)
