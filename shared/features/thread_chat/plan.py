"""A message's plan, as a model wrote it, checked whole before any step runs.

A whole argument may be `{{step_1.draft_id}}` or `{{step_1.items.0.url}}`, which is a field of an
earlier step's JSON result. It is checked once it has its value. Arguments that a tool does not
declare are dropped.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import orjson
from pydantic import BeforeValidator, TypeAdapter

from shared.agents.selection import ToolSelection
from shared.core.json_text import valid_json
from shared.core.validation import did_you_mean
from shared.features.planning.planner import InvalidPlan, object_schema, parse_plan
from shared.llm.conversation import Json
from shared.tools.tool import ToolFailed

STEP_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
REFERENCE = re.compile(r"\{\{\s*([\w-]+)((?:\.[\w-]+)+)\s*\}\}", re.ASCII)
USUAL_CONFIDENCE = 0.5


def _confidence(value: Any) -> float:
    return min(max(value, 0), 1) if isinstance(value, int | float) else USUAL_CONFIDENCE


Words = Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value)[:1000])]


@dataclass(frozen=True)
class Step:
    tool: str
    args: Annotated[Json, BeforeValidator(lambda value: value or {})] = field(default_factory=dict)
    id: Words = ""
    reason: Words = ""
    label: str = ""


@dataclass(frozen=True)
class Plan:
    mode: Literal["direct_response", "tool_pipeline"]
    steps: Annotated[list[Step], BeforeValidator(lambda value: value or [])] = field(
        default_factory=list
    )
    reason: Words = ""
    confidence: Annotated[float, BeforeValidator(_confidence)] = USUAL_CONFIDENCE


PLAN = TypeAdapter(Plan)


def read_plan(text: str, selection: ToolSelection, most: int) -> Plan:
    """Raises `InvalidPlan`, with what to mend."""
    plan = parse_plan(text, PLAN)
    if (plan.mode == "tool_pipeline") != bool(plan.steps):
        raise InvalidPlan("A tool_pipeline has steps, and a direct_response has none.")
    if len(plan.steps) > most:
        raise InvalidPlan(f"It has {len(plan.steps)} steps, and the most is {most}.")
    steps: list[Step] = []
    for number, step in enumerate(plan.steps, 1):
        try:
            steps.append(_checked(replace(step, id=step.id or f"step_{number}"), steps, selection))
        except ToolFailed as error:
            raise InvalidPlan(
                f"Step {number} ({step.tool[:64]}): {str(error).rstrip('.')}."
            ) from None
    return replace(plan, steps=steps)


def plan_schema(selection: ToolSelection, most: int) -> Json:
    """For constrained decoding. Each step is held to its tool's own schema."""
    reason = {"type": "string", "maxLength": 120}
    direct = object_schema(mode={"const": "direct_response"}, reason=reason)
    specs = [tool.spec for tool in selection.tools.values()]
    step = {"anyOf": [object_schema(tool={"const": s.name}, args=s.parameters) for s in specs]}
    steps = {"type": "array", "items": step, "minItems": 1, "maxItems": most}
    pipeline = object_schema(mode={"const": "tool_pipeline"}, reason=reason, steps=steps)
    return {"anyOf": [direct, pipeline]} if specs else direct


def resolved(step: Step, outputs: dict[str, str | None]) -> Json:
    """Its arguments, with what they take from earlier results. Raises `ToolFailed`."""
    arguments = dict(step.args)
    for name, (source, path) in _references(step).items():
        if (output := outputs[source]) is None:
            raise ToolFailed(f"It needs the result of {source}, which failed.")
        value = valid_json(output)
        try:
            for key in path:
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise ToolFailed(f"The result of {source} has no {'.'.join(path)}.") from None
        arguments[name] = value
    return arguments


def catalog_of(selection: ToolSelection) -> str:
    return "\n".join(
        f"- {t.spec.name}: {t.spec.description or ''} {orjson.dumps(t.spec.parameters).decode()}"
        for t in selection.tools.values()
    )


def _checked(step: Step, earlier: list[Step], selection: ToolSelection) -> Step:
    if not (tool := selection.find(step.tool)):
        raise ToolFailed(f"there is no such tool.{did_you_mean(step.tool, selection.tools)}")
    ids = [other.id for other in earlier]
    schema = tool.spec.parameters
    if step.id in ids or not STEP_ID.fullmatch(step.id):
        raise ToolFailed("id: should be a short name that no other step has")
    declared = schema.get("properties", {})
    takes_anything = not declared and bool(schema.keys() - {"type", "properties"})
    is_open = schema.get("additionalProperties", takes_anything)
    required = schema.get("required", ())
    arguments = {
        name: value
        for name, value in step.args.items()
        if (is_open or name in declared) and (value is not None or name in required)
    }
    step = replace(step, tool=tool.spec.name, args=arguments, label=tool.label or tool.spec.name)
    references = _references(step)
    for name, (source, _) in references.items():
        if source not in ids:
            raise ToolFailed(f"{name}: names {source}, which is no earlier step")
        if "enum" in declared.get(name, {}):
            raise ToolFailed(f"{name}: must be chosen in the plan")
    for name, value in arguments.items():
        if name not in references and REFERENCE.search(str(value)):
            raise ToolFailed(f"{name}: an earlier step's result can only be a whole argument")
    # These are checked when they have their values.
    unknown = schema | {"properties": declared | {name: {} for name in references}}
    try:
        replace(tool, spec=replace(tool.spec, parameters=unknown)).given(arguments)
    except ToolFailed as error:
        if str(error).partition(":")[0] not in references:
            raise
    return step


def _references(step: Step) -> dict[str, tuple[str, list[str]]]:
    found = {n: REFERENCE.fullmatch(v) for n, v in step.args.items() if isinstance(v, str)}
    return {name: (at[1], at[2].split(".")[1:]) for name, at in found.items() if at}
