"""What the run core knows of a run's task."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shared.llm.conversation import Json

REPLAYS = "replays"


@dataclass(frozen=True, slots=True)
class Subject:
    """What a run is of. One of neither an entity nor a pathway is Cortex's own work."""

    entity: str | None = None
    pathway: str | None = None  # Any other name. A key needs `pathway/<name>` to see the run.
    thread: str | None = None
    context_id: str | None = None  # It stands for the user, if the request named none.
    # For a run that only tries something out: the name of the lists that it is in. It is in no
    # others, no feature is told of it, and only a back end sees it.
    trial: str | None = None
    replay_of: str | None = None
    version: str | None = None  # Of the entity, as the run began.
    metadata: Mapping[str, object] = field(default_factory=dict)  # The caller's own labels.


class RunTask:
    """What a run is asked to do. Each kind stores a dataclass of this type in the first entry."""

    __slots__ = ()

    def subject(self) -> Subject:
        return Subject()

    def title(self) -> str | None:
        return None

    def shown_input(self) -> list[Json] | None:
        """The messages that it was given, for all who may see the run."""
        return None

    def shows_reasoning(self) -> bool:
        """Whether its client wants a model's reasoning as it comes, which costs writes."""
        return False

    def copied_files(self) -> list[str]:
        """The ids of files that were stored for this run alone, and go with it."""
        return []

    def exported_input(self) -> object:
        """What the user gave it, as JSON, for an export of their data."""
        return None
