"""A tool with several operations, each with its own arguments, effect and need of approval."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import orjson

from shared.features.google.accounts import GoogleAccounts
from shared.features.google.api import Api
from shared.llm.conversation import Json
from shared.tools.tool import Effect, NoAnswer, Tool, ToolContext, ToolFailed, ToolOutput, spec

T = TypeVar("T")
Work = Callable[[Api, Json, ToolContext], Awaitable[T]]
TEXT = {"type": "string"}
MAX_RESULTS = 50
"""Limit: Results that one call of a Google tool asks for. More are refused."""
MOST_RESULTS = {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS}


@dataclass(frozen=True)
class GoogleOperation:
    run: Work[Json]
    takes: tuple[str, ...] = ()  # Besides those that it needs.
    needs: tuple[str, ...] = ()
    check: Callable[[Json], object] | None = None  # Raises `ToolFailed`, without any call.
    effect: Effect = "read"
    preview: Work[str] | None = None  # With one, it takes approval.
    recover: Work[Json] | None = None  # After a crash, or an answer that was lost.


@dataclass(frozen=True)
class Service:
    name: str
    label: str
    base: str
    description: str
    arguments: Json
    operations: Mapping[str, GoogleOperation]
    usual: Callable[[Json], str]  # The operation that is meant if none is named.

    def as_tool(self, accounts: GoogleAccounts) -> Tool:
        fields = {"operation": TEXT | {"enum": [*self.operations]}} | self.arguments
        only_reads = all(each.effect == "read" for each in self.operations.values())
        return Tool(
            spec(self.name, self.description, {}, fields),
            "read" if only_reads else "write",
            partial(self._call, accounts, self._run),
            label=self.label,
            message=f"Using {self.label}",
            variant=partial(self._variant, accounts),
        )

    def _operation(self, arguments: Json) -> tuple[str, GoogleOperation]:
        name = arguments.get("operation") or self.usual(arguments)
        return name, self.operations[name]

    def _variant(self, accounts: GoogleAccounts, arguments: Json) -> Json:
        name, operation = self._operation(arguments)
        given = [key for key in self.arguments if arguments.get(key) not in (None, "", [])]
        if missing := [field for field in operation.needs if field not in given]:
            raise ToolFailed(f"{missing[0]}: is required for '{name}'")
        # A write that left one out, or a read in its place, would not be what was asked for.
        for field in (f for f in given if f not in (*operation.needs, *operation.takes)):
            users = {o.effect for o in self.operations.values() if field in (*o.needs, *o.takes)}
            if operation.effect != "read" or users == {"write"}:
                raise ToolFailed(f"{field}: is not an argument of '{name}'")
        if operation.check:
            operation.check(arguments)
        preview = operation.preview
        recover = operation.recover
        return {
            "effect": operation.effect,
            "approval": "always" if preview else "never",
            "preview": preview and partial(self._work, accounts, preview),
            "recover": recover and partial(self._call, accounts, recover),
        }

    async def _run(self, api: Api, arguments: Json, context: ToolContext) -> Json:
        _, operation = self._operation(arguments)
        try:
            return await operation.run(api, arguments, context)
        except NoAnswer:
            if not operation.recover:
                raise
            return await operation.recover(api, arguments, context)

    async def _call(
        self, accounts: GoogleAccounts, work: Work[Json], arguments: Json, context: ToolContext
    ) -> ToolOutput:
        result = await self._work(accounts, work, arguments, context)
        return ToolOutput(orjson.dumps(result).decode())

    async def _work(
        self, accounts: GoogleAccounts, work: Work[T], arguments: Json, context: ToolContext
    ) -> T:
        return await work(Api(accounts, context.caller, self.base), arguments, context)


def one_line(arguments: Json, field: str) -> str:
    text = arguments.get(field) or ""
    if len(f"{text}.".splitlines()) > 1 or "\0" in text:
        raise ToolFailed(f"{field}: must not hold a line break")
    return str(text).strip()
