"""What files cost the server: `uv run python -m benchmarks.files`.

Chat is timed over 16 connections, alone and while four clients convert documents of 20 pages. The
figures are medians of three interleaved runs of ten seconds. Converters are niced, so few of them
finish beside that load.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import machine, memory_mb, server
from tests.support.documents import docx, pdf

MEGABYTES, CONNECTIONS, CONVERTERS, SECONDS, REPEATS = 200, 16, 4, 10, 3
CHAT = {"model": "chat", "messages": [{"role": "user", "content": "Say a hundred words."}]}
PAGES = ["The harbour opens early, and seven boats leave before dawn.\n" * 40] * 20
JOBS = (("report.pdf", pdf(*PAGES), "markdown"), ("report.docx", docx(*PAGES), "pdf"))


async def post_file(http, path, name, content):
    (form := aiohttp.FormData()).add_field("file", content, filename=name)
    async with http.post(path, data=form) as response:
        return await response.read()


async def there_and_back(http, megabytes):
    async def noise():
        for _ in range(megabytes):
            yield os.urandom(2**20)

    file, size = json.loads(await post_file(http, "/v1/files", "noise.bin", noise())), 0
    async with http.get(f"/v1/files/{file['id']}/content") as response:
        async for piece in response.content.iter_any():
            size += len(piece)
    assert size == megabytes * 2**20


async def chat_beside(http, converters):
    """Chat's p50 and p99 in ms, and how many documents were converted meanwhile."""
    until, times, converted = time.monotonic() + SECONDS, [], count()

    async def chat():
        while (began := time.monotonic()) < until:
            async with http.post("/v1/chat/completions", json=CHAT) as response:
                await response.read()
            times.append((time.monotonic() - began) * 1000)

    async def convert(name, content, to):
        while time.monotonic() < until:
            await post_file(http, f"/convert?to={to}", name, content)
            next(converted)

    jobs = (convert(*JOBS[n % len(JOBS)]) for n in range(converters))
    await asyncio.gather(*(chat() for _ in range(CONNECTIONS)), *jobs)
    return median(times), quantiles(times, n=100)[-1], next(converted)


async def main(folder, start):
    _, upstream = start(server("-m", "benchmarks.gateway_parts", "provider"))
    chat = {"type": "OPENAI-VISION", "url": f"{upstream}/chat/completions"}
    config = {"data_dir": str(folder), "models": {"chat": chat}}
    (file := folder / "cortex.json").write_text(json.dumps(config))
    pid, url = start(server("-m", "cortex", "serve", "--config", file))
    print(machine())
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        await there_and_back(http, 1)
        before, began = memory_mb(pid, "VmRSS"), time.monotonic()
        await there_and_back(http, MEGABYTES)
        took, extra = time.monotonic() - began, memory_mb(pid) - before
        print(f"{MEGABYTES} MB up and down: {took:.1f} s, {extra:.0f} MB more at the peak")
        rounds = [[await chat_beside(http, n) for n in (0, CONVERTERS)] for _ in range(REPEATS)]
    alone, beside = ([*map(median, zip(*runs, strict=True))] for runs in zip(*rounds, strict=True))
    for name, (p50, p99, converted) in (("Chat alone", alone), ("While converting", beside)):
        ratio = p99 / alone[1]
        print(f"{name:<18}p50 {p50:.1f} ms, p99 {p99:.1f} ms ({ratio:.2f}x), {converted} documents")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        uvloop.run(main(Path(scratch), processes.enter_context))
