"""The step that answers one chunk. Each answer is stored as it comes, so a crash loses none.

A step that is taken over asks only for the missing answers, and the log has one result for each
chunk. The work is marked as background, which `FairSemaphore` lets in last.
"""

import asyncio
import time
from math import inf

from shared.features.batches.folder import BatchFolder, LineAnswer
from shared.features.batches.lines import Lines
from shared.features.batches.records import (
    UNANSWERED,
    BatchTask,
    ChunkAnswered,
    Ending,
    request_id,
)
from shared.llm.conversation import Usage
from shared.runs.cancelling import cancelling_at
from shared.runs.log import RunLog
from shared.runs.steps import Attempt

LINES_AT_ONCE = 16
"""Limit: Model calls that one batch makes at once. The other lines wait."""
LOOK_SECONDS = 0.5  # How often progress is stored.
GRACE_SECONDS = 5  # For the calls in flight when a batch stops, which are paid for anyway.


def why_stopping(log: RunLog) -> Ending | None:
    expires_at = log.task_as(BatchTask).expires_at
    if (cancelling_at(log) or inf) < expires_at:
        return "cancelled"
    return "expired" if time.time() >= expires_at else None


class ChunkWork:
    def __init__(self, attempt: Attempt, folder: BatchFolder, lines: Lines, number: int) -> None:
        self._attempt = attempt
        self._folder = folder
        self._lines = lines
        self._number = number
        self._outcomes: list[str] = []
        self._usage = Usage()

    async def run(self) -> None:
        requests = await self._folder.requests(self._number)
        self._outcomes = [UNANSWERED for _ in requests]
        if self._attempt.number > 1:
            await self._recover()
        left = (each for each in enumerate(requests) if self._outcomes[each[0]] == UNANSWERED)

        async def work() -> None:
            for index, line in left:  # The workers share it.
                if why_stopping(self._attempt.log):
                    return
                name = request_id(self._attempt.log, self._number, index)
                answer = await self._lines.answer(name, line)
                await self._folder.put_answer(self._number, index, answer)
                self._count(index, answer)

        workers = [asyncio.create_task(work()) for _ in range(LINES_AT_ONCE)]
        try:
            await self._watch(set(workers))
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        await self._attempt.record(
            ChunkAnswered(
                step=self._attempt.step,
                attempt=self._attempt.number,
                outcomes="".join(self._outcomes),
                usage=self._usage,
            )
        )

    async def _recover(self) -> None:
        for index in range(len(self._outcomes)):
            if answer := await self._folder.find_answer(self._number, index):
                self._count(index, answer)

    def _count(self, index: int, answer: LineAnswer) -> None:
        self._outcomes[index] = answer.outcome
        self._usage += answer.usage

    async def _watch(self, workers: set[asyncio.Task[None]]) -> None:
        shown = ""
        while workers and not why_stopping(self._attempt.log):
            done, workers = await asyncio.wait(workers, timeout=LOOK_SECONDS)
            for worker in done:
                worker.result()
            outcomes = "".join(self._outcomes)
            if workers and outcomes != shown:
                await self._folder.put_progress(self._number, outcomes)
                shown = outcomes
        if workers:
            await asyncio.wait(workers, timeout=GRACE_SECONDS)
