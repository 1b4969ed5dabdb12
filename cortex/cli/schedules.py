"""`cortex schedules`. A running server starts their runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import opened, operator_of, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.principal import DEFAULT_TENANT

if TYPE_CHECKING:
    from shared.features.schedules.feature import SchedulesFeature

schedules = CommandGroup("Start an agent by the clock.")
Name = Annotated[str, Argument(help="The schedule's name.")]
COLUMNS = ("name", "cron", "timezone", "entity", "enabled", "next_at", "last_run", "last_error")


@schedules.command("list")
async def list_schedules(
    tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List schedules. Times are UTC."""
    async with _schedules(config) as stored:
        found = await stored.all(operator_of(tenant))
        show([await stored.view(schedule) for schedule in found], as_json, COLUMNS, tenant)


@schedules.command()
async def add(
    name: Name,
    cron: Annotated[str, Argument(help="Such as '30 9 * * mon-fri'.")],
    request: Annotated[str, Argument(help="What to ask each time.")],
    timezone: Annotated[str, Option(help="Such as Europe/Oslo.")] = "UTC",
    entity: Annotated[str | None, Option(help="Default: the default one.")] = None,
    user: Annotated[str | None, Option(help="Whom its runs are for.")] = None,
    overlap: Annotated[str, Option(help="skip, queue, replace or allow.")] = "skip",
    missed: Annotated[str, Option(help="skip, once or all.")] = "once",
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Add a schedule."""
    fields = {"name": name, "cron": cron, "input": request, "timezone": timezone, "entity": entity}
    fields |= {"user": user, "overlap": overlap, "missed": missed}
    async with _schedules(config) as stored:
        created = await stored.create(operator_of(tenant), fields)
        show([await stored.view(created)], False, COLUMNS)


@schedules.command()
async def pause(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Start no more of its runs."""
    async with _schedules(config) as stored:
        await stored.update(operator_of(tenant), name, {"enabled": False})
    print(f"{name} is paused.")


@schedules.command()
async def resume(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Go on from now. What fell in the pause is not made up for."""
    async with _schedules(config) as stored:
        await stored.update(operator_of(tenant), name, {"enabled": True})
    print(f"{name} is on.")


@schedules.command()
async def remove(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Delete a schedule. Its runs stay."""
    async with _schedules(config) as stored:
        await stored.delete(operator_of(tenant), name)
    print(f"{name} is removed.")


@asynccontextmanager
async def _schedules(file: Path | None) -> AsyncIterator["SchedulesFeature"]:
    from shared.features.schedules.feature import SchedulesFeature

    async with opened(load_config(file)) as services:
        yield services.feature(SchedulesFeature)
