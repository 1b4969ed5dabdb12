"""What a `Run` shows, as plain values."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from shared.core.errors import CortexError
from shared.llm.conversation import Json

T = TypeVar("T")


class RunError(CortexError):
    """A run has no output: it has failed, was cancelled, or has not ended. `code` says which."""

    code = "run_failed"


@dataclass(frozen=True)
class PendingCall:
    """Something that a run waits for."""

    id: str
    """Its id within the run."""
    kind: Literal["approval", "question", "client_tool", "tool_call"]
    """An `approval` takes `approve` or `deny`. A `question` or a `client_tool` takes `answer`. A
    `tool_call` has gone back to an OpenAI or Anthropic client, which sends its result.
    """
    tool: str
    """The tool's name."""
    arguments: dict[str, Any]
    """Exactly what the tool will get. A question's text is under `question`."""
    operator_only: bool = False
    """Whether only an operator or an approver may approve it."""
    preview: str | None = None
    """What the call will do, in words, if its tool can say."""
    expires_at: float | None = None
    """When it lapses, in Unix seconds, if it does. Most approvals never do."""
    defaults: dict[str, Any] | None = None
    """The tool's own values for the arguments that the call leaves out."""


@dataclass(frozen=True)
class RunUsage:
    """The totals of a run's model calls."""

    input_tokens: int
    """These include the cached ones."""
    output_tokens: int
    """These include those of reasoning."""
    total_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float
    """In dollars, of the calls whose price is known."""


@dataclass(frozen=True)
class RunEvent:
    """One event of a run's stream."""

    type: str
    """Such as `text.delta`, `tool.started`, `tool.progress` or `pending.created`."""
    text: str = ""
    """The next piece of what the model writes. It is empty unless the type is `text.delta`."""
    tool: str | None = None
    """The tool that the event is about, if any."""
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    """The whole event, as `GET /v1/runs/{id}/events` sends it."""

    @classmethod
    def of(cls, event: Json) -> "RunEvent":
        """Read an event that `GET /v1/runs/{id}/events` has sent."""
        text = event["text"] if event["type"] == "text.delta" else ""
        return cls(event["type"], text, event.get("pending", event).get("tool"), event)


def read_as(kind: type[T], view: Json) -> T:
    """A newer server may send more fields than these."""
    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: view[name] for name in names if name in view})
