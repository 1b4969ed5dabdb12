"""An append-only, numbered log in one partition."""

import asyncio
from collections.abc import Callable
from hashlib import sha256
from secrets import token_hex

import orjson

from shared.core.errors import CortexError
from shared.storage.collection import Collection
from shared.storage.documents import AlreadyExists, Body, scan_all
from shared.storage.formats import Format
from shared.storage.store import Store

MAX_INLINE_BYTES = 128 * 1024
DELETED_TOGETHER = 32
SEVERAL = "$entries"


class Log:
    """Entries count from 1. Writers race for the next number, so all agree on one order.

    Entries that are appended together share one document, which has the number of the first.
    """

    def __init__(self, store: Store, partition: str, entry_format: Format) -> None:
        self._store = store
        self._partition = partition
        self._format = entry_format

    async def append(self, number: int, *entries: Body) -> bool:
        """All of them or none. False if another writer took `number` first."""
        body = await self._body(list(entries))
        try:
            await self._store.documents.create(self._partition, _key(number), body)
        except AlreadyExists:
            await self._withdraw(number, body)
            return False
        return True

    async def read(self, after: int, limit: int) -> list[Body]:
        """The entries numbered `after` + 1 and up. Fewer than `limit` means the tail.

        `after` is where an append or a read ended. Documents are read whole, so there may be more.
        """
        page = await self._store.documents.scan(self._partition, after=_key(after), limit=limit)
        if page and not after and page[0].id != _key(1):
            return []  # It is being deleted.
        entries: list[Body] = []
        for document in page:
            number = after + len(entries) + 1
            if document.id != _key(number):
                raise CortexError(f"Entry {number} of {self._partition} is missing.")
            entries += await self._entries(document.body)
        return entries

    async def read_from_any(self, after: int, limit: int) -> list[Body]:
        """Up to `limit` entries after any number, even one in the middle of a document."""
        start = 0
        if after:
            holders = await self._store.documents.scan(
                self._partition, before=_key(after + 2), limit=1, descending=True
            )
            start = int(holders[0].id) - 1 if holders else after
        entries = await self.read(start, limit)
        return entries[after - start :][:limit]

    async def put_blob(self, data: bytes) -> str:
        """Named by content, so that the loser of a race cannot overwrite the winner's blob."""
        name = sha256(data).hexdigest()
        await self._store.blobs.put(f"{self._partition}/{name}", data)
        return name

    async def replace_blob(self, name: str, data: bytes) -> None:
        """Only to take erased content out of it. It keeps its name, which entries refer to."""
        await self._store.blobs.put(f"{self._partition}/{name}", data)

    async def get_blob(self, name: str) -> bytes:
        data = await self._store.blobs.get(f"{self._partition}/{name}")
        if data is None:
            raise CortexError(f"The blob {self._partition}/{name} is missing.")
        return data

    async def rewrite(self, number: int, change: Callable[[Body], Body]) -> None:
        """Only to take erased content out of an entry. It can be repeated."""
        draft: Body = {}

        async def edit(body: Body) -> Body | None:
            nonlocal draft
            await self._withdraw(number, draft)  # If the last attempt lost its race.
            await self._delete_replaced(body)
            entries = await self._entries(body)
            changed = [change(entry) for entry in entries]
            if changed == entries:
                return None
            draft = await self._body(changed)
            if "$blob" in body:  # It names the old blob, so that no crash leaves that for good.
                draft["$replaced"] = body["$blob"]
            return draft

        bodies = Collection(self._store.documents, self._partition, None, Body)
        stored = await bodies.change(_key(number), edit)
        if stored:
            await self._delete_replaced(stored.value)
        else:
            await self._withdraw(number, draft)

    async def rewrite_all(self, change: Callable[[Body], Body]) -> bool:
        """As `rewrite`, for each entry that `change` alters. Whether there was any."""
        is_changed = False
        async for document in scan_all(self._store.documents, self._partition):
            if any(change(entry) != entry for entry in await self._entries(document.body)):
                await self.rewrite(int(document.id), change)
                is_changed = True
        return is_changed

    async def exists(self, number: int = 1) -> bool:
        return bool(await self._store.documents.get(self._partition, _key(number)))

    async def delete(self) -> None:
        """The first entry goes first, so a log that is half deleted reads as empty."""
        documents = self._store.documents
        await documents.delete(self._partition, _key(1))
        await self._store.blobs.delete_under(self._partition)
        while page := await documents.scan(self._partition, limit=DELETED_TOGETHER):
            await asyncio.gather(*(documents.delete(self._partition, entry.id) for entry in page))
            if len(page) < DELETED_TOGETHER:
                return

    async def _body(self, entries: list[Body]) -> Body:
        body = self._format.stamp(entries[0] if len(entries) == 1 else {SEVERAL: entries})
        encoded = orjson.dumps(body)
        if len(encoded) <= MAX_INLINE_BYTES:
            return body
        name = token_hex(16)
        await self._store.blobs.put(f"{self._partition}/{name}", encoded)
        return self._format.stamp({"$blob": name})

    async def _withdraw(self, number: int, body: Body) -> None:
        """The blob of a write that lost its race, which no erasure would ever find."""
        if name := body.get("$blob"):
            winner = await self._store.documents.get(self._partition, _key(number))
            if not (winner and winner.body.get("$blob") == name):
                await self._store.blobs.delete(f"{self._partition}/{name}")

    async def _delete_replaced(self, body: Body) -> None:
        if name := body.get("$replaced"):
            await self._store.blobs.delete(f"{self._partition}/{name}")

    async def _entries(self, body: Body) -> list[Body]:
        if "$blob" in body:
            body = orjson.loads(await self.get_blob(body["$blob"]))
        body = {name: value for name, value in body.items() if name != "$replaced"}
        return [self._format.read({"v": body["v"], **each}) for each in body.get(SEVERAL, [body])]


def _key(number: int) -> str:
    return f"{number:010d}"
