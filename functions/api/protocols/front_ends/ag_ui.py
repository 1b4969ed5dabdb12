"""AG-UI 1.0. One of its runs is a stretch of one of Cortex's, up to an interrupt or the end."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Required

import orjson
from ag_ui import core
from ag_ui.encoder import EventEncoder
from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from functions.api.protocols.front_ends.ag_ui_messages import AgUiConversation
from functions.api.protocols.front_ends.chats import (
    ChatId,
    PageDecision,
    PageFile,
    PageMessage,
    PageRequest,
    PageResult,
)
from functions.api.protocols.front_ends.following import OnPage, call_id_of
from functions.api.protocols.front_ends.updates import (
    Stopped,
    Update,
)
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.core.validation import CLOSED, validate
from shared.llm.conversation import Json
from shared.runs.entries import Asked
from shared.runs.log import RunLog
from shared.runs.views import ending_view, pending_view

VERSION = "1.0"
INTERRUPTING = ("approval", "question")


@with_config(CLOSED)
class ApprovalPayload(TypedDict, total=False):
    approved: Required[bool]
    reason: str | None
    editedArgs: dict[str, Any] | None


INPUT = TypeAdapter(core.RunAgentInput)
CHAT_ID = TypeAdapter[str](ChatId)
APPROVAL = TypeAdapter(ApprovalPayload)
ENCODER = EventEncoder()


class AgUiStream:
    def __init__(self, body: Json) -> None:
        given = validate(INPUT, body)
        self._input = given
        self._conversation = AgUiConversation(given.messages)
        self.on_page = OnPage()
        self.request = PageRequest(validate(CHAT_ID, given.thread_id, ("threadId",)))
        self._read_settings(given)
        for message in given.messages:
            self._read(message)

    def _read_settings(self, given: core.RunAgentInput) -> None:
        request = self.request
        request.attempt = given.run_id[:200]
        named = {"name", "description", "parameters"}
        request.tools = [tool.model_dump(include=named) for tool in given.tools or ()]
        shown = [f"{each.description}:\n{each.value}" for each in given.context or ()]
        if given.state:  # No event changes it, so the client keeps its own.
            shown.append(f"Its state:\n{orjson.dumps(given.state).decode()}")
        request.context = "\n\n".join(shown)
        if isinstance(given.forwarded_props, dict):
            request.fields = given.forwarded_props
        elif given.forwarded_props:
            request.dropped.append("forwardedProps")
        request.fields = (given.model_extra or {}) | request.fields

    def _read(self, message: core.Message) -> None:
        request = self.request
        match message:
            case core.UserMessage():
                text = _text_of(message.content)
                request.message = PageMessage(message.id, text, _files_of(message.content))
                request.has_reply = False
            case core.AssistantMessage():
                request.has_reply = True
                self.on_page.calls.update(call.id for call in message.tool_calls or ())
            case core.ReasoningMessage():
                request.has_reply = True
            case core.ToolMessage():
                request.has_reply = True
                self.on_page.results.add(message.tool_call_id)
                text = message.error or _text_of(message.content)
                request.results[message.tool_call_id] = PageResult(text, bool(message.error))
            case core.SystemMessage() | core.DeveloperMessage():
                request.dropped.append(f"messages[{message.role}]")

    def check(self, latest: RunLog | None) -> None:
        """Read `resume`, whose payloads depend on what the run has asked."""
        for number, entry in enumerate(self._input.resume or ()):
            asked = latest.state.asked.get(entry.interrupt_id) if latest else None
            is_cancelled = entry.status == "cancelled"
            if not (latest and asked and asked.kind in INTERRUPTING):
                if is_cancelled:  # A client cannot go on until it has given the interrupt up.
                    continue
                message = f"The thread's run has no interrupt '{entry.interrupt_id[:100]}'."
                raise NotFound(message, code="pending_not_found")
            if asked.kind == "question":
                value = "The user did not answer." if is_cancelled else entry.payload
                self.request.results[call_id_of(latest, asked)] = PageResult(value, is_cancelled)
            elif is_cancelled:
                self.request.decisions[asked.id] = PageDecision(False)
            else:
                self.request.decisions[asked.id] = _decision(entry.payload, number)

    def opening(self, log: RunLog) -> bytes:
        self._log = log
        events: list[core.BaseEvent] = [
            core.RunStartedEvent(
                thread_id=self._input.thread_id, run_id=self._input.run_id, protocol_version=VERSION
            )
        ]
        events += self._conversation.rejoin(log.ref.id)
        return _encoded(events)

    def write(self, update: Update) -> bytes:
        if isinstance(update, Stopped):
            return _encoded([self._last_event(update)])
        return _encoded(self._conversation.events_of(update))

    def error(self, error: CortexError) -> bytes:
        return _encoded([core.RunErrorEvent(message=error.message, code=error.code)])

    def _last_event(self, stopped: Stopped) -> core.BaseEvent:
        ended = stopped.ended
        if ended and ended.error:
            return core.RunErrorEvent(message=ended.error.message, code=ended.error.code)
        finished = core.RunFinishedEvent(thread_id=self._input.thread_id, run_id=self._input.run_id)
        interrupts = [_interrupt(self._log, a) for a in stopped.pending if a.kind in INTERRUPTING]
        if interrupts:
            finished.outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif ended and ended.status == "cancelled":
            finished.outcome = core.RunFinishedCancelledOutcome()
        elif ended:
            finished.outcome = core.RunFinishedSuccessOutcome()
            finished.result = ending_view(ended)["output_parsed"]
            finished.metadata = {"finishReason": ended.finish or "stop"}
        else:
            waiting = {call_id_of(self._log, asked) for asked in stopped.pending}
            calls = [name for name in self._conversation.calls_for_page if name in waiting]
            finished.outcome = core.RunFinishedSuccessOutcome(pending_tool_call_ids=calls)
        return finished


def _encoded(events: Iterable[core.BaseEvent]) -> bytes:
    return "".join(map(ENCODER.encode, events)).encode()


def _text_of(content: str | list[core.ContentPart]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if isinstance(part, core.TextPart))


def _files_of(content: str | list[core.ContentPart]) -> list[PageFile]:
    parts = [] if isinstance(content, str) else content
    files = (part for part in parts if not isinstance(part, core.TextPart))
    return [PageFile(_url_of(file.source), _name_in(file.metadata)) for file in files]


def _name_in(metadata: Any) -> str | None:
    name = metadata.get("filename") if isinstance(metadata, dict) else None
    return name if isinstance(name, str) else None


def _url_of(source: core.PartSource) -> str:
    if isinstance(source, core.DataSource):
        return f"data:{source.mime_type};base64,{source.value}"
    return source.value


def _decision(payload: Any, number: int) -> PageDecision:
    given = validate(APPROVAL, payload, ("resume", number, "payload"))
    arguments = given.get("editedArgs")
    if arguments is not None and not given["approved"]:
        raise InvalidRequest("resume: `editedArgs` go only with `approved: true`", field="resume")
    return PageDecision(given["approved"], given.get("reason") or "", arguments)


def _interrupt(log: RunLog, asked: Asked) -> core.Interrupt:
    view: Json = pending_view(asked) | {"run": log.ref.id}
    interrupt = core.Interrupt(
        id=asked.id, reason="tool_call", tool_call_id=call_id_of(log, asked), metadata=view
    )
    if asked.kind == "approval":
        interrupt.message = asked.preview or f"Allow {asked.call.name}?"
        interrupt.response_schema = APPROVAL.json_schema()
    else:
        interrupt.reason = "input_required"
        interrupt.message = view["arguments"].get("question")
        interrupt.response_schema = asked.form.schema if asked.form else {"type": "string"}
    if asked.until:
        interrupt.expires_at = datetime.fromtimestamp(asked.until, UTC).isoformat()
    return interrupt
