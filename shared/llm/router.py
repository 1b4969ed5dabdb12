"""From a model's name to the endpoint that answers."""

import asyncio
import itertools
import time
from contextlib import aclosing
from dataclasses import dataclass

from shared.config import Config
from shared.errors import ModelError, NotFound
from shared.llm.conversation import ModelRequest
from shared.llm.providers.http import Connections, HttpProvider
from shared.llm.providers.local import LocalProvider
from shared.llm.providers.provider import Batches, Provider
from shared.validation import did_you_mean

MAX_QUEUE_SECONDS = 30


@dataclass
class Endpoint:
    provider: Provider
    requests_per_second: float | None = None
    next_slot: float = 0

    async def wait_for_slot(self) -> None:
        if not self.requests_per_second:
            return
        now = time.monotonic()
        if (wait := max(0, self.next_slot - now)) > MAX_QUEUE_SECONDS:
            message = "Too many requests are waiting for this model."
            raise ModelError(
                message, status=429, transient=True, retry_after=wait, code="queue_full"
            )
        self.next_slot = now + wait + 1 / self.requests_per_second
        await asyncio.sleep(wait)


class Router:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._connections = Connections()
        self._local: dict[str, LocalProvider] = {}
        self._endpoints: dict[str, itertools.cycle[Endpoint]] = {}
        for name, model in config.served_models.items():
            endpoints = []
            for endpoint in model.all_endpoints():
                provider: Provider
                if model.type == "CORTEX-LOCAL":
                    provider = self._local[name] = LocalProvider(model)
                else:
                    provider = HttpProvider(name, model, endpoint, self._connections)
                endpoints.append(Endpoint(provider, endpoint.requests_per_second))
            self._endpoints[name] = itertools.cycle(endpoints)

    def warm_up(self) -> None:
        """Start fetching and loading the default model, if it is a local one."""
        if local := self._local.get(self._config.default_model):
            local.process.start()

    def resolve(self, name: str | None) -> str:
        """The key of the model that answers to `name`, or of the default one."""
        if not name:
            return self._config.default_model
        if name not in (names := self._config.model_names):
            fix = did_you_mean(name, names) or " GET /v1/models lists them."
            message = f"model: there is no model '{name[:100]}'.{fix}"
            raise NotFound(message, field="model", code="model_not_found")
        return names[name]

    def is_local(self, name: str | None) -> bool:
        return self.resolve(name) in self._local

    async def answer(self, request: ModelRequest, dropped: list[str]) -> Batches:
        endpoint = next(self._endpoints[self.resolve(request.model)])
        await endpoint.wait_for_slot()
        async with aclosing(endpoint.provider.answer(request, dropped)) as batches:
            async for batch in batches:
                yield batch

    async def close(self) -> None:
        await self._connections.close()
        for local in self._local.values():
            await local.process.close()
