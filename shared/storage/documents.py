"""What SQLite, Cosmos DB and Redis can all promise."""

import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from shared.core.errors import Conflict, InvalidRequest, TooLarge

# Cosmos allows 2 MB an item and 1,023 bytes an id; escaping can double one and triple the other.
MAX_BODY_BYTES = 900_000
"""Limit: Bytes of one stored record, such as a pathway's saved variable. A larger one is not
saved.
"""
MAX_KEY_BYTES = 255
PAGE_SIZE = 200

Body = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    body: Body
    etag: str
    expires: float | None = None


class AlreadyExists(Conflict):
    """`create` found a document with that id."""


class Stale(Conflict):
    """The document changed or went away after its ETag was read."""


class Documents(Protocol):
    """JSON documents by partition and id. A finished write is seen by every later read.

    A partition's name starts with its tenant. `ttl` is in seconds, and an expired document
    behaves as a missing one. Failures of the store itself are raised as `Unavailable`.
    """

    async def get(self, partition: str, key: str) -> Document | None: ...

    async def create(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        """Return the ETag. Of concurrent callers one wins; the rest get `AlreadyExists`."""

    async def replace(
        self, partition: str, key: str, body: Body, etag: str, ttl: float | None = None
    ) -> str:
        """Return the new ETag, or raise `Stale`."""

    async def upsert(
        self, partition: str, key: str, body: Body, ttl: float | None = None
    ) -> str: ...

    async def delete(self, partition: str, key: str, etag: str | None = None) -> None:
        """A missing document is no error. One that no longer has `etag` raises `Stale`."""

    async def increment(
        self, partition: str, key: str, amounts: Mapping[str, float], ttl: float | None = None
    ) -> Body:
        """Add to fields, once, and return the body. `ttl` applies if this creates the document."""

    async def scan(
        self,
        partition: str,
        *,
        after: str | None = None,
        before: str | None = None,
        limit: int = PAGE_SIZE,
        descending: bool = False,
    ) -> list[Document]:
        """Documents ordered by id, between exclusive bounds. Fewer than `limit` means the end."""

    async def partitions(self, tenant: str) -> list[str]:
        """In order; all tenants' if none is named. It may read everything: for maintenance only.

        With more segments after the tenant, such as `acme/runs`, only those beneath them.
        """

    async def scrub(self) -> None:
        """Remove the traces of deleted and expired documents, as far as the back end allows."""

    async def close(self) -> None: ...


async def scan_all(
    documents: Documents,
    partition: str,
    after: str | None = None,
    before: str | None = None,
    descending: bool = False,
    page_size: int = PAGE_SIZE,
) -> AsyncIterator[Document]:
    while True:
        page = await documents.scan(
            partition, after=after, before=before, limit=page_size, descending=descending
        )
        for document in page:
            yield document
        if len(page) < page_size:
            return
        if descending:
            before = page[-1].id
        else:
            after = page[-1].id


def encode_body(partition: str, key: str, body: Body) -> bytes:
    """Every back end refuses the same writes, so what works on a laptop works on Azure."""
    for name in (partition, key):
        if not 0 < len(name.encode()) <= MAX_KEY_BYTES:
            raise InvalidRequest(f"A stored key must be 1 to {MAX_KEY_BYTES} bytes long.")
    encoded = orjson.dumps(body)
    if len(encoded) > MAX_BODY_BYTES:
        raise TooLarge(f"A stored document is limited to {MAX_BODY_BYTES} bytes.")
    return encoded


def expiry(ttl: float | None) -> float | None:
    return None if ttl is None else time.time() + ttl


def lifetime(expires: float | None) -> float | None:
    """The `ttl` that keeps a document's expiry as it is."""
    return None if expires is None else expires - time.time()


def added(body: Body, amounts: Mapping[str, float]) -> Body:
    return body | {field: body.get(field, 0) + amount for field, amount in amounts.items()}
