"""The routes under `/v1/responses`."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query
from starlette.responses import Response
from starlette.websockets import WebSocket

from functions.api.http.openapi import RawBody
from functions.api.http.parameters import Order
from functions.api.http.policy import USUAL, policy
from functions.api.http.responses import Deleted, JsonResponse, deleted
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.answers import MODEL_ROUTE, OR_STREAM
from functions.api.models.file_parts import body_with_files
from functions.api.models.responses.approvals import check_rate_unless_denial
from functions.api.models.responses.background import cancel_if_unfinished, current, stream_of
from functions.api.models.responses.compacting import CompactRequest, compacted
from functions.api.models.responses.items import item_list, listed_input
from functions.api.models.responses.turn import ResponseTurn
from functions.api.models.responses.websocket import ResponsesConnection
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.llm.codecs.responses.resource import with_output_text
from shared.llm.codecs.responses.shapes import CreateRequest

router = GuardedRouter("OpenAI", MODEL_ROUTE)


@router.post("/v1/responses", responses=OR_STREAM, openapi_extra=RawBody(CreateRequest))
@policy(may_stop=True)
async def create_response(call: CurrentCall) -> Response:
    """Call a model or an agent in OpenAI's Responses, which follows Open Responses.

    Unless `store` is false, Cortex keeps the response for its owner, so `previous_response_id`
    works on any provider. With `background`, it is a run, and every reading gives the same numbered
    events.

    An agent's calls are `mcp_call` items with the `server_label` `cortex`. An approval ends the
    response with an `mcp_approval_request`, and the next request answers all of them. One that the
    key may not give keeps the response in progress. In the OpenAI Agents SDK, use a `HostedMCPTool`
    with that label and `on_approval_request`.

    With the header `OpenResponses-Version`, a call is a `function_call` with its
    `function_call_output`, which the client must not run again. An approval is then a call of
    `request_approval`, whose output is `{"approved": true}`, or false with a `reason`.

    The tool `file_search` searches Cortex's own knowledge bases, with any model that calls tools.
    Such a request is a run, which is kept even with `store: false`.
    """
    await check_rate_unless_denial(call)
    turn = await ResponseTurn.read(call, await body_with_files(call))
    return await turn.answer()


@router.post("/v1/responses/compact", openapi_extra=RawBody(CompactRequest))
@policy(overdue_advice="The call was stopped.")
async def compact_response(call: CurrentCall) -> Response:
    """Have the model summarise a conversation. Send the `output` as the start of the next `input`.

    It holds the instructions, the user's latest words and the summary, which is encoded but not
    encrypted.
    """
    return JsonResponse(await compacted(call, await body_with_files(call)))


@router.websocket("/v1/responses")
async def serve_responses_socket(socket: WebSocket) -> None:
    """Take `response.create` events, one at a time.

    A connection can go on from its latest response even with `store: false`, until a turn that does
    so fails. The Function app has no WebSockets.
    """
    await ResponsesConnection(socket).serve()


@router.get("/v1/responses")
async def open_responses_socket(call: CurrentCall) -> Response:
    """The address of the WebSocket. A plain request gets 426."""
    raise CortexError(
        "This route is a WebSocket, which only `cortex serve` has. On a Function app, use "
        'POST /v1/responses with "stream": true.',
        status=426,
        code="websocket_required",
    )


@router.get("/v1/responses/{id}", responses=OR_STREAM)
@policy(overdue_advice=USUAL.overdue_advice)
async def get_response(
    call: CurrentCall,
    id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1)] = -1,
) -> Response:
    """Get a stored response. A background one can be streamed, from `starting_after`."""
    stored = await call.services.responses.get(call.principal, id)
    if stream:
        return await stream_of(call, stored, starting_after)
    return JsonResponse(with_output_text(await current(call, stored)))


@router.post("/v1/responses/{id}/cancel")
@policy(overdue_advice=USUAL.overdue_advice, only_stops=True)
async def cancel_response(call: CurrentCall, id: str) -> Response:
    """Stop a background response. One that has finished stays as it is."""
    stored = await call.services.responses.get(call.principal, id)
    if not stored.run:
        raise InvalidRequest("Only a response with `background: true` can be cancelled.")
    await cancel_if_unfinished(call, stored)
    return JsonResponse(with_output_text(await current(call, stored)))


@router.get("/v1/responses/{id}/input_items")
@policy(overdue_advice=USUAL.overdue_advice)
async def list_input_items(
    call: CurrentCall,
    id: str,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Order = "desc",
    after: str | None = None,
) -> Response:
    """List all that the model was given, with the items of the responses before this one."""
    stored = await call.services.responses.get(call.principal, id)
    items = listed_input(id, stored.input)
    if order == "desc":
        items.reverse()
    ids = [item["id"] for item in items]
    if after and after not in ids:
        raise InvalidRequest("after: should be the id of one of these items", field="after")
    start = ids.index(after) + 1 if after else 0
    return JsonResponse(item_list(items[start : start + limit], start + limit < len(items)))


@router.delete("/v1/responses/{id}", response_model=Deleted)
@policy(overdue_advice=USUAL.overdue_advice)
async def delete_response(call: CurrentCall, id: str) -> Response:
    """Delete a stored response."""
    stored = await call.services.responses.get(call.principal, id)
    with suppress(NotFound):  # Its run has been deleted.
        await cancel_if_unfinished(call, stored)
    await call.services.responses.delete(call.principal, id)
    return deleted("response", id)
