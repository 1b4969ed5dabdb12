"""What is stored about a workspace. Change a shape only with an upgrade in `FORMAT`.

A workspace is one document, which names its machine, its checkpoint and the hidden run that looks
after it. A caller that finds no helper answering names a new run there by ETag, so of any number of
callers only one wakes it.
"""

import re
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Annotated, Literal

import orjson
from pydantic import Field

from shared.config.workspaces import BackendName
from shared.core.errors import Conflict
from shared.core.principal import SYSTEM_TENANT
from shared.storage.collection import Collection, Stored
from shared.storage.documents import Body, Documents
from shared.storage.formats import Format

FORMAT = Format("workspace")
CONVERSION = "(conversion)"  # No entity can have this id, so nothing else reaches its workspace.
DEPLOYMENT = f"{SYSTEM_TENANT}/deployment", "id"  # Where the tag of all its machines is kept.
WORKSPACE_ID = re.compile(r"ws_[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class Owner:
    tenant: str
    entity: str
    user: str | None  # A key's id if its request named no user. None if it is shared.

    @property
    def is_scratch(self) -> bool:
        """Many users' files pass through it, so none may be saved."""
        return self.entity == CONVERSION

    @property
    def id(self) -> str:
        identity = orjson.dumps([self.tenant, self.entity, self.user])
        return _prefix(self.entity) + sha256(identity).hexdigest()[:24]


@dataclass(slots=True)
class Machine:
    """A sandbox or a container. Its name is never used again."""

    name: str
    backend: BackendName
    network: bool
    first_secret: str  # Sealed. The helper starts, and restarts, with this one.
    secret: str | None = None  # Sealed. Given to the helper once it has its owner's files.
    address: str | None = None
    operation: str | None = None  # The back end's own note of a start under way.
    is_filled: bool = False  # It may hold work that no checkpoint has.
    created_at: float = field(default_factory=time.time)


@dataclass(slots=True)
class Checkpoint:
    name: str
    key: str  # Sealed.
    size: int
    version: str  # Of the files, as the helper counted.
    at: float


@dataclass
class Workspace:
    owner: Owner
    state: Literal["waking", "awake", "asleep"] = "asleep"
    network: bool = False
    run: str | None = None  # The one that looks after it. Any other has been replaced.
    woken_at: float = 0
    failed_starts: int = 0
    machine: Machine | None = None
    checkpoint: Checkpoint | None = None
    drafts: list[str] = field(default_factory=list)  # Checkpoints unfinished or outdated.
    notice: str | None = None  # For whoever runs the next command.
    error: str | None = None
    failed_at: float = 0
    created_at: float = field(default_factory=time.time)
    etag: Annotated[str | None, Field(exclude=True)] = None  # Of the record as it was read.


class Overtaken(Conflict):
    """The workspace has been destroyed, or has moved on to another run or machine."""

    def __init__(self) -> None:
        super().__init__("The workspace changed meanwhile. Try again.", code="workspace_changed")


class Records:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def get(self, tenant: str, workspace_id: str) -> Workspace | None:
        stored = await self._of_tenant(tenant).read(workspace_id)
        return _with_etag(stored) if stored else None

    async def of(self, owner: Owner) -> Workspace | None:
        return await self.get(owner.tenant, owner.id)

    async def all(self, tenant: str, entity: str | None = None) -> AsyncIterator[Workspace]:
        start = _prefix(entity) if entity else "ws_"
        async for stored in self._of_tenant(tenant).scan(start, f"{start}g"):
            if entity in (None, stored.value.owner.entity):
                yield _with_etag(stored)

    async def save(self, workspace: Workspace) -> None:
        """Raises `Conflict` unless the stored one is still as it was read."""
        records = self._of_tenant(workspace.owner.tenant)
        workspace.etag = await records.replace(workspace.owner.id, workspace, workspace.etag)

    async def change(self, owner: Owner, edit: Callable[[Workspace], None]) -> Workspace:
        """`edit` works in place. It is repeated after a lost race, and may raise `Overtaken`."""

        def edited(workspace: Workspace) -> Workspace:
            edit(workspace)
            return workspace

        stored = await self._of_tenant(owner.tenant).change(owner.id, edited)
        if not stored:
            raise Overtaken
        return _with_etag(stored)

    async def empty(self, owner: Owner) -> tuple[Workspace, Workspace] | None:
        """Leave only the names of its checkpoints, as drafts. Return it before and after."""
        versions = []

        def emptied(workspace: Workspace) -> Workspace:
            versions.append(workspace)
            saved = [workspace.checkpoint.name] if workspace.checkpoint else []
            return Workspace(owner, drafts=workspace.drafts + saved)

        stored = await self._of_tenant(owner.tenant).change(owner.id, emptied)
        return (versions[-1], _with_etag(stored)) if stored else None

    async def delete(self, workspace: Workspace) -> None:
        await self._of_tenant(workspace.owner.tenant).delete(workspace.owner.id, workspace.etag)

    def _of_tenant(self, tenant: str) -> Collection[Workspace]:
        return Collection(self._documents, partition(tenant), FORMAT, Workspace)


def partition(tenant: str) -> str:
    return f"{tenant}/workspaces"


def without_machine(stored_in: str, body: Body) -> Body:
    """Any document, for another deployment. A workspace arrives asleep, with its checkpoint."""
    if stored_in != partition(stored_in.partition("/")[0]):
        return body
    return body | {"state": "asleep", "machine": None, "run": None}


def _prefix(entity: str) -> str:
    """The same for all of an entity's workspaces, so that one range holds them."""
    return f"ws_{sha256(entity.encode()).hexdigest()[:8]}"


def _with_etag(stored: Stored[Workspace]) -> Workspace:
    return replace(stored.value, etag=stored.etag)
