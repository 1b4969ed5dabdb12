"""`/v1/realtime`: the socket, and the routes for clients that connect to the provider."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import orjson
from fastapi import Depends, Query
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from functions.api.http.access import authenticate, request_for
from functions.api.http.call import Call
from functions.api.http.openapi import STILL_AT_WORK
from functions.api.http.origins import public_url
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter, check_query
from shared.core.errors import CortexError, InvalidRequest
from shared.core.telemetry.context import Work, current_work, doing
from shared.features.voice import direct
from shared.features.voice.feature import VoiceFeature
from shared.features.voice.relay import error_event
from shared.features.voice.requests import QUERY_FIELDS, Opening
from shared.llm.conversation import Json

logger = logging.getLogger("cortex.voice")
router = GuardedRouter("Voice")
PROTOCOL = "realtime"
OLD_PROTOCOL = "openai-beta.realtime-v1"
KEY_PROTOCOL = "openai-insecure-api-key."
# How a socket is closed.
NORMAL = 1000
REFUSED = 1008
FAILED = 1011


@dataclass
class _Client:
    socket: WebSocket
    request: Request

    async def receive(self) -> str | bytes | None:
        frame = await self.socket.receive()
        if frame["type"] == "websocket.disconnect":
            return None
        return frame.get("text") or frame.get("bytes") or ""

    async def send(self, event: Json) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The reading side sees it has closed.
            await self.socket.send_text(orjson.dumps(event).decode())

    async def check(self) -> None:
        await authenticate(self.request, await self.request.app.state.services(), counts=False)


@router.websocket("/v1/realtime")
async def serve_voice_socket(socket: WebSocket) -> None:
    """OpenAI's Realtime protocol, on `cortex serve` only. Its beta form is not served.

    In the query, `model` is `cortex-agent`, `cortex-agent/ID`, or a realtime model without an
    agent. `userId` names the user, and `voice` replaces the agent's. `aiName`, `userName`,
    `aiStyle` and `language` are added to the instructions. A browser sends its token as the
    subprotocol `openai-insecure-api-key.TOKEN`, beside `realtime`.

    A client's `instructions` and `tools` are added to the agent's. For the agent's own tools it
    gets `cortex.tool.started`, `cortex.tool.waiting` and `cortex.tool.done`, each with `call_id`,
    `name`, `run_id`, `status`, `pending`, `files` and `item`. `cortex.warning` has a `message`. A
    planned agent makes no plan here, and an agent with a typed result is refused.

    Even a refusal is an `error` event, as a browser cannot read a failed handshake. The socket then
    closes with 1008 if the request is at fault, or else with 1011. A session also ends when its key
    is revoked or a budget is spent.
    """
    await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    client = _Client(socket, request_for(socket, [*socket.headers.raw, *_key_headers(socket)]))
    failure = None
    try:
        with doing(Work()):
            await _converse(client)
    except CortexError as error:
        failure = error
    except Exception:
        logger.exception("A voice session met a fault in Cortex.")
        failure = CortexError("The session met a fault in Cortex. The server's log has the cause.")
    if failure:
        await client.send(error_event(failure))
    with suppress(WebSocketDisconnect, RuntimeError):
        if failure:
            await socket.close(REFUSED if failure.status < 500 else FAILED, failure.code[:30])
        else:
            await socket.close(NORMAL)


def _key_headers(socket: WebSocket) -> list[tuple[bytes, bytes]]:
    """A browser sends its key as one of the socket's subprotocols."""
    offered = [name for name in socket.scope["subprotocols"] if name.startswith(KEY_PROTOCOL)]
    return [(b"x-api-key", name.removeprefix(KEY_PROTOCOL).encode()) for name in offered]


async def _converse(client: _Client) -> None:
    request = client.request
    call = await Call.authenticated(request, counts=True)
    call.check_rest()
    is_old = "realtime=v1" in request.headers.get("openai-beta", "")
    if is_old or OLD_PROTOCOL in request.scope["subprotocols"]:
        raise InvalidRequest("The beta protocol is not served. Use `client.realtime`.")
    check_query(request, "model", *QUERY_FIELDS)
    query = dict(request.query_params)
    opening = Opening.of(call.principal, query.get("model"), query)
    await call.services.feature(VoiceFeature).converse(opening, client)


@router.get("/v1/realtime")
@policy(allows_any_query=True)
async def open_voice_socket(call: CurrentCall) -> Response:
    """A WebSocket. A plain request gets 426."""
    raise CortexError(
        "This route is a WebSocket, which only `cortex serve` has. On a Function app, ask "
        "POST /v1/realtime/client_secrets for a direct connection.",
        status=426,
        code="websocket_required",
    )


async def _persona(
    voice: str = "",
    ai_name: Annotated[str, Query(alias="aiName")] = "",
    user_name: Annotated[str, Query(alias="userName")] = "",
    ai_style: Annotated[str, Query(alias="aiStyle")] = "",
    language: str = "",
) -> dict[str, str]:
    names = {"aiName": ai_name, "userName": user_name}
    return names | {"voice": voice, "aiStyle": ai_style, "language": language}


@router.post("/v1/realtime/client_secrets")
async def create_client_secret(
    call: CurrentCall,
    persona: Annotated[dict[str, str], Depends(_persona)],
    body: Json | None = None,
) -> Response:
    """Get a short-lived secret, with which a client connects straight to the provider.

    The body is OpenAI's, with the model in `session.model`. The client opens `cortex.websocket_url`
    or `cortex.webrtc_url`, with `value` as its bearer token. When the model calls one of
    `cortex.tools`, post the call to `cortex.tools_url`.

    Cortex cannot meter the session, so it refuses a caller with a budget, and an agent with a
    `max_cost`. The client can replace the instructions, and call the tools with any arguments, but
    approval rules still hold. Revoking a key stops its tool calls, and not the conversation.
    """
    call.check_rest()
    voice = call.services.feature(VoiceFeature)
    base_url = public_url(call.request, call.services.config)
    secret = await direct.client_secret(voice, call.principal, body or {}, persona, base_url)
    return JsonResponse(secret, headers={"cache-control": "no-store"})


@router.post("/v1/realtime/sessions/{id}/tool_calls", responses=STILL_AT_WORK)
async def call_voice_tool(call: CurrentCall, id: str, body: Json) -> Response:
    """The body has the provider's `call_id`, `name` and `arguments`.

    After a 200, send `item` to the provider in `conversation.item.create`, and then
    `response.create`. After a 202 the call is at work or waits for `pending`, so post the same body
    again. It is made only once. A `call_id` that was used for another call gets a 409.
    """
    voice = call.services.feature(VoiceFeature)
    view = await direct.call_tool(voice, call.principal, id, body, current_work().deadline)
    return JsonResponse(view, 200 if view["item"] else 202)
