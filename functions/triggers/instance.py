"""One Function instance's services, made at the first invocation: importing does no I/O."""

import logging
from contextlib import ExitStack

from azure.durable_functions import DurableFunctionsClient

from functions.composition import compose
from functions.durable_scheduler import DurableScheduler
from shared.config import load_config
from shared.errors import ConfigError
from shared.services import Services
from shared.storage.store import sole_host

logger = logging.getLogger("cortex")


class Instance:
    def __init__(self) -> None:
        self._held = ExitStack()  # Until the process ends.
        self._binding: str | None = None
        self._services: Services | None = None

    def bind(self, durable_client: str) -> None:
        """Keep the raw binding: the SDK's own client is closed before a streamed body runs."""
        self._binding = durable_client

    async def services(self) -> Services:
        if not self._services:
            assert self._binding, "every trigger binds the Durable client first"
            try:
                config = load_config()
                if not config.cosmos:
                    self._held.enter_context(sole_host(config))
                scheduler = DurableScheduler(DurableFunctionsClient(self._binding))
                self._services = compose(config, scheduler)
            except ConfigError as error:
                self._held.close()
                logger.error("%s", error)  # Not for callers, who have not been checked yet.
                raise ConfigError("Cortex is misconfigured. The app's log has the cause.") from None
            logger.setLevel(config.log_level.upper())
            for warning in self._services.warnings():
                logger.warning("%s", warning)
            self._services.router.directory.warm_up()
        return self._services


instance = Instance()
