"""Handlebars, as prompts use it: nothing is escaped, and a value is never read as a template.

The library's public API cannot bound a template's loops, print a value as JSON, or read `.length`.
So its renderer is subclassed, and its version is pinned.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import orjson
from pydantic_handlebars import HandlebarsError, HelperOptions, extract_dependencies
from pydantic_handlebars import _ast_nodes as ast
from pydantic_handlebars._compiler import Compiler, Scope
from pydantic_handlebars._helpers import get_standard_helpers
from pydantic_handlebars._parser import parse

from shared.core.errors import InvalidRequest
from shared.core.offload import size_of
from shared.core.validation import did_you_mean

HELPERS = {*get_standard_helpers(), "stripHTML", "now", "toJSON", "ctoW", "renderTemplate"}
MAX_NESTED_TEMPLATES = 5
"""Limit: Levels of `renderTemplate`. A deeper template stays text."""
# Nested loops and helpers in a stored pathway could otherwise hold the process.
MAX_STEPS = 500_000
"""Limit: Tags, values and rounds of loops in filling one template. More get a 400."""
MAX_CHARACTERS = 64 * 2**20
"""Limit: Characters that one template makes. With small variables it is 4 MiB, plus eight times
their size. More get a 400.
"""
FREE_CHARACTERS = 4 * 2**20  # A template may handle these, and a multiple of its variables' size.
GROWTH = 8
CHARACTERS_PER_WORD = 6.6
# Handlebars drops a line that holds only a block's tag. The library would leave it blank.
STANDALONE_TAG = re.compile(r"^[ \t]*(\{\{(?:[#/^!]|else\b)[^{}\n]*\}\})[ \t]*\r?\n", re.MULTILINE)


@dataclass(frozen=True)
class Template:
    program: ast.Program
    variables: frozenset[str]


@lru_cache(1024)
def compiled(source: str) -> Template:
    """Raises `ValueError` with the mistake."""
    try:
        parse(source)  # As written, for the right line in an error.
        program = parse(STANDALONE_TAG.sub(r"\1", source))
        variables = extract_dependencies(source, helpers=HELPERS)
    except (HandlebarsError, RecursionError) as error:
        raise ValueError(f"is not a valid template: {error}") from None
    if unknown := set(_helpers_in(program)) - HELPERS:
        name = min(unknown)
        raise ValueError(f"uses '{name}', which is not a helper.{did_you_mean(name, HELPERS)}")
    return Template(program, frozenset(variables))


def as_text(value: Any) -> str:
    if isinstance(value, str) or value is None:
        return value or ""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ",".join(map(as_text, value))
    return as_json(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_json(value: Any) -> str:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class Renderer(Compiler):
    """`authored` holds the only strings that `renderTemplate` evaluates."""

    def __init__(self, authored: Collection[str], now: float) -> None:
        helpers: dict[str, Any] = get_standard_helpers() | {
            "stripHTML": self._without_tags,
            "toJSON": lambda value, **_: self._counted(as_json(value)),
            "now": self._now,
            "ctoW": self._words_for,
            "renderTemplate": self._nested,
        }
        super().__init__(helpers, max_output_size=MAX_CHARACTERS)
        self._authored = authored
        self._time = now
        self._nesting = 0
        self._steps = 0
        self._characters = 0
        self._most_characters = FREE_CHARACTERS
        self._variables: Mapping[str, Any] = {}

    def fill(self, source: str, variables: Mapping[str, Any]) -> str:
        if "{{" not in source:
            return source
        self._steps = 0
        self._characters = 0
        self._most_characters = FREE_CHARACTERS
        self._variables = variables
        try:
            return self.render(compiled(source).program, variables)
        except (HandlebarsError, TypeError, ValueError) as error:
            raise InvalidRequest(f"The prompt cannot be rendered: {error}.") from None

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise ValueError(f"its loops go round more than {MAX_STEPS} steps allow")

    def _counted(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > self._most_characters == FREE_CHARACTERS:  # Few ever get here.
            given = size_of(dict(self._variables), MAX_CHARACTERS)
            self._most_characters = min(FREE_CHARACTERS + GROWTH * given, MAX_CHARACTERS)
        if self._characters > self._most_characters:
            raise ValueError(f"it makes more than {self._most_characters} characters")
        return text

    def _render_program(self, program: ast.Program, scope: Scope) -> str:
        self._step()
        return super()._render_program(program, scope)

    def _render_statement(self, stmt: ast.Statement, scope: Scope) -> str:
        self._step()
        text = super()._render_statement(stmt, scope)
        # A block's own statements have been counted.
        return text if isinstance(stmt, ast.BlockStatement) else self._counted(text)

    def _eval_expression(self, expr: ast.Expression, scope: Scope) -> Any:
        self._step()
        return super()._eval_expression(expr, scope)

    def _render_mustache(self, stmt: ast.MustacheStatement, scope: Scope) -> str:
        if isinstance(stmt.path, ast.PathExpression) and stmt.path.original in HELPERS:
            if not stmt.params:
                return super()._render_mustache(stmt, scope)
            call = ast.SubExpression(stmt.path, stmt.params, stmt.hash_pairs)
            return as_text(self._eval_expression(call, scope))
        return as_text(self._eval_expression(stmt.path, scope))

    def _resolve_path(self, path: ast.PathExpression, scope: Scope) -> Any:
        value = super()._resolve_path(path, scope)
        if value is None and path.parts[-1:] == ["length"]:
            whole = ast.PathExpression(path.parts[:-1], "", path.depth, path.is_this, path.data)
            sized = super()._resolve_path(whole, scope)
            if isinstance(sized, str | list):
                return len(sized)
        return value

    def _without_tags(self, html: Any, **_: object) -> str:
        return re.sub(r"<[^<>]*>", "", self._counted(as_text(html)))

    def _words_for(self, characters: Any, **_: object) -> Any:
        if isinstance(characters, str):
            self._counted(characters)
        try:
            return round(float(characters) / CHARACTERS_PER_WORD)
        except (TypeError, ValueError, OverflowError):
            return characters

    def _now(self, *_: object, **__: object) -> str:
        moment = datetime.fromtimestamp(self._time, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def _nested(self, source: Any, *, options: HelperOptions) -> str:
        is_authored = isinstance(source, str) and source in self._authored
        if not is_authored or self._nesting >= MAX_NESTED_TEMPLATES:
            return self._counted(as_text(source))
        self._nesting += 1
        try:
            return self._render_program(compiled(source).program, Scope(options.data["root"]))
        finally:
            self._nesting -= 1


def _helpers_in(node: Any) -> Iterator[str]:
    """The library renders a call of an unknown helper as nothing."""
    if isinstance(node, ast.Program):
        children: list[Any] = node.body
    elif isinstance(node, ast.MustacheStatement | ast.BlockStatement | ast.SubExpression):
        if node.params or node.hash_pairs:
            yield getattr(node.path, "original", "")
        blocks = [node.body, node.inverse] if isinstance(node, ast.BlockStatement) else []
        children = [*node.params, *node.hash_pairs.values(), *blocks]
    else:
        return
    for child in children:
        yield from _helpers_in(child)
