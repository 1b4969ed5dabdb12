"""What a batch's run stores. Its lines and their answers are blobs, so its log stays small."""

from dataclasses import dataclass, field
from typing import Literal

from shared.llm.conversation import Json, Usage
from shared.runs.entries import CustomResult
from shared.runs.log import RunLog
from shared.runs.task import RunTask, Subject

BATCH = "batch"
BatchEndpoint = Literal["/v1/chat/completions", "/v1/responses", "/v1/embeddings"]
Ending = Literal["completed", "cancelled", "expired"]
WINDOW_SECONDS = 86_400
"""Limit: Seconds that a batch may take. Its unanswered requests then get `batch_expired`."""
READ, WRITE = "read", "write"  # Its first step and its last. Each chunk is a step between them.
ANSWERED, FAILED, UNANSWERED = "a", "f", "-"  # What came of a line.


@dataclass(slots=True, kw_only=True)
class BatchTask(RunTask):
    input_file: str
    endpoint: BatchEndpoint
    expires_at: float
    metadata: dict[str, str] | None = None
    output_seconds: int | None = None  # How long its files are kept.

    def subject(self) -> Subject:
        return Subject(pathway=BATCH)

    def exported_input(self) -> object:
        return {"input_file_id": self.input_file, "metadata": self.metadata}


@dataclass(slots=True, kw_only=True)
class InputRead(CustomResult):
    chunks: list[int]  # How many requests each has.
    model: str | None = None  # If all have the same.
    errors: list[Json] = field(default_factory=list)
    type: Literal["batch_input_read"] = "batch_input_read"

    def event(self) -> Json:
        return {"type": "batch.validated", "total": sum(self.chunks), "errors": self.errors}


@dataclass(slots=True, kw_only=True)
class ChunkAnswered(CustomResult):
    outcomes: str  # A character for each line.
    usage: Usage
    type: Literal["batch_chunk_answered"] = "batch_chunk_answered"

    def event(self) -> Json:
        return {"type": "batch.progress", **counts_of(self.outcomes)}


@dataclass(slots=True, kw_only=True)
class OutputWritten(CustomResult):
    ending: Ending
    began_at: float
    output_file: str | None
    error_file: str | None
    type: Literal["batch_output_written"] = "batch_output_written"

    def event(self) -> Json:
        files = {"output_file_id": self.output_file, "error_file_id": self.error_file}
        return {"type": "batch.written", "status": self.ending, **files}


def counts_of(outcomes: str) -> dict[str, int]:
    return {"completed": outcomes.count(ANSWERED), "failed": outcomes.count(FAILED)}


def chunk_step(number: int) -> str:
    return f"chunk/{number}"


def input_of(log: RunLog) -> InputRead | None:
    result = log.state.results.get(READ)
    return result if isinstance(result, InputRead) else None


def answered_chunks(log: RunLog) -> list[ChunkAnswered]:
    """In order, as they are done one after the other."""
    return [each for each in log.state.results.values() if isinstance(each, ChunkAnswered)]


def output_of(log: RunLog) -> OutputWritten | None:
    result = log.state.results.get(WRITE)
    return result if isinstance(result, OutputWritten) else None


def batch_id(log: RunLog) -> str:
    return log.ref.id.replace("run", BATCH)


def request_id(log: RunLog, chunk: int, index: int) -> str:
    return f"{log.ref.id.replace('run', 'batch_req')}_{chunk}_{index}"
