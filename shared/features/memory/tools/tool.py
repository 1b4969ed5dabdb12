"""A memory tool: a function whose signature is its schema, and how it shows a memory."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from shared.core.validation import validate
from shared.features.memory.client import MemoryClient
from shared.features.memory.records import Memory
from shared.features.memory.search import Hit
from shared.llm.conversation import Json, ToolSpec

MAX_TEXT = 100_000
"""Limit: Characters of a text that `observe` stores. More are refused."""
MAX_NOTE = 10_000
"""Limit: Characters of a belief, a question or another short text of memory's tools. More are
refused.
"""
NAME_CHARACTERS = 60
NOT_FOR_ENTITIES = (
    "everything",
    "signals",
    "hyde",
    "lexical",
    "source_file",
    "source_section",
    "check_conflict",
)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be empty")
    return text


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _moment(value: Any) -> Any:
    try:
        if isinstance(value, str):
            moment = datetime.fromisoformat(value)
        else:
            moment = datetime.fromtimestamp(value, UTC)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return datetime.fromtimestamp(seconds, UTC).timestamp()  # It must be a date in UTC too.
    except (ValueError, TypeError, OverflowError, OSError):
        raise ValueError("should be an ISO 8601 date or time, or Unix seconds") from None


LongText = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_not_blank)]
Text = Annotated[str, Field(max_length=MAX_NOTE), AfterValidator(_not_blank)]
Note = Annotated[str, Field(max_length=MAX_NOTE)]
Label = Annotated[str, Field(max_length=500)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=200), BeforeValidator(_whole)]
Moment = Annotated[float, BeforeValidator(_moment, str | float), Field(description="ISO 8601.")]


@dataclass(frozen=True)
class MemoryTool:
    function: Callable[..., Awaitable[Json]]
    only_reads: bool
    is_core: bool  # On whatever `cognitive_tools` lists.

    @property
    def name(self) -> str:
        return self.function.__name__

    def spec(self, for_entity: bool = False) -> ToolSpec:
        properties = self._schema["properties"]
        if for_entity:
            properties = {k: v for k, v in properties.items() if k not in NOT_FOR_ENTITIES}
        else:
            properties = properties | {
                "namespace": {"type": "string", "description": "Default: the server's."}
            }
        schema = {
            "type": "object",
            "properties": properties,
            "required": self._schema.get("required", []),
        }
        return ToolSpec(self.name, inspect.getdoc(self.function), schema)

    async def call(self, client: MemoryClient, arguments: Json) -> Json:
        given = validate(
            self._shape, {name: value for name, value in arguments.items() if value is not None}
        )
        if self.name != "query":
            await client.namespace.write_recalls()
        return await self.function(client, **given) | {"namespace": client.namespace.address.name}

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def _shape(self) -> TypeAdapter[Json]:
        fields = {
            p.name: p.annotation if p.default is p.empty else NotRequired[p.annotation]
            for p in self._parameters
        }
        return TypeAdapter(with_config(ConfigDict(extra="forbid"))(TypedDict(self.name, fields)))  # type: ignore[operator]

    @cached_property
    def _schema(self) -> Json:
        """Without the nulls and titles, which only cost a model tokens."""
        schema = self._shape.json_schema()
        for parameter in self._parameters:
            described = schema["properties"][parameter.name]
            described.pop("title", None)
            kinds = [kind for kind in described.pop("anyOf", ()) if kind != {"type": "null"}]
            if len(kinds) == 1:
                described |= kinds[0]
            elif kinds:
                described["anyOf"] = kinds
            if parameter.default not in (parameter.empty, None, ""):
                described["default"] = parameter.default
        return schema


def tool(
    only_reads: bool = False, is_core: bool = False
) -> Callable[[Callable[..., Awaitable[Json]]], MemoryTool]:
    return lambda function: MemoryTool(function, only_reads, is_core)


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat().replace("+00:00", "Z")


def dated(record: Json) -> Json:
    return {
        key: iso(value) if key.endswith("_at") and value else value for key, value in record.items()
    }


def brief(memory: Memory) -> Json:
    name = " ".join(memory.text[: NAME_CHARACTERS * 2].split())[:NAME_CHARACTERS]
    return {
        "id": memory.id,
        "name": name,
        "definition": memory.text,
        "category": memory.category,
        "observed_at": iso(memory.observed_at),
    }


def in_full(memory: Memory) -> Json:
    origin = {
        name: getattr(memory, name)
        for name in ("origin", "source_file", "source_section", "part_of")
    }
    return brief(memory) | {
        "content_type": memory.content_type,
        "salience": round(memory.salience, 4),
        "confidence": round(memory.confidence, 4),
        "access_count": memory.access_count,
        "last_accessed": memory.accessed_at and iso(memory.accessed_at),
        "consolidated": memory.consolidated,
        "faded": memory.faded,
        "provenance": origin | {"sources": [source for source, _ in memory.sources]},
    }


def scored(hit: Hit) -> Json:
    numbers = {
        "score": hit.score,
        "composite_score": hit.composite,
        "retrievability": hit.retrievability,
    }
    return (
        in_full(hit.memory)
        | {name: round(n, 4) for name, n in numbers.items()}
        | {"hop_count": hit.hops}
    )
