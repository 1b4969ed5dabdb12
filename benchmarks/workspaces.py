"""What a bubblewrap workspace costs: `uv run python -m benchmarks.workspaces`.

Commands go through the HTTP API, 300 in turn, and are compared with `bash -c true`. A checkpoint is
of 1 GB of text in small files, or of noise, as a median of three. It is compared with `tar | zstd`
to a file, which neither encrypts nor waits for the disk. Memory is the growth of the server, the
helper, tar and zstd together.
"""

import http.client
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median, quantiles

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import machine, server

COMMANDS, FIRST_COMMANDS, REPEATS = 300, 10, 3
GIGABYTE = 2**30
# Nothing answers there, and no model is called.
MODELS = {"m": {"type": "OPENAI-VISION", "url": "http://127.0.0.1:9/v1/chat/completions"}}


class Workspace:
    def __init__(self, url, user):
        self._connection, self._user = http.client.HTTPConnection(url.removeprefix("http://")), user

    def request(self, method, path="", **body):
        headers = {"x-cortex-user": self._user, "content-type": "application/json"}
        self._connection.request(method, f"/v1/workspaces/e{path}", json.dumps(body), headers)
        response = self._connection.getresponse()
        answer = json.load(response)
        assert response.status == 200, answer
        return answer

    def run(self, command):
        assert self.request("POST", "/exec", command=command)["success"]


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def bash(command):
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)


def fill(folder, kind):
    """Noise in large files, or text that compresses like source code, in small ones."""
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 6)).hex() for _ in range(3000)]
    text = " ".join(chance.choices(words, k=4_000_000)).encode()
    size = 2**26 if kind == "noise" else 2**15
    for n in range(GIGABYTE // size):
        (file := folder / str(n // 500) / str(n)).parent.mkdir(exist_ok=True)
        start = chance.randrange(len(text) - 2**15)
        file.write_bytes(chance.randbytes(size) if kind == "noise" else text[start : start + size])
    owner = folder.stat()
    bash(f"chown -R {owner.st_uid}:{owner.st_gid} {folder}; sync")


def with_extra_memory(work, roots):
    """Its seconds, and by how many megabytes those processes and their children grew."""

    def resident():
        total = 0
        for process in (p for root in roots for p in (root, *root.children(recursive=True))):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 2**20

    def sample():
        while not done.wait(0.2):
            sizes.append(resident())

    sizes, done = [resident()], threading.Event()
    (sampler := threading.Thread(target=sample)).start()
    took = seconds(work)
    done.set()
    sampler.join()
    return took, max(sizes) - sizes[0]


def commands(url):
    firsts = []
    for n in range(FIRST_COMMANDS):
        firsts.append(seconds((workspace := Workspace(url, f"u{n}")).run, "true"))
        workspace.request("DELETE")
    print(f"First command: {firsts[0]:.2f} s on a new server, then {median(firsts[1:]):.2f} s")
    workspace.run("true")
    pairs = [(seconds(workspace.run, "true"), seconds(bash, "true")) for _ in range(COMMANDS)]
    for name, times in zip(("Warm command", "bash -c"), zip(*pairs, strict=True), strict=True):
        print(
            f"{name}: p50 {median(times) * 1e3:.1f} ms, p95 "
            f"{quantiles(times, n=20)[-1] * 1e3:.1f} ms"
        )
    workspace.request("DELETE")


def checkpoints(url, pid, folder, kind):
    (workspace := Workspace(url, kind)).run("true")
    sandbox = folder / "sandboxes" / workspace.request("GET")["container"]
    fill(files := sandbox / "inner" / "workspace", kind)
    helper = json.loads((sandbox / "info").read_text())["child-pid"]
    roots, bare, own = [psutil.Process(pid), psutil.Process(helper)], [], []
    for _ in range(REPEATS):
        bare.append(seconds(bash, f"tar -C {files} -c . | zstd > {folder}/bare"))
        bash(f"rm {folder}/bare; sync")
        own.append(with_extra_memory(lambda: workspace.request("POST", "/checkpoint"), roots))
        bash("sleep 2; sync")  # The previous one is being deleted.
    took, size = median(t for t, _ in own), workspace.request("GET")["checkpoint"]["bytes"]
    restoring, grown = with_extra_memory(lambda: workspace.request("POST", "/restore"), roots)
    print(
        f"1 GB of {kind}, {size / 2**20:.0f} MB stored: checkpoint {took:.2f} s, tar | zstd "
        f"{median(bare):.2f} s, {took / median(bare):.2f}x, {max(m for _, m in own):.0f} MB more "
        f"memory; restore {restoring:.2f} s, {grown:.0f} MB more"
    )
    workspace.request("DELETE")


def main():
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        config = (folder := Path(name)) / "config.json"
        config.write_text(
            json.dumps({"models": MODELS, "entityConfig": {"e": {"workspace": True}}})
        )
        settings = {"CORTEX_DATA_DIR": name, "WORKSPACE_BACKEND": "bubblewrap"}
        with server("-m", "cortex", "serve", "--config", config, **settings) as (pid, url):
            commands(url)
            for kind in ("text", "noise"):
                checkpoints(url, pid, folder, kind)


if __name__ == "__main__":
    main()
