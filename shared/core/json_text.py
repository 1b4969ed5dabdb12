"""JSON in what a model wrote."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

SHORTEST_STRING = 100  # Ids and most addresses stay whole.
# Mending is slow, and slowest for brackets that are never closed.
MAX_MENDED_LENGTH = 500_000
MAX_UNCLOSED = 50
FLOAT_DIGITS = 17
LONG_NUMBER = re.compile(r"\d{19}")
FENCED = re.compile(r"```[\w-]*[ \t]*\n?(.*?)(?:```|\Z)", re.DOTALL)


def json_in(text: str) -> Any:
    return orjson.loads(as_json_text(text) or "null")


def as_json_text(text: str) -> str | None:
    """Valid JSON as it was written, or else mended, or else None."""
    for candidate in (text.strip(), unfenced(text)):
        if valid_json(candidate) is not None:
            return candidate
    inner = unfenced(text)
    braced = inner[inner.find("{") : inner.rfind("}") + 1]
    if not inner.startswith(("{", "[")):  # Prose with a bracket in it is not mended into JSON.
        return braced if valid_json(braced) else None
    unclosed = sum(map(inner.count, "[{")) - sum(map(inner.count, "]}"))
    if len(inner) > MAX_MENDED_LENGTH or unclosed > MAX_UNCLOSED:
        return None
    from json_repair import repair_json

    with suppress(RecursionError, ValueError):
        mended = repair_json(inner, return_objects=True)
        if mended and isinstance(mended, dict | list) and re.search(r"[\"':,]", inner):
            return orjson.dumps(mended).decode()
    return None


def shortened(text: str, most: int) -> str:
    """JSON keeps all its fields and items for as long as shorter strings will do."""

    def cut(value: Any, length: int) -> Any:
        if isinstance(value, dict):
            return {name: cut(item, length) for name, item in value.items()}
        if isinstance(value, list):
            return [cut(item, length) for item in value]
        return f"{value[:length]}…" if isinstance(value, str) and len(value) > length else value

    value = valid_json(text) if len(text) > most else None
    length = most
    while isinstance(value, dict | list) and len(text) > most and length > SHORTEST_STRING:
        length = length * 2 // 3
        try:
            text = orjson.dumps(cut(value, length)).decode()
        except (orjson.JSONEncodeError, RecursionError):
            break
    return text if len(text) <= most else f"{text[: most - 1]}…"


def unfenced(text: str) -> str:
    return "\n".join(FENCED.findall(text) or [text]).strip()


def is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def has_too_long_number(text: str) -> bool:
    """Whether reading this valid JSON rounds a whole number, as it does one of over 64 bits."""
    return bool(LONG_NUMBER.search(text)) and json.loads(text) != orjson.loads(text)


def has_too_long_fraction(text: str) -> bool:
    """Whether this valid JSON has a fraction with more digits than a float keeps."""
    fractions: list[str] = []
    json.loads(text, parse_float=fractions.append)
    digits = (each.lower().partition("e")[0].replace(".", "").strip("-0") for each in fractions)
    return any(len(each) > FLOAT_DIGITS for each in digits)


def valid_json(text: str | bytes) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return None
