"""The run API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Required

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.agent_model import start_run
from functions.api.call import Call, Routes
from functions.api.responses import EventStream, JsonResponse
from shared.errors import CortexError, InvalidRequest, NotFound
from shared.llm.codecs.chat.read_request import read_messages
from shared.llm.codecs.chat.write_answer import write_error
from shared.llm.conversation import Message, Options, Text
from shared.runs.log import RunLog
from shared.runs.views import event_view, run_view
from shared.sse import HEARTBEAT, sse_event
from shared.validation import validate

route = Routes()
DEFAULT_PAGE, MAX_PAGE = 20, 100
NonEmpty = Annotated[str, Field(min_length=1)]


@with_config(ConfigDict(extra="forbid"))
class NewRun(TypedDict, total=False):
    input: Required[NonEmpty | list[Any]]
    entity: str | None
    user: str | None
    thread: str | None


@with_config(ConfigDict(extra="forbid"))
class NewMessage(TypedDict):
    text: NonEmpty


NEW_RUN, NEW_MESSAGE = TypeAdapter(NewRun), TypeAdapter(NewMessage)


@route("POST", "/v1/runs")
async def create_run(call: Call) -> Response:
    body = await call.json()
    given = validate(NEW_RUN, body)["input"]
    if body.get("thread"):
        message = "thread: is not supported; send the earlier messages in `input`"
        raise InvalidRequest(message, field="thread")
    is_text = isinstance(given, str)
    messages = [Message("user", [Text(str(given))])] if is_text else read_messages(given, "input")
    log = await start_run(call, body, messages, Options(), "entity")
    headers = call.reply_headers | {"location": f"/v1/runs/{log.ref.id}"}
    return JsonResponse(run_view(log), 202, headers)


@route("GET", "/v1/runs")
async def list_runs(call: Call) -> Response:
    query = call.query("limit", "after", "user")
    limit = _number(query.get("limit", str(DEFAULT_PAGE)), "limit", 1, MAX_PAGE)
    principal = call.principal.acting_for(query.get("user"))
    runs = await call.services.runs.page(principal, query.get("after"), limit + 1)
    return JsonResponse({"object": "list", "data": runs[:limit], "has_more": len(runs) > limit})


@route("GET", "/v1/runs/{run}")
async def get_run(call: Call) -> Response:
    return JsonResponse(run_view(await _run(call)))


@route("GET", "/v1/runs/{run}/events")
async def run_events(call: Call) -> Response:
    log = await _run(call)
    last = call.request.headers.get("last-event-id") or "0"
    after = _number(last, "Last-Event-ID", 0, log.state.tail)
    if log.state.ended and after == log.state.tail:
        return Response(status_code=204)  # The only thing that stops a browser reconnecting.
    seconds = call.services.config.heartbeat_seconds
    return EventStream(_events(log, after), {}, seconds, lambda: HEARTBEAT, _interruption)


@route("POST", "/v1/runs/{run}/messages")
async def send_message(call: Call) -> Response:
    log = await _run(call)
    await call.services.runs.send_message(log, validate(NEW_MESSAGE, await call.json())["text"])
    return JsonResponse(run_view(log), 202)


@route("POST", "/v1/runs/{run}/cancel")
async def cancel_run(call: Call) -> Response:
    log = await _run(call)
    await call.services.runs.cancel(log)
    return JsonResponse(run_view(log))


@route("POST", "/v1/runs/{run}/pending/{pending}")
async def answer_pending(call: Call) -> Response:
    log = await _run(call)
    raise NotFound(f"Nothing is pending in {log.ref.id}.", code="pending_not_found")


async def _run(call: Call) -> RunLog:
    return await call.services.runs.get(call.principal, call.request.path_params["run"])


async def _events(log: RunLog, after: int) -> AsyncGenerator[bytes, None]:
    async with aclosing(log.follow(after)) as pages:
        async for page in pages:
            views = ((number, event_view(entry)) for number, entry in page)
            yield b"".join(sse_event(view, name=view["type"], number=n) for n, view in views)


def _interruption(error: CortexError) -> bytes:
    """Has no id, as it is not the run's: the reader resumes from the last one it got."""
    return sse_event({"type": "error", **write_error(error)}, name="error")


def _number(text: str, field: str, lowest: int, highest: int) -> int:
    if not (
        text.isascii() and text.isdigit() and len(text) < 12 and lowest <= int(text) <= highest
    ):
        raise InvalidRequest(f"{field}: should be a number from {lowest} to {highest}", field=field)
    return int(text)
