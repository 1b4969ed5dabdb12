"""What an agent's functions are told of their run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

Reporter = Callable[[float, float | None, str | None], None]


class ToolError(Exception):
    """Raise it in a tool to say that the call did nothing, and why. The model reads the message."""


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """A parameter of this type is filled in by Cortex, and the model never sees it.

    Every field has a default, so a test can call a tool itself: `order(ToolContext(user="ann"))`.
    """

    tenant: str = "default"
    """The tenant of the key that began the run."""
    user: str = ""
    """Whom the run is for. It is empty if the request named nobody."""
    thread: str | None = None
    """The run's thread. It is `None` if there is none, and in a child run."""
    run: str = ""
    """The run's id."""
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The agent's own. They are masked in whatever a tool returns."""
    idempotency_key: str = ""
    """The same for every attempt at one tool call, and for no other call."""
    on_progress: Reporter | None = field(default=None, repr=False, compare=False)
    """What `progress` calls. A test can give its own function."""

    def progress(
        self, message: str | None = None, *, done: float = 0, total: float | None = None
    ) -> None:
        """Tell whoever follows the run how far the call has got. It never waits.

        `done` and `total` count in any unit. They go out with `message` as a `tool.progress` event.
        """
        if self.on_progress:
            self.on_progress(done, total, message)
