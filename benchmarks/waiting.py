"""What it costs an agent to wait, and its user: `uv run python -m benchmarks.waiting`.

It uses the tests' stand-ins and emulators.

The time to the first token is taken over forty runs, with a provider that thinks for 0.2 to 1.5
seconds. What is added in all counts from the request, less that time. The cost of waiting compares
an idle server with one that has 1,000 runs waiting for approval, over 30 seconds.
"""

import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import cpu_ms, machine, memory_mb
from tests.support.cortex import FUNCTIONS_HOST, function_app, model, serve
from tests.support.emulators import run_emulators
from tests.support.loopback import serving
from tests.support.processes import Process, free_port
from tests.support.provider import Provider, Say

RUNS, TOKENS, IDLE_SECONDS = 1000, 40, 30
TOOL = {"function": {"name": "Pay"}, "approval": "always"}


def first_tokens(provider, read_first):
    """Milliseconds since the provider's first token; and since the request, less its thinking."""
    chance, after_provider, in_all = random.Random(1), [], []
    for _ in range(TOKENS + 2):
        thinking, sent = chance.uniform(0.2, 1.5), []

        def answer(_, thinking=thinking, sent=sent):
            sent.append(time.monotonic() + thinking)
            return Say("One two", wait=thinking)

        began = time.monotonic()
        read_first(provider.script(answer))
        after_provider.append((time.monotonic() - sent[0]) * 1000)
        in_all.append((time.monotonic() - began - thinking) * 1000)
    spreads = (quantiles(times[2:], n=10) for times in (after_provider, in_all))
    return "".join(f"{spread[4]:10.0f}{spread[8]:6.0f}" for spread in spreads)


def on_serve(cortex, script):
    with cortex.agent(script, stream=True) as stream:
        next(stream)


def across(worker, reader, script):
    next(e for e in reader.events(worker.start_run(script)) if e["type"] == "text.delta")


def idle_cost(pid):
    cpu = cpu_ms(pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_ms(pid) - cpu) / IDLE_SECONDS / 10
    return share, memory_mb(pid, "VmRSS"), psutil.Process(pid).num_threads()


def waiting_runs(provider, cortex):
    script, pid = provider.script(Say(calls=[("Pay", {})]), "Paid."), cortex.process.popen.pid

    def begin(_):
        return (run := cortex.start_run(script)), cortex.waiting(run)[0]

    def end(waiting):
        cortex.answer(*waiting, approved=True)
        return cortex.finished(waiting[0])["output"]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(end, pool.map(begin, range(200))))  # So that caches and pools are full.
        before = idle_cost(pid)
        waiting = list(pool.map(begin, range(RUNS)))
        time.sleep(45)  # A lease and a sweep, after which they leave the sweep's index.
        during = idle_cost(pid)
        assert set(pool.map(end, waiting)) == {"Paid."}
    print(f"\n{'':<20}CPU, % of a core  Memory, MB  Threads")
    for name, (share, memory, threads) in (("Idle", before), (f"{RUNS} waiting", during)):
        print(f"{name:<20}{share:16.2f}{memory:12.0f}{threads:9}")
    print(f"A waiting run takes {(during[1] - before[1]) * 1024 / RUNS:.0f} KB.")


def main(folder, start):
    provider = Provider()
    provider.url = start(serving(provider.handle))
    config = {
        "models": {"m": model(provider)},
        "pathways": {"pay": {"prompt": "Pay", "toolDefinition": TOOL}},
    }
    print(machine())
    print("First token, ms   After the provider's  Added in all")
    print(f"{'':<18}" + f"{'p50':>10}{'p90':>6}" * 2)
    with serve(folder, config) as cortex:
        print(
            f"{'cortex serve':<18}{first_tokens(provider, lambda script: on_serve(cortex, script))}"
        )
    with ExitStack() as stack:
        stores, port = stack.enter_context(run_emulators(folder)).settings(), free_port()
        command = [sys.executable, FUNCTIONS_HOST, "scheduler", "--port", port]
        stack.enter_context(Process(command, folder / "scheduler.log")).wait_for("scheduler on")
        # The reader has a scheduler of its own, so that it never does the work itself.
        worker, reader = (
            stack.enter_context(function_app(folder, config, flags=flags, **stores))
            for flags in (["--scheduler", port], [])
        )
        times = first_tokens(provider, lambda script: across(worker, reader, script))
        print(f"{'Two instances':<18}{times}")
    # A forked server's memory would include all that the tests import.
    with serve(folder, config, forks=False) as cortex:
        waiting_runs(provider, cortex)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        main(Path(scratch), processes.enter_context)
