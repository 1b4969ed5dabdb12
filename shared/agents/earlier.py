"""What a prompt leaves out of a conversation, and how the model reads it all the same."""

import re
from dataclasses import replace
from functools import partial

from shared.agents.past_runs import PastRun
from shared.agents.results import CONVERSATION, INSPECT, READ_EARLIER, RESULT_REF
from shared.agents.rounds import answer_of, results_before, task_of, turn_in_thread, warn, whole_run
from shared.agents.sent_turns import (
    InWords,
    replayed,
    result_numbered,
    results_through,
    with_memories,
)
from shared.agents.task import AgentTask
from shared.agents.thread_turns import messages_in, run_of_turn
from shared.agents.threads import Threads
from shared.agents.transcript import Transcript, given_to, last_request, turn_of
from shared.agents.unanswered import ASKED_WITHOUT, REFUSALS, without_unanswered
from shared.core.errors import CONTEXT_OVERFLOW, ModelError
from shared.llm.conversation import Json, Message, ModelRequest, Text, ToolResult
from shared.llm.frames import file_in
from shared.llm.offload import off_loop_if_long
from shared.runs.branch import BranchLog
from shared.runs.log import RunLog

LEFT_OUT = Message("user", [Text(f"[Parts of this conversation are left out. {READ_EARLIER}]")])
TAKES_NO_TOOLS = re.compile(r"\b(tools?|functions?)\b", re.IGNORECASE)  # In a provider's refusal.
OUT_OF_REACH = "The model takes no tools, so it cannot read the turns that its prompt leaves out."


def can_do_without_reader(request: ModelRequest, refusal: ModelError) -> bool:
    """Whether its only tool was refused. A thread goes on without old turns, but not a file."""
    if refusal.code == CONTEXT_OVERFLOW or not TAKES_NO_TOOLS.search(str(refusal)):
        return False
    if [tool.name for tool in request.tools] != [INSPECT]:
        return False
    files = filter(None, map(file_in, request.messages[-1].parts))
    return not any(f"resultRef `{file.id}`" in file.text for file in files)


async def recent_messages(threads: Threads, log: RunLog) -> list[Message]:
    """Of the run's thread. If it has older ones, the first message says so."""
    if not (turn := task_of(log).turn):
        return []
    turns = await threads.recent_turns(log.ref.tenant, turn)
    messages = messages_in(turns)
    return [LEFT_OUT, *messages] if turn.number - 1 > len(turns) else messages


async def opening_transcript(
    threads: Threads, log: RunLog, recalled: list[str], in_words: InWords
) -> Transcript:
    """The thread's recent turns as the model saw them, and then the run's own input."""
    left_out: list[str] = []

    async def noting_gaps(ids: list[str]) -> str:
        text = await in_words(ids)
        left_out.extend(each for each in ids if each not in text)
        return text

    turn = task_of(log).turn
    turns = await threads.recent_turns(log.ref.tenant, turn)
    messages = [LEFT_OUT] if turn and turn.number - 1 > len(turns) else []
    for kept in turns:
        if kept["is_replayed"] or (turn and turn.number < kept.get("seen_before", 0)):
            messages += await replayed(kept, noting_gaps)
    given = given_to(log)
    messages += with_memories(given, last_request(given), await noting_gaps(recalled))
    if ASKED_WITHOUT in whole_run(log).state.warnings:
        messages = without_unanswered(messages, await _turns_of_run(threads, log))
    counted = max(map(results_through, turns), default=0)
    before = results_before(log) if answer_of(log, 1) else counted
    opening = partial(Transcript.opening, messages, recalled, before)
    transcript = await off_loop_if_long(messages, opening)
    transcript.memories_left_out = left_out
    return transcript


async def leave_out_unanswered(
    threads: Threads, log: RunLog, transcript: Transcript, refusal: ModelError
) -> bool:
    """Whether it has any. The next transcript that is opened for the run is then without them."""
    if transcript.rounds or refusal.status not in REFUSALS:
        return False
    messages = [block.whole[0] for block in transcript.blocks]
    if without_unanswered(messages, await _turns_of_run(threads, log)) == messages:
        return False
    await warn(log, ASKED_WITHOUT)
    return True


async def _turns_of_run(threads: Threads, log: RunLog) -> list[Json]:
    return await threads.recent_turns(log.ref.tenant, turn_in_thread(log))


async def replaced_runs(threads: Threads, log: RunLog) -> list[PastRun]:
    """Those that it has taken out of its thread. The model is not to hear of them another way."""
    task = log.created.task
    if not isinstance(task, AgentTask) or task.replay:
        return []
    turn = task.turn
    if not (turn and turn.replaces):
        return []
    turns = await threads.recent_turns(log.ref.tenant, turn)
    gone = (
        kept for kept in turns if kept["is_replaced"] and kept.get("replaced_by") == turn.number
    )
    return [run_of_turn(kept, log.created.caller.owner, task.entity) for kept in gone]


async def text_named(threads: Threads, log: RunLog, reference: str) -> str | None:
    """The whole conversation, a file that was attached to it, or an earlier turn's result."""
    if named := RESULT_REF.fullmatch(reference):
        return await _earlier_result(threads, log, int(named[1]))
    messages = await _all_messages(threads, log)
    if reference == CONVERSATION:
        return "\n\n".join(map(_written_out, messages))
    files = (file_in(part) for message in messages for part in message.parts)
    return next((file.text for file in files if file and file.id == reference), None)


async def _earlier_result(threads: Threads, log: RunLog, number: int) -> str | None:
    for kept in await threads.recent_turns(log.ref.tenant, task_of(log).turn):
        if kept["is_replayed"] and (text := result_numbered(kept, number)) is not None:
            return text
    return None


async def _all_messages(threads: Threads, log: RunLog) -> list[Message]:
    if isinstance(log, BranchLog):
        return [*await _all_messages(threads, log.run), *turn_of(log)]
    task = task_of(log)
    messages = [*(task.chat.given or ())] if task.chat else []
    messages += turn_of(log)
    turn = task.turn
    while turn and (turns := await threads.recent_turns(log.ref.tenant, turn)):
        messages = messages_in(turns) + messages
        turn = replace(turn, number=turn.number - len(turns))
    return messages


def _written_out(message: Message) -> str:
    lines = [f"{message.role}:", message.text]
    lines += [f"{call.name}({call.arguments})" for call in message.tool_calls]
    lines += [part.text for part in message.parts if isinstance(part, ToolResult)]
    return "\n".join(filter(None, lines))
