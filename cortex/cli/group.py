"""A group of commands, which may be coroutine functions, and how their help is shown."""

import asyncio
import re
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from typer import Typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from cortex.cli.options import looking_in

Function = TypeVar("Function", bound=Callable[..., Any])


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer would show `--json <bool>`, as if a flag took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.help:  # Typer would keep the docstring's line breaks, beside the terminal's own.
            self.help = re.sub(r"(?<=\S)\n(?=\S)", " ", self.help)

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        with looking_in(ctx.params.get("tenant")):
            return super().invoke(ctx)


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class CommandGroup(Typer):
    def __init__(self, about: str, cls: type[Group] = Group, **options: Any) -> None:
        super().__init__(help=about, no_args_is_help=True, cls=cls, **options)

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        register = super().command(name, cls=_Command, **options)

        def add(function: Function) -> Function:
            @wraps(function)
            def run_to_its_end(**given: Any) -> None:
                asyncio.run(function(**given))

            register(run_to_its_end if iscoroutinefunction(function) else function)
            return function

        return add
