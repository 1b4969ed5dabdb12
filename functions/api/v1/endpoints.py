"""The health and speed of each model's endpoints, as this instance has found them."""

import time
from typing import Literal

from starlette.responses import Response

from functions.api.http.responses import ListShape, ReplyShape, list_of
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.accounts.prices import Price
from shared.llm.conversation import Json
from shared.llm.routing.endpoint import Endpoint

router = GuardedRouter("Models")
Status = Literal["no_key", "unhealthy", "unanswered", "healthy", "idle"]
# An endpoint that has been answering is taken to hang after the longer of these.
PATIENT_SECONDS = 10
PATIENT_LATENCIES = 3


class EndpointError(ReplyShape):
    code: str
    message: str | None
    at: float


class TokenPrice(ReplyShape):
    """Dollars for a million tokens of a short prompt."""

    input: float
    output: float


class EndpointView(ReplyShape):
    model: str
    endpoint: str
    status: Status
    """`unanswered` means that calls wait for it, or gave up, and it has answered none since."""
    calls: int | None
    """Those begun in the last five minutes."""
    errors: int | None
    """Of those calls, the ones that failed through no fault of the caller's."""
    waiting: int | None
    """Calls that have yet to get their first token."""
    silent_seconds: float | None
    """The longest that a call has gone unanswered since the last answer."""
    problem: str | None
    """What the operator must mend, such as a missing key or an empty account."""
    last_error: EndpointError | None
    latency_seconds: float | None
    """To the first token, as the mean of the last ten calls."""
    ping_seconds: float | None
    """A group member's last ping, with `sample_latency`."""
    has_price: bool
    price: TokenPrice | None
    """Null if the model has no price, or is not priced by tokens."""


class EndpointList(ListShape):
    data: list[EndpointView]


@router.get("/v1/endpoints", response_model=EndpointList)
async def list_endpoints(call: CurrentCall) -> Response:
    """List each model's endpoints, with their health as this instance has found it.

    All tenants share the endpoints, so only an operator of `default` sees counts, problems, the
    words of errors, and the models that callers named as `provider/model`.

    When a `problem` leaves no endpoint to answer, a call gets a 502 with one of these codes:
    `provider_credentials`, `provider_billing`, `provider_access` or `provider_not_found`.
    """
    caller = call.principal
    models = call.services.router
    prices = call.services.accounts.prices
    caller.managing(None)
    samples = await models.sampler.samples()
    data = [
        _view(endpoint, caller.is_root)
        | _price_view(await prices.of.get(endpoint))
        | {"ping_seconds": samples.get(model.key, (0, None))[1]}
        for model in models.directory.models(with_unlisted=caller.is_root)
        if caller.may_use(model.key, model.config.public_name)
        for endpoint in model.endpoints
    ]
    return list_of(data)


def _view(endpoint: Endpoint, is_root: bool) -> Json:
    now = time.monotonic()
    activity = endpoint.activity
    calls, errors = activity.counts.totals(now)
    silence = activity.silent_seconds(now)
    error = activity.last_error
    private = {
        "calls": calls,
        "errors": errors,
        "waiting": len(activity.waiting),
        "problem": endpoint.missing_key or endpoint.problem,
    }
    return {
        "model": endpoint.shown_model,
        "endpoint": endpoint.name,
        "status": _status(endpoint, now),
        **(private if is_root else dict.fromkeys(private)),
        "silent_seconds": silence and round(silence, 1),
        "last_error": error
        and {"code": error.code, "message": error.message if is_root else None, "at": error.at},
        "latency_seconds": endpoint.latency or None,
    }


def _status(endpoint: Endpoint, now: float) -> Status:
    if endpoint.missing_key:
        return "no_key"
    if not endpoint.is_healthy(now):
        return "unhealthy"
    activity = endpoint.activity
    silence = activity.silent_seconds(now)
    patience = max(PATIENT_SECONDS, PATIENT_LATENCIES * endpoint.latency)
    if silence is not None and (silence > patience or not activity.has_answered(now)):
        return "unanswered"
    calls, _ = activity.counts.totals(now)
    return "healthy" if calls or activity.has_answered(now) else "idle"


def _price_view(price: Price | None) -> Json:
    if not price:
        return {"has_price": False, "price": None}
    is_by_units = not price.counts_tokens and (price.item or price.second or price.character)
    rates = {"input": price.input[0][1], "output": price.output[0][1]}
    return {"has_price": True, "price": None if is_by_units else rates}
