"""Every failure leaves as JSON in the caller's protocol."""

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from functions.api.access import KEY_HINT
from functions.api.responses import JsonResponse
from shared.errors import CortexError, Unauthorized
from shared.llm.codecs.chat import write_answer as openai
from shared.llm.codecs.messages import write_answer as anthropic


def handle_errors(app: FastAPI) -> None:
    for kind in (CortexError, HTTPException, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, raised: Exception) -> Response:
    if isinstance(raised, CortexError):
        error = raised
    elif isinstance(raised, HTTPException):
        error = CortexError(
            f"{raised.detail}: {request.method} {request.url.path}",
            code="no_route",
            status=raised.status_code,
        )
        error.headers |= raised.headers or {}
    else:
        error = CortexError("The request met a fault in Cortex. The server's log has the cause.")
    headers = error.headers | getattr(request.state, "reply_headers", {})
    is_anthropic = "/v1/messages" in request.url.path or "anthropic-version" in request.headers
    write_error = anthropic.write_error if is_anthropic else openai.write_error
    if isinstance(error, Unauthorized):
        headers |= {"www-authenticate": "Cortex-Api-Key", "x-cortex-api-key-info": KEY_HINT}
    return JsonResponse(write_error(error), error.status, headers)
