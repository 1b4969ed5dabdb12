"""Sets of runs, to evaluate against. A set exists while it has a run."""

from typing import Literal

from pydantic import with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    ListShape,
    ReplyShape,
    deleted,
    list_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.runs import NamedRun
from shared.core.validation import CLOSED
from shared.features.evaluation.checks import Checks
from shared.features.evaluation.feature import EvaluationFeature
from shared.features.evaluation.run_sets import RunSets, SavedRun
from shared.llm.conversation import Json
from shared.runs.log import RunRef

router = GuardedRouter("Evaluation")


@with_config(CLOSED)
class NewSetMember(TypedDict, total=False):
    checks: Checks


class RunSetView(ReplyShape):
    id: str
    object: Literal["run_set"]
    runs: int


class RunSetList(ListShape):
    data: list[RunSetView]


class SetMemberView(ReplyShape):
    run: str
    entity: str
    user: str | None
    ended_at: float
    checks: Json


class SetMemberList(ListShape):
    data: list[SetMemberView]


@router.get("/v1/run-sets", response_model=RunSetList)
async def list_run_sets(call: CurrentCall) -> Response:
    """List the sets of runs. A set exists while it has a run."""
    sizes = sorted((await _sets(call).sizes(call.principal)).items())
    return list_of([{"id": name, "object": "run_set", "runs": size} for name, size in sizes])


@router.get("/v1/run-sets/{name}/runs", response_model=SetMemberList)
async def list_runs_in_set(call: CurrentCall, name: str) -> Response:
    """List the runs of a set."""
    members = await _sets(call).members(call.principal, name)
    return list_of([_member_view(saved, name) for saved in members])


@router.put("/v1/run-sets/{name}/runs/{run}", response_model=SetMemberView)
async def add_run_to_set(
    call: CurrentCall, name: str, log: NamedRun, body: NewSetMember | None = None
) -> Response:
    """Add a run to a set, so that it no longer expires. `checks` hold for this run alone."""
    saved = await _sets(call).add(name, log, (body or {}).get("checks", {}))
    return JsonResponse(_member_view(saved, name))


@router.delete("/v1/run-sets/{name}/runs/{run}", response_model=Deleted)
async def remove_run_from_set(call: CurrentCall, name: str, log: NamedRun) -> Response:
    """Take a run out of a set."""
    await _sets(call).remove(name, log.ref)
    return deleted("run_set.run", log.ref.id)


@router.delete("/v1/run-sets/{name}", response_model=Deleted)
async def delete_run_set(call: CurrentCall, name: str) -> Response:
    """Delete a set. Its runs stay until they expire."""
    sets = _sets(call)
    for saved in await sets.members(call.principal, name):
        await sets.remove(name, RunRef(call.principal.tenant, saved.run))
    return deleted("run_set", name)


def _sets(call: Call) -> RunSets:
    call.principal.check_backend("run-sets")
    return call.services.feature(EvaluationFeature).sets


def _member_view(saved: SavedRun, name: str) -> Json:
    about = {"run": saved.run, "entity": saved.summary["entity"], "user": saved.user}
    return about | {"ended_at": saved.ended_at, "checks": saved.sets[name]}
