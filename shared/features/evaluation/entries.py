"""What an evaluation's log holds. It has no words of any run, only their ids and verdicts."""

from dataclasses import dataclass, field
from typing import Literal

from shared.agents.task import AgentTask
from shared.features.evaluation.checks import Checks
from shared.features.evaluation.replays import AgentChange
from shared.llm.conversation import Json
from shared.runs.checks import AFTERWARDS
from shared.runs.entries import CustomResult
from shared.runs.task import RunTask, Subject

EVALUATION, EVALUATIONS = "evaluation", "evaluations"
Version = Literal["baseline", "candidate"]
FUNCTIONS_NOTE = f"{AFTERWARDS}functions"  # By step, the names of those that failed.


@dataclass(slots=True, kw_only=True)
class PlannedCase:
    """A past run, or else a case that the request brought."""

    source: str | None = None
    name: str | None = None
    task: AgentTask | None = None
    user: str | None = None
    checks: Checks = field(default_factory=Checks)


@dataclass(slots=True, kw_only=True)
class EvaluationTask(RunTask):
    entity: str
    definition: str  # A digest of the entity's settings as the evaluation began.
    change: AgentChange
    cases: list[PlannedCase]
    has_baseline: bool
    set_name: str | None
    checks: Checks
    judge_model: str
    estimated_cost: float | None
    max_cost: float | None
    long_answer_cost: float = 0
    functions: list[str] = field(default_factory=list)  # Checks that its client runs, and reports.

    def subject(self) -> Subject:
        return Subject(entity=self.entity, trial=EVALUATIONS)

    @property
    def versions(self) -> list[Version]:
        return ["baseline", "candidate"] if self.has_baseline else ["candidate"]


@dataclass(slots=True, kw_only=True)
class CaseScored(CustomResult):
    """One version's result on one case. Cost and time are those of its model calls."""

    run: str | None = None
    failed: list[str] = field(default_factory=list)
    unscored: str | None = None  # Why it has no verdict.
    cost: float = 0
    is_unpriced: bool = False  # The cost leaves out a call that has no price.
    seconds: float = 0
    divergences: int = 0
    type: Literal["case_scored"] = "case_scored"

    def event(self) -> Json:
        return {"type": "case.scored", **self.view()}

    def view(self) -> Json:
        return {
            "run": self.run,
            "passed": None if self.unscored else not self.failed,
            "failed": self.failed,
            "unscored": self.unscored,
            "cost": self.cost,
            "unpriced": self.is_unpriced,
            "seconds": self.seconds,
            "divergences": self.divergences,
        }


def step_of(case: int, version: Version) -> str:
    return f"main/{case}/{version}"


def reason_note(version: Version) -> str:
    """In the log of the case's replay."""
    return f"{AFTERWARDS}judge {version}"
