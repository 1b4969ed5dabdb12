"""The sections of `cortex.yaml` that describe a planned agent."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from shared.config.llm_access import DEFAULT
from shared.config.section import CommaList, Folder, HttpUrl, Mistake, Pattern, Section
from shared.core.schemas import flaw

TASK_NAME = re.compile(r"\w[\w -]{0,63}")
Share = Annotated[float, Field(ge=0, le=1)]
OutputFormat = Literal["text", "md", "json", "html", "csv", "code", "file"]
Confidence = Literal["low", "medium", "high"]
PRINCIPALS_FOR: dict[Confidence, int] = {"low": 1, "medium": 3, "high": 5}


def _task_name(name: str) -> str:
    if not TASK_NAME.fullmatch(name):
        raise ValueError("should be up to 64 letters, digits, spaces, dashes and _")
    return name


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    if problem := flaw(schema):
        raise ValueError(problem)
    return schema


class TimeConfig(Section):
    """Time in which Cortex is down, or waits for a person, does not count."""

    default_max_wait_seconds: PositiveFloat = 1000
    """Limit: Seconds of a planned agent's run. Then no more tasks start, and the user is offered
    one extension of the same length. Without it, an answer that has been written is delivered
    unscored, or else the run fails with the finished results as its output.
    """
    default_task_timeout_seconds: PositiveFloat = 400
    """Limit: Seconds of one attempt at a task. The attempt then fails, and may be retried."""


class ConcurrencyConfig(Section):
    """How much a planned agent does at once."""

    max_concurrent_sessions: PositiveInt = Field(50, le=5000)
    """Limit: A planned agent's runs at work, across instances and tenants. More get a 429, but each
    tenant is assured of a tenth. A run that waits for a person does not count.
    """
    max_concurrent_sessions_per_user: PositiveInt = 3
    """Limit: One user's runs of a planned agent that are at work. More get a 429."""
    max_parallel_tasks: PositiveInt = 5
    """Limit: Tasks of one run that are at work. The others wait."""
    max_tasks_per_session: PositiveInt = 20
    """Limit: Tasks in one run. A plan with more is invalid. This binds a static graph only if it is
    set.
    """
    max_parallel_llm_calls: PositiveInt | None = None
    """Calls in flight to all the models of `llm_access` together. If this is not set, each model
    has a limit of its own.
    """
    adaptive_llm_concurrency: bool = True
    """Whether that limit follows the provider, and falls when calls are throttled."""


class IntentGateConfig(Section):
    """Decides whether a message is only talk, which gets a direct reply and no plan."""

    enabled: bool = True
    """If false, every message is planned."""
    heuristic_confidence_threshold: Share = 0.7
    """Rules on the message's words decide first, and a model decides if they are less sure than
    this. The rules know only English.
    """
    llm_provider: str = DEFAULT
    """The model that decides."""
    timeout_seconds: PositiveFloat = 50
    """If the model takes longer, the message is planned."""


class ExternalDiscoveryConfig(Section):
    """Searches MCP registries for capabilities that no tool covers."""

    enabled: bool = False
    """Whether to search. What is found is only named, and never installed or called."""
    registry_sources: list[HttpUrl] = ["https://registry.modelcontextprotocol.io"]
    """The registries' addresses."""
    search_timeout_s: PositiveFloat = 10
    """Seconds for the search."""
    max_new_per_session: PositiveInt = 5
    """How many servers are named in one run."""


class ScoutConfig(Section):
    """Before a plan is made, asks the tool servers what they offer, and tells the planner."""

    enabled: bool = True
    """Whether the servers are asked."""
    timeout_seconds: PositiveFloat = 100
    """How long they have to answer."""
    max_capabilities: PositiveInt = 30
    """How many capabilities the planner is told of."""
    external_discovery: ExternalDiscoveryConfig = ExternalDiscoveryConfig()


class Switch(Section):
    enabled: bool = False
    """Whether it is allowed."""


class AgentConfig(Section):
    """A [planned agent](../build/planned-agents.md). The server offers it as its default agent."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    """Its id is this name, with a dash for each run of characters other than ASCII letters, digits,
    `_`, `.` and `-`. History and learning are kept under that id, so a new name starts afresh.
    """
    description: str = ""
    """What it is for. Its models and MCP clients read this."""
    system_prompt_extra: str = ""
    """Instructions for the planner, the tasks and the answer."""
    synthesis_guidance: str = ""
    """Instructions for the answer alone. Without any, the result of a lone task that a model did is
    the answer.
    """
    interaction_mode: Literal["interactive", "rpc"] = "interactive"
    """With `rpc`, every request is planned, and the agent asks no questions. Approvals still
    wait.
    """
    execution_mode: Literal["planned", "static"] = "planned"
    """With `static`, no plan is made, and every request runs all of `task_types`."""
    inject_session_context: bool = True
    """Whether a task sees the whole request, and a short digest of the results that it does not
    depend on.
    """
    builtin_web_search_enabled: bool = True
    """Whether tasks can search the web and fetch pages."""
    time: TimeConfig = TimeConfig()
    concurrency: ConcurrencyConfig = ConcurrencyConfig()
    intent_gate: IntentGateConfig = IntentGateConfig()
    capability_scout: ScoutConfig = ScoutConfig()
    clarification: Switch = Switch()
    """Lets the planner ask the user one question before it plans."""

    @property
    def id(self) -> str:
        """As an entity."""
        return re.sub(r"[^A-Za-z0-9_.-]+", "-", self.name).strip("-_.")[:64] or "agent"


class ReactConfig(Section):
    """Bounds on a task's use of tools."""

    max_iterations: PositiveInt = 10
    """Limit: A task's rounds of tool calls. It must then answer."""
    observation_max_tokens: PositiveInt = 600
    """Tokens of each tool result that the task is shown. It can read on with
    `InspectToolResult`.
    """
    context_char_budget: PositiveInt = 24_000
    """Past this many characters, a task's older rounds are shortened, and then dropped."""


class RetryConfig(Section):
    """What follows an error or a time-out. The task goes on from its conversation so far. It is not
    retried if a write was under way, or a `workspace_bash` call was denied.
    """

    max_attempts: PositiveInt = 2
    """Attempts in all. A handler that is a `write` is retried only if its type has a `retry`."""
    backoff_initial_ms: NonNegativeInt = 500
    """The pause before the first retry."""


class OutputConfig(Section):
    """Bounds on a task's result."""

    content_summary_tokens: PositiveInt = 400
    """How much of the result is shown to tasks that do not depend on it."""
    max_size_mb: PositiveFloat = 100
    """Limit: Megabytes of one task's result. A larger one is not accepted."""


class TaskType(Section):
    """The kinds of task that a planned agent knows. A task's model is the first of its
    `llm_provider`, its entry in `llm_access.task_overrides`, its tier, and the default.

    If every task has a handler and no model is configured, the answer is the output of the tasks
    that nothing depends on.
    """

    name: Annotated[str, AfterValidator(_task_name)]
    """How plans and other types refer to it."""
    description: str = ""
    """What such a task does. The planner reads this."""
    output_format: OutputFormat = "text"
    """`html`, `csv`, `code` and `file` also become files of the run."""
    capability_hint: str = "auto"
    """The task is told to prefer the tool servers that list this capability. `llm_synthesis` gives
    it no tools. `document_generation` also makes a DOCX and a PDF of text, Markdown or HTML, if
    LibreOffice is installed. `image_generation` brings `CreateMedia`, and `forge_mcp` makes the
    task write a tool server.
    """
    tool_hint: str | None = None
    """The task is told to prefer this tool server."""
    tool_servers: CommaList | None = None
    """The only tool servers that the task may use. If this is not set, it has all tools."""
    mandatory: bool | None = None
    """If true, the type is in every plan. Unless false, its failure fails the run, whose output is
    then an answer from the other results.
    """
    depends_on: CommaList = []
    """The types whose results it needs. They are added to any plan that has this one."""
    complexity: Literal["adaptive", "pinned", "scripted"] = "adaptive"
    """A `pinned` task is replaced by the steps under Topology in its blueprint, such as `- code ->
    test, review -> deploy`. Without any, the first good run proposes them. A `handler` implies
    `scripted`.
    """
    handler: str | SkipJsonSchema[Callable[..., Any]] | None = None
    """The dotted path of a function that does the task, in place of a model. It gets a
    `TaskContext`, and is also looked for beside the config file.
    """
    effect: Literal["read", "idempotent", "write"] = "write"
    """A handler that is a `write` is not run again after a crash, and its task fails with an
    unknown outcome. The others are safe to repeat, and may call tools that need approval.
    """
    blueprint: str | None = None
    """Its blueprint's file, in `blueprint.dir` or beside the config file."""
    llm_provider: str | None = None
    """Its model, as an alias in `llm_access` or any model's name."""
    max_tokens: PositiveInt | None = None
    """The most tokens in each of its model's answers."""
    timeout_seconds: PositiveFloat | None = None
    """Replaces `agent.time.default_task_timeout_seconds`."""
    output_schema: Annotated[dict[str, Any], AfterValidator(_schema)] | None = None
    """A JSON Schema that its result must meet."""
    validation_notes: str = ""
    """Requirements in words, against which a model checks its result."""
    human_in_loop: bool = False
    """Whether the task may ask the user questions."""
    react: ReactConfig = ReactConfig()
    retry: RetryConfig = RetryConfig()
    output: OutputConfig = OutputConfig()

    @model_validator(mode="before")
    @classmethod
    def _a_handler_means_scripted(cls, data: Any) -> Any:
        has_handler = isinstance(data, dict) and data.get("handler")
        return {"complexity": "scripted"} | data if has_handler else data

    @model_validator(mode="after")
    def _has_a_handler_if_scripted(self) -> Self:
        if (self.complexity == "scripted") != bool(self.handler):
            raise Mistake(("complexity",), "'scripted' and `handler`, a dotted path, go together")
        if "effect" in self.model_fields_set and not self.handler:
            raise Mistake(("effect",), "applies only to a scripted task")
        return self


class ValidationConfig(Section):
    """How a planned agent's answer is scored. A scored answer comes whole, and any other is
    streamed. An answer that admits a failed task is not scored.
    """

    enabled: bool = True
    """Whether the answer is scored. Each task's own checks run either way."""
    threshold: float = Field(0.75, ge=0.6, le=1)
    """An answer that scores less is rewritten, and the best version is delivered."""
    critical_threshold: Share = 0.4
    """An answer that scores less is not delivered, and the run fails."""
    model: str | None = None
    """The model that scores: an alias in `llm_access`, or a name in `models` or `model_groups`. Any
    other name is sent to the provider of `llm_access.default`, if there is one.
    """
    max_remediation_attempts: NonNegativeInt = 2
    """How often an answer may be rewritten."""
    weights_intent_match: NonNegativeFloat = 0.5
    """How much it counts that the answer does what was asked."""
    weights_completeness: NonNegativeFloat = 0.3
    """How much it counts that the answer leaves nothing out."""
    weights_coherence: NonNegativeFloat = 0.2
    """How much it counts that the answer holds together."""
    timeout_seconds: PositiveFloat = 150
    """If scoring takes longer, the answer is delivered with a warning."""
    wave_gate_llm_provider: str | None = None
    """The model that checks tasks' results against their `validation_notes`."""
    expose_report_to_user: bool = True
    """Whether the run and its events show the scorer's findings."""
    expose_score_to_user: bool = False
    """Whether they show the score."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.critical_threshold > self.threshold:
            raise Mistake(("critical_threshold",), "should be no more than `threshold`")
        if not self.weights_intent_match + self.weights_completeness + self.weights_coherence:
            raise Mistake((), "needs a weight that is more than 0")
        return self


class LearningConfig(Section):
    """What a planned agent's runs propose to an operator, for each tenant. A proposal names its
    owner, and goes when that user is erased. A request with `privateData` proposes nothing.
    """

    enabled: bool = True
    """Whether runs propose anything."""
    validation_threshold: Share = 0.75
    """The score that a run's answer needs, if answers are scored."""
    complexity_threshold: Share = 0.6
    """The complexity that a run needs. It is the sum of 0.35 for using `code_exec`, 0.15 for any
    dependency, and up to 0.2 for eight tool calls, 0.15 for five tasks, 0.1 for 10,000 tokens and
    0.05 for a minute.
    """
    require_user_identity: bool = True
    """Whether a request in `rpc` mode must name a user to propose anything."""
    max_lesson_chars: PositiveInt = 500
    """The length at which a proposed description or blueprint entry is cut."""


class BlueprintConfig(Section):
    """A blueprint is Markdown about one task type, which its tasks and the planner read. Write any
    `##` sections. Runs propose entries for Discovery Hints and Lessons Learned.

    Cortex never writes the files. Approved entries are kept in the store, and are dropped when you
    edit the file.
    """

    enabled: bool = False
    """Whether every type without a `handler` has one. A type that is pinned, or names a
    `blueprint`, has one anyway.
    """
    storage_mode: Literal["filesystem", "backend"] = "filesystem"
    """With `filesystem`, each starts from the file `TYPE.md` in `dir`. With `backend`, it starts
    from a file only if its type names one.
    """
    dir: Folder | None = None
    """The files' folder. If this is not set, it is `blueprints` in the data folder."""
    auto_update: bool = True
    """Whether runs propose entries."""
    inject_max_chars: PositiveInt | None = None
    """How many characters of a blueprint a prompt gets. If this is not set, it gets all."""
    staleness_warning_days: PositiveFloat = 90
    """Runs warn of a blueprint that has had no good run for this long."""


class HistoryConfig(Section):
    """A record of each run of a planned agent, which outlasts the run itself."""

    enabled: bool = False
    """Whether to keep each run's request, results and answer. A request with `privateData` is left
    out.
    """
    max_records_per_user: PositiveInt = 1000
    """Limit: Records in one user's history. The oldest are deleted."""
    retention_days: PositiveFloat = 90
    """How long a record is kept."""
    max_sessions_in_context: NonNegativeInt = 5
    """How many of a named user's earlier runs the planner is told of."""
    persist_task_outputs: CommaList | None = None
    """The task types whose outputs are kept. If this is not set, all are."""
    search_enabled: bool = True
    """Whether history can be searched."""
    encryption_enabled: bool = False
    """Encrypts the records under `encryption_keys`. The run's own log is not encrypted, and
    `storage.result_ttl_seconds` deletes that sooner.
    """


class Tiers(Section):
    """The model for each grade, as an alias in `llm_access`."""

    low: str = DEFAULT
    """For looking up, converting, or writing a few lines."""
    medium: str = DEFAULT
    """For reasoning in steps, a small program or one document."""
    high: str = DEFAULT
    """For design, long texts or much research."""


class ModelRoutingConfig(Section):
    """Gives a planned agent's easy tasks to a cheaper model."""

    enabled: bool = False
    """Whether the planner grades each task."""
    tiers: Tiers = Tiers()
    validation_provider: str = ""
    """The model that then checks tasks' results, unless `validation.wave_gate_llm_provider` names
    one. If this is not set, it is the first of `llm_access.providers`.
    """


class WorkspaceBashConfig(Section):
    """Lets a planned agent work in a real folder, outside any sandbox. Only the default tenant's
    operator gets these tools, and never on the Function app.

    `read_file` and `list_dir` need no approval, and cannot leave the folder or enter Cortex's data
    folder. `write_file` shows a diff for approval, and writes nothing if the file changes
    meanwhile. `execute` needs approval, runs with your rights, and can leave the folder. A denial,
    or five minutes without an answer, fails the task.
    """

    enabled: bool = True
    """If false, the tools are never offered."""
    hitl_enabled: bool = True
    """Approval cannot be turned off, so false only gives a warning."""
    default_workspace: Folder | None = None
    """The folder. Without it, the tools are offered only if a task type has the hint
    `workspace_bash`, and work in the config file's folder.
    """


class FileInputConfig(Section):
    """Files that are attached to a planned agent's request."""

    max_size_mb: PositiveFloat = 50
    """Limit: Megabytes of a file for a planned agent. A larger one is refused."""
    allowed_mime_types: CommaList = ["*"]
    """The types that are accepted, such as `image/*`."""


class SecurityConfig(Section):
    """Checks on the text of a planned agent's runs."""

    max_input_tokens: PositiveInt = 4000
    """Limit: Tokens in a message to a planned agent. A longer one is refused."""
    secret_scrub_patterns: list[Pattern] = []
    """Regular expressions that are masked in messages, tasks' outputs, the answer and the run's
    events. An approval still shows its exact arguments. If a pattern is too slow on a text, a
    request is refused, and any other text is masked whole.
    """


class StartupConfig(Section):
    """What a planned agent's run needs before it begins."""

    require_all_servers: bool = False
    """Whether the run fails if a tool server is down. `agent.capability_scout` finds that out, so
    this has no effect without it, or on a static graph.
    """


class UserConfig(Section):
    """What a planned agent's callers may add."""

    allow_user_tool_servers: bool = False
    """Whether a request may bring tool servers of its own, in `mcpConfig`."""
