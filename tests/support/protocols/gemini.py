import json

from google.genai import types
from pydantic import BaseModel, ConfigDict, ValidationError

from tests.support.published import Rejected, require

PATH = "[gG]enerateContent$"
SIGNATURE = "c2ln"


class Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", alias_generator=types._common.alias_generators.to_camel
    )
    contents: list[types.Content]
    system_instruction: types.Content | None = None
    tools: list[types.Tool] = []
    tool_config: types.ToolConfig | None = None
    generation_config: types.GenerationConfig | None = None
    safety_settings: list[types.SafetySetting] = []


def check_request(body, request):
    try:
        Request.model_validate_json(json.dumps(body))
    except ValidationError as error:
        raise Rejected(error) from None
    require(("stream" in request.path) == (request.query.get("alt") == "sse"), "alt=sse")
    unanswered = []
    for content in body["contents"]:
        parts = content["parts"]
        require(parts and content["role"] in ("user", "model"), "content is empty")
        if unanswered or any("functionResponse" in part for part in parts):
            names = [part.get("functionResponse", {}).get("name") for part in parts]
            require(names == unanswered, f"the results must be exactly {unanswered}")
        calls = [part for part in parts if "functionCall" in part]
        signatures = [call.get("thoughtSignature") for call in calls]
        require(
            signatures[:1] in ([], [SIGNATURE], ["skip_thought_signature_validator"]), "signature"
        )
        unanswered = [call["functionCall"]["name"] for call in calls]


def turn(body):
    return sum(content["role"] == "model" for content in body["contents"])


def _parts(say, texts):
    parts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    parts += [{"text": text} for text in texts if text]
    for index, (_, name, arguments) in enumerate(say.call_texts()):
        signature = {} if index else {"thoughtSignature": SIGNATURE}
        parts.append({"functionCall": {"name": name, "args": json.loads(arguments)}, **signature})
    return parts


def _frame(parts, say=None):
    candidate = {"content": {"role": "model", "parts": parts}}
    if not say:
        return {"candidates": [candidate]}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 3, "thoughtsTokenCount": 2}
    return {
        "candidates": [candidate | {"finishReason": "MAX_TOKENS" if say.finish else "STOP"}],
        "usageMetadata": usage,
    }


def plain(body, say):
    return _frame(_parts(say, [say.text]), say)


def stream(body, say):
    for frame in [*(_frame([part]) for part in _parts(say, say.words())), _frame([], say)]:
        yield f"data: {json.dumps(frame, ensure_ascii=False)}\r\n\r\n".encode()
