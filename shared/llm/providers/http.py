"""A model behind an HTTP endpoint."""

from dataclasses import replace
from email.utils import parsedate_to_datetime
from time import time
from urllib.request import getproxies, proxy_bypass

import httpx
import orjson
from httpx_aiohttp import AiohttpTransport

from shared.config.models import EndpointConfig, ModelConfig
from shared.errors import ModelError
from shared.llm.codecs.chat.read_answer import ChatAnswerReader
from shared.llm.codecs.chat.shapes import PROTOCOL
from shared.llm.codecs.chat.write_request import write_request
from shared.llm.codecs.failures import cut_off, provider_failure
from shared.llm.codecs.target import Target
from shared.llm.conversation import ModelRequest
from shared.llm.events import StreamEvent
from shared.llm.providers.provider import Batches
from shared.redaction import Redactor

CONNECT_TIMEOUT_SECONDS = 10
# What a codec raises on JSON of a shape that it did not expect.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Connections:
    """Connection pools, one per proxy. Without httpx's client no cookie passes between callers."""

    def __init__(self) -> None:
        self._pools: dict[str | None, AiohttpTransport] = {}

    def to(self, url: httpx.URL) -> AiohttpTransport:
        is_local = url.host in ("localhost", "127.0.0.1", "::1")
        proxy = None if is_local or proxy_bypass(url.host) else getproxies().get(url.scheme)
        if proxy not in self._pools:
            self._pools[proxy] = AiohttpTransport(
                limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
                proxy=httpx.Proxy(proxy) if proxy else None,
            )
        return self._pools[proxy]

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class HttpProvider:
    def __init__(
        self, name: str, model: ModelConfig, endpoint: EndpointConfig, connections: Connections
    ) -> None:
        self._url = httpx.URL(str(endpoint.url))
        self._pool = connections.to(self._url)
        self._headers = httpx.Headers({"content-type": "application/json", "user-agent": "cortex"})
        self._headers.update(endpoint.headers)
        self._timeout = httpx.Timeout(model.timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS)
        self._streams = model.supports_streaming
        self._redact = Redactor(endpoint.url, endpoint.headers.values())
        self._target = Target(
            model=endpoint.params.get("model") or model.name or name,
            issuer=self._url.host,
            params=endpoint.params,
            max_return_tokens=model.max_return_tokens,
            max_tokens_field="max_completion_tokens" if "REASONING" in model.type else "max_tokens",
        )

    async def answer(self, request: ModelRequest, dropped: list[str]) -> Batches:
        sent = request if self._streams else replace(request, stream=False)
        body = orjson.dumps(write_request(sent, self._target))
        timeout = {"timeout": self._timeout.as_dict()}
        call = httpx.Request(
            "POST", self._url, headers=self._headers, content=body, extensions=timeout
        )
        events: list[StreamEvent] = []
        response = None
        try:
            response = await self._pool.handle_async_request(call)
            if response.status_code != 200:
                raise _refusal(response, await response.aread())
            streamed = "json" not in response.headers.get("content-type", "") and sent.stream
            same_protocol = request.wire is not None and request.wire.protocol == PROTOCOL
            reader = ChatAnswerReader(self._target, same_protocol and streamed == request.stream)
            if streamed:
                async for data in response.aiter_bytes():
                    reader.feed(data, events)
                    if events:
                        yield events
                        events = []
                reader.end(events)
            else:
                reader.read_plain(orjson.loads(await response.aread()), events)
        except (ModelError, httpx.HTTPError, *MALFORMED) as error:
            if events:
                yield events
            raise self._translated(error, answered=response is not None) from None
        finally:
            if response is not None:
                await response.aclose()
        yield events

    def _translated(self, error: Exception, answered: bool) -> ModelError:
        if isinstance(error, ModelError):
            error.message = self._redact(error.message)
            error.args = (error.message,)
            return error
        if isinstance(error, httpx.ReadTimeout):
            message = f"The provider was silent for {self._timeout.read:g} s."
            return ModelError(message, status=504, transient=True, code="provider_timeout")
        if not isinstance(error, httpx.HTTPError):
            return ModelError("The provider's answer is not in the protocol of this model's type.")
        if answered:
            return cut_off()
        message = f"The provider at {self._url.host} cannot be reached ({type(error).__name__})."
        return ModelError(message, transient=True, code="provider_unreachable")


def _refusal(response: httpx.Response, content: bytes) -> ModelError:
    try:
        body = orjson.loads(content)
    except orjson.JSONDecodeError:
        body = content.decode(errors="replace") or response.reason_phrase
    return provider_failure(response.status_code, body, _retry_after(response.headers))


def _retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        else:
            seconds = (
                float(value)
                if value[:1].isdigit()
                else parsedate_to_datetime(value).timestamp() - time()
            )
    except ValueError:
        return None
    return min(max(0, seconds), 86_400)
