"""What the gateway costs: `uv run python -m benchmarks.gateway [--without-litellm]`.

Peers are installed apart, as their pins conflict with ours. CPU is the measured process's alone.

Each server is one process under 64 connections. A figure is its CPU for one request as a multiple
of the relay's: the median of five interleaved pairs of one second. The relay is FastAPI with httpx,
which parses and writes every body and chunk again. The floor is plain ASGI on aiohttp, which only
copies bytes. Cortex alone checks a stored key with a rate and a budget, and records usage and the
request. Paced streams are nearest to a real provider's, as most chunks come in a read of their own.

Hedging frees the connections that stalls held, so the same connections make more calls, and the
median rises with that load.
"""

import argparse
import asyncio
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.gateway_parts import CHUNKS
from benchmarks.harness import cpu_ms, free_port, machine, memory_mb, server

CONNECTIONS, OPEN_STREAMS = 64, 1000
SECONDS, REPEATS = 1, 5
OPERATOR_KEY = "sk-benchmark-operator"
PARTS = ("-m", "benchmarks.gateway_parts")
QUESTION = [{"role": "user", "content": "Say a hundred words."}]


@dataclass
class Load:
    latencies: list = field(default_factory=list)
    failures: int = 0
    reads: int = 0  # By the client, which shows how many chunks came together.
    seconds: float = 0
    cpu: float = 0

    @property
    def cost(self):
        return self.cpu / len(self.latencies)

    def percentile(self, n):
        return quantiles(self.latencies, n=100)[n - 1] * 1000


@dataclass
class Subject:
    name: str
    pid: int
    url: str
    http: aiohttp.ClientSession
    key: str = OPERATOR_KEY

    def post(self, path, body):
        return self.http.post(
            f"{self.url}/v1/{path}", json=body, headers={"authorization": f"Bearer {self.key}"}
        )

    async def load(self, model, stream, path="chat/completions", seconds=SECONDS):
        body = {"model": model, "messages": QUESTION, "max_tokens": 200, "stream": stream}
        result, started, cpu = Load(), time.monotonic(), cpu_ms(self.pid)

        async def connection():
            while (began := time.monotonic()) < started + seconds:
                async with self.post(path, body) as response:
                    reads = [data async for data in response.content.iter_any()]
                result.reads += len(reads)
                result.failures += b"".join(reads).count(b" word") != CHUNKS
                result.latencies.append(time.monotonic() - began)

        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
        result.seconds, result.cpu = time.monotonic() - started, cpu_ms(self.pid) - cpu
        return result


async def compare(subjects, title, stream, suffix=""):
    """`suffix` is added to each model's name."""
    cases = {}
    for subject in subjects:
        cases[subject.name] = (subject, "chat")
        if subject.name in ("Cortex", "LiteLLM"):
            cases[f"{subject.name}, Chat to Claude"] = (subject, "claude")
        if subject.name == "Cortex":
            cases["Cortex, Messages to Chat"] = (subject, "chat", "messages")
            cases["Cortex, Messages to Claude"] = (subject, "claude", "messages")
    runs = {name: [] for name in cases}
    for repeat in range(REPEATS + 1):  # Interleaved, so that a noisy neighbour falls on all alike.
        for name, (subject, model, *path) in cases.items():
            seconds = SECONDS if repeat else 0.3
            load = await subject.load(model + suffix, stream, *path, seconds=seconds)
            assert not load.failures, name
            runs[name] += [load] if repeat else []
    print(f"\n{title:<27} CPU ms  x relay  per s  p50 ms  p99 ms  reads")
    for name, loads in runs.items():
        cost = median(r.cost for r in loads)
        ratio = median(r.cost / base.cost for r, base in zip(loads, runs["relay"], strict=True))
        rate = median(len(r.latencies) / r.seconds for r in loads)
        reads = median(r.reads / len(r.latencies) for r in loads)
        p50, p99 = (median(r.percentile(n) for r in loads) for n in (50, 99))
        print(f"{name:<27}{cost:7.2f}{ratio:9.2f}{rate:7.0f}{p50:8.0f}{p99:8.0f}{reads:7.0f}")


async def hold_streams(cortex):
    body = {"model": "open", "messages": QUESTION, "stream": True}
    streams = await asyncio.gather(
        *(cortex.post("chat/completions", body).__aenter__() for _ in range(OPEN_STREAMS))
    )
    assert all([b" word" in await stream.content.readline() for stream in streams])
    print(f"Cortex with {OPEN_STREAMS} open streams: {memory_mb(cortex.pid, 'VmRSS'):.0f} MB")
    for stream in streams:
        stream.close()


async def hedging(cortex, upstream):
    async def calls():
        async with cortex.http.get(f"{upstream}/calls") as response:
            return await response.json()

    print("\n5% of provider calls stall for 2 s; the rest take 20 ms")
    for model in ("unhedged", "hedged"):
        before = await calls()
        load = await cortex.load(model, False, seconds=10)
        extra = (await calls() - before) / len(load.latencies) - 1
        print(
            f"{model:<9} p50 {load.percentile(50):.0f} ms, p99 {load.percentile(99):.0f} ms, "
            f"{extra:.1%} extra calls"
        )


async def failover(cortex, doomed_pid):
    asyncio.get_running_loop().call_later(2, os.kill, doomed_pid, signal.SIGKILL)
    load = await cortex.load("pair", False, seconds=5)
    print(
        f"\nOne of two endpoints killed under load: "
        f"{load.failures} of {len(load.latencies)} requests failed"
    )


def start_cortex(folder, upstream, doomed):
    def chat(base, **more):
        return {
            "type": "OPENAI-CHAT",
            "url": f"{base}/chat/completions",
            "params": {"model": "gpt-4.1"},
            **more,
        }

    claude = {"type": "CLAUDE-ANTHROPIC", "url": f"{upstream}/v1/messages"}
    price = {"input": 1, "output": 5}
    models = {
        "chat": chat(upstream),
        "claude": claude | {"params": {"model": "claude-haiku-4-5"}},
        "chat-paced": chat(upstream, params={"model": "gpt-4.1-paced"}),
        "claude-paced": claude | {"params": {"model": "claude-haiku-4-5-paced"}},
        "open": chat(f"{upstream}/open"),
        "unhedged": chat(f"{upstream}/stalling"),
        "hedged": chat(f"{upstream}/stalling", duplicateRequestAfter=0.15),
        "pair": chat(upstream, endpoints=[{"url": f"{doomed}/chat/completions"}, {}]),
    }
    config = {
        "models": models,
        "prices": {"chat-paced": price, "claude-paced": price},
        "api_keys": [OPERATOR_KEY],
        "data_dir": str(folder / "data"),
        "log_level": "error",
    }
    (folder / "cortex.json").write_text(json.dumps(config))
    return server("-m", "cortex", "serve", "--config", folder / "cortex.json")


def installed(venv, requirement):
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, venv], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", venv, requirement], check=True)
    return venv


def start_smg(folder, upstream, venv):
    venv = venv or installed(folder / "smg", "smg")
    options = {
        "--backend": "openai",
        "--worker-urls": upstream,
        "--host": "127.0.0.1",
        "--prometheus-host": "127.0.0.1",
        "--prometheus-port": free_port(),
        "--log-level": "error",
    }
    flags = ("--disable-tokenizer-autoload", "--disable-health-check")
    command = (venv / "bin" / "smg", "launch", *flags, *chain(*options.items()))
    return server(*command, python=venv / "bin" / "python")


def start_litellm(folder, upstream, venv):
    venv = venv or installed(folder / "litellm", "litellm[proxy]")
    models = [
        {
            "model_name": name,
            "litellm_params": {"model": model, "api_base": upstream, "api_key": "k"},
        }
        for name, model in (("chat", "openai/gpt-4.1"), ("claude", "anthropic/claude-haiku-4-5"))
    ]
    config = {"model_list": models, "general_settings": {"master_key": OPERATOR_KEY}}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    command = (
        venv / "bin" / "litellm",
        "--config",
        folder / "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--telemetry",
        "False",
    )
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    return server(
        *command,
        python=venv / "bin" / "python",
        LITELLM_LOG="ERROR",
        LITELLM_MODE="PRODUCTION",
        **quiet,
    )


async def main(folder, start, args):
    _, upstream = start(server(*PARTS, "provider"))
    doomed_pid, doomed = start(server(*PARTS, "provider"))
    print(machine())
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3)
    async with aiohttp.ClientSession(connector=connector) as http:
        relay = Subject("relay", *start(server(*PARTS, "relay", upstream)), http)
        cortex = Subject("Cortex", *start(start_cortex(folder, upstream, doomed)), http)
        peers = {"floor": server(*PARTS, "floor", upstream)}
        if not args.without_smg:
            peers["smg"] = start_smg(folder, upstream, args.smg)
        if not args.without_litellm:
            peers["LiteLLM"] = start_litellm(folder, upstream, args.litellm)
        subjects = [relay, cortex]
        subjects += [Subject(name, *start(peer), http) for name, peer in peers.items()]
        async with http.get(f"{cortex.url}/healthcheck"):
            print(f"Cortex before its first call: {memory_mb(cortex.pid, 'VmRSS'):.0f} MB")
        limits = {"tenant": "bench", "budget": {"monthly": 1e6}, "requests_per_minute": 10**7}
        async with cortex.post("keys", limits) as response:
            cortex.key = (await response.json())["key"]
        question = {"model": "chat", "messages": QUESTION}
        async with cortex.post("chat/completions", question) as response:  # It loads the prices.
            response.raise_for_status()
        print(
            "After it:", ", ".join(f"{s.name} {memory_mb(s.pid, 'VmRSS'):.0f} MB" for s in subjects)
        )
        await compare(subjects, "Plain replies", stream=False)
        await compare(subjects, f"{CHUNKS}-chunk streams", stream=True)
        # LiteLLM cannot keep up with the pace, so its chunks would come together after all.
        paced = [subject for subject in subjects if subject.name != "LiteLLM"]
        await compare(paced, "One chunk for each read", stream=True, suffix="-paced")
        print("\nPeak:", ", ".join(f"{s.name} {memory_mb(s.pid):.0f} MB" for s in subjects))
        await hold_streams(cortex)
        await hedging(cortex, upstream)
        await failover(cortex, doomed_pid)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--litellm", type=Path, help="an environment that has litellm[proxy] already"
    )
    parser.add_argument("--without-litellm", action="store_true")
    parser.add_argument("--smg", type=Path, help="an environment that has smg already")
    parser.add_argument("--without-smg", action="store_true")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        uvloop.run(main(Path(scratch), processes.enter_context, parser.parse_args()))
