"""How long the console takes to open a very long run and a large memory, and to draw an answer.

uv run python -m benchmarks.console

Each figure is of five starts of `cortex serve` on SQLite. It runs from navigation, in an open
window with an empty cache and no GPU, to the frame after everything is on the page. CPU is that of
the server and the browser together.
"""

import asyncio
import os
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import mean, median

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.harness import ROOT, cpu_ms, machine, server
from benchmarks.memory import fill
from shared.agents.run_kind import AgentKind
from shared.agents.task import AgentTask
from shared.config import load_config
from shared.core.principal import OPERATOR
from shared.features.memory.marks import due_namespaces
from shared.llm.conversation import Message, Options, Reply, Text, ToolCall, Usage
from shared.runs import entries
from shared.runs.log import RunLog, RunRef
from shared.storage.store import open_store

EVENTS, MEMORIES, STARTS = 5000, 10_000, 5
RUN = f"run_{0:032}"
ROUNDS = EVENTS // 4 - 1
# Each page's address, and what is true once all of it is there.
PAGES = {
    f"A run of {EVENTS:,} events": (
        f"runs/{RUN}",
        f"document.querySelectorAll('.timeline details.ok').length === {2 * ROUNDS}",
    ),
    f"A memory of {MEMORIES:,} nodes": (
        "memory",
        "document.querySelector('.memories li') && document.querySelector('.memory-graph circle')",
    ),
}
UNTIL_PAINTED = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!(%s)) await frame();
  await frame();
  await frame();
  return performance.now() / 1000;
}"""

SECTION = """## Step

Some **bold** words, `code`, a [link](https://example.com) and $a_1 + b^2$ in a sentence.

- One item
- Another item

```python
def add(a: int, b: int) -> int:
    return a + b
```

"""
ANSWERS = {
    "mixed blocks": SECTION * 250,
    "one list": "- An item with **bold** words\n" * 1600,
    "one table": "| a | b |\n|-|-|\n" + "| A cell | `another` one |\n" * 1800,
    "one block of code": "```python\n" + "total = add(total, 1)  # Again.\n" * 1500,
}
# Each is repeated to the greatest length that is read as Markdown.
HOSTILE = ("#\n", "- a\n", "$\\", "\\\\(a\\a", "$a$ ", "[", "*a ", "a@b.c ", "|a|b|\n|-|-|\n")
AT_ONCE = """async (text) => {
  const { Markdown } = await import("/console/lib/markdown/index.js");
  const [markdown, start] = [new Markdown(), performance.now()];
  document.body.replaceChildren(markdown.finish(text).element);
  markdown.element.offsetHeight;
  return (performance.now() - start) / 1000;
}"""
# The milliseconds that each piece takes, with its colouring, its maths and the page's layout.
STREAM = """async (text) => {
  const { Markdown } = await import("/console/lib/markdown/index.js");
  const [markdown, times] = [new Markdown(), []];
  document.body.replaceChildren(markdown.element);
  for (let at = 0; at < text.length; at += 40) {
    const start = performance.now();
    markdown.append(text.slice(at, at + 40));
    await scheduler.yield();
    markdown.element.offsetHeight;
    times.push(performance.now() - start);
  }
  return times;
}"""


def events(texts):
    """The hardest case: no streamed text, so every two events are a line of the timeline."""
    asked = [Message("user", [Text("Check every order.")])]
    task = AgentTask(entity="clerk", input=asked, options=Options())
    yield entries.Created(workflow="agent", caller=OPERATOR, task=task)
    yield entries.EpochClaimed(epoch=1, cause="start")
    yield entries.Warned(message="This run was made by the benchmark.")
    for n in range(1, ROUNDS + 1):
        call, text = ToolCall(f"call_{n}", "lookup", f'{{"order": {n}}}'), texts[n % len(texts)]
        model, tool = ({"step": step, "attempt": 1} for step in (f"main/{n}", f"main/{n}/1"))
        lease = {"epoch": 1, "until": time.time() + 60}
        reply = Reply(Message("assistant", [Text(text), call]), "tool_calls", Usage(900, 40))
        yield entries.StepClaimed(**model, **lease)
        yield entries.ModelAnswered(**model, model="m", reply=reply, dollars=0.002)
        yield entries.StepClaimed(**tool, **lease, call=call)
        yield entries.ToolAnswered(**tool, tool="lookup", outcome="ok", text=text * 5)
    yield entries.Ended(status="completed", output="All orders are in order.")


async def store_both(folder):
    lines = (line for page in sorted(ROOT.glob("docs/**/*.md")) for line in page.open())
    texts = [line.strip() for line in lines if len(line) > 100][:500]
    await fill(folder, texts, MEMORIES)
    store = open_store(load_config(Path(folder, "config.json")))
    # Or the server would load it before it is asked.
    await due_namespaces(store.documents).collection.delete_where(lambda _: True)
    log = RunLog(
        store, {"agent": AgentKind(driver=None)}, RunRef(OPERATOR.tenant, RUN), asyncio.Event()
    )
    for entry in events(texts):
        await log.append(entry)
    assert log.state.tail == EVENTS
    await store.close()


def cpu_seconds():
    """Of the server and of each of the browser's processes."""
    spent = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(OSError):  # It has just ended.
            spent[child.pid] = cpu_ms(child.pid) / 1000
    return spent


def seconds_to_open(browser, url, place, is_there):
    """By the clock and of CPU, from the start of navigation, with nothing in the cache."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.wait_for_timeout(1500)  # A new window first draws its own controls.
        before = cpu_seconds()
        page.goto(f"{url}/#/{place}", wait_until="commit")
        seconds = page.evaluate(UNTIL_PAINTED % is_there)
        return seconds, sum(now - before.get(pid, 0) for pid, now in cpu_seconds().items())


def measure_streaming(browser, url):
    with browser.new_page() as page:
        page.goto(url)
        page.wait_for_selector("nav")
        page.evaluate(STREAM, SECTION * 20)  # Loads the libraries.
        for name, text in ANSWERS.items():
            times = page.evaluate(STREAM, text)
            first, last = mean(times[: len(times) // 10]), mean(times[-len(times) // 10 :])
            figures = f"{first:.1f} ms a piece at first, {last:.1f} at last, worst {max(times):.0f}"
            print(f"An answer of {len(text):,} characters, {name}: {figures}", flush=True)
        texts = (piece * (199_000 // len(piece)) + "a" for piece in HOSTILE)
        worst = max(page.evaluate(AT_ONCE, text) for text in texts)
        print(f"The worst of {len(HOSTILE)} hostile answers: {worst:.1f} s", flush=True)


def measure(folder, browser):
    times, config = defaultdict(list), str(Path(folder, "config.json"))
    settings = {"CORTEX_DATA_DIR": folder, "CORTEX_CONFIG_FILE": config}
    for start in range(STARTS):
        # With a provider's key, no local model is loaded. It is never called.
        with server("-m", "cortex", "serve", OPENAI_API_KEY="unused", **settings) as (_, url):
            seconds_to_open(browser, url, "runs", "document.querySelector('.listing')")
            for name, page in PAGES.items():
                for when in ("first", "again"):
                    times[name, when].append(seconds_to_open(browser, url, *page))
            if start == 0:
                measure_streaming(browser, url)
    for (name, when), samples in times.items():
        seconds, cpu = zip(*samples, strict=True)
        figures = f"median {median(seconds):.2f} s, worst {max(seconds):.2f} s"
        print(f"{name}, {when}: {figures}, CPU {median(cpu):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(store_both(folder))
        with sync_playwright() as playwright:
            path = os.environ.get("TEST_CHROMIUM") or shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
            print(f"{machine()}, Chromium {browser.version}", flush=True)
            measure(folder, browser)
