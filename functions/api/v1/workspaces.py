"""Workspaces: their state, commands and files."""

from contextlib import AsyncExitStack
from typing import Annotated, Required

from pydantic import Field, with_config
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from functions.api.http.bodies import stream_body
from functions.api.http.call import Call
from functions.api.http.openapi import ANY_BYTES, BINARY, replies_with
from functions.api.http.parameters import USUAL_PAGE, PageSize
from functions.api.http.policy import policy
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    WhileConnected,
    as_attachment,
    deleted,
    page_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import CommandView, WorkspaceList, WorkspaceView
from shared.core.errors import InvalidRequest
from shared.core.validation import CLOSED
from shared.workspaces.api import WorkspaceApi, in_snake_case, view

router = GuardedRouter("Workspaces")
FILE = "/v1/workspaces/{id}/files/{path:path}"


@with_config(CLOSED)
class CommandRequest(TypedDict, total=False):
    command: Required[Annotated[str, Field(min_length=1)]]
    """A bash command, which starts in a new shell with no input."""
    timeout_seconds: Annotated[float, Field(gt=0, le=86_400)]
    """The default is 300. A time-out ends the command with all that it started."""


class Download(StreamingResponse):
    """Lets go of the workspace however the response ends."""

    held: AsyncExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.held:
            await super().__call__(scope, receive, send)


@router.get("/v1/workspaces", response_model=WorkspaceList)
async def list_workspaces(
    call: CurrentCall, entity: str | None = None, limit: PageSize = USUAL_PAGE, after: str = ""
) -> Response:
    """List workspaces.

    In the routes below, `id` is a workspace's id, or an agent's if the request names the user. They
    ask for no approval. So a change takes a key that may use the shell, and an operator's if the
    shell needs approval. A user's key can change only its own workspace, and cannot run commands.
    """
    found = await _api(call).listed(entity)
    return page_of([view(w) for w in found if w.owner.id > after], limit)


@router.get("/v1/workspaces/{id}", response_model=WorkspaceView)
async def get_workspace(call: CurrentCall, id: str) -> Response:
    """Get a workspace's state."""
    return JsonResponse(view(await _api(call).existing(id)))


@router.delete("/v1/workspaces/{id}", response_model=Deleted)
async def destroy_workspace(call: CurrentCall, id: str) -> Response:
    """Delete a workspace's machine, its files and its checkpoint."""
    owner = await _api(call).destroy(id)
    return deleted("workspace", owner.id)


@router.post("/v1/workspaces/{id}/exec", response_model=CommandView)
@policy(overdue_advice="The command was stopped, if it had begun. Start a long one with `bg`.")
async def run_command(call: CurrentCall, id: str, body: CommandRequest) -> Response:
    """Run a command, as the tool `WorkspaceSSH` does.

    The secrets of the config's agents are set only for an operator of the tenant `default`. These
    are special as a whole command:

    - `bg COMMAND` starts a background job, for a day unless `timeout_seconds` is less.
    - `poll ID`, `kill ID` and `jobs` follow and stop jobs, which are forgotten at sleep.
    - `checkpoint` saves the files, and `restore` goes back to the last checkpoint.
    - `reset [--preserve PATH...]` stops everything, and deletes all but those paths and `files`.
    - `reset --destroy` moves the files to a new machine.
    - `destroy` deletes the machine, the files and the checkpoint.
    """
    call.reply_headers["x-should-retry"] = "false"  # The command may have run.
    async with WhileConnected(call.request.receive):
        result = await _api(call).run(id, body["command"], body.get("timeout_seconds"))
    return JsonResponse(result)


@router.post("/v1/workspaces/{id}/checkpoint", response_model=WorkspaceView)
async def take_checkpoint(call: CurrentCall, id: str) -> Response:
    """Save all of `/workspace`. The last checkpoint is replaced once the new one is whole."""
    return JsonResponse(view(await _api(call).checkpoint(id)))


@router.post("/v1/workspaces/{id}/restore", response_model=WorkspaceView)
async def restore_checkpoint(call: CurrentCall, id: str) -> Response:
    """Stop everything, and go back to the last checkpoint, which may be an automatic one.

    It unpacks beside the files, so it needs that much free disk. It also gives up a machine that
    cannot be reached.
    """
    access = await _api(call).access(id, to_change=True)
    return JsonResponse(view(await call.services.workspaces.service.restore(access)))


@router.put(FILE, openapi_extra={"requestBody": {"content": {ANY_BYTES: {"schema": BINARY}}}})
@policy(body_names_user=False)
async def upload_workspace_file(
    call: CurrentCall, id: str, path: str, file_id: str | None = None
) -> Response:
    """Put a file into a workspace. The body is the file, unless `file_id` names a stored one."""
    access = await _api(call).access(id, to_change=True)
    files = call.services.files
    if file_id:
        content = files.read(await files.get(call.principal, file_id))
    else:
        content = stream_body(call.request)
    if not path.rpartition("/")[2]:
        raise InvalidRequest("path: should end in the file's name", field="path")
    async with call.services.workspaces.service.awake(access) as (_, helper):
        return JsonResponse(in_snake_case(await helper.send("POST", "/upload", content, path=path)))


@router.get("/v1/workspaces/{id}/files")
async def list_workspace_files(call: CurrentCall, id: str) -> Response:
    """List the top folder of a workspace."""
    return await download_workspace_file(call, id, "")


@router.get(FILE, **replies_with(ANY_BYTES))
async def download_workspace_file(call: CurrentCall, id: str, path: str) -> Response:
    """Download a file. A path that ends in a slash lists its folder, in JSON."""
    access = await _api(call).access(id)
    service = call.services.workspaces.service
    name = path.rpartition("/")[2]
    await service.existing(access.owner)
    async with AsyncExitStack() as stack:
        _, helper = await stack.enter_async_context(service.awake(access))
        if not name:
            return JsonResponse(await helper.call("POST", "/browse", {"path": path or "."}))
        pieces, _ = await stack.enter_async_context(helper.fetch("/download", path=path))
        response = Download(pieces, 200, as_attachment(name), ANY_BYTES)
        response.held = stack.pop_all()
    return response


def _api(call: Call) -> WorkspaceApi:
    return WorkspaceApi(call.services.workspaces, call.principal)
