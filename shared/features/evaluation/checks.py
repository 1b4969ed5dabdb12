"""What a run has to do for its case to pass."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Required

import orjson
from pydantic import AfterValidator, Field, with_config
from typing_extensions import TypedDict

from shared.core.errors import InvalidRequest
from shared.core.json_text import unfenced, valid_json
from shared.core.schemas import output_flaw, violation
from shared.core.validation import CLOSED, nearest
from shared.features.evaluation.results import CaseResult, MadeCall
from shared.llm.conversation import Json
from shared.tools.names import matches

Words = Annotated[str, Field(min_length=1, max_length=20_000)]
Few = Field(max_length=100)
PROSE_WORDS = 4  # A text with fewer may be a name or a date.


def _usable(schema: Json) -> Json:
    if why := output_flaw(schema):
        raise ValueError(why)
    return schema


Schema = Annotated[Json, AfterValidator(_usable)]


@with_config(CLOSED)
class ExpectedCall(TypedDict, total=False):
    """The call may have more `arguments` than these."""

    tool: Required[Words]
    arguments: Json


@with_config(CLOSED)
class Checks(TypedDict, total=False):
    """What a run must do to pass. One that does not complete always fails."""

    equals: Any
    """Its answer is this."""
    contains: Annotated[list[Words], Few]
    """Its answer has each of these texts, in any case."""
    schema: Schema
    """Its answer fits this JSON Schema."""
    calls: Annotated[list[Words | ExpectedCall], Few]
    """It calls each of these tools."""
    never_calls: Annotated[list[Words], Few]
    """It calls none of these tools. A near miss of a tool's name is refused."""
    same_writes: bool
    """It writes with the recorded tools and arguments. Texts of four words or more are not
    compared.
    """
    same_output: bool
    """Its answer is the recorded one."""
    judge: Words
    """A model finds that it meets this criterion."""


def failed_checks(checks: Checks, result: CaseResult, recorded: CaseResult | None) -> list[str]:
    """Their names. `judge` is left to the caller, as it takes a model."""
    if result.status != "completed":
        return ["completed"]
    text = as_text(result.output)
    passed: dict[str, bool] = {}
    if "equals" in checks:
        wanted = checks["equals"]
        passed["equals"] = wanted in (text.strip(), _as_value(result.output))
    if "contains" in checks:
        passed["contains"] = all(each.lower() in text.lower() for each in checks["contains"])
    if "schema" in checks:
        passed["schema"] = not violation(checks["schema"], _as_value(result.output))
    if "calls" in checks:
        passed["calls"] = all(_is_among(each, result.calls) for each in checks["calls"])
    if "never_calls" in checks:
        names = checks["never_calls"]
        passed["never_calls"] = not any(matches(call.tool, names) for call in result.calls)
    if recorded and checks.get("same_writes"):
        passed["same_writes"] = _writes(result) == _writes(recorded)
    if recorded and checks.get("same_output"):
        passed["same_output"] = result.output == recorded.output
    return [name for name, has_passed in passed.items() if not has_passed]


def check_spelling(never_calls: Iterable[str], tools: Collection[str]) -> None:
    """With a misspelt name, the check could never fail. The agent may well lack the tool."""
    spellings: dict[str, str] = {}
    for tool in tools:
        if "__" in tool:
            source, _, own_name = tool.partition("__")
            spellings |= {source: f"{source}__*", own_name: tool}
    spellings |= {tool: tool for tool in tools}
    for pattern in never_calls:
        if any(matches(tool, [pattern]) for tool in tools):
            continue
        if near := nearest(pattern, spellings):
            message = f"never_calls: '{pattern}' names no tool. Did you mean '{spellings[near]}'?"
            raise InvalidRequest(message, field="checks.never_calls")


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else orjson.dumps(output).decode()


def _as_value(output: Any) -> Any:
    value = valid_json(unfenced(output)) if isinstance(output, str) else None
    return output if value is None else value


def _is_among(expected: str | ExpectedCall, calls: list[MadeCall]) -> bool:
    wanted: ExpectedCall = {"tool": expected} if isinstance(expected, str) else expected
    for call in calls:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        has_arguments = wanted.get("arguments", {}).items() <= given.items()
        if has_arguments and matches(call.tool, [wanted["tool"]]):
            return True
    return False


def _writes(result: CaseResult) -> Counter[bytes]:
    written = ([call.tool, _without_prose(call.arguments)] for call in result.calls if call.writes)
    return Counter(orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in written)


def _without_prose(value: Any) -> Any:
    """No model words a note or an email the same way twice. A number or an id must not change."""
    match value:
        case str() if len(value.split()) >= PROSE_WORDS:
            return None
        case float() if value.is_integer():
            return int(value)
        case list():
            return [_without_prose(item) for item in value]
        case dict():
            return {k: _without_prose(v) for k, v in value.items() if k != "userMessage"}
    return value
