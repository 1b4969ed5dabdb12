"""What an `Agent` is given, as an entity's settings."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, Unpack

from typing_extensions import TypedDict

from shared.config.agents import ToolServerConfig
from shared.config.diagnosis import read_section
from shared.config.section import Section
from shared.core.errors import ConfigError, InvalidRequest
from shared.features.python_agents.function_tool import Rule
from shared.tools.names import safe_name

S = TypeVar("S", bound=Section)


class AgentSettings(TypedDict, total=False):
    """An agent's settings, by the names that they have in the config."""

    description: str
    """What it is for. Another agent that has it as a tool reads this."""
    model: str
    """Its model. By default it is the config's default model."""
    preferred_model: str
    """A model that wins over `model`."""
    model_override: str
    """A model that wins even over the one that a request names."""
    reasoning_effort: str
    """How hard its model reasons, such as `low` or `high`, unless the request says."""
    memory: bool
    """Whether it remembers each user from one conversation to the next."""
    use_memory: bool
    """Another name for `memory`."""
    shared_memory: bool
    """Whether all requests that name no user share one memory."""
    knowledge: Sequence[str | Mapping[str, Any]]
    """The knowledge bases that it searches, each a name or `{"base": ..., "filters": ...}`."""
    workspace: bool | Mapping[str, Any]
    """`True` gives each user a sandbox. A mapping can also set `network` and `shared`."""
    resources: Sequence[str | Mapping[str, str]]
    """Texts that are added to its system prompt. A URL is named there, and is not fetched."""
    secrets: Mapping[str, str]
    """Its functions find these in `ctx.secrets`, and its workspace in the environment."""
    required_env_vars: Sequence[str]
    """It is disabled unless each of these is one of its secrets or is in the environment."""
    approval: Rule | Mapping[str, Rule]
    """One rule for all its tools, or rules by pattern. They can only make a tool's stricter."""
    guardrails: Mapping[str, Any]
    """Such as `{"pii": "mask"}`. Its `checks` can be functions."""
    agents: Sequence[str]
    """The names of other agents of the config, which it gets as tools."""
    custom_tools: Mapping[str, Mapping[str, Any]]
    """Pathways as tools of its own, each with a `definition` and a `pathway_name`."""
    lazy_tool_search: bool
    """Whether the model searches for its tools in place of seeing them all."""
    output_retries: int
    """How many times an answer that does not fit `output` is asked for again."""
    max_rounds: int
    """The model calls after which a run fails."""
    timeout_seconds: float
    """The working time after which a run fails. Waiting for a person does not count."""
    tool_budget: int
    """The points that a run may spend on tools. A call usually costs 10."""
    max_cost: float
    """The dollars after which a run begins no further model call, and fails."""
    is_default: bool
    """Whether it answers requests that name no agent."""
    is_system: bool
    """Whether it is left out of the lists that users see."""
    assoc_user_ids: Sequence[str]
    """The only users who can see it, beside requests that name none. By default everyone can."""
    avatar: Any
    """Any value, which is kept for your own interface."""
    voice: Any
    """The voice that it speaks with in a realtime conversation."""


class ServerSettings(TypedDict, total=False):
    """A tool server's settings, by the names that they have in the config."""

    url: str
    """The address of a remote server."""
    headers: Mapping[str, str]
    """Headers to send to a remote server."""
    auth: Mapping[str, Any]
    """Its credential, such as `{"type": "bearer", "token": ...}`."""
    command: str
    """The program of a local server, which Cortex starts."""
    args: Sequence[str]
    """The program's arguments."""
    env: Mapping[str, str]
    """Variables for the program. It does not inherit Cortex's credentials."""
    working_dir: str
    """The folder in which the program starts."""
    transport: Literal["stdio", "sse", "streamable_http"]
    """By default it follows from `command` or `url`."""
    description: str
    """A description for those of its tools that have none."""
    approval: Rule
    """The approval rule of all its tools."""
    tools: Mapping[str, Mapping[str, Rule]]
    """Exceptions to that rule, such as `{"read_*": {"approval": "never"}}`."""
    startup_timeout_seconds: float
    """How long it may take to start and to answer Cortex's greeting."""
    connection: Mapping[str, float]
    """Its time-outs, as under `tool_servers` in the config."""


class MCPServer:
    """An MCP server for an agent's `tools`, by `url` or `command`. Only that agent has it.

    The model sees each of its tools as `<name>__<tool>`.
    """

    def __init__(self, name: str, **settings: Unpack[ServerSettings]) -> None:
        if not name or safe_name(name) != name:
            raise ConfigError(f"'{name}' cannot name a server. Use letters, digits, - and _.")
        self.name = name
        self.settings = section_of(ToolServerConfig, settings, f"The server '{name}'")


def section_of(kind: type[S], settings: Mapping[str, Any], about: str) -> S:
    try:
        return read_section(kind, dict(settings))
    except InvalidRequest as error:
        raise ConfigError(f"{about}: {error.message.removeprefix('body: ')}") from None
