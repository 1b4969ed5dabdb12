"""The mutations that are Cortex's own."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from graphql import GraphQLResolveInfo

from functions.api.http.call import Call
from shared.core.errors import Conflict, InvalidRequest, NotFound
from shared.features.pathways.feature import PathwaysFeature
from shared.llm.conversation import Json
from shared.runs.cancelling import ask_to_cancel
from shared.runs.log import RunLog

Info = GraphQLResolveInfo[Call]


def _sent_to_a_run(send: Callable[[Call, RunLog, Json], Awaitable[None]]) -> Callable[..., Any]:
    """False if the run no longer takes it."""

    @wraps(send)
    async def resolve(_: None, info: Info, **given: Any) -> bool:
        call = info.context
        with suppress(Conflict):
            log = await call.services.runs.get(call.principal, given["requestId"])
            await send(call, log, given)
            return True
        return False

    return resolve


@_sent_to_a_run
async def _submit_result(call: Call, log: RunLog, given: Json) -> None:
    result = given["toolCallbackId"], given["result"], given["success"]
    await call.services.agents.pending.submit(call.principal, log, *result)


@_sent_to_a_run
async def _heartbeat(call: Call, log: RunLog, given: Json) -> None:
    await call.services.agents.pending.heartbeat(log, given["toolCallbackId"])


@_sent_to_a_run
async def _answer_approval(call: Call, log: RunLog, given: Json) -> None:
    if given["approved"]:
        call.check_rate()
    answer = given["approvalId"], given["approved"], given.get("reason") or ""
    await call.services.agents.pending.approve(call.principal, log, *answer)


@_sent_to_a_run
async def _inject_message(call: Call, log: RunLog, given: Json) -> None:
    if not given["message"].strip():
        raise InvalidRequest("message: should not be empty", field="message")
    await call.services.agents.starter.send_message(log, given["message"])


async def _cancel_request(_: None, info: Info, **given: str) -> bool:
    call = info.context
    with suppress(NotFound):
        runs = call.services.runs
        await ask_to_cancel(runs, await runs.get(call.principal, given["requestId"]))
    return True


async def _put_pathway(_: None, info: Info, **given: Any) -> Json:
    call = info.context
    definition = given["pathway"] | {
        "displayName": given.get("displayName") or given["pathway"].get("displayName")
    }
    await call.services.feature(PathwaysFeature).stored.put(
        call.principal, *_ownership(given), definition
    )
    return {"name": given["name"]}


async def _delete_pathway(_: None, info: Info, **given: str) -> bool:
    call = info.context
    await call.services.feature(PathwaysFeature).stored.delete(call.principal, *_ownership(given))
    return True


def _ownership(given: Json) -> tuple[str, str, str, str]:
    return given["name"], given["userId"], given["secret"], given["key"]


MUTATIONS: dict[str, Callable[..., Any]] = {
    "cancelRequest": _cancel_request,
    "submitClientToolResult": _submit_result,
    "clientToolHeartbeat": _heartbeat,
    "answerApproval": _answer_approval,
    "injectAgentMessage": _inject_message,
    "putPathway": _put_pathway,
    "deletePathway": _delete_pathway,
}
