"""What a session gives its Python caller."""

from collections import Counter
from dataclasses import dataclass, field, replace

from functions.api.compat.session_events import TokenUsage
from shared.core.errors import CortexError, ModelError
from shared.features.planning.answering import Finding
from shared.features.planning.errors import error_for
from shared.features.planning.views import task_results
from shared.llm.conversation import Json
from shared.runs.entries import Failure
from shared.runs.log import RunLog


@dataclass
class ValidationReport:
    composite_score: float
    passed: bool
    intent_match_score: float
    completeness_score: float
    coherence_score: float
    findings: list[Finding]


@dataclass
class TaskCompletion:
    total_tasks: int
    completed_tasks: int
    failed_tasks: int
    timed_out_tasks: int
    skipped_tasks: int


@dataclass
class SessionResult:
    """What came of a session, whether it completed or failed."""

    session_id: str
    """The run's id."""
    response: str | None
    """The answer. A session that failed may still have one."""
    error: str | None
    """Why it failed, or None."""
    node_outputs: dict[str, str]
    """The outputs of the completed tasks, by id."""
    files: dict[str, str]
    """The text of the tasks' files, by name."""
    binary_files: dict[str, bytes] = field(repr=False)
    """Documents and media, by name."""
    duration_seconds: float
    validation_report: ValidationReport | None
    """If the answer was scored: `composite_score`, `passed`, `findings`, `intent_match_score`,
    `completeness_score` and `coherence_score`.
    """
    task_completion: TaskCompletion
    """`total_tasks`, and how many completed, failed, timed out or were skipped."""
    token_usage: TokenUsage
    """`total_tokens`, and the same `by_provider`."""
    history_record: Json | None
    """What history keeps of it, if that is on."""
    _failure: Failure | None = field(default=None, repr=False)

    @classmethod
    def of(cls, log: RunLog, record: Json | None, made: dict[str, bytes]) -> "SessionResult":
        """Cortex makes the result with this, from the run's log."""
        notes, ended = log.state.notes, log.state.ended
        assert ended
        results = task_results(log.state)
        counts = Counter(result["status"] for result in results)
        report = None
        if scored := notes.get("validation"):
            findings = [Finding(**finding) for finding in scored.data["findings"]]
            report = replace(ValidationReport(**scored.data), findings=findings)
        cancelled = Failure("The session was cancelled.", "run_cancelled", 409)
        failure = cancelled if ended.status == "cancelled" else ended.error
        return cls(
            session_id=log.ref.id,
            response=ended.output,
            error=failure.message if failure else None,
            node_outputs={r["task"]: r["output"] for r in results if r["status"] == "completed"},
            files={r["file"]["name"]: r["output"] for r in results if r.get("file")},
            binary_files=made,
            duration_seconds=ended.at - log.created.at,
            validation_report=report,
            task_completion=TaskCompletion(
                total_tasks=len(results),
                completed_tasks=counts["completed"],
                failed_tasks=counts["failed"],
                timed_out_tasks=counts["timed_out"],
                skipped_tasks=counts["skipped"],
            ),
            token_usage=TokenUsage.of(log),
            history_record=record,
            _failure=failure,
        )

    def raise_for_error(self) -> None:
        """If the session failed, raise the `CortexException` that fits its failure."""
        if failure := self._failure:
            otherwise = ModelError if failure.code.startswith("provider") else CortexError
            raise error_for(failure, otherwise)
