"""`cortex export`, `cortex import` and `cortex reseal`. They open the store itself."""

import sys
import time
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cortex.cli.offline import as_guest, opened, operator_of
from cortex.cli.options import ConfigFile, Tenant
from shared.config import Config, load_config
from shared.core.errors import ConfigError, Conflict, CortexError, InvalidRequest, NotFound
from shared.core.principal import DEFAULT_TENANT, SYSTEM_TENANT
from shared.runs.queries import UNFINISHED, matching_runs
from shared.storage.archive import reading, writing
from shared.storage.documents import Body
from shared.storage.moving import Mover
from shared.storage.resealing import Resealing
from shared.storage.sealing import Sealer

if TYPE_CHECKING:
    from shared.services import Services

NO_CHECKPOINT = "`--last-checkpoints` takes each workspace as it was last saved."


class Progress:
    """On standard error: in place on a terminal, and otherwise a line a second."""

    def __init__(self) -> None:
        self._shown_at = 0.0

    def __call__(self, what: str, done: int, total: int) -> None:
        if done == total or time.monotonic() > self._shown_at + 1:
            self._shown_at = time.monotonic()
            end = "\r" if sys.stderr.isatty() and done < total else "\n"
            print(f"{done:,} of {total:,} {what}", end=end, file=sys.stderr, flush=True)


async def export(
    file: Annotated[Path, Argument(help="The zip file to write.", dir_okay=False)],
    tenant: Tenant = DEFAULT_TENANT,
    last_checkpoints: Annotated[
        bool, Option("--last-checkpoints", help="Do not save the workspaces that are awake.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Write all of a tenant's data to a file, for `cortex import`.

    The config and CORTEX_API_KEY are not in it. Workspaces are saved first, and arrive asleep.
    Those on Container Instances cannot be reached from outside the app, so let them sleep, or
    checkpoint them through the API and add `--last-checkpoints`.
    """
    from shared.workspaces.records import without_machine

    async with as_guest(load_config(config)) as services:
        _check_whole(services.config)
        if not last_checkpoints:
            await _save_workspaces(services, tenant)
        key = _key_beside(file) or token_hex(32)
        secrets = Resealing(Sealer(services.config), Sealer(services.config, key))

        def adapt(partition: str, body: Body) -> Body:
            return secrets.of(partition, without_machine(partition, body))

        with writing(file) as archive:
            knowledge = await _knowledge_pages(services, tenant)
            counts = await Mover(services.store, tenant, adapt, Progress()).export_to(archive)
            if knowledge != await _knowledge_pages(services, tenant):
                raise Conflict("A knowledge base changed during the export. Run this again.")
            if not counts["documents"]:
                raise NotFound(f"This store holds nothing of the tenant '{tenant}'.")
            key_id = secrets.target.key_id if secrets.count else None
            archive.add_manifest(counts | {"id": token_hex(16), "key_id": key_id})
            if key_id and not _key_beside(file):
                _key_file(file).touch(0o600)
                _key_file(file).write_text(f"{key}\n")
        print(f"{file} holds {_in_words(counts)}.")
        if key_id:
            print(f"Its secrets are sealed with {_key_file(file)}. The import needs both files.")
        if count := await _unfinished(services, tenant):
            print(f"{count} runs are unfinished. Stop this Cortex, or they go on in both places.")
        _fail_if_unreadable(secrets)


async def import_(
    file: Annotated[Path, Argument(help="What `cortex export` wrote.")],
    replace_all: Annotated[
        bool, Option("--replace", help="First delete all that the tenant has in this store.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Put an exported tenant into this store. If it is interrupted, run it again.

    A damaged file is refused before anything is written. If the tenant already has a document that
    the export has too, nothing is changed without `--replace`.
    """
    async with opened(load_config(config)) as services:
        _check_whole(services.config)
        with reading(file) as archive:
            manifest = archive.manifest
            own = Sealer(services.config)
            secrets = Resealing(Sealer(services.config, _key_beside(file) or token_hex(32)), own)
            if manifest["key_id"] not in (None, secrets.source.key_id):
                raise InvalidRequest(f"{_key_file(file)}: is missing, or is another export's key.")
            if manifest["key_id"]:
                own.check_ready()
                await services.host_keys.check()
            if (tenant := manifest["tenant"]) == SYSTEM_TENANT:
                raise InvalidRequest(f"{file}: was not made by `cortex export`.")
            mover = Mover(services.store, tenant, secrets.of, Progress())
            if not await mover.import_from(archive, replace_all):
                print(f"{file} has been imported already.")
                return
        print(f"Imported {_in_words(manifest)}.")
        if replace_all:
            print("Restart any Cortex that is running on this store: it may remember the old data.")


async def reseal(config: ConfigFile = None) -> None:
    """Put every stored secret under the first key of CORTEX_ENCRYPTION_KEY.

    Run it once every instance has restarted with that setting. It fails unless the older keys can
    then be dropped.
    """
    from cortex.host.report import summary

    async with opened(load_config(config)) as services:
        sealer = Sealer(services.config)
        documents = services.store.documents
        print(f"Store: {summary(services.config)['Store']}.")
        if not await documents.partitions(SYSTEM_TENANT):
            raise NotFound("Nothing has used this store. Give this command its host's settings.")
        await services.host_keys.check()
        while True:  # Work under way may have put an old one back.
            secrets = Resealing(sealer, sealer)
            await secrets.everywhere(documents)
            _fail_if_unreadable(secrets)
            if not secrets.count:
                break
            print(f"Secrets resealed: {secrets.count}.")
        print(f"All {secrets.seen} are under the key {sealer.key_id}. Older keys can be dropped.")


def _check_whole(config: Config) -> None:
    if config.cosmos and not config.blob_storage:
        raise ConfigError("Cosmos DB holds only half of the data. Set CORTEX_BLOB_ENDPOINT too.")


async def _save_workspaces(services: "Services", tenant: str) -> None:
    from shared.workspaces.api import WorkspaceApi

    api = WorkspaceApi(services.workspaces, operator_of(tenant))
    for workspace in await api.listed(None):
        name = workspace.owner.id
        if workspace.machine and workspace.machine.backend == "aci":
            raise Conflict(
                f"The workspace {name} is awake, where only the app can reach it. Wait until it "
                f"sleeps, or POST /v1/workspaces/{name}/checkpoint; then {NO_CHECKPOINT}"
            )
        try:
            if workspace.machine:
                await api.checkpoint(name)
        except CortexError as error:
            message = f"The workspace {name} could not be saved. {error} {NO_CHECKPOINT}"
            raise Conflict(message) from None


async def _knowledge_pages(services: "Services", tenant: str) -> list[list[str]]:
    """A change to a base deletes blobs that its exported record may name."""
    from shared.features.knowledge.records import Tables

    return [base.pages async for base in Tables(services.store.documents).bases(tenant).values()]


async def _unfinished(services: "Services", tenant: str) -> int:
    caller = operator_of(tenant)
    count = 0
    for status in UNFINISHED:
        async for _ in matching_runs(services.runs, caller, {"status": status}):
            count += 1
    return count


def _fail_if_unreadable(secrets: Resealing) -> None:
    if secrets.unreadable:
        raise CortexError(
            f"Secrets that no key of CORTEX_ENCRYPTION_KEY opens, and that are left as they were: "
            f"{secrets.unreadable.total()}, in {', '.join(sorted(secrets.unreadable))}."
        )


def _key_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.key")


def _key_beside(file: Path) -> str | None:
    """An export that is made again keeps its key, so the two files match at every moment."""
    try:
        return _key_file(file).read_text("utf-8-sig", "replace").strip() or None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidRequest(f"{_key_file(file)}: cannot be read: {error.strerror}.") from None


def _in_words(counts: Body) -> str:
    return (
        f"{counts['documents']:,} documents and {counts['blobs']:,} blobs "
        f"of the tenant '{counts['tenant']}'"
    )
