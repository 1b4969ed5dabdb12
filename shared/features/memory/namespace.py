"""One namespace on one instance: its graph, kept in step with its log.

Each entry of the log is a list of changes, decided against the graph as the earlier entries left
it. An instance starts from a snapshot, and reads the log's tail before each call. Search scans
every vector, so it misses nothing and costs in proportion to the namespace.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

import orjson

from shared.core.errors import Erased, Unavailable
from shared.features.memory.graph import Graph
from shared.features.memory.records import FORMAT, Op
from shared.features.memory.snapshots import Snapshots
from shared.llm.conversation import Json
from shared.storage.documents import PAGE_SIZE
from shared.storage.log import Log
from shared.storage.store import Store

logger = logging.getLogger("cortex.memory")
RECALL_SECONDS = 0.5  # Recalls are written in batches, so that a query waits for no write.
SNAPSHOT_ENTRIES, SNAPSHOT_GROWTH = 1000, 0.2  # Whichever is more, in entries since the last.
PURGED_TOGETHER, PURGED_BETWEEN_NOTES = 25, 1000


@dataclass(frozen=True, slots=True)
class Address:
    tenant: str
    owner: str | None  # None if an entity shares it, or if format 1 knew no user for it.
    name: str

    @property
    def key(self) -> str:
        return sha256(orjson.dumps([self.owner, self.name])).hexdigest()[:40]


class Namespace:
    """`graph` may lag behind the store, but a commit never succeeds on a stale one."""

    def __init__(self, store: Store, address: Address) -> None:
        self.address = address
        self.graph = Graph()
        self._log = Log(store, f"{address.tenant}/memory-logs/{address.key}", FORMAT)
        self._snapshots = Snapshots(store, f"{address.tenant}/memory-snapshots/{address.key}")
        self._lock = asyncio.Lock()
        self._saved_at_entry: int | None = None
        self._recalled: list[str] = []
        self._chores: dict[str, asyncio.Task[None]] = {}

    async def refresh(self) -> Graph:
        async with self._lock:
            await self._catch_up()
        return self.graph

    async def commit(self, decide: Callable[[Graph], list[Op]]) -> list[Op]:
        """Append and return what `decide` makes of the graph. After a lost race it decides anew."""
        async with self._lock:
            await self._catch_up(only_at_first=True)
            while ops := decide(self.graph):
                entry = {"at": time.time(), "ops": ops}
                if await self._log.append(self.graph.tail + 1, entry):
                    self._apply(entry)
                    break
                await self._catch_up()
        unsaved = self.graph.tail - (self._saved_at_entry or 0)
        if unsaved >= max(SNAPSHOT_ENTRIES, SNAPSHOT_GROWTH * len(self.graph.rows)):
            self._in_background("snapshot", self.save_snapshot)
        return ops

    async def contents(self) -> AsyncIterator[Json]:
        for thing in self.graph.contents():
            yield thing

    def note_recall(self, memory_ids: list[str]) -> None:
        async def soon() -> None:
            while self._recalled:
                await asyncio.sleep(RECALL_SECONDS)
                await self.write_recalls()

        self._recalled += memory_ids
        self._in_background("recall", soon)

    async def write_recalls(self) -> None:
        if recalled := self._recalled:
            self._recalled = []
            await self.commit(lambda _: [{"op": "recall", "recalled": recalled}])

    async def erase(self, memory_ids: Callable[[Graph], list[str]] | None) -> None:
        """Write the tombstone, from which on nothing finds them. None means the whole namespace."""

        def tombstone(graph: Graph) -> list[Op]:
            erased = memory_ids(graph) if memory_ids else None
            entries = sorted({n for i in erased or () for n in graph.mentions.get(i, ())})
            return [{"op": "erase", "erased": erased, "entries": entries}]

        await self.commit(tombstone)

    async def purge(self) -> None:
        """Take what was erased out of the log and the snapshots. It can be stopped and repeated."""
        for tombstone, purge in list((await self.refresh()).purges.items()):
            await self._snapshots.discard_all()
            erased = purge["erased"] and set(purge["erased"])
            entries = range(1, int(tombstone)) if erased is None else purge["entries"]
            for done in range(purge["done"], len(entries), PURGED_TOGETHER):
                if done and not done % PURGED_BETWEEN_NOTES:
                    await self._note_purge(tombstone, done)
                batch = entries[done : done + PURGED_TOGETHER]
                cleanse = partial(_without, erased)
                await asyncio.gather(*(self._log.rewrite(n, cleanse) for n in batch))
            await self._snapshots.discard_all()  # Another instance may have been writing one.
            await self._note_purge(tombstone, None)
            self._saved_at_entry = 0

    async def save_snapshot(self) -> None:
        self._saved_at_entry = tail = self.graph.tail
        try:
            await self._snapshots.publish(await self._snapshots.write(self.graph))
        finally:  # Whole or in part, it may hold what was erased meanwhile.
            if (await self.refresh()).erased_at_entry > tail:
                await self._snapshots.discard_all()

    async def close(self) -> None:
        for chore in self._chores.values():
            chore.cancel()
        await asyncio.gather(*self._chores.values(), return_exceptions=True)
        await _logging_failure(self.write_recalls)

    async def _note_purge(self, tombstone: str, done: int | None) -> None:
        await self.commit(lambda _: [{"op": "purged", "tombstone": tombstone, "done": done}])

    def _in_background(self, name: str, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if name not in self._chores or self._chores[name].done():
            self._chores[name] = asyncio.create_task(_logging_failure(chore))

    async def _catch_up(self, only_at_first: bool = False) -> None:
        if self._saved_at_entry is None:
            self.graph = await self._snapshots.read()
            self._saved_at_entry = self.graph.tail
        elif only_at_first:
            return
        while page := await self._log.read(self.graph.tail, PAGE_SIZE):
            for entry in page:
                self._apply(entry)
            if len(page) < PAGE_SIZE:
                return

    def _apply(self, entry: Json) -> None:
        self.graph.tail += 1
        for op in entry["ops"]:
            self.graph.apply(op, entry["at"])


def _without(erased: set[str] | None, entry: Json) -> Json:
    """An entry keeps its number, so that no writer can take it, and a memory leaves its row."""
    if not erased:
        return entry | {"ops": []}
    ops = []
    for op in entry["ops"]:
        if erased.isdisjoint([op.get("id"), *op.get("ids", ())]):
            ops.append(op)
        elif op["op"] == "add":
            ops.append({"op": "gap"})
    return entry | {"ops": ops}


async def _logging_failure(chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        await chore()
    except (Erased, Unavailable) as error:
        logger.warning("Memory's upkeep was put off: %s", error)
