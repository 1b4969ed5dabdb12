"""Which tools best match some words, by BM25."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import log

import Stemmer

from shared.tools.tool import Tool

K1, B = 1.2, 0.75
NAME_WEIGHT = 3
# Words, the parts of camelCase, and single characters of scripts that use no spaces.
WORD = re.compile(r"[\u3040-\u9fff]|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z\u3040-\u9fff]+|\d+")
_stemmer = Stemmer.Stemmer("english")


def best_matches(query: str, tools: Sequence[Tool], count: int) -> list[Tool]:
    documents = [_terms(_described(tool)) for tool in tools]
    lengths = [document.total() for document in documents]
    usual = sum(lengths) / max(1, len(lengths)) or 1
    scores: defaultdict[int, float] = defaultdict(float)
    for term in _terms(query):
        holders = [index for index, document in enumerate(documents) if term in document]
        rarity = log(1 + (len(tools) - len(holders) + 0.5) / (len(holders) + 0.5))
        for index in holders:
            times, damping = documents[index][term], K1 * (1 - B + B * lengths[index] / usual)
            scores[index] += rarity * times * (K1 + 1) / (times + damping)
    return [tools[index] for index in sorted(scores, key=lambda index: -scores[index])[:count]]


def _described(tool: Tool) -> str:
    spec = tool.spec
    parameters = map(str, spec.parameters.get("properties") or ())
    return " ".join([*[spec.name] * NAME_WEIGHT, spec.description or "", *parameters])[:4000]


@lru_cache(8192)
def _terms(text: str) -> Counter[str]:
    return Counter(_stemmer.stemWords([word.lower() for word in WORD.findall(text)]))
