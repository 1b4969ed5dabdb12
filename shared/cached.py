"""Values read from the store and kept for a while, so that a warm request waits for nothing."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
MAX_ENTRIES = 10_000


class Cached(Generic[K, V]):
    """After `fresh` seconds a value is read again in the background. After `usable`, all wait."""

    def __init__(
        self,
        read: Callable[[K], Coroutine[Any, Any, V]],
        fresh: float,
        usable: float,
        size: int = MAX_ENTRIES,
    ) -> None:
        self._read = read
        self._fresh, self._usable, self._size = fresh, usable, size
        self._values: OrderedDict[K, tuple[float, V]] = OrderedDict()
        self._reading: dict[K, asyncio.Task[V]] = {}

    async def get(self, key: K) -> V:
        if kept := self._values.get(key):
            if (age := time.monotonic() - kept[0]) > self._fresh:
                self._start_reading(key)
            if age <= self._usable:
                return kept[1]
        return await asyncio.shield(self._start_reading(key))

    def put(self, key: K, value: V) -> None:
        self._reading.pop(key, None)  # A read under way may predate this value.
        self._values[key] = time.monotonic(), value
        self._values.move_to_end(key)
        if len(self._values) > self._size:
            self._values.popitem(last=False)

    def _start_reading(self, key: K) -> asyncio.Task[V]:
        if key not in self._reading:
            self._reading[key] = asyncio.create_task(self._read(key))
            self._reading[key].add_done_callback(lambda task: self._keep(key, task))
        return self._reading[key]

    def _keep(self, key: K, task: asyncio.Task[V]) -> None:
        succeeded = not (task.cancelled() or task.exception())
        if self._reading.get(key) is task:
            del self._reading[key]
            if succeeded:
                self.put(key, task.result())
