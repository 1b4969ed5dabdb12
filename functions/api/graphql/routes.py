"""`/graphql`. The GraphQL library is imported at first use."""

from functools import cache
from pathlib import Path

from starlette.responses import HTMLResponse, Response
from starlette.websockets import WebSocket

from functions.api.graphql.dialect import GraphqlDialect, GraphqlRequest
from functions.api.http.openapi import SECURITY, RawBody
from functions.api.http.policy import Policy, policy
from functions.api.http.routing import CurrentCall, GuardedRouter

POLICY = Policy(
    GraphqlDialect(),
    overdue_advice="The work was stopped. Ask with `async: true`, which has no such limit.",
    allows_any_query=True,
    body_names_user=False,  # It is found later, as the body may be no JSON.
)
router = GuardedRouter("GraphQL", POLICY)
PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


@router.post("/graphql", openapi_extra=RawBody(GraphqlRequest))
@policy(may_stop=True)
async def post_graphql(call: CurrentCall) -> Response:
    """Run one operation. With `Accept: text/event-stream`, its results come as server-sent events.

    A pathway's field has these fields:

    - `result` is text, a list, or null after a failure. In an async request it is the request's id,
      in the result's own shape.
    - `warnings` and `errors` are lists. If `errors` is not selected, a failure is a GraphQL error.
    - `resultData` is JSON with `usage`, `finishReason`, `toolCalls`, `citations` and the pathway's
      own keys. `tool` has those of them that describe tool use.
    - `previousResult` is the result of the step before the last.
    - `contextId` is the one that was sent, or a new one.
    - `debug` has the messages that were sent to models, for the server's operator only.

    In an event of `requestProgress`, a `progress` under 1 is the share of model calls that are
    answered. If it is null, `data` is a streamed `chat.completion.chunk`. At 1, `data` is the
    result as JSON or a closing chunk, `info` is `resultData` with `warnings`, and `error` is empty
    or the cause.
    """
    from functions.api.graphql.http import respond

    return await respond(call)


@router.get("/graphql", openapi_extra={"security": SECURITY})
@policy(is_public=True)
async def get_graphql(call: CurrentCall, query: str | None = None) -> Response:
    """A browser that sends no query gets the explorer, which asks for the key itself. Any other
    request does need a key, and cannot be a mutation.
    """
    if query is None and "text/html" in call.request.headers.get("accept", ""):
        return HTMLResponse(_explorer(), headers={"content-security-policy": PAGE_POLICY})
    await call.check_key(counts=True)
    return await post_graphql(call)


@router.websocket("/graphql")
async def serve_graphql_socket(socket: WebSocket) -> None:
    """The protocol `graphql-transport-ws`, on `cortex serve` only. Send the key in a header, in the
    query, or in the payload of `connection_init` under a header's name.
    """
    from functions.api.graphql.websocket import GraphqlConnection

    await GraphqlConnection(socket, await socket.app.state.services()).serve()


@cache
def _explorer() -> bytes:
    return Path(__file__).with_name("explorer.html").read_bytes()
