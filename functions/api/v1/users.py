"""Exporting and erasing all that is stored about a user."""

import asyncio

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.responses import Response, StreamingResponse

from functions.api.http.openapi import ANY_BYTES, replies_with
from functions.api.http.parameters import (
    TenantName,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
    as_attachment,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import ErasureView
from shared.core.telemetry.context import current_work
from shared.users.service import tenant_to_erase, tenant_to_export

WAIT_SECONDS = 30
"""Limit: Seconds that a request waits for an erasure. It then gets 202, and the erasure goes on.
Clients and proxies give up on a silent request not long after.
"""


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # `path` would drop a final line break, and so name another user.


register_url_convertor("text", _AnyText())
router = GuardedRouter("Users")


@router.delete(
    "/v1/users/{user:text}",
    response_model=ErasureView,
    responses={202: {"model": ErasureView, "description": "The erasure goes on."}},
)
@policy(always_counts=True)  # On SQLite, each one rewrites the database.
async def erase_user(call: CurrentCall, user: str, tenant: TenantName = None) -> Response:
    """Remove all of a user's data for good, and end their keys and tokens.

    It takes an operator's key, or a service's without `models`. Percent-encode the user's name. A
    request or a run of that user that is under way ends with 410 and the code `user_erased`. Once
    the erasure has ended, the name can be used afresh. If it has not ended within 30 seconds, the
    reply is 202, and it goes on.
    """
    tenant = tenant_to_erase(call.principal, user, tenant)
    seconds = float(WAIT_SECONDS)
    if deadline := current_work().deadline:
        seconds = min(seconds, deadline - asyncio.get_running_loop().time())
    erasure = await call.services.users.eraser.erase(tenant, user, seconds)
    return JsonResponse(erasure, 200 if erasure["status"] == "erased" else 202)


@router.get("/v1/users/{user:text}/erasure", response_model=ErasureView)
async def get_erasure(call: CurrentCall, user: str, tenant: TenantName = None) -> Response:
    """Whether an erasure has ended, or else what holds it up."""
    tenant = tenant_to_erase(call.principal, user, tenant)
    return JsonResponse(await call.services.users.eraser.status(tenant, user))


@router.get("/v1/users/{user:text}/export", **replies_with(ANY_BYTES))
@policy(always_counts=True)
async def export_user(call: CurrentCall, user: str, tenant: TenantName = None) -> Response:
    """All of a user's data as a zip file, which is written as it is sent.

    It holds their runs, threads, stored responses, history, memory, knowledge, files, workspaces,
    caches, schedules, request log, usage and budget. It names their accounts and keys, but holds no
    key, hash, token or cookie. Whoever may erase the user may export them, and so may the user's
    own key.
    """
    tenant = tenant_to_export(call.principal, user, tenant)
    headers = as_attachment("user-data.zip") | {"cache-control": "no-store"}
    archive = call.services.users.export(tenant, user)
    return StreamingResponse(archive, headers=headers, media_type="application/zip")
