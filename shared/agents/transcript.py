"""An agent's conversation, read from its run's log."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import orjson
from pydantic import TypeAdapter

from shared.agents.compaction import MessageBlock, compacted, paired
from shared.agents.results import (
    INSPECT,
    PLAIN_CHARACTERS,
    PREVIEW_CHARACTERS,
    READ_EARLIER,
    SHRUNK_CHARACTERS,
    as_seen,
)
from shared.agents.rounds import (
    answer_of,
    calls_of,
    latest_round,
    results_before,
    task_of,
    tool_step,
)
from shared.agents.task import AGENT, SESSION
from shared.agents.tool_errors import MAY_HAVE_WRITTEN
from shared.agents.tool_search import as_made
from shared.config.agents import EntityConfig
from shared.llm.conversation import Image, Message, Text, ToolCall, ToolResult, text_message
from shared.llm.tokens import guess
from shared.runs.branch import BranchLog
from shared.runs.entries import Compaction, Rendering, ToolAnswered
from shared.runs.folding import BRANCH
from shared.runs.log import RunLog

MESSAGES = TypeAdapter(list[Message])
RESULT_SHARE = 1 / 8  # Of the window, for one result.
NOT_KEPT = "[The rest was too long to keep. Call the tool again if it only reads.]"


@dataclass
class Transcript:
    """Kept between steps and only added to, so that a late round costs what an early one does."""

    blocks: list[MessageBlock]
    recalled: list[str]  # The memories that stand before the request, by id.
    results_before: int  # Of the thread's earlier turns.
    rounds: int = 0
    messages_seen: int = 0
    has_references: bool = False
    memories_left_out: list[str] = field(default_factory=list)  # Recalled once, and gone since.
    _results_until: list[int] = field(default_factory=list)  # This run's, before each block.

    @classmethod
    def opening(
        cls, messages: list[Message], recalled: list[str], results_before: int
    ) -> "Transcript":
        turns = list(paired(messages))
        request = last_request([turn[0] for turn in turns])
        blocks = [MessageBlock.of(turn, is_pinned=n == request) for n, turn in enumerate(turns)]
        return cls(
            blocks,
            recalled,
            results_before,
            has_references=any(_refers_back(message) for turn in turns for message in turn),
            _results_until=[0] * (len(blocks) + 1),
        )

    def catch_up(self, log: RunLog, rounds: int, rendering: Rendering) -> None:
        """`rendering` is for results that the model has yet to see."""
        while self.rounds < rounds:
            self.rounds += 1
            answer = answer_of(log, self.rounds)
            assert answer, "rounds are answered in order"
            received = log.state.inbox[self.messages_seen : answer.messages_seen]
            for block in _received(received, answer.notice):
                self._add(block, 0)
            self.messages_seen = answer.messages_seen
            model_message = as_made(answer.reply.message, answer.indirect_calls)
            whole = [model_message]
            shrunk = [model_message]
            shown = _rendering_of(log, self.rounds) or rendering
            first = self.results_before + self._results_until[-1] + 1
            for number, (call, result) in enumerate(calls_of(log, self.rounds), first):
                assert result, "a round begins when the last one's calls are answered"
                whole.append(_as_sent(log, call, result, number, shown))
                little = PREVIEW_CHARACTERS if result.outcome != "ok" else SHRUNK_CHARACTERS
                short = _message(call, result, as_seen(result, number, little), None)
                shrunk.append(short if result.is_compactable else whole[-1])
                self.has_references |= _refers_back(whole[-1])
            self._add(MessageBlock.of(whole, shrunk), len(whole) - 1)

    def with_unseen(self, log: RunLog, messages_seen: int, notice: str) -> list[MessageBlock]:
        return self.blocks + _received(log.state.inbox[self.messages_seen : messages_seen], notice)

    def messages(self, blocks: list[MessageBlock], cut: Compaction) -> list[Message]:
        note = f"[Earlier turns were left out here, to fit your context. {READ_EARLIER}]"
        if gone := self._results_until[min(cut.dropped, len(self.blocks))]:
            names = f"tr_{self.results_before + 1} to tr_{self.results_before + gone}"
            note += f" [Your first {gone} tool results are {names}; {INSPECT} reads them.]"
        return compacted(blocks, cut, note)

    def _add(self, block: MessageBlock, results: int) -> None:
        self.blocks.append(block)
        self._results_until.append(self._results_until[-1] + results)


def system_messages(log: RunLog, entity: EntityConfig, hints: list[str]) -> list[Message]:
    identity = filter(None, [entity.name and f"You are {entity.name}.", entity.description])
    resources = [
        "\n".join(filter(None, [f"Reference material: {r.name or ''}".strip(), r.url, r.content]))
        for r in entity.resources
    ]
    task = task_of(log)
    text = "\n\n".join(
        filter(None, [entity.instructions or " ".join(identity), *resources, *hints, task.briefing])
    )
    own = [text_message(text, "system")] if text else []
    return own + [message for message in task.input if message.role == "system"]


def given_to(log: RunLog) -> list[Message]:
    return [message for message in task_of(log).input if message.role != "system"]


def last_request(messages: list[Message]) -> int | None:
    return max((n for n, message in enumerate(messages) if message.role == "user"), default=None)


def turn_of(log: RunLog, as_sent: bool = False) -> list[Message]:
    """What a run adds to its thread. If it ended early, its open calls are closed.

    `as_sent` gives it as the model saw it, with Cortex's own notes, which users are not shown.
    """
    state = log.state
    messages_seen = 0
    number = results_before(log)
    messages = given_to(log)
    for round_number in range(1, latest_round(log) + 1):
        if not (answer := answer_of(log, round_number)):
            continue
        messages += map(text_message, state.inbox[messages_seen : answer.messages_seen])
        messages_seen = answer.messages_seen
        if as_sent and answer.notice:
            messages.append(text_message(answer.notice))
        if answer.rejected and not as_sent:
            continue
        messages.append(as_made(answer.reply.message, answer.indirect_calls if as_sent else ()))
        shown = _rendering_of(log, round_number) or answer.rendering
        for index, (call, result) in enumerate(calls_of(log, round_number)):
            number += 1
            if result and as_sent and shown:
                messages.append(_as_sent(log, call, result, number, shown))
            elif result or state.ended:
                messages.append(_as_kept(log, tool_step(log, round_number, index), call, result))
    if log.created.workflow == SESSION:
        messages += _questions_of(log)
    messages += map(text_message, state.inbox[messages_seen:])
    has_branches = log.created.workflow not in (AGENT, BRANCH)
    if has_branches and log.created.workflow != SESSION:
        messages += _steps_of(log)
    if has_branches and state.ended and state.ended.output:
        messages.append(Message("assistant", [Text(state.ended.output)]))
    elif state.is_writing_text and state.status == "cancelled":
        # It is no answer to the messages that came while it was being written.
        later = len(state.inbox) - max(state.messages_before_call, messages_seen)
        place = len(messages) - (0 if has_branches else later)
        messages.insert(place, Message("assistant", [Text("".join(state.latest_text))]))
    return messages


def _questions_of(log: RunLog) -> Iterator[Message]:
    """What a planned agent has asked its user, each with its answer."""
    for answer in log.state.answers.values():
        asked = log.state.asked[answer.id]
        if asked.kind == "question" and answer.ok and not asked.form:
            question = orjson.loads(asked.call.arguments).get("question")
            yield text_message(str(question), "assistant")
            yield text_message(answer.text)


def _steps_of(log: RunLog) -> Iterator[Message]:
    """A thread chat's calls, each after what was said about its approval."""
    for name, branch in log.state.branches.items():
        for asked in branch.asked:
            if reply := log.state.notes.get(f"reply {asked}"):
                yield Message("assistant", [Text(reply.data["text"])])
                if answer := branch.answers.get(asked):
                    yield text_message(answer.text or ("Approved." if answer.ok else "Declined."))
        if branch.opened.call:
            yield from turn_of(BranchLog(log, name))


def _rendering_of(log: RunLog, round_number: int) -> Rendering | None:
    """Of a round's results, which the next round's prompt was the first to show."""
    following = answer_of(log, round_number + 1)
    return following.rendering if following else None


def _as_sent(
    log: RunLog, call: ToolCall, result: ToolAnswered, number: int, rendering: Rendering
) -> Message:
    bounds = task_of(log).bounds
    most = bounds and bounds.result_characters
    if most and result.length > most and result.tool != INSPECT:
        text = f"{result.text[:most]}\n[Cut short. {INSPECT} reads on in tr_{number}.]"
    else:
        fits = guess(result.text) <= rendering.window * RESULT_SHARE
        text = as_seen(result, number, result.length if fits else PLAIN_CHARACTERS)
    return _message(call, result, text, rendering.sees_images)


def _as_kept(log: RunLog, step: str, call: ToolCall, result: ToolAnswered | None) -> Message:
    if result:
        text = f"{result.text}\n{NOT_KEPT}" if result.blob else result.text
        text = with_edit(result, text)
    else:
        text = f"The run was {log.state.status} before this call had a result."
        claim = log.state.claims.get(step)
        if (claim and claim.once) or step in log.state.children:
            text += MAY_HAVE_WRITTEN
    is_error = not result or result.outcome == "error"
    return Message("tool", [ToolResult(call.id, [Text(text or "[Left out.]")], is_error)])


def _refers_back(message: Message) -> bool:
    return any(
        INSPECT in part.text for part in message.parts if isinstance(part, Text | ToolResult)
    )


def _message(call: ToolCall, result: ToolAnswered, text: str, sees_images: bool | None) -> Message:
    text = with_edit(result, text)
    if result.images and sees_images is False:
        text += "\n[The model cannot see images.]"
    images = [Image(url) for url in result.images if sees_images]
    return Message("tool", [ToolResult(call.id, [Text(text), *images], result.outcome == "error")])


def with_edit(result: ToolAnswered, text: str) -> str:
    """The model's own call stays as it was, since an earlier turn must not change."""
    if result.edited_arguments is None:
        return text
    return f"[The approver replaced this call's arguments with {result.edited_arguments}]\n{text}"


def _received(texts: list[str], notice: str) -> list[MessageBlock]:
    all_texts = [*texts, notice] if notice else texts
    return [MessageBlock.of([text_message(text)], is_pinned=True) for text in all_texts]
