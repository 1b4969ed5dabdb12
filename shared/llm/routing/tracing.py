"""One call to a provider as a span, in OpenTelemetry's GenAI conventions."""

import time
from contextlib import aclosing
from urllib.parse import urlsplit

import orjson

from shared.core.telemetry.spans import Span, may_record_content, measure, recording
from shared.llm.codecs import completions, embeddings
from shared.llm.conversation import (
    Json,
    Message,
    ModelRequest,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
)
from shared.llm.events import Finished, StreamEvent, Verbatim, collect
from shared.llm.media.shapes import MEDIA
from shared.llm.providers.provider import Batches
from shared.llm.routing.endpoint import Endpoint

OPERATIONS = {
    embeddings.PROTOCOL: "embeddings",
    completions.PROTOCOL: "text_completion",
    MEDIA: "generate_content",
}
PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
OPTIONS = ("max_tokens", "temperature", "top_p", "top_k", "seed")


async def traced(
    endpoint: Endpoint, request: ModelRequest, answer: Batches, is_guarded: bool
) -> Batches:
    span = _span(endpoint, request)
    events = list[StreamEvent]()
    is_first = request.stream
    last = None
    async with aclosing(answer):
        with recording(span, is_parent=False):
            async for batch in answer:
                if is_first:
                    is_first = False
                    waited = time.time() - span.started
                    measure("gen_ai.client.operation.time_to_first_chunk", waited, span.labels)
                if may_record_content() and not is_guarded:
                    events += [event for event in batch if not isinstance(event, Verbatim)]
                if batch and isinstance(batch[-1], Finished):
                    _note_end(span, batch[-1], events)
                    last = batch
                    break
                yield batch
        if last:  # Outside the span: a reader that has this may never ask for more.
            yield last
        async for batch in answer:
            yield batch


def _span(endpoint: Endpoint, request: ModelRequest) -> Span:
    operation = OPERATIONS.get(request.wire.protocol if request.wire else "", "chat")
    vendor = endpoint.config.vendor or endpoint.config.protocol.partition("-")[0]
    address = urlsplit(endpoint.url or "")
    model = endpoint.provider.target.model or endpoint.model
    usual_port = 80 if address.scheme == "http" else 443
    labels = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": PROVIDERS.get(vendor, vendor),
        "gen_ai.request.model": model,
        "server.address": address.hostname,
        "server.port": address.hostname and (address.port or usual_port),
    }
    details = {f"gen_ai.request.{name}": getattr(request.options, name) for name in OPTIONS}
    details |= {"cortex.model": endpoint.shown_model, "cortex.endpoint": endpoint.name}
    if may_record_content() and request.messages:
        details["gen_ai.input.messages"] = _json([_message(m) for m in request.messages])
    return Span(
        f"{operation} {model}", "gen_ai.client.operation.duration", labels, details, "CLIENT"
    )


def _note_end(span: Span, finished: Finished, events: list[StreamEvent]) -> None:
    usage = finished.usage
    span.details |= {
        "gen_ai.response.finish_reasons": [finished.reason],
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
    }
    for side, tokens in (("input", usage.input_tokens), ("output", usage.output_tokens)):
        measure("gen_ai.client.token.usage", tokens, span.labels | {"gen_ai.token.type": side})
    if events and (message := collect(events).message).parts:
        answer = _message(message) | {"finish_reason": finished.reason}
        span.details["gen_ai.output.messages"] = _json([answer])


def _message(message: Message) -> Json:
    return {"role": message.role, "parts": [_part(part) for part in message.parts]}


def _part(part: Part) -> Json:
    """Files, images and signatures are only named."""
    match part:
        case Text() | Refusal() | Reasoning():
            return {"type": part.type, "content": part.text}
        case ToolCall():
            return {
                "type": part.type,
                "id": part.id,
                "name": part.name,
                "arguments": part.arguments,
            }
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": part.type}


def _json(value: list[Json]) -> str:
    return orjson.dumps(value).decode()
