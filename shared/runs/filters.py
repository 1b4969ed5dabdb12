"""What a list of runs can be narrowed by."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Annotated, get_args

import orjson
from pydantic import Field, TypeAdapter, ValidationError

from shared.core.errors import InvalidRequest
from shared.core.moments import read_moment
from shared.core.validation import did_you_mean, read_names
from shared.llm.conversation import Json
from shared.llm.guardrails.verdicts import PLACEHOLDER
from shared.runs.state import ShownStatus

Score = Annotated[float, Field(ge=0, le=1)]
SCORE = TypeAdapter[float](Score)
DOLLARS = TypeAdapter[float](Annotated[float, Field(ge=0)])
OF_SUBJECT = ("thread", "entity", "pathway", "replay_of")  # Every row of a list has these.
OF_VIEW = ("status", "version")
TIMES = ("created_after", "created_before")
SCORES = ("min_score", "max_score")
FILTER_NAMES = (*OF_SUBJECT, *OF_VIEW, *TIMES, *SCORES, "key", "without", "min_cost")
METADATA = re.compile(r"metadata(?:\.(.+)|\[(.+)\])", re.DOTALL)


@dataclass
class RunFilter:
    equal: dict[str, str | None] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    created_after: float = 0
    created_before: float = inf
    min_score: float | None = None
    max_score: float | None = None
    key: str | None = None  # For a key that replaced others, the first of them.
    without: list[str] = field(default_factory=list)
    min_cost: float = 0

    @property
    def needs_score(self) -> bool:
        return self.min_score is not None or self.max_score is not None

    def allows_row(self, row: Json) -> bool:
        if self.key and row["key"] != self.key:
            return False
        return all(row.get(name) == self.equal[name] for name in OF_SUBJECT if name in self.equal)

    def allows_view(self, view: Json, masked: Callable[[str], str]) -> bool:
        """`masked` gives a text as guardrails store it in metadata."""
        metadata = {key: _as_text(value) for key, value in view["metadata"].items()}
        for key, wanted in self.metadata.items():
            stored = metadata.get(key, "")
            if PLACEHOLDER.search(stored) and masked(stored) == masked(wanted):
                metadata[key] = wanted
        return (
            self.equal.items() <= view.items()
            and all(view[name] is None for name in self.without)
            and view["cost"] >= self.min_cost
            and self.metadata.items() <= metadata.items()
            and self.created_after <= view["created_at"] < self.created_before
            and self._allows_feedback(view["feedback"])
        )

    def _allows_feedback(self, feedback: Json | None) -> bool:
        if not feedback:
            return not self.needs_score
        highest = 1 if self.max_score is None else self.max_score
        return bool((self.min_score or 0) <= feedback["score"] <= highest)


def read_filter(given: Mapping[str, str | None]) -> RunFilter:
    """From the query of `GET /v1/runs`. A misspelt name would widen the list, so it is refused."""
    wanted = RunFilter()
    for name, text in given.items():
        if name in (*OF_SUBJECT, *OF_VIEW, "user"):  # Deleting a thread asks for one user's.
            wanted.equal[name] = text
        elif name in TIMES:
            setattr(wanted, name, read_moment(text or "", name))
        elif name in SCORES:
            setattr(wanted, name, _read_number(SCORE, text, name, "from 0 to 1"))
        elif name == "key":
            wanted.key = text
        elif name == "without":
            wanted.without = read_names(text or "", ("user", "entity"), name)
        elif name == "min_cost":
            wanted.min_cost = _read_number(DOLLARS, text, name, "of dollars")
        elif found := METADATA.fullmatch(name):
            wanted.metadata[found[1] or found[2]] = text or ""
        else:
            fix = did_you_mean(name, (*FILTER_NAMES, "metadata.KEY", "user"))
            raise InvalidRequest(f"{name[:50]}: is not a filter.{fix}", field=name[:50])
    if wanted.equal.get("status") not in (None, *get_args(ShownStatus)):
        message = f"status: should be one of {', '.join(get_args(ShownStatus))}"
        raise InvalidRequest(message, field="status")
    return wanted


def _read_number(shape: TypeAdapter[float], text: str | None, name: str, kind: str) -> float:
    try:
        return shape.validate_python(text)
    except ValidationError:
        raise InvalidRequest(f"{name}: should be a number {kind}", field=name) from None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
