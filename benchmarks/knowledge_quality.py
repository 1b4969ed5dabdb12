"""How well a knowledge base finds, with defaults, through `cortex serve` and its routes.

uv run python -m benchmarks.knowledge_quality cranfield CRANFIELD.json
uv run python -m benchmarks.knowledge_quality xquad XQUAD.json

CRANFIELD.json is {documents: {id: text}, queries: [{text, relevant: [id]}]}. XQUAD.json has, by
language, a list of articles, each {paragraphs: [text], questions: [{text, paragraph: number}]}.

The manual's figures use Cranfield's 1,398 abstracts and 113 of its queries, whose relevance
Cleverdon and colleagues judged. Of XQuAD (Artetxe, Ruder and Yogatama, 2020), each paragraph of the
first 24 articles is a file, with 632 questions in each language.
"""

import argparse
import json
import tempfile
import time
from math import log2
from pathlib import Path
from statistics import mean

import httpx

from benchmarks.harness import server

MODELS = {"unused": {"type": "OPENAI-CHAT", "url": "http://127.0.0.1:9"}}


def post(http, path, **options):
    return http.post(path, **options).raise_for_status().json()


def base_of(http, documents):
    """Each is a file, named by its id."""
    uploads = ({"file": (f"{name}.txt", text)} for name, text in documents.items() if text.strip())
    ids = [post(http, "/files", files=upload)["id"] for upload in uploads]
    base = post(http, "/vector_stores", json={"file_ids": ids})
    while base["status"] == "in_progress":
        time.sleep(0.5)
        base = http.get(f"/vector_stores/{base['id']}").json()
    assert base["file_counts"]["completed"] == len(ids)
    return base["id"]


def found(http, base, query, count):
    """The first documents. A long one has several chunks, and counts at its best."""
    body = {"query": query, "max_num_results": 2 * count}
    results = post(http, f"/vector_stores/{base}/search", json=body)["data"]
    return list(dict.fromkeys(Path(result["filename"]).stem for result in results))[:count]


def cranfield(http, data):
    base = base_of(http, data["documents"])
    gains = [1 / log2(place + 2) for place in range(10)]
    scores = []
    for query in data["queries"]:
        ranked = zip(gains, found(http, base, query["text"], 10), strict=False)
        gained = sum(gain for gain, name in ranked if name in query["relevant"])
        scores.append(gained / sum(gains[: len(query["relevant"])]))
    print(f"Cranfield nDCG@10 over {len(scores)} queries: {mean(scores):.3f}")


def xquad(http, data):
    for language, articles in data.items():
        paragraphs = {
            f"{number}-{place}": text
            for number, article in enumerate(articles)
            for place, text in enumerate(article["paragraphs"])
        }
        base = base_of(http, paragraphs)
        for asked_in in data if language == "en" else [language]:
            hits = [
                f"{number}-{question['paragraph']}" in found(http, base, question["text"], 3)
                for number, article in enumerate(data[asked_in])
                for question in article["questions"]
            ]
            print(f"XQuAD hit@3, {len(hits)} {asked_in} questions on {language}: {mean(hits):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cranfield", "xquad"])
    parser.add_argument("data", type=Path)
    given = parser.parse_args()
    measure = cranfield if given.what == "cranfield" else xquad
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps({"models": MODELS, "data_dir": folder}))
        with (
            server("-m", "cortex", "serve", "--config", config) as (_, url),
            httpx.Client(base_url=f"{url}/v1", timeout=600) as client,
        ):
            measure(client, json.loads(given.data.read_bytes()))
