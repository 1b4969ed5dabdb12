"""Reaching a realtime model, by the router's names, limits and failover."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shared.accounts.ledger import Ledger
from shared.config import Config
from shared.config.catalog import catalog, default_name
from shared.core.errors import InvalidRequest, ModelError, NotFound
from shared.core.principal import Principal
from shared.llm.conversation import ModelRequest
from shared.llm.providers.provider import Batches, Notes
from shared.llm.providers.realtime import RealtimeProvider
from shared.llm.routing.attempts import Attempts, Begun
from shared.llm.routing.endpoint import Endpoint, in_order
from shared.llm.routing.metering import Costs, counting
from shared.llm.routing.router import Router, reveal_to_operator

T = TypeVar("T")
TYPE = "OPENAI-REALTIME"
OPENING_SECONDS = 20


@dataclass(frozen=True)
class RealtimeConnection(Generic[T]):
    endpoint: Endpoint
    opened: T
    slot: Batches  # At the model's gate. Closing it lets the next one in.


@dataclass(frozen=True)
class RealtimeConnector:
    config: Config
    router: Router
    ledger: Ledger

    def entities_model(self) -> str:
        config = self.config
        served = (key for key, model in config.served_models.items() if model.type == TYPE)
        # The catalog lists none for Azure, where a deployment usually has its model's name.
        offered = (
            f"{vendor}/{default_name('openai', lambda model: model.type == TYPE)}"
            for vendor in config.vendors
            if any(route["type"] == TYPE for route in catalog()[vendor]["routes"])
        )
        if name := config.voice.model or next(served, None) or next(offered, None):
            return name
        raise NotFound(
            "This server has no realtime model. Its operator can set OPENAI_API_KEY, or name one "
            "in CORTEX_VOICE_MODEL.",
            code="model_not_found",
        )

    async def open(
        self,
        caller: Principal,
        name: str,
        connect: Callable[[RealtimeProvider], Awaitable[T]],
        max_cost: float | None = None,
    ) -> RealtimeConnection[T]:
        members = [m for m in self.router.members_for(caller, name) if m.config.type == TYPE]
        if not members:
            raise InvalidRequest(f"model: '{name[:100]}' is not a realtime model", field="model")
        endpoints = [endpoint for model in members for endpoint in in_order(model.endpoints)]
        now = time.monotonic()
        opened = list[T]()
        endpoints.sort(key=lambda endpoint: not endpoint.is_available(now))

        async def attempt(endpoint: Endpoint) -> Begun:
            slot = endpoint.gate.through(_held(), False) if endpoint.gate else _held()
            try:
                opened.append(await _try(endpoint, slot, connect))
            except BaseException:
                await slot.aclose()
                raise
            return Begun(endpoint, Notes(), [], slot)

        with counting(Costs(name, (lambda: max_cost) if max_cost else None)):
            admitted = await self.ledger.admit(caller, endpoints, ModelRequest(name, []))
        config = self.config
        attempts = Attempts(admitted, attempt, config.max_attempts, config.max_retry_wait_seconds)
        try:
            begun = await attempts.first_to_begin(None)
        except ModelError as error:
            reveal_to_operator(error, caller)
            raise
        return RealtimeConnection(begun.endpoint, opened[0], begun.rest)


async def _held() -> Batches:
    yield []


async def _try(
    endpoint: Endpoint, slot: Batches, connect: Callable[[RealtimeProvider], Awaitable[T]]
) -> T:
    assert isinstance(endpoint.provider, RealtimeProvider)
    endpoint.check_key()
    endpoint.chosen_at = time.monotonic()
    seconds = min(OPENING_SECONDS, endpoint.config.timeout)
    if endpoint.requests_per_second:
        await endpoint.wait_for_slot(endpoint.requests_per_second)
    try:
        await asyncio.wait_for(anext(slot), seconds)
    except TimeoutError:
        message = "This model has as many sessions as its gate allows."
        raise ModelError(message, status=429, code="queue_full") from None
    started = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            with endpoint.activity.call():
                opened = await connect(endpoint.provider)
    except TimeoutError:
        message = f"The provider was silent for {seconds:g} s."
        failure = ModelError(message, status=504, transient=True, code="provider_timeout")
    except ModelError as error:
        failure = error
    else:
        endpoint.succeeded(time.monotonic() - started)
        return opened
    endpoint.failed(failure)
    raise failure
