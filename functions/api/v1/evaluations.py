"""Evaluations. Each is a run, so `/v1/runs/{id}` also cancels it, deletes it and streams it."""

from typing import Annotated, Any, Literal

from fastapi import Query
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.parameters import USUAL_PAGE, PageSize
from functions.api.http.responses import (
    JsonResponse,
    PageShape,
    ReplyShape,
    page_of,
    searched_page,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import RunView, SearchedPageShape
from shared.features.evaluation.entries import EVALUATIONS
from shared.features.evaluation.evaluations import Evaluations, FunctionResults, NewEvaluation
from shared.features.evaluation.feature import EvaluationFeature
from shared.runs.queries import page_of_runs
from shared.runs.views import run_view

router = GuardedRouter("Evaluation")
CaseChange = Literal["worse", "better", "same"]


class EstimateView(ReplyShape):
    """The costs are null if a model has no price."""

    object: Literal["evaluation.estimate"]
    cases: int
    estimated_cost: float | None
    max_cost: float | None


class VersionSummary(ReplyShape):
    """`interval` is Wilson's, at 95%. Cost and time are those of the agent's own model calls."""

    cases: int
    passed: int
    pass_rate: float
    interval: list[float]
    cost: float
    unpriced: bool
    """Whether the cost leaves out a call that has no price."""
    median_seconds: float
    diverged: int


class Comparison(ReplyShape):
    """Cases by their index. `p_value` is that of McNemar's exact test."""

    worse: list[int]
    better: list[int]
    p_value: float


class EvaluationReport(ReplyShape):
    """While it `awaits_functions`, no case has a verdict."""

    instructions: str | None
    model: str | None
    live_reads: bool
    functions: list[str]
    awaits_functions: bool
    cases: int
    done: int
    estimated_cost: float | None
    max_cost: float | None
    baseline: VersionSummary | None
    candidate: VersionSummary | None
    comparison: Comparison | None


class EvaluationView(RunView):
    evaluation: EvaluationReport  # type: ignore[assignment]


class EvaluationList(SearchedPageShape):
    data: list[EvaluationView]


class MadeCallView(ReplyShape):
    tool: str
    arguments: Any
    writes: bool
    diverged: bool


class CaseResultView(ReplyShape):
    run: str
    status: str
    input: str
    output: Any
    error: str | None
    calls: list[MadeCallView]


class ScoreView(ReplyShape):
    """`failed` names checks, and `reason` is the judge's. That and `result` go with their runs."""

    run: str | None
    passed: bool | None
    failed: list[str]
    reason: str | None
    unscored: str | None
    cost: float
    unpriced: bool
    """Whether the cost leaves out a call that has no price."""
    seconds: float
    divergences: int
    result: CaseResultView | None


class ScoredCaseView(ReplyShape):
    index: int
    name: str | None
    source: str | None
    change: CaseChange | None
    baseline: ScoreView | None
    candidate: ScoreView | None


class ScoredCaseList(PageShape):
    data: list[ScoredCaseView]


@router.post("/v1/evaluations/estimate", response_model=EstimateView)
async def estimate_evaluation(call: CurrentCall, body: NewEvaluation) -> Response:
    """Say what an evaluation would cost, without starting it."""
    return JsonResponse(await _evaluations(call).estimate(call.principal, body))


@router.post("/v1/evaluations", status_code=202, response_model=EvaluationView)
async def create_evaluation(call: CurrentCall, body: NewEvaluation) -> Response:
    """Replay runs or cases against a changed agent, and compare the two versions.

    It takes an operator's or a service's key. An evaluation is a run, so `/v1/runs/{id}` also
    streams, cancels and deletes it.
    """
    log = await _evaluations(call).start(call.principal, body)
    return JsonResponse(run_view(log), 202, {"location": f"/v1/evaluations/{log.ref.id}"})


@router.get("/v1/evaluations", response_model=EvaluationList)
async def list_evaluations(
    call: CurrentCall,
    limit: PageSize = USUAL_PAGE,
    after: str | None = None,
    entity: str | None = None,
) -> Response:
    """List evaluations, newest first."""
    filters = {"entity": entity} if entity else {}
    runs = call.services.runs
    views, cursor = await page_of_runs(runs, call.principal, after, limit, filters, EVALUATIONS)
    return searched_page(views, cursor)


@router.get("/v1/evaluations/{id}", response_model=EvaluationView)
async def get_evaluation(call: CurrentCall, id: str) -> Response:
    """Get an evaluation's progress and its report."""
    return JsonResponse(run_view(await _evaluations(call).get(call.principal, id)))


@router.get("/v1/evaluations/{id}/cases", response_model=ScoredCaseList)
async def list_evaluation_cases(
    call: CurrentCall,
    id: str,
    limit: PageSize = USUAL_PAGE,
    after: Annotated[int | None, Query(ge=0, description="A case's index.")] = None,
    change: CaseChange | None = None,
) -> Response:
    """List each case's result. `change=worse` lists only those that got worse."""
    evaluations = _evaluations(call)
    log = await evaluations.get(call.principal, id)
    start = 0 if after is None else after + 1
    return page_of(await evaluations.cases(call.principal, log, start, limit + 1, change), limit)


@router.post("/v1/evaluations/{id}/functions", response_model=EvaluationView)
async def report_function_results(call: CurrentCall, id: str, body: FunctionResults) -> Response:
    """Send what the client's own checks found, once the evaluation has ended."""
    evaluations = _evaluations(call)
    log = await evaluations.get(call.principal, id)
    await evaluations.report_functions(call.principal, log, body)
    return JsonResponse(run_view(log))


def _evaluations(call: Call) -> Evaluations:
    return call.services.feature(EvaluationFeature).evaluations
