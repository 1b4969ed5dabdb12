"""What Claude takes, whether it is reached through Messages or through Bedrock's Converse."""

import re
from dataclasses import dataclass
from typing import Any

from shared.llm.codecs.messages.shapes import ISSUER
from shared.llm.codecs.parts import THINKING_BUDGETS, present
from shared.llm.codecs.target import Target
from shared.llm.conversation import Json, Message, ModelRequest, Reasoning

DEFAULT_MAX_TOKENS = 8192
MIN_BUDGET = 1024
LIMITS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
LIMITS |= {"minLength", "maxLength", "minItems", "maxItems", "uniqueItems"}
ADAPTIVE_FROM, NO_SAMPLING_FROM = (4, 6), (4, 7)


@dataclass
class ClaudeSettings:
    max_tokens: int
    thinking: Json | None
    effort: str | None
    sampling: Json


def claude_settings(request: ModelRequest, target: Target, dropped: list[str]) -> ClaudeSettings:
    options, version = request.options, _version(target.model)
    effort = options.reasoning_effort if options.reasoning_effort != "none" else None
    budget = options.reasoning_budget or THINKING_BUDGETS.get(
        effort or "", THINKING_BUDGETS["high"]
    )
    default = 4096 if version < (3, 5) else DEFAULT_MAX_TOKENS + (budget if effort else 0)
    asked = options.max_tokens or target.params.get("max_tokens") or target.max_return_tokens
    settings = ClaudeSettings(target.capped(asked) or default, None, None, {})

    is_forced = request.tool_choice and request.tool_choice.mode == "required"
    budget = budget if budget < settings.max_tokens else settings.max_tokens // 2
    if effort and version >= ADAPTIVE_FROM:
        settings.effort = effort.replace("minimal", "low")
        if version == ADAPTIVE_FROM and effort == "xhigh":
            settings.effort = "high"
        settings.thinking = None if is_forced else {"type": "adaptive"}
    elif effort and budget >= MIN_BUDGET and version >= (3, 7) and not is_forced:
        enabled = {"type": "enabled", "budget_tokens": budget}
        settings.thinking = enabled if may_think(request.messages) else None
    if effort and not (settings.thinking or settings.effort):
        dropped.append("reasoning_effort")

    sampling = present({name: getattr(options, name) for name in ("temperature", "top_p", "top_k")})
    if not settings.thinking and version < NO_SAMPLING_FROM:
        settings.sampling = dict(sampling)
        if "temperature" in sampling:
            settings.sampling["temperature"] = min(sampling["temperature"], 1)
            settings.sampling.pop("top_p", None)  # It takes one or the other.
    dropped += [name for name, value in sampling.items() if settings.sampling.get(name) != value]
    return settings


def may_think(messages: list[Message]) -> bool:
    """With a budget, a tool loop in progress must have begun with Claude's own thinking."""
    opening = None
    for index, message in enumerate(messages):
        if message.role == "assistant":
            opening = opening or message
        elif message.role == "user" and not (index and messages[index - 1].role == "tool"):
            opening = None
    return not opening or any(is_claudes(part) for part in opening.parts)


def is_claudes(part: object) -> bool:
    return isinstance(part, Reasoning) and part.issuer == ISSUER and bool(part.signature)


def closed_schema(schema: Any, dropped: list[str]) -> Any:
    """Claude's structured output needs closed objects, and takes limits only as words."""
    if isinstance(schema, list):
        return [closed_schema(inner, dropped) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {keyword: value for keyword, value in schema.items() if keyword not in LIMITS}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            closed[keyword] = {name: closed_schema(inner, dropped) for name, inner in value.items()}
        elif keyword in ("items", "anyOf", "allOf", "oneOf"):
            closed[keyword] = closed_schema(value, dropped)
        elif keyword in LIMITS:
            dropped.append(f"schema.{keyword}")
            words = closed.get("description", schema.get("description", ""))
            closed["description"] = f"{words} ({keyword}: {value})".lstrip()
    if schema.get("type") == "object":
        closed.setdefault("additionalProperties", False)
    return closed


def _version(model: str) -> tuple[int, int]:
    """A deployment whose name says nothing is taken for 4.5, whose settings are the widest."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (4, 5)
