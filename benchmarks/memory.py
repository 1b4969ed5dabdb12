"""Memory's recall on LoCoMo, and its cost as it grows, through its tools with no language model.

uv run python -m benchmarks.memory recall LOCOMO.json
uv run python -m benchmarks.memory speed LOCOMO.json

Recall uses conversations 0 to 4 of LoCoMo (Maharana et al., 2024, who labelled the evidence). Each
turn is observed as "speaker: text" with its date. The figure is the share of a question's evidence
turns among the first ten results. It is also printed without each signal in turn.

For speed, the tools are called in process on SQLite, 300 times each. Each memory blends the words
and vectors of two real turns. Bare is one embedding and a scan with NumPy.
"""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.harness import machine, memory_mb
from cortex.host.host import Host
from shared.config import load_config
from shared.config.memory import OFF_BY_DEFAULT, MemoryConfig
from shared.config.models import BUILT_IN_EMBEDDER
from shared.core.principal import OPERATOR
from shared.features.memory import records
from shared.features.memory.api import MemoryApi
from shared.features.memory.feature import MemoryFeature
from shared.llm.providers.embedder import BuiltInEmbedder

SIZES, TIMED = (10_000, 100_000), 300


@asynccontextmanager
async def memories_in(folder):
    settings = {"memory": {"model": "none", "dream_after": 0, "dream_when_quiet_seconds": 0}}
    settings["models"] = {"unused": {"type": "OPENAI-CHAT", "url": "http://127.0.0.1:9"}}
    (config := Path(folder, "config.json")).write_text(json.dumps(settings))
    os.environ["CORTEX_DATA_DIR"] = str(folder)
    host = Host(load_config(config))
    try:
        yield (await host.services()).feature(MemoryFeature).memories
    finally:
        await host.stop()


def turns_of(sample):
    """Each turn's id, text and time."""
    talk = sample["conversation"]
    for sitting in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        when = datetime.strptime(talk[f"{sitting}_date_time"] + "Z", "%I:%M %p on %d %B, %Y%z")
        for turn in talk[sitting]:
            yield turn["dia_id"], f"{turn['speaker']}: {turn['text']}", when.isoformat()


def questions_of(sample):
    return [qa for qa in sample["qa"] if qa["category"] != 5 and qa["evidence"]]


def ablations():
    usual = MemoryConfig().signals
    yield "explain", usual
    yield "dense alone", ["dense"]
    yield "lexical alone", ["lexical"]
    yield from ((f"without {name}", [s for s in usual if s != name]) for name in usual)
    yield from ((f"with {name}", [*usual, name]) for name in OFF_BY_DEFAULT)


async def recall(samples, with_ablations):
    shares = defaultdict(list)

    async def ask(api, sample, turns, label, tool, **arguments):
        for qa in questions_of(sample):
            found = await api.call(tool, {"text": qa["question"], **arguments})
            ids = {turn for result in found["results"] for turn in turns[result["id"]]}
            shares[label].append(mean(evidence in ids for evidence in qa["evidence"]))

    with tempfile.TemporaryDirectory() as folder:
        async with memories_in(folder) as memories:
            for number, sample in enumerate(samples):
                api, turns = MemoryApi(memories, OPERATOR, f"talk-{number}"), defaultdict(list)
                for turn, text, when in turns_of(sample):
                    stored = await api.call("observe", {"text": text, "observed_at": when})
                    turns[stored["id"]].append(turn)
                await ask(api, sample, turns, "query", "query", limit=10)
                for label, signals in ablations() if with_ablations else ():
                    await ask(api, sample, turns, label, "query_explain", top_k=10, signals=signals)
                await api.call("dream", {})
                await ask(api, sample, turns, "query, after dream", "query", limit=10)
    print(f"Evidence recall@10 over {len(shares['query'])} questions")
    for label, each in shares.items():
        base = mean(shares["query" if label.startswith("query") else "explain"])
        print(f"  {label:22} {mean(each):.3f}  {mean(each) - base:+.3f}")


async def fill(folder, texts, size):
    """Each memory blends two real turns, words and vectors: embedding all would take too long."""
    dice = random.Random(size)
    async with memories_in(folder) as memories:
        client = await memories.open(OPERATOR, "default")
        vectors, words = await client.embed(texts), [text.split() for text in texts]
        for start in range(0, size, 50):
            ops = []
            for n in range(start, start + 50):
                a, b = dice.sample(range(len(texts)), 2)
                text = " ".join(words[a][: len(words[a]) // 2] + words[b][len(words[b]) // 2 :])
                memory = records.Memory(f"mem_{n:016x}", text, 1.6e9 + n // 20 * 7200, time.time())
                blend = vectors[a] + vectors[b]
                ops.append(records.add(memory, blend / np.linalg.norm(blend)))
                if n % 2:  # About as many as `observe` makes.
                    ends = memory.id, f"mem_{dice.randrange(n):016x}"
                    edge = records.Edge(f"edge_{n:016x}", *ends, "related", 0.6, "", True)
                    ops.append(records.link(edge))
            await client.commit(lambda _, ops=ops: ops)
        await client.namespace.save_snapshot()


async def measure(folder, samples):
    """In a process of its own, which starts from the snapshot."""
    questions = [qa["question"] for sample in samples for qa in questions_of(sample)][:TIMED]
    times = defaultdict(list)

    async def timed(label, work):
        start = time.perf_counter()
        await work
        times[label].append((time.perf_counter() - start) * 1000)

    async with memories_in(folder) as memories:
        api = MemoryApi(memories, OPERATOR, None)
        await timed("start", api.call("query", {"text": "Is it warm yet?"}))
        for question in questions:
            await api.call("query", {"text": question, "limit": 10})
        peak, graph = memory_mb(os.getpid()), (await memories.open(OPERATOR, "default")).graph
        size, embedder = (
            len(graph.rows),
            BuiltInEmbedder(argparse.Namespace(params={"model": BUILT_IN_EMBEDDER})),
        )
        matrix = np.concatenate(graph.vectors.blocks)[:size]

        async def bare(text):
            np.argpartition(-(matrix @ embedder.embed(text)[0]), 10)

        async def scan(text):
            graph.similarities(embedder.embed(text)[0], size)

        await bare("warm")
        for n, question in enumerate(questions):
            await timed("bare", bare(question))
            await timed("scan", scan(question))
            await timed("query", api.call("query", {"text": question, "limit": 10}))
            await timed("observe", api.call("observe", {"text": f"{question[:-1]}, note {n}."}))
    p50, p95 = ({k: np.percentile(v, p) for k, v in times.items()} for p in (50, 95))
    print(
        f"{size:>7} memories: query p95 {p95['query']:.1f} ms, bare {p95['bare']:.1f} ms, "
        f"{p95['query'] / p95['bare']:.2f}x; observe p50 {p50['observe']:.1f} ms, "
        f"{p50['observe'] - p50['scan']:.1f} ms over its own embedding and scan; peak {peak:.0f} "
        f"MB; "
        f"first query {p50['start'] / 1000:.1f} s"
    )


def speed(path, samples):
    print(machine(), flush=True)
    texts = [text for _, text, _ in turns_of(samples[0])] + [t for _, t, _ in turns_of(samples[-1])]
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(fill(folder, texts, size))
            again = [sys.executable, "-m", "benchmarks.memory", "speed", path, "--filled", folder]
            subprocess.run(again, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["recall", "speed"])
    parser.add_argument("locomo", type=Path)
    parser.add_argument("--ablations", action="store_true", help="also show what each signal adds")
    parser.add_argument("--filled", help=argparse.SUPPRESS)
    given = parser.parse_args()
    conversations = json.loads(given.locomo.read_bytes())
    if given.filled:
        asyncio.run(measure(given.filled, conversations))
    elif given.what == "recall":
        asyncio.run(recall(conversations, given.ablations))
    else:
        speed(given.locomo, conversations)
