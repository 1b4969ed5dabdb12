"""Each request's id, span and line in the log.

The id is the caller's own `x-request-id`, if that is 8 to 100 letters, digits or `_.:-`.
"""

import logging
import re
import time
from collections.abc import Awaitable, Callable
from secrets import token_hex

from starlette.requests import Request
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from functions.api.http.errors import error_response
from functions.api.http.logged import end_logging
from shared.core.errors import CortexError
from shared.core.telemetry.context import Work, doing
from shared.core.telemetry.spans import Position, Span, is_recording, recording
from shared.services import Services

logger = logging.getLogger("cortex.requests")
REQUEST_ID = re.compile(rb"[\w.:-]{8,100}")
TRACEPARENT = re.compile(rb"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
PROBES = ("/health", "/healthcheck", "/readyz", "/metrics")


class Observed:
    """Outermost, so it also answers for a fault, and for an instance that cannot start."""

    def __init__(
        self, app: ASGIApp, services: Callable[[], Awaitable[Services]], routes: list[BaseRoute]
    ) -> None:
        self._routes = routes
        self._app = app
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        status = 0
        given = REQUEST_ID.fullmatch(headers.get(b"x-request-id", b""))
        name = given[0] if given else b"req_" + token_hex(16).encode()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", name)]
            await send(message)

        method = scope["method"] if scope["method"] in METHODS else "_OTHER"
        span = Span(method, "http.server.request.duration", {"url.scheme": scope["scheme"]})
        span.kind = "SERVER"
        with doing(Work(name.decode())) as work:
            try:
                config = (await self._services()).config
            except CortexError as error:
                scope["route"] = self._route_for(scope)  # It says how the error is written.
                response = await error_response(Request(scope), error)
                return await response(scope, receive, send_with_id)
            if is_recording() and (sent := TRACEPARENT.fullmatch(headers.get(b"traceparent", b""))):
                span.parent = Position(sent[1].decode(), sent[2].decode())
            with recording(span):
                try:
                    await self._app(scope, receive, send_with_id)
                except Exception as fault:
                    if status:
                        raise
                    logger.exception("A request met a fault in Cortex.")
                    response = await error_response(Request(scope), fault)
                    await response(scope, receive, send_with_id)
                finally:
                    scope.pop("recheck", None)  # It refers to the scope, which would then linger.
                    route = scope.get("route")
                    path = route.path if isinstance(route, Route) else None
                    end_logging(scope, work, status)
                    _describe(span, path, status, config.log_format == "json")

    def _route_for(self, scope: Scope) -> BaseRoute | None:
        return next((r for r in self._routes if r.matches(scope)[0] is not Match.NONE), None)


def _describe(span: Span, route: str | None, status: int, is_for_programs: bool) -> None:
    """By its route, as a path or a query may hold a name or a key."""
    method = span.name
    span.name = f"{method} {route}" if route else method
    span.labels |= {"http.request.method": method, "http.route": route}
    span.labels["http.response.status_code"] = status
    if status >= 500:
        span.fail(str(status))
    level = logging.INFO if is_for_programs and route not in PROBES else logging.DEBUG
    if logger.isEnabledFor(level):
        seconds = round(time.time() - span.started, 3)
        fields = {"method": method, "route": route, "status": status, "seconds": seconds}
        logger.log(level, "%s: %d in %g s", span.name, status, seconds, extra={"fields": fields})
