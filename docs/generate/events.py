"""The events of a run's stream."""

from collections.abc import Iterator

from docs.generate import docstrings
from shared.runs import events


def page() -> Iterator[str]:
    yield "Run events"
    yield "These are the events of [a run's stream](../connect/runs.md#follow-its-events)."
    _, _, after_summary = docstrings.of(events).partition("\n\n")
    yield after_summary
