"""A config file as plain data, with the line of every key."""

import json
import re
import warnings
from dataclasses import dataclass, field
from datetime import date
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedKeyMap, CommentedMap, CommentedSeq, TaggedScalar
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarfloat import ScalarFloat
from ruamel.yaml.scalarint import ScalarInt

from shared.core.errors import ConfigError
from shared.core.text.decoding import Undecodable, text_of
from shared.core.validation import FieldPath

MAX_VALUES = 100_000
"""Limit: Values in a YAML config, where an alias counts for all that it repeats. A file with more
is refused.
"""
CHARACTERS_A_VALUE = 1000
FREE_FORM = {
    "params",
    "metadata",
    "pathways",
    "definition",
    "restStreaming",
    "rest_streaming",
    "output_schema",
    "outputSchema",
}
SYNTAX_FIXES = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Check the indentation; quote a value that contains ': '.",
    "duplicate key": "Remove or rename one of the two.",
    "unknown escape": "Put a value that contains backslashes in single quotes.",
    "another document": "Keep one document in the file.",
    "end of stream": "Close the quote or bracket.",
}


def spelling(key: str | int) -> str:
    """`default_model_name` and `defaultModelName` are one key."""
    return str(key).replace("_", "").lower()


def written(section: Any, key: str) -> Any:
    """A key's value in data that has not been validated yet."""
    items = section.items() if isinstance(section, dict) else ()
    return next((value for name, value in items if spelling(name) == spelling(key)), None)


@dataclass
class ConfigDocument:
    name: str
    data: dict[str, Any]
    places: dict[tuple[str, ...], str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    has_numbers: bool = False  # Elsewhere a number is kept as it was typed: 3.10 may be text.

    def mark(self, path: FieldPath, place: str) -> None:
        self.places[tuple(map(spelling, path))] = place

    def place(self, path: FieldPath) -> str:
        """Where the key at `path`, or else its nearest parent, was written."""
        keys = tuple(map(spelling, path))
        found = (self.places.get(keys[:length]) for length in range(len(keys), 0, -1))
        return next(filter(None, found), self.name)


def read_text(path: Path) -> str:
    """As people save it: in any Unicode encoding, with any line ending."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None
    text = decoded(raw, str(path)).replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a")


def read_document(path: Path, has_numbers: bool = False) -> ConfigDocument:
    document = ConfigDocument(str(path), {}, has_numbers=has_numbers)
    text = read_text(path)
    try:
        is_json = path.suffix.lower() == ".json" and text.strip()
        data = _parse_json(text, document) if is_json else _parse_yaml(text, document)
    except RecursionError:
        raise ConfigError(f"{path}: is nested too deeply, or refers to itself.") from None
    if not isinstance(data, dict | None):
        raise ConfigError(f"{path}:1: should hold `key: value` settings at its top level.")
    document.data = data or {}
    return document


def decoded(raw: bytes, name: str) -> str:
    if raw.isascii() and b"\0" not in raw:  # Most are, and loading the detector slows a start.
        return raw.decode()
    try:
        return text_of(raw)
    except Undecodable as error:
        raise ConfigError(f"{name}: {error}. Save it as UTF-8.") from None


def _parse_json(text: str, document: ConfigDocument) -> Any:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{document.name}:{error.lineno}: is not valid JSON: {error.msg}. "
            "Check the commas and quotes here and on the line before."
        ) from None
    # JSON is YAML, tabs aside, and only the YAML parser reports lines.
    try:
        _parse_yaml(text.replace("\t", " "), document)
    except ConfigError as error:
        if "duplicate key" in error.message:
            raise
    return data


def _parse_yaml(text: str, document: ConfigDocument) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = YAML().load(text)
    except MarkedYAMLError as error:
        unclosed = "end of stream" in str(error.problem) and error.context_mark
        line = (unclosed or error.problem_mark).line + 1
        problem = str(error.problem).partition(" with value")[0]  # The values may be secrets.
        fixes = (fix for symptom, fix in SYNTAX_FIXES.items() if symptom in problem)
        fix = next(fixes, "Check the indentation and quotes here and on the line before.")
        if re.search(r"[:-] +\{\{", text.split("\n")[line - 1]):
            fix = "Put a value that starts with {{ in quotes."
        if "\xa0" in "".join(text.split("\n")[max(0, line - 2) : line]):
            fix = "Replace the no-break space here or on the line before with a plain one."
        raise ConfigError(f"{document.name}:{line}: {problem}. {fix}") from None
    except (YAMLError, ValueError, TypeError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        problem = str(error).splitlines()[0]
        raise ConfigError(f"{document.name}:{line}: is not valid YAML: {problem}.") from None
    _count_values(tree, document.name, {})
    return _plain(tree, (), document)


def _count_values(node: Any, name: str, counted: dict[int, int]) -> int:
    """Before any alias is copied out. `counted` has the nodes that were seen, by their ids."""
    if not isinstance(node, CommentedMap | CommentedSeq):
        return 1 + len(str(node)) // CHARACTERS_A_VALUE
    if id(node) not in counted:
        children = node.values() if isinstance(node, CommentedMap) else node
        counted[id(node)] = 1 + sum(_count_values(child, name, counted) for child in children)
    if counted[id(node)] > MAX_VALUES:
        raise ConfigError(
            f"{name}:{node.lc.line + 1}: has more than {MAX_VALUES} values, which is the limit. "
            "An alias counts for all that it repeats."
        )
    return counted[id(node)]


def _as_typed(number: ScalarInt | ScalarFloat) -> str:
    written = StringIO()
    YAML().dump(number, written)
    return written.getvalue().partition("\n")[0]


def _braced(node: Any) -> str:
    """Unquoted, {{name}} parses as mappings."""
    is_mapping = isinstance(node, CommentedMap | CommentedKeyMap)
    return "{" + _braced(next(iter(node), "")) + "}" if is_mapping else str(node)


def _plain(node: Any, path: FieldPath, document: ConfigDocument) -> Any:
    if isinstance(node, CommentedMap | CommentedSeq):
        for key, position in (node.lc.data or {}).items():
            document.mark((*path, key), f"{document.name}:{position[0] + 1}")
    match node:
        case CommentedMap() if len(node) == 1 and isinstance(next(iter(node)), CommentedKeyMap):
            return _braced(node)
        case dict():
            return {str(k): _plain(v, (*path, str(k)), document) for k, v in node.items()}
        case list():
            return [_plain(item, (*path, index), document) for index, item in enumerate(node)]
        case TaggedScalar():
            raise ConfigError(f"{document.place(path)}: YAML tags are not read. Use ${{VAR}}.")
        case bool() | ScalarBoolean():
            return bool(node)
        case date():
            return node.isoformat()  # Such as an API version.
        case ScalarInt() | ScalarFloat() if not (document.has_numbers or FREE_FORM & {*path}):
            return _as_typed(node)  # A numeric setting reads text too.
        case _:
            return next((kind(node) for kind in (str, int, float) if isinstance(node, kind)), node)
