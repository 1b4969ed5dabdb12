"""The chat interface's own contract: what changes the agent for everyone, so takes an operator."""

from typing import Literal

from fastapi import Depends
from pydantic import with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.compat.dialects import CHAT_INTERFACE
from functions.api.http.parameters import (
    NEEDS_CONSOLE,
    OPERATORS_ONLY,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.sessions import agent_for
from shared.core.errors import Conflict, Forbidden
from shared.core.validation import STRICT
from shared.features.ants.feature import AntsFeature
from shared.features.planning.feature import PlanningFeature
from shared.features.planning.folder_choice import choose_folder, chosen_folder

router = GuardedRouter("Chat interface", CHAT_INTERFACE, dependencies=[NEEDS_CONSOLE])


@with_config(STRICT)
class DeltaAction(TypedDict):
    task_name: str
    action: Literal["promote", "discard"]


@with_config(STRICT)
class FolderChoice(TypedDict):
    path: str | None


@router.post("/api/runtime/delta/action", dependencies=[OPERATORS_ONLY])
@policy(may_stop=True)
async def act_on_delta(call: CurrentCall, body: DeltaAction) -> Response:
    """Approve or reject a task type that the planned agent has proposed."""
    if body["action"] != "discard":
        call.check_rate()
    tenant = call.principal.tenant
    learning = call.services.feature(PlanningFeature).learning
    await agent_for(call.services, call.principal)
    if body["action"] == "discard":
        await learning.deltas.reject(tenant, [body["task_name"]])
    elif not await learning.approve(tenant, [body["task_name"]]):
        raise Conflict("The agent has learned as many tasks as it can keep.")
    return JsonResponse({"ok": True, **body})


@router.get("/api/workspace")
async def get_folder(call: CurrentCall) -> Response:
    """The `path` of the folder that `workspace_bash` works in, or null if the caller has none."""
    services = call.services
    usual = services.feature(PlanningFeature).session_tools.folder_for(call.principal)
    if not usual:
        return JsonResponse({"path": None})
    chosen = await chosen_folder(services.config, services.store.documents)
    return JsonResponse({"path": chosen or str(usual)})


async def _check_root(call: CurrentCall) -> None:
    if not call.principal.is_root:
        raise Forbidden("Only the server's operator may choose the folder.")


@router.post("/api/workspace", dependencies=[Depends(_check_root)])
async def set_folder(call: CurrentCall, body: FolderChoice) -> Response:
    """Choose that folder for later runs, as the server's operator. The choice holds until you post
    a null `path`, or the config names another.
    """
    services = call.services
    await agent_for(services, call.principal)
    if not services.feature(PlanningFeature).session_tools.folder_for(call.principal):
        raise Conflict(
            "The agent has no folder. That takes workspace_bash.default_workspace, on a host "
            "that is not a Function app."
        )
    await choose_folder(services.config, services.store.documents, body["path"] or "")
    return await get_folder(call)


@router.delete("/api/ants/{id}")
async def cancel_ant(call: CurrentCall, id: str) -> Response:
    """Stop a specialist agent, as `POST /v1/ants/{id}/stop` does."""
    await call.services.feature(AntsFeature).stop(call.principal, id)
    return JsonResponse({"cancelled": True})
