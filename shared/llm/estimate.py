"""Token counts for when no provider gives one."""

from dataclasses import replace
from math import ceil

import orjson

from shared.llm.codecs import embeddings
from shared.llm.codecs.messages.shapes import COUNT_PROTOCOL
from shared.llm.conversation import File, Image, ModelRequest, Reasoning, Text, ToolCall, Usage

BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4
TOKENS_PER_ATTACHMENT = 1500


def billed(request: ModelRequest, final: Usage | None, so_far: Usage | None, length: int) -> Usage:
    """A provider bills for an answer that was abandoned, but never says how much."""
    if final and (final != Usage() or request.written_in(COUNT_PROTOCOL)):
        return final
    guess = estimated_usage(request, length)
    if so_far and so_far.input_tokens:
        return replace(so_far, output_tokens=max(so_far.output_tokens, guess.output_tokens))
    return guess


def estimated_usage(request: ModelRequest, answer_length: int = 0) -> Usage:
    size = len(orjson.dumps(request.tools)) if request.tools else 0
    if embedded := request.written_in(embeddings.PROTOCOL):
        size = len(orjson.dumps(embedded["input"]))
    tokens = TOKENS_PER_MESSAGE * len(request.messages)
    for part in request.parts():
        if isinstance(part, Text | Reasoning):
            size += len(part.text.encode())
        elif isinstance(part, ToolCall):
            size += len(part.name) + len(part.arguments.encode())
        elif isinstance(part, Image | File):
            tokens += TOKENS_PER_ATTACHMENT
    return Usage(tokens + ceil(size / BYTES_PER_TOKEN), ceil(answer_length / BYTES_PER_TOKEN))
