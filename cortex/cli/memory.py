"""`cortex memory` and `cortex mcp`. They open the store, beside a running server or without one."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import as_guest, operator_of
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.errors import CortexError
from shared.core.principal import DEFAULT_TENANT

if TYPE_CHECKING:
    from shared.features.memory.api import MemoryApi
memory = CommandGroup("Look after long-term memory.")
Agent = Annotated[str | None, Option(help="A namespace, an agent, or a name in `memory.agents`.")]
User = Annotated[str | None, Option(help="Whose namespace it is.")]


async def mcp(
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Serve memory to an MCP client over standard input and output."""
    from mcp.server.stdio import stdio_server

    from shared.features.memory.mcp_server import mcp_server

    async with _api(config, tenant, user, agent) as api:
        server = mcp_server(api)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())


@memory.command()
async def health(
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show a namespace's size, its connectivity, and whether it is still surprised."""
    async with _api(config, tenant, user, agent) as api:
        report = await api.call("stats", {}) | await api.call("vitals_get", {})
    lines = [f"{name}: {json.dumps(value)}" for name, value in report.items()]
    print(json.dumps(report) if as_json else "\n".join(lines))


@memory.command()
async def dream(
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Consolidate what is new."""
    async with _api(config, tenant, user, agent) as api:
        report = await api.call("dream", {})
    print(json.dumps(report) if as_json else report["report"]["text"])


@memory.command()
async def export(
    file: Annotated[Path | None, Argument(help="Default: standard output.")] = None,
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Write a namespace as JSON Lines."""
    from shared.features.memory.transfer import exported

    async with _api(config, tenant, user, agent) as api:
        graph = (await api.memories.open(api.caller, api.namespace)).graph
        if not (graph.row_of or any(graph.records.values())):
            raise CortexError(
                f"The namespace '{api.namespace}' is empty. Check --agent and --user."
            )
        with open(file or sys.stdout.fileno(), "wb", closefd=bool(file)) as stream:
            stream.writelines(exported(graph))


@memory.command("import")
async def import_(
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Add an export to a namespace. What is there already stays, so this can be repeated."""
    from shared.features.memory.transfer import restore

    async with _api(config, tenant, user, agent) as api:
        client = await api.memories.open(api.caller, api.namespace)
        guard = await api.guard(client, api.namespace)
        added = await restore(client, str(file), file.read_bytes(), guard)
    print(f"{added} memories, edges and records were added to '{api.namespace}'.")


@memory.command()
async def reindex(
    everything: Annotated[
        bool, Option("--all", help="Even if the embedder's name is the same.")
    ] = False,
    agent: Agent = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Embed a namespace again, with the embedder that is now configured."""
    from shared.features.memory import transfer

    async with _api(config, tenant, user, agent) as api:
        client = await api.memories.open(api.caller, api.namespace)
        count = await transfer.reindex(client, everything)
    print(f"{count} memories were embedded with {client.models.embedder}.")


@memory.command("install-rules")
def install_rules(folder: Annotated[Path, Argument(help="The workspace.")] = Path()) -> None:
    """Put the three Reflex rules in a workspace's reflex-rules folder. Yours are left alone."""
    home = folder / "reflex-rules"
    try:
        home.mkdir(parents=True, exist_ok=True)
        for rule in sorted(Path(__file__).with_name("reflex_rules").glob("*.yaml")):
            is_there = (home / rule.name).exists()
            if not is_there:
                (home / rule.name).write_bytes(rule.read_bytes())
            print(f"{home / rule.name}: {'is there already' if is_there else 'installed'}")
    except OSError as error:
        raise CortexError(f"{error.filename}: {error.strerror}.") from None


@asynccontextmanager
async def _api(
    file: Path | None, tenant: str, user: str | None, agent: str | None
) -> AsyncIterator["MemoryApi"]:
    from shared.features.memory.api import MemoryApi
    from shared.features.memory.feature import MemoryFeature

    try:
        async with as_guest(load_config(file)) as services:
            memories = services.feature(MemoryFeature).memories
            caller = operator_of(tenant, user)
            yield MemoryApi(
                memories, caller, agent, services.agents.entities, needs_approvals=False
            )
    except OSError as error:
        raise CortexError(f"{error.filename or 'The output'}: {error.strerror}.") from None
