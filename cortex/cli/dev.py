"""`cortex dev`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from cortex.cli.options import ConfigFile
from shared.config.load import find_file

WATCH_SECONDS = 0.5
WATCHED = (".py", ".yaml", ".yml", ".json")


def dev(
    port: Annotated[int | None, Option(help="Default: the setting `port`, or 4000.")] = None,
    config: ConfigFile = None,
) -> None:
    """Serve, and start again when the config or the code beside it is edited. Runs go on."""
    file = config or find_file(os.environ)
    folder = file.absolute().parent if file else Path.cwd()
    flags = ["--config", str(config)] if config else []
    validate = [sys.executable, "-m", "cortex", "config", "validate", *flags]
    serve = [sys.executable, "-m", "cortex", "serve", *flags]
    if port:
        serve += ["--port", str(port)]
    server = seen = None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            edits = _edits(folder)
            if edits != seen:
                seen = edits
                # In a process of its own, which imports the handlers afresh.
                if subprocess.run(validate, stdout=subprocess.DEVNULL, check=False).returncode:
                    print("Mend that, and it is loaded again.", file=sys.stderr, flush=True)
                    continue
                _stop(server)
                server = subprocess.Popen(serve)
            time.sleep(WATCH_SECONDS)
    except KeyboardInterrupt:
        _stop(server)


def _edits(folder: Path) -> dict[Path, float]:
    found = {}
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if _is_watched(Path(root, name))]
        for path in (Path(root, name) for name in files if name.endswith(WATCHED)):
            with suppress(OSError):
                found[path] = path.stat().st_mtime
    return found


def _is_watched(folder: Path) -> bool:
    """Neither environments nor data folders, where workspaces write."""
    if folder.name.startswith((".", "_")) or folder.name == "node_modules":
        return False
    return not any((folder / mark).exists() for mark in ("pyvenv.cfg", "serve.lock"))


def _stop(server: "subprocess.Popen[bytes] | None") -> None:
    if server:
        server.terminate()
        server.wait()
