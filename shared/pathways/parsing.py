"""A model's text as a list, as records or as JSON."""

import re
from contextlib import suppress
from typing import Any

import orjson

from shared.llm.conversation import Json
from shared.pathways.templates import as_json, as_text

NUMBERED = re.compile(r"\s*(?:\[\d+\]|\d+[.):-](?!\d))\s*(.*)")
BULLETED = re.compile(r"\s*[-*•]\s+(.*)")
FENCED = re.compile(r"```[\w-]*[ \t]*\n?(.*?)(?:```|\Z)", re.DOTALL)
COMMA = re.compile(r"(?<!\d),|,(?!\d)|[،，、]")  # noqa: RUF001
BETWEEN_FIELDS = re.compile(r":\s+|\s+[-–—|]\s+")  # noqa: RUF001


def as_list(text: str, commas: bool = True) -> list[str]:
    lines = text.strip().splitlines()
    for marker in (NUMBERED, BULLETED):
        items: list[str] = []
        for line in lines:
            if found := marker.match(line):
                items.append(found[1].strip())
            elif items and line[:1].isspace() and line.strip():
                items[-1] += f"\n{line.strip()}"  # An indented line goes on with its item.
        if any(items):
            return [item for item in items if item]
    if isinstance(listed := _valid_json(_unfenced(text)), list):
        return [as_text(item) for item in listed]
    if len(lines) == 1 and commas:
        return [item.strip() for item in COMMA.split(lines[0]) if item.strip()]
    return [text.strip()] if lines else []


def as_records(text: str, fields: list[str]) -> list[Json] | None:
    """None unless it is plain which part of each item is which field."""
    if not text.strip():
        return []
    listed = _valid_json(_unfenced(text))
    if isinstance(listed, dict) and len(listed) == 1:
        (listed,) = listed.values()
    if isinstance(listed, list) and all(isinstance(item, dict) for item in listed):
        named = [{key.lower(): value for key, value in item.items()} for item in listed]
        records = [{field: as_text(item.get(field.lower())) for field in fields} for item in named]
        return records if all(any(record.values()) for record in records) else None
    if not any(NUMBERED.match(line) for line in text.splitlines()):
        return None
    rows = [BETWEEN_FIELDS.split(item.replace("**", "")) for item in as_list(text)]
    names = {field.lower() for field in fields}
    if any(len(row) != len(fields) or row[0].lower() in names for row in rows):
        return None
    return [dict(zip(fields, map(str.strip, row), strict=True)) for row in rows]


def as_json_text(text: str) -> str | None:
    """Valid JSON as it was written, or else mended, or else None."""
    for candidate in (text.strip(), _unfenced(text)):
        if _valid_json(candidate) is not None:
            return candidate
    from json_repair import repair_json

    with suppress(RecursionError, ValueError):
        mended = repair_json(_unfenced(text), return_objects=True)
        if mended and isinstance(mended, dict | list):
            return as_json(mended)
    return None


def _unfenced(text: str) -> str:
    return "\n".join(FENCED.findall(text) or [text]).strip()


def _valid_json(text: str) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return None
