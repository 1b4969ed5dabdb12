"""Deleting a thread or an entity, with all that came of it.

What leads to the rest goes last, so a deletion that was cut short can be asked for again.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from shared.agents.editing import EntityEditor
from shared.agents.entities import Entity
from shared.agents.past_runs import Cleaner, PastRun
from shared.agents.task import AgentTask
from shared.agents.thread_lists import ThreadLists
from shared.agents.thread_records import Thread
from shared.agents.thread_turns import run_of_turn
from shared.agents.threads import Threads
from shared.agents.transcript import turn_of
from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.files.files import Files
from shared.files.records import thread_list
from shared.llm.conversation import Json
from shared.runs.deletion import delete_run
from shared.runs.family import family_of
from shared.runs.log import RunLog, RunRef
from shared.runs.queries import runs_and_replays
from shared.runs.runs import Runs
from shared.runs.views import stored_files_of

EntityCleaner = Callable[[str, Entity], Awaitable[None]]  # Given the tenant.


@dataclass(frozen=True)
class Deletion:
    runs: Runs
    threads: Threads
    editor: EntityEditor
    files: Files
    cleaners: Sequence[Cleaner]
    entity_cleaners: Sequence[EntityCleaner]

    async def of_thread(self, tenant: str, thread: Thread) -> None:
        logs = await self.threads.runs_of(tenant, thread)
        # In format 1 a thread may have no owner, unlike its later runs and files.
        for owner in {thread.owner, *(log.created.caller.owner for log in logs)}:
            await self._delete_uploads(Principal.of_owner(tenant, owner), thread)
        await self._delete_runs(tenant, logs)
        turns = await self.threads.turns(tenant, thread)
        await self._clean(
            tenant, [run_of_turn(turn, thread.owner, thread.entity) for turn in turns]
        )
        await self.threads.discard(tenant, thread)

    async def of_entity(self, caller: Principal, entity_id: str) -> None:
        await self.editor.check_own(caller, entity_id)
        entity = await self.editor.entities.get(caller, entity_id, "id")
        # First, or after a crash the next entity of that name would find it all.
        await self._clear_entity(caller.tenant, entity)
        await self.editor.delete(caller, entity_id)
        await self._clear_entity(caller.tenant, entity)  # A run may have begun meanwhile.

    async def _clear_entity(self, tenant: str, entity: Entity) -> None:
        everyone = Principal(tenant, "operator")
        views = runs_and_replays(self.runs, everyone, {"entity": entity.id})
        logs = [self.runs.log(RunRef(tenant, view["id"])) async for view in views]
        for log in logs:
            if (await log.refresh()).created:
                await self.runs.cancel(log)
        for clean in self.entity_cleaners:
            await clean(tenant, entity)
        async for thread in ThreadLists(self.threads).all(everyone):
            if entity.id in (thread.entity, *thread.earlier_entities):
                await self._remove_from(tenant, thread, entity.id)
        await self._delete_runs(tenant, logs)

    async def _remove_from(self, tenant: str, thread: Thread, entity_id: str) -> None:
        """A thread that other entities took part in keeps their turns."""
        turns = [
            run_of_turn(turn, thread.owner, thread.entity)
            for turn in await self.threads.turns(tenant, thread)
        ]
        others = [turn.entity for turn in turns if turn.entity != entity_id]
        if thread.entity != entity_id:
            others.append(thread.entity)
        if not others:
            return await self.of_thread(tenant, thread)
        own = [turn for turn in turns if turn.entity == entity_id]
        await self._clean(tenant, own)
        own_runs = {turn.id for turn in own}

        def emptied(turn: Json) -> Json:
            if turn["run"] not in own_runs:
                return turn
            return turn | {"messages": [], "is_replayed": False, "outcome": None, "files": []}

        await self.threads.rewrite(tenant, thread, emptied)
        return await self.threads.hand_over(tenant, thread, entity_id, others[-1])

    async def _delete_uploads(self, owner: Principal, thread: Thread) -> None:
        async for file in self.files.own(owner, thread_list(thread.id)):
            with suppress(NotFound):
                await self.files.delete(file)

    async def _delete_runs(self, tenant: str, logs: list[RunLog]) -> None:
        family = [member for log in logs for member in await family_of(self.runs, log)]
        for log in family:  # So that nothing more comes of them.
            await self.runs.cancel(log)
        await self._clean(tenant, [_of_log(log) for log in family])
        for log in reversed(family):
            await delete_run(self.runs, log, even_if_awaited=True)

    async def _clean(self, tenant: str, past: list[PastRun]) -> None:
        if past:
            for clean in self.cleaners:
                await clean(tenant, past)


def _of_log(log: RunLog) -> PastRun:
    created = log.created
    task = log.created.task
    owner = created.caller.owner
    files = stored_files_of(log)
    if isinstance(task, AgentTask):
        messages = turn_of(log)
        return PastRun(log.ref.id, created.at, task.entity, owner, task.context_id, messages, files)
    return PastRun(log.ref.id, created.at, "", owner, "", [], files)
