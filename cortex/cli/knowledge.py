"""`cortex knowledge`. It opens the store, beside a running server or without one."""

import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import TypeAdapter
from typer import Argument, Exit, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import as_guest, operator_of, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.core.principal import DEFAULT_TENANT, Principal
from shared.core.validation import did_you_mean, validate

if TYPE_CHECKING:
    from shared.features.knowledge.records import Base
    from shared.features.knowledge.service import Knowledge
    from shared.runs.log import RunLog
    from shared.services import Services

knowledge = CommandGroup("Fill and search the knowledge bases that agents answer from.")
Name = Annotated[str, Argument(help="The base's name or id.")]
User = Annotated[str | None, Option(help="Whose base it is. Default: the tenant's.")]


@knowledge.command()
async def add(
    name: Name,
    places: Annotated[list[str], Argument(help="Folders, files and URLs.")],
    attribute: Annotated[
        list[str] | None, Option(help="KEY=TEXT, for filters. It can be repeated.")
    ] = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Add documents to a base, which is made if need be. Run it again to sync."""
    from functions.api.v1.vector_stores.requests import Attributes
    from shared.features.knowledge.sync import Sync, listing_of

    attributes = None
    if attribute:
        if not all("=" in pair for pair in attribute):
            raise InvalidRequest("--attribute: should be KEY=TEXT")
        pairs = dict(pair.split("=", 1) for pair in attribute)
        attributes = validate(TypeAdapter(Attributes), pairs, ("--attribute",))
    async with _opened(config, tenant, user) as store:
        listing = listing_of(places, store.project)
        base = await store.find(name) or await store.create(name)
        sync = Sync(store.services, store.knowledge, store.caller, base, attributes)
        log = await sync.start(listing, lambda done, total: _show_progress("Checked", done, total))
        await _follow(log, base)


@knowledge.command("list")
async def list_bases(
    name: Annotated[str | None, Argument(help="List this base's files.")] = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List the bases, or the files of one."""
    from functions.api.v1.vector_stores.replies import base_view, file_view

    async with _opened(config, tenant, user) as store:
        if name is None:
            views = [base_view(base) async for base in store.knowledge.bases.listed(store.caller)]
            rows = [view | {"files": view["file_counts"]["total"]} for view in views]
            columns: tuple[str, ...] = (
                "name",
                "id",
                "user",
                "status",
                "files",
                "chunks",
                "created_at",
            )
        else:
            base = await store.get(name)
            files = (await store.knowledge.catalogs.of(base)).files.values()
            views = [file_view(base, file) for file in files]
            rows = [
                view | {"file": file.source or file.name, "error": file.error}
                for view, file in zip(views, files, strict=True)
            ]
            columns = ("file", "id", "status", "chunks", "created_at", "error")
    show(views if as_json else rows, as_json, columns, tenant)


@knowledge.command()
async def search(
    name: Name,
    query: str,
    limit: Annotated[int, Option(min=1, max=50)] = 5,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show the passages that an agent would find."""
    from functions.api.v1.vector_stores.replies import hit_view
    from shared.features.knowledge.records import Query

    async with _opened(config, tenant, user) as store:
        bases = [await store.get(name)]
        hits = await store.knowledge.searcher.search(store.caller, bases, Query([query], limit))
    if as_json or not hits:
        show([hit_view(hit) for hit in hits], as_json)
        return
    for hit in hits:
        page = hit.chunk.page and f"page {hit.chunk.page}"
        place = ", ".join(part for part in (hit.file.name, hit.chunk.heading, page) if part)
        print(printable(f"{hit.score:.2f}  {place}\n{hit.chunk.text}\n"))


@knowledge.command()
async def remove(
    name: Name,
    places: Annotated[
        list[str] | None, Argument(help="Folders, files and URLs, or files' names and ids.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Delete the base itself.")] = False,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Take documents out of a base, or delete it."""
    from shared.features.knowledge.sync import is_within, source_of

    if bool(places) == everything:
        raise InvalidRequest("Name the documents to remove, or delete the base with --all.")
    async with _opened(config, tenant, user) as store:
        base = await store.get(name)
        if not places:
            await store.knowledge.delete(base)
            print(f"'{printable(base.label)}' is deleted.")
            return
        files = (await store.knowledge.catalogs.of(base)).files.values()
        removed: set[str] = set()
        for place in places:
            source = source_of(place, store.project)
            found = [file for file in files if file.source and is_within(file.source, source)]
            found = found or [file for file in files if place in (file.id, file.name, file.source)]
            if not found:
                raise NotFound(f"'{base.label}' has nothing from {place}. Nothing was removed.")
            removed.update(file.id for file in found)
        await store.knowledge.contents.remove(base, removed)
    print(f"{printable(base.label)}: {len(removed)} removed.")


@knowledge.command()
async def reindex(
    name: Name, user: User = None, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None
) -> None:
    """Read a base's files again, with the embedder that is now configured."""
    async with _opened(config, tenant, user) as store:
        base = await store.get(name)
        await _follow(await store.knowledge.contents.reindex(store.caller, base), base)


@dataclass(frozen=True)
class OpenStore:
    services: "Services"
    knowledge: "Knowledge"
    caller: Principal

    @property
    def project(self) -> Path | None:
        config = self.services.config
        return config.folder if config.file else None

    async def find(self, name: str) -> "Base | None":
        bases = self.knowledge.bases
        by_id = await bases.find(self.caller.tenant, name)
        return by_id or await bases.named(self.caller.tenant, self.caller.user, name)

    async def get(self, name: str) -> "Base":
        if base := await self.find(name):
            return base
        names = [base.name async for base in self.knowledge.bases.listed(self.caller)]
        fix = " It is a user's: add --user." if name in names else did_you_mean(name, names)
        raise NotFound(f"There is no knowledge base '{name}'.{fix}", code="vector_store_not_found")

    async def create(self, name: str) -> "Base":
        from functions.api.v1.vector_stores.requests import Name as NewName

        made = await self.knowledge.bases.create(
            self.caller, validate(TypeAdapter(NewName), name, ("NAME",))
        )
        first = await self.get(name)
        if first.id != made.id:  # Another command made it at the same time.
            await self.knowledge.delete(made)
        return first


@asynccontextmanager
async def _opened(file: Path | None, tenant: str, user: str | None) -> AsyncIterator[OpenStore]:
    from shared.features.knowledge.feature import KnowledgeFeature

    async with as_guest(load_config(file)) as services:
        feature = services.feature(KnowledgeFeature)
        yield OpenStore(services, feature.knowledge, operator_of(tenant, user))


async def _follow(log: "RunLog", base: "Base") -> None:
    """Exits with status 1 if a file could not be read."""
    from shared.features.knowledge.task import FilesRead

    async with aclosing(log.follow()) as pages:
        async for page in pages:
            for _, entry in page:
                if isinstance(entry, FilesRead):
                    _show_progress("Read", entry.done, entry.total)
    ended = log.state.ended
    assert ended
    if ended.status != "completed":
        raise CortexError(ended.error.message if ended.error else f"{log.ref.id} was cancelled.")
    print(printable(f"{base.label}: {ended.output}"))
    if ended.details and ended.details["failed"]:
        raise Exit(1)


def _show_progress(verb: str, done: int, total: int) -> None:
    """A terminal shows one line that changes. A log gets a line for each step of the run."""
    if sys.stderr.isatty():
        print(
            f"\r{verb} {done} of {total} files", end="\n" if done == total else "", file=sys.stderr
        )
    elif verb == "Read":
        print(f"{verb} {done} of {total} files", file=sys.stderr)
