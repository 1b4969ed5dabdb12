"""Finding the user that a request names, in any of the ways that clients spell it.

Two names that disagree are a 400. A user's key or a token is always its own user, and naming
another is a 403.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from starlette.requests import HTTPConnection

from shared.core.principal import Principal
from shared.core.telemetry.context import note_user

HEADER = "x-cortex-user"
FIELDS = ("user", "userId", "user_id", "safety_identifier")
# Claude Code fills `metadata.user_id` with the id of its own session, which names nobody.
SESSION_TAG = re.compile(r'^user_[0-9a-f]{64}_account_.*_session_|^\{.*"session_id"')


def for_named_user(
    principal: Principal,
    request: HTTPConnection | None = None,
    body: Mapping[str, Any] | None = None,
    own_fields: Collection[str] = (),
) -> Principal:
    """Raises if two names disagree. `own_fields` of the body mean something else on its route."""
    for user in _named(request, body or {}, own_fields):
        principal = principal.acting_for(user)
    note_user(principal.user)
    return principal


def _named(
    request: HTTPConnection | None, body: Mapping[str, Any], own_fields: Collection[str]
) -> Iterator[object]:
    if request:
        for value in request.headers.getlist(HEADER):
            yield value.encode("latin-1").decode(errors="replace")
    if request and request.scope["query_string"]:
        for name in FIELDS:
            yield from request.query_params.getlist(name)
    for name in FIELDS:
        if name in body and name not in own_fields:
            yield body[name]
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and "metadata" not in own_fields:
        user = metadata.get("user_id")
        if not (isinstance(user, str) and SESSION_TAG.search(user[:1000])):
            yield user
