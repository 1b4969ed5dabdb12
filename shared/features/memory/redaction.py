"""Taking erased memories' words out of the runs and threads of the entity that held them.

In the turn that a memory came from, the reply is erased too, since it may repeat it. The record of
what its tools did stays. A changed turn is no longer shown to the model.
"""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from typing import Any

import orjson

from shared.agents.entities import Entities
from shared.agents.rounds import task_of
from shared.agents.task import AgentTask
from shared.agents.thread_lists import ThreadLists
from shared.agents.thread_records import Thread
from shared.agents.threads import ERASED, Threads
from shared.agents.transcript import MESSAGES, turn_of
from shared.core.principal import Principal, user_of
from shared.features.memory.ids import message_id
from shared.features.memory.namespace import Address
from shared.features.memory.records import MEMORY_ID, Memory
from shared.llm.conversation import Json, Message
from shared.llm.stored_responses import StoredResponses
from shared.runs.deletion import rewrite_run
from shared.runs.entries import ModelAnswered
from shared.runs.log import RunLog
from shared.runs.queries import runs_of_entity
from shared.runs.runs import Runs

TEXT_FIELDS = ("text", "output", "briefing")  # The fields in which people and models speak.
# A shorter text, such as "yes", also stands in messages that have nothing to do with it.
DISTINCT_CHARACTERS = 20
MOST_SEARCHED = 50  # Texts. Past that, memories are found by their ids alone.


class ErasedMemories:
    """The memories that go, and how that changes a stored entry or turn."""

    def __init__(self, memories: Collection[Memory], only_recalled: bool = False) -> None:
        self._only_recalled = only_recalled
        self._ids = {memory.id for memory in memories}
        self._id_by_text = {memory.text: memory.id for memory in memories}
        texts = [m.text for m in memories if len(m.text) >= DISTINCT_CHARACTERS]
        self._whole_texts = set(texts)
        searched = texts if len(texts) <= MOST_SEARCHED else []
        # A tool's arguments and results hold them as JSON.
        self._spellings = {*searched, *map(_as_json, searched)}
        self._spared: set[str | None] = set()

    def came_from(self, run: str, at: float, messages: list[Message]) -> bool:
        if self._only_recalled:
            return False
        texts = [message.own_words for message in messages if message.role == "user"]
        numbers = range(len(texts) + 1)
        return not self._whole_texts.isdisjoint(texts) or any(
            message_id(run, at, number) in self._ids for number in numbers
        )

    def in_turn(self, messages: list[Message]) -> "ErasedMemories":
        """What goes from the turn that has these messages."""
        if not self._only_recalled:
            return self
        texts = [message.text for message in messages if message.role == "user"]
        spelt = [*texts, *map(_as_json, texts)]
        rest = copy(self)
        rest._spellings = {s for s in self._spellings if not any(s in text for text in spelt)}
        rest._spared = {self._id_by_text.get(text) for text in texts}
        return rest

    def without(self, value: Any, is_source: bool, field: str = "") -> Any:
        """In the run that a memory came from, the reply goes too, since it may repeat it."""
        if isinstance(value, list):
            return [self.without(item, is_source, field) for item in value]
        if isinstance(value, dict):
            # What its tools did stays on record.
            is_source = is_source and value.get("type") not in ("tool_answered", "tool_result")
            return {name: self.without(item, is_source, name) for name, item in value.items()}
        if not isinstance(value, str) or not value:
            return value
        if field in TEXT_FIELDS and (is_source or self._is_named_in(value)):
            return ERASED
        if field in (*TEXT_FIELDS, "arguments"):
            for spelling in self._spellings:
                value = value.replace(spelling, ERASED)
        return value

    def _is_named_in(self, text: str) -> bool:
        return not self._ids.isdisjoint(set(MEMORY_ID.findall(text)) - self._spared)


@dataclass(frozen=True)
class Redaction:
    entities: Entities
    runs: Runs
    threads: Threads
    responses: StoredResponses

    async def of_memories(
        self, address: Address, memories: Collection[Memory], only_recalled: bool = False
    ) -> Json:
        """Returns the runs and threads that were changed. It can be repeated.

        `only_recalled` is for a deleted thread's memories: what the user said elsewhere stays.
        """
        changed: Json = {"runs": [], "threads": []}
        if not (memories and await self.entities.find(address.tenant, address.name)):
            return changed
        erased = ErasedMemories(memories, only_recalled)
        user = user_of(address.owner)
        askers = {Principal.of_owner(address.tenant, address.owner)}
        for log in await runs_of_entity(self.runs, address.tenant, user, address.name):
            if user or address.owner in (None, log.created.caller.owner):
                askers.add(Principal.of_owner(address.tenant, log.created.caller.owner))
                if log.state.ended and await self._of_run(log, erased):
                    changed["runs"].append(log.ref.id)
        lists = ThreadLists(self.threads)
        threads = {t.log: t for asker in askers async for t in lists.all(asker, own=True)}
        if user:  # A thread outlives the runs that would lead to it.
            threads |= {t.log: t async for t in lists.about(address.tenant, user)}
        for thread in threads.values():
            is_entitys = address.name in (thread.entity, *thread.earlier_entities)
            if is_entitys and await self._of_thread(address, thread, erased):
                changed["threads"].append(thread.id)
        return changed

    async def of_request(self, log: RunLog) -> None:
        """A run that erased a memory was shown it, and to ask for that is often to say it again.

        Its reply stays, as the user may not have read it yet.
        """
        await rewrite_run(self.runs, log, _without_request)
        task = log.created.task
        turn = task.turn if isinstance(task, AgentTask) else None
        thread = await self.threads.find(log.created.caller, turn.thread) if turn else None

        def change(kept: Json) -> Json:
            if kept["run"] != log.ref.id:
                return kept
            messages = MESSAGES.dump_python(turn_of(log), mode="json")
            return kept | {"messages": messages, "is_replayed": False}

        if thread:
            await self.threads.rewrite(log.ref.tenant, thread, change)

    async def _of_run(self, log: RunLog, erased: ErasedMemories) -> bool:
        messages = turn_of(log)
        run, at = log.ref.id, log.created.at
        replay = task_of(log).replay
        if replay and replay.source:  # It has the same request.
            run, at = replay.source, replay.source_at
        is_source = erased.came_from(run, at, messages)
        in_run = erased.in_turn(messages)
        if is_source:
            await self.responses.delete_for(log.ref.tenant, [log.ref.id])
        replies = {
            step: result.reply.message
            for step, result in log.state.results.items()
            if isinstance(result, ModelAnswered)
        }
        # A reply is also stored in the pieces that were streamed, which no search would match.
        quoting = {
            (kind, step)
            for step, reply in replies.items()
            for kind, text in (("delta", reply.text), ("reasoning_piece", reply.reasoning))
            if in_run.without(text, False, "text") != text
        }

        def change(entry: Json) -> Json:
            if (entry["type"], entry.get("step")) in quoting:
                return entry | {"text": ""}
            redacted: Json = in_run.without(entry, is_source)
            return redacted

        return await rewrite_run(self.runs, log, change)

    async def _of_thread(self, address: Address, thread: Thread, erased: ErasedMemories) -> bool:
        def change(turn: Json) -> Json:
            if thread.owner != address.owner and turn["context_id"] not in ("", address.owner):
                return turn  # Another user's, in a thread of their common key.
            messages = MESSAGES.validate_python(turn["messages"])
            is_source = erased.came_from(turn["run"], turn["at"], messages)
            redacted = erased.in_turn(messages).without(turn, is_source)
            # A provider refuses reasoning whose words no longer match its signature.
            return turn if redacted == turn else redacted | {"is_replayed": False}

        return await self.threads.rewrite(address.tenant, thread, change)


def _as_json(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


def _without_request(entry: Json) -> Json:
    is_memory = entry["type"] == "tool_answered" and entry["tool"].startswith("memory__")
    if is_memory:
        return entry | {"text": ERASED}
    if entry["type"] == "model_answered":
        prompt = ErasedMemories(()).without(entry.get("prompt"), is_source=True)
        return entry | {"briefing": "", "prompt": prompt}
    if entry["type"] == "created":
        return ErasedMemories(()).without(entry, is_source=True)  # type: ignore[no-any-return]
    return entry
