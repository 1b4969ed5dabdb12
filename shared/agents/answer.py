"""A run, told as if it were one model's answer."""

from contextlib import aclosing

from shared.errors import CortexError, Unavailable
from shared.llm.events import Finished, StreamEvent, TextDelta
from shared.llm.providers.provider import Batches
from shared.runs.entries import Delta, StepClaimed
from shared.runs.log import RunLog


async def run_as_answer(log: RunLog, stream: bool) -> Batches:
    """A stream carries what the model says in every round. A plain answer is its last word."""
    yield []  # The run exists, so the response's headers can go out.
    speaking: str | None = None
    try:
        async with aclosing(log.follow()) as pages:
            async for page in pages:
                for _, entry in page if stream else ():
                    if isinstance(entry, StepClaimed) and entry.step == speaking:
                        raise _error(
                            log, "The model had to begin its answer again.", "answer_restarted"
                        )
                    if isinstance(entry, Delta) and not _was_abandoned(log, entry):
                        gap = "\n\n" if speaking not in (None, entry.step) else ""
                        speaking = entry.step
                        yield [TextDelta(gap + entry.text)]
    except Unavailable as error:
        raise _error(log, error.message, error.code, error.status) from None
    ended = log.state.ended
    assert ended
    if ended.error:
        raise _error(log, ended.error.message, ended.error.code, ended.error.status)
    if ended.status == "cancelled":
        raise _error(log, "The run was cancelled.", "run_cancelled", 409)
    last_word: list[StreamEvent] = [] if stream else [TextDelta(ended.output or "")]
    yield [*last_word, Finished(ended.finish or "stop", log.state.usage)]


def _was_abandoned(log: RunLog, delta: Delta) -> bool:
    """A reader who joins late is spared the text of attempts that were begun again."""
    latest = log.state.results.get(delta.step) or log.state.claims[delta.step]
    return latest.attempt > delta.attempt


def _error(log: RunLog, message: str, code: str, status: int = 502) -> CortexError:
    return CortexError(f"{message} See GET /v1/runs/{log.ref.id}.", code=code, status=status)
