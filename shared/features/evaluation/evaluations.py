"""From a request for an evaluation to its run, and from that to its cases."""

from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Required

from pydantic import Field, NonNegativeInt, PositiveFloat, with_config
from typing_extensions import TypedDict

from shared.agents.entities import Entity
from shared.agents.rounds import task_of
from shared.core.errors import Conflict, InvalidRequest, NotFound
from shared.core.principal import Principal
from shared.core.validation import CLOSED
from shared.features.evaluation.cases import Case, task_for_case
from shared.features.evaluation.checks import Checks, Few, Words, check_spelling
from shared.features.evaluation.entries import (
    EVALUATION,
    FUNCTIONS_NOTE,
    EvaluationTask,
    PlannedCase,
    Version,
    reason_note,
    step_of,
)
from shared.features.evaluation.estimate import Estimator
from shared.features.evaluation.guarding import guarded_task
from shared.features.evaluation.replays import AgentChange, Replays, why_not_replayable
from shared.features.evaluation.report import awaits_functions, change_in, scores_in
from shared.features.evaluation.results import result_of
from shared.features.evaluation.run_sets import RunSets
from shared.llm.conversation import Json
from shared.llm.guardrails.verdicts import GuardrailBlocked
from shared.runs.entries import Noted
from shared.runs.feedback import list_again, note_afterwards
from shared.runs.log import RunLog
from shared.runs.queries import matching_runs
from shared.services import Services

MAX_CASES = 1000
"""Limit: Cases in one evaluation. More are refused."""
USUAL_CASES = 200
MOST_SKIPPED = 5000  # Runs that cannot be replayed, in one selection.
FunctionName = Annotated[str, Field(min_length=1, max_length=100)]


@with_config(CLOSED)
class RunSelection(TypedDict, total=False):
    """The latest runs that `GET /v1/runs` lists for these filters. By default, completed ones."""

    last: Annotated[int, Field(ge=1, le=MAX_CASES)]
    ids: Annotated[list[str], Field(min_length=1, max_length=MAX_CASES)]
    filters: dict[str, str]


@with_config(CLOSED)
class NewEvaluation(TypedDict, total=False):
    """It takes at most one of `runs`, `set` and `cases`.

    `functions` names checks that the client runs by itself. It has no verdicts until they are sent.
    """

    entity: Required[Words]
    instructions: Annotated[str, Field(min_length=1)] | None
    """Other instructions to try."""
    model: Words | None
    """Another model to try."""
    live_reads: bool
    """Whether a read that has no recording is really made."""
    runs: RunSelection
    set: Words
    """The name of a set of runs."""
    cases: Annotated[list[Case], Field(min_length=1, max_length=MAX_CASES)]
    """With `instructions` or `model`, each also runs on the unchanged agent, as its baseline."""
    checks: Checks
    """By default a run passes if it completes and makes the recorded writes."""
    functions: Annotated[list[FunctionName], Few]
    judge_model: Words | None
    """The model of the check `judge`, in place of the default one."""
    max_cost: PositiveFloat | None
    """In dollars. By default it is twice the estimate, and at least 0.05. A call is made only if a
    usual answer still fits, so only an unusually long last answer can pass it.
    """


@with_config(CLOSED)
class FunctionResult(TypedDict):
    """`failed` names those of the evaluation's `functions` that this version of the case failed."""

    index: NonNegativeInt
    version: Version
    failed: Annotated[list[FunctionName], Few]


@with_config(CLOSED)
class FunctionResults(TypedDict):
    """A version that passed the other checks, and is not among these, has no verdict."""

    results: Annotated[list[FunctionResult], Field(max_length=2 * MAX_CASES)]


@dataclass(frozen=True)
class Evaluations:
    services: Services
    replays: Replays
    sets: RunSets

    async def estimate(self, caller: Principal, body: NewEvaluation) -> Json:
        task = await self._task_for(caller, body)
        costs = {"estimated_cost": task.estimated_cost, "max_cost": task.max_cost}
        return {"object": "evaluation.estimate", "cases": len(task.cases), **costs}

    async def start(self, caller: Principal, body: NewEvaluation) -> RunLog:
        task = await self._task_for(caller, body)
        log = self.services.runs.log_for(caller, None)
        await self.services.runs.start(log, EVALUATION, caller, task)
        return log

    async def get(self, caller: Principal, run_id: str) -> RunLog:
        log = await self.services.runs.get(caller, run_id)
        if log.created.workflow != EVALUATION:
            raise NotFound(f"{log.ref.id} is no evaluation.", code="evaluation_not_found")
        return log

    async def cases(
        self, caller: Principal, log: RunLog, start: int, most: int, change: str | None = None
    ) -> list[Json]:
        """With what each run said and did, for as long as that run is kept."""
        task = log.task_as(EvaluationTask)
        scored = scores_in(log.state, task)[start:]
        cases: list[Json] = [case | {"change": change_in(case)} for case in scored]
        cases = [case for case in cases if change in (None, case["change"])][:most]
        for case in cases:
            await self._add_words(caller, case, task.versions)
        return cases

    async def report_functions(self, caller: Principal, log: RunLog, body: FunctionResults) -> None:
        caller.check_backend("evaluations")
        task = log.task_as(EvaluationTask)
        if not (log.state.ended and awaits_functions(log.state, task)):
            message = f"{log.ref.id} has not ended, has no `functions`, or has their results."
            raise Conflict(message, code="no_results_awaited")
        failed = {}
        for number, result in enumerate(body["results"]):
            step = step_of(result["index"], result["version"])
            field = f"results[{number}]"
            if step not in log.state.results:
                raise InvalidRequest(f"{field}: is no scored case", field=field)
            if unknown := set(result["failed"]) - set(task.functions):
                message = f"{field}: '{min(unknown)}' is not among the evaluation's functions"
                raise InvalidRequest(message, field=field)
            failed[step] = result["failed"]
        await note_afterwards(self.services.runs, log, FUNCTIONS_NOTE, failed)
        await list_again(self.services.runs, log)

    async def _add_words(self, caller: Principal, case: Json, versions: list[Version]) -> None:
        """What each version did, and the judge's reason."""
        scores = {version: case[version] for version in versions if case[version]}
        notes: dict[str, Noted] = {}
        for score in scores.values():
            score["result"] = None
            with suppress(NotFound):
                run = await self.services.runs.get(caller, score["run"] or "")
                score["result"] = asdict(result_of(run))
                notes |= run.state.notes
        for version, score in scores.items():
            note = notes.get(reason_note(version))
            score["reason"] = note.data["text"] if note else None

    async def _masked(
        self, caller: Principal, entity: Entity, case: PlannedCase, field: str
    ) -> PlannedCase:
        """Before it is stored. The guardrails' checks are made as its replay begins."""
        intake = self.services.agents.starter.guarding.intake(caller.acting_for(case.user), entity)
        guard = intake.guard
        if not (guard and case.task):
            return case
        try:
            task = await guarded_task(replace(intake, guard=guard.without_checks()), case.task)
        except GuardrailBlocked as error:
            raise InvalidRequest(
                f"{field}: {error.message}", field=field, code=error.code
            ) from None
        name, checks = guard.masked([case.name, case.checks])
        return replace(case, task=task, name=name, checks=checks)

    async def _task_for(self, caller: Principal, body: NewEvaluation) -> EvaluationTask:
        caller.check_backend("evaluations")
        if len(body.keys() & {"runs", "set", "cases"}) > 1:
            raise InvalidRequest("body: should have at most one of `runs`, `set` and `cases`")
        change = AgentChange(
            instructions=body.get("instructions"),
            model=body.get("model"),
            live_reads=body.get("live_reads", False),
        )
        entity = await self.replays.check_allowed(caller, body["entity"], change)
        checks = body.get("checks", {})
        functions = body.get("functions", [])
        if "max_score" in body.get("runs", {}).get("filters", {}) and not (checks or functions):
            # By the default check, a run that was put right would count as worse.
            message = "checks: are needed for runs that were rated badly, to say what is good"
            raise InvalidRequest(message, field="checks")
        if "cases" in body:
            given = enumerate(_given_cases(caller, entity, body["cases"], checks))
            cases = [await self._masked(caller, entity, case, f"cases[{n}]") for n, case in given]
            sources = []
        else:
            sources = await self._selected(caller, entity, body)
            cases = [PlannedCase(source=log.ref.id) for log in sources]
        for requested in {task_of(log).model for log in sources} - {None}:
            await self.replays.check_allowed(caller, entity.id, change, requested)
        await self._check_tool_names(entity, checks, cases, sources)
        task = EvaluationTask(
            entity=entity.id,
            definition=await self.services.agents.editor.versions.for_run(caller.tenant, entity),
            change=change,
            cases=cases,
            has_baseline=bool(sources or change.instructions or change.model),
            set_name=body.get("set"),
            checks=checks,
            functions=functions,
            judge_model=body.get("judge_model") or self.services.config.default_model,
            estimated_cost=None,
            max_cost=body.get("max_cost"),
        )
        await Estimator(self.services, self.replays, self.sets).fill_in(
            caller, task, entity, sources
        )
        return task

    async def _check_tool_names(
        self, entity: Entity, checks: Checks, cases: list[PlannedCase], sources: list[RunLog]
    ) -> None:
        all_checks = [checks, *(case.checks for case in cases)]
        forbidden = {name for each in all_checks for name in each.get("never_calls", ())}
        if not forbidden:
            return
        registry = self.services.agents.tools
        selection = await registry.for_entity(entity)
        tools = {tool.spec.name for tool in selection.tools.values()}
        tools.update(registry.checks.tool_names(entity.settings))
        tools.update(call.tool for log in sources for call in result_of(log).calls)
        tools.update(spec.name for case in cases if case.task for spec in case.task.caller_tools)
        check_spelling(sorted(name for name in forbidden if not selection.why_down(name)), tools)

    async def _selected(
        self, caller: Principal, entity: Entity, body: NewEvaluation
    ) -> list[RunLog]:
        selection = body.get("runs", {})
        if "set" in body:
            members = await self.sets.members(caller, body["set"])
            ids = [saved.run for saved in members if saved.summary["entity"] == entity.id]
            if len(ids) > MAX_CASES:
                raise InvalidRequest(f"set: has more than {MAX_CASES} runs", field="set")
            logs = [await self.services.runs.get(caller, each) for each in ids]
        elif "ids" in selection:
            if len(selection) > 1:
                raise InvalidRequest("runs: with `ids`, takes nothing else", field="runs")
            ids = list(dict.fromkeys(selection["ids"]))  # A repeat would count as more evidence.
            logs = [await self._named(caller, entity, each) for each in ids]
        else:
            logs = await self._latest(caller, entity, selection)
        if not logs:
            message = f"No run of '{entity.id}' that can be replayed is in this selection."
            raise InvalidRequest(message, field="runs", code="no_cases")
        return logs

    async def _named(self, caller: Principal, entity: Entity, run_id: str) -> RunLog:
        log = await self.services.runs.get(caller, run_id)
        why = why_not_replayable(log)
        if not why and (task_of(log).entity != entity.id or not log.state.ended):
            why = f"{log.ref.id} is no ended run of '{entity.id}'"
        if why:
            raise InvalidRequest(f"runs.ids: {why}", field="runs.ids")
        return log

    async def _latest(
        self, caller: Principal, entity: Entity, selection: RunSelection
    ) -> list[RunLog]:
        runs = self.services.runs
        given = selection.get("filters", {})
        if fixed := given.keys() & {"entity", "pathway", "replay_of"}:
            field = f"runs.filters.{min(fixed)}"
            raise InvalidRequest(f"{field}: cannot narrow an agent's own runs", field=field)
        filters = {"status": "completed"} | given | {"entity": entity.id}
        logs: list[RunLog] = []
        skipped = 0
        async with aclosing(matching_runs(runs, caller, filters)) as views:
            async for view in views:
                with suppress(NotFound):
                    log = await runs.get(caller, view["id"])
                    if log.state.ended and not why_not_replayable(log):
                        logs.append(log)
                    else:
                        skipped += 1
                if len(logs) == selection.get("last", USUAL_CASES) or skipped == MOST_SKIPPED:
                    break
        return logs


def _given_cases(
    caller: Principal, entity: Entity, cases: list[Case], checks: Checks
) -> list[PlannedCase]:
    planned = []
    for index, case in enumerate(cases):
        own = case.get("checks", {})
        both = checks | own
        if both.get("same_writes") or both.get("same_output"):
            message = f"cases[{index}]: has no recorded run for `same_writes` or `same_output`"
            raise InvalidRequest(message, field="cases")
        task = task_for_case(entity.id, case, f"cases[{index}]")
        user = caller.acting_for(case.get("user")).user
        planned.append(PlannedCase(name=case.get("name"), task=task, user=user, checks=own))
    return planned
