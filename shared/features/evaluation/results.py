"""What a run did, as checks and reports see it."""

from dataclasses import dataclass
from typing import Any

from shared.agents.rounds import calls_of, latest_round, task_of
from shared.core.json_text import valid_json
from shared.runs.log import RunLog


@dataclass(frozen=True)
class MadeCall:
    tool: str
    arguments: Any
    writes: bool
    """Whether it is a call of a tool that has effects, and did not fail."""
    diverged: bool
    """Whether it is a replay's call that has no recording."""


@dataclass(frozen=True)
class CaseResult:
    """What a replay did. `replay` returns one, and a function of `cortex eval --check` gets one."""

    run: str
    """The replay's id."""
    status: str
    """How it ended, such as `completed`."""
    input: str
    """The user's last message."""
    output: Any
    """The answer's text, or its JSON value if the result is typed."""
    error: str | None
    """Why it failed, if it did."""
    calls: list[MadeCall]
    """Its tool calls in order, each with `tool`, `arguments`, `writes` and `diverged`."""

    @property
    def divergences(self) -> list[MadeCall]:
        """Those of its calls that had no recording."""
        return [call for call in self.calls if call.diverged]


def result_of(log: RunLog) -> CaseResult:
    ended = log.state.ended
    output = ended.output if ended else None
    asked = (m.own_words for m in reversed(task_of(log).input) if m.role == "user")
    calls = [
        MadeCall(
            result.tool if result else made.name,
            valid_json(made.arguments or "{}"),
            writes=bool(result and result.may_have_written and result.outcome != "error"),
            diverged=bool(result and result.replayed in ("unrecorded", "live")),
        )
        for number in range(1, latest_round(log) + 1)
        for made, result in calls_of(log, number)
    ]
    return CaseResult(
        run=log.ref.id,
        status=log.state.status,
        input=next(asked, ""),
        output=valid_json(output) if ended and ended.is_typed and output else output,
        error=ended.error.message if ended and ended.error else None,
        calls=calls,
    )
