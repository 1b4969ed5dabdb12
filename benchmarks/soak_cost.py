"""What an agent's turn uses, counted outside the product, and what a million a day would cost.

The counts are measured. Request units and dollars are estimates, from the constants below.

A turn is streamed on a short thread, with a stored key and a user. One instance takes the request
and its first step, and another the orchestration, as on Azure. Operations are counted at a proxy,
and actions at the scheduler. A tool call costs more because the later steps are another instance's,
so the stream polls the run's log. The turns of a day are evenly spread, come from one tenant, and
are kept for 30 days. Prices are list prices, without free grants.

On paper, these are the limits of one tenant's turns in a day, in millions, for two seconds of text,
ten seconds in all, and one tool call:

- Its spending is one partition of 5,000 RU/s: 13, 13 and 3.7. Autoscale doubles that.
- The scheduler's Consumption plan gives 500 actions a second: 22, 22 and 7.
- The index of ended runs has 16 partitions of 20 GB: about 20, if runs are kept for 30 days.
- 100 HTTP instances: 33, 20 and 37.

A serverless container gives 5,000 RU/s for each physical partition, and gains one with about every
50 GB. Azure promises none of this. One user's list of runs holds about 12 million, and a tenant's
usage about 30 million rows. Each sweep reads a mark for every run that is at work or waits with a
deadline.
"""

import asyncio
import json
import math
import re
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import cpu_ms
from benchmarks.soak_site import Model, Site, answer, order
from benchmarks.soak_traffic import expect, told
from cortex import load_config
from functions.composition import compose
from shared.runs.deletion import delete_settled
from shared.runs.due import ENDED_SHARDS
from shared.runs.scheduler import NoScheduler

TURNS_A_DAY, DAY = 1_000_000, 86_400
RETENTION_DAYS = 30
# The tool that the model calls, the words that it then says at 50 a second, and how many turns.
TURNS = {"2 s": (None, 100, 5), "10 s": (None, 475, 3), "2 s, one tool": ("shop__lookup", 100, 5)}
TOGETHER = 16  # Turns at once, for their CPU. The estimate is of instances that are kept busy.
# Microsoft's "Optimize request cost": for 1 KB, a point read is 1 RU and an insert 5.5; a replace
# is two inserts; a read of 100 KB is 10 RU; Strong consistency doubles reads and queries.
# Assumed: a delete costs an insert, a query starts at 3 RU, and size counts alike in all of them.
UNITS = {"read": 2 * 1, "query": 2 * 3, "create": 5.5, "replace": 11, "delete": 5.5}
UNITS_GROWTH_PER_KB = 9 / 99
# List prices in US dollars, without free grants.
PER_MILLION_UNITS, PER_GB_MONTH = 0.25, 0.25
PER_MILLION_BLOB_LISTS = 5
PER_MILLION_EXECUTIONS, PER_GB_SECOND = 0.40, 0.000026
PER_MILLION_ACTIONS = 0.00429  # One third party's reading of the price list, and unconfirmed.
INSTANCE_GB, CORE_SHARE_USED = 2, 0.5  # That size has one core.
REQUESTS_AT_ONCE, INSTANCES = 32, 100  # The template's.
# Serverless, a physical partition gives so many RU/s and holds so much. A new container has one.
PARTITION_UNITS, PHYSICAL_PARTITION_GB = 5000, 50
PARTITION_GB, ACTIONS_PER_SECOND = 20, 500


class Meter:
    """Sums by name, which can be subtracted from later ones."""

    def __init__(self):
        self.sums, self._sizes = Counter(), {}

    def blob(self, _request, sent, _status, received):
        self.sums.update({("count", "blob"): 1, ("bytes", "blob"): len(sent) + len(received)})

    def cosmos(self, request, sent, status, received):
        if "/docs" not in request.path:
            return  # About the account or the container, which is free.
        partition = json.loads(request.headers["x-ms-documentdb-partitionkey"])[0]
        kind = {"GET": "read", "PUT": "replace", "DELETE": "delete"}.get(request.method)
        if "x-ms-documentdb-isquery" in request.headers:
            kind = "query"
        kind = kind or ("replace" if status == 200 else "create")  # An upsert is either.
        size = len(received if kind in ("read", "query") else sent)
        family = re.sub(r"run_\w+|[0-9a-f]{32,}|(?<=/)[0-9a-f]{1,2}$", "*", partition)
        family = re.sub(r"\d{18}", "<hour>", family)
        if kind not in ("read", "query") and status < 300:
            place = (
                partition,
                json.loads(sent)["id"] if sent else request.path.rstrip("/").rpartition("/")[2],
            )
            # The answer is the item as it is kept, with Cosmos's own fields.
            self.sums["kept", family] += len(received) - self._sizes.get(place, 0)
            self._sizes[place] = len(received)
        units = UNITS[kind] * (1 + max(0, size / 1024 - 1) * UNITS_GROWTH_PER_KB)
        self.sums.update({("count", kind): 1, ("bytes", kind): size, ("units", family): units})


def measure(folder, start, emulators):
    """For each piece of work, its sums by group and name, with no faults and nothing else going on.

    One instance takes the requests and another the orchestrations, as on Azure.
    """
    site = Site(folder, start, emulators, Model(0, 0, 0, wait=0.5, pause=0.02), workers=1)
    meter, runs = Meter(), []
    site.cosmos.watch, site.blobs.watch = meter.cosmos, meter.blob
    worker, front = site.instance(), site.instance()
    headers = front.key(tenant="acme") | {"x-cortex-user": "ann"}

    def turn(tool, words, number=0):
        messages = [{"role": "user", "content": order("t", tool, words, key=str(len(runs)))}]
        thread = f"{tool} {words} {number}"
        body = {"model": "cortex-agent", "messages": messages, "stream": True, "thread": thread}
        response = front.http.post("/v1/chat/completions", json=body, headers=headers)
        expect(told(response.raise_for_status()), answer("t", words), "the answer")
        runs.append(response.headers["x-cortex-run-id"])
        meter.sums["open", "seconds"] += response.elapsed.total_seconds()

    async def expire():
        """As retention does. A batch of 200 shares the search for its runs, which is left out."""
        settings = {"data_dir": str(folder / "retention")}
        environ = site.stores | {"CORTEX_ENCRYPTION_KEY": "k" * 32}
        services = compose(load_config(settings, environ=environ), NoScheduler())
        ended = services.runs.ended
        marks = [mark for n in range(ENDED_SHARDS) async for mark in ended.before(time.time(), n)]
        await delete_settled(services.runs, *marks.pop())  # Which opens the connections.
        before, began = Counter(meter.sums), time.thread_time()
        for mark in marks:
            await delete_settled(services.runs, *mark)
        meter.sums["cpu", "retention"] += (time.thread_time() - began) * 1000
        await services.close()
        return each(before, meter.sums, len(marks))

    def totals():
        time.sleep(2)  # For the views and the usage, which are written after the answer.
        sums = Counter({("durable", name): n for name, n in site.scheduler.counts.items()})
        for name, instance in (("http", front), ("durable", worker)):
            sums["cpu", name] = cpu_ms(instance.process.popen.pid)
        sums.update(meter.sums)
        return sums

    found = {}
    for name, (tool, words, turns) in TURNS.items():
        turn(tool, words)  # So that connections are open, and the thread exists.
        before = totals()
        for _ in range(turns):
            turn(tool, words)
        alone, deletion = each(before, totals(), turns), asyncio.run(expire())
        before = totals()
        with ThreadPoolExecutor(TOGETHER) as users:
            list(users.map(partial(turn, tool, words), range(TOGETHER)))
        alone["busy cpu"] = each(before, totals(), TOGETHER)["cpu"]
        asyncio.run(expire())  # Or the next deletion would count these.
        found[name] = alone, deletion
    return found


def each(before, after, times):
    groups = defaultdict(Counter)
    for (group, name), total in after.items():
        groups[group][name] = (total - before[group, name]) / times
    return groups


def estimate(turn, deletion):
    """Rows of the report, by their labels. A turn's run is deleted when its retention ends."""
    rows, rate, millions = {}, TURNS_A_DAY / DAY, TURNS_A_DAY / 1e6
    rows["Seconds"] = f"{turn['open']['seconds']:.1f}"
    rows["Cosmos operations"] = f"{sum(turn['count'][kind] for kind in UNITS):.1f}"
    for kind in (*UNITS, "blob"):
        rows[f"{kind}: count, KB"] = f"{turn['count'][kind]:.1f}, {turn['bytes'][kind] / 1024:.1f}"
    own_units, units = turn["units"].total(), turn["units"] + deletion["units"]
    actions, executions = turn["durable"]["actions"], turn["durable"]["executions"] + 1
    cpu, lone = turn["busy cpu"], turn["cpu"]
    http_cores = (cpu["http"] + deletion["cpu"]["retention"]) / 1000 * rate
    http = max(http_cores / CORE_SHARE_USED, turn["open"]["seconds"] * rate / REQUESTS_AT_ONCE)
    instances = math.ceil(http) + math.ceil(cpu["durable"] / 1000 * rate / CORE_SHARE_USED)
    gb_seconds = instances * INSTANCE_GB * DAY  # Flex bills busy instances, not their calls.
    kept = {name: size * TURNS_A_DAY * RETENTION_DAYS / 1e9 for name, size in turn["kept"].items()}
    # At worst, all turns are one tenant's. Each run, thread and user has partitions of its own.
    shared = [name for name in units if "*" not in name]
    hottest = max(shared, key=units.get)
    hourly = max(size for name, size in turn["kept"].items() if "<hour>" in name)
    ended = sum(size for name, size in kept.items() if "/ended/" in name)
    dollars = {
        "request units": units.total() * millions * PER_MILLION_UNITS,
        "blob lists": deletion["count"]["blob"] * millions * PER_MILLION_BLOB_LISTS,
        "storage": sum(kept.values()) * PER_GB_MONTH / 30,
        "actions": actions * millions * PER_MILLION_ACTIONS,
        "executions": executions * millions * PER_MILLION_EXECUTIONS,
        "GB-s": gb_seconds * PER_GB_SECOND,
    }
    limits = {
        "a new container's RU/s": PARTITION_UNITS * DAY / own_units,
        "the hottest partition's RU/s": PARTITION_UNITS * DAY / units[hottest],
        "the most HTTP instances": INSTANCES / http * TURNS_A_DAY,
        "the scheduler's actions": ACTIONS_PER_SECOND * DAY / actions,
        "a core for each shard's retention": ENDED_SHARDS
        * DAY
        * 1000
        / deletion["cpu"]["retention"],
        "the size of a shard of ended runs": PARTITION_GB / ended * ENDED_SHARDS * TURNS_A_DAY,
        "the size of an hour's list": PARTITION_GB * 1e9 / hourly * 24,
    }
    return rows | {
        "Durable actions; executions": f"{actions:.1f}; {executions:.1f}",
        "CPU ms alone: HTTP; Durable": f"{lone['http']:.0f}; {lone['durable']:.0f}",
        f"CPU ms, {TOGETHER} at once: HTTP; Durable": f"{cpu['http']:.0f}; {cpu['durable']:.0f}",
        "CPU ms to delete its run": f"{deletion['cpu']['retention']:.0f}",
        "KB kept": f"{turn['kept'].total() / 1024:.1f}",
        "Operations to delete its run": f"{deletion['count'].total():.1f}",
        "RU: the turn; its deletion": f"{own_units:.0f}; {deletion['units'].total():.0f}",
        "\nA million a day, evenly spread": "",
        "RU/s; actions a second": f"{units.total() * rate:.0f}; {actions * rate:.0f}",
        "Instances; GB-s a day": f"{instances}; {gb_seconds:,}",
        f"GB after {RETENTION_DAYS} days": f"{sum(kept.values()):.0f}",
        "Hottest partition, RU/s": f"{hottest} {units[hottest] * rate:.0f}",
        "Physical partitions then, at least": f"{sum(kept.values()) / PHYSICAL_PARTITION_GB:.0f}",
        **{f"$ a day: {name}": f"{amount:.2f}" for name, amount in dollars.items()},
        "$ a day in all": f"{sum(dollars.values()):.0f}",
        **{f"Turns a day that reach {name}": f"{turns:,.0f}" for name, turns in limits.items()},
    }


def report(found):
    columns = [estimate(*sums) for sums in found.values()]
    print(f"{'A turn (RUs and dollars are estimates)':<52}", *(f"{name:>30}" for name in found))
    for label in columns[0]:
        print(f"{label:<52}", *(f"{column[label]:>30}" for column in columns))
