"""Whom a provider gave each id to. All callers share its account, so it cannot tell them apart."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from hashlib import sha256

from shared.core.cached import PATIENCE_SECONDS
from shared.core.errors import Erased, NotFound, Unavailable
from shared.core.principal import Principal
from shared.llm.codecs.provider_ids import issued, labels, references, without_labels
from shared.llm.conversation import Json, ModelRequest
from shared.llm.offload import off_loop_if_long
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.users.fence import Fence

logger = logging.getLogger("cortex.models")
FORMAT = Format("provider id")
TTL_SECONDS = 30 * 86_400
"""Limit: Seconds for which a caller can name an item, a file or a container that a provider issued
to it. It then gets a 404.
"""
KEPT_IN_MEMORY = 50_000
READ_TOGETHER = 32
EVERY_TENANT = "*"

Place = tuple[str, str, str]  # The tenant, the owner, and a hash of the id.


class IssuedIds:
    def __init__(self, documents: Documents, shared: Mapping[str, list[str]]) -> None:
        self._documents = documents
        self._shared = shared
        self._fence = Fence(documents)
        self._recent: OrderedDict[Place, None] = OrderedDict()
        self._writes: set[asyncio.Task[None]] = set()

    async def checked(self, caller: Principal, request: ModelRequest) -> ModelRequest:
        """Raises if it refers to another's id. An item that is whole without its id loses that."""
        if found := await off_loop_if_long(request.messages, lambda: list(references(request))):
            await self.check(caller, found)
        if not (ids := labels(request)):
            return request
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                unknown = await self._unknown(caller, ids)
        except (TimeoutError, Unavailable):
            unknown = ids
        return without_labels(request, unknown) if unknown else request

    async def check(self, caller: Principal, found: Iterable[tuple[str, str]]) -> None:
        fields = {name: field for field, name in found if not self._is_shared(caller, name)}
        if fields and (unknown := await self._unknown(caller, fields, stops_at_first=True)):
            name = min(unknown)
            raise NotFound(
                f"{fields[name]}: '{name[:100]}' was not issued to this user or key in the last 30 "
                "days. The operator can share an id under `provider_ids`.",
                field=fields[name],
                code="provider_id_not_found",
            )

    def note(self, caller: Principal, frames: Iterable[Json]) -> list[asyncio.Task[None]]:
        """The writes that tell other instances."""
        writes = []
        for name in {name for frame in frames for name in issued(frame)}:
            if (place := _place(caller.tenant, caller.owner, name)) not in self._recent:
                self._keep(place)
                writes.append(asyncio.create_task(self._write(place)))
                writes[-1].add_done_callback(self._writes.discard)
        self._writes.update(writes)
        return writes

    async def close(self) -> None:
        await asyncio.gather(*self._writes)

    def _is_shared(self, caller: Principal, name: str) -> bool:
        patterns = [*self._shared.get(caller.tenant, ()), *self._shared.get(EVERY_TENANT, ())]
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    async def _unknown(
        self, caller: Principal, names: Iterable[str], stops_at_first: bool = False
    ) -> set[str]:
        places = {name: _place(caller.tenant, caller.owner, name) for name in names}
        todo = [name for name, place in places.items() if place not in self._recent]
        if caller.user and await self._fence.was_erased(caller.tenant, caller.user):
            todo = list(places)  # What is kept here may be from before.
        unknown: set[str] = set()
        for start in range(0, len(todo), READ_TOGETHER):
            batch = todo[start : start + READ_TOGETHER]
            found = await asyncio.gather(*(self._is_stored(places[name]) for name in batch))
            for name, is_stored in zip(batch, found, strict=True):
                if is_stored:
                    self._keep(places[name])
                else:
                    unknown.add(name)
            if unknown and stops_at_first:
                break
        return unknown

    def _keep(self, place: Place) -> None:
        self._recent[place] = None
        if len(self._recent) > KEPT_IN_MEMORY:
            self._recent.popitem(last=False)

    async def _is_stored(self, place: Place) -> bool:
        tenant, owner, digest = place
        return await issued_to(self._documents, tenant, owner).get(digest) is not None

    async def _write(self, place: Place) -> None:
        tenant, owner, digest = place
        try:
            await issued_to(self._documents, tenant, owner).put(digest, {}, TTL_SECONDS)
        except Erased:
            self._recent.pop(place, None)
        except Unavailable as error:
            logger.warning("Only this instance knows whose a provider's id is: %s", error)


def issued_to(documents: Documents, tenant: str, owner: str) -> Collection[Json]:
    name = sha256(owner.encode()).hexdigest()[:32]
    return Collection(documents, f"{tenant}/provider-ids/{name}", FORMAT, Json)


def _place(tenant: str, owner: str, name: str) -> Place:
    return tenant, owner, sha256(name.encode()).hexdigest()
