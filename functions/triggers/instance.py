"""One Function instance's services, made at the first invocation: importing does no I/O.

With a wrong setting every function is still there: requests get 503, and the log names the setting.
A request's invocation lasts until its response is sent and its run's first step is done. The last
open invocation also waits until usage is stored, so that none is lost when Azure stops an idle
instance.
"""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from contextvars import Context
from typing import TYPE_CHECKING

from azure.durable_functions import DurableFunctionsClient

from functions.triggers.scheduler import TIMEOUT_SECONDS, DurableScheduler
from shared.core.errors import ConfigError, Unavailable
from shared.core.isolation import isolated

if TYPE_CHECKING:
    from shared.services import Services

logger = logging.getLogger("cortex")
FLUSH_WAIT_SECONDS = 30
# The timer has one instance, so the others help it to delete expired runs, the more the busier.
INVOCATIONS_PER_EXPIRY, EXPIRED_AT_ONCE = 100, 200
# What a Durable client is made from. The rest of its binding is for HTTP links.
CLIENT_FIELDS = ("rpcBaseUrl", "taskHubName", "requiredQueryStringParameters")


class Instance:
    def __init__(self) -> None:
        self._held = ExitStack()  # Until the process ends.
        self._client: DurableFunctionsClient | None = None
        self._client_fields: list[str | None] = []
        self._scheduler = DurableScheduler(self._durable_client, self.services)
        self._services: Services | None = None
        self._complaint: str | None = None
        self._open_invocations = 0
        self._flushes: set[asyncio.Task[None]] = set()
        self._invocations = 0  # Since it last began to delete expired runs.
        self._expiry: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def invocation(self, durable_binding: str) -> AsyncIterator[None]:
        """Azure may stop an instance that has none open, so the last one stores what is pending."""
        self._bind(durable_binding)
        self._open_invocations += 1
        self._help_with_retention()
        try:
            yield
        finally:
            self._open_invocations -= 1
            if self._services and not self._open_invocations:
                flush = asyncio.create_task(self._services.flush())
                self._flushes.add(flush)
                flush.add_done_callback(self._flushes.discard)
                # Never cancelled: a batch that was cut short could be counted twice.
                await asyncio.wait([flush], timeout=FLUSH_WAIT_SECONDS)

    def _help_with_retention(self) -> None:
        """No invocation waits for it: what is cut short is done again."""
        self._invocations += 1
        is_free = not self._expiry or self._expiry.done()
        if self._services and is_free and self._invocations >= INVOCATIONS_PER_EXPIRY:
            self._invocations = 0
            self._expiry = asyncio.create_task(_expire_runs(self._services), context=Context())

    def _bind(self, binding: str) -> None:
        """One client serves all invocations, until the host's listener restarts on another port."""
        described = json.loads(binding)
        fields = [described.get(name) for name in CLIENT_FIELDS]
        if fields == self._client_fields:
            return
        if self._client:  # Its calls under way are left to end by themselves.
            asyncio.get_running_loop().call_later(TIMEOUT_SECONDS, self._client.schedule_close)
        self._client, self._client_fields = DurableFunctionsClient(binding), fields

    def _durable_client(self) -> DurableFunctionsClient:
        assert self._client, "every trigger opens an invocation first"
        return self._client

    async def services(self) -> "Services":
        message = "Cortex is misconfigured. The app's log has the cause."
        if not (services := self.services_if_sound()):
            raise Unavailable(message, code="invalid_config")
        try:
            await services.host_keys.check_not_lost()
            services.router.guardrails.check_has_key()
        except ConfigError as error:
            self._complain(error)
            raise Unavailable(message, code="invalid_config") from None
        return services

    def services_if_sound(self) -> "Services | None":
        if not self._services:
            try:
                self._services = self._start()
            except ConfigError as error:
                self._held.close()
                self._complain(error)
        return self._services

    def _complain(self, error: ConfigError) -> None:
        """Once, and not to callers, who have not been checked yet."""
        if (complaint := " ".join(error.message.splitlines())) != self._complaint:
            logger.error("%s", complaint)
        self._complaint = complaint

    def _start(self) -> "Services":
        from functions.composition import compose
        from functions.telemetry.start import start_telemetry
        from shared.config.function_app import ON_AZURE, beyond_the_host, load_for_functions
        from shared.core.telemetry.logs import export_log, set_up_logging
        from shared.storage.store import sole_host

        set_up_logging("error", "json")  # Until the config says otherwise.
        config = load_for_functions(os.environ)
        set_up_logging(config.log_level, config.log_format)
        start_telemetry(config.telemetry)
        export_log(host_exports_too=ON_AZURE in os.environ and bool(config.telemetry.azure_monitor))
        if not config.cosmos:
            self._held.enter_context(sole_host(config))
        services = compose(config, self._scheduler)
        for warning in services.warnings() + beyond_the_host(config, os.environ):
            logger.warning("%s", warning)
        services.router.directory.warm_up()
        return services


async def _expire_runs(services: "Services") -> None:
    with isolated("Run retention"):
        await services.expire_runs(EXPIRED_AT_ONCE)


instance = Instance()
