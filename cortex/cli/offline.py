"""What the commands that work on the store itself share."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cortex.cli.options import where_it_looked
from shared.config import Config, load_config
from shared.config.load import agent_of
from shared.core.principal import OPERATOR, Principal
from shared.llm.conversation import Json
from shared.runs.scheduler import NoScheduler

if TYPE_CHECKING:
    from shared.services import Services

# Control characters, and those that reorder text, but not tabs and line feeds.
STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def operator_of(tenant: str, user: str | None = None) -> Principal:
    return replace(OPERATOR, tenant=tenant, user=user or None)


@asynccontextmanager
async def opened(config: Config) -> AsyncIterator["Services"]:
    """For work on what is stored, which starts no run."""
    from functions.composition import compose

    services = compose(config, NoScheduler())
    try:
        yield services
    finally:
        await services.close()


def agent_config(file: Path | None) -> Config:
    config = load_config(file)
    agent_of(config)
    return config


@asynccontextmanager
async def as_guest(config: Config) -> AsyncIterator["Services"]:
    """With a worker of its own, for work that starts runs."""
    from cortex.host.host import Host

    host = Host(config, is_guest=True)
    try:
        yield await host.services()
    finally:
        await host.stop()


def printable(text: str) -> str:
    """Text from a model or a caller must not steer the terminal."""
    return STEERING.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def show(
    rows: list[Json], as_json: bool, columns: tuple[str, ...] = (), tenant: str | None = None
) -> None:
    """`tenant` is the one that was searched for the rows."""
    if as_json:
        print(json.dumps(rows))
        return
    if not rows:
        print(f"There are none. {where_it_looked(tenant)}" if tenant else "There are none.")
        return
    shown = [name for name in columns or rows[0] if any(row[name] is not None for row in rows)]
    table = [shown, *([_cell(name, row[name]) for name in shown] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(name: str, value: Any) -> str:
    match value:
        case None:
            return "-"
        case int() | float() if name.endswith("_at"):
            return f"{datetime.fromtimestamp(min(max(value, 0), 2e11), UTC):%Y-%m-%d %H:%M}"
        case float():
            return f"{value:.6f}".rstrip("0").rstrip(".")
        case list():
            return ",".join(_cell(name, item) for item in value)
        case dict():
            return ", ".join(f"{_cell(k, v)} {k}" for k, v in value.items() if v is not None)
        case _:
            text = str(value)  # A user's name comes from a caller, and must not steer the terminal.
            return text if text.isprintable() else repr(text)
