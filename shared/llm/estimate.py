"""Token counts for when no provider gives one."""

from math import ceil

import orjson

from shared.llm.conversation import File, Image, ModelRequest, Reasoning, Text, ToolCall, Usage

BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4
TOKENS_PER_ATTACHMENT = 1500


def estimated_usage(request: ModelRequest, answer_length: int = 0) -> Usage:
    size = len(orjson.dumps(request.tools)) if request.tools else 0
    tokens = TOKENS_PER_MESSAGE * len(request.messages)
    for part in request.parts():
        if isinstance(part, Text | Reasoning):
            size += len(part.text.encode())
        elif isinstance(part, ToolCall):
            size += len(part.name) + len(part.arguments.encode())
        elif isinstance(part, Image | File):
            tokens += TOKENS_PER_ATTACHMENT
    return Usage(tokens + ceil(size / BYTES_PER_TOKEN), ceil(answer_length / BYTES_PER_TOKEN))
