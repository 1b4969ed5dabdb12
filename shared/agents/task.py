"""What an agent's run is asked to do. It is stored in the run's first entry."""

from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from shared.agents.recording import Replay
from shared.llm.conversation import Json, Message, Options, ToolChoice, ToolSpec
from shared.runs.said import said_view
from shared.runs.task import REPLAYS, RunTask, Subject

# The kinds of run that a request for an entity can start. Features bring the last two.
AGENT = "agent"
SESSION = "session"
CHAT = "chat"
READING_ROUNDS = 20
TITLE_CHARACTERS = 200


@dataclass(slots=True)
class ThreadTurn:
    thread: str  # As its caller names it.
    log: str  # Of its turns. A thread that is deleted and begun again gets a new one.
    number: int
    replaces: int = 0  # The first of the earlier turns whose place it takes, if any.
    asks_before_writes: bool = False  # Those have written, and nobody has agreed to a repeat.


@dataclass(slots=True)
class Bounds:
    """What a branch's loop has, in place of its entity's own settings."""

    tools: list[str] = field(default_factory=list)
    rounds: int = 1  # With tools. One more follows, without them.
    result_characters: int | None = None
    context_characters: int | None = None
    cannot_wait: str | None = None  # Why a call that takes approval fails at once, if it does.
    is_ad_hoc: bool = False  # Its task's type is not the config's.

    @property
    def allowed_rounds(self) -> int:
        """A branch with no tools may still have to read what its prompt leaves out."""
        return self.rounds if self.tools else READING_ROUNDS


@dataclass(slots=True)
class ChatTurn:
    """What makes a run one message of a thread chat."""

    short_term_limit: int
    time_zone: str | None = None
    given: list[Message] | None = None  # Its history, if another service keeps that.


@dataclass(slots=True, kw_only=True)
class AgentTask(RunTask):
    entity: str
    input: list[Message]
    options: Options
    turn: ThreadTurn | None = None
    model: str | None = None
    briefing: str = ""  # What the request adds to the entity's instructions.
    client_tools: list[Json] = field(default_factory=list)  # Answered through `pending`.
    caller_tools: list[ToolSpec] = field(default_factory=list)  # Returned as a model's calls are.
    tool_choice: ToolChoice | None = None
    offered_servers: list[Json] = field(default_factory=list)
    is_private: bool = False
    may_remember: bool = True
    is_stream: bool = False
    chat_id: str = ""
    context_id: str = ""
    bounds: Bounds | None = None
    task_types: list[Json] = field(default_factory=list)  # For this session alone.
    folder: str | None = None  # Chosen as it began, so no approval moves to another.
    is_rpc: bool = False  # Its caller can answer no question.
    chat: ChatTurn | None = None
    replay: Replay | None = None  # It reads its source's `turn`, and adds nothing to that thread.
    message_id: str = ""  # Its client's name for the request. Sent again, it replaces this turn.
    keeps_own_tools: bool = False  # No tool of the client's takes the place of the entity's.
    version: str | None = None
    metadata: Json = field(default_factory=dict)

    def subject(self) -> Subject:
        thread = self.turn.thread if self.turn else None
        subject = Subject(
            entity=self.entity,
            thread=thread,
            context_id=self.context_id or None,
            version=self.version,
            metadata=self.metadata,
        )
        if self.replay:
            return replace(subject, trial=REPLAYS, replay_of=self.replay.source)
        return subject

    def title(self) -> str | None:
        if self.is_private:
            return None
        asked = (message.own_words for message in reversed(self.input) if message.role == "user")
        return next(asked, "")[:TITLE_CHARACTERS] or None

    def shown_input(self) -> list[Json] | None:
        return None if self.is_private else said_view(self.input)

    def shows_reasoning(self) -> bool:
        return bool(self.message_id or self.turn)  # Then a chat page may be showing it.

    def exported_input(self) -> object:
        return TypeAdapter(list[Message]).dump_python(self.input, mode="json")
