"""The task graph and the concurrency gate: `uv run python -m benchmarks.sessions`.

Three seeded graphs have 100 model tasks in ten layers, and run from Python on SQLite. Each task
follows one or two earlier ones. It takes 0.1 to 0.6 seconds, or 1.5 to 3 for one in ten. The target
is 1.15 times the critical path, which a graph of much shorter tasks would miss. The gate is tried
against a provider that refuses a fifth call at once.
"""

import asyncio
import json
import logging
import random
import re
import sys
import tempfile
import time
from pathlib import Path

import httpx
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it also runs as a script.

from benchmarks.harness import machine, server
from cortex import CortexBuilder, CortexFramework
from shared.config.task_graph import waves

TASKS, LAYER, SEEDS = 100, 10, (1, 2, 3)
THROTTLES_ABOVE, THROTTLED_SECONDS = 4, 0.2


def stand_in():
    """A model that takes as long as it is told to. `limited` refuses a fifth call at once."""
    running, seen = [], []

    async def model(request):
        body = await request.json()
        if body["model"].startswith("limited") and len(running) >= THROTTLES_ABOVE:
            seen.append("refused")
            return web.json_response({"error": {"message": "Slow down."}}, status=429)
        running.append(None)
        seen.append("answered")
        await asyncio.sleep(float(re.match(r"[\d.]+", body["messages"][1]["content"])[0]))
        running.pop()
        chunk = json.dumps(
            {"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]}
        )
        return web.Response(
            text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
        )

    async def take(_):
        taken, seen[:] = seen[:], []
        return web.json_response(taken)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", model), web.get("/seen", take)])
    return app


def uneven_graph(seed):
    """Layers of ten. Each task follows one or two earlier ones; one in ten is slow."""
    chance, needs, seconds = random.Random(seed), {}, {}
    for n in range(TASKS):
        earlier = [f"t{m}" for m in range(max(0, n // LAYER - 2) * LAYER, n // LAYER * LAYER)]
        needs[f"t{n}"] = chance.sample(earlier, min(len(earlier), chance.randint(1, 2)))
        seconds[f"t{n}"] = round(
            chance.uniform(1.5, 3) if chance.random() < 0.1 else chance.uniform(0.1, 0.6), 2
        )
    return needs, seconds


async def run(url, model, needs, seconds, **concurrency):
    """From the request to the last task's end, in seconds, and the result."""
    with tempfile.TemporaryDirectory() as folder:
        builder = (
            CortexBuilder("Bench")
            .storage(folder)
            .validation(enabled=False)
            .execution_mode("static")
        )
        builder.llm("openai", model, base_url=f"{url}/v1", headers={"Authorization": "Bearer none"})
        builder.agent(concurrency={"max_parallel_tasks": TASKS, **concurrency})
        for name, after in needs.items():
            builder.task(name, str(seconds[name]), depends_on=after, capability="llm_synthesis")
        async with CortexFramework(config=builder.build()) as framework:
            queue, began = asyncio.Queue(), time.time()
            result = await framework.run_session("u", "0", queue)
    events = iter(queue.get_nowait, None)
    return max(e.timestamp for e in events if e.type == "task_complete") - began, result


async def main(url):
    for seed in SEEDS:
        needs, seconds = uneven_graph(seed)
        ends, depth = {}, waves(needs)
        for name, after in needs.items():
            ends[name] = seconds[name] + max((ends[other] for other in after), default=0)
        in_waves = sum(
            max(seconds[n] for n in needs if depth[n] == wave) for wave in {*depth.values()}
        )
        took, result = await run(url, "free", needs, seconds, max_parallel_llm_calls=TASKS)
        path, done = max(ends.values()), result.task_completion.completed_tasks
        print(
            f"Graph {seed}: {done} tasks in {took:.2f} s; critical path {path:.2f} s, "
            f"{took / path:.2f}x; in waves {in_waves:.2f} s"
        )
    await asyncio.to_thread(httpx.get, f"{url}/seen")
    limits = []
    logging.getLogger("cortex.models").setLevel(logging.INFO)
    logging.getLogger("cortex.models").addFilter(
        lambda record: limits.extend(re.findall(r"-> (\d+)", record.getMessage()))
    )
    names = [f"t{n}" for n in range(TASKS)]
    took, result = await run(
        url, "limited-mini", dict.fromkeys(names, ()), dict.fromkeys(names, THROTTLED_SECONDS)
    )
    seen = (await asyncio.to_thread(httpx.get, f"{url}/seen")).json()
    print(
        f"Gate: 8 -> {' -> '.join(limits)}; {TASKS * THROTTLED_SECONDS / took:.1f} calls at once "
        f"on average; "
        f"{seen.count('refused')} refused; {result.task_completion.completed_tasks} of {TASKS} "
        f"tasks "
        f"completed in {took:.1f} s, of {TASKS * THROTTLED_SECONDS / THROTTLES_ABOVE:.1f} s at best"
    )


if __name__ == "__main__":
    if "--port" in sys.argv:
        web.run_app(stand_in(), host="127.0.0.1", port=int(sys.argv[-1]), print=None)
    else:
        print(machine())
        with server("-m", "benchmarks.sessions") as (_, address):
            asyncio.run(main(address))
