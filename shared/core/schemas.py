"""Check values against JSON Schemas that users wrote. The library is imported at first use.

The schema of a typed result is checked in full, whoever supplied it. That of a tool or a form which
a caller or a model supplied is not trusted, so its patterns are not tried. Beside
`patternProperties`, `unevaluatedProperties` is not checked, so a typed result cannot have both.
"""

import json
import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from itertools import islice
from typing import Any

import orjson

from shared.core.patterns import SECONDS_A_CHARACTER, is_found
from shared.core.string_formats import EXAMPLES, checker_of
from shared.core.validation import FieldPath

MAX_MESSAGE_LENGTH = 300
MAX_REFERENCES = 10_000
MAX_ERRORS = 100  # Of which the most telling is reported.
TRUSTED_SECONDS = 5
"""Limit: Seconds of CPU to check a value against the schema of a typed result, or of your own tool
or pathway. The value is then refused.
"""
UNTRUSTED_SECONDS = 0.05
"""Limit: Seconds of CPU to check a value against a tool's or a form's schema that a caller or a
model supplied. The value then passes unchecked.
"""
UNTIMED_KEYWORDS = 50  # A small check always ends, whatever pause the garbage collector makes.
SLOW_MATCH_SECONDS = 0.005
MAX_SLOW_MATCHES = 20  # Each may end just within its own limit.
MAX_SOUND_SCHEMAS = 10_000
MAX_OUTPUT_SCHEMA_BYTES = 200_000
"""Limit: Bytes of a typed result's schema. A larger one is refused."""
USE_PATTERNS = ("pattern", "patternProperties", "additionalProperties", "unevaluatedProperties")


@dataclass
class _SchemaCheck:
    deadline: float  # By the thread's CPU time, so that a busy machine changes no result.
    skipped: tuple[str, ...]
    keywords: int = 0
    references: int = 0
    slow_matches: int = 0


_current: ContextVar[_SchemaCheck] = ContextVar("schema_check")
_sound: set[bytes] = set()  # The hashes of schemas that have no flaw.


def violation(
    schema: dict[str, Any], value: Any, is_trusted: bool = True, formats: tuple[str, ...] = ()
) -> tuple[FieldPath, str] | None:
    """Where the value breaks the schema, and how. A faulty schema passes everything.

    A value that takes too long to check breaks a trusted schema. An untrusted one gets little time,
    its patterns are not tried, and in doubt the value passes.
    """
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    kind = validators.validator_for(schema, Draft202012Validator)
    seconds = TRUSTED_SECONDS if is_trusted else UNTRUSTED_SECONDS
    skipped = _skipped_keywords(schema, is_trusted)
    try:
        # With its own empty registry it never fetches a remote $ref.
        validator = _bounded(kind)(schema, registry=Registry(), format_checker=checker_of(formats))
        _current.set(_SchemaCheck(time.thread_time() + seconds, skipped))
        error = exceptions.best_match(islice(validator.iter_errors(value), MAX_ERRORS))
    except TimeoutError as slow:
        return ((), str(slow)[:MAX_MESSAGE_LENGTH]) if is_trusted else None
    except Exception:  # The schema is at fault, in any of many ways.
        return None
    if not error:
        return None
    message = error.message
    if error.validator == "format":
        message += f", such as {EXAMPLES[error.validator_value]}"
    if len(message) > MAX_MESSAGE_LENGTH:  # It starts by quoting the value.
        message = f"{message[:50]}…{message[50 - MAX_MESSAGE_LENGTH :]}"
    return tuple(error.absolute_path), message


def _skipped_keywords(schema: dict[str, Any], is_trusted: bool) -> tuple[str, ...]:
    written = json.dumps(schema, default=str)
    if not is_trusted and '"pattern' in written:
        return USE_PATTERNS
    # For this keyword the library would try those patterns itself, with no limit.
    return ("unevaluatedProperties",) if '"patternProperties"' in written else ()


@cache
def _bounded(kind: Any) -> Any:
    """A validator class that keeps to the current check's limits. Making one takes milliseconds."""
    from jsonschema import validators

    keywords = kind.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": partial(_additional, kind.VALIDATORS["additionalProperties"]),
        "uniqueItems": _unique_items,
    }
    limited = {name: partial(_within_limits, name, check) for name, check in keywords.items()}
    bounded = validators.extend(kind, limited)  # type: ignore[no-untyped-call]
    evolve = bounded.evolve

    def evolve_in_same_class(validator: Any, **changes: Any) -> Any:
        """For a part that names its `$schema`, the library would go back to its own class."""
        part = changes.get("schema", validator.schema)
        if isinstance(part, dict) and "$schema" in part:
            changes["schema"] = {key: value for key, value in part.items() if key != "$schema"}
        return evolve(validator, **changes)

    bounded.evolve = evolve_in_same_class
    return bounded


def _within_limits(keyword: str, check: Any, *step: Any) -> Any:
    current = _current.get()
    current.keywords += 1
    if current.keywords > UNTIMED_KEYWORDS and time.thread_time() > current.deadline:
        raise TimeoutError("takes too long to check against its schema")
    if keyword.startswith("$"):
        current.references += 1
        if current.references > MAX_REFERENCES:
            return None
    return None if keyword in current.skipped else check(*step)


def _matches(pattern: str, text: str) -> bool:
    current = _current.get()
    began = time.thread_time()
    try:
        if current.slow_matches > MAX_SLOW_MATCHES or began > current.deadline:
            raise TimeoutError
        found = is_found(pattern, text)
    except TimeoutError:
        raise TimeoutError(f"{text[:60]!r} could not be matched to {pattern!r} in time") from None
    if time.thread_time() - began > SLOW_MATCH_SECONDS + len(text) * SECONDS_A_CHARACTER:
        current.slow_matches += 1
    return found


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, parts: Any, value: Any, _: Any) -> Iterator[Exception]:
    for name in value if isinstance(value, dict) else ():
        for pattern, part in parts.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], part, path=name, schema_path=pattern)


def _additional(check: Any, validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    """The library's own check, with the names that match a pattern listed in place of it."""
    patterns = schema.get("patternProperties")
    if patterns and isinstance(value, dict):
        matched = {name: True for name in value if any(_matches(p, name) for p in patterns)}
        schema = {"properties": schema.get("properties", {}) | matched}
    return check(validator, allowed, value, schema)


def _unique_items(_: Any, is_wanted: bool, value: Any, __: Any) -> Iterator[Exception]:
    """The library compares every pair of objects."""
    from jsonschema import ValidationError

    if is_wanted and isinstance(value, list) and len(set(map(_frozen, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return type(value) is bool, value  # In JSON, true is not 1.


def flaw(schema: dict[str, Any]) -> str | None:
    """What is wrong with the schema itself. That is slow to find, and asked at each agent step."""
    from jsonschema import Draft202012Validator, exceptions, validators

    digest = sha256(repr(schema).encode()).digest()
    if digest in _sound:
        return None
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except exceptions.SchemaError as error:
        return f"is not a valid JSON Schema: {error.message}"
    if len(_sound) >= MAX_SOUND_SCHEMAS:
        _sound.clear()
    _sound.add(digest)
    return None


def output_flaw(schema: dict[str, Any]) -> str | None:
    """For a schema that results are held to. One that cannot be followed would pass them all."""
    try:
        written = orjson.dumps(schema)
        if len(written) > MAX_OUTPUT_SCHEMA_BYTES:
            return f"should have at most {MAX_OUTPUT_SCHEMA_BYTES} bytes"
        if _skipped_keywords(schema, is_trusted=True) and b'"unevaluatedProperties"' in written:
            return "has patternProperties, so write unevaluatedProperties as additionalProperties"
        return flaw(schema) or _broken_reference(schema) or _no_rules(schema)
    except orjson.JSONEncodeError as error:  # YAML's keys need not be text.
        return f"cannot be written as JSON: {error}"
    except RecursionError:
        return "is nested too deeply"


def _no_rules(schema: dict[str, Any]) -> str | None:
    """Such as `{name: string}`, which is a valid schema that any value fits."""
    from jsonschema import Draft202012Validator

    if not schema or schema.keys() & {*Draft202012Validator.VALIDATORS, "title", "description"}:
        return None
    return "should be a JSON Schema, such as {type: object, properties: {...}}"


def _broken_reference(schema: dict[str, Any]) -> str | None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, DRAFT202012)
    waiting = [(root, Registry().resolver_with_root(root))]
    while waiting:
        part, resolver = waiting.pop()
        reference = part.contents.get("$ref") if isinstance(part.contents, dict) else None
        try:
            if reference is not None:
                resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError):
            return f"has a $ref to '{str(reference)[:100]}', which is not within the schema"
        waiting += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
    return None
