"""Check outside data against a type, and name the field that is wrong."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from shared.core.errors import InvalidRequest

T = TypeVar("T")
FieldPath = tuple[str | int, ...]
# For the shapes of routes' bodies, which FastAPI checks.
STRICT = ConfigDict(strict=True)
CLOSED = ConfigDict(strict=True, extra="forbid")
COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")


def validate(shape: TypeAdapter[T], data: Any, at: FieldPath = ()) -> T:
    """Strict: a string where a number belongs is the caller's mistake, and is reported."""
    try:
        valid: T = failing_fast(shape).validate_python(data, strict=True)
    except ValidationError as error:
        raise invalid_request(error.errors(), data, at) from None
    return valid


@lru_cache(512)
def failing_fast(shape: TypeAdapter[Any]) -> SchemaValidator:
    """Stops at a collection's first wrong item. Pydantic would describe each of a million."""
    shape.rebuild()  # In case its building was deferred.
    # Otherwise a model within it would keep the validator that its class has.
    return SchemaValidator(_with_fail_fast(shape.core_schema), _use_prebuilt=False)


def _with_fail_fast(node: Any) -> Any:
    if type(node) in (list, tuple):
        return type(node)(map(_with_fail_fast, node))
    if type(node) is not dict:
        return node
    copy = {key: _with_fail_fast(value) for key, value in node.items()}
    if node.get("type") == "default" and "default" in node:
        copy["default"] = node["default"]  # It is data, whatever it looks like.
    if node.get("type") in COLLECTIONS:
        copy["fail_fast"] = True
    return copy


def invalid_request(
    problems: Iterable[Mapping[str, Any]], data: Any, at: FieldPath = ()
) -> InvalidRequest:
    """From pydantic's list of what is wrong with `data`."""
    found = [(path_in(data, p["loc"], p["type"] == "missing"), p["msg"]) for p in problems]
    # A union reports once per member; the member that got furthest is the one meant.
    deepest = max((path for path, _ in found), key=len)
    messages = dict.fromkeys(plain(message) for path, message in found if path == deepest)
    field = dotted((*at, *deepest))
    message = " or ".join(messages).replace(" or should be ", " or ")
    return InvalidRequest(f"{field or 'body'}: {message}", field=field or None)


def path_in(data: Any, location: Sequence[str | int], missing: bool) -> FieldPath:
    """Pydantic's location, without the names of union members that it mixes in."""
    path = []
    for position, step in enumerate(location, 1):
        in_list = isinstance(data, list) and isinstance(step, int)
        if in_list or (isinstance(data, dict) and step in data):
            data = data[step]
            path.append(step)
        elif missing and position == len(location):
            path.append(step)
    return tuple(path)


def plain(message: str) -> str:
    """Pydantic's message, in JSON's words."""
    message = message.removeprefix("Value error, ").removeprefix("Input ")
    message = message.partition(" or instance of ")[0].replace("valid dictionary", "valid object")
    known = {"Field required": "is required", "Extra inputs are not permitted": "is not a field"}
    return known.get(message, message)


def dotted(path: FieldPath) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).removeprefix(".")


def nearest(name: str, known: Iterable[str]) -> str | None:
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name[:100].lower(), by_lower, n=1, cutoff=0.7)
    return by_lower[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    match = nearest(name, known)
    return f" Did you mean '{match}'?" if match else ""


def read_names(text: str, known: Sequence[str], field: str) -> list[str]:
    """A query's names, which have commas between them."""
    names = [name.strip() for name in text.split(",") if name]
    if unknown := set(names) - set(known):
        name = min(unknown)
        fix = did_you_mean(name, known) or f" Choose from {', '.join(known)}."
        raise InvalidRequest(f"{field}: does not take '{name[:50]}'.{fix}", field=field)
    return names
