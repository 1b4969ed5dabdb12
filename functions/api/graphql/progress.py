"""A run, as `requestProgress` events.

An agent's work is reported with `progress: 0.5`, and one of these in the JSON of `info`:

- `toolMessage`, of the type `start` or `finish`, for each call.
- `clientSideTool`, which `submitClientToolResult` answers.
- `approvalRequired`, which `answerApproval` answers.
- `answerRequired`, a question, which `submitClientToolResult` answers.
- `userMessageInjected`, once the model is given what `injectAgentMessage` queued.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import orjson

from shared.agents.task import AgentTask
from shared.config import Config
from shared.core.errors import CortexError, Unavailable
from shared.features.pathways.entries import CallAnswered
from shared.features.pathways.result_data import result_data_of
from shared.features.pathways.task import PathwayTask
from shared.llm.conversation import Json
from shared.runs.answer import TextStream
from shared.runs.entries import (
    Asked,
    Created,
    Delayed,
    Ended,
    Entry,
    MessageReceived,
    StepClaimed,
    ToolAnswered,
)
from shared.runs.log import RunLog
from shared.runs.scrubbing import shown_entries
from shared.runs.views import pending_view

AT_WORK = 0.5  # An agent cannot say how far it has come.
MAX_ERROR_LENGTH = 500


async def progress_events(config: Config, log: RunLog) -> AsyncGenerator[Json, None]:
    """From the start, however late the reader comes."""
    writer = ProgressWriter(log)
    try:
        async with aclosing(shown_entries(config, log)) as pages:
            async for page in pages:
                for _, entry in page:
                    for event in writer.events_of(entry):
                        yield event
    except Unavailable:
        raise  # The run goes on, so this is not its end.
    except CortexError as error:
        yield writer.event(1, error=error.message)


class ProgressWriter:
    def __init__(self, log: RunLog) -> None:
        self._log = log
        self._texts = TextStream(log)
        self._answered = 0
        self._progress = 0.0
        self._shown: dict[str, str] = {}  # The ids of calls that have been announced, by step.
        self._phases: dict[str, str] = {}  # Likewise, of what calls are waiting for.
        self._unseen_messages = 0
        task = log.created.task
        self._agent = task if isinstance(task, AgentTask) else None
        if isinstance(task, PathwayTask):
            self._is_stream = bool(task.arguments.get("stream"))
        else:
            self._is_stream = bool(self._agent and self._agent.is_stream)

    def events_of(self, entry: Entry) -> Iterator[Json]:
        if self._is_stream and (text := self._texts.text_of(entry)):
            yield self.event(None, data=self._chunk({"content": text}))
        match entry:
            case Created() if not self._is_stream:
                yield self.event(0)
            case CallAnswered() if entry.expected and not self._texts.step:
                self._answered += 1
                if self._answered < entry.expected:  # Clients take 1 for the end.
                    self._progress = max(self._progress, self._answered / entry.expected)
                    yield self.event(self._progress)
            case Ended():
                yield self._ending(entry)
            case _ if self._agent:
                for info in self._news_in(entry, self._agent):
                    yield self.event(AT_WORK, data='""', info=_json(info))

    def _news_in(self, entry: Entry, task: AgentTask) -> Iterator[Json]:
        if (
            isinstance(entry, StepClaimed | Asked | Delayed)
            and entry.call
            and entry.shown
            and entry.step not in self._shown
        ):
            self._shown[entry.step] = entry.call.id
            yield _started(entry.call.id, entry.shown.icon, entry.shown.message)
        match entry:
            # A reader who joins late must not run a tool again, or ask again.
            case Asked() if entry.id in self._log.state.pending:
                yield self._question(entry, task)
            case Delayed() if entry.shown and not entry.child:
                self._phases[entry.step] = f"{entry.call.id}:{entry.phase}"
                yield _started(self._phases[entry.step], entry.shown.icon, entry.message)
            case StepClaimed() if entry.step in self._phases:
                # A call that could not be made ready is claimed only to record that.
                phase = self._phases.pop(entry.step)
                yield {"toolMessage": {"type": "finish", "callId": phase, "success": entry.once}}
            case ToolAnswered() if entry.step in self._shown:
                finish = {
                    "type": "finish",
                    "callId": self._shown[entry.step],
                    "success": entry.outcome == "ok",
                }
                yield {
                    "toolMessage": finish
                    | ({} if finish["success"] else {"error": entry.text[:MAX_ERROR_LENGTH]})
                }
            case MessageReceived():
                self._unseen_messages += 1
                yield _started(
                    f"inject-{round(entry.at * 1000)}", "💬", entry.text, presentation="inline_user"
                )
            case StepClaimed(call=None) if self._unseen_messages:
                yield {"userMessageInjected": True, "count": self._unseen_messages}
                self._unseen_messages = 0

    def _question(self, asked: Asked, task: AgentTask) -> Json:
        view = pending_view(asked)
        name = asked.call.name.lower()
        if asked.kind in ("approval", "question"):
            return {"approvalRequired" if asked.kind == "approval" else "answerRequired": view}
        return {
            "clientSideTool": True,
            "toolUsed": [name],
            "toolCallbackName": name,
            "toolCallbackId": asked.id,
            "toolCallbackMessage": asked.shown.message if asked.shown else "",
            "chatId": task.chat_id,
            "requestId": self._log.ref.uuid,
            "toolArgs": view["arguments"],
        }

    def event(self, progress: float | None, **fields: str) -> Json:
        return {"requestId": self._log.ref.uuid, "progress": progress, **fields}

    def _ending(self, ended: Ended) -> Json:
        if ended.status != "completed":
            cause = ended.error.message if ended.error else "The request was cancelled."
            return self.event(1, data="", info="{}", error=cause)
        envelope = {"result": ended.output, "errors": [], **(ended.details or {})}
        # Clients add up the data, so a result that was streamed is not sent again.
        was_streamed = self._texts.step is not None
        data = self._chunk({}, ended.finish) if was_streamed else _json(envelope["result"])
        warnings = {"warnings": self._log.state.warnings} if self._log.state.warnings else {}
        info = _json(warnings | result_data_of(self._log))
        return self.event(1, data=data, info=info, error=", ".join(envelope["errors"]))

    def _chunk(self, delta: Json, finish: str | None = None) -> str:
        head = {"id": f"chatcmpl-{self._log.ref.uuid}", "object": "chat.completion.chunk"}
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _json(head | {"created": int(self._log.created.at), "choices": [choice]})


def _started(call_id: str, icon: str, message: str, **more: str) -> Json:
    return {
        "toolMessage": {
            "type": "start",
            "callId": call_id,
            "icon": icon,
            "userMessage": message,
            **more,
        }
    }


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
