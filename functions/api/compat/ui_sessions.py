"""The chat interface's own contract: a planned agent's sessions, as views of its runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.compat.dialects import CHAT_INTERFACE
from functions.api.compat.session_events import clarify, events_of
from functions.api.http.call import Call
from functions.api.http.openapi import RawBody, replies_with
from functions.api.http.parameters import (
    NEEDS_CONSOLE,
)
from functions.api.http.policy import policy
from functions.api.http.responses import JsonResponse
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import MultipartForm, Upload, uploaded
from functions.api.v1.runs import LastEventId, Page, stream_of
from functions.api.v1.sessions import agent_for
from shared.agents.fields import check_no_guards, read_fields
from shared.agents.requests import AgentRequest
from shared.conversion.attachments import MAX_FILES
from shared.core.errors import Conflict, CortexError, InvalidRequest, NotFound
from shared.core.sse import sse_event
from shared.core.validation import STRICT
from shared.features.planning.admission import check_file
from shared.features.planning.feature import PlanningFeature
from shared.features.planning.session import is_stop, is_yes
from shared.files.formats import PICTURES
from shared.files.hashes import lists_for
from shared.files.records import StoredFile
from shared.llm.conversation import Message, ModelRequest, Text
from shared.runs.entries import Ended, MessageReceived
from shared.runs.log import RunLog

router = GuardedRouter("Chat interface", CHAT_INTERFACE, dependencies=[NEEDS_CONSOLE])
URL_ENCODED = "application/x-www-form-urlencoded"  # What clients make of a form with no file.
NonEmpty = Annotated[str, Field(pattern=r"\S")]


@with_config(STRICT)
class Clarification(TypedDict):
    clarification_id: NonEmpty
    answer: NonEmpty


@with_config(STRICT)
class Interruption(TypedDict):
    message: NonEmpty


class SessionForm(TypedDict, total=False):
    text: str
    files: list[Upload]


async def session_named(call: CurrentCall, id: str) -> RunLog:
    log = await call.services.runs.get(call.principal, id)
    if log.created.workflow != "session":
        raise NotFound(f"{log.ref.id} is not a planned agent's run.", code="session_not_found")
    return log


NamedSession = Annotated[RunLog, Depends(session_named)]


@router.post("/api/session", openapi_extra=RawBody(form=SessionForm))
async def start_session(call: CurrentCall) -> Response:
    """Start a planned agent's run from a form with `text` and `files`. The reply has its id, as
    `ui_session_id`.
    """
    agent = await agent_for(call.services, call.principal)
    async with _form(call) as (form, files):
        check_no_guards({name: form.text(name) for name in form.fields})
        text = (form.text("text") or "").strip()
        if not (text or files):
            raise InvalidRequest("text: is required, unless there are files", field="text")
        request = ModelRequest("", [Message("user", [Text(text or "See the attached files.")])])
        fields = {"files": [file.id for file in files]}
        body = {"text": text, "files": [file.sha256 for file in files]}
        async with call.new_run(body) as (log, fingerprint):
            asked = AgentRequest(
                call.principal, request, agent, "entity", read_fields(call.principal, fields)
            )
            await call.services.agents.starter.start(asked, log, fingerprint)
    return JsonResponse({"ui_session_id": log.ref.id})


@router.get("/api/session/{id}/events", **replies_with("text/event-stream"))
async def follow_session(
    call: CurrentCall, log: NamedSession, last_id: LastEventId = ""
) -> Response:
    """Stream the events that `CortexFramework` gives, and then `done`. Resume with
    `Last-Event-ID`.
    """
    return stream_of(call, log, last_id, partial(_written, call, log))


@router.post("/api/session/{id}/clarify")
@policy(may_stop=True)
async def clarify_session(call: CurrentCall, log: NamedSession, body: Clarification) -> Response:
    """Answer a question or an approval that the run waits for. Anything but a yes denies an
    approval.
    """
    asked = log.state.asked.get(body["clarification_id"])
    if not asked or asked.kind != "approval" or is_yes(body["answer"]):
        call.check_rate()
    pending = call.services.agents.pending
    await clarify(pending, call.principal, log, body["clarification_id"], body["answer"])
    return JsonResponse({"ok": True})


@router.post("/api/session/{id}/interrupt")
@policy(may_stop=True)
async def interrupt_session(call: CurrentCall, log: NamedSession, body: Interruption) -> Response:
    """Send a message to a run that is at work. `stop` skips the tasks that have not started."""
    if not is_stop(body["message"]):
        call.check_rate()
    is_repeat = call.rate_refusal and any(map(is_stop, log.state.inbox))
    if not is_repeat:
        await call.services.agents.starter.send_message(log, body["message"])
    return JsonResponse({"ok": True, "queued": True})


@router.post("/api/session/{id}/upload", openapi_extra=RawBody(form=SessionForm))
async def upload_to_session(call: CurrentCall, log: NamedSession) -> Response:
    """The files reach the session as a message, which is text."""
    starter = call.services.agents.starter
    async with _form(call) as (_, files):
        if log.state.ended:
            raise Conflict("The session has ended. Send the files with a new one.")
        if not files or any(file.mime_type in PICTURES for file in files):
            message = "files: should be documents. A picture can only go with a new session"
            raise InvalidRequest(message, field="files")
        parts = await starter.attach(call.principal, [file.id for file in files], None)
        text = Message("user", [*starter.admission.attachable(parts)]).text
        await call.services.runs.tell(log, MessageReceived(text=f"Use these files too.{text}"))
    return JsonResponse({"uploaded": [file.name for file in files]})


@asynccontextmanager
async def _form(call: Call) -> AsyncIterator[tuple[MultipartForm, list[StoredFile]]]:
    """Its files join the caller's, as temporary ones, unless the block fails."""
    if call.request.headers.get("content-type", "").startswith(URL_ENCODED):
        form = MultipartForm(parse_qs((await call.body()).decode(errors="replace")))
        call.take_user({name: form.text(name) for name in form.fields})
        yield form, []
        return
    async with uploaded(call, MAX_FILES) as form:
        if misnamed := form.files.keys() - {"files"}:
            raise InvalidRequest(f"{min(misnamed)[:50]}: should be named `files`", field="files")
        files = form.files.get("files", [])
        for file in files:
            check_file(call.services.config, file.name, file.mime_type, file.size)
        yield form, files
        for file in files:
            form.kept.add(file.id)
            await call.services.files.update(file, lists=lists_for(file))


async def _written(call: Call, log: RunLog, page: Page) -> bytes:
    """Only an entry's last event has its number, so a reader that resumes misses none."""
    pieces = []
    for number, entry in page:
        views = [event.to_dict() for event in events_of(log, entry)]
        if isinstance(entry, Ended):
            with suppress(CortexError):  # Clients look there next. The run's end keeps it anyway.
                await call.services.feature(PlanningFeature).history.keep(log)
            views.append({"type": "done", "session_id": log.ref.id, "ui_session_id": log.ref.id})
        pieces += [
            sse_event(view, name=view["type"], number=number if view is views[-1] else None)
            for view in views
        ]
    return b"".join(pieces)
