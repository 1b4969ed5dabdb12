"""All tools, and the ones that a list of names selects."""

import asyncio
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256

from shared.tools.tool import Tool, ToolFailed, ToolSource
from shared.validation import did_you_mean

MAX_NAME_LENGTH = 64


def tool_name(source: str, tool: str) -> str:
    """A name that providers accept. One that had to change gets a suffix, to stay unique."""
    name = f"{source}__{tool}"
    safe = _safe(name)
    if safe == name and len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{safe[: MAX_NAME_LENGTH - 7]}_{sha256(name.encode()).hexdigest()[:6]}"


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


@dataclass
class Toolbox:
    tools: dict[str, Tool] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_down: bool = False

    def find(self, name: str) -> Tool | None:
        loosely = (tool for known, tool in self.tools.items() if known.lower() == name.lower())
        return self.tools.get(name) or next(loosely, None)


class ToolRegistry:
    def __init__(
        self, sources: Iterable[ToolSource], own: Callable[[], Sequence[Tool]] = list
    ) -> None:
        """`own` gives the tools that run in this process, which go by their names alone."""
        self.sources = list(sources)
        self._own = own

    async def select(self, patterns: Sequence[str], near: str = "") -> Toolbox:
        """A pattern is `tool`, `source` or `source__tool`, in any case, with `*` as a wildcard.

        A source that is down costs its tools and a warning. With `near`, a tool's name, only
        the source that it belongs to is asked.
        """
        owners = [s for s in self.sources if near.lower().startswith(_safe(s.name).lower() + "__")]
        wanted = [(source, _patterns_for(source, patterns)) for source in owners or self.sources]
        selections = [_select(source, globs) for source, globs in wanted if globs]
        toolbox = Toolbox({tool.spec.name: tool for tool in self._own_for(patterns)})
        selected = (
            [await selections[0]] if len(selections) == 1 else await asyncio.gather(*selections)
        )
        for selection in selected:
            toolbox.tools |= selection.tools
            toolbox.warnings += selection.warnings
            toolbox.is_down |= selection.is_down and bool(owners)
        return toolbox

    def objection_to(self, pattern: str) -> str | None:
        """Why it can never select a tool, as far as that is known without asking any source."""
        if (
            pattern == "*"
            or self._own_for([pattern])
            or any(_patterns_for(s, [pattern]) for s in self.sources)
        ):
            return None
        known = [*(s.name for s in self.sources), *(tool.spec.name for tool in self._own())]
        fix = (
            did_you_mean(pattern.partition("__")[0], known)
            or " Write tool, server or server__tool."
        )
        return f"'{pattern}' names no tool and nothing in `tool_servers`.{fix}"

    def _own_for(self, patterns: Sequence[str]) -> list[Tool]:
        globs = [pattern.lower() for pattern in patterns]
        return [t for t in self._own() if any(fnmatchcase(t.spec.name.lower(), g) for g in globs)]

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.sources))


def _patterns_for(source: ToolSource, patterns: Sequence[str]) -> list[str]:
    name, found = source.name.lower(), []
    for pattern in map(str.lower, patterns):
        if fnmatchcase(name, pattern):
            found.append("*")
        elif pattern.startswith(f"{name}__"):
            found.append(pattern.removeprefix(f"{name}__"))
        elif "__" in pattern and fnmatchcase(name, pattern.partition("__")[0]):
            found.append(pattern.partition("__")[2])
    return found


async def _select(source: ToolSource, patterns: list[str]) -> Toolbox:
    try:
        tools = await source.tools()
    except ToolFailed as error:
        return Toolbox(warnings=[str(error)], is_down=True)
    toolbox = Toolbox()
    for pattern in patterns:
        matches = [tool for tool in tools if fnmatchcase(tool.name_in_source.lower(), pattern)]
        toolbox.tools |= {tool.spec.name: tool for tool in matches}
        if not matches and pattern != "*":
            toolbox.warnings.append(f"Tool server '{source.name}' has no tool '{pattern}'.")
    return toolbox
