"""`workspace_bash`: the operator's own folder. Reads are free; all else takes approval."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_hex

from shared.config import Config
from shared.core.text.decoding import Undecodable, text_of
from shared.llm.conversation import Json
from shared.tools import commands
from shared.tools.names import WORKSPACE_BASH, tool_name
from shared.tools.tool import Caller, Tool, ToolContext, ToolFailed, ToolOutput, spec

MAX_BYTES = 1_000_000
"""Limit: Bytes of a file that `workspace_bash` reads. A larger one is refused."""
MAX_ENTRIES = 1000
TEXT = {"type": "string"}
Preview = Callable[[Json, ToolContext], Awaitable[str]]


@dataclass(frozen=True)
class Folder:
    config: Config
    root: Path

    def tools(self) -> list[Tool]:
        path = {"path": TEXT | {"description": "Relative to the user's folder."}}
        read = "Read a text file in the user's folder."
        listing = "List a folder within the user's. `.` is the top."
        write = "Write a whole file, once the user approves."
        execute = "Run a shell command in the user's folder, once they approve."
        writing = partial(_in_thread, self._write)
        return [
            _tool("read_file", read, path, partial(_in_thread, self._read)),
            _tool("list_dir", listing, path, partial(_in_thread, self._list)),
            _tool("write_file", write, path | {"content": TEXT}, writing, self._diff),
            _tool("execute", execute, {"command": TEXT}, self._execute, self._command),
        ]

    def _inside(self, arguments: Json) -> Path:
        config = self.config
        name = str(arguments["path"])
        try:
            path = (self.root / name).resolve()
        except (OSError, ValueError, RuntimeError):
            raise ToolFailed(f"{name!r} is not a path.") from None
        if not path.is_relative_to(self.root):
            raise ToolFailed(f"{name} is outside the user's folder.")
        if path.is_relative_to(config.data_dir.resolve()) or path.name.startswith(
            config.database.name
        ):
            raise ToolFailed(f"{name} is part of Cortex's own store.")
        return path

    def _text(self, path: Path) -> str:
        if not path.is_file():
            raise ToolFailed(f"There is no file {path.relative_to(self.root)}.")
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ToolFailed(f"{path.name} is over {MAX_BYTES} bytes.")
        try:
            return text_of(data)
        except Undecodable as error:
            raise ToolFailed(f"{path.name}: {error}.") from None

    def _read(self, arguments: Json) -> str:
        return self._text(self._inside(arguments))

    def _list(self, arguments: Json) -> str:
        paths = self._inside(arguments).iterdir()
        names = sorted(f"{path.name}/" if path.is_dir() else path.name for path in paths)
        if len(names) > MAX_ENTRIES:
            names[MAX_ENTRIES:] = [f"[{len(names) - MAX_ENTRIES} more]"]
        return "\n".join(names) or "It is empty."

    async def _diff(self, arguments: Json, _: ToolContext) -> str:
        path = self._inside(arguments)
        name = str(path.relative_to(self.root))
        try:
            old = self._text(path) if path.exists() else None
        except OSError as error:
            raise ToolFailed(f"{name}: {error.strerror}.") from None
        before = (old or "").splitlines(keepends=True)
        after = arguments["content"].splitlines(keepends=True)
        lines = difflib.unified_diff(before, after, "/dev/null" if old is None else name, name)
        diff = "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)
        return diff or f"{name} gets no new text."

    def _write(self, arguments: Json) -> str:
        path = self._inside(arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{token_hex(8)}")
        try:
            size = draft.write_bytes(arguments["content"].encode())
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return f"Wrote {size} bytes."

    async def _command(self, arguments: Json, _: ToolContext) -> str:
        return commands.shown(arguments["command"], self.root)

    async def _execute(self, arguments: Json, _: ToolContext) -> ToolOutput:
        ended = await commands.run(self.config, self.root, commands.Command(arguments["command"]))
        return ToolOutput(ended.as_json())


def _tool(
    name: str, about: str, fields: Json, call: Caller, preview: Preview | None = None
) -> Tool:
    return Tool(
        spec(tool_name(WORKSPACE_BASH, name), about, fields),
        "write" if preview else "read",
        call,
        WORKSPACE_BASH,
        name,
        approval="operator" if preview else "never",
        preview=preview,
        answer_seconds=commands.APPROVAL_SECONDS,
        ends_if_denied=True,
        cost=1,
    )


async def _in_thread(work: Callable[[Json], str], arguments: Json, _: ToolContext) -> ToolOutput:
    try:
        return ToolOutput(await asyncio.to_thread(work, arguments))
    except OSError as error:
        raise ToolFailed(f"{arguments['path']}: {error.strerror}.") from None
