"""Check a request against the types in a provider's own SDK, which follow its published schema."""

from functools import cache

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import TypeAdapter


class Rejected(Exception):
    """The real provider would answer 400."""


@cache
def _validator(shape):
    schema = TypeAdapter(shape).json_schema()
    for node in (schema, *schema.get("$defs", {}).values()):
        if "properties" in node:
            node.setdefault("additionalProperties", False)
    return Draft202012Validator(schema)


def check(shape, body):
    if error := best_match(_validator(shape).iter_errors(body)):
        raise Rejected(f"{error.json_path}: {error.message[:300]}")


def require(condition, message):
    if not condition:
        raise Rejected(message)
