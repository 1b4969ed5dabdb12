"""Running a command on the operator's own machine, outside any sandbox, once they approve it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shared.config import Config
from shared.core.processes import Exit, run_process
from shared.tools.tool import ToolFailed

APPROVAL_SECONDS = 300
"""Limit: Seconds that an approval for the desktop or a real folder waits. It is then denied."""
# Not a defence, which the approval is: these are so seldom meant that nobody is even asked.
RECKLESS = re.compile(
    r"(?:^|[;&|(`\n])[^\S\n]*+(?:sudo|doas|su|mkfs\S{0,100}+|shutdown|reboot)(?:\s|$)"
    r"|\brm\s++(?:-\S{1,100}+\s++){0,10}+(?:/|~|\$HOME)/?\*?(?:\s|;|$)"
    r"|\bdd\b[^\n]{0,300}\bof=/dev/(?!null)|:\(\)\s*\{"
)


@dataclass(frozen=True)
class Command:
    words: list[str] | str  # One string is for the shell, and its errors go with its output.
    input: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)


def shown(line: str, folder: Path) -> str:
    """A shell command, for whoever approves it."""
    if RECKLESS.search(line) or "\0" in line:
        raise ToolFailed("That command is never run here.")
    return f"{folder}$ {line}"


async def run(config: Config, folder: Path, command: Command) -> Exit:
    """Without Cortex's credentials. Cancelling this ends the command and its children."""
    inherited = {name: value for name, value in os.environ.items() if not config.is_secret(name)}
    environment = {**inherited, **command.variables}
    return await run_process(command.words, folder, environment, command.input)
