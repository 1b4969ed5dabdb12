"""Every setting."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from docs.generate import docstrings
from docs.generate.markdown import anchor, table
from docs.generate.shapes import Field, default_of, fields_of, in_words
from shared.config import Config
from shared.config.environment import VARIABLES

Place = tuple[str, ...]
HEAD = ("Key", "Type", "Default", "Variable", "Meaning")
INTRODUCTION = (
    "These are the keys of `cortex.yaml`. Each can be written in snake_case or camelCase. "
    "[Configuration](../operate/configuration.md) explains the file and its variables."
)


def page() -> Iterator[str]:
    yield from ("Settings", INTRODUCTION)
    sections = {field.name: field for field in fields_of(Config) if section_in(field.kind)}
    yield ", ".join(f"[`{name}`](#{anchor(name)})" for name in sorted(sections))
    yield "## Top level"
    plain = [field for field in fields_of(Config) if field.name not in sections]
    yield table(HEAD, [_row((field.name,), field) for field in plain])
    for name, field in sorted(sections.items()):
        section = section_in(field.kind)
        assert section
        yield from (f"## `{name}`", field.meaning, docstrings.of(section[0]))
        yield table(HEAD, [_row(*each) for each in settings(section[0], (name, *section[1]))])


def settings(model: type[BaseModel], at: Place = ()) -> Iterator[tuple[Place, Field]]:
    """A field that holds a section comes before that section's own."""
    for field in fields_of(model):
        yield (*at, field.name), field
        if inner := section_in(field.kind):
            yield from settings(inner[0], (*at, field.name, *inner[1]))


def key_of(place: Place) -> str:
    return ".".join(place).replace(".[]", "[]")


def section_in(kind: Any) -> tuple[type[BaseModel], Place] | None:
    """With what stands between its key and its own fields."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind, ()
    step = {list: ("[]",), dict: ("<name>",)}.get(get_origin(kind), ())
    found = next(filter(None, map(section_in, get_args(kind))), None)
    return found and (found[0], (*step, *found[1]))


def _row(place: Place, field: Field) -> tuple[str, ...]:
    key = key_of(place[1:] or place)
    path = tuple(step for step in place if step != "[]")  # Variables make a list of one.
    variables = ", ".join(f"`{name}`" for name, its in VARIABLES.items() if its == path)
    default = "" if section_in(field.kind) else default_of(field)
    return f"`{key}`", in_words(field.kind), default, variables, meaning(field)


def meaning(field: Field) -> str:
    section = section_in(field.kind)
    if section and not field.meaning:
        return docstrings.of(section[0])
    return field.meaning.removeprefix(docstrings.LIMIT)
