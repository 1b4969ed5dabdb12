"""Running a converter on this machine, where it sees programs and its own folder.

Under bubblewrap it has no network. Under Landlock alone it can make no TCP connection, but can
still use UDP and Unix sockets, and delete the user's files in `/tmp`.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path
from shutil import which

import orjson

from shared.config import Config
from shared.conversion.confine import has_landlock
from shared.conversion.worker.refusal import ConversionRefused
from shared.core.processes import run_process

HERE = Path(__file__).resolve().parent
OWN_CODE = [str(HERE), str(HERE.parent / "core" / "text")]  # The worker, and `decoding`.
PYTHON = str(Path(getattr(sys, "_base_executable", sys.executable)).resolve())
STANDARD = [str(Path(sys.base_prefix, part).resolve()) for part in ("lib", "lib64")]
# Not all of /usr, /etc or /opt, where applications and their secrets are kept too.
SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share"),
    *("/usr/local/lib", "/usr/local/share/fonts", "/var/cache/fontconfig", "/var/lib/libreoffice"),
    *("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/libreoffice", "/etc/localtime"),
)
ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LANG": "C.UTF-8",
    "ORT_DISABLE_TELEMETRY": "1",
    # Each thread and arena counts against the memory limit.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX", "MAX_CONCURRENCY"), "1"),
}
INHERITED = ("LD_LIBRARY_PATH", "SYSTEMROOT")
PROBE_SECONDS = 20


def limits(config: Config, readable: Sequence[str] = ()) -> str:
    """For `confine.py`. The limit on processor time ends a converter whose server was killed."""
    settings = config.conversion
    resources = {
        "DATA": settings.memory,
        "CPU": 2 * ceil(settings.timeout_seconds),
        "FSIZE": max(settings.max_unpacked_size, config.files.max_size),
        "CORE": 0,
    }
    return orjson.dumps({"resources": resources, "readable": [*SYSTEM, *readable]}).decode()


def overdue(config: Config) -> ConversionRefused:
    why = f"took more than {config.conversion.timeout_seconds:g} s (conversion.timeout_seconds)"
    return ConversionRefused("conversion_timeout", why)


def confinement() -> str | None:
    """What keeps a converter from this machine's files and network. The first call blocks."""
    if _works(which("bwrap")):
        return "bubblewrap"
    return "Landlock" if has_landlock() else None


async def run(
    config: Config, folder: Path, command: Sequence[str], readable: Sequence[str] = ()
) -> str:
    """The end of what it printed. Its files tell whether it succeeded."""
    # On Azure the worker alone knows where the package's libraries are.
    libraries = [p for p in sys.path if Path(p).name in ("site-packages", "dist-packages")]
    readable = [*readable, *libraries, PYTHON, *STANDARD, *OWN_CODE]
    command = [PYTHON, "-IS", str(HERE / "confine.py"), limits(config, readable), *command]
    bwrap = which("bwrap")
    if await asyncio.to_thread(_works, bwrap):
        own = ["--bind", str(folder), "/tmp/job", "--chdir", "/tmp/job"]
        command = [*_sandbox(str(bwrap), readable), *own, *command]
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environment = ENVIRONMENT | inherited | {"PYTHONPATH": os.pathsep.join([*OWN_CODE, *libraries])}
    try:
        async with asyncio.timeout(config.conversion.timeout_seconds):
            ended = await run_process(command, folder, environment, is_untrusted=True)
    except TimeoutError:
        raise overdue(config) from None
    return ended.errors


def _sandbox(bwrap: str, readable: Sequence[str] = ()) -> list[str]:
    command = [bwrap, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in (*SYSTEM, *(p for p in readable if not any(map(Path(p).is_relative_to, SYSTEM)))):
        command += ["--ro-bind-try", path, path]
    return command


@cache
def _works(bwrap: str | None) -> bool:
    """In most containers it is installed in vain."""
    if not bwrap:
        return False
    with suppress(OSError, subprocess.SubprocessError):
        command = [*_sandbox(bwrap), "/bin/true"]
        subprocess.run(command, env={}, capture_output=True, timeout=PROBE_SECONDS, check=True)
        return True
    return False
