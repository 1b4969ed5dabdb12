"""What memory adds to the core. Its libraries are imported only if it is used."""

from collections.abc import AsyncIterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from shared.agents.earlier import replaced_runs
from shared.agents.entities import Entity
from shared.agents.past_runs import PastRun
from shared.agents.task import AgentTask
from shared.feature import Feature, SweepJob
from shared.features.memory.dream_run import DreamKind
from shared.features.memory.marks import due_namespaces
from shared.features.memory.toolset import MemoryTools
from shared.runs.entries import ToolAnswered
from shared.runs.log import RunLog
from shared.services import Services
from shared.users.personal_data import Exported, Impersonal, json_lines

if TYPE_CHECKING:
    from shared.features.memory.service import Memories


class MemoryFeature(Feature):
    formats = ("memory entry", "memory snapshot", "namespace")
    places = ("memory-logs", "memory-snapshots", "memory-lists", "memory-due")
    impersonal_data = (Impersonal(["memory export"], [], "A file outside the store."),)

    def __init__(self, services: Services) -> None:
        self._services = services
        self._tools = MemoryTools(lambda: self.memories, services.agents.threads)
        self.toolsets = [self._tools]
        self.run_kinds = [DreamKind(lambda log, epoch: self.memories.dream_on(log, epoch))]
        self.sweep_jobs = [SweepJob("Memory upkeep", self.sweep)]
        self.personal_data = [self]

    @cached_property
    def memories(self) -> "Memories":
        from shared.features.memory.service import Memories

        return Memories(self._services)

    async def run_changed(self, log: RunLog) -> None:
        if not log.state.ended:
            return
        # The agent that remembered them may not be the one that has answered in their place.
        if replaced := await replaced_runs(self._services.agents.threads, log):
            await self.delete_for_runs(log.ref.tenant, replaced)
        try:
            await self._keep_messages(log)
        finally:  # An embedder's failure must not leave erased words in the run.
            await self._redact_if_it_erased(log)

    async def _keep_messages(self, log: RunLog) -> None:
        task = log.created.task
        has_model = self._services.config.memory.model not in (None, "none")
        if (log.state.inbox or has_model) and isinstance(task, AgentTask):
            entity = await self._services.agents.entities.find(log.ref.tenant, task.entity)
            if entity:
                await self._tools.keep_messages(log, entity)

    async def _redact_if_it_erased(self, log: RunLog) -> None:
        answers = (each for each in log.state.results.values() if isinstance(each, ToolAnswered))
        if any(answer.tool == "memory__erase" and answer.outcome == "ok" for answer in answers):
            await self.memories.redaction.of_request(log)

    async def delete_for_runs(self, tenant: str, past: Sequence[PastRun]) -> None:
        from shared.features.memory.deletion import erase_for_runs

        await erase_for_runs(self.memories, tenant, past)

    async def delete_for_entity(self, tenant: str, entity: Entity) -> None:
        from shared.features.memory.deletion import erase_for_entity

        await erase_for_entity(self.memories, tenant, entity)

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        async for namespace in self.memories.namespaces.of_user(tenant, user):
            lines = json_lines(namespace.contents())
            yield Exported(f"memory/{namespace.address.name}.jsonl", lines)

    async def erase(self, tenant: str, user: str) -> None:
        """Each log stays, emptied, which is how other instances learn to forget."""
        namespaces = self.memories.namespaces
        async for namespace in namespaces.of_user(tenant, user):
            await namespace.erase(None)
            await namespace.purge()
            await namespaces.clear(namespace.address)
            await namespaces.unlist(namespace.address)

    async def sweep(self) -> None:
        if not await due_namespaces(self._services.store.documents).collection.is_empty():
            await self.memories.sweep()

    async def close(self) -> None:
        if "memories" in vars(self):
            await self.memories.namespaces.close()
