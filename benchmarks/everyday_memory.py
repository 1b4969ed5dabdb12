"""Memory on a hundred everyday cases, through `cortex serve` and its routes.

uv run python -m benchmarks.everyday_memory

Thirty more are held out: the weights are chosen on the hundred, and only checked on these.

All cases are model-labelled. Each is asked among ten of the person's other memories, and again
among all of them, which are about fifty. The language model is a stand-in that answers from the
labels. Its row shows only that the old fact is put to the model, and that the answer is used.
"""

import json
import random
import tempfile
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from statistics import mean
from uuid import uuid4

import httpx
from ruamel.yaml import YAML

from benchmarks.harness import server

CASES = YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))
HELD_OUT = YAML(typ="safe").load(Path(__file__).with_name("everyday_memory_held_out.yaml"))
SETS = {"Cases": CASES["people"], "Held-out cases": HELD_OUT["people"]}
OLD_FACTS = {
    new: old
    for person in CASES["people"] + HELD_OUT["people"]
    for old, new, *_ in person["changed"]
}
START, DAY, OTHERS = 1_735_689_600, 86_400, 10


class LabelledModel(BaseHTTPRequestHandler):
    """It stands in for a language model that is always right about what it is shown."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        new, _, *lines = body["messages"][-1]["content"].splitlines()
        old = OLD_FACTS.get(new.removeprefix("New: "))
        numbers = [n for n, line in enumerate(lines, 1) if line == f"{n}. {old}"]
        choice = {"index": 0, "finish_reason": "stop"}
        message = {"role": "assistant", "content": json.dumps(numbers)}
        if body.get("stream"):
            kind = "text/event-stream"
            chunk = json.dumps({"choices": [choice | {"delta": message}]})
            answer = f"data: {chunk}\n\ndata: [DONE]\n\n"
        else:
            kind = "application/json"
            answer = json.dumps({"choices": [choice | {"message": message}]})
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(model_url, memory):
    with tempfile.TemporaryDirectory() as folder:
        models = {"labels": {"type": "OPENAI-CHAT", "url": model_url}}
        config = Path(folder, "config.json")
        config.write_text(json.dumps({"models": models, "memory": memory, "data_dir": folder}))
        with (
            server("-m", "cortex", "serve", "--config", config) as (_, url),
            httpx.Client(base_url=f"{url}/api/tools", timeout=600) as http,
        ):
            yield http


def days_of(person, dice):
    """When each fact was said. A change comes two to nine months after its old fact."""
    facts = [fact for fact, _ in person["other_words"] + person["other_language"]]
    days = {text: dice.uniform(0, 300) for text in CASES["small_talk"] + facts}
    for old, new, *_ in person["changed"]:
        days[old] = dice.uniform(0, 90)
        days[new] = dice.uniform(150, 270)
    return days


def questions_of(person):
    """Each with its kind, its answer, the facts that it needs, and the fact that it excludes."""
    for old, new, question, about_the_past in person["changed"]:
        yield "A fact changed", question, new, [old, new], None
        yield "Asked about the past", about_the_past, old, [old, new], None
        yield "The fact has not changed", question, old, [old], new
    for fact, question in person["other_words"]:
        yield "Asked in other words", question, fact, [fact], None
    for fact, question in person["other_language"]:
        yield "In another language", question, fact, [fact], None


def measure(http, people, is_crowded):
    """Each case among all of a person's other memories, or else among ten of them."""
    dice = random.Random(1)
    places = defaultdict(list)
    namespaces = {}

    def call(tool, **arguments):
        return http.post(f"/{tool}", json=arguments).raise_for_status().json()

    def namespace_with(texts, days):
        in_order = tuple(sorted(texts, key=days.get))
        if in_order not in namespaces:
            name = namespaces[in_order] = uuid4().hex
            for text in in_order:
                call("observe", text=text, observed_at=START + days[text] * DAY, namespace=name)
        return namespaces[in_order]

    for person in people:
        days = days_of(person, dice)
        for kind, question, answer, needed, excluded in questions_of(person):
            others = [text for text in days if text not in (*needed, excluded)]
            if not is_crowded:
                others = dice.sample(others, OTHERS)
            elif excluded:  # One namespace then serves all of these cases.
                others = [text for text in others if text not in OLD_FACTS]
            results = call("query", text=question, namespace=namespace_with(needed + others, days))
            found = [hit["definition"] for hit in results["results"]]
            places[kind].append(found.index(answer) + 1 if answer in found else float("inf"))
    for kind, each in places.items():
        first, early = (10 * mean(place <= last for place in each) for last in (1, 3))
        print(f"  {kind:26} first {first:4.1f}, in the first three {early:4.1f} of ten")


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), LabelledModel) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}/v1/chat/completions"
        for title, memory in (("no model", {}), ("the labels as a model", {"model": "labels"})):
            with serving(url, memory) as http:
                for name, is_crowded in product(SETS, (False, True)):
                    print(f"{name} among {'all' if is_crowded else OTHERS} others, with {title}")
                    measure(http, SETS[name], is_crowded)
        model.shutdown()


if __name__ == "__main__":
    main()
