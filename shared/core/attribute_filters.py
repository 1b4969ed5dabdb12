"""Filters on a file's attributes, in the form that OpenAI's vector stores take."""

import operator
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from shared.core.errors import InvalidRequest

Filter = dict[str, Any]
Value = str | float | bool
Attributes = Mapping[str, Value]
Test = Callable[[Attributes], bool]

ORDERS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
TYPES = ("eq", "ne", *ORDERS, "in", "nin", "and", "or")
MAX_FILTERS = 100
"""Limit: Filters on a knowledge base's attributes, with those within others. More are refused."""
MAX_VALUES = 10_000
"""Limit: Values in the list of one `in` or `nin` filter. More are refused."""


def compiled(given: object, field: str = "filters") -> Test:
    """Raises `InvalidRequest`. A file that lacks the key passes only `ne` and `nin`."""
    numbers = count(1)

    def read(node: object, at: str) -> Test:
        if next(numbers) > MAX_FILTERS:
            raise _wrong(field, f"should be at most {MAX_FILTERS} filters in all")
        if not isinstance(node, dict):
            raise _wrong(at, "should be an object")
        kind = node.get("type")
        if kind not in TYPES:
            raise _wrong(f"{at}.type", f"should be one of {', '.join(TYPES)}")
        if kind not in ("and", "or"):
            return _comparison(node, at)
        _check_fields(node, at, "filters")
        if not (isinstance(node["filters"], list) and node["filters"]):
            raise _wrong(f"{at}.filters", "should be a list of one filter or more")
        tests = [read(each, f"{at}.filters[{n}]") for n, each in enumerate(node["filters"])]
        combine = all if kind == "and" else any
        return lambda attributes: combine(test(attributes) for test in tests)

    return read(given, field)


def _comparison(node: Filter, at: str) -> Test:
    _check_fields(node, at, "key", "value")
    kind, key, value = node["type"], node["key"], node["value"]
    if not isinstance(key, str):
        raise _wrong(f"{at}.key", "should be text")
    if kind in ORDERS:
        if _sort_of(value) not in ("text", "number"):
            raise _wrong(f"{at}.value", f"should be text or a number, for `{kind}`")
        return _ordering(key, ORDERS[kind], value)
    if kind in ("in", "nin"):
        if not (isinstance(value, list) and len(value) <= MAX_VALUES):
            raise _wrong(f"{at}.value", f"should be a list of at most {MAX_VALUES}, for `{kind}`")
        values = value
    else:
        values = [value]
    if not all(map(_sort_of, values)):
        raise _wrong(f"{at}.value", "should be text, a number, true or false")
    wanted = {(_sort_of(each), each) for each in values}
    must_be_among = kind in ("eq", "in")

    def test(attributes: Attributes) -> bool:
        found = attributes.get(key)
        return ((_sort_of(found), found) in wanted) == must_be_among

    return test


def _ordering(key: str, compare: Callable[[Any, Any], bool], bound: Value) -> Test:
    def test(attributes: Attributes) -> bool:
        found = attributes.get(key)
        return _sort_of(found) == _sort_of(bound) and compare(found, bound)

    return test


def _sort_of(value: object) -> str | None:
    """Values of different sorts never match, although in Python true equals 1."""
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool):
        return "flag"
    return "number" if isinstance(value, int | float) else None


def _check_fields(node: Filter, at: str, *names: str) -> None:
    if unknown := node.keys() - {"type", *names}:
        raise _wrong(f"{at}.{min(map(str, unknown))[:50]}", "is not a field")
    if missing := [name for name in names if name not in node]:
        raise _wrong(f"{at}.{missing[0]}", "is required")


def _wrong(field: str, why: str) -> InvalidRequest:
    return InvalidRequest(f"{field}: {why}", field=field)
