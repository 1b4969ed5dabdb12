"""Carrying all that a tenant has out of one store, and into another.

On Cosmos DB, an export reads the container's whole index once, to find the tenant's partitions.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from shared.core.errors import Conflict, InvalidRequest, NotFound
from shared.core.principal import SYSTEM_TENANT
from shared.storage.archive import ArchiveReader, ArchiveWriter, Record
from shared.storage.blobs import checked_path
from shared.storage.collection import Collection
from shared.storage.documents import PAGE_SIZE, AlreadyExists, Body, Document, lifetime, scan_all
from shared.storage.formats import Format
from shared.storage.resealing import with_secrets
from shared.storage.store import Store

T = TypeVar("T")
FORMAT = Format("import")
IMPORTS = f"{SYSTEM_TENANT}/imports"
STAYING = (f"{SYSTEM_TENANT}/machines", IMPORTS)  # They describe the deployment itself.
AT_ONCE = 16

Progress = Callable[[str, int, int], None]  # What is counted, how many are done, and of how many.
Adapt = Callable[[str, Body], Body]


@dataclass(frozen=True)
class Mover:
    store: Store
    tenant: str
    adapt: Adapt  # Makes a partition's document fit for where it is going.
    progress: Progress

    async def export_to(self, archive: ArchiveWriter) -> Body:
        """Documents first: a blob is written before the document that names it."""
        records = (r._replace(body=self.adapt(r.partition, r.body)) async for r in self._records())
        documents = await archive.add_records(records)
        sizes = await self.store.blobs.sizes(self.tenant)
        for path in self._counted_bytes(sizes):
            with suppress(NotFound):  # It has just been deleted.
                async with aclosing(self.store.blobs.get_stream(path)) as pieces:
                    await archive.add_blob(path, pieces)
        return {"tenant": self.tenant, "documents": documents, "blobs": len(sizes)}

    async def import_from(self, archive: ArchiveReader, replace: bool) -> bool:
        """False if it is there already. A mark in the store lets a repeat go on where it was."""
        imports = Collection(self.store.documents, IMPORTS, FORMAT, Body)
        name = archive.manifest["id"]
        self._check_own(archive)
        mark = await imports.get(self.tenant) or {}
        is_begun = mark.get("export") == name
        if is_begun and mark["is_whole"] and not replace:
            return False
        if replace:
            await imports.delete(self.tenant)
            await self._clear()
        elif not is_begun:
            await self._check_room(archive)
        await imports.put(self.tenant, {"export": name, "is_whole": False})

        present = await self.store.blobs.sizes(self.tenant)
        sizes = {path: n for path, n in archive.blob_sizes.items() if present.get(path) != n}
        for path in self._counted_bytes(sizes):
            await self.store.blobs.put_stream(path, archive.blob(path))
        done = 0
        for batch in _batches(archive.records()):
            outcomes = await asyncio.gather(*map(self._create, batch), return_exceptions=True)
            if failure := next(filter(None, outcomes), None):
                raise failure
            done += len(batch)
            self.progress("documents", done, archive.manifest["documents"])
        await imports.put(self.tenant, {"export": name, "is_whole": True})
        return True

    async def _records(self) -> AsyncIterator[Record]:
        """The system's come last: they let keys in, and set runs and schedules going."""
        documents = self.store.documents
        done = 0
        system = [name for name in await documents.partitions(SYSTEM_TENANT) if name not in STAYING]
        names = [*await documents.partitions(self.tenant), *system]
        for batch in _batches(names):
            pages = await asyncio.gather(*map(documents.scan, batch))
            for name, page in zip(batch, pages, strict=True):
                for document in page:
                    record = _record(name, document)
                    if self._owns(record):
                        yield record
                if len(page) == PAGE_SIZE:
                    async for document in scan_all(documents, name, page[-1].id):
                        record = _record(name, document)
                        if self._owns(record):
                            yield record
            done += len(batch)
            self.progress("partitions", done, len(names))

    def _owns(self, record: Record) -> bool:
        own = f"{self.tenant}/"
        if record.partition.startswith(f"{SYSTEM_TENANT}/"):
            return record.body.get("tenant") == self.tenant or record.id.startswith(own)
        return record.partition.startswith(own)

    def _check_own(self, archive: ArchiveReader) -> None:
        paths = (checked_path(path).startswith(f"{self.tenant}/") for path in archive.blob_sizes)
        if not (all(paths) and all(map(self._owns, archive.records()))):
            raise InvalidRequest(f"The export of '{self.tenant}' holds another tenant's data.")

    async def _check_room(self, archive: ArchiveReader) -> None:
        """Two logs under one name cannot be merged."""
        taken = {(record.partition, record.id) async for record in self._records()}
        kinds = Counter(
            record.partition.split("/")[1]
            for record in archive.records()
            if record[:2] in taken and record.partition.startswith(f"{self.tenant}/")
        )
        if kinds:
            raise Conflict(
                f"This store already has {kinds.total():,} of the export's documents, in "
                f"{', '.join(sorted(kinds))}. Nothing was changed. `--replace` first deletes all "
                f"that the tenant '{self.tenant}' has here."
            )

    async def _clear(self) -> None:
        places = [(record.partition, record.id) async for record in self._records()]
        for batch in _batches(reversed(places)):
            await asyncio.gather(*(self.store.documents.delete(*place) for place in batch))
        for paths in _batches(await self.store.blobs.sizes(self.tenant)):
            await asyncio.gather(*map(self.store.blobs.delete, paths))

    async def _create(self, record: Record) -> None:
        if record.expires is None or record.expires > time.time():
            body = self.adapt(record.partition, record.body)
            ttl = lifetime(record.expires)
            try:
                await self.store.documents.create(record.partition, record.id, body, ttl)
            except AlreadyExists:
                await self._check_same(record)

    async def _check_same(self, record: Record) -> None:
        """It is an earlier attempt's, unless a host has been writing for the tenant."""
        found = await self.store.documents.get(record.partition, record.id)
        if found and record.partition.startswith(f"{self.tenant}/"):
            ours, theirs = (with_secrets(body, lambda _: "") for body in (record.body, found.body))
            if ours != theirs:
                raise Conflict(
                    f"The tenant '{self.tenant}' has been used here during its import "
                    f"({record.partition.split('/')[1]}), so the import is not whole. Stop using "
                    "it, and run this again with `--replace`."
                )

    def _counted_bytes(self, sizes: dict[str, int]) -> Iterator[str]:
        total = sum(sizes.values())
        done = 0
        for path, size in sizes.items():
            yield path
            done += size
            self.progress("bytes of blobs", done, total)


def _record(partition: str, document: Document) -> Record:
    return Record(partition, document.id, document.body, document.expires)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, AT_ONCE)):
        yield batch
