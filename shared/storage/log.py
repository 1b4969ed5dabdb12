"""An append-only, numbered log in one partition."""

from hashlib import sha256

import orjson

from shared.errors import CortexError
from shared.storage.documents import AlreadyExists, Body
from shared.storage.formats import Format
from shared.storage.store import Store

MAX_INLINE_BYTES = 128 * 1024


class Log:
    """Entries count from 1. Writers race for the next number, so all agree on one order."""

    def __init__(self, store: Store, partition: str, entry_format: Format) -> None:
        self._store = store
        self._partition = partition
        self._format = entry_format

    async def append(self, number: int, entry: Body) -> bool:
        """False if another writer took `number` first."""
        body = self._format.stamp(entry)
        if len(encoded := orjson.dumps(body)) > MAX_INLINE_BYTES:
            # Named by content, so that the loser of a race cannot overwrite the winner's blob.
            body = self._format.stamp({"$blob": sha256(encoded).hexdigest()})
            await self._store.blobs.put(f"{self._partition}/{body['$blob']}", encoded)
        try:
            await self._store.documents.create(self._partition, _key(number), body)
        except AlreadyExists:
            return False
        return True

    async def read(self, after: int, limit: int) -> list[Body]:
        """The entries numbered `after` + 1 and up. Fewer than `limit` means the tail."""
        page = await self._store.documents.scan(self._partition, after=_key(after), limit=limit)
        entries = []
        for number, document in enumerate(page, after + 1):
            if document.id != _key(number):
                raise CortexError(f"Entry {number} of {self._partition} is missing.")
            entries.append(self._format.read(await self._whole(document.body)))
        return entries

    async def _whole(self, body: Body) -> Body:
        if "$blob" not in body:
            return body
        path = f"{self._partition}/{body['$blob']}"
        if (encoded := await self._store.blobs.get(path)) is None:
            raise CortexError(f"The blob {path} is missing.")
        whole: Body = orjson.loads(encoded)
        return whole


def _key(number: int) -> str:
    return f"{number:010d}"
