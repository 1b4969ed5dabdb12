"""An agent in plain Python."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, Unpack, overload
from weakref import WeakKeyDictionary

from pydantic import PydanticUserError, TypeAdapter

from cortex.agents.connection import Connection
from cortex.agents.run import Output
from cortex.agents.runner import Runner, Where
from cortex.agents.settings import AgentSettings, MCPServer, section_of
from cortex.embed import loaded_config
from shared.agents.entities import ENTITY_ID
from shared.config.agents import EntityConfig
from shared.config.apps import DefinesEntity
from shared.core.errors import ConfigError
from shared.core.principal import DEFAULT_TENANT
from shared.features.python_agents.definition import AgentDefinition, Instructions
from shared.features.python_agents.function_tool import FunctionTool, ToolOptions
from shared.features.python_agents.signatures import Function, WithoutTitles
from shared.llm.conversation import Json

F = TypeVar("F", bound=Function)
InstructionsF = TypeVar("InstructionsF", bound=Instructions)
Tools = Sequence["Function | str | MCPServer | Agent[Any]"]

# A function that one agent has declared keeps its rules when another lists it.
_declared: WeakKeyDictionary[Function, ToolOptions] = WeakKeyDictionary()


class Agent(Runner[Output], DefinesEntity):
    """An agent whose tools can be your functions, and whose result can have a type.

    It runs in your own process, or is served by `cortex serve app.py`. No other agent, pathway or
    route can call its functions. A mistake in its definition raises `ConfigError`.

    Args:
        name: Its id, of letters, digits, dots, dashes and underscores. It is served as the model
            `cortex-agent/<name>`.
        output: The type of its result: anything that Pydantic can check, or a JSON Schema.
        instructions: Its system prompt, or a function that makes one from a `ToolContext`.
        tools: Functions, other agents, `MCPServer`s, and the names or patterns of the config's
            tools. It has no others.
    """

    definition: AgentDefinition

    @overload
    def __init__(
        self: "Agent[str]",
        name: str,
        *,
        instructions: str | Instructions | None = None,
        tools: Tools = (),
        **settings: Unpack[AgentSettings],
    ) -> None: ...

    @overload
    def __init__(
        self,
        name: str,
        *,
        output: type[Output],
        instructions: str | Instructions | None = None,
        tools: Tools = (),
        **settings: Unpack[AgentSettings],
    ) -> None: ...

    @overload
    def __init__(
        self: "Agent[Any]",
        name: str,
        *,
        output: object,
        instructions: str | Instructions | None = None,
        tools: Tools = (),
        **settings: Unpack[AgentSettings],
    ) -> None: ...

    def __init__(
        self,
        name: str,
        *,
        output: object = str,
        instructions: str | Instructions | None = None,
        tools: Tools = (),
        **settings: Unpack[AgentSettings],
    ) -> None:
        if not ENTITY_ID.fullmatch(name):
            raise ConfigError(f"'{name}' cannot name an agent. Use letters, digits, ., - and _.")
        if isinstance(tools, str):
            raise ConfigError(f"The agent '{name}': `tools` should be a list.")
        caller = _caller()
        self.name = name
        self._output, schema = _output_type(name, output)
        self._local: dict[str, tuple[object, Connection]] = {}
        delegates = [tool.definition for tool in tools if isinstance(tool, Agent)]
        given: Json = dict(settings)
        if "memory" in given:
            given["use_memory"] = given.pop("memory")
        if delegates:
            given["agents"] = [*given.get("agents", ()), *(each.id for each in delegates)]
        given["tools"] = [tool for tool in tools if isinstance(tool, str)]
        given["instructions"] = None if callable(instructions) else instructions
        given["output"] = schema
        self.definition = AgentDefinition(
            id=name,
            place=f"{caller.f_code.co_filename}:{caller.f_lineno}",
            settings=section_of(EntityConfig, given, f"The agent '{name}'"),
            delegates=[*delegates],
            output=None if isinstance(output, Mapping) else self._output,
        )
        if callable(instructions):
            self.definition.add_instructions(instructions)
        for tool in tools:
            if isinstance(tool, MCPServer):
                self.definition.add_server(tool.name, tool.settings)
            elif not isinstance(tool, str | Agent):
                self._add(tool, {}, caller)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...

    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...

    def tool(self, function: Function | None = None, /, **options: Unpack[ToolOptions]) -> Function:
        """Give the agent a function as a tool. Use it as a decorator, with or without options.

        The tool's schema comes from the signature, and from a docstring in Google's, NumPy's or
        Sphinx's style. Wrong arguments go back to the model, and the function is not called. It may
        return text, a list of `Source`, or anything that Pydantic can serialise. A function that is
        not async runs on a thread, so it may block. The function itself stays as it is.
        """
        caller = _caller()

        def declare(function: F) -> F:
            self._add(function, options, caller)
            return function

        return declare if function is None else declare(function)

    def instructions(self, function: InstructionsF) -> InstructionsF:
        """Add what the function returns to the instructions. Use it as a decorator.

        The function takes a `ToolContext`, and is called as each run begins.
        """
        self.definition.add_instructions(function)
        return function

    def _add(self, function: Function, options: ToolOptions, caller: FrameType) -> None:
        if not callable(function):
            raise ConfigError(f"The agent '{self.name}' cannot have {function!r} as a tool.")
        with suppress(TypeError):  # Not every callable can be a weak key.
            options = _declared.get(function, {}) | options
        self.definition.add_function(FunctionTool(function, options, caller.f_locals))
        if options:
            with suppress(TypeError):
                _declared.setdefault(function, options)

    def _connection(self, where: Where) -> Connection:
        from cortex.agents.local import LocalConnection
        from cortex.host.host import Host

        tenant = where.get("tenant", DEFAULT_TENANT)
        model = where.get("model")
        source = where.get("config")
        if model is not None and not isinstance(model, str):
            return (where.get("store") or model.store).connect(self, source, model, tenant)
        if store := where.get("store"):
            return store.connect(self, source, None, tenant)
        # A notebook may set a key, or change its folder, between two runs.
        surroundings = source, Path.cwd(), dict(os.environ), os.getpid()
        known = self._local.get(tenant)
        if not known or known[0] != surroundings:
            host = Host(loaded_config(source, [self]), is_guest=True)
            known = self._local[tenant] = surroundings, LocalConnection(host, tenant)
        return known[1]


def _caller() -> FrameType:
    """The nearest frame outside this file."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__") in (__name__, "typing"):
        frame = frame.f_back
    assert frame
    return frame


def _output_type(name: str, output: Any) -> tuple[TypeAdapter[Any] | None, Json | None]:
    """What checks a result, and its JSON schema. Plain text has neither."""
    if output is str or output is None:
        return None, None
    if isinstance(output, Mapping):
        return TypeAdapter(Any), dict(output)
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(output)
        return adapter, adapter.json_schema(schema_generator=WithoutTitles)
    except PydanticUserError as error:
        cause = error.message.partition(". ")[0]
        raise ConfigError(f"The agent '{name}' has an `output` that JSON lacks: {cause}.") from None
