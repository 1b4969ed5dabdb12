"""The `entityConfig` and `tool_servers` sections."""

from base64 import b64encode
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from shared.config.guardrails import GuardrailsConfig
from shared.config.knowledge import NamedBases
from shared.config.section import CommaList, HeaderValue, HttpUrl, Mistake, Section, Text
from shared.config.tools import DEFAULT_TOOL_COST, Approval, CustomTool, Guarded
from shared.config.workspaces import EntityWorkspace
from shared.core.schemas import output_flaw
from shared.core.validation import nearest

DEFAULT_MAX_ROUNDS = 75
DEFAULT_TOOL_BUDGET = 500
MAX_AGENTS = 50  # Each is read again at every step.
"""Limit: Other agents that one agent lists in `agents`. More are refused."""


class Resource(Section):
    """Text for an agent's system prompt. A plain string stands for its `content` or its `url`."""

    name: str | None = None
    """Its heading in the prompt."""
    url: str | None = None
    """An address that the prompt names. It is not fetched."""
    content: str | None = None
    """The text itself."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        is_url = str(data).startswith(("http://", "https://"))
        return {"url" if is_url else "content": data} if isinstance(data, str) else data


class EntityConfig(Guarded):
    """An agent: its instructions, its model and its tools.

    The config's agents serve every tenant. If none is the default, that is the planned agent, or
    else the agent `default`. Unless you define that one, it has no instructions and every tool but
    a workspace's, or no tools on the local model. The agent `_plain` is the request's `model`
    alone, which gives a plain model runs and threads.
    """

    name: str | None = None
    """The name that people see."""
    description: str | None = None
    """What it is for. Another agent that has it as a tool reads this."""
    instructions: str | None = Field(
        None, validation_alias=AliasChoices("instructions", "identity")
    )
    """Its system prompt. By default it is made from `name` and `description`. Also `identity`."""
    resources: list[Resource] = Field([], validation_alias=AliasChoices("resources", "files"))
    """Texts that are added to the system prompt. Also `files`."""
    is_default: bool = False
    """Whether it answers requests that name no agent."""
    is_system: bool = False
    """Whether it is left out of the lists that users see."""
    assoc_user_ids: CommaList = []
    """The only users who can see it. If there are none, everyone can. So can a request that names
    no user.
    """
    required_env_vars: CommaList = []
    """It is disabled unless each of these is one of its secrets, or is in the environment of a
    server whose operator made it.
    """
    secrets: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$", max_length=100)], str] = {}
    """Values for its functions, its pathway tools and its workspace, by name. Those of four
    characters or more are masked in tools' results.
    """
    avatar: Any = None
    """Any value, which is kept for your own interface."""
    voice: Any = None
    """The voice that it speaks with in a realtime conversation."""
    use_memory: bool = False
    """Whether it remembers each user. The user is the request's, or else its `contextId`."""
    shared_memory: bool = False
    """Whether all requests that name no user share one memory. Named users keep their own."""
    knowledge: NamedBases = []
    """The knowledge bases that it searches with `SearchKnowledge`, whatever its `tools` say. If one
    is missing, the run has a warning.
    """
    workspace: EntityWorkspace | None = None
    """Gives it a sandbox for each user. It may be just `true` or `false`."""

    model: str | None = Field(
        None, validation_alias=AliasChoices("model", "baseModel", "base_model")
    )
    """Its model, in place of the default one. Also `baseModel`."""
    preferred_model: str | None = None
    """A model that wins over `model`. A request's own model wins over both."""
    model_override: str | None = None
    """A model that wins even over the one that a request names."""
    reasoning_effort: str | None = None
    """How hard its model reasons, such as `low` or `high`, unless the request says."""

    tools: CommaList = ["*"]
    """Its tools, each by its name, its server's name or `server__tool`. Case does not matter, and
    `*` is a wildcard. An empty list means none.
    """
    custom_tools: dict[str, CustomTool] = {}
    """Pathways as tools of its own."""
    agents: Annotated[CommaList, Field(max_length=MAX_AGENTS)] = []
    """Other agents, each of which becomes a tool that takes a `task` and starts a child run. An
    agent of the config can list only others of the config.
    """
    lazy_tool_search: bool | None = None
    """Whether the model gets `SearchAvailableTools` and `CallAvailableTool` in place of its list of
    tools. By default it does if there are more than 20.
    """
    approval: dict[str, Approval] = {}
    """Approval rules by pattern, or one rule for all its tools. The strictest rule that applies to
    a tool holds. A pattern that matches no tool is a mistake.
    """
    guardrails: GuardrailsConfig = GuardrailsConfig()
    """Its own guardrails, which add to the server's and the key's."""

    output: dict[str, Any] | None = None
    """A JSON Schema that its answer must fit. The run has the value in `output_parsed`. A stream
    carries only the accepted answer, in one piece.
    """
    output_retries: NonNegativeInt = 2
    """Limit: Times that an answer which does not fit `output` is asked for again. The run then
    fails with `invalid_output` or `output_cut_short`.
    """

    max_rounds: PositiveInt = DEFAULT_MAX_ROUNDS
    """Limit: Model calls of one run. The run then fails."""
    timeout_seconds: PositiveFloat = 1200
    """Limit: Seconds that one run works, without waiting and down time. The run then fails, though
    a tool call is left to finish.
    """
    tool_budget: NonNegativeInt | None = None
    """Limit: Points that one run spends on tools, where a call usually costs 10. The model is then
    told to answer. Unless it is set, it is 500, or 10 a round if `max_rounds` is raised.
    """
    max_cost: PositiveFloat | None = None
    """Limit: Dollars that one run spends, with its failed attempts, tools and child runs. No
    further model call then begins, and the run fails. Each model needs a price.
    """

    @property
    def custom_tool_names(self) -> list[str]:
        return [custom.definition.function.name for custom in self.custom_tools.values()]

    @property
    def points(self) -> int:
        """Whoever allows more rounds means them to be used."""
        if self.tool_budget is not None:
            return self.tool_budget
        if self.max_rounds > DEFAULT_MAX_ROUNDS:
            return max(DEFAULT_TOOL_BUDGET, self.max_rounds * DEFAULT_TOOL_COST)
        return DEFAULT_TOOL_BUDGET

    def model_for(self, requested: str | None, default: str) -> str:
        return self.model_override or requested or self.preferred_model or self.model or default

    def named_models(self) -> dict[str, str]:
        fields = ("model_override", "preferred_model", "model")
        return {field: name for field in fields if (name := getattr(self, field))}

    @model_validator(mode="after")
    def _shares_only_what_it_has(self) -> Self:
        if self.shared_memory and not self.use_memory:
            raise Mistake((), "has `sharedMemory`, which needs `useMemory: true`")
        return self

    @model_validator(mode="after")
    def _output_is_a_schema(self) -> Self:
        if self.output is not None and (mistake := output_flaw(self.output)):
            raise Mistake(("output",), mistake)
        if given := (self.model_extra or {}).keys() & {"responseFormat", "response_format"}:
            raise Mistake((min(given),), "is not a setting. Put the JSON Schema in `output`")
        return self

    @field_validator("approval", mode="before")
    @classmethod
    def _one_rule_for_all(cls, rules: Any) -> Any:
        return {"*": rules} if isinstance(rules, str | bool) else rules

    @model_validator(mode="before")
    @classmethod
    def _never_all_tools_by_accident(cls, data: Any) -> Any:
        keys = [str(key) for key in data] if isinstance(data, dict) and "tools" not in data else []
        if typo := nearest("tools", (key for key in keys if len(key) <= len("tools") + 1)):
            raise Mistake(
                (typo,), "is not a setting, so every tool would be allowed. Write `tools`"
            )
        return data


class ToolServerAuth(Section):
    """The credential that Cortex sends. To read a field from the environment, add `_env_var` to its
    name, as in `token_env_var`.
    """

    type: Literal["none", "bearer", "api_key", "basic", "oauth"] = "none"
    """The kind of credential. With `oauth`, Cortex signs in as itself by the client credentials
    grant, and keeps its tokens only in memory.
    """
    token: HeaderValue | None = None
    """The token, for `bearer`."""
    key: HeaderValue | None = None
    """The key, for `api_key`."""
    header: str = "X-API-Key"
    """The header that carries the key."""
    username: str | None = None
    """The name, for `basic`."""
    password: str | None = None
    """The password, for `basic`."""
    issuer: HttpUrl | None = None
    """The authorization server, for `oauth`. The client's secret goes only where its metadata says,
    whatever the tool server claims.
    """
    client_id: Text | None = None
    """Cortex's id at the issuer."""
    client_secret: str | None = None
    """Cortex's secret at the issuer."""
    scopes: CommaList = []
    """The scopes to ask for."""
    resource: str | None = None
    """What the issuer knows the server by, if that is not its URL."""

    @model_validator(mode="after")
    def _has_its_credential(self) -> Self:
        needs = {"bearer": ["token"], "api_key": ["key"], "basic": ["username", "password"]}
        needs["oauth"] = ["client_id", "client_secret"]
        if "type" not in self.model_fields_set and (self.token or self.key or self.username):
            raise Mistake((), "needs a `type`: bearer, api_key, basic or oauth")
        if self.type == "oauth" and not self.issuer:
            raise Mistake((), "type 'oauth' needs `issuer`, the URL of its authorization server")
        for field in ("issuer", "client_id", "client_secret", "scopes", "resource"):
            if getattr(self, field) and self.type != "oauth":
                raise Mistake((field,), "needs `type: oauth`")
        for field in needs.get(self.type, []):
            if not getattr(self, field):
                raise Mistake((), f"type '{self.type}' needs `{field}_env_var` or `{field}`")
        return self

    def headers(self) -> dict[str, str]:
        match self.type:
            case "none" | "oauth":
                return {}
            case "bearer":
                return {"Authorization": f"Bearer {self.token}"}
            case "api_key":
                return {self.header: str(self.key)}
            case "basic":
                pair = b64encode(f"{self.username}:{self.password}".encode()).decode()
                return {"Authorization": f"Basic {pair}"}


class ToolServerConnection(Section):
    """The time-outs of a tool server."""

    timeout_seconds: PositiveFloat = 10
    """How long it may take to connect, and to list its tools."""
    read_timeout_seconds: PositiveFloat = 120
    """Limit: Seconds that a tool server's call goes with neither a result nor a report of progress.
    The call then times out.
    """
    max_call_seconds: PositiveFloat = 900
    """Limit: Seconds to which reports of progress can extend a tool server's call. The call then
    times out.
    """
    answer_timeout_seconds: PositiveFloat = 300
    """Limit: Seconds that a call is held open for a question, if its server's protocol is older
    than 2026-07-28. The server is then told that nobody answered.
    """


class ServerTool(Section):
    approval: Approval
    """The rule of the tools that match."""


class Discovery(Section):
    """More words for what the server can do. They count as its `capabilities`."""

    capability_hints: CommaList = []
    """What it can do."""
    domain_hints: CommaList = []
    """The subjects that it covers."""


class ToolServerConfig(Guarded):
    """An MCP server. The model sees each of its tools as `<server>__<tool>`.

    A tool's `readOnlyHint` and `idempotentHint` give its effect, and any other tool is a write. The
    server's `instructions` join the system prompt. Each call has `cortex/tenant` and `cortex/user`
    in `_meta`, and over HTTP also `x-cortex-tenant` and `x-cortex-user`, percent-encoded.

    A server is connected at its first use. While it is down, runs go on without its tools and have
    a warning. A `url` that does not speak MCP is tried as a plain tool server: `GET <url>/tools`
    gives `{tools}`, and `POST <url>/tools/<name>/invoke` takes `{params}` and gives `{content}` or
    `{result}`.
    """

    transport: Literal["stdio", "sse", "streamable_http"] = "sse"
    """Unless it is set, it is `stdio` for a `command`, `streamable_http` for a URL that ends in
    `/mcp`, and otherwise `sse`.
    """
    description: str | None = None
    """A description for those of its tools that have none."""
    capabilities: CommaList = []
    """Names for what it can do, by which a planned agent's tasks and specialists find it."""
    discovery: Discovery = Discovery()
    url: HttpUrl | None = None
    """The address of a remote server."""
    headers: dict[str, HeaderValue] = {}
    """Headers to send to a remote server."""
    auth: ToolServerAuth = ToolServerAuth()
    command: str | None = None
    """The program of a local server, which Cortex starts."""
    args: list[Text] = []
    """The program's arguments."""
    env: dict[str, Text] = {}
    """Variables for the program. It inherits the environment, but not Cortex's credentials."""
    working_dir: str | None = None
    """The folder in which the program starts. By default it is the config file's."""
    startup_timeout_seconds: PositiveFloat = 60
    """How long it may take to start and to answer Cortex's greeting."""
    connection: ToolServerConnection = ToolServerConnection()
    approval: Approval = "never"
    """The approval rule of all its tools."""
    tools: dict[str, ServerTool] = {}
    """Exceptions to that rule, by pattern. The first that matches applies."""

    @property
    def all_capabilities(self) -> list[str]:
        return [*self.capabilities, *self.discovery.capability_hints, *self.discovery.domain_hints]

    def approval_of(self, *names: str) -> Approval:
        for pattern, tool in self.tools.items():
            if any(fnmatchcase(name.lower(), pattern.lower()) for name in names):
                return tool.approval
        return self.approval

    @model_validator(mode="before")
    @classmethod
    def _infer_transport(cls, data: Any) -> Any:
        if isinstance(data, dict) and "transport" not in data:
            if "command" in data and "url" not in data:
                return {**data, "transport": "stdio"}
            if str(data.get("url")).partition("?")[0].rstrip("/").endswith("/mcp"):
                return {**data, "transport": "streamable_http"}
        return data

    @model_validator(mode="after")
    def _fits_its_transport(self) -> Self:
        process = ("command", "args", "env", "working_dir")
        remote = ("url", "headers", "auth")
        own, foreign = (process, remote) if self.transport == "stdio" else (remote, process)
        if not getattr(self, own[0]):
            raise Mistake((), f"transport '{self.transport}' needs a `{own[0]}`")
        for field in foreign:
            if field in self.model_fields_set and getattr(self, field):
                raise Mistake((field,), f"does not apply to transport '{self.transport}'")
        return self
