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
    task: str | None = None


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
    tool: str
    arguments: Any
    arguments_text: str
    """The same as JSON text, for a reader whose parser would round long numbers."""
    operator_only: bool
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
    entity: str | None
    pathway: str | None
    thread: str | None
    user: str | None
    version: str | None
    metadata: Json
    feedback: FeedbackView | None
    title: str | None
    parent: str | None
    created_at: float
    ended_at: float | None
    output: str | None
    output_parsed: Any
    finish_reason: str | None
    error: RunError | None
    warnings: list[str]
    files: list[RunFile]
    sources: list[SourceView] = Field(default_factory=list)  # An older run may be listed without.
    pending: list[PendingView]
    edits: list[EditView] | None = None
    usage: UsageView
    cost: float
    """In dollars, of the calls whose price is known."""
    unpriced: bool
    """Whether it made a call with no known price, which `cost` leaves out."""
    session: Json | None = None
    replay_of: str | None = None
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
    cost: float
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
    backend: str | None
    container: str | None
    network: bool
    checkpoint: CheckpointView | None
    error: str | None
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
