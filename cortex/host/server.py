"""`cortex serve`: the host under uvicorn."""

import asyncio
import errno
import gc
import signal
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn

from cortex.host.host import Host, is_keyless_by_default
from cortex.host.protocol import BoundedHeadersProtocol
from cortex.host.report import banner
from shared.config import Config
from shared.core.addresses import is_loopback
from shared.core.errors import ConfigError
from shared.core.telemetry.logs import set_up_logging

GRACE_SECONDS = 5
BACKLOG = 2048
OBJECTS_BETWEEN_COLLECTIONS = 10_000


def run_server(config: Config, address: str, port: int, reload: bool) -> None:
    if not (config.api_keys or config.ui.mode or is_loopback(address)):
        raise ConfigError(
            f"Others can reach {address}, so Cortex needs a key there. Set CORTEX_API_KEY."
        )
    is_keyless_unasked = is_keyless_by_default(config)
    if is_keyless_unasked:
        config = config.model_copy(update={"keyless": True})
    _refuse_calling_itself(config, port)
    set_up_logging(config.log_level, config.log_format)
    server = HostServer(Host(config, reload, is_keyless_unasked=is_keyless_unasked))
    # Or the collector would often scan the requests in flight, and at times every module.
    gc.collect()
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    with _listen(address, port) as listener, suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises the signal again when it is done, before the host has stopped.
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGINT))
        with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
            runner.run(server.host_on(listener))


class HostServer(uvicorn.Server):
    def __init__(self, host: Host) -> None:
        settings = uvicorn.Config(
            host.app,
            http=BoundedHeadersProtocol,
            lifespan="off",
            log_config=None,
            access_log=False,  # A key may be in the query.
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            ws="websockets-sansio",
            ws_max_size=host.config.max_body_bytes,
            ws_ping_interval=host.config.heartbeat_seconds,
            timeout_keep_alive=75,  # Longer than clients keep idle connections.
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(settings)
        self._host = host

    async def host_on(self, listener: socket.socket) -> None:
        try:
            await self._host.services()
            await self.serve([listener])
        finally:
            await self._host.stop()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        address, port = (sockets or [])[0].getsockname()[:2]
        print(banner(await self._host.services(), address, port), flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._host.end_streams()
        await super().shutdown(sockets)
        await self._host.stop()


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Choose another with --port.") from None
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on {address} port {port}: {cause}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _refuse_calling_itself(config: Config, port: int) -> None:
    """A provider's base URL is often left pointing here, for the clients in the same shell."""
    for name, model in config.served_models.items():
        for url in (urlsplit(endpoint.url or "") for endpoint in model.all_endpoints()):
            if is_loopback(url.hostname or "") and url.port == port:
                fix = (
                    "Change its url"
                    if name in config.models
                    else f"Unset {str(model.vendor).upper()}_BASE_URL"
                )
                raise ConfigError(f"The model '{name}' points at this server itself. {fix}.")
