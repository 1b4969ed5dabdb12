"""One command: its process group, its time and its output."""

import os
import selectors
import signal
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from subprocess import PIPE, TimeoutExpired
from typing import IO

from .exchange import PIECE, Json, iso
from .limits import megabytes
from .processes import end, has_mark, mark_flag, new_mark, spawn

KEPT_BYTES = 50_000
"""Limit: Bytes that are kept of each end of a command's output, and of its errors. The middle is
left out.
"""
ENDLESS_BYTES = 256 * 2**20
"""Limit: Bytes that a command in the foreground prints. It is then stopped."""
MAX_ARGUMENT_BYTES = 100_000
POLL_SECONDS = 0.05


class Output:
    def __init__(self) -> None:
        self.size = 0
        self._head = self._tail = b""

    def add(self, piece: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head = self._head + piece[:room]
        self._tail = (self._tail + piece[room:])[-KEPT_BYTES:]
        self.size += len(piece)

    def text(self, secrets: Collection[str]) -> str:
        head = self._head
        tail = self._tail
        if self.size <= len(head) + len(tail):
            return (head + tail).decode(errors="replace")
        for secret in map(str.encode, secrets):  # A part of one would not be known, and masked.
            parts = range(len(secret) - 1, 0, -1)
            head = next((head[:-n] for n in parts if head.endswith(secret[:n])), head)
            tail = next((tail[n:] for n in parts if tail.startswith(secret[-n:])), tail)
        notice = b"\n[%d bytes of output were left out here.]\n" % (self.size - len(head + tail))
        return (head + notice + tail).decode(errors="replace")


class ShellCommand:
    def __init__(
        self, text: str, stdin: str, folder: Path, env: dict[str, str], prefix: list[str]
    ) -> None:
        self.id = f"job_{token_hex(4)}"
        self.text = text
        self.started_at = time.time()
        self.ended_at: float | None = None
        self.notices: list[str] = []
        self.was_read = self._was_killed = False
        self._secrets = list(env.values())
        self._mark = new_mark()
        with _in_memory(stdin) as given, _in_memory(text) as script:
            is_long = len(text.encode()) > MAX_ARGUMENT_BYTES
            source = [f"/dev/fd/{script.fileno()}"] if is_long else ["-c", text]
            self._process = spawn(
                [*prefix, mark_flag(self._mark), "/bin/bash", *source],
                cwd=folder,
                env=os.environ | env,
                stdin=given,
                stdout=PIPE,
                stderr=PIPE,
                pass_fds=[script.fileno()] if is_long else [],
            )
        self.pid = self._process.pid
        self._outputs = {"stdout": Output(), "stderr": Output()}
        self._pipes = selectors.DefaultSelector()
        for name, output in self._outputs.items():
            self._pipes.register(getattr(self._process, name), selectors.EVENT_READ, output)

    def wait(self, seconds: float, caller: socket.socket | None = None) -> None:
        """A command that has a `caller` ends if that hangs up, or if it prints without end."""
        deadline = time.monotonic() + seconds
        while self._process.poll() is None:
            if self._pipes.get_map():
                self._read(POLL_SECONDS)
            else:
                with suppress(TimeoutExpired):
                    self._process.wait(POLL_SECONDS)
            if time.monotonic() > deadline:
                self.kill(f"it took more than {seconds:g} s")
            elif caller and sum(output.size for output in self._outputs.values()) > ENDLESS_BYTES:
                self.kill(f"it printed more than {megabytes(ENDLESS_BYTES)}")
            elif caller and _has_hung_up(caller):
                self.kill("its caller has gone")
        last_words = time.monotonic() + POLL_SECONDS
        while self._pipes.get_map() and time.monotonic() < last_words:
            self._read(POLL_SECONDS)
        self.ended_at = time.time()
        if self._pipes.get_map():  # What it left running would die of a closed pipe.
            threading.Thread(target=self._drain, daemon=True).start()
        else:
            self._pipes.close()

    def kill(self, why: str) -> None:
        if not (self._was_killed or self.ended_at):
            self._was_killed = True
            self.notices.append(f"The command was stopped: {why}.")
            end(lambda process: process.session == self.pid or has_mark(process, self._mark))
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def summary(self) -> Json:
        code = self._process.returncode if self.ended_at else None
        return {
            "processId": self.id,
            "status": "running" if code is None else "failed" if code else "completed",
            "command": self.text[:1000],
            "startedAt": iso(self.started_at),
            "durationMs": round(((self.ended_at or time.time()) - self.started_at) * 1000),
            "exitCode": 128 - code if code and code < 0 else code,
        }

    def result(self) -> Json:
        summary = self.summary()
        self.was_read = summary["status"] != "running"
        return summary | {
            **{name: output.text(self._secrets) for name, output in self._outputs.items()},
            "success": summary["status"] == "completed",
            "killed": self._was_killed,
            "truncated": any(output.size > 2 * KEPT_BYTES for output in self._outputs.values()),
            "notices": self.notices,
        }

    def _read(self, seconds: float | None) -> None:
        for pipe, _ in self._pipes.select(seconds):
            if piece := os.read(pipe.fd, PIECE):
                pipe.data.add(piece)
            else:
                self._pipes.unregister(pipe.fileobj)
                pipe.fileobj.close()  # type: ignore[union-attr]

    def _drain(self) -> None:
        with self._pipes:
            while self._pipes.get_map():
                self._read(None)


def _in_memory(text: str) -> IO[bytes]:
    file = os.fdopen(os.memfd_create("input"), "w+b")
    file.write(text.encode())
    file.seek(0)
    return file


def _has_hung_up(caller: socket.socket) -> bool:
    with selectors.PollSelector() as watch:
        watch.register(caller, selectors.EVENT_READ)
        try:
            return bool(watch.select(0)) and not caller.recv(1, socket.MSG_PEEK)
        except OSError:
            return True
