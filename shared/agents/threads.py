"""Conversations that the server keeps. A thread is a log of turns, and a turn is one run."""

import time
from collections.abc import Callable
from dataclasses import replace
from secrets import token_hex

from shared.agents.rewinding import (
    MESSAGE_FORMAT,
    SentMessage,
    as_read_by,
    earlier_turn_of,
    rewind,
    was_set_aside,
)
from shared.agents.task import AgentTask, ThreadTurn
from shared.agents.thread_records import Thread, ThreadRecords, head_key, title_of
from shared.agents.thread_turns import TURN_FORMAT, given_turn, kept_turn, messages_in, opening_of
from shared.agents.transcript import MESSAGES
from shared.agents.unanswered import with_refused_hidden
from shared.core.errors import Conflict, NotFound
from shared.core.principal import Principal, user_of
from shared.llm.conversation import Json, Message
from shared.runs.log import RunLog, RunRef
from shared.runs.queries import runs_and_replays
from shared.runs.runs import Runs
from shared.runs.views import cost_view
from shared.storage.collection import Collection, Stored
from shared.storage.documents import PAGE_SIZE
from shared.storage.log import Log
from shared.storage.store import Store

REMEMBERED_TURNS = PAGE_SIZE
"""Limit: Turns of a thread that its model is given, as far as they fit. Earlier ones are
left out.
"""
FEWEST_READ = 20  # Turns, so that a long stretch of replaced ones takes few reads.
CLAIM_SECONDS = 30  # A run is created just after its claim. One that is not by now never will be.
ERASED = "[erased]"


class Threads:
    def __init__(self, store: Store, runs: Runs) -> None:
        self._store = store
        self.records = ThreadRecords(store.documents)
        self._runs = runs

    async def find(self, caller: Principal, thread_id: str) -> Thread | None:
        """Each owner has threads of their own, whatever names others use."""
        head = await self.head(caller, thread_id)
        return head.value if head else None

    async def get(self, caller: Principal, thread_id: str) -> Thread:
        """A caller who acts for no user also reaches another's, if it sees just one so named."""
        own = await self.find(caller, thread_id)
        found = [own] if own else []
        if not (own or caller.user):
            async for head in self.records.named(caller.tenant, thread_id):
                if caller.may_see(head.value.owner):
                    found.append(head.value)
                if len(found) > 1:
                    message = "user: is needed, as several owners have a thread of this name"
                    raise Conflict(message, field="user")
        if not (found and found[0].is_visible_to(caller)):
            raise _missing(thread_id)
        return found[0]

    async def claim(
        self,
        caller: Principal,
        thread_id: str,
        head: Stored[Thread] | None,
        run: RunRef,
        task: AgentTask,
        title: str,
        opening: str,
    ) -> ThreadTurn:
        """Make `run` the thread's one run at work, if its `head` is still as it was read."""
        earlier = head.value if head else None
        now = time.time()
        context_id = "" if user_of(caller.user) else task.context_id
        if not earlier:
            thread = Thread(
                id=thread_id,
                owner=caller.owner,
                log=token_hex(16),
                title=title or title_of(opening),
                entity=task.entity,
                run=run.id,
                turn=1,
                created_at=now,
                updated_at=now,
                model=task.model,
                context_id=context_id,
            )
        elif not earlier.is_visible_to(caller):
            raise _missing(thread_id)
        elif context_id and earlier.context_id not in ("", context_id):
            message = "thread: is another contextId's. Name the user, who has their own names."
            raise Conflict(message, field="thread", code="thread_of_another_context")
        else:
            is_taken = await self._is_taken(caller.tenant, earlier, run)
            thread = replace(
                earlier,
                title=title or earlier.title or title_of(opening),
                entity=task.entity,
                earlier_entities=sorted(
                    {earlier.entity, *earlier.earlier_entities} - {task.entity, ""}
                ),
                model=task.model,
                run=run.id,
                turn=earlier.turn + 1 if is_taken else earlier.turn,
                updated_at=now,
                context_id=earlier.context_id or context_id,
            )
        if not await self.records.put(caller.tenant, thread, head):
            winner = await self.find(caller, thread_id)
            if winner and winner.run == run.id:
                return ThreadTurn(thread_id, winner.log, winner.turn)  # A repeat of this request.
            raise _busy("another request's run")
        return ThreadTurn(thread_id, thread.log, thread.turn)

    async def add_turn(self, caller: Principal, thread_id: str, messages: list[Message]) -> Thread:
        """One that its caller has written. It takes its place as a run's turn does."""
        if not (head := await self.head(caller, thread_id)):
            raise _missing(thread_id)
        earlier = head.value
        turn = given_turn(messages)
        is_taken = await self._is_taken(caller.tenant, earlier, None)
        thread = replace(
            earlier,
            title=earlier.title or title_of(opening_of(turn)),
            run="",
            turn=earlier.turn + 1 if is_taken else earlier.turn,
            updated_at=time.time(),
        )
        is_claimed = await self.records.put(caller.tenant, thread, head)
        if not (
            is_claimed and await self._log(caller.tenant, thread.log).append(thread.turn, turn)
        ):
            raise _busy("another request")
        return thread

    async def keep_turn(self, log: RunLog) -> None:
        """Copy an ended run into its thread, which outlives it. Repeating this changes nothing."""
        task = log.created.task
        if log.state.ended and isinstance(task, AgentTask) and task.turn:
            thread = await self.find(log.created.caller, task.turn.thread)
            if thread and (thread.log, thread.run) == (task.turn.log, log.ref.id):
                await self.rewind(log)
                await self._log(log.ref.tenant, thread.log).append(thread.turn, kept_turn(log))

    async def earlier_turn_of(self, tenant: str, turn: ThreadTurn, message_id: str) -> int:
        sent = self._sent(tenant, turn.log)
        return await earlier_turn_of(self._log(tenant, turn.log), sent, message_id, turn.number)

    async def turns_from(self, thread: Thread, first: int, claimant: RunRef) -> list[Json]:
        """All that a run would replace. Raises while the latest is at work."""
        await self._is_taken(claimant.tenant, thread, claimant)
        if first > thread.turn:
            return []
        return await self._log(claimant.tenant, thread.log).read(first - 1, thread.turn - first + 1)

    async def rewind(self, log: RunLog) -> None:
        """Set aside the turns that a run replaces, if any. Repeating this changes nothing."""
        task = log.task_as(AgentTask)
        if task.turn and task.turn.replaces:
            place = log.ref.tenant, task.turn.log
            await rewind(self._log(*place), self._sent(*place), task.turn, task.message_id)

    async def keep_cost(self, log: RunLog) -> None:
        """A call that was cut short may be charged after its run was copied into its thread."""
        task = log.created.task
        if not (isinstance(task, AgentTask) and task.turn) or task.replay:
            return

        def with_cost(turn: Json) -> Json:
            if turn["run"] != log.ref.id or not turn["outcome"]:
                return turn
            return turn | {"outcome": turn["outcome"] | cost_view(log)}

        await self.keep_turn(log)  # Or a copy that is under way could bring the old cost back.
        await self._log(log.ref.tenant, task.turn.log).rewrite(task.turn.number, with_cost)

    async def recent_turns(self, tenant: str, turn: ThreadTurn | None) -> list[Json]:
        """Those before `turn`, as far back as a model is given them. Replaced ones do not count."""
        turns: list[Json] = []
        wanted = REMEMBERED_TURNS
        last = turn.number - 1 if turn else 0
        while turn and last and wanted > 0:
            after = max(0, last - max(wanted, FEWEST_READ))
            page = await self._log(tenant, turn.log).read(after, last - after)
            page = [as_read_by(turn, number, kept) for number, kept in enumerate(page, after + 1)]
            wanted -= sum(not was_set_aside(kept, turn.number) for kept in page)
            turns = page + turns
            last = after
        return with_refused_hidden(turns)

    async def history(self, tenant: str, turn: ThreadTurn) -> list[Message]:
        return messages_in(await self.recent_turns(tenant, turn))

    async def turn(self, tenant: str, thread: Thread, number: int) -> tuple[Json, list[Message]]:
        """The latest is read from its run while that is at work. A replaced one shows nothing."""
        kept = await self._log(tenant, thread.log).read(number - 1, 1)
        if thread.run and not kept:
            log = self._runs.log(RunRef(tenant, thread.run))
            if (await log.refresh()).created:
                kept = [kept_turn(log)]
        if not kept:
            return {}, []
        shown = [] if kept[0]["is_replaced"] else kept[0]["messages"]
        return kept[0], MESSAGES.validate_python(shown)

    async def turns(self, tenant: str, thread: Thread) -> list[Json]:
        """Those whose runs have ended."""
        return await self._log(tenant, thread.log).read(0, thread.turn)

    async def rewrite(self, tenant: str, thread: Thread, change: Callable[[Json], Json]) -> bool:
        """Take erased words out of its turns, and out of a title that repeats them."""
        first = await self._log(tenant, thread.log).read(0, 1)
        opening = opening_of(first[0]) if first else ""
        is_title = opening and thread.title == title_of(opening)
        if is_title and opening_of(change(first[0])) != opening:
            await self.records.edit(tenant, thread, lambda head: replace(head, title=ERASED))

        def rewritten(turn: Json) -> Json:
            edited = change(turn)
            # The model's own copy of the turn may hold what was taken out.
            return turn if edited == turn else edited | {"as_sent": None}

        return await self._log(tenant, thread.log).rewrite_all(rewritten)

    async def rewrite_turn(
        self, tenant: str, thread: Thread, number: int, change: Callable[[Json], Json]
    ) -> bool:
        """False if its run has not ended."""
        if number == thread.turn and thread.run:
            log = self._runs.log(RunRef(tenant, thread.run))
            if (await log.refresh()).created:
                await self.keep_turn(log)
        kept = await self._log(tenant, thread.log).read(number - 1, 1)

        def edited(turn: Json) -> Json:
            return change(turn) | {"is_edited": True} if turn["run"] == kept[0]["run"] else turn

        if kept:
            await self.rewrite(tenant, thread, edited)
        return bool(kept)

    async def hand_over(self, tenant: str, thread: Thread, deleted: str, successor: str) -> None:
        """From an entity that is being deleted, to another that took part."""

        def edit(head: Thread) -> Thread:
            entity = successor if head.entity == deleted else head.entity
            earlier = [name for name in head.earlier_entities if name != deleted]
            return replace(head, entity=entity, earlier_entities=earlier)

        await self.records.edit(tenant, thread, edit)

    async def discard(self, tenant: str, thread: Thread) -> None:
        """The thread alone. `deletion.py` also deletes its runs, and what came of them."""
        await self._log(tenant, thread.log).delete()
        await self._sent(tenant, thread.log).delete_where(lambda _: True)
        await self.records.heads(tenant, thread).delete(head_key(thread.id, thread.owner))
        await self.records.remove_rows(tenant, thread)
        await self._log(tenant, thread.log).delete()  # Again: a run's own end may have added to it.

    async def runs_of(self, tenant: str, thread: Thread) -> list[RunLog]:
        """Those that are still kept. Others' threads may have the same name."""
        everyone = Principal(tenant, "operator")
        views = runs_and_replays(
            self._runs, everyone, {"thread": thread.id, "user": user_of(thread.owner)}
        )
        logs = []
        async for view in views:
            log = self._runs.log(RunRef(tenant, view["id"]))
            created = (await log.refresh()).created
            task = created.task if created else None
            turn = task.turn if isinstance(task, AgentTask) else None
            if turn and turn.log == thread.log:
                logs.append(log)
        return logs

    async def head(self, caller: Principal, thread_id: str) -> Stored[Thread] | None:
        for owner in caller.owners:
            if head := await self.records.head(caller.tenant, thread_id, owner):
                return head
        return None

    async def _is_taken(self, tenant: str, thread: Thread, claimant: RunRef | None) -> bool:
        """Whether the thread's latest turn has happened. Raises while it is happening."""
        turns = self._log(tenant, thread.log)
        if not thread.turn or await turns.exists(thread.turn):
            return True
        if not thread.run:
            if time.time() < thread.updated_at + CLAIM_SECONDS:
                raise _busy("another request")
            return False
        log = self._runs.log(RunRef(tenant, thread.run))
        if (await log.refresh()).ended:
            await self.keep_turn(log)
        elif log.state.waits_only_for("tool_call"):  # Its client has moved on without answering.
            await self._runs.cancel(log)
            await self.keep_turn(log)
        if await turns.exists(thread.turn):
            return True
        is_coming = log.state.created or time.time() < thread.updated_at + CLAIM_SECONDS
        if is_coming and log.ref != claimant:
            raise _busy(thread.run)
        return False

    def _log(self, tenant: str, name: str) -> Log:
        return Log(self._store, f"{tenant}/thread-turns/{name}", TURN_FORMAT)

    def _sent(self, tenant: str, name: str) -> Collection[SentMessage]:
        partition = f"{tenant}/thread-message-ids/{name}"
        return Collection(self._store.documents, partition, MESSAGE_FORMAT, SentMessage)


def _missing(thread_id: str) -> NotFound:
    return NotFound(f"There is no thread '{thread_id[:100]}'.", code="thread_not_found")


def _busy(run: str) -> Conflict:
    message = f"thread: is busy with {run}. Wait for that, or cancel it."
    return Conflict(message, field="thread", code="thread_busy")
