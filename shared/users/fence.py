"""Keeping work that began before an erasure from storing the user's data again.

Each request and each step of a run notes whose it is (`Work.users`). Before it writes, it looks
for an erasure of those users. What it knows is at most `KNOWN_SECONDS` old, so once that time has
passed since an erasure began, no instance writes for the user.
"""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, cast

from shared.core.cached import Cached
from shared.core.errors import Erased
from shared.core.telemetry.context import current_work
from shared.storage.blobs import Blobs
from shared.storage.collection import Collection
from shared.storage.documents import Body, Documents
from shared.storage.formats import Format
from shared.storage.store import Store

FORMAT = Format("erasure")
KNOWN_SECONDS = 1
FRESH_SECONDS = 0.95  # Any sooner, and each stored piece of a long answer would cost a read too.
REMEMBERED_SECONDS = 2 * 86_400
"""Limit: Seconds for which an erasure's status can be read after its end. That is longer than any
request lasts, or any cache keeps a value.
"""
# One task stores these for everyone. The ledger leaves an erased user's name out by itself.
UNFENCED = ("usage", "reserved")


@dataclass(frozen=True)
class Erasure:
    began_at: float
    ended_at: float | None = None


class Fence:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._known = Cached[tuple[str, str], Erasure | None](
            lambda place: self.stored(*place), FRESH_SECONDS, KNOWN_SECONDS
        )

    async def latest(self, tenant: str, user: str) -> Erasure | None:
        """The user's last erasure, if it was recent."""
        place = tenant, digest_of(user)
        erasure = await self._known.get(place)
        if erasure and erasure.ended_at is None:  # New work need not wait to learn of its end.
            erasure = await self.stored(*place)
            self._known.put(place, erasure)
        return erasure

    async def was_erased(self, tenant: str, user: str) -> bool:
        """For work that goes on while the store is down, with what it last knew."""
        return bool(await self._known.get_anyway((tenant, digest_of(user)), lambda: None))

    async def is_erased_since(self, tenant: str, user: str, moment: float) -> bool:
        erasure = await self.latest(tenant, user)
        return erasure is not None and (erasure.ended_at is None or erasure.ended_at > moment)

    async def check(self) -> None:
        """Raises `Erased` if the current work may store nothing more."""
        work = current_work()
        for user in list(work.users):
            if work.tenant and await self.is_erased_since(work.tenant, user, work.began_at):
                raise Erased

    async def record(self, tenant: str, digest: str, erasure: Erasure) -> None:
        ttl = REMEMBERED_SECONDS if erasure.ended_at else None
        await self._erasures(tenant).put(digest, erasure, ttl)
        self._known.put((tenant, digest), erasure)

    async def stored(self, tenant: str, digest: str) -> Erasure | None:
        return await self._erasures(tenant).get(digest)

    def _erasures(self, tenant: str) -> Collection[Erasure]:
        return Collection(self._documents, f"{tenant}/erasures", FORMAT, Erasure)


def digest_of(user: str) -> str:
    return sha256(user.encode()).hexdigest()


def fenced(store: Store) -> Store:
    """The same store, which refuses the writes of an erased user's work."""
    fence = Fence(store.documents)
    documents = _FencedDocuments(store.documents, fence)
    blobs = _FencedBlobs(store.blobs, fence)
    return Store(cast(Documents, documents), cast(Blobs, blobs), store.outside_version)


class _FencedDocuments:
    def __init__(self, documents: Documents, fence: Fence) -> None:
        self._documents = documents
        self._fence = fence

    def __getattr__(self, name: str) -> Any:
        """Reading, deleting and counting store nothing of a user."""
        return getattr(self._documents, name)

    async def create(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        await self._check(partition)
        return await self._documents.create(partition, key, body, ttl)

    async def replace(
        self, partition: str, key: str, body: Body, etag: str, ttl: float | None = None
    ) -> str:
        await self._check(partition)
        return await self._documents.replace(partition, key, body, etag, ttl)

    async def upsert(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        await self._check(partition)
        return await self._documents.upsert(partition, key, body, ttl)

    async def _check(self, partition: str) -> None:
        place = partition.partition("/")[2].partition("/")[0]
        if place not in UNFENCED:
            await self._fence.check()


class _FencedBlobs:
    def __init__(self, blobs: Blobs, fence: Fence) -> None:
        self._blobs = blobs
        self._fence = fence

    def __getattr__(self, name: str) -> Any:
        return getattr(self._blobs, name)

    async def put(self, path: str, data: bytes) -> None:
        await self._fence.check()
        await self._blobs.put(path, data)

    async def put_stream(self, path: str, pieces: AsyncIterable[bytes]) -> int:
        async def checked() -> AsyncIterator[bytes]:
            async for piece in pieces:
                await self._fence.check()
                yield piece
            await self._fence.check()

        return await self._blobs.put_stream(path, checked())
