import json

from ollama._types import ChatRequest, GenerateRequest, Message, Options
from pydantic import ValidationError

from tests.support.published import Rejected, require

PATH = "/api/(chat|generate)$"
STREAM_TYPE = "application/x-ndjson"


def check_request(body, request):
    shape = ChatRequest if request.path.endswith("chat") else GenerateRequest
    require("stream" in body, "without this it would stream")
    for fields, known in [
        (body, shape),
        (body.get("options", {}), Options),
        *((m, Message) for m in body.get("messages", [])),
    ]:
        require(fields.keys() <= known.model_fields.keys(), f"unknown field in {list(fields)}")
    # The SDK wraps an image in an object of its own, which it sends as plain base64.
    turns = [{k: v for k, v in m.items() if k != "images"} for m in body.get("messages", [])]
    try:
        shape.model_validate(
            body | ({"messages": [Message(**turn) for turn in turns]} if turns else {})
        )
    except ValidationError as error:
        raise Rejected(error) from None


def turn(body):
    return sum(message["role"] == "assistant" for message in body.get("messages", []))


def _line(body, text, say=None):
    calls = (
        [{"function": {"name": n, "arguments": json.loads(a)}} for _, n, a in say.call_texts()]
        if say
        else []
    )
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    return {"done": False} | ({"message": message} if "messages" in body else {"response": text})


def _done(say):
    return {
        "done": True,
        "done_reason": say.finish or "stop",
        "prompt_eval_count": 10,
        "eval_count": 5,
    }


def plain(body, say):
    return _line(body, say.text, say) | _done(say)


def stream(body, say):
    lines = [
        *(_line(body, word) for word in say.words()),
        _line(body, "", say),
        _line(body, "") | _done(say),
    ]
    for line in lines:
        yield json.dumps(line, ensure_ascii=False).encode() + b"\n"
