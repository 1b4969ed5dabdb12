"""The HTTP client for every URL that comes from a model or a caller.

It resolves the name, checks that every address is public or in `private_hosts`, and connects to one
that it checked. It does so again for each redirect, and uses no proxy.
"""

from collections.abc import AsyncIterator
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2

from shared.core.addresses import AddressRules

MAX_BYTES = 32 * 2**20
"""Limit: Bytes of one message from a remote tool server or agent. The call then fails."""
MAX_REDIRECTS = 5
"""Limit: Redirects of a URL from a model or a caller. The fetch then fails."""


class AnswerTooLarge(httpx2.ReadError):
    """Some callers report only an error's type, as its words may quote a secret."""


def guarded_client(
    rules: AddressRules | None, max_bytes: int = MAX_BYTES, **options: Any
) -> httpx2.AsyncClient:
    """Without `rules`, for an operator's own URL, only the size is bounded."""
    transport = _Guard(rules, max_bytes)
    return httpx2.AsyncClient(
        transport=transport, max_redirects=MAX_REDIRECTS, trust_env=False, **options
    )


async def limit_size(response: httpx2.Response) -> None:
    """A hook for an unguarded client. The reader of an event stream limits each event instead."""
    if "text/event-stream" not in response.headers.get("content-type", ""):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, MAX_BYTES)


@cache
def _tls() -> SSLContext:
    return httpx2.create_ssl_context()


class _Guard(httpx2.AsyncBaseTransport):
    """Every request passes here, each redirect included."""

    def __init__(self, rules: AddressRules | None, max_bytes: int) -> None:
        self._rules = rules
        self._max_bytes = max_bytes
        # One pool for each name: a connection's certificate was checked for that name alone.
        self._pools: dict[str, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if url.scheme not in ("http", "https") or not url.host:
            raise httpx2.UnsupportedProtocol("the URL should start with http:// or https://")
        name = url.raw_host.decode()
        try:
            addresses = await self._rules.resolve(name, url.port or 0) if self._rules else [name]
        except (OSError, UnicodeError, OverflowError) as error:
            raise httpx2.ConnectError(f"{name[:100]} was not found") from error
        pool = self._pools.get(name) or self._pools.setdefault(
            name, httpx2.AsyncHTTPTransport(verify=_tls())
        )
        request.headers["accept-encoding"] = "identity"  # So that the bound is on what is read.
        for address in addresses:
            pinned = httpx2.Request(
                request.method,
                url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": name},
            )
            try:
                response = await pool.handle_async_request(pinned)
                break
            except httpx2.ConnectError:
                if address == addresses[-1]:
                    raise
        if response.headers.get("content-encoding", "identity") not in ("identity", ""):
            await response.aclose()
            raise httpx2.ReadError("the server compressed its answer, though asked not to")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, self._max_bytes)
        return response

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, limit: int) -> None:
        self._stream = stream
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            if (size := size + len(piece)) > self._limit:
                raise AnswerTooLarge(f"the answer is over the limit of {self._limit} bytes")
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
