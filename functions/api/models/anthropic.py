"""Anthropic's model routes."""

from dataclasses import replace

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.dialect import AnthropicDialect
from functions.api.http.openapi import RawBody
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.agent_model import is_routed
from functions.api.models.answers import MODEL_ROUTE, OR_STREAM, prepare, respond, whole_answer
from functions.api.models.file_parts import body_with_files
from shared.llm.codecs.messages.read_request import read_request
from shared.llm.codecs.messages.shapes import COUNT_PROTOCOL, MessagesRequest
from shared.llm.codecs.messages.write_answer import MessagesAnswerWriter
from shared.llm.conversation import ModelRequest
from shared.llm.estimate import estimated_usage
from shared.llm.events import verbatim

router = GuardedRouter("Anthropic", replace(MODEL_ROUTE, dialect=AnthropicDialect()))


@router.post("/v1/messages", responses=OR_STREAM, openapi_extra=RawBody(MessagesRequest))
async def create_message(call: CurrentCall) -> Response:
    """Call a model or an agent in Anthropic's Messages.

    Routing, translation and errors are as for `/v1/chat/completions`. A translated citation has its
    source and its quotation, but no position in the document.
    """
    request = await _request(call)
    return await respond(call, request, MessagesAnswerWriter(request))


@router.post("/v1/messages/count_tokens", openapi_extra=RawBody(MessagesRequest))
@policy(overdue_advice="The call was stopped.")
async def count_tokens(call: CurrentCall) -> Response:
    """Count a request's tokens.

    Unless the model is Anthropic's own, this is an estimate of a token for four bytes, and the
    reply has the header `x-cortex-estimated`.
    """
    request = await _request(call)
    members = []
    if is_routed(call.services, request.model):
        members = call.services.router.members_for(call.principal, request.model)
    if call.services.router.guardrails.of(call.principal):
        members = []  # A provider counts only a body as it came, which is never sent then.
    if not (request.wire and {model.config.type for model in members} == {"CLAUDE-ANTHROPIC"}):
        tokens = (await call.off_loop_if_large(estimated_usage, request)).input_tokens
        return JsonResponse({"input_tokens": tokens}, headers={"x-cortex-estimated": "true"})
    counting = replace(request, stream=False, wire=replace(request.wire, protocol=COUNT_PROTOCOL))
    (body,) = verbatim(await whole_answer(call, counting))
    return JsonResponse(body)


async def _request(call: Call) -> ModelRequest:
    request = await call.off_loop_if_large(read_request, await body_with_files(call))
    prepare(call, request)
    flags = call.request.headers.getlist("anthropic-beta")
    if request.wire and flags:
        named = (flag.strip() for flag in ",".join(flags).split(","))
        request.wire.betas = [flag for flag in named if flag and flag.isascii()]
    return request
