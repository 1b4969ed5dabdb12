"""What a call meant when it was approved, so that a later deployment cannot make it mean more.

A tool's code and its own description may change. What it is, and what the approved arguments say,
may not. Of those, only digests are kept.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any

import orjson

from shared.core.validation import FieldPath, dotted
from shared.llm.codecs.json_schema import referred_to
from shared.llm.conversation import Json
from shared.tools.tool import Tool

TARGET = "target"
FIXED = "fixed"
MAX_DEFAULTS = 100
"""Limit: Default values that an approval shows. The rest are left out."""
CHANGES = {
    TARGET: "its name now stands for another tool",
    FIXED: "its fixed arguments have changed",
}


def terms_of(tool: Tool, arguments: Json) -> dict[str, str]:
    """By argument: the description of one that is given, and the default of one that is not."""
    is_clients = isinstance(tool.call, str)
    terms = {
        TARGET: _digest([tool.source, tool.name_in_source, tool.pathway, is_clients]),
        FIXED: _digest(tool.fixed_arguments),
    }
    for keyword, path, schemas in _declared(tool.spec.parameters, arguments):
        said = {_digest(schema.get(keyword)) for schema in schemas}
        terms[f"{keyword} {path}"] = _digest(sorted(said))
    return terms


def change_in(approved: dict[str, str], tool: Tool, arguments: Json) -> str | None:
    """In words for the model and the user. An optional argument may be added or removed."""
    now = terms_of(tool, arguments)
    for term, digest in approved.items():
        keyword, _, path = term.partition(" ")
        if term not in now and keyword == "description":
            return f"it no longer takes '{path}'"
        if now.get(term, digest) != digest:
            return CHANGES.get(term, f"the {keyword} of '{path}' has changed")
    return None


def defaults_in(root: Json, arguments: Json) -> Json:
    """By path: what the tool's schema gives the fields that the call leaves out."""
    return dict(islice(_defaults(root, root, arguments, ()), MAX_DEFAULTS))


def _defaults(root: Json, schema: Any, value: Any, path: FieldPath) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        return
    keyword = "properties" if isinstance(value, dict) else "items"
    forms = [form[keyword] for form in _with_alternatives(root, [schema]) if keyword in form]
    # Of several forms, only the tool knows which it will take.
    if len(forms) != 1 or not isinstance(forms[0], dict):
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _defaults(root, forms[0], item, (*path, index))
        return
    for name, inner in forms[0].items():
        if name in value:
            yield from _defaults(root, inner, value[name], (*path, name))
        elif isinstance(inner, dict) and inner.get("default") is not None:
            yield dotted((*path, name)), inner["default"]


def _declared(root: Json, arguments: Json) -> Iterator[tuple[str, str, list[Json]]]:
    """Each argument, and each field within one: the keyword that counts, its path and schemas."""
    waiting: list[tuple[str, list[Any], list[Any]]] = [("", [root], [arguments])]
    while waiting:
        prefix, schemas, values = waiting.pop()
        parts = _with_alternatives(root, schemas)
        if items := [item for value in values if isinstance(value, list) for item in value]:
            waiting.append((prefix, [part.get("items") for part in parts], items))
        objects = [value for value in values if isinstance(value, dict)]
        if not objects:
            continue
        for name, declared in _properties(parts).items():
            given = [each[name] for each in objects if name in each]
            if len(given) < len(objects):
                yield "default", prefix + name, declared
            if given:
                yield "description", prefix + name, declared
                waiting.append((f"{prefix}{name}.", declared, given))


def _with_alternatives(root: Json, schemas: Iterable[Any]) -> list[Json]:
    """With all that they refer to or are made of, each once."""
    found: dict[int, Json] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict) or id(schema) in found:
            continue
        found[id(schema)] = schema
        if isinstance(schema.get("$ref"), str):
            waiting.append(referred_to(root, schema["$ref"]))
        for keyword in ("anyOf", "oneOf", "allOf"):
            if isinstance(schema.get(keyword), list):
                waiting += schema[keyword]
    return list(found.values())


def _properties(schemas: list[Json]) -> dict[str, list[Json]]:
    found = defaultdict(list)
    for schema in schemas:
        if isinstance(schema.get("properties"), dict):
            for name, inner in schema["properties"].items():
                found[str(name)].append(inner if isinstance(inner, dict) else {})
    return found


def _digest(value: object) -> str:
    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    return sha256(orjson.dumps(value, default=str, option=options)).hexdigest()[:12]
