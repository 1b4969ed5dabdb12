"""Embeddings. Every provider's answer is put into OpenAI's shape.

Every provider behaves alike. Vectors come in base64 whenever that is asked for. If a model cannot
honour `dimensions`, or input given as tokens, the request is refused as `unsupported`. Vertex and
Ollama are told to refuse a text that is too long, which they would otherwise cut.
"""

from base64 import b64decode, b64encode
from struct import pack, unpack
from typing import Annotated, Any, Literal, Required

from pydantic import Field, PositiveInt, TypeAdapter
from typing_extensions import TypedDict

from shared.config.profile import ModelProfile
from shared.core.errors import InvalidRequest
from shared.core.validation import validate
from shared.llm.codecs.codec import AnswerReader
from shared.llm.codecs.failures import provider_failure
from shared.llm.codecs.parts import present, unsupported
from shared.llm.codecs.target import Target
from shared.llm.conversation import Json, ModelRequest, Usage, Wire
from shared.llm.events import Verbatim

PROTOCOL = "openai-embeddings"
FLOAT_BYTES = 4
Vector = list[float] | str  # Numbers, or little-endian 32-bit floats in base64.


class EmbeddingsRequest(TypedDict, total=False):
    model: Required[str]
    input: Required[Annotated[str, Field(min_length=1)] | Annotated[list[Any], Field(min_length=1)]]
    encoding_format: Literal["float", "base64"] | None
    dimensions: PositiveInt | None
    user: str | None


REQUEST = TypeAdapter(EmbeddingsRequest)


def read_request(body: Json) -> ModelRequest:
    validate(REQUEST, body)
    return ModelRequest(body["model"], [], wire=Wire(PROTOCOL, body, [], essential=["input"]))


def body_of(request: ModelRequest) -> Json:
    if not (body := request.written_in(PROTOCOL)):
        raise InvalidRequest("model: it makes embeddings; use /v1/embeddings", field="model")
    return body


def inputs_in(body: Json) -> list[Any]:
    """One for each vector. A list of numbers is a single input, in tokens."""
    given = body["input"]
    return [given] if isinstance(given, str) or isinstance(given[0], int) else list(given)


def texts_in(body: Json) -> list[str]:
    texts = inputs_in(body)
    if not all(isinstance(text, str) for text in texts):
        raise unsupported("tokens; send the text", "input")
    return texts


def in_batches(inputs: list[Any], profile: ModelProfile) -> list[list[Any]]:
    """A text's bytes are counted as its tokens, since no tokenizer makes more."""
    batches: list[list[Any]] = []
    tokens = 0
    for each in inputs:
        size = len(each) if isinstance(each, list) else len(str(each).encode())
        is_too_long = profile.batch_tokens and tokens + size > profile.batch_tokens
        if not batches or is_too_long or len(batches[-1]) == profile.batch_size:
            batches.append([])
            tokens = 0
        batches[-1].append(each)
        tokens += size
    return batches


def encoded(vector: Vector, encoding_format: str | None) -> Vector:
    if encoding_format == "base64" and isinstance(vector, list):
        return b64encode(pack(f"<{len(vector)}f", *vector)).decode()
    if encoding_format != "base64" and isinstance(vector, str):
        return list(unpack(f"<{length_of(vector)}f", b64decode(vector)))
    return vector


def length_of(vector: Vector) -> int:
    return len(b64decode(vector)) // FLOAT_BYTES if isinstance(vector, str) else len(vector)


def write_answer(vectors: list[Any], tokens: int) -> Json:
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    return {
        "object": "list",
        "data": data,
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def write_request(request: ModelRequest, target: Target, _dropped: list[str]) -> Json:
    body = body_of(request)
    if not target.profile.token_input:
        texts_in(body)
    return target.with_params(present(body) | {"model": target.model})


def write_vertex_request(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    body = _only_texts(request, target, dropped)
    instances = [{"content": text} for text in body["input"]]
    return {"instances": instances, "parameters": _googles_settings(body)}


def write_gemini_request(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    body = _only_texts(request, target, dropped)
    parts = [{"text": text} for text in body["input"]]
    return {"content": {"parts": parts}, "embedContentConfig": _googles_settings(body)}


def write_ollama_request(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    body = _only_texts(request, target, dropped)
    fields = {name: body.get(name) for name in ("model", "input", "dimensions")}
    return {"truncate": False} | target.with_params(present(fields))


def _only_texts(request: ModelRequest, target: Target, dropped: list[str]) -> Json:
    """For a provider with a protocol of its own, which gets none of the caller's other fields."""
    known = ("model", "input", "dimensions", "encoding_format")
    dropped += [name for name in present(body_of(request)) if name not in known]
    body = write_request(request, target, [])
    return body | {"input": texts_in(body)}


def _googles_settings(body: Json) -> Json:
    return present({"autoTruncate": False, "outputDimensionality": body.get("dimensions")})


class EmbeddingsReader(AnswerReader):
    def __init__(self, target: Target, relay: bool) -> None:
        super().__init__(target, relay=False)
        self._tokens = 0

    def _read_frame(self, frame: Json) -> None:
        if frame.get("error"):
            raise provider_failure(None, frame)
        vectors, self._tokens = self._vectors_and_tokens(frame)
        if not all(map(length_of, vectors)):
            raise ValueError("a vector is empty")
        self._finish = "stop" if vectors else None
        self._events.append(Verbatim(write_answer(vectors, self._tokens)))

    def _vectors_and_tokens(self, frame: Json) -> tuple[list[Vector], int]:
        # Gemini leaves out an index of 0, and the usage.
        rows = sorted(frame["data"], key=lambda row: row.get("index") or 0)
        counts = frame.get("usage") or {}
        tokens = counts.get("prompt_tokens") or counts.get("total_tokens") or 0
        return [row["embedding"] for row in rows], tokens

    def usage(self) -> Usage:
        return Usage(self._tokens)


class VertexEmbeddingsReader(EmbeddingsReader):
    def _vectors_and_tokens(self, frame: Json) -> tuple[list[Vector], int]:
        found = [prediction["embeddings"] for prediction in frame["predictions"]]
        tokens = sum(int(each.get("statistics", {}).get("token_count", 0)) for each in found)
        return [each["values"] for each in found], tokens


class GeminiEmbeddingsReader(EmbeddingsReader):
    def _vectors_and_tokens(self, frame: Json) -> tuple[list[Vector], int]:
        tokens = frame.get("usageMetadata", {}).get("promptTokenCount", 0)
        return [frame["embedding"]["values"]], tokens


class OllamaEmbeddingsReader(EmbeddingsReader):
    def _vectors_and_tokens(self, frame: Json) -> tuple[list[Vector], int]:
        return frame["embeddings"], frame.get("prompt_eval_count") or 0
