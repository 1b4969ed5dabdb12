"""OpenAI's embeddings, which are only ever relayed."""

from typing import Annotated, Any, Literal, Required

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from shared.errors import InvalidRequest
from shared.llm.codecs.chat.read_answer import read_usage
from shared.llm.codecs.codec import AnswerReader
from shared.llm.codecs.failures import provider_failure
from shared.llm.codecs.target import Target
from shared.llm.conversation import Json, ModelRequest, Usage, Wire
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
