"""Every failure leaves as JSON in the caller's protocol."""

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from functions.api.responses import JsonResponse
from shared.errors import CortexError
from shared.llm.codecs.chat.write_answer import write_error


def handle_errors(app: FastAPI) -> None:
    for kind in (CortexError, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, raised: Exception) -> Response:
    if isinstance(raised, CortexError):
        error = raised
    elif isinstance(raised, HTTPException):
        error = CortexError(
            f"{raised.detail}: {request.method} {request.url.path}", code="no_route"
        )
        error.status = raised.status_code
        error.headers |= raised.headers or {}
    else:
        error = CortexError("The request met a fault in Cortex. The server's log has the cause.")
    headers = error.headers | getattr(request.state, "reply_headers", {})
    return JsonResponse(write_error(error), error.status, headers)
