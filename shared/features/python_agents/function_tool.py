"""A Python function as a tool."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Literal, get_args

from pydantic import ValidationError
from pydantic_core import to_json
from typing_extensions import TypedDict

from shared.config.tools import APPROVALS
from shared.core.errors import ConfigError
from shared.core.validation import did_you_mean
from shared.features.python_agents.context import ToolContext
from shared.features.python_agents.signatures import (
    CONTEXT_NAME,
    Function,
    Signature,
    name_of,
    problems_in,
)
from shared.llm.conversation import Json, ToolSpec
from shared.tools.sources import Source
from shared.tools.tool import Effect, ToolFailed, ToolOutput

Rule = Literal["never", "always", "operator"]
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
ALL_ARGUMENTS = ("args", "arguments")  # A rule's parameter of such a name gets them as a dict.


class ToolOptions(TypedDict, total=False):
    name: str
    """The name that the model sees. By default it is the function's."""
    description: str
    """What the model is told of it. By default it is the function's docstring."""
    effect: Effect
    """After a crash, a `read` or `idempotent` call is made again. A `write`, which is the default,
    is never repeated.
    """
    approval: Rule | bool | Callable[..., Rule | bool | Awaitable[Rule | bool]]
    """Who is asked first: nobody for `never`, anyone who sees the run for `always` or `True`, and
    an operator or an approver for `operator`. A function returns one of these, and takes `ctx` or
    any of the tool's arguments by name. If it raises, the call is not made.
    """
    timeout_seconds: float
    """How long a call may take. By default there is no limit. A time-out cannot stop a thread."""


class FunctionTool:
    """Raises `ConfigError` for a function or an option that cannot work."""

    def __init__(self, function: Function, options: ToolOptions, scope: Mapping[str, Any]) -> None:
        self.function = function
        self.name: str = options.get("name") or name_of(function)
        self.effect: Effect = options.get("effect", "write")
        self.timeout = options.get("timeout_seconds")
        self._approval = options.get("approval", "never")
        self._check(options)
        self.signature = Signature(function, self.name, scope)
        description = options.get("description") or self.signature.description
        self.spec = ToolSpec(self.name, description or None, self.signature.schema)
        self._asked_by_rule = self._parameters_of_rule()

    @property
    def fixed_approval(self) -> Rule:
        """What every call takes, whatever its arguments."""
        return "never" if callable(self._approval) else as_rule(self._approval)

    def values(self, arguments: Json) -> Json:
        """Raises `ToolFailed` with what is wrong."""
        try:
            return self.signature.values(arguments)
        except ValidationError as error:
            raise ToolFailed(problems_in(error, arguments)) from None

    def rule_for(self, values: Json, context: ToolContext) -> Callable[[], Any] | None:
        """Its approval function, if it has one, with the arguments that this takes."""
        if not callable(self._approval):
            return None
        contexts = dict.fromkeys([CONTEXT_NAME, *self.signature.contexts], context)
        offered = {**contexts, **dict.fromkeys(ALL_ARGUMENTS, values), **values}
        return partial(self._approval, **{name: offered[name] for name in self._asked_by_rule})

    def _check(self, options: ToolOptions) -> None:
        if not NAME.fullmatch(self.name):
            raise ConfigError(
                f"{self.name or self.function!r} cannot be a tool's name. Give a `name` of up to "
                "64 ASCII letters, digits, dashes and underscores."
            )
        about = f"The tool '{self.name}'"
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            fix = did_you_mean(min(unknown), ToolOptions.__annotations__)
            raise ConfigError(f"{about} has the unknown option '{min(unknown)}'.{fix}")
        if self.effect not in get_args(Effect):
            raise ConfigError(f"{about}: `effect` should be read, idempotent or write.")
        if not (callable(self._approval) or self._approval in (*APPROVALS, True, False)):
            raise ConfigError(
                f"{about}: `approval` should be never, always, operator or a function."
            )
        if self.timeout is not None and self.timeout <= 0:
            raise ConfigError(f"{about}: `timeout_seconds` should be greater than 0.")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise ConfigError(f"{about} should return its result. Use `ctx.progress` in between.")

    def _parameters_of_rule(self) -> list[str]:
        if not callable(self._approval):
            return []
        about = f"The approval function of '{self.name}'"
        known = [*self.signature.names, CONTEXT_NAME, *ALL_ARGUMENTS]
        names = []
        for name, parameter in inspect.signature(self._approval).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                names += self.signature.names
            elif name in known or name in self.signature.contexts:
                names.append(name)
            elif parameter.default is parameter.empty:
                raise ConfigError(f"{about} takes '{name}'. It can take {', '.join(known)}.")
        return names


def output_of(result: Any) -> ToolOutput:
    """Text stays as it is, a `Source` can be cited, and anything else becomes JSON."""
    if isinstance(result, str):
        return ToolOutput(result)
    items = result if isinstance(result, list | tuple) else [result]
    if items and all(isinstance(item, Source) for item in items):
        return ToolOutput(sources=list(items))
    return ToolOutput(to_json(result, inf_nan_mode="strings").decode())


def as_rule(decision: object) -> Rule:
    """Anything unclear, such as a forgotten `return`, must not count as a no."""
    if decision is True or decision == "always":
        return "always"
    if decision is False or decision == "never":
        return "never"
    if decision == "operator":
        return "operator"
    raise TypeError("An approval function should return a bool, never, always or operator.")
