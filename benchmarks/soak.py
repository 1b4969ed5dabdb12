"""Mixed traffic through kills, duplicates and faults: `uv run python -m benchmarks.soak`.

It uses the tests' stand-ins and emulators, and exits with 1 if a promise is broken.

Two tenants begin one piece of work a second on two instances: model calls, agents' turns with
tools, approvals, threads, async pathways and memories. At the end a new instance reads everything
back, and the tool server's own ledger gives the writes. The instance that is never killed may grow
by 2% from the second third to the last, so a leak under about 30 KB for each piece of work would
pass.

It takes 15 minutes, and with `--minutes 0` it only measures a turn. With `--host serve`, two
`cortex serve` processes meet the same faults, except that no activity is delivered twice.
"""

import argparse
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

from cronsim import CronSim

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks import soak_cost
from benchmarks.harness import machine, memory_mb
from benchmarks.soak_site import Model, Site
from benchmarks.soak_traffic import MIX, Traffic
from function_app import app
from tests.support.emulators import run_emulators

TENANTS = ("acme", "globex")
VISITS_PER_SECOND, PROVIDER_FAULT_SHARE = 1, 0.1
SECONDS_BETWEEN_KILLS, SECONDS_BETWEEN_BURSTS = (20, 50), (10, 30)
# The SDK gives up after nine tries, which is two seconds here. The longest burst outlasts a lease.
BURST_SECONDS, LONG_BURST_SECONDS = (1, 6), 35
MOST_GROWTH = 0.02  # From the middle third of the run to the last. The first fills the caches.


class Soak:
    """One instance is never killed, so that its memory has the whole run in which to grow."""

    def __init__(self, folder, start, emulators, seed, host):
        self.host = host
        self.bursting = threading.Lock()
        self.model = Model(seed, PROVIDER_FAULT_SHARE, words=12, wait=0.3, pause=0.05)
        self.site = Site(folder, start, emulators, self.model, workers=sys.maxsize)
        self.steady, self.victim = self._start_instance(), self._start_instance()
        keys = {tenant: self.steady.key(tenant=tenant) for tenant in TENANTS}
        self.traffic = Traffic([self.steady], keys, self.model, self.site.ledger, seed)
        self.seed, self.memory, self.throttled, self.busy_share = seed, [], Counter(), 0
        self.calm, self.over = threading.Event(), threading.Event()
        for name, proxy in (("Cosmos", self.site.cosmos), ("Blob", self.site.blobs)):
            proxy.is_busy = self._throttle(name)

    def run(self, seconds):
        for number, kind in enumerate(MIX):  # What loads at first use is not growth.
            self.traffic.visit(f"w{number}", kind)
        self.traffic.instances.append(self.victim)
        with ThreadPoolExecutor() as pool:
            timers = pool.submit(self._fire_timers)
            chores = [pool.submit(self._kill), pool.submit(self._burst, seconds)]
            try:
                self._visit(seconds)
                for chore in chores:
                    chore.result()
                # A new instance has nothing in memory, so what it shows is in the store.
                self._replace_victim()
                self.traffic.instances[:] = [self.victim]
                self.traffic.audit()
            finally:
                self.calm.set()
                self.over.set()
            timers.result()

    def _start_instance(self):
        if self.host == "functions":
            return self.site.instance(deliveries=2)
        with self.bursting:  # `cortex serve` refuses to start while its store is down.
            return self.site.server()

    def _visit(self, seconds):
        began = time.monotonic()
        with ThreadPoolExecutor(500) as users:
            for number in range(int(seconds * VISITS_PER_SECOND)):
                time.sleep(max(0, began + number / VISITS_PER_SECOND - time.monotonic()))
                users.submit(self.traffic.visit, number)
                self.memory.append(memory_mb(self.steady.process.popen.pid, "VmRSS"))
            self.calm.set()

    def _kill(self):
        chance = Random(self.seed)
        while not self.calm.wait(chance.uniform(*SECONDS_BETWEEN_KILLS)):
            self.traffic.kills.append(time.time())
            self._replace_victim()

    def _replace_victim(self):
        self.victim.is_killed = True
        self.victim.process.kill()
        self.traffic.instances.remove(self.victim)
        self.victim = self._start_instance()
        self.traffic.instances.append(self.victim)

    def _throttle(self, name):
        chance = Random(self.seed)

        def is_busy():
            refused = chance.random() < self.busy_share
            self.throttled.update({name: refused, f"{name} in all": 1})
            return refused

        return is_busy

    def _burst(self, seconds):
        chance = Random(self.seed + 1)
        long_one = seconds // sum(SECONDS_BETWEEN_BURSTS)  # About half way.
        for number in count():
            if self.calm.wait(chance.uniform(*SECONDS_BETWEEN_BURSTS)):
                return
            is_long = number == long_one
            with self.bursting:
                self.busy_share = 1 if is_long else chance.choice([0.5, 1])
                time.sleep(LONG_BURST_SECONDS if is_long else chance.uniform(*BURST_SECONDS))
                if is_long:
                    self.traffic.long_outage_ended_at = time.time()
                self.busy_share = 0
            self.throttled["bursts"] += 1

    def _fire_timers(self):
        """Each on its own schedule, and on one instance."""
        if self.host == "serve":  # It has timers of its own.
            return
        triggers = {f.get_function_name(): f.get_trigger() for f in app.get_functions()}
        clocks = {
            name: CronSim(trigger.schedule, datetime.now(UTC))
            for name, trigger in triggers.items()
            if trigger.type == "timerTrigger"
        }
        due, chance = {name: next(clock) for name, clock in clocks.items()}, Random(self.seed)
        while not self.over.wait(0.5):
            for name in [name for name, at in due.items() if at <= datetime.now(UTC)]:
                due[name], instance = next(clocks[name]), chance.choice([*self.traffic.instances])
                try:
                    instance.http.post(f"/admin/functions/{name}").raise_for_status()
                except Exception:
                    if not instance.is_killed:
                        raise

    def verdict(self):
        """Prints the figures, and returns what fell short."""
        failures, third = [*self.traffic.failures], len(self.memory) // 3
        first, middle, last = (median(self.memory[n * third :][:third]) for n in range(3))
        dealt = {"kills": len(self.traffic.kills), **self.throttled, **self.model.faults}
        print("Traffic:", dict(sorted(self.traffic.counts.items())))
        seconds = self.traffic.seconds
        print(f"A visit's seconds: median {median(seconds):.1f}, longest {max(seconds):.0f}")
        print("Kills, throttled requests and provider faults:", dealt)
        print(f"Memory by thirds, median MB: {first:.1f}, {middle:.1f}, {last:.1f}")
        print("Each 30 s:", *(f"{mb:.0f}" for mb in self.memory[:: 30 * VISITS_PER_SECOND]))
        if last > middle * (1 + MOST_GROWTH):
            failures.append(f"Memory grew by {last / middle - 1:.1%}.")
        if not (dealt["kills"] and dealt["Cosmos"] and self.model.faults):
            failures.append("The run was too short to meet every kind of fault.")
        logs = (log.read_text() for log in self.site.folder.glob("cortex-*.log"))
        return failures + [
            log[log.index("Traceback") :][:3000] for log in logs if "Traceback" in log
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="0 only measures a turn")
    parser.add_argument("--host", choices=["functions", "serve"], default="functions")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="a new folder, in which to keep them")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.logs or Path(scratch)).mkdir(exist_ok=True)
        with run_emulators(folder) as emulators:
            if options.host == "functions":
                with ExitStack() as stack:
                    turn = soak_cost.measure(folder / "turn", stack.enter_context, emulators)
                    soak_cost.report(turn)
            if not options.minutes:
                return
            with ExitStack() as stack:
                soak = Soak(
                    folder / "soak", stack.enter_context, emulators, options.seed, options.host
                )
                soak.run(options.minutes * 60)
                failures = soak.verdict()
    print("\n".join(failures) or "Nothing was lost, doubled or refused, and memory is level.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
