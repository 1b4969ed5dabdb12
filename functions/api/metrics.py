"""This instance's metrics, for Prometheus."""

from starlette.responses import PlainTextResponse, Response

from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.telemetry.start import prometheus_text
from shared.core.errors import Forbidden, NotFound

router = GuardedRouter("Health")
TEXT_FORMAT = "text/plain; version=0.0.4"


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(call: CurrentCall) -> Response:
    """This instance's metrics, for Prometheus. It takes the key of the server's operator.

    The histograms of seconds are `http.server.request.duration`, `cortex.run.duration`,
    `cortex.activity.duration`, `cortex.tool.duration`, `gen_ai.client.operation.duration` and
    `gen_ai.client.operation.time_to_first_chunk`. `gen_ai.client.token.usage` counts tokens.
    Prometheus writes their dots as underscores.
    """
    if not call.principal.is_root:
        raise Forbidden(
            "Metrics count every tenant's work, so they take the server operator's key."
        )
    config = call.services.config.telemetry
    if config.disabled:
        raise NotFound("Telemetry is switched off (telemetry.disabled).", code="no_route")
    return Response(await prometheus_text(config), media_type=TEXT_FORMAT)
