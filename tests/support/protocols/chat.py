import json
import re

from openai.types.chat.completion_create_params import (
    CompletionCreateParamsNonStreaming,
    CompletionCreateParamsStreaming,
)

from tests.support.published import check, require

PATH = "/chat/completions$"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "stand-in", "system_fingerprint": "fp_1"}


def check_request(body, request=None):
    if request and "/mistral/" in request.path:
        ids = [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
        require(all(re.fullmatch("[A-Za-z0-9]{9}", call_id) for call_id in ids), "call id")
        roles = " ".join(message["role"] for message in body["messages"])
        require("tool user" not in roles, "a user may not follow a tool")
        require(not {"stream_options", "seed", "user"} & body.keys(), "extra field")
        body = {name: value for name, value in body.items() if name != "random_seed"}
    if request and "/deepseek/" in request.path:
        turns = [dict(message) for message in body["messages"]]
        for message in turns:
            require(
                message.pop("reasoning_content", None) or "tool_calls" not in message, "reasoning"
            )
        body = body | {"messages": turns}
    streams = body.get("stream")
    check(CompletionCreateParamsStreaming if streams else CompletionCreateParamsNonStreaming, body)
    require(streams or "stream_options" not in body, "stream_options needs stream")
    require(body.get("tools") != [], "tools is empty")
    for field in ("tool_choice", "parallel_tool_calls"):
        require("tools" in body or field not in body, f"{field} needs tools")
    if body["model"].startswith("gpt-5"):
        require(
            not {"max_tokens", "temperature", "top_p"} & body.keys(), "not for reasoning models"
        )
    if body.get("tools") and re.match(r"gpt-(5\.[4-9]|6)", body["model"]):
        usual = "none" if re.match(r"gpt-5\.[45]", body["model"]) else "medium"
        require(
            body.get("reasoning_effort", usual) == "none", "tools with reasoning need Responses"
        )
    for tool in body.get("tools", []):
        require(re.fullmatch(r"[\w-]{1,64}", tool[tool["type"]]["name"], re.ASCII), "tool name")
    unanswered = []
    for message in body["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message answers no call")
            require(len(message["tool_call_id"]) <= 40, "tool_call_id is too long")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, f"no result follows {unanswered}")
        require(message.get("tool_calls") != [], "tool_calls is empty")
        unanswered = [call["id"] for call in message.get("tool_calls", [])]
        require(unanswered or message.get("content") is not None, "content is null")
    require(not unanswered, f"no result follows {unanswered}")


def turn(body):
    return sum(message["role"] == "assistant" for message in body["messages"])


def plain(body, say):
    message = {"role": "assistant", "content": say.text or None}
    if say.thinking:
        message["reasoning_content"] = say.thinking
    if say.calls:
        message["tool_calls"] = [_call(*call) for call in say.call_texts()]
    choice = {"index": 0, "message": message, "finish_reason": _finish(say)}
    return HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE}


def stream(body, say):
    deltas = [{"reasoning_content": say.thinking}] if say.thinking else []
    deltas += [{"content": word} for word in say.words()]
    for index, (call_id, name, arguments) in enumerate(say.call_texts()):
        deltas.append({"tool_calls": [{"index": index, **_call(call_id, name, "")}]})
        for half in (arguments[:3], arguments[3:]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    for index, delta in enumerate(deltas):
        role = {} if index else {"role": "assistant"}
        yield _chunk([{"index": 0, "delta": role | delta, "finish_reason": None}])
    yield _chunk([{"index": 0, "delta": {}, "finish_reason": _finish(say)}])
    if body.get("stream_options", {}).get("include_usage") or "mistral" in body["model"]:
        yield _chunk([], usage=USAGE)
    yield b"data: [DONE]\n\n"


def _finish(say):
    return say.finish or ("tool_calls" if say.calls else "stop")


def _call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _chunk(choices, **more):
    chunk = HEAD | {"object": "chat.completion.chunk", "choices": choices, **more}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()
