"""mem0's recall on LoCoMo, by the method of `benchmarks.memory recall`.

uv run python -m benchmarks.mem0_recall LOCOMO.json PYTHON

PYTHON has `mem0ai[nlp]`, `fastembed` and spaCy's `en_core_web_sm`, whose pins conflict with ours.
mem0 stores each turn as it is (`infer=False`), so neither side uses a language model. It gets its
vectors from Cortex's built-in embedder, and searches by meaning and by BM25, on local Qdrant with
spaCy's stop words. As mem0 is usually run, a model extracts facts first, which is not measured.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.harness import server
from benchmarks.memory import questions_of, turns_of
from shared.config.models import BUILT_IN_EMBEDDER

PEER = Path(__file__).with_name("mem0_peer.py")


def found_by_mem0(python, samples):
    conversations = [
        {
            "turns": [(turn, text) for turn, text, _ in turns_of(sample)],
            "questions": [qa["question"] for qa in questions_of(sample)],
        }
        for sample in samples
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        server("-m", "cortex", "serve", CORTEX_DATA_DIR=folder, CORTEX_LOCAL_MODEL="./no") as up,
    ):
        command = [python, "-I", PEER, folder, up[1], BUILT_IN_EMBEDDER]
        env = os.environ | {"MEM0_TELEMETRY": "False", "MEM0_DIR": folder}
        printed = subprocess.check_output(
            command, input=json.dumps(conversations), text=True, env=env
        )
    return [json.loads(line) for line in printed.splitlines()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("python")
    given = parser.parse_args()
    samples = json.loads(given.locomo.read_bytes())
    questions = [qa for sample in samples for qa in questions_of(sample)]
    answers = zip(questions, found_by_mem0(given.python, samples), strict=True)
    shares = [mean(turn in found for turn in qa["evidence"]) for qa, found in answers]
    print(f"Evidence recall@10 over {len(shares)} questions: {mean(shares):.3f}")
