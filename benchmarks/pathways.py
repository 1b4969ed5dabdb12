"""What pathways cost: `uv run python -m benchmarks.pathways`. CPU is Cortex's alone.

A short prompt is sent over 64 connections, and should take at most three times a plain call's CPU.
Long inputs go to a model with 4,096 tokens, and ten times the text should take at most twelve times
as long. HTML is slower, because its splitter only says whether text fits, so each chunk's end is
found by bisection.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import aiohttp
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import cpu_ms, machine, memory_mb, server

CONNECTIONS, SECONDS, REPEATS = 64, 2, 3
TEXT = "Say a hundred words."
CALLS = {
    "Plain chat call": ("v1/chat/completions", {"messages": [{"role": "user", "content": TEXT}]}),
    "Pathway by REST": ("rest/rewrite", {"text": TEXT}),
    "Pathway by GraphQL": (
        "graphql",
        {"query": "query($t: String) { rewrite(text: $t) { result } }", "variables": {"t": TEXT}},
    ),
}
WORDS = {
    "Latin": [
        "the",
        "harbour",
        "opens",
        "early",
        "and",
        "seven",
        "boats",
        "leave",
        "before",
        "their",
        "crews",
        "have",
        "eaten",
    ],
    "CJK": ["港口", "很早", "就", "开放", "七艘", "船", "在", "船员", "吃饭", "之前", "离开"],
}


def prose(size, script, between):
    chance, words = random.Random(1), WORDS[script]
    space, stop = (" ", ". ") if script == "Latin" else ("", "。")
    text = bytearray()
    while len(text) < size:
        sentences = (space.join(chance.choices(words, k=12)) + stop for _ in range(5))
        text += between.format("".join(sentences)).encode()
    return text.decode()


async def post(http, path, body):
    async with http.post(
        f"/{path}", data=body, headers={"content-type": "application/json"}
    ) as response:
        assert b" word" in await response.read()


async def cpu_per_call(http, pid, path, body):
    until, cpu, count, encoded = time.monotonic() + SECONDS, cpu_ms(pid), 0, json.dumps(body)

    async def connection():
        nonlocal count
        while time.monotonic() < until:
            await post(http, path, encoded)
            count += 1

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return (cpu_ms(pid) - cpu) / count


async def seconds_for(http, pathway, text):
    body, times = json.dumps({"text": text}, ensure_ascii=False).encode(), []
    for _ in range(REPEATS):
        began = time.monotonic()
        await post(http, f"rest/{pathway}", body)
        times.append(time.monotonic() - began)
    return median(times)


async def main(folder, start):
    _, upstream = start(server("-m", "benchmarks.gateway_parts", "provider"))
    chat = {"type": "OPENAI-VISION", "url": f"{upstream}/chat/completions", "maxTokenLength": 4096}
    rewrite = {"prompt": "Make this shorter:\n\n{{text}}", "timeout": 600}
    pathways = {"rewrite": rewrite, "page": rewrite | {"inputFormat": "html"}}
    config = {"data_dir": str(folder), "models": {"chat": chat}, "pathways": pathways}
    (file := folder / "cortex.json").write_text(json.dumps(config))
    pid, url = start(server("-m", "cortex", "serve", "--config", file))
    print(machine())
    async with aiohttp.ClientSession(url) as http:
        # Interleaved, so that a noisy neighbour falls on all alike. The first round warms up.
        rounds = [
            [await cpu_per_call(http, pid, *c) for c in CALLS.values()] for _ in range(REPEATS + 1)
        ]
        costs = [median(column) for column in zip(*rounds[1:], strict=True)]
        for name, cost in zip(CALLS, costs, strict=True):
            print(f"{name:<20}{cost:6.2f} ms of CPU {cost / costs[0]:6.2f}x")
        print(f"\n{'Input':<24}1 MB, s  10 MB, s  ratio")
        for name, pathway, script, between in (
            ("Latin paragraphs", "rewrite", "Latin", "{}\n\n"),
            ("Latin, on one line", "rewrite", "Latin", "{}"),
            ("CJK paragraphs", "rewrite", "CJK", "{}\n\n"),
            ("HTML", "page", "Latin", "<p>{}</p>"),
        ):
            small, large = [
                await seconds_for(http, pathway, prose(n, script, between)) for n in (10**6, 10**7)
            ]
            print(f"{name:<24}{small:7.2f}{large:10.2f}{large / small:7.1f}")
        print(f"Peak memory: {memory_mb(pid):.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        uvloop.run(main(Path(scratch), processes.enter_context))
