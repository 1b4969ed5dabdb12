"""Running a past run again with no effects, and saving it as a case or a test."""

from typing import Annotated

from pydantic import Field, PositiveInt, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.openapi import replies_with
from functions.api.http.responses import JsonResponse, as_attachment
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import RunView
from functions.api.v1.runs import NamedRun, NonEmpty
from shared.core.validation import CLOSED
from shared.features.evaluation.cases import Case, case_from_run
from shared.features.evaluation.feature import EvaluationFeature
from shared.features.evaluation.pytest_case import pytest_source
from shared.features.evaluation.replays import AgentChange
from shared.runs.views import run_view

router = GuardedRouter("Evaluation")
ModelStep = Annotated[str, Field(pattern=r"^main/[1-9]\d{0,5}$")]


@with_config(CLOSED)
class NewReplay(TypedDict, total=False):
    instructions: NonEmpty | None
    """Other instructions to try."""
    model: NonEmpty | None
    """Another model to try."""
    from_step: PositiveInt | ModelStep | None
    """The model's answers before this one are kept. It is a number, or a step's name."""
    live_reads: bool
    """Whether a read that has no recording is really made, unless it needs an approval, a workspace
    or a browser.
    """


@router.post("/v1/runs/{run}/replay", status_code=202, response_model=RunView)
async def replay_run(call: CurrentCall, log: NamedRun, body: NewReplay | None = None) -> Response:
    """Run a past run's request again with no effects, on its agent as that is now.

    The replay has its source's thread history and memories. It sends no write, asks for no
    approval, starts no other agent and fires no webhook. The agent's instruction functions,
    approval functions and validators do run, so they should have no effects.

    The caller's key pays, and only that key and operators see the replay. It is deleted with its
    source. Runs of planned agents, thread chats and pathways cannot be replayed.
    """
    call.principal.check_backend("replay")
    body = body or {}
    change = AgentChange(
        instructions=body.get("instructions"),
        model=body.get("model"),
        live_reads=body.get("live_reads", False),
    )
    from_step = int(str(body.get("from_step") or 1).removeprefix("main/"))
    replays = call.services.feature(EvaluationFeature).replays
    replay = await replays.start(call.principal, log, change, from_step)
    return JsonResponse(run_view(replay), 202, {"location": f"/v1/runs/{replay.ref.id}"})


@router.get("/v1/runs/{run}/case", response_model=Case)
async def get_run_as_case(call: CurrentCall, log: NamedRun) -> Response:
    """Get a run as one of an evaluation's `cases`, which needs the run no more."""
    call.principal.check_backend("case")
    return JsonResponse(await case_from_run(call.services.agents, log))


@router.get("/v1/runs/{run}/pytest", **replies_with("text/x-python"))
async def get_run_as_test(call: CurrentCall, log: NamedRun) -> Response:
    """Get a run as the source of a pytest case, which plays its recorded answers with no model."""
    call.principal.check_backend("pytest")
    source = await pytest_source(call.services, log)
    headers = as_attachment(f"test_{log.ref.id}.py")
    return Response(source, headers=headers, media_type="text/x-python")
