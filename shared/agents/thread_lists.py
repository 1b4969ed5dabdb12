"""Listing and searching threads, the most recently used first."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from shared.agents.task import ThreadTurn
from shared.agents.thread_records import Thread, ThreadRow, row_key
from shared.agents.threads import Threads
from shared.core.principal import Principal, user_of
from shared.storage.collection import Stored
from shared.storage.sorted_index import Page, key_of_cursor, page_of

SEARCHED_THREADS = 500  # There is no index of words, so a search reads each one.
"""Limit: Threads that a search reads for one page. The page then ends, with `has_more`."""
SCANNED_THREADS = 5000


@dataclass(frozen=True)
class ThreadLists:
    """`own` leaves out the threads of other owners that a caller may see."""

    threads: Threads

    async def page(
        self, caller: Principal, after: str | None, limit: int, search: str = "", own: bool = False
    ) -> Page[Thread]:
        """`after` is a page's cursor, or a thread's name."""
        words = search.casefold().split()

        async def wanted(row: Stored[ThreadRow]) -> Thread | None:
            thread = await self._of_row(caller, row, own)
            return thread if thread and await self._mentions(caller.tenant, thread, words) else None

        if after:
            after = key_of_cursor(after) or row_key(await self.threads.get(caller, after))
        rows = self._rows(caller.tenant, user_of(caller.user), after or None)
        return await page_of(rows, wanted, limit, SEARCHED_THREADS if words else SCANNED_THREADS)

    async def all(self, caller: Principal, own: bool = False) -> AsyncIterator[Thread]:
        async for row in self._rows(caller.tenant, user_of(caller.user)):
            if thread := await self._of_row(caller, row, own):
                yield thread

    async def about(self, tenant: str, user: str) -> AsyncIterator[Thread]:
        """The user's own, and those of keys that named the user by `contextId`."""
        everyone = Principal(tenant, "operator")
        async for row in self._rows(tenant, user):
            if thread := await self._of_row(everyone, row, own=False):
                yield thread

    def _rows(
        self, tenant: str, user: str | None, after: str | None = None
    ) -> AsyncIterator[Stored[ThreadRow]]:
        return self.threads.records.rows(tenant, user, after)

    async def _of_row(self, caller: Principal, row: Stored[ThreadRow], own: bool) -> Thread | None:
        """None if the row is outdated, or the caller is not to see its thread."""
        owner = row.value.owner
        if not caller.may_see(owner) or (own and owner not in caller.owners):
            return None
        head = await self.threads.records.head(caller.tenant, row.value.id, owner)
        if head and row_key(head.value) == row.key and head.value.is_visible_to(caller):
            return head.value
        return None

    async def _mentions(self, tenant: str, thread: Thread, words: list[str]) -> bool:
        missing = [word for word in words if word not in thread.title.casefold()]
        if not missing:
            return True
        next_turn = ThreadTurn(thread.id, thread.log, thread.turn + 1)
        messages = await self.threads.history(tenant, next_turn)
        text = " ".join(m.text for m in messages if m.role != "tool").casefold()
        return all(word in text for word in missing)
