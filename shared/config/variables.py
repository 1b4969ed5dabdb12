"""`${VAR}` and `{{VAR}}` in config values.

`${NAME}`, or `$NAME` as a whole value, is the environment variable, and an unset one is a mistake.
`${NAME:-text}` has a default. `{{NAME}}` is the variable, or else a top-level key, or else a field
of the enclosing model. `$${NAME}` and `${{NAME}}` are the text itself.

Values are inserted once, and never escaped. In `params`, one that is a number or a boolean becomes
one. Outside `models` and `tool_servers`, an unknown `{{name}}` that is not all capitals stays as
text, so that instructions can mention placeholders. In `pathways`, only `model` is expanded.
"""

import json
import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from shared.config.section import Mistake
from shared.core.validation import FieldPath, did_you_mean

REFERENCE = re.compile(
    r"""
      \$(?P<escaped>\$\{|\{\{)
    | \$\{ (?P<dollar>[A-Za-z_]\w*) (?::-(?P<fallback>[^}]*))? \}
    | \{\{ (?P<third>\{)? \s*(?P<braces>[A-Za-z_]\w*)\s* \}\} (?(third)\})
    | \A\$(?P<bare>[A-Z_][A-Z0-9_]*)\Z
    """,
    re.VERBOSE,
)
JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,15})(\.[0-9]+)?")
ENV_VAR = re.compile(r"(\w+?)(?:_env_var|EnvVar)")


class Variables:
    """Expands references once, never inside what a variable held, and collects mistakes."""

    def __init__(self, environ: Mapping[str, str], top_level: Mapping[str, Any]) -> None:
        self._environ = environ
        self._top_level = _scalars(top_level)
        self.mistakes: list[Mistake] = []
        self.used: set[str] = set()
        self._expanding: set[str] = set()

    def expand(self, value: Any, path: FieldPath, fields: Mapping[str, str] | None = None) -> Any:
        if path[0] == "pathways" and len(path) > 2 and path[2:] != ("model",):
            return value  # A template's braces are its own.
        if isinstance(value, str):
            text = REFERENCE.sub(lambda match: self._resolve(match, path, fields or {}), value)
            is_param = "params" in path and path[-1] != "model" and REFERENCE.fullmatch(value)
            return json.loads(text) if is_param and JSON_SCALAR.fullmatch(text) else text
        if isinstance(value, list):
            return [self.expand(item, (*path, i), fields) for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if len(path) == 2 and path[0] == "models":
            fields = _scalars(value)  # An endpoint may name its model's fields: {{deployment}}.
        expanded = {}
        for key, item in value.items():
            field = ENV_VAR.fullmatch(key) if path[-1] in ("auth", "redis") else None
            if field and isinstance(item, str):
                expanded[field[1]] = self._variable(item, (*path, key))
            else:
                expanded[key] = self.expand(item, (*path, key), fields)
        return expanded

    def _resolve(self, match: re.Match[str], path: FieldPath, fields: Mapping[str, str]) -> str:
        if match["escaped"]:
            return match["escaped"]
        if name := match["dollar"] or match["bare"]:
            self.used.add(name)
            if match["fallback"] is not None:
                return self._environ.get(name) or match["fallback"]
            return self._variable(name, path)
        name = match["braces"]
        if name not in self._environ and name in (keys := ChainMap(self._top_level, dict(fields))):
            self.used.add(name)
            if name in self._expanding:
                self.mistakes.append(Mistake(path, f"'{name}' refers to itself."))
                return ""
            self._expanding.add(name)
            text = REFERENCE.sub(lambda inner: self._resolve(inner, path, fields), keys[name])
            self._expanding.remove(name)
            return text
        if name in self._environ or name.isupper() or path[0] in ("models", "tool_servers"):
            return self._variable(name, path)
        return match[0]  # Instructions may well talk about {{placeholders}}.

    def _variable(self, name: str, path: FieldPath) -> str:
        self.used.add(name)
        if name not in self._environ:
            fix = did_you_mean(name, self._environ)
            fix = fix or f" Set it, or give it a default: ${{{name}:-value}}."
            self.mistakes.append(Mistake(path, f"the variable {name} is not set.{fix}"))
        return self._environ.get(name, "")


def _scalars(data: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in data.items() if isinstance(value, str | int | float)}
