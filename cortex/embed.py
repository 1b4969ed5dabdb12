"""Running Cortex from Python. The server's libraries are imported only when asked for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from shared.config import Config, ConfigSource, load_config
from shared.config.apps import DefinesEntity
from shared.config.load import AgentSource, with_agents

if TYPE_CHECKING:
    from fastapi import FastAPI

Source = Config | ConfigSource | DefinesEntity


def create_app(config: Source = None, *, agents: Iterable[AgentSource] = ()) -> "FastAPI":
    """Cortex as an ASGI app, for your own server or to mount in your own app.

    The app cannot know who can reach it, so it needs `api_keys`, or `keyless` to serve this machine
    without one. Run it with one worker process.

    Args:
        config: A `Config`, what `load_config` takes, or an `Agent` to add to the usual config.
        agents: Agents to serve beside the config's, or the Python files that have them.
    """
    from cortex.host.host import Host

    return Host(loaded_config(config, agents)).app


def serve(
    config: Source = None,
    *,
    agents: Iterable[AgentSource] = (),
    host: str | None = None,
    port: int | None = None,
    reload: bool = False,
) -> None:
    """Serve until interrupted, as `cortex serve` does. Raises `ConfigError` if it cannot start.

    Args:
        config: A `Config`, what `load_config` takes, or an `Agent` to add to the usual config.
        agents: Agents to serve beside the config's, or the Python files that have them.
        host: The address to listen on, in place of the config's.
        port: The port, in place of the config's.
        reload: Whether to pick up edits to agents and pathways.
    """
    from cortex.host.server import run_server

    loaded = loaded_config(config, agents)
    run_server(loaded, host or loaded.host, loaded.port if port is None else port, reload)


def loaded_config(source: Source, agents: Iterable[AgentSource]) -> Config:
    agents = list(agents)
    if isinstance(source, DefinesEntity):
        return load_config(agents=[source, *agents])
    if isinstance(source, Config):
        return with_agents(source, agents) if agents else source
    return load_config(source, agents=agents)
