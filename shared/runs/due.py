"""The index of unfinished runs, across tenants: written before a run, removed after it."""

from collections.abc import AsyncIterator
from time import time
from zlib import crc32

from shared.principal import SYSTEM_TENANT
from shared.runs.log import RunRef
from shared.storage.documents import Documents, scan_all
from shared.storage.formats import Format

FORMAT = Format("due mark")
SHARDS = 8  # Part of the stored format.


class DueIndex:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def mark(self, ref: RunRef) -> None:
        body = FORMAT.stamp({"tenant": ref.tenant, "run": ref.id, "at": time()})
        await self._documents.upsert(*_place(ref), body)

    async def clear(self, ref: RunRef, etag: str | None = None) -> None:
        await self._documents.delete(*_place(ref), etag)

    async def marks(self) -> AsyncIterator[tuple[RunRef, float, str]]:
        """Each marked run, with when it was marked and the mark's ETag."""
        for shard in range(SHARDS):
            async for document in scan_all(self._documents, _partition(shard)):
                mark = FORMAT.read(document.body)
                yield RunRef(mark["tenant"], mark["run"]), mark["at"], document.etag


def _partition(shard: int) -> str:
    return f"{SYSTEM_TENANT}/due/{shard}"


def _place(ref: RunRef) -> tuple[str, str]:
    key = f"{ref.tenant}/{ref.id}"
    return _partition(crc32(key.encode()) % SHARDS), key
