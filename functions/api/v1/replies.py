"""The shapes of the core's replies, for the OpenAPI document."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from functions.api.http.responses import ListShape, PageShape, ReplyShape
from shared.core.principal import Role
from shared.llm.conversation import Json
from shared.runs.state import ShownStatus


class SearchedPageShape(PageShape):
    """A search reads a bounded stretch, so a page can be short, or empty, and still have more."""

    next: str | None


class TokenCounts(ReplyShape):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cache_write_tokens: int


class UsageView(TokenCounts):
    total_tokens: int


class RunError(ReplyShape):
    message: str
    code: str


class RunFile(ReplyShape):
    name: str
    mime_type: str
    bytes: int
    url: str
    id: str | None = None
    """Its id, if it is a stored file."""
    task: str | None = None
    """The planned agent's task whose text it is, if it is not a stored file."""


class SpanView(ReplyShape):
    start: int
    end: int


class SourceView(ReplyShape):
    """A passage that a run's answer cites. `spans` count the characters of its `output`."""

    id: str | None
    title: str
    text: str
    url: str | None
    file_id: str | None
    heading: str | None
    page: int | None
    spans: list[SpanView]


class PendingView(ReplyShape):
    """What a run waits for."""

    model_config = ConfigDict(extra="allow")

    id: str
    kind: str
    """`approval`, `question`, `client_tool` or `tool_call`. An approval may have a `preview`, and a
    question has the `schema` of its answer. If the call leaves out arguments that have defaults, an
    approval has those in `defaults`, and as JSON text in `defaults_text`.
    """
    tool: str
    arguments: Any
    """Exactly what the tool will get. A question's text is under `question`."""
    arguments_text: str
    """The same as JSON text, for a reader whose parser would round long numbers."""
    operator_only: bool
    """Whether only an operator or an approver may approve it."""
    created_at: float
    expires_at: float | None


class EditView(ReplyShape):
    """A call that was approved with other arguments than the model gave."""

    pending_id: str
    tool: str
    by: str | None
    proposed_arguments: Json
    arguments: Json
    preview: str | None = None


class Divergence(ReplyShape):
    """A replay's call that its source did not make. Unless it is `live`, it was not sent."""

    step: str
    tool: str
    arguments: Any
    live: bool


class ReplayView(ReplyShape):
    instructions: str | None
    model: str | None
    from_step: int
    live_reads: bool
    divergences: list[Divergence]


class FeedbackView(ReplyShape):
    score: float
    comment: str | None
    created_at: float


class RunView(ReplyShape):
    id: str
    object: Literal["run"]
    status: ShownStatus
    """`returned` means that it has given tool calls back to an OpenAI or Anthropic client."""
    entity: str | None
    pathway: str | None
    thread: str | None
    user: str | None
    version: str | None
    """The version of its agent as the run began."""
    metadata: Json
    """The request's own labels."""
    feedback: FeedbackView | None
    title: str | None
    """The start of what an agent was asked. It is null with `privateData`."""
    parent: str | None
    """The run that gave it its task, if it is a child run."""
    created_at: float
    """In Unix seconds, as all times are."""
    ended_at: float | None
    output: str | None
    """The last answer."""
    output_parsed: Any
    """The value of a typed result, or else null."""
    finish_reason: str | None
    """`length` means that the answer was cut short."""
    error: RunError | None
    warnings: list[str]
    """What went wrong without failing it, such as a call whose outcome is unknown."""
    files: list[RunFile]
    """The files that it made."""
    sources: list[SourceView] = Field(default_factory=list)  # An older run may be listed without.
    pending: list[PendingView]
    edits: list[EditView] | None = None
    usage: UsageView
    cost: float
    """In dollars, of the calls whose price is known."""
    unpriced: bool
    """Whether it made a call with no known price, which `cost` leaves out."""
    session: Json | None = None
    """A planned agent's `tasks`, `intent`, `validation` and `learning`. Each task has `id`, `name`,
    `depends_on`, `wave`, `status`, `output` and `error`.
    """
    replay_of: str | None = None
    """The run that it replays, if any."""
    replay: ReplayView | None = None
    evaluation: Json | None = None


class RunList(SearchedPageShape):
    data: list[RunView]


class StepView(ReplyShape):
    step: str
    kind: Literal["model", "tool", "step"]
    tool: str | None
    model: str | None
    outcome: str | None
    attempts: int
    usage: UsageView | None
    cost: float | None
    started_at: float
    seconds: float | None


class StepList(ListShape):
    data: list[StepView]


class EventList(ListShape):
    data: list[Json]


class ThreadView(ReplyShape):
    id: str
    object: Literal["thread"]
    owner: str | None
    user: str | None
    title: str
    entity: str
    model: str | None
    latest_run: str | None
    created_at: float
    updated_at: float


class ThreadList(SearchedPageShape):
    data: list[ThreadView]


class ThreadMessageView(ReplyShape):
    """A Chat Completions message, with the run that it belongs to."""

    model_config = ConfigDict(extra="allow")

    id: str
    run: str
    created_at: float
    role: str
    content: str | list[Json] | None = None
    outcome: Any = None
    """On a turn's last message: its run's `status`, `finish_reason`, `error`, `warnings`, `files`,
    `sources` and `cost`.
    """


class ThreadMessageList(PageShape):
    data: list[ThreadMessageView]


class FileView(ReplyShape):
    id: str
    object: Literal["file"]
    bytes: int
    created_at: int
    expires_at: int | None
    filename: str
    purpose: str
    status: str
    mime_type: str
    sha256: str
    user: str | None


class FileList(PageShape):
    data: list[FileView]
    first_id: str | None = None
    last_id: str | None = None


class LinkView(ReplyShape):
    url: str
    expires_at: int


class EntityView(ReplyShape):
    """A caller who may change the entity also sees each of its settings, in camelCase."""

    model_config = ConfigDict(extra="allow")

    id: str
    object: Literal["entity"]
    source: Literal["api", "config"]
    name: str | None
    description: str | None
    isDefault: bool  # noqa: N815
    version: str | None = None


class EntityList(ListShape):
    data: list[EntityView]


class TokenView(ReplyShape):
    token: str
    user: str
    entities: list[str]
    expires_at: int


class Amounts(ReplyShape):
    """In dollars."""

    daily: float | None = None
    monthly: float | None = None


class KeyView(ReplyShape):
    id: str
    tenant: str
    name: str | None
    role: Role
    user: str | None
    models: list[str] | None
    tools: list[str] | None
    budget: Amounts | None
    requests_per_minute: int | None
    guardrails: dict[str, Any] | None
    replaces: str | None
    replaced_by: str | None
    created_at: float
    expires_at: float | None
    revoked_at: float | None


class NewKeyView(KeyView):
    key: str


class KeyList(ListShape):
    data: list[KeyView]


class BudgetView(Amounts):
    tenant: str
    user: str | None


class BudgetUse(BudgetView):
    key: str | None
    spent: Amounts
    used_up: list[Literal["daily", "monthly"]]
    """The periods in which nothing is left, so that model calls are refused."""
    keys: list[str]
    """For a key's budget, all the keys that spend it: its replacements, and keys that it made."""


class BudgetList(ListShape):
    data: list[BudgetUse]


class UsageTotals(TokenCounts):
    requests: int
    unpriced_requests: int
    """Those whose price is unknown, which `cost` leaves out."""
    cost: float
    """In US dollars."""
    items: int | None = None
    seconds: float | None = None
    characters: int | None = None


class UsageRow(UsageTotals):
    """It has the fields that `group_by` names."""

    tenant: str | None = None
    day: str | None = None
    key: str | None = None
    user: str | None = None
    model: str | None = None
    entity: str | None = None
    """The agent whose run made the calls. It is empty for usage that version 0.1.0 stored."""


class UsageReport(ListShape):
    data: list[UsageRow]
    total: UsageTotals


class ErasureView(ReplyShape):
    object: Literal["erasure"]
    tenant: str
    user: str
    status: Literal["erasing", "erased"]
    error: str | None
    """Why it has not ended. It goes on by itself."""


class CheckpointView(ReplyShape):
    created_at: float
    bytes: int


class WorkspaceView(ReplyShape):
    id: str
    object: Literal["workspace"]
    entity: str
    user: str | None
    owner: str | None
    status: str
    """`waking`, `awake` or `asleep`."""
    backend: str | None
    container: str | None
    network: bool
    checkpoint: CheckpointView | None
    error: str | None
    """Its last failure, if any."""
    created_at: float


class WorkspaceList(PageShape):
    data: list[WorkspaceView]


class CommandView(ReplyShape):
    """Those that start a command in the background, or poll one, give other fields."""

    model_config = ConfigDict(extra="allow")

    success: bool | None = None
    exit_code: int | None = None
    stdout: str | None = None
    stderr: str | None = None
    duration_ms: float | None = None
