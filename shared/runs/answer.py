"""A run, told as if it were one model's answer."""

from contextlib import aclosing

from shared.errors import CortexError, Unavailable
from shared.llm.events import Finished, StreamEvent, TextDelta
from shared.llm.providers.provider import Batches
from shared.runs.entries import Delta, Entry, StepClaimed
from shared.runs.log import RunLog


class Speech:
    """What a run's models say, for a protocol that cannot take text back."""

    def __init__(self, log: RunLog) -> None:
        self._log = log
        self.step: str | None = None

    def text_of(self, entry: Entry) -> str:
        if isinstance(entry, StepClaimed) and entry.step == self.step:
            raise _error(self._log, "The model had to begin its answer again.", "answer_restarted")
        if not isinstance(entry, Delta) or self._was_abandoned(entry):
            return ""
        gap = "\n\n" if self.step not in (None, entry.step) else ""
        self.step = entry.step
        return gap + entry.text

    def _was_abandoned(self, delta: Delta) -> bool:
        """A reader who joins late is spared the text of attempts that were begun again."""
        state = self._log.state
        return (state.results.get(delta.step) or state.claims[delta.step]).attempt > delta.attempt


async def run_as_answer(log: RunLog, stream: bool) -> Batches:
    """A stream carries what the model says in every round. A plain answer is its last word."""
    yield []  # The run exists, so the response's headers can go out.
    speech = Speech(log)
    try:
        async with aclosing(log.follow()) as pages:
            async for page in pages:
                for _, entry in page if stream else ():
                    if text := speech.text_of(entry):
                        yield [TextDelta(text)]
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


def _error(log: RunLog, message: str, code: str, status: int = 502) -> CortexError:
    return CortexError(f"{message} See GET /v1/runs/{log.ref.id}.", code=code, status=status)
