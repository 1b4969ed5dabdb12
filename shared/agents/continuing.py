"""A model request that brings the results of the calls that a run returned to its caller."""

from shared.agents.output import check_requested
from shared.agents.pending import Pending
from shared.agents.rounds import run_named_by, task_of
from shared.core.errors import Conflict, InvalidRequest, NotFound
from shared.core.principal import Principal
from shared.llm.conversation import Image, Message, ModelRequest, ToolResult
from shared.runs.entries import Answered, MessageReceived, Revised, ToolAnswered
from shared.runs.log import RunLog

ENDED = (
    "The run that made these calls, {run}, no longer waits for them. Its own tools have made "
    "changes, which a new run would make again. Add a message from the user to go on."
)


async def continue_run(
    pending: Pending, caller: Principal, request: ModelRequest, entity: object
) -> tuple[RunLog, int] | None:
    """The run, and the entry after which its answer goes on.

    None if there is no run that these results fit. The request holds its whole conversation, so
    a new run can begin from that.
    """
    last = max((n for n, m in enumerate(request.messages) if m.role == "assistant"), default=-1)
    news = request.messages[last + 1 :]  # On a thread, the request need not repeat the calls.
    answers = [_answer(p) for m in news for p in m.parts if isinstance(p, ToolResult)]
    if not (answers and (run := run_named_by(answers[0].id))):
        return None
    try:
        log = await pending.runs.get(caller, run)
    except NotFound:
        return None
    state = log.state
    if any(a.id not in state.asked or state.asked[a.id].kind != "tool_call" for a in answers):
        return None
    check_entity(log, entity)
    after = max(state.asked_in_entry[answer.id] for answer in answers)
    is_answered = all(answer.id in state.answers for answer in answers)
    is_retry = is_answered and await pending.are_repeats(log, answers)
    if is_retry and state.status not in ("failed", "cancelled"):
        return log, after
    if is_answered or state.ended:
        has_new_request = any(message.role == "user" and message.text for message in news)
        if _has_written_unseen(log) and not has_new_request:
            raise Conflict(ENDED.format(run=log.ref.id), code="run_ended")
        return None
    if unanswered := state.pending.keys() - {answer.id for answer in answers}:
        missing = min(unanswered)
        raise InvalidRequest(f"messages: has no result for the call {missing}", field="messages")
    await revise(log, await pending.guarding.revision(log, request))
    for text in (message.text for message in news if message.role == "user" and message.text):
        await pending.runs.tell(log, MessageReceived(text=text))
    for answer in answers:
        await pending.answer(log, answer)
    return log, after


def check_entity(log: RunLog, entity: object) -> None:
    if entity not in (None, "", task_of(log).entity):
        message = f"model: these results are for the agent '{task_of(log).entity}'"
        raise InvalidRequest(message, field="model")


async def revise(log: RunLog, request: ModelRequest) -> None:
    """A new run would know nothing of what this one's own tools have done, and do it again."""
    task = task_of(log)
    system = _system(request.messages)
    before = _system(task.input), task.caller_tools, task.options
    if (system, request.tools, request.options) != before:
        await check_requested(request.options.output, "response_format")
        revised = Revised(system=system, caller_tools=request.tools, options=request.options)
        await log.append(revised)


def _has_written_unseen(log: RunLog) -> bool:
    """Whether it has made a write that is not in its caller's conversation."""
    state = log.state
    callers = {asked.step for asked in state.asked.values() if asked.kind == "tool_call"}
    return state.is_writing or any(
        isinstance(result, ToolAnswered) and result.may_have_written and step not in callers
        for step, result in state.results.items()
    )


def _answer(result: ToolResult) -> Answered:
    images = [part.url for part in result.content if isinstance(part, Image)]
    return Answered(id=result.call_id, ok=not result.is_error, text=result.text, images=images)


def _system(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role == "system"]
