"""Regular expressions that others wrote. Python's own `re` could backtrack on them for ever."""

from functools import lru_cache
from typing import Any

SECONDS = 0.05
"""Limit: Seconds of CPU to match one `pattern` of a schema, and 0.1 more for each million
characters. The value is then refused.
"""
SECONDS_A_CHARACTER = 1e-7  # A sound pattern reads a long text several times as fast.


def is_found(pattern: str, text: str) -> bool:
    """Raises `TimeoutError`."""
    return bool(_compiled(pattern).search(text, **_limits(text)))


def is_whole_match(pattern: str, text: str) -> bool:
    """False if it takes too long to tell."""
    try:
        return bool(_compiled(pattern).fullmatch(text, **_limits(text)))
    except TimeoutError:
        return False


def replace_all(pattern: str, replacement: str, text: str) -> str:
    """Raises `TimeoutError`."""
    return str(_compiled(pattern).sub(replacement, text, **_limits(text)))


def _limits(text: str) -> dict[str, Any]:
    # The library counts the whole process's CPU time, so other threads must wait meanwhile.
    return {"timeout": SECONDS + len(text) * SECONDS_A_CHARACTER, "concurrent": False}


@lru_cache(512)
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)
