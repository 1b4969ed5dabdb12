"""What a client may say when it opens a session, and the parts of its events that Cortex reads."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Required

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from shared.core.errors import InvalidRequest
from shared.core.principal import AGENT_MODEL, Principal
from shared.core.validation import validate
from shared.llm.conversation import Json

MAX_FIELD = 200
"""Limit: Characters of each query field of a voice session. More are refused."""
MAX_TOOLS = 100
"""Limit: A client's own tools in a voice session. More are refused."""
SENTENCES = {
    "aiName": "In this conversation you are called {}.",
    "userName": "The user is called {}.",
    "aiStyle": "Speak in this style: {}.",
    "language": "Speak {}, unless the user speaks another language.",
}
QUERY_FIELDS = ("userId", "voice", *SENTENCES)


class _Tool(TypedDict, total=False):
    type: str
    name: str


class _Audio(TypedDict, total=False):
    input: Json
    output: Json


class _Settings(TypedDict, total=False):
    type: Literal["realtime"]
    model: str
    instructions: str | None
    tools: Annotated[list[_Tool], Field(max_length=MAX_TOOLS)] | None
    audio: _Audio


class _Event(TypedDict, total=False):
    type: Required[str]
    event_id: str | None
    session: _Settings
    response: _Settings | None
    response_id: str | None
    item: Json
    item_id: str
    audio_end_ms: int


SETTINGS, EVENT = TypeAdapter(_Settings), TypeAdapter(_Event)


@dataclass(frozen=True)
class Opening:
    caller: Principal
    model: str
    briefing: str
    voice: str | None

    @classmethod
    def of(cls, caller: Principal, model: str | None, query: dict[str, str]) -> "Opening":
        for name in QUERY_FIELDS:
            if len(query.get(name, "")) > MAX_FIELD:
                raise InvalidRequest(
                    f"{name}: should be at most {MAX_FIELD} characters", field=name
                )
        sentences = (
            text.format(query[name]) for name, text in SENTENCES.items() if query.get(name)
        )
        return cls(caller, model or AGENT_MODEL, "\n".join(sentences), query.get("voice") or None)

    @property
    def entity(self) -> str | None:
        """Empty for the default one, and None for a plain model."""
        prefix, _, entity = self.model.partition("/")
        return entity if prefix == AGENT_MODEL else None

    def session(self) -> Json:
        """What the query adds to a plain model's session."""
        voice = {"audio": {"output": {"voice": self.voice}}} if self.voice else {}
        return voice | ({"instructions": self.briefing} if self.briefing else {})


def checked_event(event: Any) -> Json:
    """The rest of it is for the provider to check."""
    validate(EVENT, event)
    return dict(event)


def merged(under: Json, over: Json) -> Json:
    both = (k for k in over if isinstance(over[k], dict) and isinstance(under.get(k), dict))
    return under | over | {key: merged(under[key], over[key]) for key in both}


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
