"""The routes of chat pages. A chat's id names one of the caller's own threads."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, Protocol

from fastapi import Query
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.openapi import RawBody, replies_with
from functions.api.http.parameters import USUAL_PAGE, PageSize
from functions.api.http.policy import policy
from functions.api.http.responses import EventStream, searched_page
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.protocols.front_ends.ai_sdk import HEADERS, AiSdkStream, UiChatRequest
from functions.api.protocols.front_ends.ai_sdk_replies import ui_messages
from functions.api.protocols.front_ends.chats import PageRequest, latest_run, run_for
from functions.api.protocols.front_ends.following import OnPage, updates_of
from functions.api.protocols.front_ends.history import linked, past_turns
from functions.api.protocols.front_ends.updates import Stopped, Update
from functions.api.v1.replies import SearchedPageShape
from shared.core.errors import CortexError
from shared.core.sse import HEARTBEAT
from shared.runs.log import RunLog
from shared.runs.views import files_of

router = GuardedRouter("Front ends")
EVENTS = replies_with("text/event-stream")
RUN_AGENT_INPUT: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "AG-UI's `RunAgentInput`.",
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}
Before = Annotated[int | None, Query(ge=2, description="The `next` of the later page.")]


class ChatMessageList(SearchedPageShape):
    """The messages of `limit` turns, oldest first. `next` leads to earlier ones."""

    data: list[dict[str, Any]]


class PageStream(Protocol):
    """One request in a page's protocol, and the writer of its answer."""

    request: PageRequest
    on_page: OnPage

    def check(self, latest: RunLog | None) -> None:
        """Raises if the request does not fit the chat's latest run."""

    def opening(self, log: RunLog) -> bytes: ...

    def write(self, update: Update) -> bytes: ...

    def error(self, error: CortexError) -> bytes: ...


@router.post("/v1/ai-sdk/{agent}", openapi_extra=RawBody(UiChatRequest), **EVENTS)
@policy(may_stop=True)
async def send_ai_sdk_messages(call: CurrentCall, agent: str) -> Response:
    """Talk to an agent from the AI SDK's `useChat`, version 7, and get its UI message stream.

    The chat's `id` names one of the caller's threads. Of the messages, Cortex takes only the user's
    last one and the answers to what the run waits for. The body may also hold the fields of `POST
    /v1/runs`, and `x-cortex-dropped` names any others.

    - An approval ends the stream with a tool part in `approval-requested`. Its
      `approval.descriptor` has `operator_only` and any `preview`. The message's id is the run's.
      When `GET /v1/runs/{run}` no longer has the approval in `pending`, someone else has decided,
      and `resumeStream` gets the outcome.
    - A question is a call of `AskUser`, which `addToolOutput` answers.
    - The page's own tools go in the transport's `body`, as `{tools: {name: {description,
      parameters}}}`. One is left out if the agent has a tool of its name.
    - Citations are source parts, and files that the run made are file parts with links for an hour.
    - Regenerating or editing a message replaces that turn and the later ones. The model still sees
      a turn whose tools changed something, and each write in the new answer then takes approval.
      A planned agent asks a question before it runs a handler that is a `write`.

    Closing the stream does not stop the run. Cancel the one in `x-cortex-run-id`, or send a new
    message. While a write is under way or an operator's approval is pending, a new message gets 409
    `thread_busy`.
    """
    stream = await call.off_loop_if_large(AiSdkStream, await call.json())
    call.reply_headers |= HEADERS
    return await _answer(call, agent, stream)


@router.get("/v1/ai-sdk/{agent}/{chat}/stream", **EVENTS)
async def resume_ai_sdk_stream(call: CurrentCall, agent: str, chat: str) -> Response:
    """Stream the chat's latest reply from its start, even if it ended while the page was away."""
    entity = await call.services.agents.entities.get(call.principal, agent, "agent")
    log = await latest_run(call, entity, chat)
    if not log:
        return Response(status_code=204)
    call.reply_headers |= HEADERS
    return _response(call, log, AiSdkStream())


@router.post("/v1/ag-ui/{agent}", openapi_extra=RUN_AGENT_INPUT, **EVENTS)
@policy(may_stop=True)
async def run_ag_ui_agent(call: CurrentCall, agent: str) -> Response:
    """Talk to an agent in AG-UI 1.0. Threads and messages work as they do for the AI SDK.

    `forwardedProps` may hold the fields of `POST /v1/runs`. To rejoin a run, send the same messages
    and `resume` again.

    - An approval is an interrupt, with `operator_only` and any `preview` in its `metadata`. Its
      payload has `approved`, and may add `reason` and `editedArgs`.
    - Someone else may decide an approval. `GET /v1/runs/{run}`, with the `run` in its `metadata`,
      then no longer has it in `pending`. Resume it as `cancelled` to get the outcome.
    - A question is an interrupt with the reason `input_required`.
    - The page's own tools go in `tools`. The model gets `context` and `state` as a file, and no run
      changes `state`.
    - Citations are in the message's `metadata.citations`, and each file that the run made is a
      custom event named `file`.
    """
    from functions.api.protocols.front_ends.ag_ui import AgUiStream

    return await _answer(call, agent, await call.off_loop_if_large(AgUiStream, await call.json()))


@router.get("/v1/ai-sdk/{agent}/{chat}/messages", response_model=ChatMessageList)
async def list_ai_sdk_messages(
    call: CurrentCall, agent: str, chat: str, limit: PageSize = USUAL_PAGE, before: Before = None
) -> Response:
    """List the chat's latest turns as `UIMessage`s. Give `next` as `before` for earlier ones.

    A reply that has not ended is missing, and comes by resuming.
    """
    turns, cursor = await past_turns(call, agent, chat, limit, before)
    return searched_page([message for turn in turns for message in ui_messages(turn)], cursor)


@router.get("/v1/ag-ui/{agent}/{chat}/messages", response_model=ChatMessageList)
async def list_ag_ui_messages(
    call: CurrentCall, agent: str, chat: str, limit: PageSize = USUAL_PAGE, before: Before = None
) -> Response:
    """List the thread's latest turns as AG-UI's messages. A reply that has not ended is empty."""
    from functions.api.protocols.front_ends.ag_ui_messages import ag_ui_messages

    turns, cursor = await past_turns(call, agent, chat, limit, before)
    return searched_page([message for turn in turns for message in ag_ui_messages(turn)], cursor)


async def _answer(call: Call, agent: str, stream: PageStream) -> Response:
    entity = await call.services.agents.entities.get(call.principal, agent, "agent")
    latest = await latest_run(call, entity, stream.request.chat)
    stream.check(latest)
    return _response(call, await run_for(call, entity, stream.request, latest), stream)


def _response(call: Call, log: RunLog, stream: PageStream) -> Response:
    call.name_run(log)
    seconds = call.services.config.heartbeat_seconds
    return EventStream(_pieces(call, log, stream), seconds, lambda: HEARTBEAT, stream.error)


async def _pieces(call: Call, log: RunLog, stream: PageStream) -> AsyncGenerator[bytes, None]:
    yield stream.opening(log)
    async with aclosing(updates_of(call.services.config, log, stream.on_page)) as batches:
        async for updates in batches:
            if updates and isinstance(updates[-1], Stopped) and updates[-1].ended:
                updates[-1:-1] = await linked(call, log.ref.id, files_of(log).values())
            yield b"".join(map(stream.write, updates))
