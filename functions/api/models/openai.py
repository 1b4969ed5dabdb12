"""OpenAI's model routes."""

from starlette.responses import Response

from functions.api.http.openapi import RawBody
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.answers import MODEL_ROUTE, OR_STREAM, prepare, respond, whole_answer
from functions.api.models.file_parts import body_with_files
from shared.llm.codecs import completions, embeddings
from shared.llm.codecs.chat import read_request as chat
from shared.llm.codecs.chat.shapes import ChatRequest
from shared.llm.codecs.chat.write_answer import ChatAnswerWriter
from shared.llm.events import verbatim

router = GuardedRouter("OpenAI", MODEL_ROUTE)


@router.post("/v1/chat/completions", responses=OR_STREAM, openapi_extra=RawBody(ChatRequest))
async def create_chat_completion(call: CurrentCall) -> Response:
    """Call a model, or an agent as `cortex-agent/<id>`, in OpenAI's Chat Completions.

    What follows holds for Responses and Messages too. Without `model`, the default one answers.
    When client and provider speak the same protocol, fields that Cortex does not know pass both
    ways. `x-cortex-model` and `x-cortex-endpoint` name who answered, and `x-cortex-dropped` names
    what was left out or changed.

    Translation drops fields that the other protocol lacks, a provider's hosted tools, and reasoning
    that another provider signed. It refuses with a 400 what would change the answer's meaning, such
    as `n` above 1, audio, or a provider's file ids. An answer with a picture or audio that cannot
    be carried fails with 422 `unsupported_output`.

    A provider's failure reaches the caller in these ways:

    - A refusal of the request keeps its 400, 413 or 422. A prompt that is too long is
      `context_length_exceeded`, a filtered one is `content_filter`, and something that the model
      lacks is `unsupported`.
    - Throttling is 429 `rate_limit_exceeded`, with its `Retry-After`.
    - Overload is 503 `provider_overloaded`, or 529 on Messages.
    - A broken or missing tool call is 502 `bad_generation`. Any other failure is a 502, and silence
      is a 504.
    - A stream that breaks off ends with an error event. A stream's headers wait for its first token
      or heartbeat, so an early failure is still a status.

    An agent also takes the fields of `POST /v1/runs`. A plain reply is its last answer, and a
    stream carries what it says in every round. Calls of the request's own `tools` come back as
    usual, and the same run goes on when you send their results. Such a tool replaces one of the
    agent's that has its name.
    """
    request = await call.off_loop_if_large(chat.read_request, await body_with_files(call))
    prepare(call, request)
    return await respond(call, request, ChatAnswerWriter(request))


@router.post(
    "/v1/completions", responses=OR_STREAM, openapi_extra=RawBody(completions.CompletionRequest)
)
async def create_completion(call: CurrentCall) -> Response:
    """Call a model in OpenAI's older text completions."""
    request = await call.off_loop_if_large(completions.read_request, await call.whole_json())
    prepare(call, request)
    return await respond(call, request, completions.CompletionAnswerWriter(request))


@router.post("/v1/embeddings", openapi_extra=RawBody(embeddings.EmbeddingsRequest))
@policy(overdue_advice="The call was stopped.")
async def create_embeddings(call: CurrentCall) -> Response:
    """Embed texts with a provider's model, or with a built-in embedder by its name."""
    request = await call.off_loop_if_large(embeddings.read_request, await call.whole_json())
    prepare(call, request)
    (body,) = verbatim(await whole_answer(call, request))
    return JsonResponse(body | {"model": request.model})
