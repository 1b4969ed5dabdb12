"""A model request that brings the results of the calls that a run returned to its caller."""

from shared.agents.pending import Pending
from shared.agents.rounds import run_named_by, task_of
from shared.errors import InvalidRequest, NotFound
from shared.llm.conversation import Image, Message, ModelRequest, Text, ToolResult
from shared.principal import Principal
from shared.runs.entries import Answered, MessageReceived, Revised
from shared.runs.log import RunLog


async def continue_run(
    pending: Pending, caller: Principal, request: ModelRequest, entity: object
) -> tuple[RunLog, int] | None:
    """The run, and the entry after which its answer goes on.

    None if there is no run that these results fit. The request holds its whole conversation, so
    a new run can begin from that.
    """
    last = max((n for n, m in enumerate(request.messages) if m.role == "assistant"), default=None)
    news = [] if last is None else request.messages[last + 1 :]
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
    if entity not in (None, "", task_of(log).entity):
        message = f"model: these results are for the entity '{task_of(log).entity}'"
        raise InvalidRequest(message, field="model")
    after = max(state.asked_in_entry[answer.id] for answer in answers)
    if all(answer.id in state.answers for answer in answers):
        is_retry = all(state.answers[answer.id].text == answer.text for answer in answers)
        return (log, after) if is_retry and state.status not in ("failed", "cancelled") else None
    if state.ended:
        return None
    for missing in state.pending.keys() - {answer.id for answer in answers}:
        raise InvalidRequest(f"messages: has no result for the call {missing}", field="messages")
    # A new run would know nothing of what this one's own tools have done, and do it again.
    task, system = task_of(log), _system(request.messages)
    if (system, request.tools, request.options) != (
        _system(task.input),
        task.caller_tools,
        task.options,
    ):
        await log.append(
            Revised(system=system, caller_tools=request.tools, options=request.options)
        )
    for text in (message.text for message in news if message.role == "user" and message.text):
        await pending.runs.tell(log, MessageReceived(text=text))
    for answer in answers:
        await pending.answer(log, answer)
    return log, after


def _answer(result: ToolResult) -> Answered:
    text = "\n".join(part.text for part in result.content if isinstance(part, Text))
    images = [part.url for part in result.content if isinstance(part, Image)]
    return Answered(id=result.call_id, ok=not result.is_error, text=text, images=images)


def _system(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.role == "system"]
