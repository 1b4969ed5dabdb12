"""Whether this instance has started, and whether it can reach its stores."""

from starlette.responses import PlainTextResponse, Response

from functions.api.http.policy import Policy
from functions.api.http.responses import JsonResponse
from functions.api.http.routing import CurrentCall, GuardedRouter

router = GuardedRouter("Health", Policy(is_public=True, allows_any_query=True))


@router.get("/health")
async def get_health(call: CurrentCall) -> Response:
    """Whether this instance has started. If its config is wrong, it answers 503."""
    return JsonResponse({"status": "ok"})


@router.get("/healthcheck", response_class=PlainTextResponse)
async def get_health_as_text(call: CurrentCall) -> Response:
    """The same as `/health`, in plain text."""
    return PlainTextResponse("OK")


@router.get("/readyz")
async def get_readiness(call: CurrentCall) -> Response:
    """Answers 503 unless both documents and blobs can be written. The log has the cause."""
    troubles = await call.services.readiness.get(None)
    checks = {name: "unavailable" if trouble else "ok" for name, trouble in troubles.items()}
    is_ready = not any(troubles.values())
    return JsonResponse({"ready": is_ready, "checks": checks}, 200 if is_ready else 503)
