"""`Documents` in one Cosmos DB container.

A write can succeed and still time out. Each item therefore carries the marks of its latest
writes, and a repeated write that meets a conflict looks for its own mark before it reports one.
"""

import asyncio
import math
import random
import re
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from secrets import token_hex
from typing import Any, TypeVar

import orjson
from azure.core import MatchConditions
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.cosmos import PartitionKey
from azure.cosmos.aio import ContainerProxy, CosmosClient
from azure.cosmos.exceptions import CosmosHttpResponseError
from azure.identity.aio import DefaultAzureCredential

from shared.config.stores import CosmosConfig
from shared.core.errors import TooLarge, Unavailable
from shared.storage.documents import (
    PAGE_SIZE,
    AlreadyExists,
    Body,
    Document,
    Stale,
    added,
    encode_body,
    expiry,
)

T = TypeVar("T")
Item = dict[str, Any]

CONTAINER = "documents"
INDEXING: Item = {
    "includedPaths": [{"path": "/pk/?"}, {"path": "/key/?"}],
    "excludedPaths": [{"path": "/*"}],
}
REQUEST_TIMEOUT_SECONDS = 10
TRIES = 5
INCREMENT_TRIES = 100
MARKS_KEPT = 64
REMEMBERED_ITEMS = 2000
NAMES_PER_PAGE = 1000
MISSING = 404
EXISTS = 409
CHANGED = 412
TOO_LARGE = 413
THROTTLED = 429
THROTTLED_SECONDS = 600
"""Limit: Seconds for which throttling by Cosmos DB is waited out. Whatever needs the store then
gets 503.
"""
LONGEST_PAUSE_SECONDS = 2
TRANSIENT = {408, 410, 449, 500, 502, 503, 504}


class CosmosDocuments:
    def __init__(self, config: CosmosConfig) -> None:
        self._config = config
        self._identity = None if config.key else DefaultAzureCredential()
        self._client = CosmosClient(
            config.endpoint,
            credential=self._identity or str(config.key),
            # Emulators on plain HTTP advertise addresses that do not answer.
            enable_endpoint_discovery=config.endpoint.startswith("https:"),
            read_timeout=REQUEST_TIMEOUT_SECONDS,
            retry_connect=1,
            # As ASCII escapes, Cyrillic and emoji would triple, and pass an item's 2 MB.
            enable_compact_utf8_item_writes=True,
        )
        self._container: ContainerProxy | None = None
        self._opening = asyncio.Lock()
        # Items as last seen, which saves reading one to replace it. Only counters keep a body.
        self._seen: OrderedDict[tuple[str, str], Item] = OrderedDict()

    async def get(self, partition: str, key: str) -> Document | None:
        item = await self._read(partition, key)
        if item:
            self._remember(item | {"body": None})
        return _document(item) if item and _is_live(item) else None

    async def create(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        item = _item(partition, key, body, expiry(ttl))
        etag = await self._write(item, None)
        while not etag:
            found = await self._read(partition, key)
            if found and _was_written(item, found):
                return str(found["_etag"])
            if found and _is_live(found):
                raise AlreadyExists(f"{partition}/{key} already exists.")
            etag = await self._write(item, found["_etag"] if found else None)
        return etag

    async def replace(
        self, partition: str, key: str, body: Body, etag: str, ttl: float | None = None
    ) -> str:
        item = _item(partition, key, body, expiry(ttl))
        found = self._seen.pop((partition, key), None)
        if not found or found["_etag"] != etag:
            found = await self._read(partition, key)
        # Cosmos removes expired items late, and would still replace one.
        if found and _is_live(found):
            _inherit_marks(item, found)
            if written := await self._write(item, etag):
                return written
            if (found := await self._read(partition, key)) and _was_written(item, found):
                # If another write came after ours, the old ETag is as stale as ours would be.
                return str(found["_etag"]) if found["marks"][-1] == item["marks"][-1] else etag
        raise Stale(f"{partition}/{key} has changed.")

    async def upsert(self, partition: str, key: str, body: Body, ttl: float | None = None) -> str:
        item = _item(partition, key, body, expiry(ttl))
        return str((await self._call(lambda c: c.upsert_item(item)))["_etag"])

    async def delete(self, partition: str, key: str, etag: str | None = None) -> None:
        try:
            await self._call(
                lambda c: c.delete_item(_escaped(key), partition, **_if_match(etag)),
                MISSING,
                CHANGED,
            )
        except CosmosHttpResponseError as error:
            if error.status_code == CHANGED and await self.get(partition, key):
                raise Stale(f"{partition}/{key} has changed.") from None

    async def increment(
        self, partition: str, key: str, amounts: Mapping[str, float], ttl: float | None = None
    ) -> Body:
        # Not Cosmos's own patch: after a time-out nothing would tell whether it was applied.
        mark = token_hex(8)
        seen = self._seen.pop((partition, key), None)
        for attempt in range(INCREMENT_TRIES):
            is_guess = bool(attempt == 0 and seen and seen["body"])
            found = seen if is_guess else await self._read(partition, key)
            if found and mark in found["marks"]:
                return _document(found).body
            if found and _is_live(found):
                body = added(_document(found).body, amounts)
                expires = found["expires"]
            else:
                body = dict(amounts)
                expires = expiry(ttl)
            item = _item(partition, key, body, expires) | {"marks": [mark]}
            if found:
                _inherit_marks(item, found)
            if etag := await self._write(item, found["_etag"] if found else None):
                if attempt == 0:  # A counter that others write too is better read first.
                    self._remember(item | {"_etag": etag})
                return body
            await asyncio.sleep(random.uniform(0, min(0.01 * 2**attempt, 0.25)))
        raise Unavailable(f"Too many writers are updating {partition}/{key}.")

    async def scan(
        self,
        partition: str,
        *,
        after: str | None = None,
        before: str | None = None,
        limit: int = PAGE_SIZE,
        descending: bool = False,
    ) -> list[Document]:
        query = (
            f"SELECT TOP {limit:d} * FROM c WHERE c.pk = @pk AND c.key > @after"
            f"{'' if before is None else ' AND c.key < @before'}"
            f" ORDER BY c.key {'DESC' if descending else 'ASC'}"
        )
        values = {"@pk": partition, "@after": after or "", "@before": before}
        parameters: list[dict[str, object]] = [
            {"name": name, "value": value} for name, value in values.items() if value is not None
        ]

        async def fetch(container: ContainerProxy) -> list[Item]:
            found = container.query_items(
                query, parameters=parameters, partition_key=partition, max_item_count=limit
            )
            return [item async for item in found]

        items = await self._call(fetch)
        documents = [_document(item) for item in items if _is_live(item)]
        if len(documents) < len(items) == limit:  # Expired items took up part of the page.
            after, before = (after, items[-1]["key"]) if descending else (items[-1]["key"], before)
            rest = limit - len(documents)
            documents += await self.scan(
                partition, after=after, before=before, limit=rest, descending=descending
            )
        return documents

    async def partitions(self, tenant: str) -> list[str]:
        """Without DISTINCT or ORDER BY, whose pages cannot be continued across partitions."""
        query = "SELECT c.pk FROM c WHERE STARTSWITH(c.pk, @start)"
        start: dict[str, object] = {"name": "@start", "value": tenant and f"{tenant}/"}
        names = set[str]()
        token = None

        async def fetch(container: ContainerProxy) -> str | None:
            found = container.query_items(query, parameters=[start], max_item_count=NAMES_PER_PAGE)
            pages: Any = found.by_page(token)
            if page := await anext(pages, None):
                names.update([item["pk"] async for item in page])
            return pages.continuation_token if page else None

        while token := await self._call(fetch):
            pass
        return sorted(names)

    async def scrub(self) -> None:
        """Cosmos removes expired items by itself."""

    async def close(self) -> None:
        await self._client.close()
        if self._identity:
            await self._identity.close()

    def _remember(self, item: Item) -> None:
        self._seen[item["pk"], item["key"]] = item
        if len(self._seen) > REMEMBERED_ITEMS:
            self._seen.popitem(last=False)

    async def _read(self, partition: str, key: str) -> Item | None:
        try:
            return await self._call(lambda c: c.read_item(_escaped(key), partition), MISSING)
        except CosmosHttpResponseError:
            return None

    async def _write(self, item: Item, etag: str | None) -> str | None:
        """Create, or replace if `etag` matches. None means a conflict, perhaps with ourselves."""
        try:
            if etag:
                written = await self._call(
                    lambda c: c.replace_item(item["id"], item, **_if_match(etag)), MISSING, CHANGED
                )
            else:
                written = await self._call(lambda c: c.create_item(item), EXISTS)
        except CosmosHttpResponseError:
            return None
        return str(written["_etag"])

    async def _call(self, request: Callable[[ContainerProxy], Awaitable[T]], *expected: int) -> T:
        """Repeat through transient failures. Only an `expected` status is left untranslated."""
        attempt = 0
        began = time.monotonic()
        while True:
            try:
                return await request(self._container or await self._open())
            except (AzureError, TimeoutError) as error:
                status = getattr(error, "status_code", None)
                if status in expected and self._container:
                    raise
                if status == TOO_LARGE:
                    raise TooLarge("Cosmos DB refused a document as too large.") from error
                waited = time.monotonic() - began
                if status == THROTTLED and waited < THROTTLED_SECONDS:
                    # The SDK has waited as it was told to, nine times. The account is only busy.
                    await asyncio.sleep(random.uniform(0, min(waited, LONGEST_PAUSE_SECONDS)))
                    continue
                attempt += 1
                lasting = isinstance(error, ClientAuthenticationError) or (
                    status and status not in TRANSIENT
                )
                if lasting or attempt == TRIES:
                    cause = f"status {status}" if status else type(error).__name__
                    raise Unavailable(f"Cosmos DB failed: {cause}.") from error
            await asyncio.sleep(random.uniform(0.5, 1) * 0.05 * 2**attempt)

    async def _open(self) -> ContainerProxy:
        async with self._opening:
            if self._container:
                return self._container
            await self._client.__aenter__()
            database = self._client.get_database_client(self._config.database)
            if self._config.key:  # Entra's data roles may not create anything.
                await self._client.create_database_if_not_exists(self._config.database)
                await database.create_container_if_not_exists(
                    CONTAINER,
                    PartitionKey("/pk", version=2),
                    default_ttl=-1,
                    indexing_policy=INDEXING,
                )
            self._container = database.get_container_client(CONTAINER)
            return self._container


def _item(partition: str, key: str, body: Body, expires: float | None) -> Item:
    return {
        "id": _escaped(key),
        "pk": partition,
        "key": key,  # Escaping changes the order, so listings sort by this.
        # As text, because Cosmos would round large integers and reorder keys.
        "body": encode_body(partition, key, body).decode(),
        "marks": [token_hex(8)],
        "expires": expires,
        "ttl": -1 if expires is None else max(1, math.ceil(expires - time.time())),
    }


def _escaped(key: str) -> str:
    return re.sub(rb"[^\w-]", lambda byte: b"~%02X" % byte[0][0], key.encode()).decode()


def _if_match(etag: str | None) -> dict[str, Any]:
    return {"etag": etag, "match_condition": MatchConditions.IfNotModified} if etag else {}


def _inherit_marks(item: Item, previous: Item) -> None:
    item["marks"] = (previous["marks"] + item["marks"])[-MARKS_KEPT:]


def _was_written(item: Item, found: Item) -> bool:
    return item["marks"][-1] in found["marks"]


def _is_live(item: Item) -> bool:
    return item["expires"] is None or item["expires"] > time.time()


def _document(item: Item) -> Document:
    return Document(item["key"], orjson.loads(item["body"]), item["_etag"], item["expires"])
