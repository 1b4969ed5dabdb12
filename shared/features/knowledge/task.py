"""An ingestion, as a kind of run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from shared.llm.conversation import Json
from shared.runs.entries import CustomResult
from shared.runs.kinds import RunKind
from shared.runs.log import RunLog
from shared.runs.task import RunTask, Subject


@dataclass(slots=True, kw_only=True)
class IngestionTask(RunTask):
    """Its files are those of the base that name this run."""

    base: str
    base_name: str = ""  # As it was when the run began.
    files: int
    # What a sync found before the run began.
    unchanged: int = 0
    removed: int = 0
    unread: list[str] = field(default_factory=list)  # Each is a name, and why.

    def subject(self) -> Subject:
        return Subject(pathway="knowledge")

    def title(self) -> str:
        noun = "file" if self.files == 1 else "files"
        return f"Add {self.files} {noun} to {self.base_name or self.base}"


@dataclass(slots=True, kw_only=True)
class FilesRead(CustomResult):
    done: int  # In the whole run, with those that failed.
    total: int
    failures: list[str]  # Of this step.
    type: Literal["files_read"] = "files_read"

    def event(self) -> Json:
        progress = {"done": self.done, "total": self.total, "failures": self.failures}
        return {"type": "knowledge.progress", **progress}


@dataclass
class IngestionKind(RunKind):
    next_step: Callable[[RunLog, int], Awaitable[None]]  # The index is loaded when this is called.

    name = "ingestion"
    task_type = IngestionTask
    entry_types = (FilesRead,)
    rests_when_deferred = True

    async def work(self, log: RunLog, epoch: int, item: Json) -> None:
        await self.next_step(log, epoch)
