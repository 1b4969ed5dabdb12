"""The chat interface's own contract: finished sessions, and their files."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from io import RawIOBase
from typing import Annotated, Any
from zipfile import ZipFile

from fastapi import Query
from starlette.responses import Response, StreamingResponse

from functions.api.compat.dialects import CHAT_INTERFACE
from functions.api.compat.session_events import file_outputs
from functions.api.compat.ui_sessions import NamedSession, session_named
from functions.api.http.openapi import ANY_BYTES, replies_with
from functions.api.http.parameters import (
    NEEDS_CONSOLE,
)
from functions.api.http.responses import (
    JsonResponse,
    as_attachment,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.sessions import AgentHistory, run_file
from shared.core.errors import NotFound
from shared.files.records import StoredFile, clean_name
from shared.llm.conversation import FRAME, Json
from shared.runs.views import files_of
from shared.services import Services

router = GuardedRouter("Chat interface", CHAT_INTERFACE, dependencies=[NEEDS_CONSOLE])
TITLE_CHARACTERS = 80
INERT = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@router.get("/api/history")
@router.get("/api/history/search", name="search_history")
async def list_history(
    call: CurrentCall,
    history: AgentHistory,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: str | None = None,
    q: str | None = None,
) -> Response:
    """List finished runs, newest first, or those that match `q`. This needs `history.enabled`."""
    records = await history.page(call.principal, limit, q, after)
    sessions = [
        _head(record)
        | {"title": " ".join(record["request"].partition(FRAME)[0].split())[:TITLE_CHARACTERS]}
        | {"has_response": bool(record["response"])}
        for record in records
    ]
    return JsonResponse({"sessions": sessions})


@router.get("/api/history/{id}")
async def get_history(call: CurrentCall, history: AgentHistory, id: str) -> Response:
    """Show a finished run. Its `files` last only as long as the run."""
    record = await history.get(call.principal, id)
    files = []
    with suppress(NotFound):  # A record outlasts its run, which has the files.
        files = [
            {"task_name": file.task_name, "filename": name, "mime_type": file.mime_type}
            for name, file in file_outputs(await session_named(call, id)).items()
        ]
    shown = ("request", "response", "status", "error", "validation_score", "duration_seconds")
    return JsonResponse(_head(record) | {name: record[name] for name in shown} | {"files": files})


@router.delete("/api/history/{id}")
async def delete_history(call: CurrentCall, history: AgentHistory, id: str) -> Response:
    """Delete a record from history, and its run too."""
    await history.delete(call.principal, id)
    return JsonResponse({"deleted": True})


@router.get("/api/history/{id}/files/{task}/{name}", **replies_with(ANY_BYTES))
async def download_task_file(
    call: CurrentCall, log: NamedSession, task: str, name: str, inline: str = ""
) -> Response:
    """Download a task's file. With `inline=1`, a browser shows it and runs none of its scripts."""
    file = file_outputs(log).get(name)
    if not (file and file.task_name == task):
        raise NotFound(f"That task has no file '{name[:100]}'.", code="file_not_found")
    response = await run_file(call, log, name)
    way = "inline" if inline in ("1", "true") else "attachment"
    named = as_attachment(name)["content-disposition"].removeprefix("attachment")
    response.headers["content-disposition"] = way + named
    # A model wrote it, so as a page it has no origin, runs nothing and loads nothing.
    response.headers["content-security-policy"] = INERT
    return response


@router.get("/api/history/{id}/artifacts/zip", **replies_with(ANY_BYTES))
async def download_artifacts(call: CurrentCall, log: NamedSession) -> Response:
    """Download all of a run's files as a zip archive."""
    found: dict[str, str | StoredFile] = {}
    for name, file in files_of(log).items():
        if "task" in file:
            found[name] = log.state.notes[f"finished {file['task']}"].data["output"]
        elif stored := await call.services.files.find(log.ref.tenant, file["id"]):
            found[name] = stored
    if not found:
        raise NotFound(f"{log.ref.id} has no files.", code="file_not_found")
    headers = as_attachment(f"{log.ref.id}.zip")
    return StreamingResponse(_zipped(call.services, found), 200, headers, "application/zip")


def _head(record: Json) -> Json:
    ended = datetime.fromtimestamp(record["ended_at"], UTC)
    return {"session_id": record["session_id"], "timestamp": ended.isoformat()}


class _Pipe(RawIOBase):
    """It cannot seek, so `zipfile` writes in one pass, and no file is held whole."""

    written = b""

    def write(self, data: Any) -> int:
        self.written += data
        return len(data)

    def taken(self) -> bytes:
        taken = self.written
        self.written = b""
        return taken


async def _zipped(services: Services, files: dict[str, str | StoredFile]) -> AsyncIterator[bytes]:
    pipe = _Pipe()
    with ZipFile(pipe, "w") as archive:
        for name, file in files.items():
            if isinstance(file, str):
                archive.writestr(clean_name(name), file)
                continue
            with archive.open(clean_name(name), "w", force_zip64=True) as member:
                async with aclosing(services.files.read(file)) as pieces:
                    async for piece in pieces:
                        member.write(piece)
                        yield pipe.taken()
    yield pipe.taken()
