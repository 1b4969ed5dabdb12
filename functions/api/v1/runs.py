"""The run API."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from functools import partial
from typing import Annotated, Any, Required

from fastapi import Depends, Header, Query
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.openapi import replies_with
from functions.api.http.parameters import (
    USUAL_PAGE,
    PageSize,
    number_in,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    Deleted,
    EventStream,
    JsonResponse,
    as_attachment,
    deleted,
    list_of,
    searched_page,
)
from functions.api.http.routing import ANY_ROUTES_QUERY, CurrentCall, GuardedRouter
from functions.api.models.file_parts import insert_files
from functions.api.v1.replies import EventList, RunList, RunView, StepList
from shared.agents.fields import AgentFields, read_fields
from shared.agents.requests import AgentRequest
from shared.agents.results import whole_text
from shared.agents.rewinding import Rewind
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.core.json_text import has_too_long_fraction, has_too_long_number
from shared.core.offload import off_loop_if_large
from shared.core.sse import HEARTBEAT, sse_event
from shared.core.telemetry.context import current_work
from shared.core.validation import CLOSED
from shared.llm.codecs.chat.read_request import read_messages, read_output
from shared.llm.codecs.chat.shapes import ResponseFormat
from shared.llm.codecs.chat.write_answer import write_error
from shared.llm.conversation import JsonOutput, Message, ModelRequest, Options, Text
from shared.runs import deletion
from shared.runs.cancelling import ask_to_cancel
from shared.runs.entries import Entry, ToolAnswered
from shared.runs.events import event_view
from shared.runs.feedback import Comment, rate
from shared.runs.filters import FILTER_NAMES, Score
from shared.runs.history import history_of
from shared.runs.log import RunLog
from shared.runs.queries import page_of_runs
from shared.runs.scrubbing import scrubbed, shown_entries
from shared.runs.step_views import step_views
from shared.runs.task import REPLAYS
from shared.runs.views import run_view

router = GuardedRouter("Runs")
RECONNECT = b"retry: 100\n\n"  # Milliseconds. A browser would wait for seconds.
Page = Iterable[tuple[int, Entry]]
Writer = Callable[[Page], Awaitable[bytes]]
NonEmpty = Annotated[str, Field(min_length=1)]
LastEventId = Annotated[str, Header(alias="Last-Event-ID")]
IDEMPOTENCY_KEY = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
FILTERS = [{"name": name, "in": "query", "schema": {"type": "string"}} for name in FILTER_NAMES]


@with_config(CLOSED)
class NewRun(AgentFields, total=False):
    input: NonEmpty | list[Any]
    """Text, or messages as Chat Completions has them. Without it, the message of the turn that
    the run `replaces` is sent again."""
    replaces: Annotated[int, Field(ge=1)] | None
    """The `number` of a turn in `thread`, to retry it or to edit its message. The run takes the
    place of that turn and all later ones, and keeps its files unless `files` is given."""
    confirm_writes: bool
    """Replace turns whose tools may have changed something, which otherwise gets a 409 with the
    code `has_written`. Those turns stay in the thread, so that the agent knows what was done."""
    entity: str | None
    """The agent. By default it is the thread's last one, or else the default agent."""
    model: str | None
    """A model to use in place of the agent's."""
    output: dict[str, Any] | None
    """A JSON Schema that the answer must fit, in place of the agent's."""
    response_format: ResponseFormat | None
    """The same as `output`, in Chat Completions' form."""


@with_config(CLOSED)
class PendingAnswer(TypedDict, total=False):
    approved: bool
    """Whether the call may be made. False also declines a question."""
    reason: str | None
    """Whoever sees the run can read it, and a denial's reason goes to the model."""
    arguments: dict[str, Any] | None
    """All the arguments to make the call with, in place of the model's. Wrong ones are a 400, and
    the call stays pending. The calls of a thread chat or a voice session cannot be edited.
    """
    result: Any
    """The result of a client's tool. A `screenshot` of `{base64, mimeType}` in it is shown to the
    model.
    """
    answer: NonEmpty | dict[str, Any]
    """The answer to a question, which must fit its `schema`. Plain text answers a form with one
    field.
    """
    success: bool
    """False if the client's tool failed."""


@with_config(CLOSED)
class NewMessage(TypedDict):
    text: NonEmpty


@with_config(CLOSED)
class Feedback(TypedDict, total=False):
    score: Required[Score]
    """From 0, the worst, to 1."""
    comment: Comment | None


async def _visible_run(call: CurrentCall, run: str) -> RunLog:
    return await call.services.runs.get(call.principal, run)


NamedRun = Annotated[RunLog, Depends(_visible_run)]


@router.post(
    "/v1/runs",
    status_code=202,
    response_model=RunView,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
async def create_run(call: CurrentCall, body: NewRun) -> Response:
    """Start a run of an agent, and reply at once.

    With an `Idempotency-Key` header, a repeated request returns the first one's run. The same key
    with another body is a 409. Each user, or each key that names none, has their own such keys.
    """
    fields = dict(body)
    if metadata := (await call.whole_json()).get("metadata"):  # Even if it only names the user.
        fields["metadata"] = metadata
    await insert_files(call, fields, is_for_agent=True)
    request = ModelRequest(
        body.get("model") or "", _messages_of(body), options=Options(output=_output_of(body))
    )
    async with call.new_run(fields) as (log, fingerprint):
        asked = AgentRequest(
            call.principal,
            request,
            body.get("entity"),
            "entity",
            await off_loop_if_large(read_fields, call.principal, fields),
            output_field="response_format" if body.get("response_format") else "output",
            rewind=_rewind_of(body),
        )
        await call.services.agents.starter.start(asked, log, fingerprint)
    return JsonResponse(run_view(log), 202, {"location": f"/v1/runs/{log.ref.id}"})


def _messages_of(body: NewRun) -> list[Message]:
    given = body.get("input")
    if isinstance(given, str):
        return [Message("user", [Text(given)])]
    if given is None and not body.get("replaces"):
        raise InvalidRequest("input: is required", field="input")
    return [] if given is None else read_messages(given, "input")


def _rewind_of(body: NewRun) -> Rewind | None:
    if turn := body.get("replaces"):
        return Rewind(turn, body.get("confirm_writes", False), body.get("files") is None)
    if body.get("confirm_writes"):
        raise InvalidRequest("confirm_writes: goes only with `replaces`", field="confirm_writes")
    return None


def _output_of(body: NewRun) -> JsonOutput | None:
    schema = body.get("output")
    response_format = body.get("response_format")
    if schema is not None and response_format:
        raise InvalidRequest("output: cannot be given beside `response_format`", field="output")
    if schema is not None:
        return JsonOutput(schema)
    return read_output(dict(response_format or {}))


@router.get("/v1/runs", response_model=RunList, openapi_extra={"parameters": FILTERS})
@policy(allows_approvers=True, allows_any_query=True)
async def list_runs(
    call: CurrentCall, limit: PageSize = USUAL_PAGE, after: str | None = None
) -> Response:
    """List runs, newest first.

    `metadata.KEY=VALUE` filters by a label, and several must all match. `created_after` and
    `created_before` take Unix seconds, or ISO 8601 in UTC unless it has a zone. `min_score` and
    `max_score` find runs by their feedback. Replays are listed only by `replay_of`, their source.
    """
    query = call.request.query_params
    names = query.keys() - {"limit", "after", *ANY_ROUTES_QUERY}
    given = {name: query[name] for name in names if query[name] or name not in FILTER_NAMES}
    trial = REPLAYS if "replay_of" in given else None
    runs = call.services.runs
    views, cursor = await page_of_runs(runs, call.principal, after, limit, given, trial)
    return searched_page(views, cursor)


@router.get("/v1/runs/{run}", response_model=RunView)
@policy(allows_approvers=True)
async def get_run(log: NamedRun) -> Response:
    """Get a run. A GraphQL request's id works in place of the run's."""
    return JsonResponse(run_view(log))


@router.delete("/v1/runs/{run}", response_model=Deleted)
async def delete_run(call: CurrentCall, log: NamedRun) -> Response:
    """Cancel a run, and delete it with its child runs, its media jobs and its replays."""
    await deletion.delete_with_replays(call.services.runs, log)
    return deleted("run", log.ref.id)


@router.get("/v1/runs/{run}/steps", response_model=StepList)
@policy(allows_approvers=True)
async def list_steps(log: NamedRun) -> Response:
    """List a run's model calls and tool calls, each with its outcome, cost and time."""
    return list_of(await step_views(log))


@router.get("/v1/runs/{run}/result", **replies_with("text/plain"))
@policy(allows_approvers=True)
async def get_tool_result(call: CurrentCall, log: NamedRun, step: str) -> Response:
    """The whole result of the tool call at `step`. An event has only the start of a long one."""
    result = log.state.results.get(step)
    if not isinstance(result, ToolAnswered):
        message = f"step: {log.ref.id} has no tool result at '{step[:100]}'"
        raise NotFound(message, field="step", code="step_not_found")
    text = await whole_text(log, result)
    if not text.startswith(result.text):  # Version 0.1.0 erased words only from the start.
        text = result.text
    if log.schema.is_scrubbed:
        text = await asyncio.to_thread(scrubbed, call.services.config, text)
    return Response(text, 200, as_attachment("result.txt"), "text/plain")


@router.get("/v1/runs/{run}/events", **replies_with("text/event-stream"))
@policy(allows_approvers=True)
async def follow_run(call: CurrentCall, log: NamedRun, last_id: LastEventId = "") -> Response:
    """Follow a run as server-sent events, until it ends.

    Events are numbered from 1 without gaps. Send `Last-Event-ID` to resume, on any instance. When
    nothing is left, the reply is 204. On the Function app a stream ends after 200 seconds, so
    reconnect unless the last event ended the run.
    """
    return stream_of(call, log, last_id, partial(_written, log))


@router.get("/v1/runs/{run}/history", response_model=EventList)
@policy(allows_approvers=True)
async def list_events(
    call: CurrentCall,
    log: NamedRun,
    after: Annotated[int, Query(ge=0, description="An event's `id`.")] = 0,
) -> Response:
    """The run's events so far, each with its `id`, in one reply.

    It leaves out heartbeats, and the pieces of a text that has since come whole. It adds the costs
    and ratings that came after the run's end. To follow on, send the last `id` as `Last-Event-ID`.
    """
    return list_of(await history_of(call.services.config, log, after))


@router.post(
    "/v1/runs/{run}/messages",
    status_code=202,
    response_model=RunView,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
async def send_message(call: CurrentCall, log: NamedRun, body: NewMessage) -> Response:
    """Tell a run something, which its model sees in the next round. An ended run gives 409.

    The same text with the same `Idempotency-Key` header is taken once.
    """
    key = call.request.headers.get("idempotency-key")
    await call.services.agents.starter.send_message(log, body["text"], key)
    return JsonResponse(run_view(log), 202)


@router.post("/v1/runs/{run}/feedback", response_model=RunView)
async def rate_run(call: CurrentCall, log: NamedRun, body: Feedback) -> Response:
    """Rate a run. This takes the place of any earlier feedback."""
    services = call.services
    await rate(services.runs, services.router.guardrails, log, body["score"], body.get("comment"))
    return JsonResponse(run_view(log))


@router.delete("/v1/runs/{run}/feedback", response_model=RunView)
async def withdraw_rating(call: CurrentCall, log: NamedRun) -> Response:
    """The run counts as not rated again. Repeating this is harmless."""
    if log.state.rating:
        await rate(call.services.runs, call.services.router.guardrails, log, None, None)
    return JsonResponse(run_view(log))


@router.post("/v1/runs/{run}/cancel", response_model=RunView)
@policy(only_stops=True)
async def cancel_run(call: CurrentCall, log: NamedRun) -> Response:
    """Stop a run, with the calls that are under way. Its `output` keeps what was said.

    Repeating this is harmless.
    """
    await ask_to_cancel(call.services.runs, log)
    return JsonResponse(run_view(log))


@router.post("/v1/runs/{run}/pending/{pending}", response_model=RunView)
@policy(allows_approvers=True, may_stop=True)
async def answer_pending(
    call: CurrentCall, log: NamedRun, pending: str, body: PendingAnswer
) -> Response:
    """Answer something that a run waits for, with one of `approved`, `result` and `answer`.

    The first answer stands. Repeating it is harmless, and a different or late one is a 409.
    """
    if body.get("approved") is not False:
        call.check_rate()
    if len(body.keys() & {"approved", "result", "answer"}) != 1:
        raise InvalidRequest("body: should have one of `approved`, `result` and `answer`")
    arguments = body.get("arguments")
    if arguments is not None and not body.get("approved"):
        raise InvalidRequest("arguments: go only with `approved: true`", field="arguments")
    if "result" not in body and _would_be_rounded((await call.body()).decode()):
        field = "answer" if "answer" in body else "arguments"
        raise InvalidRequest(
            f"{field}: has a number that is too long. Send it as text.", field=field
        )
    waiting = call.services.agents.pending
    if "approved" in body:
        reason = body.get("reason") or ""
        await waiting.approve(call.principal, log, pending, body["approved"], reason, arguments)
    else:
        result = body.get("result", body.get("answer"))
        await waiting.submit(call.principal, log, pending, result, body.get("success", True))
    return JsonResponse(run_view(log))


@router.post("/v1/runs/{run}/pending/{pending}/heartbeat", status_code=204)
async def keep_pending_alive(call: CurrentCall, log: NamedRun, pending: str) -> Response:
    """Say that the client is still running its tool.

    After the first heartbeat, the call fails if none comes for `client_heartbeat_seconds`.
    """
    await call.services.agents.pending.heartbeat(log, pending)
    return Response(status_code=204)


def stream_of(call: Call, log: RunLog, last_id: str, write: Writer) -> Response:
    """The log from `Last-Event-ID` to its end."""
    after = number_in(last_id or "0", "Last-Event-ID", 0, log.state.tail)
    if log.state.ended and after == log.state.tail:
        return Response(status_code=204)  # The only thing that stops a browser reconnecting.
    config = call.services.config
    events = _events(shown_entries(config, log, after), current_work().deadline, write)
    return EventStream(events, config.heartbeat_seconds, lambda: HEARTBEAT, _interruption)


async def _events(
    pages: AsyncGenerator[Page, None], deadline: float | None, write: Writer
) -> AsyncGenerator[bytes, None]:
    """At the request's deadline it ends between two events, and the reader resumes."""
    async with aclosing(pages):
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    page = await anext(pages)
            except StopAsyncIteration:
                return
            except TimeoutError:
                yield RECONNECT
                return
            yield await write(page)


async def _written(log: RunLog, page: Page) -> bytes:
    views = ((number, event_view(entry, log)) for number, entry in page)
    return b"".join(sse_event(view, name=view["type"], number=n) for n, view in views)


def _interruption(error: CortexError) -> bytes:
    """Has no id, as it is not the run's: the reader resumes from the last one it got."""
    return sse_event({"type": "error", **write_error(error)}, name="error")


def _would_be_rounded(answer: str) -> bool:
    """A person's own numbers reach the tool as they were written, or not at all."""
    return has_too_long_number(answer) or has_too_long_fraction(answer)
