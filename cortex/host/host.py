"""The one-process host: the app, the driver and the sweep on one event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context
from functools import cached_property

from fastapi import FastAPI

from cortex.host.driver import AsyncioDriver
from functions.composition import compose
from functions.telemetry.start import start_telemetry
from orchestrators.activities import ACTIVITIES
from orchestrators.workflow import drive_run
from shared.config import Config
from shared.core.errors import ConfigError, Unavailable
from shared.core.isolation import isolated
from shared.feature import SweepJob
from shared.services import Services
from shared.storage.store import sole_host

logger = logging.getLogger("cortex")
RELOAD_SECONDS = 0.5
HAS_KEYS = (
    "Keys have been made here, so the server no longer takes requests without one. Set "
    "CORTEX_API_KEY to a secret for the operator, or CORTEX_KEYLESS to false to have no such key."
)


def is_keyless_by_default(config: Config) -> bool:
    """Whether the config says nothing of who may come in."""
    return not (config.api_keys or config.ui.mode or "keyless" in config.model_fields_set)


class Host:
    def __init__(
        self,
        config: Config,
        reload: bool = False,
        is_guest: bool = False,
        is_keyless_unasked: bool = False,
    ) -> None:
        """A guest runs only what it starts itself, and leaves the sweep to the store's host."""
        self._is_guest = is_guest
        self._is_keyless_unasked = is_keyless_unasked
        self.config = config
        self._reload = reload
        self._services: Services | None = None
        self._starting = asyncio.Lock()
        self._life: asyncio.Task[None] | None = None

    @cached_property
    def app(self) -> FastAPI:
        """At first use, as the routes take time to build and most commands serve none."""
        from functions.api.app import build_app

        return build_app(self.services, self._lifespan)

    async def services(self) -> Services:
        """Starts the host if need be: an app that is mounted in another gets no lifespan."""
        if not self._services:
            async with self._starting:
                self._services = self._services or await self._start()
        return self._services

    def end_streams(self) -> None:
        if self._services:
            self._services.runs.stop_following()

    async def stop(self) -> None:
        if life := self._life:
            life.cancel()
            await asyncio.wait([life])

    @asynccontextmanager
    async def _lifespan(self, _app: FastAPI) -> AsyncIterator[None]:
        await self.services()
        try:
            yield
        finally:
            await self.stop()

    async def _start(self) -> Services:
        async with AsyncExitStack() as stack:
            if not self._is_guest:
                stack.enter_context(sole_host(self.config))
            start_telemetry(self.config.telemetry)
            driver = AsyncioDriver(
                drive_run, lambda name, payload: ACTIVITIES[name](services, payload)
            )
            services: Services = compose(self.config, driver, is_local=True)
            # These four run in reverse order as the host stops.
            stack.push_async_callback(services.close)
            stack.push_async_callback(driver.stop)
            stack.push_async_callback(services.steps.drain)
            stack.callback(driver.refuse_new_work)
            for warning in services.warnings():
                logger.warning("%s", warning)
            await services.agents.tools.checks.check_servers()
            try:
                if self._is_keyless_unasked and await services.accounts.keys.exist():
                    raise ConfigError(HAS_KEYS)
                await services.host_keys.check_not_lost()
                if not self._is_guest:
                    services.router.guardrails.check_has_key()
                    # Where other instances share the store, a lease may be a live one's.
                    await services.sweep(restart=not services.host_keys.is_shared)
                    services.router.directory.warm_up()
            except Unavailable as error:
                raise ConfigError(f"The store cannot be used. {error}") from None
            # Its own context, or its work would count as that of the request that started it.
            life = self._live(services, stack.pop_all())
            self._life = asyncio.create_task(life, context=Context())
        await asyncio.sleep(0)  # A task that is cancelled before its first step cleans up nothing.
        return services

    async def _live(self, services: Services, started: AsyncExitStack) -> None:
        """Stops the host when cancelled, as it also is when the event loop closes."""
        try:
            if self._is_guest:
                await asyncio.Event().wait()
            jobs = services.sweep_jobs()
            if self._reload:
                jobs += [SweepJob("Reloading", f.reload, RELOAD_SECONDS) for f in services.features]
            await asyncio.gather(*(_repeat(job, services.sweep_seconds) for job in jobs))
        finally:
            self.end_streams()
            self._life = None
            await started.aclose()
            self._services, self._starting = None, asyncio.Lock()


async def _repeat(job: SweepJob, usual_seconds: float) -> None:
    await asyncio.sleep(job.first_after_seconds)
    while True:
        with isolated(job.name):
            await job.run()
        await asyncio.sleep(job.every_seconds or usual_seconds)
