"""Each setting and constant whose docstring begins with "Limit: "."""

from collections.abc import Iterator
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

from docs.generate import docstrings
from docs.generate.docstrings import LIMIT, PACKAGES, ROOT
from docs.generate.markdown import table
from docs.generate.settings import key_of, settings
from shared.config import Config

INTRODUCTION = "A limit that names a [setting](settings.md) can be changed. The others are fixed."
# By the folder or the section of the config, where its name would not do.
AREAS = {
    **dict.fromkeys(("api", "compat", "core", "http", "protocols", "v1"), "HTTP API"),
    **dict.fromkeys(("llm", "models", "model_groups", "providers", "routing"), "Models"),
    **dict.fromkeys(("agents", "entity_config", "python_agents"), "Agents"),
    **dict.fromkeys(("planning", "agent", "task_types", "learning"), "Planned agents"),
    **dict.fromkeys(("tools", "tool_servers", "web_search"), "Tools"),
    **dict.fromkeys(("ants", "ant_colony", "forge", "tool_forge"), "Delegation"),
    **dict.fromkeys(("file_input", "history", "security"), "Planned agents"),
    **dict.fromkeys(("app_control", "browser", "desktop", "playwright_mcp"), "Computer use"),
    **dict.fromkeys(("a2a", "remote_agents"), "A2A"),
    **dict.fromkeys(("document", "host"), "Server"),
    "graphql": "GraphQL",
    "accounts": "Keys",
    "cli": "Commands",
}


def page() -> Iterator[str]:
    yield from ("Limits", INTRODUCTION)
    rows = sorted({*_of_constants(), *_of_settings()})
    yield table(("Area", "Limit", "Value", "Setting"), rows)


def _of_settings() -> Iterator[tuple[str, str, str, str]]:
    for place, field in settings(Config):
        if field.meaning.startswith(LIMIT):
            area = _area(place[0]) if len(place) > 1 else "Server"
            meaning = field.meaning.removeprefix(LIMIT)
            yield area, meaning, _value(field.default), f"`{key_of(place)}`"


def _of_constants() -> Iterator[tuple[str, str, str, str]]:
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        if f'"""{LIMIT}' not in path.read_text(encoding="utf-8"):
            continue
        parts = path.relative_to(ROOT).with_suffix("").parts
        for name, meaning in docstrings.under_assignments(docstrings.source_of(path).body):
            if meaning.startswith(LIMIT):
                value = getattr(import_module(".".join(parts)), name)
                yield _area(_folder(path)), meaning.removeprefix(LIMIT), _value(value), ""


def _folder(path: Path) -> str:
    """The part of the product that the file belongs to."""
    match path.relative_to(ROOT).with_suffix("").parts:
        case ["shared", "features" | "config", folder, *_] | ["functions", "api", folder, _, *_]:
            return folder
        case [_, folder, *_]:
            return folder
    raise ValueError(path)


def _area(name: str) -> str:
    return AREAS.get(name, name.replace("_", " ").capitalize())


def _value(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, timedelta) or not isinstance(value, int | float):
        return str(value)
    shown = f"{int(value) if value == int(value) else value:,}"
    if value >= 2**20 and value % 2**20 == 0:
        return f"{shown} ({int(value) // 2**20:,} MiB)"
    return shown
