import json

from openai.types import completion_create_params as published

from tests.support.protocols.chat import HEAD, USAGE
from tests.support.published import check

PATH = "(?<!chat)/completions$"


def check_request(body, request):
    streams = body.get("stream")
    check(
        published.CompletionCreateParamsStreaming
        if streams
        else published.CompletionCreateParamsNonStreaming,
        body,
    )


def turn(body):
    return 0


def plain(body, say, finish="stop"):
    choice = {"index": 0, "text": getattr(say, "text", say), "finish_reason": finish}
    return HEAD | {"object": "text_completion", "choices": [choice], "usage": finish and USAGE}


def stream(body, say):
    for chunk in [*(plain(body, word, None) for word in say.words()), plain(body, "")]:
        yield f"data: {json.dumps(chunk)}\n\n".encode()
    yield b"data: [DONE]\n\n"
