"""Responses on a WebSocket: one `response.create` at a time, each answered by a stream's events."""

import asyncio
import logging
from contextlib import suppress

import orjson
from starlette.requests import Request
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from functions.api.http.access import request_for
from functions.api.http.call import Call
from functions.api.models.file_parts import body_with_files
from functions.api.models.responses.approvals import check_rate_unless_denial
from functions.api.models.responses.reading import Exchange
from functions.api.models.responses.turn import ResponseTurn
from shared.core.errors import CortexError, InvalidRequest
from shared.core.sse import SseReader
from shared.core.telemetry.context import Work, doing
from shared.llm.codecs.chat.write_answer import write_error
from shared.llm.conversation import Json, Usage
from shared.llm.events import Finished

logger = logging.getLogger("cortex.api")
# These are about one request. On a handshake they would make every turn a repeat of the first.
OF_ONE_REQUEST = (b"idempotency-key", b"x-stainless-retry-count", b"content-type")
OWN_FIELDS = ("type", "generate", "stream_options")
MAX_WAITING = 8
"""Limit: Requests that wait for their turn on a Responses WebSocket. Another gets a 429."""
REFUSED = 1008


class ResponsesConnection:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue(MAX_WAITING)
        self._closed = asyncio.Event()
        self._held: Exchange | None = None  # The latest, which need not have been stored.
        self._holder: str | None = None

    async def serve(self) -> None:
        await self._socket.accept()
        try:
            with doing(Work()):
                call = await Call.authenticated(self._request(None), counts=False)
                call.check_rest()
        except CortexError as error:
            await self._send_error(error)
            with suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.close(REFUSED, error.code[:30])
            return
        answering = asyncio.create_task(self._answer_each())
        try:
            await self._read_each()
        finally:
            self._closed.set()
            answering.cancel()
            await asyncio.gather(answering, return_exceptions=True)

    async def _read_each(self) -> None:
        while (frame := await self._socket.receive())["type"] != "websocket.disconnect":
            if self._waiting.full():
                message = f"A connection takes {MAX_WAITING} requests ahead of their turn."
                await self._send_error(CortexError(message, status=429, code="too_many_requests"))
            else:
                self._waiting.put_nowait(frame.get("bytes") or (frame.get("text") or "").encode())

    async def _answer_each(self) -> None:
        while True:
            message = await self._waiting.get()
            try:
                with doing(Work()):  # Each is like a request.
                    await self._answer(message)
            except CortexError as error:
                await self._send_error(error)
            except Exception:
                logger.exception("A response on a WebSocket met a fault in Cortex.")
                await self._send_error(CortexError("The response met a fault in Cortex."))

    async def _answer(self, message: bytes) -> None:
        # Again each time: the key may have been revoked, and has a rate.
        call = await Call.authenticated(self._request(message), counts=True, may_stop=True)
        await check_rate_unless_denial(call)
        await call.find_user_in_body()
        event = await body_with_files(call)
        if event.get("type") != "response.create":
            raise InvalidRequest("type: should be 'response.create'", field="type")
        if event.get("stream_id") is not None:
            why = "stream_id: is not supported. Open a connection for each conversation."
            raise InvalidRequest(why, field="stream_id")
        if event.get("background"):
            raise InvalidRequest("background: is only for POST /v1/responses", field="background")
        body = {name: value for name, value in event.items() if name not in OWN_FIELDS}
        held = self._take_held(call, body)
        turn = await ResponseTurn.read(call, body | {"stream": True}, held)
        if event.get("generate") is False:  # Codex sends its tools and instructions ahead.
            call.check_rate()
            await self._send_events(turn.writer.stream([Finished("stop", Usage())]))
        else:
            stream = await turn.answer()
            await stream(call.request.scope, call.request.receive, self._pass_on)
        if turn.writer.response["status"] in ("completed", "incomplete"):
            self._held = (turn.items, turn.writer.response)
            self._holder = call.principal.owner

    def _take_held(self, call: Call, body: Json) -> Exchange | None:
        """A turn that goes on from it uses it up, even by failing. It is only its owner's."""
        held = self._held
        if not (held and held[1]["id"] == body.get("previous_response_id")):
            return None
        if self._holder != call.principal.owner:
            return None
        self._held = None
        return held

    def _request(self, body: bytes | None) -> Request:
        """The handshake, as a request with this body, whose caller goes when the socket closes."""
        unread = [] if body is None else [body]

        async def receive() -> Message:
            if unread:
                return {"type": "http.request", "body": unread.pop()}
            await self._closed.wait()
            return {"type": "http.disconnect"}

        headers = [pair for pair in self._socket.headers.raw if pair[0] not in OF_ONE_REQUEST]
        return Request(request_for(self._socket, headers).scope, receive)

    async def _pass_on(self, message: Message) -> None:
        await self._send_events(message.get("body", b""))

    async def _send_events(self, stream: bytes) -> None:
        for event in SseReader().feed(stream):
            await self._send(event)

    async def _send_error(self, error: CortexError) -> None:
        await self._send(
            orjson.dumps({"type": "error", "status": error.status} | write_error(error))
        )

    async def _send(self, event: bytes) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The reading side sees it has closed.
            await self._socket.send_text(event.decode())
