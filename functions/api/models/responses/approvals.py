"""A request's `mcp_approval_response` items, as answers to the run that asked."""

from itertools import takewhile

from functions.api.http.call import Call
from shared.agents.continuing import check_entity, continue_run, revise
from shared.agents.rounds import run_named_by
from shared.core.errors import InvalidRequest, NotFound
from shared.llm.codecs.responses.agent_items import (
    APPROVAL_ID,
    approval_id,
    as_verdict,
    is_own_verdict,
)
from shared.llm.codecs.responses.read_request import read_messages
from shared.llm.conversation import Json, ModelRequest
from shared.runs.entries import Asked, MessageReceived
from shared.runs.log import RunLog

MODELS_ITEMS = ("function_call", "custom_tool_call", "mcp_call", "file_search_call", "reasoning")


async def approval_named(call: Call, name: str) -> tuple[RunLog, Asked]:
    if found := APPROVAL_ID.fullmatch(name):
        log = await call.services.runs.get(call.principal, found[1])
        for asked in log.state.asked.values():
            if asked.kind == "approval" and log.state.asked_in_entry[asked.id] == int(found[2]):
                return log, asked
    message = f"input: there is no approval request '{name[:100]}'"
    raise NotFound(message, field="input", code="pending_not_found")


async def check_rate_unless_denial(call: Call) -> None:
    """Past its key's rate, a request may deny approvals, and bring nothing else that is new."""
    if not call.rate_refusal:
        return
    items = (await call.whole_json()).get("input")
    latest = []
    if isinstance(items, list) and all(isinstance(item, dict) for item in items):
        latest = latest_items(items)
    new = list(takewhile(lambda item: not _is_question(item), reversed(latest)))
    if not (new and all(is_own_verdict(item) and item.get("approve") is False for item in new)):
        call.check_rate()


def latest_items(items: list[Json]) -> list[Json]:
    """Those that follow the model's last. A verdict before them is only history."""
    latest = []
    for item in reversed(items):
        if item.get("role") == "assistant":
            break
        if item.get("type") in MODELS_ITEMS and not _is_question(item):
            break
        latest.append(as_verdict(item))
    return latest[::-1]


def _is_question(item: Json) -> bool:
    if item.get("type") == "function_call":
        return bool(APPROVAL_ID.fullmatch(item.get("call_id") or ""))
    return item.get("type") == "mcp_approval_request"


def run_answered_by(item: Json) -> str | None:
    if named := APPROVAL_ID.fullmatch(item.get("approval_request_id") or ""):
        return f"run_{named[1]}"
    return run_named_by(item.get("call_id") or "")


async def answer_approvals(
    call: Call, request: ModelRequest, items: list[Json], entity: object
) -> tuple[RunLog, int] | None:
    """As `continue_run` does. None if the request gives no verdict, or has moved on from one."""
    latest = latest_items(items)
    verdicts = {item["approval_request_id"]: item for item in latest if is_own_verdict(item)}
    if not verdicts:
        return None
    log, _ = await approval_named(call, next(reversed(verdicts)))
    state = log.state
    answers = _by_pending_id(log, verdicts)
    words = _words_after_question(latest)
    is_open = not answers.keys().isdisjoint(state.pending)
    if not is_open and any(text not in state.inbox for text in words):
        return None
    check_entity(log, entity)
    outputs = {item.get("call_id") for item in latest}
    if is_open:
        _check_all_answered(log, answers.keys() | outputs)
    has_outputs = not outputs.isdisjoint(state.asked)
    pending = call.services.agents.pending
    if words or has_outputs or any(verdict["approve"] for verdict in verdicts.values()):
        call.check_rate()
    if is_open and not has_outputs:  # Before the verdicts, which let the run go on.
        await revise(log, await pending.guarding.revision(log, request))
        for text in words:
            await pending.runs.tell(log, MessageReceived(text=text))
    for name, verdict in answers.items():
        reason = verdict.get("reason") or ""
        await pending.approve(call.principal, log, name, verdict["approve"], reason)
    after = max(state.asked_in_entry[name] for name in answers)
    if has_outputs and (continued := await continue_run(pending, call.principal, request, entity)):
        after = max(after, continued[1])
    return log, after


def _by_pending_id(log: RunLog, verdicts: dict[str, Json]) -> dict[str, Json]:
    names = {approval_id(log.ref.id, n): name for name, n in log.state.asked_in_entry.items()}
    for name, verdict in verdicts.items():
        if name not in names:
            message = f"input: '{name[:100]}' is not an approval request of {log.ref.id}"
            raise InvalidRequest(message, field="input")
        if not isinstance(verdict.get("reason") or "", str):
            raise InvalidRequest("input: an approval's `reason` should be a string", field="input")
        if "approve" not in verdict:
            raise InvalidRequest("input: an mcp_approval_response needs `approve`", field="input")
    return {names[name]: verdict for name, verdict in verdicts.items()}


def _words_after_question(items: list[Json]) -> list[str]:
    """What the user says beside the verdicts."""
    asked_at = [n for n, item in enumerate(items) if _is_question(item)]
    if not asked_at:  # Then the request holds only what is new, or has left the question out.
        asked_at = [n for n, item in enumerate(items) if is_own_verdict(item)]
    messages = read_messages(items[asked_at[-1] :], [])
    return [message.text for message in messages if message.role == "user" and message.text]


def _check_all_answered(log: RunLog, answered: set[str | None]) -> None:
    for asked in log.state.pending.values():
        if asked.id not in answered:
            what = f"result for the call {asked.id}"
            if asked.kind == "approval":
                name = approval_id(log.ref.id, log.state.asked_in_entry[asked.id])
                what = f"answer to the approval request {name}"
            raise InvalidRequest(f"input: has no {what}", field="input")
