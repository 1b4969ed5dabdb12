"""The helper's API, on port 3100. Only Cortex needs it, unless the image is run by itself.

Every route but `/health` takes the header `x-workspace-secret`, which starts as the variable
`WORKSPACE_SECRET`. A missing field is a 400. An operation that fails answers `{error}` with status
200, except that `/download` and `/upload` use 403, 404 and 413.

Cortex uses `/archive` in place of the routes that take a Blob Storage link, so that no key or
storage credential enters a workspace. `blobMount` is refused, as a mount needs a privileged
container.
"""

import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from . import archives, transfers
from .activity import Activity, Kind
from .exchange import Failed, Json, Request, Stream, iso
from .files import WorkspaceFiles, inside, pieces_of, save
from .jobs import BackgroundJobs
from .limits import Limits, megabytes
from .processes import descendants, end
from .servers import ToolServers

Answer = Json | list[Json] | Stream
ALWAYS_KEPT = "files"
VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class HelperEndpoints:
    def __init__(self, root: Path, persist: Path, secret: str, limits: Limits) -> None:
        self.secret = secret
        self.last_failure: str | None = None  # Of a stream, which cannot say so itself.
        self._root = root
        self._persist = persist
        self._limits = limits
        self._started = time.monotonic()
        self._activity = Activity()
        self._jobs = jobs = BackgroundJobs(root, limits, self._activity)
        self._servers = servers = ToolServers(root, limits)
        files = WorkspaceFiles(root, limits)
        self._routes: dict[str, tuple[Callable[[Request], Answer], Kind | None]] = {
            "POST /shell": (jobs.run, "change"),
            "GET /shell/result": (jobs.result, "use"),
            "POST /shell/kill": (jobs.kill, "use"),
            "GET /shell/jobs": (jobs.listed, "use"),
            "POST /mcp/start": (servers.start, "change"),
            "POST /mcp/ask": (servers.ask, "change"),
            "POST /mcp/remove": (servers.remove, "change"),
            "POST /read": (files.read, "use"),
            "POST /write": (files.write, "change"),
            "POST /edit": (files.edit, "change"),
            "POST /browse": (files.browse, "use"),
            "GET /download": (files.download, "use"),
            "POST /upload": (files.upload, "change"),
            "GET /status": (self._status, None),
            "POST /backup": (self._backup, "upkeep"),
            "POST /restore": (self._restore, "change"),
            "POST /restore-url": (self._restore_url, "change"),
            "POST /upload-url": (self._upload_url, "upkeep"),
            "POST /backup-upload-url": (self._backup_upload_url, "upkeep"),
            "POST /reset": (self._reset, "change"),
            "POST /reconfigure": (self._reconfigure, "use"),
            "GET /archive": (self._archive, "upkeep"),
            "PUT /archive": (lambda request: self._replace_files(request.body), "change"),
            "POST /touch": (lambda _: {"success": True}, "use"),
            "POST /retire": (self._retire, None),
        }

    @contextmanager
    def answering(self, method: str, path: str, request: Request) -> Iterator[Answer]:
        if path.startswith("/shell/result/"):
            path, _, request.query["id"] = path.rpartition("/")
        if not (route := self._routes.get(f"{method} {path}")):
            raise Failed(f"There is no {method} {path}.", 404)
        answer, kind = route
        if kind == "change" and self._limits.is_full:  # The last change may have made room.
            self._limits.measure([self._root, self._persist])
        with self._activity.of(kind) if kind else nullcontext():
            yield answer(request)

    def may_end(self) -> bool:
        return not (self._activity.at_work or self._jobs.have_news())

    def watch_memory(self) -> None:
        """The kernel limits each process. This limits them together."""
        limit = self._limits.memory
        running = descendants()
        if limit and sum(process.memory for process in running) > limit:
            largest = max(running, key=lambda process: process.memory)
            why = f"the workspace's processes took more than {megabytes(limit)} of memory"
            self._jobs.stop(why, largest.session)
            end(lambda process: process.pid == largest.pid)

    def watch_disk(self) -> None:
        """Spends at most a twentieth of its time counting, and none while nothing changes."""
        limits = self._limits
        seen = -1
        pause = 0.0
        while limits.disk:
            time.sleep(pause)
            began = time.monotonic()
            before = limits.used_disk
            if seen != self._activity.changes or descendants():
                seen = self._activity.changes
                limits.measure([self._root, self._persist])
            if limits.is_full and limits.used_disk > before:
                self._servers.stop_all()
                self._jobs.stop(f"the workspace holds more than {megabytes(limits.disk)}")
            pause = max(0.25, 20 * (time.monotonic() - began))

    def _status(self, _: Request) -> Json:
        running = descendants()
        limits = self._limits
        activity = self._activity
        space = shutil.disk_usage(self._root)
        return {
            "uptime": round(time.monotonic() - self._started),
            "memory": {"used": sum(p.memory for p in running), "limit": limits.memory or None},
            "cpu": {"cores": os.cpu_count(), "load": os.getloadavg()[0]},
            "disk": {
                "used": limits.used_disk if limits.disk else space.used,
                "limit": limits.disk or space.total,
            },
            "processes": len(running),
            "backgroundJobs": len(self._jobs.running()),
            "idleMs": activity.idle_ms,
            "version": activity.version,
            "retired": activity.is_retired,
            "empty": not any(self._root.iterdir()),
            "lastFailure": self.last_failure,
        }

    def _retire(self, request: Request) -> Json:
        version = request.get("version", str)
        idle_ms = request.get("idleMs", int)
        if not idle_ms and self._activity.idle_ms:  # Not while another request is under way.
            self._jobs.stop("the workspace's machine is being replaced")
        return {"retired": self._activity.retire(version, idle_ms, self._servers.stop_all)}

    def _archive(self, _: Request) -> Stream:
        return Stream(archives.pack(self._root), {"x-workspace-version": self._activity.snapshot()})

    def _replace_files(self, pieces: Iterator[bytes]) -> Json:
        archives.unpack(self._root, pieces, lambda: self._jobs.stop("the files were restored"))
        return {"success": True}

    def _backup(self, _: Request) -> Json:
        path = self._persist / "workspace.tar.gz"
        size = save(path, archives.pack(self._root))
        facts = {"timestamp": iso(time.time()), "compression": archives.compression()}
        return {"path": str(path), "sizeBytes": size, **facts}

    def _restore(self, request: Request) -> Json:
        return self._replace_files(
            pieces_of(inside(self._persist, request.get("archivePath", str)))
        )

    def _restore_url(self, request: Request) -> Json:
        url = request.get("archiveUrl", str)
        encryption = request.get("encryption", dict, {})
        return self._replace_files(transfers.fetch(url, encryption))

    def _upload_url(self, request: Request) -> Json:
        archive = inside(self._persist, request.get("archivePath", str, "workspace.tar.gz"))
        return self._send(request, Stream(pieces_of(archive)), {})

    def _backup_upload_url(self, request: Request) -> Json:
        named = {"checkpointCompression": archives.compression()}
        return self._send(request, Stream(archives.pack(self._root)), named)

    def _send(self, request: Request, archive: Stream, metadata: dict[str, str]) -> Json:
        url = request.get("archiveUrl", str)
        encryption = request.get("encryption", dict, {})
        with closing(archive.pieces) as pieces:
            return transfers.send(url, pieces, request.texts("metadata") | metadata, encryption)

    def _reset(self, request: Request) -> Json:
        paths = [ALWAYS_KEPT, *map(str, request.get("preservePaths", list, []))]
        kept = [inside(self._root, path, follow=False) for path in paths]
        if missing := [
            n for n, path in zip(paths[1:], kept[1:], strict=True) if not os.path.lexists(path)
        ]:
            raise Failed(f"Nothing was deleted, as there is no {', '.join(missing)} to preserve.")
        self._jobs.stop("the workspace was reset")
        archives.empty(self._root, kept)
        preserved = [str(path.relative_to(self._root)) for path in kept if os.path.lexists(path)]
        return {"message": "The workspace was reset.", "preservedPaths": sorted({*preserved})}

    def _reconfigure(self, request: Request) -> Json:
        if request.fields.get("blobMount"):
            raise Failed("blobMount needs a privileged container, and a workspace is not one.")
        secret = request.get("secret", str, self.secret)
        env = request.texts("env")
        if not (secret and all(map(VARIABLE.fullmatch, env))):
            raise Failed("secret is empty, or env has a name that no variable can have.", 400)
        if "env" in request.fields:
            lines = [
                f"export {name}={shlex.quote(value)}\n".encode() for name, value in env.items()
            ]
            save(inside(self._root, ".env"), lines)
            self._jobs.env = env
        self._jobs.notices += filter(None, [request.get("notice", str, "")])
        self.secret = secret
        return {"success": True}
