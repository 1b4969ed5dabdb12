"""Masks what `security.secret_scrub_patterns` matches, in a run's texts and events."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import orjson

from shared.config import Config
from shared.core.errors import InvalidRequest
from shared.core.json_text import valid_json
from shared.core.patterns import replace_all
from shared.llm.conversation import Citation, Part, Reasoning, Text, ToolCall
from shared.runs.entries import (
    Answered,
    Delta,
    Entry,
    ModelAnswered,
    Noted,
    ReasoningPiece,
    StepClaimed,
    ToolAnswered,
    ToolProgressed,
)
from shared.runs.log import Numbered, RunLog

logger = logging.getLogger("cortex.runs")
MASK = "[redacted]"
TOO_SLOW = "took too long to search for security.secret_scrub_patterns"


def scrubbed(config: Config, text: str) -> str:
    """A text that cannot be searched in time is masked whole, as it may hold a secret."""
    try:
        return _masked(config, text)
    except TimeoutError:
        logger.warning("A text was masked whole, because it %s.", TOO_SLOW)
        return f"[redacted: this text {TOO_SLOW}]"


def scrubbed_input(config: Config, text: str) -> str:
    """For what a caller sends, which can still be refused."""
    try:
        return _masked(config, text)
    except TimeoutError:
        raise InvalidRequest(f"input: {TOO_SLOW}", field="input") from None


def _masked(config: Config, text: str) -> str:
    for pattern in config.security.secret_scrub_patterns:
        text = replace_all(pattern, MASK, text)
    return text


async def shown_entries(
    config: Config, log: RunLog, after: int = 0, until: float = inf, *, with_unstored: bool = False
) -> AsyncGenerator[list[Numbered], None]:
    """The log as its readers may see it. An approval still shows exactly what it would allow."""
    is_masked = config.security.secret_scrub_patterns and log.schema.is_scrubbed
    async with aclosing(log.follow(after, until, with_unstored=with_unstored)) as pages:
        async for page in pages:
            yield [(number, _entry(config, entry)) for number, entry in page] if is_masked else page


def _entry(config: Config, entry: Entry) -> Entry:
    match entry:
        case StepClaimed(call=call) if call:
            return replace(entry, call=scrubbed_call(config, call))
        case Noted():
            return replace(entry, data=_value(config, entry.data))
        case ToolAnswered() | Answered() | ReasoningPiece():
            return replace(entry, text=scrubbed(config, entry.text))
        case Delta(citations=citations) if citations:
            return replace(entry, citations=[_citation(config, each) for each in citations])
        case ToolProgressed(message=message) if message:
            return replace(entry, message=scrubbed(config, message))
        case ModelAnswered(reply=reply):
            parts = [_part(config, part) for part in reply.message.parts]
            return replace(entry, reply=replace(reply, message=replace(reply.message, parts=parts)))
    return entry


def _part(config: Config, part: Part) -> Part:
    match part:
        case Text() | Reasoning():
            return replace(part, text=scrubbed(config, part.text))
        case ToolCall():
            return scrubbed_call(config, part)
        case Citation():
            return _citation(config, part)
    return part


def _citation(config: Config, citation: Citation) -> Citation:
    if not citation.source:
        return citation
    source = citation.source.with_texts(partial(scrubbed, config))
    return Citation.of(source, citation.start, citation.end)


def scrubbed_call(config: Config, call: ToolCall) -> ToolCall:
    """Value by value, as a pattern could take a quotation mark with it."""
    arguments = valid_json(call.arguments)
    if arguments is None:
        return replace(call, arguments=scrubbed(config, call.arguments))
    return replace(call, arguments=orjson.dumps(_value(config, arguments)).decode())


def _value(config: Config, value: Any) -> Any:
    match value:
        case str():
            return scrubbed(config, value)
        case list():
            return [_value(config, item) for item in value]
        case dict():
            return {name: _value(config, item) for name, item in value.items()}
    return value
