"""The events of a session, as `CortexFramework` and the chat interface give them."""

import json
import time
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from typing import Any


class EventType(StrEnum):
    """The kinds of event. They are all in `cortex.streaming.status_events`, with their classes."""

    STATUS = auto()
    SESSION_START = auto()
    SESSION_END = auto()
    TASK_START = auto()
    TASK_COMPLETE = auto()
    ERROR = auto()
    ANT_HATCHED = auto()
    ANT_STOPPED = auto()
    RESULT = auto()
    CLARIFICATION = auto()
    CLARIFICATION_REQUEST = auto()
    INTENT_CLASSIFIED = auto()
    TASK_BLUEPRINT = auto()
    TASK_TOOL_CALL = auto()
    FILE_OUTPUT = auto()
    USER_INTERRUPT = auto()
    LEARNING = auto()
    SESSION_TOKEN_USAGE = auto()


@dataclass(kw_only=True)
class Event:
    """An event of a session. `type` is its `event_type` as text."""

    event_type: EventType
    session_id: str = ""
    timestamp: float = field(default_factory=time.time)

    @property
    def type(self) -> str:
        return self.event_type.value

    def to_dict(self) -> dict[str, Any]:
        """Its fields, with `type` in place of `event_type`."""
        fields = asdict(self)
        return {"type": fields.pop("event_type").value, **fields}

    def to_sse(self) -> str:
        """The event as a server-sent event."""
        return f"event: {self.type}\ndata: {json.dumps(self.to_dict())}\n\n"


@dataclass(kw_only=True)
class StatusEvent(Event):
    """News in words: the start or end of a session or a task, an error, or an ant's start or
    stop.
    """

    message: str
    event_type: EventType = EventType.STATUS


@dataclass(kw_only=True)
class ResultEvent(Event):
    """The answer, or a piece of it."""

    content: str
    partial: bool = False
    """Whether this is a piece of an answer that is being streamed."""
    validation_score: float | None = None
    event_type: EventType = EventType.RESULT


@dataclass(kw_only=True)
class ClarificationEvent(Event):
    """The session's own question."""

    question: str
    clarification_id: str
    """Pass it to `resolve_task_clarification` with the answer."""
    options: list[str]
    event_type: EventType = EventType.CLARIFICATION


@dataclass(kw_only=True)
class ClarificationRequestEvent(Event):
    """A task's question, or its request for approval."""

    question: str
    clarification_id: str
    """Pass it to `resolve_task_clarification` with the answer."""
    task_id: str
    task_name: str
    context: str
    """What the person needs to see, such as a call's arguments."""
    event_type: EventType = EventType.CLARIFICATION_REQUEST


@dataclass(kw_only=True)
class IntentClassifiedEvent(Event):
    """Whether the message was taken for talk or for a task, and why."""

    intent_mode: str
    confidence: float
    reasoning: str
    event_type: EventType = EventType.INTENT_CLASSIFIED


@dataclass(kw_only=True)
class TaskBlueprintEvent(Event):
    """The plan. Each task has `id`, `name`, `description`, `depends_on` and `wave`."""

    tasks: list[dict[str, Any]]
    waves: int
    event_type: EventType = EventType.TASK_BLUEPRINT


@dataclass(kw_only=True)
class TaskToolCallEvent(Event):
    """A task has called a tool."""

    task_id: str
    task_name: str
    tool_name: str
    tool_input: Any
    event_type: EventType = EventType.TASK_TOOL_CALL


@dataclass(kw_only=True)
class FileOutputEvent(Event):
    """A task has made a file."""

    task_name: str
    filename: str
    mime_type: str
    size_bytes: int
    event_type: EventType = EventType.FILE_OUTPUT


@dataclass(kw_only=True)
class UserInterruptEvent(Event):
    """A message that came while the session ran. `action` is `queued` or `terminate`."""

    message: str
    action: str
    event_type: EventType = EventType.USER_INTERRUPT


@dataclass(kw_only=True)
class LearningEvent(Event):
    """What the session has proposed to an operator, or why it proposed nothing."""

    action: str
    staged_tasks: list[str]
    applied_tasks: list[str]
    event_type: EventType = EventType.LEARNING


@dataclass(kw_only=True)
class SessionTokenUsageEvent(Event):
    """The tokens that the session's model calls used."""

    total_tokens: int
    by_provider: dict[str, int]
    event_type: EventType = EventType.SESSION_TOKEN_USAGE
