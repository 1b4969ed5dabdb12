"""Commands in the foreground, and jobs in the background."""

import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from .activity import Activity
from .exchange import Failed, Json, Request
from .files import inside
from .limits import Limits, megabytes
from .processes import end, is_own, reap_orphans
from .shell import ShellCommand

USUAL_MS = 110_000
MOST_MS = 3_600_000
JOB_MS = 86_400_000
MAX_RUNNING = 20
"""Limit: Background jobs that run at once in one workspace. Another is refused."""
MAX_KEPT = 100
NEWS_SECONDS = 3600  # How long an unread result keeps an abandoned sandbox alive.


class BackgroundJobs:
    def __init__(self, root: Path, limits: Limits, activity: Activity) -> None:
        self.env: dict[str, str] = {}
        self.notices: list[str] = []  # For whoever runs the next command.
        self._root = root
        self._limits = limits
        self._activity = activity
        self._jobs: dict[str, ShellCommand] = {}
        self._waited_for: set[ShellCommand] = set()
        self._lock = threading.Lock()

    def run(self, request: Request) -> Json:
        is_job = request.get("background", bool, False)
        milliseconds = request.get("timeout", int, JOB_MS if is_job else USUAL_MS)
        seconds = min(milliseconds, JOB_MS if is_job else MOST_MS) / 1000
        with self._lock:
            if is_job and len(self.running()) >= MAX_RUNNING:
                raise Failed(f"{MAX_RUNNING} jobs are running already.")
            command = self._start(request)
            if is_job:
                ended = [key for key, job in self._jobs.items() if job.ended_at]
                self._jobs = {k: j for k, j in self._jobs.items() if k not in ended[:-MAX_KEPT]}
                self._jobs[command.id] = command
        if not is_job:
            self._wait(command, seconds, request)
            return command.result()
        work = ExitStack()
        work.enter_context(self._activity.of("job"))
        threading.Thread(target=self._finish, args=(command, seconds, work), daemon=True).start()
        return {"processId": command.id, "notices": command.notices}

    def result(self, request: Request) -> Json:
        return self._job(request.query.get("id", "")).result()

    def kill(self, request: Request) -> Json:
        job = self._job(request.get("processId", str))
        job.kill("it was told to")
        while not job.ended_at:
            time.sleep(0.01)
        return job.result()

    def listed(self, _: Request) -> list[Json]:
        return [job.summary() for job in list(self._jobs.values())]

    def running(self) -> list[ShellCommand]:
        return [job for job in list(self._jobs.values()) if not job.ended_at]

    def have_news(self) -> bool:
        unread = [job.ended_at or 0 for job in list(self._jobs.values()) if not job.was_read]
        return any(time.time() < ended_at + NEWS_SECONDS for ended_at in unread)

    def stop(self, why: str, session: int | None = None) -> None:
        """One command, or all of them and what earlier ones left running."""
        for command in list(self._waited_for):
            if session in (None, command.pid):
                command.kill(why)
        if session is None:
            end(lambda process: not is_own(process.session))

    def _start(self, request: Request) -> ShellCommand:
        text = request.get("command", str)
        env = request.texts("env")
        limits = self._limits
        if any("\0" in part for part in (text, *env.values())):
            raise Failed("A command or a secret cannot hold a null character.", 400)
        folder = inside(self._root, request.get("cwd", str, "."))
        if not folder.is_dir():
            raise Failed(f"There is no folder {folder}.")
        if not os.access(self._root, os.X_OK):  # Or no command could ever open it again.
            self._root.chmod(0o755)
        reap_orphans()  # Until then they count as processes.
        stdin = request.get("stdin", str, "")
        command = ShellCommand(text, stdin, folder, self.env | env, limits.prefix())
        command.notices, self.notices = self.notices, []
        if limits.is_full:
            command.notices.append(
                f"The workspace holds more than {megabytes(limits.disk)}. "
                "Nothing can be written until files are deleted."
            )
        self._waited_for.add(command)
        return command

    def _wait(self, command: ShellCommand, seconds: float, request: Request | None = None) -> None:
        try:
            command.wait(seconds, request.connection if request else None)
        finally:
            self._waited_for.discard(command)

    def _finish(self, command: ShellCommand, seconds: float, work: ExitStack) -> None:
        with work:
            self._wait(command, seconds)

    def _job(self, name: str) -> ShellCommand:
        if not (job := self._jobs.get(name)):
            raise Failed(
                f"There is no job '{name[:50]}'. Jobs are forgotten when a workspace sleeps."
            )
        return job
