"""`POST /v1/agent/threads/{id}/chat`.

Its clients send the message elsewhere after a 404 or a 5xx. So once something may have been done,
the answer is never one of those.
"""

import logging
from asyncio import CancelledError
from typing import Annotated, Required
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import Path
from pydantic import AfterValidator, ConfigDict, Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.compat.dialects import THREAD_CHAT
from functions.api.http.access import users_token
from functions.api.http.call import Call
from functions.api.http.openapi import STILL_AT_WORK
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.agents.fields import FIELD_NAMES, FIELDS, check_spelling
from shared.agents.task import ChatTurn
from shared.core.errors import Conflict, CortexError, InvalidRequest, Overdue, Unavailable
from shared.core.principal import DEFAULT_TENANT
from shared.core.telemetry.context import current_work
from shared.core.validation import validate
from shared.features.thread_chat.feature import ThreadChatFeature
from shared.features.thread_chat.ltm import LtmThread
from shared.features.thread_chat.replies import plan_of, reply_of, trace_of
from shared.runs.log import RunLog
from shared.runs.waiting import check_completed

logger = logging.getLogger("cortex.api")
RUN_FIELDS = FIELD_NAMES - {"metadata"}  # Clients send a `metadata` of their own, of any shape.
router = GuardedRouter("Thread chat", THREAD_CHAT)
USUAL_LIMIT = 30
MAX_LIMIT = 200
MAX_TEXT = 6000
"""Limit: Characters of a thread chat's message. More get a 422."""


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("should be a name such as Europe/Berlin") from None


@with_config(ConfigDict(extra="allow", strict=True))
class ThreadChatMessage(TypedDict, total=False):
    text: Required[Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]]
    short_term_limit: Annotated[int, Field(ge=1, le=MAX_LIMIT)] | None
    """How many earlier messages are read, 30 by default and 200 at most."""
    time_zone: Annotated[str, AfterValidator(_zone)] | None
    """The user's, such as `Europe/Berlin`. The models are told the time there, and the calendar
    takes it as its default.
    """
    approved: bool | None
    """Answers the step that waits, without a model reading `text`."""
    pending_id: str | None
    """With this, only that step is answered."""
    files: list[str] | None
    """Stored files to attach."""
    entity: str | None
    """The agent."""
    privateData: bool | None
    """As for a run."""
    aiMemorySelfModify: bool | None
    """As for a run."""
    contextId: str | None
    """As for a run."""


@router.post("/v1/agent/threads/{id}/chat", responses=STILL_AT_WORK)
@policy(allows_any_query=True, may_stop=True)
async def chat_in_thread(
    call: CurrentCall, thread: Annotated[str, Path(alias="id")], message: ThreadChatMessage
) -> Response:
    """Send a message, which a model answers directly or with a few tool steps.

    The reply has `thread_id`, `run_id`, `response`, `warnings`, `sources`, `decision` and
    `tool_pipeline`. A decision's `action` is `chat`, one step's tool, or `orchestration`. A step's
    `execution_status` is `completed`, `failed`, `action_required`, or `queued` behind such a step.
    The header `x-cortex-agent-trace` repeats the decision and the steps. With `Idempotency-Key`, a
    repeat starts nothing.

    - 202 means that the request's time ran out, and the run goes on.
    - 400 means blank text, or a plan that stayed invalid. 422 means a body of the wrong shape.
    - 409 means that the last message is still at work, or that nothing waits for `approved`.
    - After a 404 or a 5xx nothing was done, so the message may be sent again.
    - 424 replaces those once something may have been done. `x-cortex-run-id` names the run.
    """
    if message.get("approved") is not False:
        call.check_rate()
    _check_extras(call, message)
    text = message["text"].strip()
    if not text:
        raise InvalidRequest("text: is blank", field="text")
    validate(FIELDS, {"thread": thread})
    limit = message.get("short_term_limit", USUAL_LIMIT)
    ltm = _ltm(call, thread)
    if ltm and message.get("files"):
        raise InvalidRequest("files: CortexLTM answers here, and takes none", field="files")
    if ltm and (message.get("privateData") or message.get("aiMemorySelfModify") is False):
        raise InvalidRequest("privateData: CortexLTM remembers every message", field="privateData")
    waiting, log = await _answered(call, thread, text, message)
    if not log:
        call.check_rate()
        turn = ChatTurn(limit or USUAL_LIMIT, message.get("time_zone"))
        turn.given = await ltm.context(text, limit) if ltm else None
        log = await _begun(call, thread, text, message, turn, waiting)

    await _settled(call, log, may_go_on=not ltm)
    reply = reply_of(log, thread)
    is_at_work = log.state.status in ("queued", "running")
    if log.state.ended and not plan_of(log).steps:
        check_completed(log)
        if ltm:
            reply["response"] = await ltm.reply(text, limit)
    elif ltm and not is_at_work:
        try:
            await ltm.keep(text, reply)
        except CortexError as error:
            reply["warnings"] = [*reply["warnings"], f"This turn is not in its history. {error}"]
    call.reply_headers |= {"x-cortex-agent-trace": trace_of(reply), "x-cortex-route-mode": "agent"}
    return JsonResponse(reply, 202 if is_at_work else 200)


def _check_extras(call: Call, message: ThreadChatMessage) -> None:
    """Clients send fields of their own. One that another route would obey is not passed over."""
    extras = [name for name in message if name not in ThreadChatMessage.__annotations__]
    check_spelling(extras)
    unsupported = RUN_FIELDS.intersection(extras)
    if unsupported:
        name = min(unsupported)
        raise InvalidRequest(
            f"{name}: is not taken here. Use POST /v1/runs.", field=name, status=422
        )
    call.name_in_header("x-cortex-dropped", extras)


async def _answered(
    call: Call, thread: str, text: str, message: ThreadChatMessage
) -> tuple[RunLog | None, RunLog | None]:
    """The run that waits, if this message passes it over; or the one that this message answers."""
    chats = call.services.feature(ThreadChatFeature)
    caller = call.principal
    runs = call.services.runs
    key = call.request.headers.get("idempotency-key")
    approved = message.get("approved")
    if key and (await (await runs.log_for_key(caller, key)).refresh()).created:
        return None, None  # A repeat of a message that began a run.
    reply = await chats.earlier_reply(caller, thread, key) if key else None
    if not reply:
        log = await chats.waiting(caller, thread)
        pending = next(iter(log.state.pending), None) if log else None
        if not (log and pending) or message.get("pending_id") not in (None, pending):
            if approved is not None or message.get("pending_id"):
                raise Conflict("approved: that is not waiting here", code="nothing_waiting")
            return None, None
        if approved is None:
            verdict = await chats.verdict(caller, log, text)
            if verdict == "other":
                return log, None
            approved = verdict == "approve"
        reply = await chats.reply(caller, thread, key, log, pending, approved)
    log = await runs.get(caller, reply.run)
    _mark_begun(call, log)
    await chats.answer(caller, log, reply, text)
    return None, log


async def _begun(
    call: Call,
    thread: str,
    text: str,
    message: ThreadChatMessage,
    turn: ChatTurn,
    waiting: RunLog | None,
) -> RunLog:
    services = call.services
    fields = {name: value for name, value in message.items() if name in RUN_FIELDS}
    asked = services.feature(ThreadChatFeature).request(
        call.principal, text, message.get("entity"), turn, fields | {"thread": thread}
    )
    if waiting:
        await services.feature(ThreadChatFeature).withdraw(waiting, asked)
    try:
        async with call.new_run({"thread": thread, **message}) as (log, fingerprint):
            await services.agents.starter.start(asked, log, fingerprint)
    except (Unavailable, CancelledError):
        _mark_begun(call, log)  # It may exist.
        raise
    return log


async def _settled(call: Call, log: RunLog, may_go_on: bool) -> None:
    """Unless it `may_go_on`, a direct answer is this request's to give, and so ends with it."""
    chats = call.services.feature(ThreadChatFeature)
    _mark_begun(call, log)
    try:
        await chats.settled(log, current_work().deadline)
        await chats.note_shown(log)
    except Unavailable as error:
        logger.warning("%s was not followed to its end: %s", log.ref.id, error)
    is_dropped = not (may_go_on or log.state.ended or plan_of(log).steps)
    if is_dropped:
        await call.services.runs.cancel(log)
    call.request.state.may_have_acted = bool(plan_of(log).steps) or not log.state.ended
    if is_dropped and not plan_of(log).steps:
        raise Overdue("The planner did not answer in time. Nothing was done.")


def _mark_begun(call: Call, log: RunLog) -> None:
    call.name_run(log)
    call.request.state.may_have_acted = True


def _ltm(call: Call, thread: str) -> LtmThread | None:
    """It is the operator's own service, so no other tenant reaches it."""
    settings = call.services.config.thread_chat
    caller = call.principal
    if not (settings.ltm_url and caller.tenant == DEFAULT_TENANT):
        return None
    documents = call.services.store.documents
    return LtmThread(settings, documents, caller, thread, users_token(call.request))
