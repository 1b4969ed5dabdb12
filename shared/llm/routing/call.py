"""What the router is told about a call, and what it tells in return."""

from dataclasses import dataclass, field

from shared.core.principal import Principal
from shared.llm.conversation import ReasoningOrigin
from shared.llm.guardrails.guard import Guard
from shared.llm.providers.provider import Notes
from shared.llm.routing.endpoint import Endpoint


@dataclass(slots=True)
class CallOptions:
    caller: Principal
    use_cache: bool | None = None  # None leaves it to the config.
    hedge_after: float | None = None  # Likewise. 0 sends no copies.
    keeps_reasoning: bool = False  # Whether the caller is sure to send it back by itself.
    only: Endpoint | None = None  # The one to call, without failover.
    guard: Guard | None = None  # In place of all the caller's guardrails.


@dataclass(slots=True)
class CallReport:
    """Filled in before the answer's first batch, and also when the call fails."""

    model: str | None = None
    endpoint: Endpoint | None = None
    notes: Notes | None = None  # Of the latest attempt.
    cache: str | None = None  # "hit" or "miss".
    origin: ReasoningOrigin | None = None  # For the answer's reasoning, if Cortex is to keep that.
    dropped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note_attempt(self, endpoint: Endpoint, notes: Notes) -> None:
        self.model = endpoint.shown_model
        self.endpoint = endpoint
        self.notes = notes
        self.dropped = notes.dropped
