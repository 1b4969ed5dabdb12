"""What the request log adds to the gateway's CPU: `uv run python -m benchmarks.request_log`.

Two servers are loaded at once, one with the log and one without, at 64 connections each. The figure
is the median ratio of their CPU for a call, over 11 pairs.
"""

import json
import tempfile
from asyncio import gather
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import uvloop

from benchmarks.gateway import OPERATOR_KEY, PARTS, Subject
from benchmarks.harness import cpu_ms, machine, server

PAIRS, SECONDS = 11, 2


def start_cortex(folder, upstream, name, is_logging):
    chat = {"type": "OPENAI-CHAT", "url": f"{upstream}/chat/completions"}
    config = {
        "models": {"chat": chat | {"params": {"model": "gpt-4.1"}}},
        "api_keys": [OPERATOR_KEY],
        "data_dir": str(folder / name),
        "log_level": "error",
        "request_log": {"enabled": is_logging},
    }
    (folder / f"{name}.json").write_text(json.dumps(config))
    return server("-m", "cortex", "serve", "--config", folder / f"{name}.json")


async def cost(subject, stream):
    """CPU ms a call, with the writes that the calls leave to the background."""
    before = cpu_ms(subject.pid)
    load = await subject.load("chat", stream, seconds=SECONDS)
    assert not load.failures
    headers = {"authorization": f"Bearer {OPERATOR_KEY}"}
    for path in ("usage", "requests?created_after=2999-01-01&created_before=2001-01-01"):
        async with subject.http.get(f"{subject.url}/v1/{path}", headers=headers) as response:
            response.raise_for_status()
    return (cpu_ms(subject.pid) - before) / len(load.latencies)


async def main(folder, start):
    _, upstream = start(server(*PARTS, "provider"))
    print(machine())
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        off = Subject("off", *start(start_cortex(folder, upstream, "off", False)), http)
        on = Subject("on", *start(start_cortex(folder, upstream, "on", True)), http)
        limits = {"budget": {"monthly": 1e6}, "requests_per_minute": 10**7}
        for subject in (off, on):
            async with subject.post("keys", limits) as response:
                subject.key = (await response.json())["key"]
        for title, stream in (("Plain replies", False), ("Streams", True)):
            # Both at once, so that a noisy neighbour falls on them alike.
            pairs = [await gather(cost(off, stream), cost(on, stream)) for _ in range(PAIRS + 1)]
            del pairs[0]  # It warms both up.
            low, middle, high = quantiles(logged / plain for plain, logged in pairs)
            without = median(plain for plain, _ in pairs)
            print(f"{title}: {without:.2f} ms without; x {middle:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        uvloop.run(main(Path(scratch), processes.enter_context))
