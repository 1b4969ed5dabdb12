"""What sessions have taught: task types that planners made up, and additions to blueprints.

It is text that a model wrote from one user's request, so it waits here, with its owner, until an
operator approves it. Learning can add no tool, handler or right.
"""

import time
from collections.abc import AsyncIterator, Callable, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from typing import TypeVar

from shared.config import Config
from shared.config.pipeline import PRINCIPALS_FOR
from shared.core.errors import Conflict, NotFound
from shared.core.principal import Principal
from shared.features.planning import blueprints
from shared.llm.conversation import Json
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.users.personal_data import Exported

T = TypeVar("T")
MAX_STAGED = 200
"""Limit: Learned texts that wait for review in a tenant. The oldest are dropped."""
MAX_LEARNED = 100
"""Limit: Learned task types that a tenant has approved. No more can be approved."""
MAX_HISTORY = 100
MAX_PRINCIPALS = 100


def _without_automatic_promotions(body: Json) -> Json:
    """Format 1 promoted a type once enough users had confirmed it. Those wait for review again."""
    history = [c | {"is_undone": True} if c["run"] else c for c in body["history"]]
    applied = (c for c in history if c["action"] == "applied" and not c["is_undone"])
    approved = {name for change in applied for name in change["tasks"]}
    tasks = {}
    staged = dict(body["staged"])
    for name, description in body["tasks"].items():
        if name in approved:
            tasks[name] = description
        else:
            staged[name] = {"description": description}
    return body | {"tasks": tasks, "staged": staged, "history": history}


FORMAT = Format("learned tasks", [_without_automatic_promotions])


@dataclass(frozen=True)
class BlueprintSection:
    """A section of a task type's blueprint."""

    task: str
    section: str

    def name_for(self, text: str) -> str:
        """No task type's name has a colon."""
        return f"{self.task}:{_digest(f'{self.section} {text}')[:8]}"


@dataclass
class LearnedTaskType:
    description: str
    principals: list[str] = field(default_factory=list)  # As hashes.
    owner: str | None = None  # Of the request that it was written from. Format 1 kept none.
    run: str | None = None  # That it was written from.
    blueprint: BlueprintSection | None = None  # Where it would be added, if it is no task type.

    def is_from(self, user: str) -> bool:
        if self.owner:
            return self.owner == user
        return self.principals[:1] == [_digest(f"user {user}")]

    @property
    def confidence(self) -> str:
        met = [level for level, count in PRINCIPALS_FOR.items() if len(self.principals) >= count]
        return met[-1] if met else "none"


@dataclass
class LearnedChange:
    action: str
    tasks: list[str]
    at: float
    run: str | None = None  # In format 1, a run could promote a type.
    is_undone: bool = False


@dataclass
class Learned:
    staged: dict[str, LearnedTaskType] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)  # Descriptions.
    rejected: list[str] = field(default_factory=list)
    history: list[LearnedChange] = field(default_factory=list)

    def promote(self, names: list[str]) -> list[str]:
        names = names[: MAX_LEARNED - len(self.tasks)]
        self.tasks |= {name: self.staged.pop(name).description for name in names}
        self.record("applied", names)
        return names

    def record(self, action: str, names: list[str]) -> None:
        if names:
            self.history = [*self.history, LearnedChange(action, names, time.time())][-MAX_HISTORY:]

    def confirmed_by(self, principals: int) -> list[str]:
        """Task types only."""
        types = {name: delta for name, delta in self.staged.items() if not delta.blueprint}
        return [name for name, delta in types.items() if len(delta.principals) >= principals]

    def without(self, user: str) -> "Learned":
        """Without what waits from this user's requests, and that they confirmed anything."""
        staged = {name: d for name, d in self.staged.items() if not d.is_from(user)}
        for delta in staged.values():
            delta.principals = [p for p in delta.principals if p != _digest(f"user {user}")]
        return replace(self, staged=staged)

    def check_staged(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in self.staged]:
            raise NotFound(f"No task '{unknown[0]}' is staged.")


@dataclass(frozen=True)
class LearnedTaskTypes:
    config: Config
    documents: Documents

    formats = (FORMAT.name, blueprints.FORMAT.name)
    places = ("learned", "blueprints")

    async def of(self, tenant: str) -> Learned:
        return await self._by_agent(tenant).get(self._agent) or Learned()

    async def stage(
        self, tenant: str, proposed: Mapping[str, LearnedTaskType], source: Principal | None
    ) -> list[str]:
        """Return those that wait for review. Repeating it changes nothing."""
        confirming = []
        if source:
            confirming = [_digest(f"user {source.user}" if source.user else f"key {source.key}")]

        def edit(learned: Learned) -> list[str]:
            names = [n for n in proposed if n not in learned.tasks and n not in learned.rejected]
            for name in names:  # Each moves to the end, so that the longest unused is dropped.
                new = replace(proposed[name], owner=source.owner if source else None)
                delta = learned.staged.pop(name, new)
                delta.principals = [*dict.fromkeys(delta.principals + confirming)][:MAX_PRINCIPALS]
                learned.staged[name] = delta
            learned.staged = dict([*learned.staged.items()][-MAX_STAGED:])
            return names

        return await self._change(tenant, edit)

    async def apply(self, tenant: str, names: Sequence[str]) -> list[str]:
        """Return those that there was room for. A blueprint must have been given its additions."""

        def edit(learned: Learned) -> list[str]:
            learned.check_staged(names)
            additions = [name for name in dict.fromkeys(names) if learned.staged[name].blueprint]
            for name in additions:
                del learned.staged[name]
            types = [name for name in dict.fromkeys(names) if name not in additions]
            return additions + learned.promote(types)

        return await self._change(tenant, edit)

    async def reject(self, tenant: str, names: Sequence[str]) -> None:
        def edit(learned: Learned) -> None:
            learned.check_staged(names)
            learned.staged = {name: d for name, d in learned.staged.items() if name not in names}
            learned.rejected = [*learned.rejected, *names][-MAX_STAGED:]
            learned.record("rejected", list(names))

        await self._change(tenant, edit)

    async def roll_back(self, tenant: str, at: float | None = None) -> LearnedChange:
        """The latest promotion or rejection, which must be the one made `at`, if that is given."""

        def edit(learned: Learned) -> LearnedChange:
            change = next((c for c in reversed(learned.history) if not c.is_undone), None)
            if not change:
                raise Conflict("There is nothing to roll back.")
            if at not in (None, change.at):
                raise Conflict("That is no longer the latest change. Look at the history again.")
            change.is_undone = True
            learned.tasks = {n: text for n, text in learned.tasks.items() if n not in change.tasks}
            learned.rejected = [name for name in learned.rejected if name not in change.tasks]
            return change

        return await self._change(tenant, edit)

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        """What no operator has approved yet. Approved text, as in a blueprint, is theirs."""
        found = []
        async for stored in self._by_agent(tenant).scan():
            for name, delta in stored.value.staged.items():
                if delta.is_from(user):
                    place = delta.blueprint and asdict(delta.blueprint)
                    about = {"name": name, "description": delta.description, "blueprint": place}
                    found.append({"agent": stored.key, **about})
        if found:
            yield Exported("learned.json", found)

    async def erase(self, tenant: str, user: str) -> None:
        records = self._by_agent(tenant)
        async for stored in records.scan():
            await records.change(stored.key, lambda learned: learned.without(user))

    async def delete_for(self, tenant: str, runs: Container[str | None]) -> None:
        """What waits for review in the words of these runs."""

        def without(learned: Learned) -> Learned | None:
            staged = {name: d for name, d in learned.staged.items() if d.run not in runs}
            return None if staged == learned.staged else replace(learned, staged=staged)

        records = self._by_agent(tenant)
        async for stored in records.scan():
            await records.change(stored.key, without)

    def _by_agent(self, tenant: str) -> Collection[Learned]:
        return Collection(self.documents, f"{tenant}/learned", FORMAT, Learned)

    async def _change(self, tenant: str, edit: Callable[[Learned], T]) -> T:
        results: list[T] = []

        def edited(learned: Learned) -> Learned:
            results.append(edit(learned))
            return learned

        await self._by_agent(tenant).change(self._agent, edited, default=Learned)
        return results[-1]

    @property
    def _agent(self) -> str:
        assert self.config.agent
        return self.config.agent.id


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
