"""JSON from a caller, within limits. A few bytes of JSON can stand for many of memory."""

from typing import Any

import orjson

from shared.core.errors import InvalidRequest, TooLarge
from shared.core.fairness import computing

MAX_NESTING = 100
"""Limit: Levels of nesting in a request's JSON. More get a 400."""
MAX_VALUES = 500_000  # OpenAI embeds 300,000 tokens at once, which may come as numbers.
"""Limit: Values in a request's JSON. More get a 413."""
MAX_CONTAINERS = 100_000
"""Limit: Objects and lists in a request's JSON. More get a 413."""
MAX_FIELDS = 10_000
"""Limit: Fields of one object in a request's JSON. More get a 413."""
CONTAINERS = (dict, list)
LARGE_JSON = 256 * 1024  # Bytes. Less is read and checked within milliseconds.


async def read_message(given: str | bytes, name: str) -> Any:
    """As `read_json`, but a large one is read off the event loop."""
    if len(given) > LARGE_JSON:
        return await computing.run(read_json, given, name)
    return read_json(given, name)


def read_json(given: str | bytes, name: str) -> Any:
    """Raises `orjson.JSONDecodeError`, or a refusal that begins with `name`."""
    raw = given.encode(errors="surrogatepass") if isinstance(given, str) else given
    if len(raw) > MAX_CONTAINERS:
        _check_counts(raw, name)
    value = orjson.loads(raw)
    if len(raw) > MAX_FIELDS or raw.count(b"{") + raw.count(b"[") > MAX_NESTING:
        _check_levels(value, name)
    return value


def _check_counts(raw: bytes, name: str) -> None:
    """Before anything is built. The first count is quick, and takes in what is inside strings."""
    if not _excess(raw):
        return
    unescaped = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    excess = _excess(_outside_strings(unescaped))
    if excess:
        raise TooLarge(f"{name}: has more than {excess}, which is the limit")


def _outside_strings(unescaped: bytes) -> bytes:
    kept = []
    is_inside = False
    step = 2**16  # So that the pieces of only so many bytes exist at once.
    for start in range(0, len(unescaped), step):
        pieces = unescaped[start : start + step].split(b'"')
        kept.append(b"".join(pieces[1::2] if is_inside else pieces[::2]))
        if len(pieces) % 2 == 0:
            is_inside = not is_inside
    return b"".join(kept)


def _excess(raw: bytes) -> str | None:
    containers = raw.count(b"{") + raw.count(b"[")
    if containers > MAX_CONTAINERS:
        return f"{MAX_CONTAINERS} objects and lists"
    if containers + raw.count(b",") > MAX_VALUES:
        return f"{MAX_VALUES} values"
    return None


def _check_levels(value: Any, name: str) -> None:
    level = [value] if type(value) in CONTAINERS else []
    for _ in range(MAX_NESTING):
        children: list[Any] = []
        for node in level:
            if type(node) is list:
                children += node
            elif len(node) <= MAX_FIELDS:
                children += node.values()
            else:
                problem = f"has an object of more than {MAX_FIELDS} fields, which is the limit"
                raise TooLarge(f"{name}: {problem}")
        level = [child for child in children if type(child) in CONTAINERS]
        if not level:
            return
    raise InvalidRequest(f"{name}: is nested more than {MAX_NESTING} levels deep")
