"""Ants."""

from typing import Literal

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.parameters import (
    OPERATORS_ONLY,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
    ListShape,
    ReplyShape,
    list_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.features.ants.feature import AntsFeature, NewAnt, view_of

router = GuardedRouter("Ants", dependencies=[OPERATORS_ONLY])


class AntView(ReplyShape):
    name: str
    capability: str
    description: str
    source: Literal["manual", "gap", "forged"]
    """`gap` if `auto_hatch_on_gap` made it, and `forged` for a tool server that a model wrote."""
    status: Literal["running", "stopped"]
    created_at: float
    user: str | None = None
    """Whose forged server it is."""
    session: str | None = None
    """The run that forged it."""
    error: str | None = None


class AntStatus(AntView):
    runs: list[str]
    """The ids of its unfinished runs."""
    tools: list[str] | None = None
    model: str | None = None


class AntList(ListShape):
    data: list[AntView]


@router.post("/v1/ants", status_code=201, response_model=AntView)
async def create_ant(call: CurrentCall, body: NewAnt) -> Response:
    """Add a specialist agent, or define a stopped one anew. These routes are for operators.

    It is stored as an agent, so `PATCH /v1/entities/{id}` changes its instructions.
    """
    ant = await _ants(call).hatch(call.principal, dict(body))
    return JsonResponse(view_of(ant), 201)


@router.get("/v1/ants", response_model=AntList)
async def list_ants(call: CurrentCall) -> Response:
    """List the specialists and the forged tool servers."""
    return list_of(await _ants(call).all(call.principal))


@router.get("/v1/ants/{id}", response_model=AntStatus)
async def get_ant(call: CurrentCall, id: str) -> Response:
    """Show one, with its tools, its model and its unfinished runs."""
    return JsonResponse(await _ants(call).status(call.principal, id))


@router.post("/v1/ants/{id}/stop", response_model=AntView)
@policy(only_stops=True)
async def stop_ant(call: CurrentCall, id: str) -> Response:
    """Stop offering it, and cancel its runs."""
    return JsonResponse(view_of(await _ants(call).stop(call.principal, id)))


def _ants(call: Call) -> AntsFeature:
    return call.services.feature(AntsFeature)
