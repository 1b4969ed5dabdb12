"""Check values against JSON Schemas that users wrote. The library is imported at first use."""

import json
from itertools import count
from typing import Any

from shared.validation import FieldPath

MAX_MESSAGE_LENGTH = 300
MAX_REFERENCES = 10_000
USE_PATTERNS = ("pattern", "patternProperties", "additionalProperties", "unevaluatedProperties")


def violation(
    schema: dict[str, Any], value: Any, is_trusted: bool = True
) -> tuple[FieldPath, str] | None:
    """Where the value breaks the schema, and how. What cannot be checked passes.

    A caller's schema could hold the process with a pattern, so its patterns are not tried.
    """
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    kind, references = validators.validator_for(schema, Draft202012Validator), count()

    def counted(follow: Any) -> Any:
        return lambda *step: follow(*step) if next(references) < MAX_REFERENCES else None

    own = {name: counted(kind.VALIDATORS[name]) for name in kind.VALIDATORS if name.startswith("$")}
    if not is_trusted and '"pattern' in json.dumps(schema):
        own |= dict.fromkeys(USE_PATTERNS, lambda *_: None)
    try:
        # With its own empty registry it never fetches a remote $ref.
        validator = validators.extend(kind, own)(schema, registry=Registry())  # type: ignore[no-untyped-call]
        error = exceptions.best_match(validator.iter_errors(value))
    except Exception:  # The schema is at fault, in any of many ways.
        return None
    if not error:
        return None
    message = error.message
    if len(message) > MAX_MESSAGE_LENGTH:  # It starts by quoting the value.
        message = f"{message[:50]}…{message[50 - MAX_MESSAGE_LENGTH :]}"
    return tuple(error.absolute_path), message


def flaw(schema: dict[str, Any]) -> str | None:
    """What is wrong with the schema itself."""
    from jsonschema import Draft202012Validator, exceptions, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except exceptions.SchemaError as error:
        return f"is not a valid JSON Schema: {error.message}"
    return None
