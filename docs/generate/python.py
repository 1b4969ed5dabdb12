"""The public names of `cortex` and `cortex.testing`."""

import inspect
import re
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import Any, Unpack, get_args, get_origin

import cortex
from cortex import testing
from cortex.streaming import status_events
from docs.generate import docstrings
from docs.generate.markdown import anchor, table
from docs.generate.shapes import fields_of, is_shape

# The settings have a page of their own.
SETTINGS = "Its fields are [the settings](settings.md)."
WIDTH = 100
# Cortex itself calls these, and a reader would only be misled by them.
INTERNAL = {
    "CortexError": {"add_sentence"},
    "InMemoryStore": {"connect"},
    "Pathway": set(vars(cortex.Pathway)),
    "PathwayRun": {"__init__"},
    "Prompt": {"templates", "render"},
    "RemoteAgent": {"__init__"},
    "Run": {"__init__"},
    "RunStream": {"__init__"},
    "ScriptedModel": {"settings", "raise_failure"},
    "SessionResult": {"of"},
    "Source": {"with_texts"},
}


def page() -> Iterator[str]:
    yield "Python API"
    names = {name: getattr(cortex, name) for name in cortex.__all__}
    contract = {name: it for name, it in names.items() if _is_of_framework(name, it)}
    groups = {
        "`cortex`": {name: it for name, it in names.items() if name not in contract},
        "`cortex.testing`": {name: getattr(testing, name) for name in testing.__all__},
        "`CortexFramework` and its types, also in `cortex`": contract,
        "Its other events, in `cortex.streaming.status_events`": {
            name: getattr(status_events, name)
            for name in status_events.__all__
            if name not in names
        },
    }
    for title, group in groups.items():
        yield f"## {title}"
        yield ", ".join(f"[`{name}`](#{anchor(name)})" for name in group)
        for name, thing in group.items():
            yield f"### `{name}`"
            yield from _class(name, thing) if inspect.isclass(thing) else _function(name, thing)


def _is_of_framework(name: str, thing: Any) -> bool:
    """`CortexError` is the one name with that prefix which is not the framework's."""
    has_prefix = name.startswith("Cortex") and name != "CortexError"
    is_event = name in status_events.__all__
    return has_prefix or is_event or thing.__module__.startswith("cortex.compat")


def _class(name: str, kind: type) -> Iterator[str]:
    if kind is cortex.Config:
        yield SETTINGS
        return
    has_own_init = docstrings.is_ours(kind.__init__) and not is_shape(kind)
    is_made_by_hand = has_own_init and "__init__" not in INTERNAL.get(name, ())
    if is_made_by_hand:
        yield _code(_signature(name, kind.__init__).removesuffix(" -> None"))
    yield docstrings.of(kind)
    if is_made_by_hand and kind.__init__.__doc__:
        yield docstrings.of(kind.__init__)
    if is_made_by_hand:
        yield _keywords(kind.__init__)
    if issubclass(kind, Enum):
        yield ", ".join(f"`{member.name}`" for member in kind)
    yield table(("Attribute", "Type", "Meaning"), _attributes(kind))
    for method_name, method in _members(kind).items():
        if inspect.isfunction(method):
            yield f"#### `{name}.{method_name}`"
            yield from _function(method_name, method)


def _members(kind: type) -> dict[str, Any]:
    members: dict[str, Any] = {}
    internal: set[str] = set()
    for base in reversed(kind.__mro__):
        if docstrings.is_ours(base):
            members |= vars(base)
            internal.update(INTERNAL.get(base.__name__, ()))
    public = [name for name in members if not name.startswith("_") and name not in internal]
    return {name: getattr(members[name], "__func__", members[name]) for name in public}


def _attributes(kind: type) -> Iterator[tuple[str, str, str]]:
    if is_shape(kind):
        for field in fields_of(kind):
            yield f"`{field.name}`", f"`{_type(field.kind)}`", field.meaning
    else:
        for name, meaning in docstrings.of_fields(kind).items():
            yield f"`{name}`", "", meaning
    for name, member in _members(kind).items():
        if isinstance(member, property | cached_property):
            getter = member.fget if isinstance(member, property) else member.func
            returned = inspect.signature(getter).return_annotation
            yield f"`{name}`", f"`{_type(returned)}`", docstrings.of(getter)


def _function(name: str, function: Any) -> Iterator[str]:
    keyword = "async def" if inspect.iscoroutinefunction(function) else "def"
    yield _code(_signature(f"{keyword} {name}", function))
    yield docstrings.of(function)
    yield _keywords(function)


def _keywords(function: Any) -> str:
    """The fields of `**settings: Unpack[Settings]`."""
    kinds = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    shapes = [get_args(kind)[0] for kind in kinds if get_origin(kind) is Unpack]
    fields = [field for shape in shapes for field in fields_of(shape)]
    rows = [(f"`{field.name}`", f"`{_type(field.kind)}`", field.meaning) for field in fields]
    return table(("Keyword", "Type", "Meaning"), rows)


def _signature(start: str, function: Any) -> str:
    signature = inspect.signature(function)
    shown = [each for name, each in signature.parameters.items() if name not in ("self", "cls")]
    line = start + _short(str(signature.replace(parameters=shown)))
    if len(line) <= WIDTH:
        return line
    lines = [f"    {_short(str(parameter))},\n" for parameter in shown]
    by_name = [parameter.kind is parameter.KEYWORD_ONLY for parameter in shown]
    if any(by_name) and all(each.kind is not each.VAR_POSITIONAL for each in shown):
        lines.insert(by_name.index(True), "    *,\n")
    return f"{start}(\n{''.join(lines)}{_short(str(signature.replace(parameters=[])))[1:]}"


def _type(kind: Any) -> str:
    return _short(kind if isinstance(kind, str) else inspect.formatannotation(kind))


def _short(code: str) -> str:
    """Without modules' names, validators, and the marks of variables, references and objects."""
    code = re.sub(r"ForwardRef\('(.*?)'\)", r"\1", code)
    code = re.sub(r"<class '(.*?)'>", r"\1", code)
    code = re.sub(r"<[^<>]* at 0x\w+>", "...", code)
    code = re.sub(r"[~+](?=[A-Z])|\b(?:[a-z_]\w*\.)+(?=[A-Z])", "", code)
    code = re.sub(r"Annotated\[(\w+), \w+\([^()]*\)\]", r"\1", code)
    return re.sub(r"Optional\[(\w+)\]", r"\1 | None", code)


def _code(text: str) -> str:
    return f"```python\n{text}\n```"
