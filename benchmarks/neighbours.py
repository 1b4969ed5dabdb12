"""One tenant's time while another overloads the server: `uv run python -m benchmarks.neighbours`.

Name `embeddings` or `runs` for only that part.
It uses the tests' stand-in provider. Waiting is what it measures, so its times are by the clock.

The figures for runs are medians of 101 turns on a loaded server and on an idle one, taken
alternately. On a busy machine, the ratio of CPU is the better guide.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import cpu_ms, machine
from tests.support.cortex import model, serve
from tests.support.loopback import serving
from tests.support.provider import Provider, Say

STUCK_RUNS, SAMPLES, TURNS = 1000, 41, 101
BIG_EMBEDDING = {"model": "all-MiniLM-L6-v2", "input": ["a few words " * 85] * 200}


def measure(cortex, action):
    """Milliseconds for the action, and the share of a core that the server used meanwhile."""
    pid = cortex.process.popen.pid
    action()  # For what is loaded at first use.
    times = []
    cpu, start = cpu_ms(pid), time.monotonic()
    for _ in range(SAMPLES):
        began = time.monotonic()
        action()
        times.append((time.monotonic() - began) * 1000)
        time.sleep(0.05)
    return median(times), (cpu_ms(pid) - cpu) / (time.monotonic() - start) / 1000


def report(name, alone, beside):
    ratio = beside[0] / alone[0]
    print(f"{name:<42}{alone[0]:9.0f}{beside[0]:11.0f}{ratio:7.2f}{alone[1]:8.2f}{beside[1]:8.2f}")


def compare_turns(provider, calm, crowded):
    """The servers take turns, so that other work on the machine falls on both alike."""
    keys = {server: server.key(tenant="other") for server in (calm, crowded)}

    def turn(server):
        body = {"model": "cortex-agent", "messages": provider.script("Hello.").messages}
        pid = server.process.popen.pid
        time.sleep(0.05)
        cpu, began = cpu_ms(pid), time.monotonic()
        server.http.post("/v1/chat/completions", json=body, headers=keys[server]).raise_for_status()
        return (time.monotonic() - began) * 1000, cpu_ms(pid) - cpu

    pairs = [(turn(calm), turn(crowded)) for _ in range(TURNS)]
    for index, name in enumerate((f"An agent's turn, beside {STUCK_RUNS} stuck runs", "Its CPU")):
        alone = median(pair[0][index] for pair in pairs)
        beside = median(pair[1][index] for pair in pairs)
        print(f"{name:<42}{alone:9.1f}{beside:11.1f}{beside / alone:7.2f}")


def main(folder, start, parts):
    provider = Provider()
    provider.url = start(serving(provider.handle))
    config = {"models": {"m": model(provider)}}
    (folder / "calm").mkdir()
    cortex = start(serve(folder, config, forks=False))
    other = cortex.key(tenant="other")

    def post(path, **body):
        cortex.http.post(path, headers=other, **body).raise_for_status()

    def embed():
        post("/v1/embeddings", json=BIG_EMBEDDING | {"input": "a few words " * 85})

    def upload():
        post("/v1/files", files={"file": ("a.txt", b"Hello")}, data={"purpose": "user_data"})

    print(machine())
    print(f"{'':<42}{'Alone, ms':>9}{'Beside, ms':>11}{'Ratio':>7}{'Cores: alone, beside':>22}")
    with ThreadPoolExecutor(8) as pool:
        if "embeddings" in parts:
            alone = {action: measure(cortex, action) for action in (embed, upload)}
            big = [
                pool.submit(cortex.http.post, "/v1/embeddings", json=BIG_EMBEDDING, timeout=600)
                for _ in range(8)
            ]
            time.sleep(1)
            report("An embedding, beside 8 of 200 texts", alone[embed], measure(cortex, embed))
            report("An upload, beside the same", alone[upload], measure(cortex, upload))
            assert not any(request.done() for request in big)
            for request in big:
                request.result().raise_for_status()
        if "runs" in parts:
            calm = start(serve(folder / "calm", config, forks=False))
            silent = provider.script(Say("Late.", wait=3600))
            list(pool.map(lambda _: cortex.start_run(silent), range(STUCK_RUNS)))
            time.sleep(5)
            compare_turns(provider, calm, cortex)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        main(Path(scratch), processes.enter_context, sys.argv[1:] or ("embeddings", "runs"))
