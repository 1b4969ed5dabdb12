"""A run as its log tells it."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

from shared.llm.conversation import Usage
from shared.runs.entries import (
    Answered,
    Asked,
    BranchOpened,
    Charged,
    Created,
    Delayed,
    Ended,
    Entry,
    Heartbeat,
    Noted,
    OfStep,
    PendingKind,
    Rated,
    Revised,
    StepResult,
    ToolAnswered,
)

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
ShownStatus = Literal[Status, "returned"]
CHILD_NOTE = "child run "  # How the key of a note that names one begins.


def copy_of(step: str, number: int) -> str:
    """A hedged copy has a claim of its own, and shares its original's result."""
    return f"{step}~{number}" if number else step


def original(step: str) -> str:
    return step.partition("~")[0]


@dataclass(slots=True)
class Claim:
    attempt: int = 0
    until: float = 0
    once: bool = False
    deferrals: int = 0
    is_deferred: bool = False


@dataclass(slots=True)
class RunState:
    tail: int = 0
    created: Created | None = None
    epoch: int = 0
    claims: dict[str, Claim] = field(default_factory=dict)  # Of unfinished steps.
    results: dict[str, StepResult] = field(default_factory=dict)
    asked: dict[str, Asked] = field(default_factory=dict)  # By id, as are the next four.
    pending: dict[str, Asked] = field(default_factory=dict)
    asked_in_entry: dict[str, int] = field(default_factory=dict)
    answers: dict[str, Answered] = field(default_factory=dict)
    heartbeats: dict[str, Heartbeat] = field(default_factory=dict)
    delays: dict[str, Delayed] = field(default_factory=dict)  # By step.
    open_calls: int = 0  # Of the model's latest answer.
    latest_text: list[str] = field(default_factory=list)  # A model's, finished or not.
    is_writing_text: bool = False
    points: int = 0
    dollars: float = 0
    costs: dict[tuple[str, int], float] = field(default_factory=dict)  # By step and attempt.
    unpriced: set[tuple[str, int]] = field(default_factory=set)  # Attempts of unknown cost.
    # Entries after its end. They are not in `tail`, so no stream shows them.
    late: list[Entry] = field(default_factory=list)
    ratings: list[Rated] = field(default_factory=list)
    inbox: list[str] = field(default_factory=list)
    messages_seen: int = 0  # How many of those a model has been shown.
    messages_before_call: int = 0  # How many had come when the latest model call began.
    message_fingerprints: set[str] = field(default_factory=set)
    revised: Revised | None = None
    warnings: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    worked_seconds: float = 0
    spent_seconds: float = 0  # Neither down time nor a pause.
    fruitless_epochs: int = 0  # Restarts and stalls since a step last got to its end.
    last_at: float = 0
    ended: Ended | None = None
    notes: dict[str, Noted] = field(default_factory=dict)
    branches: dict[str, "BranchState"] = field(default_factory=dict)
    is_paused: bool = False  # All its branches wait for people.

    @property
    def status(self) -> Status:
        if self.ended:
            return self.ended.status
        if self.pending and self._only_waits:
            return "waiting"
        return "running" if self.claims or self.results else "queued"

    @property
    def shown_status(self) -> ShownStatus:
        """Calls of the caller's own tools are its answer, and it need never come back.

        So such a run is not listed as `waiting`, among those that need a person.
        """
        return "returned" if self.waits_only_for("tool_call") else self.status

    @property
    def _only_waits(self) -> bool:
        if not self.branches:
            asking = len({asked.step for asked in self.pending.values()})
            return asking == self.open_calls or not self.results  # Then its input is held.
        if self.holds_a_call:  # Its activity has not returned, so no pause has been noted.
            return all(branch.is_held for branch in self.branches.values() if not branch.ended)
        return self.is_paused

    @property
    def holds_a_call(self) -> bool:
        """Whether a worker keeps a call open for a person's answer."""
        return any(asked.holds_a_call for asked in self.pending.values())

    @property
    def deferred_until(self) -> float | None:
        """When the step that is resting is due again, if one is."""
        return next((claim.until for claim in self.claims.values() if claim.is_deferred), None)

    @property
    def children(self) -> dict[str, str]:
        """The runs that it waits for, by step."""
        return {s: d.child for s, d in self.delays.items() if d.child and s not in self.results}

    @property
    def child_ids(self) -> list[str]:
        """Every run that it has begun, or was about to."""
        awaited = [delay.child for delay in self.delays.values() if delay.child]
        noted = [key.removeprefix(CHILD_NOTE) for key in self.notes if key.startswith(CHILD_NOTE)]
        return awaited + noted

    @property
    def is_writing(self) -> bool:
        """Whether an effect may be under way, or was when it ended. Any child may have one."""
        return bool(self.children) or any(claim.once for claim in self.claims.values())

    @property
    def has_written(self) -> bool:
        results = (r for r in self.results.values() if isinstance(r, ToolAnswered))
        return self.is_writing or any(result.may_have_written for result in results)

    @property
    def rating(self) -> Rated | None:
        """The latest, unless it was withdrawn."""
        is_rated = self.ratings and self.ratings[-1].score is not None
        return self.ratings[-1] if is_rated else None

    def is_news(self, charged: Charged) -> bool:
        """Each charge gives its attempt's total, so it may be repeated."""
        attempt = charged.step, charged.attempt
        is_newly_unpriced = charged.is_unpriced and attempt not in self.unpriced
        return is_newly_unpriced or charged.dollars > self.costs.get(attempt, 0)

    def was_denied(self, step: str) -> bool:
        """Whether a person refused the step's own call, and not one of a child run's."""
        refusals = (each for each in self.answers.values() if not (each.ok or each.timed_out))
        refused = (self.asked[answer.id] for answer in refusals)
        return any(a.step == step and a.kind == "approval" and not a.via for a in refused)

    def spent_by(self, now: float) -> float:
        is_stopped = self.is_paused or (self.holds_a_call and self.status == "waiting")
        return self.spent_seconds + (0 if is_stopped else max(0, now - self.last_at))

    def deadline(self, asked: Asked) -> float:
        beat = self.heartbeats.get(asked.id)
        return min(asked.until or inf, beat.until if beat else inf)

    def waits_only_for(self, kind: PendingKind) -> bool:
        return self.status == "waiting" and all(a.kind == kind for a in self.pending.values())

    def holds(self, step: str, attempt: int) -> bool:
        """An attempt keeps its step past its lease and its epoch, until another one takes it."""
        claim = self.claims.get(step)
        return not self.ended and claim is not None and claim.attempt == attempt

    def was_abandoned(self, entry: OfStep) -> bool:
        """Whether a later attempt has taken its step. A reader who joins late is spared it."""
        latest = self.results.get(entry.step) or self.claims[entry.step]
        return latest.attempt > entry.attempt

    def branch_of(self, entry: Entry) -> "BranchState | None":
        """The one whose step the entry is about."""
        about = self.asked.get(entry.id) if isinstance(entry, Answered | Heartbeat) else entry
        return self.branches.get(getattr(about, "step", "").partition("/")[0])


@dataclass(slots=True, kw_only=True)
class BranchState(RunState):
    opened: BranchOpened[Any]
    inner: list["BranchState"] = field(default_factory=list)  # Those that it has opened.
    run_seconds: float = 0  # What its run had spent when it ended.

    @property
    def is_held(self) -> bool:
        """Whether it only waits for a person."""
        if self.status == "waiting":
            return True
        is_resting = all(claim.is_deferred for claim in self.claims.values())
        return is_resting and any(branch.pending for branch in self.inner)
