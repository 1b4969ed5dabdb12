"""The web console's files. They hold no data, so they need no key."""

import asyncio
from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.responses import Response

from functions.api.http.openapi import replies_with
from functions.api.http.parameters import (
    NEEDS_CONSOLE,
)
from functions.api.http.policy import Policy
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.core.errors import NotFound

router = GuardedRouter(
    "Console",
    Policy(is_public=True, allows_any_query=True),
    dependencies=[NEEDS_CONSOLE],
)
FOLDER = Path(__file__).parent.parent / "console"
# Not from `mimetypes`, which on Windows may call a script plain text.
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
CONTENT_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "font-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "content-security-policy": "; ".join(CONTENT_POLICY),
    "cache-control": "no-cache",  # Checked each time, so an upgrade never mixes old and new.
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


@cache
def _files() -> dict[str, Path]:
    """A request picks from these by name, so it can reach no other file."""
    paths = (path for path in FOLDER.rglob("*") if path.suffix in TYPES)
    return {path.relative_to(FOLDER).as_posix(): path for path in paths}


@router.get("/", **replies_with("text/html"))
async def get_console(call: CurrentCall) -> Response:
    """The console's page. It loads nothing from any other server."""
    return await get_console_file(call, "index.html")


@router.get("/console/{name:path}", **replies_with(*TYPES.values()))
async def get_console_file(call: CurrentCall, name: str) -> Response:
    """One of the console's scripts, styles, fonts or icons."""
    path = _files().get(name)
    if not path:
        raise NotFound("The console has no such file.", code="no_route")
    body = await asyncio.to_thread(path.read_bytes)
    headers = HEADERS | {"etag": f'"{sha256(body).hexdigest()[:32]}"'}
    if headers["etag"] in call.request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type=TYPES[path.suffix])
