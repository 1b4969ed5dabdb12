"""The HTTP client for services that the operator names, such as Google and token issuers."""

import asyncio
from typing import Any

import httpx

MAX_BYTES = 64 * 2**20
"""Limit: Bytes in an answer from Google, CortexLTM, Supabase or a token issuer. The call then
fails. The largest mail has 50 MB in Gmail's encoding.
"""


class BoundedClient(httpx.AsyncClient):
    """httpx alone limits only the wait for each read, and the size of nothing."""

    def __init__(self, seconds: float, max_bytes: int = MAX_BYTES) -> None:
        super().__init__(timeout=seconds)
        self._seconds = seconds
        self._max_bytes = max_bytes

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        options["stream"] = True
        deadline = asyncio.get_running_loop().time() + self._seconds
        try:
            # A moment later than httpx, which can tell that a request was never sent.
            async with asyncio.timeout_at(deadline + 0.1):
                return await self._read(await super().send(request, **options))
        except TimeoutError:
            raise httpx.ReadTimeout(f"no whole answer in {self._seconds:g} s") from None

    async def _read(self, response: httpx.Response) -> httpx.Response:
        body = bytearray()
        try:
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > self._max_bytes:
                    raise httpx.ReadError(f"the answer is over {self._max_bytes} bytes")
        finally:
            await response.aclose()
        return with_content(response, bytes(body))


def with_content(streamed: httpx.Response, content: bytes) -> httpx.Response:
    """A copy of a response, with the decoded body that was read from it."""
    headers = streamed.headers.copy()
    headers.pop("content-encoding", None)
    return httpx.Response(
        streamed.status_code, headers=headers, content=content, request=streamed.request
    )
