"""A conversation, as a Chat request for a provider."""

from typing import assert_never

from shared.errors import InvalidRequest
from shared.llm.codecs.chat.read_request import SAME_NAME
from shared.llm.codecs.chat.shapes import PROTOCOL
from shared.llm.codecs.target import Target
from shared.llm.conversation import (
    Content,
    File,
    Image,
    Json,
    JsonOutput,
    Message,
    ModelRequest,
    Opaque,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
)


def write_request(request: ModelRequest, target: Target) -> Json:
    if request.wire and request.wire.protocol == PROTOCOL:
        body = dict(request.wire.body)
    else:
        body = _translate(request, target)
    body["model"] = target.model
    stream_options = body.pop("stream_options", None) or {}
    body.pop("stream", None)
    if request.stream:
        body |= {"stream": True, "stream_options": stream_options | {"include_usage": True}}
    limit_field = "max_completion_tokens" if body.get("max_completion_tokens") else None
    body = target.with_params(body)
    limits = [body.pop(name, None) for name in ("max_completion_tokens", "max_tokens")]
    if limit := target.capped(request.options.max_tokens or limits[0] or limits[1]):
        body[limit_field or ("max_completion_tokens" if limits[0] else target.max_tokens_field)] = (
            limit
        )
    return body


def _translate(request: ModelRequest, target: Target) -> Json:
    options = request.options
    body: Json = {"messages": [_message(message, target) for message in request.messages]}
    body |= {name: getattr(options, name) for name in (*SAME_NAME, "stop")}
    if options.output:
        body["response_format"] = _response_format(options.output)
    if not request.tools:
        del body["parallel_tool_calls"]  # OpenAI refuses it without tools.
        return _present(body)
    body["tools"] = [_tool(tool) for tool in request.tools]
    if choice := request.tool_choice:
        named = {"type": "function", "function": {"name": choice.name}}
        body["tool_choice"] = named if choice.name else choice.mode
    return _present(body)


def _message(message: Message, target: Target) -> Json:
    written: Json = {"role": message.role}
    content: list[Content] = []
    for part in message.parts:
        match part:
            case ToolResult():
                written["tool_call_id"] = part.call_id
                content += part.content
            case ToolCall():
                written.setdefault("tool_calls", []).append(write_call(part))
            case Reasoning():
                if part.issuer == target.issuer:
                    written["reasoning_content"] = written.get("reasoning_content", "") + part.text
            case Refusal():
                content.append(Text(part.text))
            case _:
                content.append(part)
    if len(content) == 1 and isinstance(content[0], Text):
        written["content"] = content[0].text
    else:
        empty = None if "tool_calls" in written else ""
        written["content"] = [_part(part) for part in content] or empty
    if message.name:
        written["name"] = message.name
    return written


def write_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _part(part: Content) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            image = _present({"url": part.url, "detail": part.detail})
            return {"type": "image_url", "image_url": image}
        case File():
            return {
                "type": "file",
                "file": _present({"file_data": part.url, "filename": part.name}),
            }
        case Opaque():
            if part.protocol != PROTOCOL:
                raise InvalidRequest(f"This model cannot read a '{part.data.get('type')}' part.")
            return part.data
        case _:
            assert_never(part)


def _tool(tool: ToolSpec) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }
    return {"type": "function", "function": _present(function)}


def _response_format(output: JsonOutput) -> Json:
    if output.schema is None:
        return {"type": "json_object"}
    spec = {"name": output.name, "schema": output.schema, "strict": output.strict}
    return {"type": "json_schema", "json_schema": _present(spec)}


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
