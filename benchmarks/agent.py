"""What a durable agent step costs: `uv run --group benchmarks python -m benchmarks.agent`.

A step is one model call or one tool call. CPU is that of the measured process alone.
The arguments `steps`, `crowd` and `lengths` choose among the comparisons.

A run has 21 steps, and each ratio is the median of 15 interleaved batches of four runs. Cortex runs
as `cortex serve` on SQLite, and makes two writes a step that wait for the disk. LangChain's
`create_agent` and a plain LangGraph loop save each step to SQLite before the next. Every Python
tool makes the same HTTP call. Bare is an orchestration on Cortex's driver that makes one HTTP call
a step and stores nothing. In the crowd, each model call takes half a second.
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import cpu_ms, machine, memory_mb, server

SHORT_ROUNDS, SHORT_RUNS, REPEATS = 10, 4, 15
LONG_REPEATS = 5
# Rounds 3 and 250 begin at steps 5 and 499. A window spans whole epochs, hand-overs included.
EARLY_ROUND, LATE_ROUND, WINDOW_ROUNDS = 3, 250, 32
CONCURRENT_RUNS = 200


@dataclass
class Subject:
    name: str
    pid: int
    url: str
    http: httpx.AsyncClient

    async def run(self, rounds, wait=0.0, history=0):
        """A run of `rounds` tool calls, after `history` earlier ones given as its input."""
        question = f"until={rounds + history} pid={self.pid} wait={wait}"
        if not self.name.startswith("Cortex"):
            body = {"steps": 2 * rounds + 1, "question": question}
            (await self.http.post(f"{self.url}/run", json=body)).raise_for_status()
            return
        messages = [{"role": "user", "content": question}]
        for number in range(history):
            function = {"name": "shop__lookup", "arguments": '{"key": "order"}'}
            call = {"id": f"call_{number}", "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": "lookup order done"}
            )
        body = {"model": "cortex-agent", "messages": messages}
        reply = await self.http.post(f"{self.url}/v1/chat/completions", json=body)
        assert reply.json()["choices"][0]["message"]["content"] == "Done.", reply.text

    async def cost_per_step(self):
        before = cpu_ms(self.pid)
        for _ in range(SHORT_RUNS):
            await self.run(SHORT_ROUNDS)
        return (cpu_ms(self.pid) - before) / (SHORT_RUNS * (2 * SHORT_ROUNDS + 1))

    async def cost_along_a_run(self, upstream, starts, history=0):
        await self.http.get(f"{upstream}/samples")
        await self.run(max(starts) + WINDOW_ROUNDS, history=history)
        cpu = (await self.http.get(f"{upstream}/samples")).json()
        return [(cpu[n - 1 + WINDOW_ROUNDS] - cpu[n - 1]) / (2 * WINDOW_ROUNDS) for n in starts]


async def compare_steps(subjects):
    for subject in subjects:
        await subject.cost_per_step()  # Warm-up.
    # Interleaved, so that a noisy neighbour falls on all alike.
    rounds = [[await subject.cost_per_step() for subject in subjects] for _ in range(REPEATS)]
    costs = [median(column) for column in zip(*rounds, strict=True)]
    print(f"\nCPU per step in runs of {2 * SHORT_ROUNDS + 1} steps")
    for index, (subject, cost) in enumerate(zip(subjects, costs, strict=True)):
        ratios = [row[index] / row[-1] for row in rounds]
        spread = (
            f"{median(ratios):.2f}x {subjects[-1].name} ({min(ratios):.2f} to {max(ratios):.2f})"
        )
        print(f"  {subject.name:<20} {cost:6.2f} ms  {spread}")


async def compare_lengths(cortex, langgraph, upstream):
    both, rows = (EARLY_ROUND, LATE_ROUND), []
    for _ in range(LONG_REPEATS):
        row = await cortex.cost_along_a_run(upstream, both)
        rows.append(
            row + await cortex.cost_along_a_run(upstream, both[:1], LATE_ROUND - EARLY_ROUND)
        )
    early, late, early_but_long = (median(column) for column in zip(*rows, strict=True))
    print("\nCPU per step along one run")
    print(f"  Cortex     step 5: {early:.2f} ms, step 500: {late:.2f} ms ({late / early:.2f}x)")
    print(f"             step 5 with step 500's prompt: {early_but_long:.2f} ms")
    print(f"             step 500 over that: {late / early_but_long:.2f}x (target: 1x)")
    early, late = await langgraph.cost_along_a_run(upstream, both)
    print(f"  LangGraph  step 5: {early:.2f} ms, step 500: {late:.2f} ms ({late / early:.2f}x)")


async def crowd(subject):
    started, cpu_before = time.monotonic(), cpu_ms(subject.pid)
    await asyncio.gather(*(subject.run(SHORT_ROUNDS, wait=0.5) for _ in range(CONCURRENT_RUNS)))
    seconds = time.monotonic() - started
    cpu_seconds = (cpu_ms(subject.pid) - cpu_before) / 1000
    peak = memory_mb(subject.pid)
    print(f"  {subject.name:<10} {seconds:.1f} s, {cpu_seconds:.1f} s of CPU, peak {peak:.0f} MB")


async def main(folder, stack):
    parts = ("-m", "benchmarks.agent_parts")
    _, upstream = stack.enter_context(server(*parts, "stand-in"))
    _, tools = stack.enter_context(server(*parts, "tools"))
    config = {
        "models": {"m": {"type": "OPENAI-CHAT", "url": f"{upstream}/model"}},
        "tool_servers": {"shop": {"url": f"{tools}/mcp"}},
        "entityConfig": {"default": {"maxRounds": 1000}},
        "data_dir": str(folder / "data"),
    }
    (folder / "cortex.json").write_text(json.dumps(config))
    in_python = {"models": config["models"], "data_dir": str(folder / "python")}
    (folder / "python.json").write_text(json.dumps(in_python))
    app = Path(__file__).with_name("agent_app.py")
    env = {"LANGSMITH_TRACING": "false", "UPSTREAM": upstream}
    commands = {
        "bare": (*parts, "bare", upstream),
        "Cortex": ("-m", "cortex", "serve", "--config", folder / "cortex.json"),
        "Cortex, Python tool": ("-m", "cortex", "serve", app, "--config", folder / "python.json"),
        "LangGraph": (*parts, "langgraph", upstream, folder / "langgraph.db"),
        "LangChain": (*parts, "langchain", upstream, folder / "langchain.db"),
    }
    print(machine())
    async with httpx.AsyncClient(timeout=600, limits=httpx.Limits(max_connections=None)) as http:
        bare, cortex, python, langgraph, langchain = (
            Subject(name, *stack.enter_context(server(*command, **env)), http)
            for name, command in commands.items()
        )
        chosen = sys.argv[1:] or ["steps", "crowd", "lengths"]
        if "steps" in chosen:
            await compare_steps([bare, cortex, python, langgraph, langchain])
        if "crowd" in chosen:
            print(f"\n{CONCURRENT_RUNS} runs at once, each model call taking 0.5 s")
            for subject in (cortex, langgraph):
                await crowd(subject)
        if "lengths" in chosen:
            await compare_lengths(cortex, langgraph, upstream)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        asyncio.run(main(Path(scratch), processes))
