"""Schedules."""

from typing import Literal

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.openapi import RawBody
from functions.api.http.policy import policy
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    ListShape,
    ReplyShape,
    deleted,
    list_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.config.schedules import ScheduleConfig
from shared.features.schedules.feature import SchedulesFeature
from shared.llm.conversation import Json

router = GuardedRouter("Schedules")


class ScheduleView(ReplyShape):
    id: str
    object: Literal["schedule"]
    source: Literal["api", "config"]
    """A schedule from the config cannot be changed through the API."""
    name: str
    cron: str
    timezone: str
    input: str
    entity: str | None
    user: str | None
    overlap: str
    missed: str
    enabled: bool
    next_at: float | None
    """Its next occurrence, in Unix time."""
    last_run: str | None
    """The id of the latest run that it started."""
    last_error: str | None
    """Why its latest occurrence could not start a run."""


class ScheduleList(ListShape):
    data: list[ScheduleView]


@router.post(
    "/v1/schedules",
    status_code=201,
    response_model=ScheduleView,
    openapi_extra=RawBody(ScheduleConfig),
)
async def create_schedule(call: CurrentCall) -> Response:
    """Add a schedule, with an operator's or a service's key.

    Its runs have the rights and budget of that key. They stop if it is revoked, unless it has been
    replaced.
    """
    schedule = await _schedules(call).create(call.principal, await call.json())
    return JsonResponse(await _schedules(call).view(schedule), 201)


@router.get("/v1/schedules", response_model=ScheduleList)
async def list_schedules(call: CurrentCall) -> Response:
    """List the schedules, with those of the config."""
    schedules = await _schedules(call).all(call.principal)
    return list_of([await _schedules(call).view(schedule) for schedule in schedules])


@router.get("/v1/schedules/{id}", response_model=ScheduleView)
async def get_schedule(call: CurrentCall, id: str) -> Response:
    """Show a schedule, with its next occurrence and its latest run."""
    schedule = await _schedules(call).get(call.principal, id)
    return JsonResponse(await _schedules(call).view(schedule))


@router.patch("/v1/schedules/{id}", response_model=ScheduleView)
@policy(body_names_user=False)
async def update_schedule(call: CurrentCall, id: str, body: Json) -> Response:
    """Change the fields that the body has. If you change more than the timing or `enabled`, its
    runs use your key from then on.
    """
    schedule = await _schedules(call).update(call.principal, id, body)
    return JsonResponse(await _schedules(call).view(schedule))


@router.delete("/v1/schedules/{id}", response_model=Deleted)
async def delete_schedule(call: CurrentCall, id: str) -> Response:
    """Delete a schedule. The runs that it started stay."""
    await _schedules(call).delete(call.principal, id)
    return deleted("schedule", id)


def _schedules(call: Call) -> SchedulesFeature:
    return call.services.feature(SchedulesFeature)
