"""One live connection to an MCP server."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from shared.config import Config
from shared.config.agents import ToolServerConfig
from shared.config.environment import KNOWN

CLOSE_TIMEOUT_SECONDS = 5
SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|CONNECTION|MODELS", re.IGNORECASE)


class McpConnection:
    """The SDK's client must be left by the task that entered it, so a task of its own holds it."""

    def __init__(self, config: ToolServerConfig, cortex: Config) -> None:
        self._config = config
        self._cortex = cortex
        self._client: Client | None = None
        self._failure: Exception = ConnectionError("the connection was closed")
        self._settled = asyncio.Event()
        self._retired = asyncio.Event()
        self.calls = 0
        self.holder = asyncio.create_task(self._hold())

    @property
    def usable(self) -> bool:
        return not (self._retired.is_set() or self.holder.done())

    async def __aenter__(self) -> Client:
        await self._settled.wait()
        if not self._client:
            raise self._failure
        self.calls += 1
        return self._client

    async def __aexit__(self, *_: object) -> None:
        self.calls -= 1

    def retire(self) -> None:
        """Take no more calls, and close when those under way are done."""
        self._retired.set()

    async def close(self) -> None:
        self.retire()
        if self.calls or not self._settled.is_set():
            self.holder.cancel()
        await asyncio.wait([self.holder], timeout=CLOSE_TIMEOUT_SECONDS)

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._config.startup_timeout_seconds):
                    client = Client(
                        _watched(await self._transport(stack), self.retire),
                        read_timeout_seconds=self._config.connection.read_timeout_seconds,
                        # The result goes to a model as text, whatever its schema promised.
                        validate_tool_results=False,
                    )
                    self._client = await stack.enter_async_context(client)
                self._settled.set()
                await self._retired.wait()
                while self.calls:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
        except Exception as error:
            self._failure = error
        finally:
            self._client = None
            self._settled.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        config, waits = self._config, self._config.connection
        if config.transport == "stdio":
            inherited = {k: v for k, v in os.environ.items() if not self._is_secret(k)}
            command = StdioServerParameters(
                command=str(config.command),
                args=config.args,
                env=inherited | config.env,
                cwd=self._cortex.folder / (config.working_dir or ""),
            )
            return stdio_client(command)
        url, headers = str(config.url), config.headers | config.auth.headers()
        silence = max(300, waits.read_timeout_seconds)
        if config.transport == "sse":
            return sse_client(url, headers, waits.timeout_seconds, silence)
        http = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(waits.timeout_seconds, read=silence, pool=silence),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )
        await stack.enter_async_context(http)
        return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)

    def _is_secret(self, variable: str) -> bool:
        """A credential that Cortex was given. A server that needs one names it in `env`."""
        is_ours = variable in KNOWN or variable in self._cortex.consumed_variables
        return variable == "AzureWebJobsStorage" or (is_ours and bool(SECRET.search(variable)))


@asynccontextmanager
async def _watched(transport: Any, on_end: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
    """The SDK tells of a server's end only by failing the next call, which could be a write."""
    async with transport as (reading, writing):
        yield _WatchedStream(reading, on_end), writing


class _WatchedStream:
    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> "_WatchedStream":
        await self._stream.__aenter__()
        return self

    async def __aexit__(self, *raised: object) -> None:
        self._on_end()
        await self._stream.__aexit__(*raised)
