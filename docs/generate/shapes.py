"""The fields of a model, a dataclass or a TypedDict, and types in words."""

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from docs.generate import docstrings

WORDS = {str: "text", bool: "boolean", int: "integer", float: "number", Path: "path"}
WORDS |= {date: "date", datetime: "time", bytes: "bytes", dict: "mapping", list: "list"}


@dataclass
class Field:
    name: str
    kind: Any
    is_required: bool
    default: Any
    meaning: str


def is_shape(kind: Any) -> bool:
    if not isinstance(kind, type) or not docstrings.is_ours(kind):
        return False
    return is_typeddict(kind) or dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel)


def fields_of(shape: Any) -> list[Field]:
    if is_typeddict(shape):
        hints = get_type_hints(shape)
        found = [(name, hints[name], name in shape.__required_keys__, None) for name in hints]
    elif dataclasses.is_dataclass(shape):
        found = [_of_dataclass(field) for field in dataclasses.fields(shape)]
    else:
        found = [_of_model(name, field) for name, field in shape.model_fields.items()]
    meanings = docstrings.of_fields(shape)
    return [Field(*each, meanings.get(each[0], "")) for each in found if each[0][0] != "_"]


def _of_dataclass(field: dataclasses.Field[Any]) -> tuple[str, Any, bool, Any]:
    if field.default is not dataclasses.MISSING:
        return field.name, field.type, False, field.default
    return field.name, field.type, field.default_factory is dataclasses.MISSING, None


def _of_model(name: str, field: Any) -> tuple[str, Any, bool, Any]:
    if field.is_required():
        return name, field.annotation, True, None
    return name, field.annotation, False, field.get_default(call_default_factory=True)


def default_of(field: Field) -> str:
    if field.is_required:
        return "required"
    if field.default in (None, "", [], {}, ()):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def in_words(kind: Any, name_shape: Callable[[Any], str] = lambda _: "mapping") -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if is_shape(kind):
        return name_shape(kind)
    if origin in (Annotated, Required, NotRequired):
        return in_words(parts[0], name_shape)
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value).strip(chr(34))}`" for value in parts)
    if origin in (Union, UnionType):
        choices = (in_words(part, name_shape) for part in parts if part is not NoneType)
        return " or ".join(dict.fromkeys(choices))
    if origin in (list, tuple, set, frozenset, Sequence):
        return f"list of {in_words(parts[0], name_shape)}".removesuffix(" of any")
    if origin in (dict, Mapping):
        return f"mapping to {in_words(parts[1], name_shape)}".removesuffix(" to any")
    return "function" if origin is Callable else WORDS.get(kind, "any")
