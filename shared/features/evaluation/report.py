"""Two versions side by side, from each case's scores."""

from collections.abc import Sequence
from dataclasses import replace
from math import comb, sqrt
from statistics import NormalDist, median

from shared.features.evaluation.entries import FUNCTIONS_NOTE, CaseScored, EvaluationTask, step_of
from shared.llm.conversation import Json
from shared.runs.state import RunState

Z = NormalDist().inv_cdf(0.975)
NOT_REPORTED = "Its Python checks have not been reported."


def scores_in(state: RunState, task: EvaluationTask) -> list[Json]:
    """For each case, the scores that it has so far."""
    cases = []
    for index, case in enumerate(task.cases):
        scores: Json = {"baseline": None, "candidate": None}
        for version in task.versions:
            scored = state.results.get(step_of(index, version))
            if isinstance(scored, CaseScored):
                scores[version] = _with_functions(scored, state, task).view()
        cases.append({"index": index, "name": case.name, "source": case.source, **scores})
    return cases


def awaits_functions(state: RunState, task: EvaluationTask) -> bool:
    return bool(task.functions) and FUNCTIONS_NOTE not in state.notes


def _with_functions(scored: CaseScored, state: RunState, task: EvaluationTask) -> CaseScored:
    """Until its client has reported them, any pass rate would be a wrong one."""
    if scored.unscored or not task.functions:
        return scored
    note = state.notes.get(FUNCTIONS_NOTE)
    failed = note.data.get(scored.step) if note else None
    if note and scored.failed:
        return scored
    if failed is None:
        return replace(scored, unscored=NOT_REPORTED)
    return replace(scored, failed=failed)


def change_in(case: Json) -> str | None:
    before, after = _verdict(case["baseline"]), _verdict(case["candidate"])
    if before is None or after is None:
        return None
    if before == after:
        return "same"
    return "better" if after else "worse"


def report_of(cases: Sequence[Json], has_baseline: bool) -> Json:
    """Only cases that both versions have a verdict on count, so that their figures compare."""
    if not has_baseline:
        scores = [case["candidate"] for case in cases if _verdict(case["candidate"]) is not None]
        return {"baseline": None, "candidate": _summary(scores), "comparison": None}
    paired = [case for case in cases if change_in(case)]
    worse = [case["index"] for case in paired if change_in(case) == "worse"]
    better = [case["index"] for case in paired if change_in(case) == "better"]
    p_value = sign_test(len(worse), len(better))
    return {
        "baseline": _summary([case["baseline"] for case in paired]),
        "candidate": _summary([case["candidate"] for case in paired]),
        "comparison": {"worse": worse, "better": better, "p_value": p_value},
    }


def wilson_interval(passed: int, total: int) -> tuple[float, float]:
    """At 95%. Unlike the usual normal interval, it holds for few cases and for rates near 1."""
    centre = (passed + Z**2 / 2) / (total + Z**2)
    spread = Z * sqrt(passed * (total - passed) / total + Z**2 / 4) / (total + Z**2)
    return round(max(0, centre - spread), 4), round(min(1, centre + spread), 4)


def sign_test(worse: int, better: int) -> float:
    """McNemar's exact test: the chance of so uneven a split, if neither version were better."""
    changed = worse + better
    as_uneven = sum(comb(changed, count) for count in range(min(worse, better) + 1))
    return min(1.0, 2 * as_uneven / (1 << changed))


def _verdict(score: Json | None) -> bool | None:
    return score["passed"] if score else None


def _summary(scores: list[Json]) -> Json | None:
    if not scores:
        return None
    passed = sum(score["passed"] for score in scores)
    return {
        "cases": len(scores),
        "passed": passed,
        "pass_rate": round(passed / len(scores), 4),
        "interval": wilson_interval(passed, len(scores)),
        "cost": round(sum(score["cost"] for score in scores), 9),
        "unpriced": any(score["unpriced"] for score in scores),
        "median_seconds": round(median(score["seconds"] for score in scores), 3),
        "diverged": sum(score["divergences"] > 0 for score in scores),
    }
