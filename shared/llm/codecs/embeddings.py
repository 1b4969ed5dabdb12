"""OpenAI's embeddings, which are relayed, and Vertex's, which are put into that shape."""

from typing import Annotated, Any, Literal, Required

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from shared.errors import InvalidRequest
from shared.llm.codecs.chat.read_answer import read_usage
from shared.llm.codecs.codec import AnswerReader
from shared.llm.codecs.failures import provider_failure
from shared.llm.codecs.target import Target
from shared.llm.conversation import Json, ModelRequest, Usage, Wire
from shared.llm.events import Verbatim
from shared.validation import validate

PROTOCOL = "openai-embeddings"


class EmbeddingsRequest(TypedDict, total=False):
    model: Required[str]
    input: Required[Annotated[str, Field(min_length=1)] | Annotated[list[Any], Field(min_length=1)]]
    encoding_format: Literal["float", "base64"] | None
    dimensions: int | None
    user: str | None


REQUEST = TypeAdapter(EmbeddingsRequest)


def read_request(body: Json) -> ModelRequest:
    validate(REQUEST, body)
    return ModelRequest(body["model"], [], wire=Wire(PROTOCOL, body, [], essential=["input"]))


def write_request(request: ModelRequest, target: Target, _dropped: list[str]) -> Json:
    if not (body := request.written_in(PROTOCOL)):
        raise InvalidRequest("model: it makes embeddings; use /v1/embeddings", field="model")
    return target.with_params(body | {"model": target.model})


class EmbeddingsReader(AnswerReader):
    def _read_frame(self, frame: Json) -> None:
        if frame.get("error"):
            raise provider_failure(None, frame)
        self._finish = "stop" if frame["data"] else None
        self._counts = frame.get("usage") or {}

    def usage(self) -> Usage:
        return read_usage(self._counts)


def texts_in(body: Json) -> list[str]:
    texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
    if not all(isinstance(text, str) for text in texts):
        raise InvalidRequest("input: this model takes text, not tokens", field="input")
    return list(texts)


def write_answer(vectors: list[Any], tokens: int) -> Json:
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    return {
        "object": "list",
        "data": data,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def write_vertex_request(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    body = write_request(request, target, dropped)
    width = {"outputDimensionality": body["dimensions"]} if body.get("dimensions") else {}
    return {
        "instances": [{"content": text} for text in texts_in(body)],
        "parameters": {"autoTruncate": False, **width},
    }


class VertexEmbeddingsReader(EmbeddingsReader):
    def _read_frame(self, frame: Json) -> None:
        found = [prediction["embeddings"] for prediction in frame["predictions"]]
        tokens = sum(int(each.get("statistics", {}).get("token_count", 0)) for each in found)
        super()._read_frame(answer := write_answer([each["values"] for each in found], tokens))
        self._events.append(Verbatim(answer))
