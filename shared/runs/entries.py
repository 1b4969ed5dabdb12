"""What every run's log may hold. These are stored: change one only with an upgrade."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Generic, Literal

from pydantic import Field
from typing_extensions import TypeVar

from shared.core.errors import CortexError
from shared.core.forms import Form
from shared.core.principal import Principal
from shared.llm.conversation import (
    Citation,
    FinishReason,
    Json,
    Message,
    Options,
    Reply,
    Source,
    ToolCall,
    ToolSpec,
    Usage,
)
from shared.runs.prompt_records import PromptRecord
from shared.runs.task import RunTask

BETWEEN = "between/"  # Begins the name of a charge for calls that were part of no step.
EpochCause = Literal["start", "restart", "stall", "history", "wake"]
Outcome = Literal["ok", "error", "unknown"]
# Where the result of a replay's call came from. The last two are divergences.
Replayed = Literal["recorded", "unrecorded", "live"]
PendingKind = Literal["approval", "client_tool", "tool_call", "question"]
# These two are stored under their aliases.
BranchName = Annotated[str, Field(alias="lane")]
MessagesSeen = Annotated[int, Field(alias="heard")]
T_co = TypeVar("T_co", bound=RunTask, default=RunTask, covariant=True)


@dataclass(slots=True)
class Failure:
    message: str
    code: str
    status: int

    @classmethod
    def of(cls, error: CortexError) -> "Failure":
        return cls(error.message, error.code, error.status)

    def as_error(self) -> CortexError:
        return CortexError(self.message, code=self.code, status=self.status)


@dataclass(slots=True, kw_only=True)
class Stamped:
    at: float = field(default_factory=lambda: time.time())  # A simulation replaces the clock.


@dataclass(slots=True, kw_only=True)
class OfStep(Stamped):
    step: str  # A logical path, the same however often the run restarts.
    attempt: int


@dataclass(frozen=True, slots=True)
class Origin:
    """The request that began a run, for logs and traces."""

    request_id: str | None = None
    trace: str | None = None
    span: str | None = None


@dataclass(frozen=True, slots=True)
class Parent:
    """The tool call that a child run answers. That step's cost includes the child's."""

    run: str
    step: str
    line: list[str] = field(default_factory=list)  # The entities above it, from the first.
    cannot_wait: str | None = None
    has_own_tools: bool = False  # Otherwise the child borrows this run's.
    asks_before_writes: bool = False  # The run at the top replaces an answer that wrote.


@dataclass(slots=True, kw_only=True)
class Created(Stamped, Generic[T_co]):
    workflow: str  # The name of its `RunKind`.
    caller: Principal
    task: T_co
    has_credentials: bool = False
    fingerprint: str | None = None  # Of the request, if it had an idempotency key.
    origin: Origin = field(default_factory=Origin)
    parent: Parent | None = None
    is_listed_by_hour: bool = True  # Format 1 listed all of a tenant's runs in one partition.
    type: Literal["created"] = "created"

    @property
    def user(self) -> str | None:
        return self.caller.user or self.task.subject().context_id

    @property
    def is_internal(self) -> bool:
        """Cortex's own work, which no list shows and no webhook reports."""
        subject = self.task.subject()
        return not (subject.entity or subject.pathway)


@dataclass(slots=True, kw_only=True)
class EpochClaimed(Stamped):
    """`restart` also voids every lease: their holder is known to be gone."""

    epoch: int
    cause: EpochCause
    type: Literal["epoch_claimed"] = "epoch_claimed"


@dataclass(slots=True)
class Shown:
    """How a tool call appears to the person who waits."""

    icon: str
    message: str


@dataclass(slots=True, kw_only=True)
class StepClaimed(OfStep):
    """With `once`, this is the recorded intent of an effect that must never be sent again."""

    epoch: int
    until: float
    once: bool = False
    call: ToolCall | None = None
    shown: Shown | None = None
    pathway: str | None = None
    type: Literal["step_claimed"] = "step_claimed"


@dataclass(slots=True, kw_only=True)
class LeaseRenewed(OfStep):
    until: float
    type: Literal["lease_renewed"] = "lease_renewed"


@dataclass(slots=True, kw_only=True)
class StepDeferred(OfStep):
    """The attempt failed in a way that may pass, and the step rests until `until`."""

    until: float
    error: str
    type: Literal["step_deferred"] = "step_deferred"


@dataclass(slots=True, kw_only=True)
class Delta(OfStep):
    text: str
    citations: list[Citation] = field(default_factory=list)  # They count the attempt's whole text.
    type: Literal["delta"] = "delta"


@dataclass(slots=True, kw_only=True)
class ReasoningPiece(OfStep):
    """Of what a model thinks before its text. It is all in one, unless a page shows it."""

    text: str
    type: Literal["reasoning_piece"] = "reasoning_piece"


@dataclass(slots=True, kw_only=True)
class ToolProgressed(OfStep):
    tool: str
    done: float
    total: float | None = None
    message: str | None = None
    type: Literal["tool_progressed"] = "tool_progressed"


@dataclass(slots=True)
class Compaction:
    """How much of a conversation the model is spared. It counts blocks from the start."""

    shrunk: int = 0
    dropped: int = 0
    window: int | None = None  # What the provider was found to take, if less than expected.
    without_images: bool = False  # It refused one that a tool returned.
    without_format: bool = False  # It refused the output's schema, which is then told in words.


@dataclass(slots=True)
class Rendering:
    """How a prompt showed the latest tool results, so that later ones show them the same."""

    window: int
    sees_images: bool
    results_before: int  # Those of the thread's earlier turns. Their numbering goes on.


@dataclass(slots=True, kw_only=True)
class ModelAnswered(OfStep):
    model: str
    reply: Reply
    dollars: float | None = None  # None if none of its calls has a price.
    is_unpriced: bool = False  # One of its calls has no price, so `dollars` leaves that out.
    compaction: Compaction | None = None
    briefing: str = ""  # In the first round: what toolsets added to the system prompt.
    recalled: list[str] = field(default_factory=list)  # In the first round: memories' ids.
    rendering: Rendering | None = None
    notice: str = ""  # What Cortex told the model at the end of this prompt.
    indirect_calls: list[str] = field(default_factory=list)  # Made through another tool; by id.
    messages_seen: MessagesSeen = 0  # How many received messages the model had seen.
    output_schema: str = ""  # A digest of the one that was in force, if the result is typed.
    rejected: str = ""  # Why this answer is not the run's result.
    prompt: PromptRecord | None = None
    type: Literal["model_answered"] = "model_answered"

    @property
    def lacks_price(self) -> bool:
        """Entries of version 0.1.0 say so only by having no `dollars`."""
        return self.is_unpriced or self.dollars is None


@dataclass(slots=True, kw_only=True)
class UnansweredCall:
    """The model call that failed a run, with what `ModelAnswered` would have said of it."""

    round: int
    prompt: PromptRecord
    compaction: Compaction
    rendering: Rendering
    notice: str
    messages_seen: int
    recalled: list[str]


@dataclass(slots=True, kw_only=True)
class ModelFailed(OfStep):
    error: Failure
    type: Literal["model_failed"] = "model_failed"


@dataclass(slots=True, kw_only=True)
class ToolAnswered(OfStep):
    tool: str
    outcome: Outcome
    text: str  # All of it, or the start of what `blob` holds.
    length: int = 0
    blob: str | None = None
    images: list[str] = field(default_factory=list)
    files: list[Json] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    points: int = 0
    dollars: float = 0
    is_unpriced: bool = False
    may_have_written: bool = False
    is_compactable: bool = True
    edited_arguments: str | None = None  # An approver's, in place of the model's.
    replayed: Replayed | None = None
    format: str | None = None  # These two are a handler's.
    code: str | None = None
    type: Literal["tool_answered"] = "tool_answered"


@dataclass(slots=True, kw_only=True)
class CustomResult(OfStep, ABC):
    """A step's result of one kind's own. A subclass has a `type`, and is in `entry_types`."""

    @abstractmethod
    def event(self) -> Json:
        """As the run's event stream shows it, with a `type`."""


@dataclass(slots=True)
class Sent:
    """The attempt at a call whose tool has asked a question."""

    attempt: int
    kept: Json | None  # What the call is made again with. With none, it is still open.


@dataclass(slots=True, kw_only=True)
class Asked(Stamped):
    """A tool call needs something from outside."""

    id: str
    step: str
    kind: PendingKind
    call: ToolCall
    shown: Shown | None = None
    for_operator: bool = False
    until: float | None = None
    preview: str | None = None  # What the call would do.
    terms: dict[str, str] = field(default_factory=dict)  # Digests of what its arguments meant.
    defaults: Json = field(default_factory=dict)  # Of the arguments that the call leaves out.
    via: list[str] = field(default_factory=list)  # The children whose call it is, downwards.
    form: Form | None = None  # If the tool itself asks.
    sent: Sent | None = None
    type: Literal["asked"] = "asked"

    @property
    def holds_a_call(self) -> bool:
        return self.sent is not None and self.sent.kept is None


@dataclass(slots=True, kw_only=True)
class Delayed(Stamped):
    """A tool call has not been sent yet, as what it runs on is being made ready."""

    step: str
    call: ToolCall
    shown: Shown | None
    phase: str
    message: str
    child: str | None = None  # The run that does its work.
    type: Literal["delayed"] = "delayed"


@dataclass(slots=True, kw_only=True)
class Heartbeat(Stamped):
    id: str
    until: float
    type: Literal["heartbeat"] = "heartbeat"


@dataclass(slots=True)
class Edit:
    """An approver's arguments, with what takes the place of the same fields of `Asked`."""

    arguments: str
    preview: str | None
    terms: dict[str, str]


@dataclass(slots=True, kw_only=True)
class Answered(Stamped):
    """`ok` approves, or says that a client's tool worked. `text` is the reason, or the result."""

    id: str
    ok: bool
    text: str = ""
    images: list[str] = field(default_factory=list)
    by: str | None = None  # A user or a key.
    by_operator: bool = False
    timed_out: bool = False
    edit: Edit | None = None
    type: Literal["answered"] = "answered"


@dataclass(slots=True, kw_only=True)
class MessageReceived(Stamped):
    text: str
    fingerprint: str | None = None  # Of the request, if it had an idempotency key.
    type: Literal["message_received"] = "message_received"


@dataclass(slots=True, kw_only=True)
class Revised(Stamped):
    """The caller has come back with other tools, instructions or options."""

    system: list[Message]
    caller_tools: list[ToolSpec]
    options: Options
    type: Literal["revised"] = "revised"


@dataclass(slots=True, kw_only=True)
class Warned(Stamped):
    message: str
    type: Literal["warned"] = "warned"


@dataclass(slots=True, kw_only=True)
class Ended(Stamped):
    """A worker that gives up names its epoch or attempt, so that a superseded one is refused."""

    status: Literal["completed", "failed", "cancelled"]
    output: str | None = None
    is_typed: bool = False  # Its output is JSON that has been checked.
    finish: FinishReason | None = None
    error: Failure | None = None
    # What its kind keeps of the result, besides `output`.
    details: Annotated[Json | None, Field(alias="envelope")] = None
    epoch: int | None = None
    attempt: tuple[str, int] | None = None
    messages_seen: MessagesSeen = 0  # How many received messages its branches had seen.
    unanswered: UnansweredCall | None = None
    type: Literal["ended"] = "ended"


@dataclass(slots=True, kw_only=True)
class BranchOpened(Stamped, Generic[T_co]):
    """A part of a run that goes on beside others: its `task`, or else a `call` or a `handler`."""

    task: T_co
    branch: BranchName = ""  # An inner one has its outer one's name, a plus sign, and more.
    call: ToolCall | None = None
    handler: str | None = None  # Its task's id.
    seconds: float | None = None
    not_before: float = 0
    is_answer: bool = False  # Only then is its text logged as it comes.
    messages_seen: MessagesSeen = 0
    type: Literal["lane_opened"] = "lane_opened"


@dataclass(slots=True, kw_only=True)
class BranchEnded(Stamped):
    branch: BranchName
    ending: Ended
    type: Literal["lane_ended"] = "lane_ended"


@dataclass(slots=True, kw_only=True)
class Noted(Stamped):
    """What a run has decided or found, once for each key."""

    key: str
    event: str | None  # The type that it is shown as, if it is.
    data: Json
    type: Literal["noted"] = "noted"


@dataclass(slots=True, kw_only=True)
class Paused(Stamped):
    """As of entry `after`, a run's branches have nothing to do but wait for people."""

    after: int
    type: Literal["paused"] = "paused"


@dataclass(slots=True, kw_only=True)
class Charged(Stamped):
    """What an attempt has cost in all, where no result says so. It may follow the run's end."""

    step: str
    attempt: int  # 0 stands for the run that the step began.
    dollars: float
    is_unpriced: bool = False
    usage: Usage = field(default_factory=Usage)
    type: Literal["charged"] = "charged"


@dataclass(slots=True, kw_only=True)
class Rated(Stamped):
    """Feedback on the run. It may follow the run's end."""

    score: float | None  # None withdraws the earlier one.
    comment: str | None = None
    type: Literal["rated"] = "rated"


StepResult = ModelAnswered | ModelFailed | ToolAnswered | CustomResult
Entry = (
    Created
    | EpochClaimed
    | StepClaimed
    | LeaseRenewed
    | StepDeferred
    | Delta
    | ReasoningPiece
    | ToolProgressed
    | StepResult
    | Asked
    | Delayed
    | Heartbeat
    | Answered
    | MessageReceived
    | Revised
    | Warned
    | Charged
    | Rated
    | Ended
    | BranchOpened
    | BranchEnded
    | Noted
    | Paused
)
