"""What a knowledge base costs to fill and to search, through `cortex serve` and its routes.

uv run python -m benchmarks.knowledge ingest LOCOMO.json
uv run python -m benchmarks.knowledge search LOCOMO.json

Ingestion uploads 1,000 documents of two chunks, and is compared with embedding them alone. Each
chunk of a large base blends the words and vectors of six real turns, and `--chunks` sets their
number. A warm query is the 95th percentile of 200, beside a bare embedding and scan.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from benchmarks.harness import cpu_ms, machine, memory_mb, server
from benchmarks.memory import questions_of, turns_of
from cortex.cli.offline import as_guest
from shared.config import load_config
from shared.core.principal import OPERATOR
from shared.features.knowledge.chunking import chunks_of
from shared.features.knowledge.feature import KnowledgeFeature
from shared.features.knowledge.records import BaseFile, Chunk

DOCUMENTS, TIMED = 1000, 200
CHUNKS_A_FILE, FILES_A_STEP, TURNS_A_CHUNK = 10, 50, 6
SETTINGS = {"models": {"unused": {"type": "OPENAI-CHAT", "url": "http://127.0.0.1:9"}}}


def config_in(folder):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(SETTINGS | {"data_dir": str(folder)}))
    return path


@contextmanager
def serving(folder):
    with (
        server("-m", "cortex", "serve", "--config", config_in(folder)) as (pid, url),
        httpx.Client(base_url=f"{url}/v1", timeout=600) as http,
    ):
        yield pid, http


def bare_embedder(folder):
    """The default embedder itself, without the router."""
    config = load_config(config_in(folder))

    async def find():
        async with as_guest(config) as services:
            [model] = services.router.directory.members(config.memory.embedder)
            return model.endpoints[0].provider

    provider = asyncio.run(find())
    provider.embed("Load it.")
    return lambda text: provider.embed(text)[0]


def post(http, path, **options):
    return http.post(path, **options).raise_for_status().json()


def ingest(turns):
    dice = random.Random(1)

    def section(number):
        return f"## Part {number}\n\n{' '.join(dice.sample(turns, TURNS_A_CHUNK))}\n"

    documents = [f"# Article {n}\n\n{section(1)}\n{section(2)}" for n in range(DOCUMENTS)]
    texts = [chunk.searched_text for document in documents for chunk in chunks_of(document)]
    with tempfile.TemporaryDirectory() as folder:
        embed = bare_embedder(folder)
        with serving(folder) as (pid, http):
            post(http, "/embeddings", json={"model": load_config({}).memory.embedder, "input": "A"})
            began, cpu_before = time.perf_counter(), cpu_ms(pid)
            uploads = ({"file": (f"{n}.md", text)} for n, text in enumerate(documents))
            ids = [post(http, "/files", files=upload)["id"] for upload in uploads]
            uploaded = time.perf_counter()
            base = post(http, "/vector_stores", json={"file_ids": ids})
            while base["status"] == "in_progress":
                time.sleep(0.25)
                base = http.get(f"/vector_stores/{base['id']}").json()
            ended, cpu = time.perf_counter(), (cpu_ms(pid) - cpu_before) / 1000
    assert base["chunks"] == len(texts)
    bare_began, bare_cpu_before = time.perf_counter(), time.process_time()
    for text in texts:
        embed(text)
    bare, bare_cpu = time.perf_counter() - bare_began, time.process_time() - bare_cpu_before
    print(
        f"{DOCUMENTS} documents, {len(texts)} chunks: {ended - began:.1f} s, of which uploading "
        f"{uploaded - began:.1f} s; bare {bare:.1f} s; {(ended - began) / bare:.2f}x. "
        f"Processor: {cpu:.1f} s, bare {bare_cpu:.1f} s, {cpu / bare_cpu:.2f}x"
    )


async def fill(folder, turns, turn_vectors, count):
    """Each chunk blends some real turns, words and vectors: embedding all would take too long."""
    dice = np.random.default_rng(1)
    picks = dice.integers(len(turns), size=(count, TURNS_A_CHUNK))
    vectors = sum(turn_vectors[column] for column in picks.T)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def add(draft, start):
        draft.embedder = embedder
        for row in range(start, start + FILES_A_STEP * CHUNKS_A_FILE, CHUNKS_A_FILE):
            rows = slice(row, row + CHUNKS_A_FILE)
            chunks = [Chunk(" ".join(turns[n] for n in pick)) for pick in picks[rows]]
            size = vectors[rows].nbytes + sum(len(chunk.text) for chunk in chunks)
            done = {"status": "completed", "chunks": len(chunks), "usage_bytes": size}
            file = BaseFile(f"file-cx{row:024x}", f"{row}.md", None, "", size, row, "", **done)
            draft.put_chunks(file, chunks, vectors[rows])

    async with as_guest(load_config(config_in(folder))) as services:
        knowledge = services.feature(KnowledgeFeature).knowledge
        base = await knowledge.bases.create(OPERATOR, "large")
        embedder = knowledge.ingestion.embedders.for_base(OPERATOR, base).embedder
        for start in range(0, count, FILES_A_STEP * CHUNKS_A_FILE):
            await knowledge.commits.change(base, lambda draft, start=start: add(draft, start))
    return base.id, vectors


def search(turns, questions, folder, count):
    embed = bare_embedder(folder)
    turns = turns[::6]
    turn_vectors = np.array([embed(turn) for turn in turns])
    kept = Path(folder, "filled.npz")
    if not kept.exists():
        base, vectors = asyncio.run(fill(folder, turns, turn_vectors, count))
        np.savez(kept, base=base, vectors=vectors)
    with np.load(kept) as filled:
        base, vectors = str(filled["base"]), filled["vectors"]

    def milliseconds(work, question):
        began = time.perf_counter()
        work(question)
        return (time.perf_counter() - began) * 1000

    def bare(question):
        np.argpartition(-np.vecdot(vectors, embed(question)), 10)

    with serving(folder) as (pid, http):

        def ask(question):
            found = post(http, f"/vector_stores/{base}/search", json={"query": question})
            assert len(found["data"]) == 10

        cpu_before = cpu_ms(pid)
        first = milliseconds(ask, "Is it warm yet?")
        cpu = cpu_ms(pid) - cpu_before
        pairs = [(milliseconds(ask, each), milliseconds(bare, each)) for each in questions[:TIMED]]
        peak = memory_mb(pid)
    own, least = np.percentile(pairs, 95, axis=0)
    print(
        f"{count} chunks: first query {first / 1000:.2f} s ({cpu / 1000:.2f} s of processor); "
        f"p95 {own:.1f} ms, bare {least:.1f} ms, {own / least:.2f}x; peak {peak:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["ingest", "search"])
    parser.add_argument("locomo", type=Path, help="Its turns stand for documents' sentences.")
    parser.add_argument("--keep", type=Path, help="A folder in which to keep the large base.")
    parser.add_argument("--chunks", type=int, default=100_000, help="Of the large base.")
    given = parser.parse_args()
    samples = json.loads(given.locomo.read_bytes())
    said = [text for sample in samples for _, text, _ in turns_of(sample)]
    print(machine(), flush=True)
    if given.what == "ingest":
        ingest(said)
    else:
        asked = [qa["question"] for sample in samples for qa in questions_of(sample)]
        with tempfile.TemporaryDirectory() as scratch:
            search(said, asked, given.keep or scratch, given.chunks)
