"""Where one user's @playwright/mcp runs: on this machine, or in a workspace."""

import asyncio
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import orjson

from shared.config import Config
from shared.config.agents import ToolServerConfig
from shared.config.browser import BROWSER, PACKAGE
from shared.features.browser import launcher
from shared.llm.conversation import Json
from shared.tools.tool import ToolContext, ToolFailed, ToolOutput
from shared.workspaces.servers import Launch, WorkspaceServer

CALL_SECONDS = 120
"""Limit: Seconds of one call to the browser. It then fails."""
MAX_LOGINS_BYTES = 8 * 2**20
HOW_TO_INSTALL = f"Run `npx {PACKAGE} install-browser NAME`, or apt install chromium."


class Place(Protocol):
    async def start(self, files: dict[str, str], since: float) -> None:
        """Unless it is running. Raises `NotReady` or `ToolFailed`."""

    async def call(self, tool: str, arguments: Json, context: ToolContext) -> ToolOutput: ...

    async def logins(self) -> bytes:
        """As the server last wrote them."""


def settings_of(config: Config, in_workspace: bool, profile: Path | None = None) -> Json:
    """For the launcher."""
    settings = config.playwright_mcp.model_dump(mode="json")
    return settings | {
        "in_workspace": in_workspace,
        "headless": in_workspace or settings["headless"],
        "profile": profile and str(profile),
        "private_hosts": config.private_hosts,
    }


def _arguments(settings: Json) -> list[str]:
    # With -E and -S, an installed Cortex cannot take the place of the copies.
    return ["-BES", "-m", launcher.MODULE, orjson.dumps(settings).decode()]


class OnHost:
    def __init__(self, config: Config, profile: Path | None) -> None:
        from shared.tools.mcp_server import McpServer  # The MCP SDK takes a second to import.

        self.opened_at = time.time()
        self.used_at = time.monotonic()
        self._settings = settings_of(config, False, profile)
        self._folder = TemporaryDirectory(prefix="cortex-browser-", ignore_cleanup_errors=True)
        self._has_files = False
        server = ToolServerConfig(
            transport="stdio",
            command=sys.executable,
            args=_arguments(self._settings),
            working_dir=self._folder.name,
            startup_timeout_seconds=config.playwright_mcp.startup_timeout_seconds,
        )
        self._server = McpServer(BROWSER, server, config)

    async def start(self, files: dict[str, str], since: float) -> None:
        self.used_at = time.monotonic()
        if not self._has_files:
            if lack := launcher.lack(self._settings):
                raise ToolFailed(lack)
            self._write_files(files)
        try:
            await self._server.tools()
        except ToolFailed as error:
            command = " ".join(self._settings["command"])
            raise ToolFailed(f"{error} It runs `{command}`, on Node.js 20 or later.") from None

    async def call(self, tool: str, arguments: Json, context: ToolContext) -> ToolOutput:
        self.used_at = time.monotonic()
        found = next((t for t in await self._server.tools() if t.name_in_source == tool), None)
        if not (found and callable(found.call)):
            raise ToolFailed(f"The server of playwright_mcp.command has no tool {tool}.")
        return await found.call(arguments, context)

    async def logins(self) -> bytes:
        return await asyncio.to_thread(Path(self._folder.name, launcher.LOGINS).read_bytes)

    async def close(self) -> None:
        await self._server.close()
        await asyncio.to_thread(self._folder.cleanup)

    def _write_files(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            file = Path(self._folder.name, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        self._has_files = True


@dataclass(frozen=True)
class InWorkspace:
    config: Config
    server: WorkspaceServer

    async def start(self, files: dict[str, str], since: float) -> None:
        settings = self.config.playwright_mcp
        profile = Path("profile") if settings.user_data_dir else None
        command = ["python3", *_arguments(settings_of(self.config, True, profile))]
        await self.server.start(Launch(command, files, settings.startup_timeout_seconds), since)

    async def call(self, tool: str, arguments: Json, context: ToolContext) -> ToolOutput:
        return await self.server.call(tool, arguments, CALL_SECONDS)

    async def logins(self) -> bytes:
        return await self.server.read(launcher.LOGINS, MAX_LOGINS_BYTES)
