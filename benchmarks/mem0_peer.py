"""The mem0 half of `benchmarks.mem0_recall`. It runs on the Python that has mem0.

Reads conversations from standard input, and prints the turns that each question finds.
"""

import json
import sys
from pathlib import Path

from fastembed import SparseTextEmbedding
from mem0 import Memory
from spacy.lang.en.stop_words import STOP_WORDS

DIMENSIONS = 384


def open_memory(folder, url, embedder):
    access = {"api_key": "unused", "openai_base_url": f"{url}/v1"}
    store = {"path": str(folder / "qdrant"), "embedding_model_dims": DIMENSIONS}
    memory = Memory.from_config(
        {
            "llm": {"provider": "openai", "config": access},
            "embedder": {"provider": "openai", "config": access | {"model": embedder}},
            "vector_store": {"provider": "qdrant", "config": store},
        }
    )
    # Its BM25 downloads a list of stop words, and is silently off if it cannot.
    (folder / "english.txt").write_text("\n".join(STOP_WORDS))
    bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder))
    memory.vector_store._bm25_encoder = bm25
    return memory


def search_all(memory, user, turns, questions):
    for turn, text in turns:
        memory.add(text, user_id=user, metadata={"turn": turn}, infer=False)
    mine = {"user_id": user}
    assert memory.vector_store.keyword_search(turns[0][1], filters=mine)
    for question in questions:
        found = memory.search(question, top_k=10, filters=mine)["results"]
        yield [each["metadata"]["turn"] for each in found]


if __name__ == "__main__":
    folder, url, embedder = sys.argv[1:]
    memory = open_memory(Path(folder), url, embedder)
    for number, conversation in enumerate(json.load(sys.stdin)):
        for turns in search_all(memory, f"talk-{number}", **conversation):
            print(json.dumps(turns))
    memory.vector_store.client.close()
