"""The `cortex` command."""

import asyncio
import sys
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cortex import embed
from cortex.cli import (
    accounts,
    agent,
    ants,
    approvals,
    backups,
    dev,
    evaluate,
    knowledge,
    learning,
    memory,
    moving,
    publish,
    replaced,
    runs,
    scaffold,
    schedules,
    sessions,
    settings,
    users,
    wizard,
    workspaces,
)
from cortex.cli.deploy import commands
from cortex.cli.group import CommandGroup
from cortex.cli.options import ConfigFile
from cortex.cli.topics import ByTopic
from shared.config import Config, load_config
from shared.core.errors import CortexError
from shared.core.principal import AGENT_MODEL

app = CommandGroup(
    "Cortex: models and durable agents behind the API your client already speaks.",
    ByTopic,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(accounts.keys, name="keys")
app.add_typer(accounts.budgets, name="budgets")
app.add_typer(users.users, name="users")
app.add_typer(runs.runs, name="runs")
app.add_typer(approvals.approvals, name="approvals")
app.add_typer(knowledge.knowledge, name="knowledge")
app.add_typer(memory.memory, name="memory")
app.add_typer(workspaces.workspaces, name="workspaces")
app.add_typer(ants.ants, name="ants")
app.add_typer(schedules.schedules, name="schedules")
app.add_typer(sessions.sessions, name="sessions")
app.add_typer(learning.delta, name="delta")
app.add_typer(learning.blueprints, name="blueprints")
app.add_typer(settings.settings, name="config")
app.add_typer(publish.publish, name="publish")
app.add_typer(commands.deploy, name="deploy")
for command in (scaffold.init, wizard.setup, agent.run, agent.dry_run, dev.dev, sessions.replay):
    app.command()(command)
replaced.add_to(app, replaced.COMMANDS)
replaced.add_to(ants.ants, replaced.ANTS)
replaced.add_to(publish.publish, replaced.PUBLISHING)
app.command("eval")(evaluate.evaluate)
app.command()(backups.backup)
app.command()(backups.restore)
app.command()(moving.export)
app.command("import")(moving.import_)
app.command()(moving.reseal)
app.command()(memory.mcp)
app.command()(accounts.usage)


Apps = Annotated[
    list[Path] | None,
    Argument(help="Python files with agents, beside those that the config lists as `apps`."),
]


def _loaded(config: Path | None, apps: list[Path] | None) -> Config:
    files = apps or []
    if other := next((file for file in files if file.suffix != ".py"), None):
        raise CortexError(f"{other} is not a Python file. Name a config file with --config.")
    return load_config(config or next(iter(files), None), agents=files)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("cortex-control-plane"))
        raise Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def serve(
    apps: Apps = None,
    host: Annotated[
        str | None, Option(help="Default: the setting `host`. Any but loopback needs a key.")
    ] = None,
    port: Annotated[int | None, Option(help="Default: the setting `port`, or 4000.")] = None,
    reload: Annotated[
        bool, Option("--reload", help="Pick up edits to agents and pathways.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Serve the API and run agents, in one process."""
    embed.serve(_loaded(config, apps), host=host, port=port, reload=reload)


@app.command()
def chat(
    message: Annotated[str | None, Argument(help="Say this and leave.")] = None,
    model: Annotated[str, Option(help="The model to talk to.")] = AGENT_MODEL,
    entity: Annotated[str | None, Option(help="The agent to talk to, by name.")] = None,
    thread: Annotated[
        str | None, Option(help="Keep the conversation on the server, under this name.")
    ] = None,
    user: Annotated[str | None, Option("--user", "--user-id", help="Whom to talk as.")] = None,
    url: Annotated[
        str | None, Option(envvar="CORTEX_URL", help="Default: CORTEX_URL, or this machine's.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Talk to a running server. Its key, if it needs one, is read from CORTEX_API_KEY."""
    from cortex.cli.chat import Chat
    from cortex.cli.client import connected, server_and_key

    if model.startswith(f"{AGENT_MODEL}/"):
        model, _, entity = model.partition("/")
    if (entity or thread) and model != AGENT_MODEL:
        raise CortexError(f"--entity and --thread apply only to {AGENT_MODEL}.")
    with connected(*server_and_key(url, config), user, None) as client:
        conversation = Chat(client, model, {"entity": entity, "thread": thread})
        if message:
            conversation.send(message)
        else:
            conversation.converse()


@app.command()
def doctor(
    apps: Apps = None,
    url: Annotated[
        str | None, Option(help="Check this running server, with CORTEX_API_KEY.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Make a few tiny calls to each provider, which cost money.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Say what is configured, what works and what is missing."""
    if live and url:
        raise CortexError("--live calls providers from this machine, so it cannot go with --url.")
    if apps and url:
        raise CortexError("--url checks a running Cortex, so it takes no files.")
    if url is None:
        from cortex.cli.doctor import examine

        raise Exit(0 if asyncio.run(examine(_loaded(config, apps), live)) else 1)
    from cortex.cli.checkup import PATIENCE_SECONDS, check_deployment
    from cortex.cli.client import connected
    from cortex.http_client import own_key

    key = own_key() or (next(iter(load_config(config).api_keys), "") if config else "")
    with connected(url, key, None, PATIENCE_SECONDS) as client:
        raise Exit(0 if check_deployment(client) else 1)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A model may say what the terminal cannot show.
    try:
        app(prog_name="cortex")
    except CortexError as error:
        sys.exit(error.message)
