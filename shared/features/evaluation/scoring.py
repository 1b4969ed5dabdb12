"""One version's verdict on one case."""

from contextlib import suppress
from dataclasses import dataclass, replace

from shared.core.errors import LimitReached, ModelError, NotFound
from shared.core.fairness import computing
from shared.core.principal import Principal
from shared.features.evaluation import judge
from shared.features.evaluation.checks import Checks, failed_checks
from shared.features.evaluation.entries import (
    CaseScored,
    EvaluationTask,
    PlannedCase,
    Version,
    reason_note,
    step_of,
)
from shared.features.evaluation.guarding import masked_result
from shared.features.evaluation.replays import as_user_of
from shared.features.evaluation.results import CaseResult, result_of
from shared.features.evaluation.run_sets import RunSets
from shared.llm.guardrails.guard import Guard
from shared.llm.guardrails.verdicts import GuardrailBlocked
from shared.llm.routing.call import CallOptions
from shared.runs.entries import Ended
from shared.runs.feedback import note_afterwards
from shared.runs.log import RunLog, RunRef
from shared.runs.step_views import step_views
from shared.runs.steps import Attempt
from shared.services import Services

DELETED = "Its run has been deleted."
OVER_LIMIT = "max_cost was reached."


@dataclass(frozen=True)
class Trial:
    """One version on one case."""

    index: int
    case: PlannedCase
    version: Version

    @property
    def step(self) -> str:
        return step_of(self.index, self.version)

    @property
    def is_recorded(self) -> bool:
        """The baseline of a past run is that run itself."""
        return self.version == "baseline" and self.case.source is not None

    @property
    def replayed(self) -> "Trial":
        """Itself, or for a recorded run the trial that replays it."""
        return replace(self, version="candidate") if self.is_recorded else self

    @property
    def blocked_note(self) -> str:
        """In the evaluation's log, if a guardrail did not let its replay begin."""
        return f"blocked {self.step}"


@dataclass(frozen=True)
class Scorer:
    services: Services
    sets: RunSets

    async def record(self, trial: Trial, attempt: Attempt) -> None:
        log = attempt.log
        task = log.task_as(EvaluationTask)
        children = self.services.agents.driver.calls.children
        attempt.costs.shared = await children.shared_limit(log, task.max_cost)
        scored = CaseScored(step=attempt.step, attempt=attempt.number)
        try:
            await self._fill_in(scored, log, task, trial)
        except LimitReached:
            scored.unscored = OVER_LIMIT
        except (ModelError, GuardrailBlocked) as error:
            if await attempt.rest_after(error):
                return
            scored.unscored = f"The judge failed ({error.code})."
        await attempt.record(scored)

    async def source_of(self, log: RunLog, case: PlannedCase) -> RunLog | None:
        if case.source:
            with suppress(NotFound):
                return await self.services.runs.get(log.created.caller, case.source)
        return None

    def replay_of(self, log: RunLog, trial: Trial) -> RunLog:
        name = f"case {log.ref.id} {trial.replayed.step}"
        return self.services.runs.log_for(log.created.caller, name)

    async def _fill_in(
        self, scored: CaseScored, log: RunLog, task: EvaluationTask, trial: Trial
    ) -> None:
        if trial.blocked_note in log.state.notes:
            scored.failed = ["guardrails"]
            return
        source = await self.source_of(log, trial.case)
        run = source if trial.is_recorded else self.replay_of(log, trial)
        ended = (await run.refresh()).ended if run else None
        if not (run and ended) or (trial.case.source and not source):
            scored.unscored = DELETED
            return
        guard = await self._guard_for(log, task, trial.case, source)
        result = masked_result(guard, result_of(run))
        model_steps = [step for step in await step_views(run) if step["kind"] == "model"]
        scored.run = run.ref.id
        scored.cost = round(sum(step["cost"] or 0 for step in model_steps), 9)
        unpriced = {step for step, _ in run.state.unpriced}
        scored.is_unpriced = any(step["step"] in unpriced for step in model_steps)
        scored.seconds = round(sum(step["seconds"] or 0 for step in model_steps), 3)
        if not trial.is_recorded:
            scored.divergences = len(result.divergences)
            scored.unscored = _why_no_verdict(ended)
        if scored.unscored:
            return
        checks = await self._checks_for(log, task, trial.case)
        if guard:
            checks = guard.masked(checks)
        recorded = masked_result(guard, result_of(source)) if source else None
        scored.failed = await computing.run(failed_checks, checks, result, recorded)
        if scored.failed or "judge" not in checks:
            return
        if not await self._is_judged_good(log, trial, guard, checks["judge"], result):
            scored.failed = ["judge"]

    async def _is_judged_good(
        self, log: RunLog, trial: Trial, guard: Guard | None, criterion: str, result: CaseResult
    ) -> bool:
        caller = replace(log.created.caller.as_key, models=None)
        options = CallOptions(caller, use_cache=False, guard=guard and guard.for_own_calls())
        model = log.task_as(EvaluationTask).judge_model
        verdict = await judge.verdict(self.services.router, options, model, criterion, result)
        # It quotes the user, so it goes where their words are erased, and leaves the source alone.
        replay = self.replay_of(log, trial)
        note = reason_note(trial.version)
        await note_afterwards(self.services.runs, replay, note, {"text": verdict.reason})
        return verdict.passed

    async def _guard_for(
        self, log: RunLog, task: EvaluationTask, case: PlannedCase, source: RunLog | None
    ) -> Guard | None:
        """That of the case's replay."""
        agents = self.services.agents
        entity = await agents.entities.get(log.created.caller, task.entity)
        return agents.starter.guarding.intake(caller_for(log, case, source), entity).guard

    async def _checks_for(self, log: RunLog, task: EvaluationTask, case: PlannedCase) -> Checks:
        """A case's own take the place of the evaluation's of the same names."""
        own = case.checks
        if task.set_name and case.source:
            own = await self.sets.checks_of(task.set_name, RunRef(log.ref.tenant, case.source))
        given = task.checks | own
        return given if given or task.functions else {"same_writes": True}


def caller_for(log: RunLog, case: PlannedCase, source: RunLog | None) -> Principal:
    caller = log.created.caller
    return as_user_of(caller, source) if source else caller.acting_for(case.user)


def _why_no_verdict(ended: Ended) -> str | None:
    """What says nothing about the version: an outage, a spent budget, or the evaluation's limit."""
    error = ended.error
    if ended.status == "cancelled":
        return "Its replay was cancelled."
    if not error:
        return None
    if error.code == LimitReached.code and "'s max_cost" in error.message:
        return OVER_LIMIT
    is_outage = ended.unanswered and error.status >= 500 and error.code != "empty_answer"
    if is_outage or error.status in (402, 429):
        return f"Its model could not be asked ({error.code})."
    return None
