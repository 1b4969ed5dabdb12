"""The `graphql-transport-ws` protocol."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

import orjson
from starlette.requests import Request
from starlette.websockets import WebSocket, WebSocketDisconnect

from functions.api.graphql.dialect import graphql_error
from functions.api.graphql.operations import Operation, Rejected
from functions.api.http.access import authenticate, request_for
from functions.api.http.call import Call
from functions.api.http.recheck import Recheck
from shared.core.errors import CortexError
from shared.core.json_input import read_message
from shared.core.telemetry.context import Work, doing
from shared.llm.conversation import Json
from shared.services import Services

PROTOCOL = "graphql-transport-ws"
KEY_HEADERS = ("cortex-api-key", "authorization", "x-api-key", "x-cortex-user")
INIT_SECONDS = 10
MAX_OPERATIONS = 100
"""Limit: Operations at once on one WebSocket. Another gets an error."""


class _Close(Exception):
    def __init__(self, code: int, reason: str) -> None:
        self.code = code
        self.reason = reason


class GraphqlConnection:
    def __init__(self, socket: WebSocket, services: Services) -> None:
        self._socket = socket
        self._services = services
        self._request: Request | None = None  # Set once the key has been accepted.
        self._operations: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        is_offered = PROTOCOL in self._socket.scope["subprotocols"]
        await self._socket.accept(PROTOCOL if is_offered else None)
        try:
            if not is_offered:
                raise _Close(4406, f"Use the subprotocol {PROTOCOL}.")
            try:
                async with asyncio.timeout(INIT_SECONDS):
                    while not self._request:
                        await self._handle(await self._receive())
            except TimeoutError:
                raise _Close(4408, "Connection initialisation timeout") from None
            while True:
                await self._handle(await self._receive())
        except _Close as close:
            with suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.close(
                    close.code, close.reason.encode()[:120].decode(errors="ignore")
                )
        except WebSocketDisconnect:
            pass
        finally:
            tasks = list(self._operations.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _receive(self) -> Any:
        frame = await self._socket.receive()
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        try:
            return await read_message(frame.get("text") or frame.get("bytes") or "", "message")
        except orjson.JSONDecodeError:
            raise _Close(4400, "A message should be JSON.") from None
        except CortexError as error:
            raise _Close(4400, error.message) from None

    async def _handle(self, message: Any) -> None:
        match message:
            case {"type": "connection_init"}:
                if self._request:
                    raise _Close(4429, "Too many initialisation requests")
                await self._initialise(message.get("payload"))
            case {"type": "ping"}:
                await self._send({"type": "pong"})
            case {"type": "pong"}:
                pass
            case {"type": "subscribe", "id": str(name), "payload": payload}:
                if not self._request:
                    raise _Close(4401, "Unauthorized")
                if name in self._operations:
                    raise _Close(4409, f"Subscriber for {name} already exists")
                with doing(Work()):  # The task keeps it: each operation is like a request.
                    operation = self._operate(self._request, name, payload)
                    self._operations[name] = asyncio.create_task(operation)
            case {"type": "complete", "id": str(name)}:
                if task := self._operations.pop(name, None):
                    task.cancel()
            case _:
                raise _Close(4400, f"This is not a message of {PROTOCOL}.")

    async def _initialise(self, payload: Any) -> None:
        """A browser cannot set a socket's headers, so the key may come in this message."""
        given = payload if isinstance(payload, dict) else {}
        given |= given["headers"] if isinstance(given.get("headers"), dict) else {}
        named = [
            (n.lower().encode(), str(v).encode())
            for n, v in given.items()
            if n.lower() in KEY_HEADERS
        ]
        request = request_for(self._socket, [*named, *self._socket.headers.raw])
        try:
            await authenticate(request, self._services, counts=False)
        except CortexError as error:
            raise _Close(4403 if error.status < 500 else 1013, error.message) from None
        self._request = request
        await self._send({"type": "connection_ack"})

    async def _operate(self, request: Request, name: str, payload: Any) -> None:
        ending: Json = {"type": "complete"}
        try:
            if len(self._operations) > MAX_OPERATIONS:
                raise CortexError(
                    f"A connection takes {MAX_OPERATIONS} operations at once.", status=429
                )
            # Again each time: the key may have been revoked, and has a rate.
            call = await Call.authenticated(request, counts=True, may_stop=True)
            recheck = Recheck(request, self._services, call.principal)
            operation = await Operation.read(call, payload)
            async with aclosing(operation.results()) as results:
                async for result in results:
                    await recheck()
                    await self._send({"type": "next", "id": name, "payload": result})
        except Rejected as rejection:
            ending = {"type": "error", "payload": rejection.errors}
        except CortexError as error:
            ending = {"type": "error", "payload": [graphql_error(error)]}
        self._operations.pop(name, None)
        await self._send(ending | {"id": name})

    async def _send(self, message: Json) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The reading side sees it has closed.
            await self._socket.send_text(orjson.dumps(message).decode())
