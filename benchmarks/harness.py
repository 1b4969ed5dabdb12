"""Start the programs under measurement, and read what they cost. Linux only."""

import os
import platform
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def cpu_ms(pid):
    """Of all the process's threads, from the kernel's own clock for it."""
    return time.clock_gettime(~pid << 3 | 2) * 1000


def memory_mb(pid, field="VmHWM"):
    """VmHWM is the peak resident size, VmRSS the present one."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(": ")[2] for line in lines if "model name" in line), "CPU")
    return f"{os.cpu_count()} cores of {cpu}, Python {platform.python_version()}"


@contextmanager
def server(*arguments, python=sys.executable, **env):
    """Run `python ARGUMENTS --port N`, and yield its pid and URL when it listens."""
    port = free_port()
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("CORTEX_", "OPENAI_"))}
    command = [python, *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(
        command, cwd=ROOT, env=inherited | env, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            else:
                sys.exit(f"{command} did not start")
            yield process.pid, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
