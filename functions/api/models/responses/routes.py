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
    await check_rate_unless_denial(call)
    turn = await ResponseTurn.read(call, await body_with_files(call))
    return await turn.answer()


@router.post("/v1/responses/compact", openapi_extra=RawBody(CompactRequest))
@policy(overdue_advice="The call was stopped.")
async def compact_response(call: CurrentCall) -> Response:
    return JsonResponse(await compacted(call, await body_with_files(call)))


@router.websocket("/v1/responses")
async def serve_responses_socket(socket: WebSocket) -> None:
    await ResponsesConnection(socket).serve()


@router.get("/v1/responses")
async def open_responses_socket(call: CurrentCall) -> Response:
    """A WebSocket. A plain request gets 426."""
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
    stored = await call.services.responses.get(call.principal, id)
    if stream:
        return await stream_of(call, stored, starting_after)
    return JsonResponse(with_output_text(await current(call, stored)))


@router.post("/v1/responses/{id}/cancel")
@policy(overdue_advice=USUAL.overdue_advice, only_stops=True)
async def cancel_response(call: CurrentCall, id: str) -> Response:
    """One that has finished stays as it is."""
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
    """All that the model was given, with the items of the responses before this one."""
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
    stored = await call.services.responses.get(call.principal, id)
    with suppress(NotFound):  # Its run has been deleted.
        await cancel_if_unfinished(call, stored)
    await call.services.responses.delete(call.principal, id)
    return deleted("response", id)
