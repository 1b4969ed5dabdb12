"""Commands that other agent tools have, each of which names what takes its place here."""

from collections.abc import Callable

from typer import Typer

from shared.core.errors import CortexError

COMMANDS = {
    "config-ui": "Edit cortex.yaml. `cortex config schema` gives your editor completion.",
    "mcps": "Tool servers are listed under `tool_servers`, and `cortex doctor` tries each.",
    "providers": "Providers are listed under `llm_access`, and `cortex doctor` tries each.",
    "spec": "Use `cortex dry-run --json` or `cortex config show`.",
    "stats": "Use `cortex usage` and `cortex runs list`.",
    "storage": "`cortex doctor` checks the store, and `run_retention_days` empties it.",
    "migrate": "Stored data is upgraded as it is read. `cortex config validate` checks the file.",
}
ANTS = {"forge": "With `tool_forge` on, ask the agent for the tool: `cortex run REQUEST`."}
PUBLISHING = {
    "docker": "Use the Dockerfile and compose.yaml in Cortex's checkout.",
    "package": "Ship cortex.yaml with a package that calls `cortex.serve` or `CortexFramework`.",
}


def add_to(app: Typer, replacements: dict[str, str]) -> None:
    anything = {"allow_extra_args": True, "ignore_unknown_options": True}
    for name, advice in replacements.items():
        app.command(name, hidden=True, help=advice, context_settings=anything)(_refusal(advice))


def _refusal(advice: str) -> Callable[[], None]:
    def refuse() -> None:
        raise CortexError(advice)

    return refuse
