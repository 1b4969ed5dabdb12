"""A message for a task that has begun."""

from typing import Any

import orjson
from a2a.helpers import get_text_parts
from a2a.types import Message
from a2a.utils.errors import InvalidParamsError
from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from functions.api.http.call import Call
from shared.core.forms import NO, YES
from shared.core.validation import CLOSED, validate
from shared.features.a2a.tasks import data_in
from shared.llm.conversation import Json
from shared.runs.entries import Asked
from shared.runs.log import RunLog

# In the run's credentials: what each message has answered. Without it, a "yes" that is sent again
# would approve the next call too.
TAKEN = "a2a_taken"
MOST_TAKEN = 200
APPROVING = (*YES, "approve", "approved")
DENYING = (*NO, "deny", "denied", "reject", "rejected")


@with_config(CLOSED)
class A2AApproval(TypedDict, total=False):
    id: str
    approved: bool
    reason: str | None
    arguments: dict[str, Any] | None


APPROVAL = TypeAdapter(A2AApproval)


async def answer_or_steer(call: Call, log: RunLog, message: Message, digest: str) -> None:
    text = "\n".join(get_text_parts(message.parts))
    data = [data_in(part) for part in message.parts if part.HasField("data")]
    named = [each for each in data if _id_in(each) in log.state.asked]
    if named:
        for each in named:
            await _answer(call, log, log.state.asked[each["id"]], each)
        return None
    given = data[0] if data else text
    if earlier := await _answered_by(call, log, digest):
        return await _answer(call, log, earlier, given)
    pending = list(log.state.pending.values())
    if len(pending) > 1 or (pending and len(data) > 1):
        raise InvalidParamsError("Answer each question in a data part that has its `id`.")
    if pending:
        await _note(call, log, digest, pending[0])
        return await _answer(call, log, pending[0], given)
    if isinstance(given, dict) and "approved" in given:
        raise InvalidParamsError("The task waits for no such approval.")
    call.check_rate()
    words = "\n".join([text, *(orjson.dumps(each).decode() for each in data)]).strip()
    if not words:
        raise InvalidParamsError("message.parts: should not be empty")
    return await call.services.agents.starter.send_message(log, words)


def _id_in(data: Any) -> str | None:
    return str(data.get("id")) if isinstance(data, dict) else None


async def _answer(call: Call, log: RunLog, asked: Asked, given: Any) -> None:
    pending = call.services.agents.pending
    is_verdict = isinstance(given, dict) and "approved" in given
    if asked.kind == "approval" or (asked.form and is_verdict):
        approval = _approval(given)
        if approval["approved"]:
            call.check_rate()
        if approval.get("id", asked.id) != asked.id:
            raise InvalidParamsError("id: the task waits for no such approval")
        reason = approval.get("reason") or ""
        arguments = approval.get("arguments") if approval["approved"] else None
        await pending.approve(
            call.principal, log, asked.id, approval["approved"], reason, arguments
        )
        return
    call.check_rate()
    if isinstance(given, dict) and given.keys() <= {"id", "answer"} and "answer" in given:
        given = given["answer"]
    await pending.submit(call.principal, log, asked.id, given, success=True)


def _approval(given: Any) -> A2AApproval:
    """Any other words are refused, since "yes, but only half" must not approve the whole."""
    if isinstance(given, dict) and "approved" in given:
        return validate(APPROVAL, given)
    word = given.strip().lower().rstrip(".!") if isinstance(given, str) else None
    if word not in (*APPROVING, *DENYING):
        raise InvalidParamsError('Answer yes or no, or send the data {"approved": true}.')
    return {"approved": word in APPROVING}


async def _answered_by(call: Call, log: RunLog, digest: str) -> Asked | None:
    sealed = await call.services.runs.credentials.get(log.ref)
    return log.state.asked.get(sealed.get(TAKEN, {}).get(digest))


async def _note(call: Call, log: RunLog, digest: str, asked: Asked) -> None:
    def with_message(sealed: Json) -> Json:
        latest = list(sealed.get(TAKEN, {}).items())[-MOST_TAKEN:]
        return sealed | {TAKEN: dict(latest) | {digest: asked.id}}

    await call.services.runs.credentials.change(log.ref, with_message)
