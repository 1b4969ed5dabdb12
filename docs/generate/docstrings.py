"""Docstrings, with those under fields and constants, which Python keeps only in the source."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from docs.generate.markdown import one_line

ROOT = Path(__file__).parents[2]
PACKAGES = ("cortex", "functions", "orchestrators", "shared")
LIMIT = "Limit: "


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").split(".")[0] in PACKAGES


@cache
def source_of(path: Path) -> ast.Module:
    return ast.parse(path.read_text(encoding="utf-8"))


def under_assignments(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """Each assigned name that has a string under it, with that string."""
    for statement, following in pairwise(body):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                yield name, one_line(text)


def of_fields(kind: type) -> dict[str, str]:
    """By field, with those that it inherits. A TypedDict keeps its bases apart."""
    found: dict[str, str] = {}
    for base in reversed(vars(kind).get("__orig_bases__", kind.__bases__)):
        base = getattr(base, "__origin__", base)
        if is_ours(base):
            found |= of_fields(base)
    definition = _definition(kind)
    return found | dict(under_assignments(definition.body if definition else []))


def of(thing: Any) -> str:
    """Its own docstring, not one that it inherits or that `dataclass` made up."""
    if inspect.isclass(thing):
        definition = _definition(thing)
        text = ast.get_docstring(definition) if definition else None
    else:
        text = inspect.getdoc(thing)
    return _with_lists(text or "")


def _definition(kind: type) -> ast.ClassDef | None:
    if not is_ours(kind):
        return None
    module = source_of(Path(str(sys.modules[kind.__module__].__file__)))
    classes = (node for node in module.body if isinstance(node, ast.ClassDef))
    return next((node for node in classes if node.name == kind.__name__), None)


def _with_lists(text: str) -> str:
    """A section such as `Args:` would read as one paragraph, so it becomes a list."""

    def as_list(section: re.Match[str]) -> str:
        items = re.sub(r"^ {4}(\*{0,2}\w+):", r"- `\1`:", section[2], flags=re.MULTILINE)
        return f"{section[1]}:\n\n{items}"

    section = r"^(Args|Attributes|Raises):\n((?: {4}.*\n?)+)"
    return re.sub(section, as_list, text, flags=re.MULTILINE)
