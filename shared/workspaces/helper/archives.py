"""The whole workspace as a compressed tar stream, and back."""

import fcntl
import json
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from shutil import which
from subprocess import DEVNULL, PIPE, Popen
from tempfile import mkdtemp
from typing import Any

from .exchange import PIECE, Failed, Pieces
from .files import inside
from .processes import end, spawn

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
OWN = ".cortex-archive-7f3a9c1e52d84b06-"  # What the helper puts at the top of a workspace.
LOCKED = f"{OWN}modes"
MAX_PATH_BYTES = 3900  # tar can pack longer ones, and cannot unpack them.
"""Limit: Bytes of a path in a workspace. A longer one fails the checkpoint."""
_one_at_a_time = threading.Lock()


def compression() -> str:
    return "zstd" if which("zstd") else "gzip"


def pack(root: Path) -> Pieces:
    with _one_at_a_time, _unlocked(root) as modes, ExitStack() as stack:
        command = ["tar", "--create", "--sparse", "--format=gnu", "-b128", f"-I{compression()} -3"]
        command += ["--anchored", f"--exclude=./{OWN}*", "-C", str(root), "."]
        if modes:
            extras = stack.enter_context(_scratch(root))
            extras.joinpath(LOCKED).write_text(json.dumps(modes))
            command += ["-C", str(extras), LOCKED]
        # 1 means that a file changed as it was read, which the next checkpoint mends.
        with _running(command, allowed=(0, 1), stdin=DEVNULL, stdout=PIPE) as tar:
            assert tar.stdout
            with suppress(OSError):
                fcntl.fcntl(tar.stdout, fcntl.F_SETPIPE_SZ, 2**20)
            while piece := tar.stdout.read(PIECE):
                yield piece


def unpack(root: Path, pieces: Iterator[bytes], before_the_swap: Callable[[], None]) -> None:
    """Nothing is replaced unless all of it arrives and unpacks.

    Into an empty folder, GNU tar refuses `..`, and makes links that lead out only at its end.
    """
    first = next(pieces, b"")
    program = "zstd" if first.startswith(ZSTD_MAGIC[: len(first)]) else "gzip"
    if not (first and which(program)):
        raise Failed(f"The archive needs {program}." if first else "The archive is empty.")
    with _one_at_a_time:
        _open_up(root)
        for leftover in root.glob(f"{OWN}*"):
            _remove(leftover)
        with _scratch(root) as new:
            command = ["tar", "--extract", f"--{program}", "--same-permissions", "--no-same-owner"]
            with _running([*command, "-C", str(new)], stdin=PIPE, stdout=DEVNULL) as tar:
                assert tar.stdin
                with suppress(BrokenPipeError), tar.stdin:
                    for piece in chain([first], pieces):
                        tar.stdin.write(piece)
            new.chmod(0o700)
            modes = {}
            with suppress(FileNotFoundError, ValueError):
                modes = json.loads(inside(new, LOCKED).read_text())
                (new / LOCKED).unlink()
            before_the_swap()
            with _scratch(root) as old, ExitStack() as undo:
                _move([path for path in root.iterdir() if path not in (new, old)], old, undo)
                _move(list(new.iterdir()), root, undo)
                undo.pop_all()
        _lock(root, modes)


def empty(root: Path, kept: Iterable[Path]) -> None:
    kept = set(kept)
    on_the_way = {parent for path in kept for parent in path.parents}
    with _one_at_a_time:
        queue = [] if root in kept else [root]
        while queue:
            folder = queue.pop()
            folder.chmod(stat.S_IMODE(folder.stat().st_mode) | 0o700)
            for path in set(folder.iterdir()) - kept:
                if path in on_the_way and path.is_dir():
                    queue.append(path)
                else:
                    _remove(path)


@contextmanager
def _running(
    command: list[str], allowed: tuple[int, ...] = (0,), **pipes: Any
) -> Iterator["Popen[bytes]"]:
    with os.fdopen(os.memfd_create("errors"), "w+", errors="replace") as errors:
        with spawn(command, stderr=errors, **pipes) as process:
            try:
                yield process
            except BaseException:
                end(lambda other: other.session == process.pid)
                raise
        if process.returncode not in allowed:
            errors.seek(0)
            raise Failed(" ".join(errors.read(500).split()) or f"{command[0]} was stopped.")


@contextmanager
def _unlocked(root: Path) -> Iterator[dict[str, int]]:
    """Opens up what even its owner may not read, and gives the modes that it had."""
    _open_up(root)
    closed = ["(", "!", "-perm", "-u=r", "-o", "-type", "d", "!", "-perm", "-u=x", ")"]
    action = ["-printf", r"%m %P\0", "-exec", "chmod", "u+rX", "{}", ";"]
    too_long = ["-path", "?" * MAX_PATH_BYTES + "*", "-printf", r"long %P\0", "-prune", "-o"]
    command = ["find", str(root), *too_long, *closed, *action]
    env = os.environ | {"LC_ALL": "C"}
    with _running(command, (0, 1), stdout=PIPE, env=env) as find:
        found = [os.fsdecode(line).partition(" ") for line in find.communicate()[0].split(b"\0")]
    modes = {path: int(mode, 8) for mode, _, path in found if path and mode != "long"}
    try:
        if long := [path for mode, _, path in found if mode == "long"]:
            raise Failed(f"A path that starts with {long[0][:80]!a} is too long to be restored.")
        yield modes
    finally:
        _lock(root, modes)


def _open_up(root: Path) -> None:
    if not os.access(root, os.R_OK | os.W_OK | os.X_OK):
        root.chmod(0o755)


def _lock(root: Path, modes: dict[str, int]) -> None:
    for path in sorted(modes, reverse=True):  # A folder after what is in it.
        with suppress(OSError, Failed):
            inside(root, path).chmod(modes[path])


@contextmanager
def _scratch(root: Path) -> Iterator[Path]:
    """In the workspace, so that moving to or from it copies nothing."""
    folder = Path(mkdtemp(prefix=OWN, dir=root))
    try:
        yield folder
    finally:
        _remove(folder)


def _move(paths: Iterable[Path], folder: Path, undo: ExitStack | None = None) -> None:
    for path in paths:
        mode = path.lstat().st_mode
        if is_closed := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:  # Its `..` must change.
            path.chmod(0o700)
        moved = path.rename(folder / path.name)
        if undo:
            undo.callback(_move, [moved], path.parent)
        if is_closed:
            moved.chmod(stat.S_IMODE(mode))


def _remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        return path.unlink()
    with suppress(OSError):
        return path.rmdir()
    opening = ["-type", "d", "!", "-perm", "-u=rwx", "-exec", "chmod", "u+rwx", "{}", ";"]
    for command in (["find", str(path), *opening], ["rm", "-rf", str(path)]):
        with _running(command):
            pass
    return None
