"""A conversation, as a Chat request for a provider."""

import re
from hashlib import sha256
from typing import assert_never

from shared.llm.codecs.chat.read_request import SAME_NAME
from shared.llm.codecs.chat.shapes import PROTOCOL
from shared.llm.codecs.parts import (
    leave_out,
    portable_id,
    present,
    result_text,
    unreadable,
    unsupported,
    with_media_after_results,
)
from shared.llm.codecs.target import Target
from shared.llm.conversation import (
    CacheMark,
    Citation,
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

# These refuse a message that has `reasoning_content`; DeepSeek and Kimi insist on it.
TAKE_NO_REASONING = ("openai", "azure", "groq", "mistral")
SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "stop")
MAX_ID_LENGTH, MAX_STOPS = 40, 4


def write_request(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    if written := request.written_in(PROTOCOL):
        body: Json = written | {"messages": _relayed(written["messages"], request, target)}
    else:
        body = _translate(request, target, dropped)
    body["model"] = target.model
    stream_options = body.pop("stream_options", None) or {}
    body.pop("stream", None)
    if request.stream:
        body |= {"stream": True, "stream_options": stream_options | {"include_usage": True}}
    body = target.with_params(body)
    new, old = body.pop("max_completion_tokens", None), body.pop("max_tokens", None)
    if limit := target.capped(request.options.max_tokens or new or old):
        takes_new = (new or target.is_reasoner) and target.vendor not in ("mistral", "deepseek")
        body["max_completion_tokens" if takes_new else "max_tokens"] = limit
    if target.vendor == "deepseek" and request.options.output and request.options.output.schema:
        raise unsupported("a JSON schema; it takes json_object", "response_format")
    if target.vendor in ("deepseek", "kimi"):
        body["messages"] = [_with_reasoning(message) for message in body["messages"]]
    return _for_mistral(body, dropped) if target.vendor == "mistral" else body


def _relayed(written: list[Json], request: ModelRequest, target: Target) -> list[Json]:
    own = {id(read): raw for raw, read in zip(written, request.messages, strict=True)}
    return [
        _mended(own[id(message)], message, target)
        if id(message) in own
        else write_message(message, target, [])
        for message in with_media_after_results(request.messages)
    ]


def _mended(written: Json, message: Message, target: Target) -> Json:
    """A caller's own message, with what an earlier turn left that this provider would refuse."""
    if message.role == "tool" and isinstance(result := message.parts[0], ToolResult):
        is_text = all(isinstance(part, Text) for part in result.content)
        content = written["content"] if is_text else result_text(result)
        return written | {"tool_call_id": _short(result.call_id), "content": content}
    if message.role != "assistant":
        return written
    mended = dict(written)
    if target.vendor in TAKE_NO_REASONING:
        mended.pop("reasoning_content", None)
    elif reasoning := _own_reasoning(message, target):
        mended["reasoning_content"] = reasoning
    if calls := mended.pop("tool_calls", None):
        mended["tool_calls"] = [_mended_call(call) for call in calls]
    return mended


def _mended_call(call: Json) -> Json:
    if (function := call.get("function")) and not function.get("arguments"):
        call = call | {"function": function | {"arguments": "{}"}}
    return call | {"id": _short(call["id"])}


def _short(call_id: str) -> str:
    return call_id if len(call_id) <= MAX_ID_LENGTH else portable_id(call_id, MAX_ID_LENGTH)


def _own_reasoning(message: Message, target: Target) -> str:
    own = (p.text for p in message.parts if isinstance(p, Reasoning) and p.issuer == target.issuer)
    return "" if target.vendor in TAKE_NO_REASONING else "".join(own)


def _with_reasoning(written: Json) -> Json:
    """A call that another model made has none, and would be refused without."""
    return {"reasoning_content": "(none)"} | written if "tool_calls" in written else written


def needs_responses(request: ModelRequest, target: Target) -> bool:
    """OpenAI's later models reason about tools only on Responses, and refuse to on Chat."""
    effort, version = request.options.reasoning_effort, target.gpt_version
    reasons = effort != "none" and (version >= (5, 6) or (version >= (5, 4) and effort))
    return bool(request.tools and reasons)


def _unsupported_options(request: ModelRequest, target: Target) -> list[str]:
    """Those that some models refuse, where the others would ignore them."""
    if target.is_reasoner:
        return [*SAMPLING, "reasoning_effort"] if needs_responses(request, target) else [*SAMPLING]
    never_reasons = re.match(r"gpt-[34]|mistral-large|llama|grok-4-", target.model)
    return ["reasoning_effort"] if never_reasons else []


def _translate(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    options, refused = request.options, _unsupported_options(request, target)
    leave_out(options, ["top_k", *refused], dropped)
    messages = with_media_after_results(request.messages)
    body: Json = {"messages": [write_message(message, target, dropped) for message in messages]}
    body |= {name: getattr(options, name) for name in (*SAME_NAME, "stop") if name not in refused}
    no_reasoning = "none" if needs_responses(request, target) else None
    body["reasoning_effort"] = target.effort(body.get("reasoning_effort")) or no_reasoning
    if len(body.get("stop") or ()) > MAX_STOPS:
        raise unsupported(f"more than {MAX_STOPS} stop sequences", "stop")
    if options.output:
        body["response_format"] = _response_format(options.output)
    if not request.tools:
        del body["parallel_tool_calls"]  # OpenAI refuses it without tools.
        return present(body)
    body["tools"] = [write_tool(tool) for tool in request.tools]
    if choice := request.tool_choice:
        named = {"type": "function", "function": {"name": choice.name}}
        body["tool_choice"] = named if choice.name else choice.mode
    return present(body)


def write_message(message: Message, target: Target, dropped: list[str]) -> Json:
    written: Json = {"role": message.role}
    content: list[Content] = []
    for part in message.parts:
        match part:
            case ToolResult():
                written["tool_call_id"] = _short(part.call_id)
                content.append(Text(result_text(part)))
            case ToolCall():
                written.setdefault("tool_calls", []).append(
                    write_call(part) | {"id": _short(part.id)}
                )
            case Reasoning():
                if reasoning := _own_reasoning(message, target):
                    written["reasoning_content"] = reasoning
            case Refusal():
                content.append(Text(part.text))
            case CacheMark():
                dropped.append("cache_control")  # These providers cache without being asked.
            case Citation():
                pass
            case _:
                content.append(part)
    if len(texts := [part.text for part in content if isinstance(part, Text)]) == len(content):
        text = ("" if message.role == "assistant" else "\n\n").join(texts)
        written["content"] = text or (None if "tool_calls" in written else "")
    else:
        written["content"] = [_part(part) for part in content]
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
            image = present({"url": part.url, "detail": part.detail})
            return {"type": "image_url", "image_url": image}
        case File():
            if not part.url.startswith("data:"):
                raise unsupported("a file by its URL; send its data")
            file = {"file_data": part.url, "filename": part.name or "document.pdf"}
            return {"type": "file", "file": file}
        case Opaque():
            if part.protocol != PROTOCOL:
                raise unreadable(part)
            return part.data
        case _:
            assert_never(part)


def write_tool(tool: ToolSpec) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": tool.strict,
    }
    return {"type": "function", "function": present(function)}


def _response_format(output: JsonOutput) -> Json:
    if output.schema is None:
        return {"type": "json_object"}
    spec = {"name": output.name, "schema": output.schema, "strict": output.strict}
    return {"type": "json_schema", "json_schema": present(spec)}


def _for_mistral(body: Json, dropped: list[str]) -> Json:
    """It refuses fields that it does not know, and call ids that are not nine letters or digits."""

    def nine(call_id: str) -> str:
        is_own = re.fullmatch(r"[A-Za-z0-9]{9}", call_id)
        return call_id if is_own else sha256(call_id.encode()).hexdigest()[:9]

    def message(written: Json) -> Json:
        written = written | {"role": written["role"].replace("developer", "system")}
        if call_id := written.get("tool_call_id"):
            written["tool_call_id"] = nine(call_id)
        if calls := written.get("tool_calls"):
            written["tool_calls"] = [call | {"id": nine(call["id"])} for call in calls]
        return written

    body.pop("stream_options", None)  # It always sends usage.
    dropped += [name for name in ("user", "store") if body.pop(name, None) is not None]
    if "seed" in body:
        body["random_seed"] = body.pop("seed")
    messages: list[Json] = []
    for written in body["messages"]:
        if messages and messages[-1]["role"] == "tool" and written["role"] in ("user", "system"):
            messages.append({"role": "assistant", "content": "Noted."})  # It insists on a reply.
        messages.append(message(written))
    return body | {"messages": messages}
