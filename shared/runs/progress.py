"""A run, told as `requestProgress` events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson

from shared.errors import CortexError, Unavailable
from shared.llm.conversation import Json
from shared.runs.answer import Speech
from shared.runs.entries import Created, Ended, Entry, ModelAnswered
from shared.runs.log import RunLog


async def progress_events(log: RunLog) -> AsyncGenerator[Json, None]:
    """From the start, however late the reader comes."""
    telling = _Telling(log)
    try:
        async with aclosing(log.follow()) as pages:
            async for page in pages:
                for _, entry in page:
                    if event := telling.event_of(entry):
                        yield event
    except Unavailable:
        raise  # The run goes on, so this is not its end.
    except CortexError as error:
        yield telling.event(1, error=error.message)


class _Telling:
    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._speech = Speech(log)
        self._answered = 0
        self._progress = 0.0
        task = log.created.task
        self._is_stream = task.type == "pathway" and task.arguments.get("stream")

    def event_of(self, entry: Entry) -> Json | None:
        if text := self._speech.text_of(entry):
            return self.event(None, data=self._chunk({"content": text}))
        match entry:
            case Created() if not self._is_stream:
                return self.event(0)
            case ModelAnswered() if entry.expected and not self._speech.step:
                self._answered += 1
                if self._answered < entry.expected:  # Clients take 1 for the end.
                    self._progress = max(self._progress, self._answered / entry.expected)
                    return self.event(self._progress)
            case Ended():
                return self._ending(entry)
        return None

    def event(self, progress: float | None, **fields: str) -> Json:
        return {"requestId": self._log.ref.request_id, "progress": progress, **fields}

    def _ending(self, ended: Ended) -> Json:
        if ended.status != "completed":
            cause = ended.error.message if ended.error else "The request was cancelled."
            return self.event(1, data="", info="{}", error=cause)
        envelope = ended.envelope or {"result": ended.output, "resultData": {}, "errors": []}
        # Clients add up the data, so a result that was streamed is not sent again.
        is_said = self._speech.step is not None
        data = self._chunk({}, ended.finish) if is_said else _json(envelope["result"])
        warnings = {"warnings": self._log.state.warnings} if self._log.state.warnings else {}
        info = _json(warnings | envelope["resultData"])
        return self.event(1, data=data, info=info, error=", ".join(envelope["errors"]))

    def _chunk(self, delta: Json, finish: str | None = None) -> str:
        head = {"id": f"chatcmpl-{self._log.ref.request_id}", "object": "chat.completion.chunk"}
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _json(head | {"created": int(self._log.created.at), "choices": [choice]})


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
