"""`cortex ants`. They work on the store, beside a running server or without one."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import opened, operator_of, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.principal import DEFAULT_TENANT

if TYPE_CHECKING:
    from shared.features.ants.feature import AntsFeature

ants = CommandGroup("Specialists that agents delegate to.")
Name = Annotated[str, Argument(help="The ant's name.")]
COLUMNS = ("name", "capability", "source", "status", "created_at")


@ants.command("list")
async def list_ants(
    tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List ants and forged servers."""
    async with _colony(config) as colony:
        show(await colony.all(operator_of(tenant)), as_json, COLUMNS, tenant)


@ants.command()
async def hatch(
    name: Name,
    capability: Annotated[str, Option(help="Such as web_search, or any field of work.")],
    description: Annotated[str, Option(help="What it is good at.")] = "",
    tool: Annotated[list[str] | None, Option(help="Default: those of its capability.")] = None,
    model: Annotated[str | None, Option(help="Default: the colony's.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Make a specialist, or start a stopped one anew."""
    fields = {"name": name, "capability": capability, "description": description}
    given = {**fields, "tools": tool or None, "model": model}
    async with _colony(config) as colony:
        await colony.hatch(operator_of(tenant), given)
    print(f"{name} is running. Agents know it as the tool ants__{name}.")


@ants.command()
async def status(
    name: Name, tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """Show one, with its tools, its model and its unfinished runs."""
    async with _colony(config) as colony:
        view = await colony.status(operator_of(tenant), name)
    if as_json:
        print(json.dumps(view))
    else:
        show([view], False, COLUMNS)
        for key in (key for key in view if key not in COLUMNS):
            text = ", ".join(view[key]) if isinstance(view[key], list) else view[key]
            print(printable(f"{key}: {text or '-'}"))


@ants.command()
async def stop(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Offer it no more, and cancel its runs."""
    async with _colony(config) as colony:
        await colony.stop(operator_of(tenant), name)
    print(f"{name} is stopped.")


@ants.command("stop-all")
async def stop_all(tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Stop every ant and forged server."""
    async with _colony(config) as colony:
        running = await colony.roster.running(tenant)
        for ant in running:
            await colony.stop(operator_of(tenant), ant.name)
    print(f"Stopped: {len(running)}.")


@asynccontextmanager
async def _colony(file: Path | None) -> AsyncIterator["AntsFeature"]:
    from shared.features.ants.feature import AntsFeature

    async with opened(load_config(file)) as services:
        yield services.feature(AntsFeature)
