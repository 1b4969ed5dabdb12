"""`cortex workspaces`. It opens the store, beside a running server or without one."""

import json
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import as_guest, operator_of, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.principal import DEFAULT_TENANT
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from shared.workspaces.api import WorkspaceApi

workspaces = CommandGroup("Look after agents' workspaces.")
Name = Annotated[str, Argument(help="An agent, or a workspace's id.")]
User = Annotated[str | None, Option(help="Whose workspace it is.")]
COLUMNS = ("id", "entity", "user", "status", "backend", "checkpoint_at", "bytes", "error")


@workspaces.command("list")
async def list_workspaces(
    entity: Annotated[str | None, Option(help="Only this agent's.")] = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List workspaces, with their last checkpoints."""
    from shared.workspaces.api import view

    async with _api(config, tenant, user) as api:
        rows = [view(workspace) for workspace in await api.listed(entity)]
    if not as_json:
        for row in rows:
            saved = row["checkpoint"] or {}
            row |= {"checkpoint_at": saved.get("created_at"), "bytes": saved.get("bytes")}
    show(rows, as_json, COLUMNS, tenant)


@workspaces.command("exec", context_settings={"ignore_unknown_options": True})
async def run_command(
    name: Name,
    command: Annotated[
        list[str], Argument(help="One quoted command, or -- and a program's words.")
    ],
    timeout: Annotated[float | None, Option(min=0.001, help="Seconds. Default: 300.")] = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Run a command as the agent would, and exit with its code."""
    text = command[0] if len(command) == 1 else shlex.join(command)
    async with _api(config, tenant, user) as api:
        result = await api.run(name, text, timeout)
    if as_json:
        print(json.dumps(result))
    else:
        _print(result)
    raise Exit(result.get("exit_code") or 0)


@workspaces.command()
async def checkpoint(
    name: Name, user: User = None, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None
) -> None:
    """Save a workspace's files now."""
    async with _api(config, tenant, user) as api:
        workspace = await api.checkpoint(name)
    size = workspace.checkpoint.size if workspace.checkpoint else 0
    print(f"{workspace.owner.id} is in a checkpoint of {size:,} bytes.")


@workspaces.command()
async def destroy(
    name: Name, user: User = None, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None
) -> None:
    """Delete a workspace's machine, files and checkpoint."""
    async with _api(config, tenant, user) as api:
        destroyed = await api.destroy(name)
    print(f"{destroyed.id} is gone.")


def _print(result: Json) -> None:
    if "jobs" in result:
        show(result["jobs"], as_json=False)
    elif "stdout" not in result:
        print(printable(result.get("process_id") or result["message"]))
    for name, stream in (("stdout", sys.stdout), ("stderr", sys.stderr)):
        text = result.get(name, "")
        print(printable(text) if stream.isatty() else text, end="", file=stream, flush=True)
    for notice in result.get("notices", ()):
        print(printable(notice), file=sys.stderr)
    if result.get("status") == "running":
        print("It is still running.", file=sys.stderr)


@asynccontextmanager
async def _api(file: Path | None, tenant: str, user: str | None) -> AsyncIterator["WorkspaceApi"]:
    from shared.workspaces.api import WorkspaceApi

    async with as_guest(load_config(file)) as services:
        yield WorkspaceApi(services.workspaces, operator_of(tenant).acting_for(user))
