"""The route that describes all the others."""

import asyncio

from starlette.responses import Response

from functions.api.http.openapi import describe
from functions.api.http.responses import JsonResponse
from functions.api.http.routing import CurrentCall, GuardedRouter

router = GuardedRouter("OpenAPI")


@router.get("/openapi.json", name="get_openapi_at_root")  # The Functions worker shadows this one.
@router.get("/v1/openapi.json")
async def get_openapi(call: CurrentCall) -> Response:
    """Get the OpenAPI 3.1 document of every route but the WebSockets.

    It takes a key, as it names the deployment's pathways. `cortex serve` also has it at
    `/openapi.json`. For the model routes it describes only the fields that Cortex reads, so
    OpenAI's and Anthropic's own SDKs suit those better.
    """
    app = call.request.app
    if not app.openapi_schema:
        app.openapi_schema = await asyncio.to_thread(describe, app.routes)
    paths = dict(app.openapi_schema["paths"])
    for other in app.state.routers:
        if other.more_paths:
            paths |= other.more_paths(call)
    servers = [{"url": call.request.scope.get("root_path") or "/"}]
    return JsonResponse(app.openapi_schema | {"paths": paths, "servers": servers})
