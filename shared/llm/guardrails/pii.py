"""Finds personal data in a text, in linear time, and says where a stream of it can be cut.

A card needs a network's prefix, length and checksum, and an IBAN its country's. A phone number has
`+` or `00`, is North American, or is a spaced national one that begins with 0. Bare digits count
only after words such as "phone". Names, street addresses and values that are spelt out in words are
not found.
"""

import re
from collections.abc import Callable, Container
from typing import NamedTuple

from shared.config.guardrails import PiiKind
from shared.llm.guardrails.number_finders import (
    CONTEXT,
    Spans,
    cards,
    ibans,
    open_iban_start,
    phones,
)

# Scripts that are written without spaces are left out, or a match would take its whole sentence.
LETTER = "A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
LOCAL = rf"[{LETTER}_.+%'-]"
EMAIL = re.compile(rf"(?<!{LOCAL}){LOCAL}++@((?:[{LETTER}-]++\.)++[{LETTER}-]*+)")
DOMAIN = re.compile(rf"(?:[{LETTER}-]+\.)+[^\W\d_]{{2,}}")
FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")  # As in logo@2x.png.
MAX_DOMAIN = 255

KEY_FORMS = (
    r"(?:sk|pk|rk)[-_](?:live|test)[-_][A-Za-z0-9]{10,}+",
    r"(?:sk|xai|pplx|glpat|pypi|xox[abeprs]|xapp)-[\w-]{20,}+",
    r"(?:gh[pousr]|github_pat|hf|gsk|npm|whsec|r8|shpat|dop_v1|sk)_\w{20,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[\w-]{35}",
    r"ya29\.[\w-]{20,}+",
    r"SG\.[\w-]{16,}+\.[\w-]{16,}+",
    r"cxt?-[0-9a-f-]{64,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
)
KNOWN_KEY = re.compile(rf"(?<![\w-])(?:{'|'.join(KEY_FORMS)})", re.ASCII)
LONG_WORD = re.compile(r"(?<![\w+/.-])[\w+/-][\w+/.-]{19,}+={0,2}", re.ASCII)
KEY_WORD = re.compile(
    r"(?:(?:api|access|secret|account|subscription)[ _-]?key|(?:access|auth|api|refresh)[ _-]?token"
    r"|secret|bearer|authorization\W+basic|(?-i:[A-Z]_(?:KEY|TOKEN)))(?: is)?[\s\"'`*\\:=]+\Z",
    re.I,
)
PEM_START = "-----BEGIN "
# One that is cut off ends where its own alphabet does.
PRIVATE_KEY = re.compile(
    rf"{PEM_START}[A-Z ]{{0,20}}PRIVATE KEY-----[A-Za-z0-9+/=\s]*+"
    r"(?:-----END [A-Z ]{11,31}-----)?"
)
# UUIDs and hashes, whose digits can pass for a number.
HEX = "[0-9a-fA-F]"
IDENTIFIER = re.compile(
    rf"(?<![0-9A-Za-z])(?:{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}|{HEX}{{32,}}+)(?![0-9A-Za-z])"
)
ANY_DIGIT = re.compile("[0-9]")

# Read backwards from a text's end: words, and the gaps after digits, which a value may go on from.
OPEN_END = re.compile(rf"(?:[{LETTER}_.+%'@/=(\\-]++|[\s()./_,\u00b7-]{{1,5}}(?=[0-9+]))*+")
OPEN_PEM = re.compile(
    rf"{PEM_START}[A-Z ]{{0,31}}+(?:-----[A-Za-z0-9+/=\s]*+(?:-----END [A-Z ]*+)?)?\Z"
)


class FoundValue(NamedTuple):
    start: int
    end: int
    kind: PiiKind


def emails(text: str, start: int) -> Spans:
    if "@" not in text:
        return
    for found in EMAIL.finditer(text, start):
        domain = DOMAIN.match(found[1][:MAX_DOMAIN])
        begin = found.end() - len(found[0].lstrip("'.-_"))
        if domain and text[begin] != "@" and not domain[0].lower().endswith(FILE_ENDINGS):
            yield begin, found.start(1) + domain.end()


def api_keys(text: str, start: int) -> Spans:
    yield from (found.span() for found in PRIVATE_KEY.finditer(text, start))
    for found in KNOWN_KEY.finditer(text, start):
        if _looks_random(found[0]):
            yield found.span()
    for found in LONG_WORD.finditer(text, start):
        is_named = KEY_WORD.search(text, max(0, found.start() - CONTEXT), found.start())
        if is_named and ANY_DIGIT.search(found[0]):
            yield found.start(), found.start() + len(found[0].rstrip("."))


def _looks_random(key: str) -> bool:
    """Unlike a name such as sk-learn-model-selection-guide."""
    return bool(ANY_DIGIT.search(key)) or not key.islower() or key.count("-") + key.count("_") < 3


# Where two overlap, the first names the whole.
FINDERS: dict[PiiKind, Callable[[str, int], Spans]] = {
    "api_key": api_keys,
    "email": emails,
    "iban": ibans,
    "card": cards,
    "phone": phones,
}


def find(text: str, kinds: Container[PiiKind], start: int = 0) -> list[FoundValue]:
    """In order, and with none that overlap. The text before `start` is only context."""
    numbers = IDENTIFIER.sub(lambda found: "x" * len(found[0]), text)
    found = [
        FoundValue(*span, kind)
        for kind, finder in FINDERS.items()
        if kind in kinds
        for span in finder(numbers if kind in ("card", "phone") else text, start)
    ]
    merged: list[FoundValue] = []
    for each in sorted(found, key=lambda each: each.start):
        if merged and each.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(each.end, merged[-1].end))
        else:
            merged.append(each)
    return merged


def settled_length(text: str) -> int:
    """How much of a text is sure to be read the same, whatever follows it."""
    backwards = text[::-1]
    end = len(text)
    while True:
        word = OPEN_END.match(backwards, len(text) - end)
        assert word
        place = _before_open_value(text, end - len(word[0]))
        if place == end:
            return end
        end = place


def _before_open_value(text: str, end: int) -> int:
    """IBANs and private keys have letters after their spaces."""
    key = text.rfind(PEM_START, 0, end)
    if key >= 0 and OPEN_PEM.match(text, key, end):
        return key
    return open_iban_start(text, end)
