"""Writes docs/reference from the code: `uv run python -m docs.generate`."""

from importlib import import_module
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "reference"
# Each is a module here, whose `page` gives the title and then the blocks of NAME.md.
PAGES = ("settings", "environment", "commands", "routes", "events", "python", "builtins", "limits")
NOTE = "This page is [generated](../generate) from the code."


def written(name: str) -> str:
    title, *blocks = import_module(f"{__name__}.{name}").page()
    return "\n\n".join([f"# {title}", NOTE, *filter(None, blocks)]) + "\n"
