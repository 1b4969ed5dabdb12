"""Killing the process that works on a run, as far as the run's log can tell."""

from dataclasses import dataclass
from pathlib import Path

from shared.runs.errors import Superseded
from shared.storage.documents import Body
from shared.storage.log import SEVERAL
from shared.storage.sqlite import SqliteDocuments

# The entries with which a worker begins or ends a step.
STEPS = ("step_claimed", "model_answered", "tool_answered", "asked", "ended")


@dataclass
class Kill:
    """It comes once, just before an entry would have been stored."""

    at_step: int | None = None
    before: str | None = None
    after: str | None = None
    is_paused: bool = False
    has_come: bool = False
    steps: int = 0

    def is_due(self, entries: list[Body]) -> bool:
        """Those of one write."""
        if self.is_paused or self.has_come or entries[0].get("type") not in STEPS:
            return False
        self.steps += 1
        self.has_come = self.steps == self.at_step or any(map(self._is_named, entries))
        return self.has_come

    def _is_named(self, entry: Body) -> bool:
        if entry["type"] == "step_claimed" and entry.get("call"):
            return bool(entry["call"]["name"] == self.before)
        return bool(entry["type"] == "tool_answered" and entry["tool"] == self.after)


class KillableDocuments(SqliteDocuments):
    """SQLite in memory. It outlasts its hosts, as a file would."""

    def __init__(self, kill: Kill) -> None:
        super().__init__(Path(":memory:"))
        self.is_dead = False  # No log takes an entry until its host has been started again.
        self._kill = kill

    async def create(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        entries = body.get(SEVERAL, [body])
        if "/runs/" in partition and (self.is_dead or self._kill.is_due(entries)):
            self.is_dead = True
            raise Superseded("The process has been killed.")
        return await super().create(partition, key, body, ttl)

    async def close(self) -> None:
        """A host that stops leaves it open."""

    async def discard(self) -> None:
        await super().close()
