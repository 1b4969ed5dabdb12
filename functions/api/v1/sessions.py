"""A planned agent's history, and the files of its runs."""

from typing import Annotated

from fastapi import Depends
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.downloads import download
from functions.api.http.openapi import ANY_BYTES, replies_with
from functions.api.http.parameters import (
    USUAL_PAGE,
    PageSize,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    PageShape,
    ReplyShape,
    as_attachment,
    deleted,
    page_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.runs import NamedRun
from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.features.planning.feature import PlanningFeature
from shared.features.planning.history import History
from shared.runs.log import RunLog
from shared.runs.views import files_of
from shared.services import Services

router = GuardedRouter("Sessions")


class SessionTaskView(ReplyShape):
    task: str
    name: str
    status: str
    output: str | None
    error: str | None


class SessionView(ReplyShape):
    session_id: str
    user: str | None
    status: str
    request: str
    response: str | None
    error: str | None
    validation_score: float | None
    ended_at: float
    duration_seconds: float
    tasks: list[SessionTaskView]


class SessionList(PageShape):
    data: list[SessionView]


async def _history(call: CurrentCall) -> History:
    await agent_for(call.services, call.principal)
    return call.services.feature(PlanningFeature).history


AgentHistory = Annotated[History, Depends(_history)]


@router.get("/v1/sessions", response_model=SessionList)
async def list_sessions(
    call: CurrentCall,
    history: AgentHistory,
    limit: PageSize = USUAL_PAGE,
    after: str | None = None,
    search: str | None = None,
) -> Response:
    """List a planned agent's finished runs, newest first. This needs `history.enabled`."""
    return page_of(await history.page(call.principal, limit + 1, search, after), limit)


@router.get("/v1/sessions/{id}", response_model=SessionView)
async def get_session(call: CurrentCall, history: AgentHistory, id: str) -> Response:
    """Show the record of a finished run, which outlasts the run itself."""
    return JsonResponse(await history.get(call.principal, id))


@router.delete("/v1/sessions/{id}", response_model=Deleted)
async def delete_session(call: CurrentCall, history: AgentHistory, id: str) -> Response:
    """Delete a record from history, and its run too."""
    await history.delete(call.principal, id)
    return deleted("session", id)


@router.get("/v1/runs/{run}/files/{name}", **replies_with(ANY_BYTES))
@policy(allows_approvers=True)
async def download_run_file(call: CurrentCall, log: NamedRun, name: str) -> Response:
    """Download a file that a run has made, by its name in the run's `files`."""
    return await run_file(call, log, name)


async def run_file(call: Call, log: RunLog, name: str) -> Response:
    file = files_of(log).get(name)
    if file and "task" in file:
        text = log.state.notes[f"finished {file['task']}"].data["output"]
        return Response(text, 200, as_attachment(name), file["mime_type"])
    if file and (stored := await call.services.files.find(log.ref.tenant, file["id"])):
        return await download(call.services, stored, call.request)
    raise NotFound(f"{log.ref.id} has no file '{name[:100]}'.", code="file_not_found")


async def agent_for(services: Services, caller: Principal) -> str:
    """The planned agent's id, if there is one that the caller may use."""
    agent = services.config.agent
    if not agent:
        raise NotFound("The config has no `agent`.", code="no_route")
    return (await services.agents.entities.get(caller, agent.id)).id
