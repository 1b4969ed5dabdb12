"""A run's events so far, for a reader who was not there as they came."""

from contextlib import aclosing

from shared.config import Config
from shared.llm.conversation import Json
from shared.runs.entries import (
    Delta,
    Entry,
    Heartbeat,
    LeaseRenewed,
    ModelAnswered,
    Noted,
    ReasoningPiece,
)
from shared.runs.events import event_view
from shared.runs.log import RunLog
from shared.runs.scrubbing import shown_entries
from shared.runs.state import RunState


async def history_of(config: Config, log: RunLog, after: int = 0) -> list[Json]:
    """Each with its `id`. Costs and ratings that followed the run's end are there too."""
    state = log.state
    events = []
    async with aclosing(shown_entries(config, log, after, until=state.tail)) as pages:
        async for page in pages:
            events += [
                event_view(entry, log) | {"id": number}
                for number, entry in page
                if not _is_outdated(entry, state)
            ]
    for number, entry in enumerate(state.late, state.tail + 1):
        if number > after and not isinstance(entry, Noted):
            events.append(event_view(entry, log) | {"id": number})
    return events


def _is_outdated(entry: Entry, state: RunState) -> bool:
    """Whether it adds nothing to what later entries say."""
    if isinstance(entry, Delta | ReasoningPiece):
        return isinstance(state.results.get(entry.step), ModelAnswered)
    return isinstance(entry, LeaseRenewed | Heartbeat)
