"""MCP servers that a request brings, kept connected between its run's steps."""

import asyncio
import time
from contextvars import Context
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Literal, Required

import orjson
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from shared.config import Config
from shared.config.agents import ToolServerConfig
from shared.config.section import HeaderValue, HttpUrl
from shared.core.addresses import AddressRules
from shared.core.principal import Principal

if TYPE_CHECKING:
    from shared.tools.mcp_server import McpServer

MAX_SERVERS = 20
"""Limit: Tool servers in a request's `mcpConfig`. More are refused."""
CONNECT_SECONDS = 30
IDLE_SECONDS = 300
# The length is stated apart, as a counted `\w` would compile to several megabytes.
ServerKey = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=40)]


class ServerAccess(TypedDict, total=False):
    type: Literal["streamable-http", "streamable_http", "http"]
    url: Required[HttpUrl]
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], HeaderValue] | None
    expiresAt: float | None  # In milliseconds.


class ServerOffer(TypedDict, total=False):
    id: Required[ServerKey]
    name: str | None
    description: str | None
    url: Required[HttpUrl]


ACCESS = TypeAdapter(ServerAccess)
MCP_CONFIG: TypeAdapter[dict[str, ServerAccess]] = TypeAdapter(
    Annotated[dict[ServerKey, ServerAccess], Field(max_length=MAX_SERVERS)]
)
OFFERS: TypeAdapter[list[ServerOffer]] = TypeAdapter(
    Annotated[list[ServerOffer], Field(max_length=100)]
)


def has_expired(access: ServerAccess) -> bool:
    return (access.get("expiresAt") or float("inf")) / 1000 <= time.time()


class CallerServers:
    def __init__(self, config: Config, rules: AddressRules) -> None:
        self._config = config
        self._rules = rules
        self._servers: dict[bytes, tuple[McpServer, float]] = {}
        self._pruning: asyncio.Task[None] | None = None

    def get(self, caller: Principal, key: str, access: ServerAccess) -> "McpServer":
        from shared.tools.mcp_server import McpServer  # The MCP SDK takes a second to import.

        identity = sha256(orjson.dumps([caller.tenant, caller.owner, key, access])).digest()
        if identity in self._servers:
            server, _ = self._servers[identity]
        else:
            settings = ToolServerConfig(
                transport="streamable_http",
                url=access["url"],
                headers=access.get("headers") or {},
                startup_timeout_seconds=CONNECT_SECONDS,
            )
            server = McpServer(key, settings, self._config, self._rules)
        self._servers[identity] = server, time.monotonic()
        if not self._pruning or self._pruning.done():
            self._pruning = asyncio.create_task(self._prune(), context=Context())
        return server

    async def close(self) -> None:
        if self._pruning:
            self._pruning.cancel()
        await self._close_idle(0)

    async def _prune(self) -> None:
        """Each instance does this itself, as a Function app's timer reaches only one of them."""
        while self._servers:
            await asyncio.sleep(IDLE_SECONDS / 10)
            await self._close_idle(IDLE_SECONDS)

    async def _close_idle(self, idle_for: float) -> None:
        since = time.monotonic() - idle_for
        idle = [identity for identity, (_, used) in self._servers.items() if used <= since]
        await asyncio.gather(*(self._servers.pop(identity)[0].close() for identity in idle))
