"""Check values against JSON Schemas that users wrote. The library is imported at first use."""

from typing import Any

from shared.validation import FieldPath

MAX_MESSAGE_LENGTH = 300


def violation(schema: dict[str, Any], value: Any) -> tuple[FieldPath, str] | None:
    """Where the value breaks the schema, and how."""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    kind = validators.validator_for(schema, Draft202012Validator)
    # With its own empty registry it never fetches a remote $ref.
    error = exceptions.best_match(kind(schema, registry=Registry()).iter_errors(value))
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
