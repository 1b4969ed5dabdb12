"""`cortex publish`."""

import asyncio
import os
from functools import partial
from typing import Annotated

from typer import Option

from cortex import embed
from cortex.cli.group import CommandGroup
from cortex.cli.offline import agent_config, as_guest
from cortex.cli.options import ConfigFile
from shared.config import Config, load_config
from shared.config.load import agent_of
from shared.core.addresses import is_loopback
from shared.core.errors import ConfigError
from shared.core.principal import LOCAL_OPERATOR

publish = CommandGroup("Offer the agent to people, or to other programs.")


@publish.command("ui")
def publish_ui(
    host: Annotated[str | None, Option(help="Default: ui.host.")] = None,
    port: Annotated[int | None, Option(help="Default: ui.port, or 8090.")] = None,
    config: ConfigFile = None,
) -> None:
    """Serve the console to the agent's users, who sign in as ui.auth says."""
    settings = load_config(config)
    ui = settings.ui
    if not ui.enabled:
        raise ConfigError("The console is switched off. Set ui.enabled to true.")
    host = host or ui.host
    if not is_loopback(host) and ui.auth.mode == "none":
        print(
            f"Listening on 127.0.0.1 and not on {host}: with ui.auth.mode none, anyone who can "
            "reach the port could use the agent's tools and spend on your models. To serve "
            "others, set it to token or basic."
        )
        host = "127.0.0.1"
    published = settings.model_copy(update={"ui": ui.published()})
    embed.serve(published, host=host, port=ui.port if port is None else port)


@publish.command("mcp")
def publish_mcp(
    host: Annotated[
        str | None, Option(help="Default: the setting `host`. Any but loopback needs a key.")
    ] = None,
    port: int = 8080,
    stdio: Annotated[bool, Option("--stdio", help="Use standard input and output.")] = False,
    config: ConfigFile = None,
) -> None:
    """Serve the agent as an MCP tool, at /mcp."""
    os.environ["CORTEX_INTERACTION_MODE"] = "rpc"
    settings = agent_config(config)
    if stdio:
        asyncio.run(_serve_on_stdio(settings))
    else:
        embed.serve(settings.model_copy(update={"mcp_serves": "agent"}), host=host, port=port)


async def _serve_on_stdio(settings: Config) -> None:
    from mcp.server.stdio import stdio_server

    from shared.features.ants.feature import AntsFeature
    from shared.features.planning.mcp_server import mcp_server

    async with as_guest(settings) as services:
        offered = partial(services.feature(AntsFeature).offers_to, LOCAL_OPERATOR)
        server = mcp_server(agent_of(settings).name, offered)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
