from openai.types import EmbeddingCreateParams

from tests.support.published import check

PATH = "/embeddings$"


def check_request(body, request):
    check(EmbeddingCreateParams, body)


def turn(body):
    return 0


def plain(body, say):
    texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
    data = [
        {"object": "embedding", "index": n, "embedding": [len(t), 0.5]} for n, t in enumerate(texts)
    ]
    return {
        "object": "list",
        "model": "e",
        "data": data,
        "usage": {"prompt_tokens": 10, "total_tokens": 10},
    }
