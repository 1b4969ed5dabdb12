"""An MCP server as a source of tools."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial

import httpx2
import orjson
from mcp import types
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from shared.config import Config
from shared.config.agents import ToolServerConfig
from shared.llm.conversation import Json, ToolSpec
from shared.principal import Principal
from shared.redaction import Redactor
from shared.tools.mcp_connection import McpConnection
from shared.tools.registry import tool_name
from shared.tools.tool import Effect, NoAnswer, Tool, ToolFailed

logger = logging.getLogger("cortex.tools")
LIST_FRESH_SECONDS = 30
DOWN_SECONDS = 5
RECHECK_WAIT_SECONDS = 0.5
MAX_LIST_PAGES = 100
# A connection that has idled this long is tried before it is trusted with a write.
IDLE_SECONDS = 1


class _NotSent(ToolFailed):
    """The server did not get the call, so even a write may be sent again."""


class McpServer:
    def __init__(self, name: str, config: ToolServerConfig, cortex: Config) -> None:
        self.name = name
        self._config = config
        self._cortex = cortex
        credentials = config.headers | config.auth.headers() | config.env
        self._redact = Redactor(config.url, credentials.values())
        self._connections: list[McpConnection] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed: list[Tool] | str | None = None  # Or why the server is down.
        self._listed_until = 0.0
        self._heard_at = 0.0

    async def tools(self) -> Sequence[Tool]:
        if time.monotonic() >= self._listed_until and not self._listing:
            self._listing = asyncio.create_task(self._refresh())
        if self._listing:
            # Only the first look is waited for in full: a hung server must not delay every round.
            is_down = isinstance(self._listed, str)
            patience = None if self._listed is None else RECHECK_WAIT_SECONDS if is_down else 0
            await asyncio.wait([self._listing], timeout=patience)
        if not isinstance(self._listed, list):
            raise ToolFailed(self._listed or f"Tool server '{self.name}' is closing.")
        return self._listed

    async def close(self) -> None:
        if self._listing:
            self._listing.cancel()
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _refresh(self) -> None:
        try:
            self._listed, fresh_for = await self._list(), LIST_FRESH_SECONDS
        except ToolFailed as error:
            logger.warning("%s", error)
            self._listed, fresh_for = str(error), DOWN_SECONDS
        finally:
            self._listing = None
        self._listed_until = time.monotonic() + fresh_for

    def _is_connected(self) -> bool:
        return bool(self._connections) and self._connections[-1].usable

    def _connection(self) -> McpConnection:
        if not self._is_connected():
            if self._config.transport == "stdio" and isinstance(self._listed, list):
                logger.warning("Tool server '%s' is being started again.", self.name)
            closing = [old for old in self._connections if not old.holder.done()]
            self._connections = [*closing, McpConnection(self._config, self._cortex)]
        return self._connections[-1]

    async def _list(self) -> list[Tool]:
        was_connected = self._is_connected()
        connection, tools, cursor = self._connection(), [], None
        try:
            async with (
                connection as client,
                asyncio.timeout(self._config.connection.timeout_seconds),
            ):
                for _ in range(MAX_LIST_PAGES):
                    page = await client.list_tools(cursor=cursor, cache_mode="refresh")
                    tools += [self._tool(tool) for tool in page.tools]
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            if (
                isinstance(error, TimeoutError | RequestTimeoutError)
                and was_connected
                and connection.calls
            ):
                # It is busy, not gone. A second process would not have the first one's state.
                return self._listed if isinstance(self._listed, list) else []
            connection.retire()
            if was_connected:  # The server may only have restarted.
                return await self._list()
            raise ToolFailed(self._unavailable(error)) from None
        self._heard_at = time.monotonic()
        return tools

    def _tool(self, tool: types.Tool) -> Tool:
        hints = tool.annotations or types.ToolAnnotations()
        effect: Effect = (
            "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "write"
        )
        description = tool.description or self._config.description
        schema: Json = {"properties": {}, **tool.input_schema}  # OpenAI insists on them.
        spec = ToolSpec(tool_name(self.name, tool.name), description, schema)
        return Tool(tool.name, spec, effect, partial(self._call, tool.name, effect))

    async def _call(self, name: str, effect: Effect, arguments: Json, _: Principal) -> str:
        if effect == "write" and time.monotonic() > self._heard_at + IDLE_SECONDS:
            await self._list()
        connection = self._connection()
        try:
            return await self._send(connection, name, arguments)
        except (_NotSent, NoAnswer) as error:
            if connection.usable or (effect == "write" and isinstance(error, NoAnswer)):
                raise
        return await self._send(self._connection(), name, arguments)

    async def _send(self, connection: McpConnection, name: str, arguments: Json) -> str:
        sent = False
        try:
            async with connection as client:
                sent = True
                result = await client.call_tool(name, arguments)
        except RequestTimeoutError:
            seconds = self._config.connection.read_timeout_seconds
            raise NoAnswer(f"The tool did not answer within {seconds:g} s.") from None
        except Exception as error:
            lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            if sent and isinstance(error, MCPError) and not lost:
                # An internal error, a proxy's 502 included, says nothing of what was done.
                failure = NoAnswer if error.code == types.INTERNAL_ERROR else ToolFailed
                raise failure(self._redact(error.message)) from None
            connection.retire()
            unsent = isinstance(error, SessionNotFoundError) or isinstance(
                error.__cause__, httpx2.ConnectError
            )
            raise (NoAnswer if sent and not unsent else _NotSent)(
                self._unavailable(error)
            ) from None
        self._heard_at = time.monotonic()
        if result.is_error:
            raise ToolFailed(self._redact(_text(result)))
        return _text(result)

    def _unavailable(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = str(error).partition("\n")[0] or type(error).__name__
        if isinstance(error, TimeoutError):
            cause = "it did not answer in time (startup_timeout_seconds)."
        elif isinstance(error, FileNotFoundError) and " " in str(self._config.command):
            cause += ". Put the program alone in `command`, and the rest in `args`."
        return self._redact(f"Tool server '{self.name}' is unavailable: {cause}")


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return orjson.dumps(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[The tool also returned {block.type} content, which cannot be shown.]"
