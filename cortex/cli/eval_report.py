"""An evaluation's report in the terminal, with the checks that only this process may run."""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import cast

from cortex.cli.offline import printable
from shared.core.errors import CortexError
from shared.features.evaluation.checks import as_text
from shared.features.evaluation.report import NOT_REPORTED
from shared.features.evaluation.results import CaseResult, MadeCall
from shared.llm.conversation import Json

Check = Callable[[CaseResult], object]
SHOWN_CASES, SHOWN_CHARACTERS = 10, 160
BY_CHANCE = 0.05


def load_checks(names: list[str]) -> dict[str, Check]:
    """From `file.py:function`, by the function's name."""
    checks = {}
    for name in names:
        file, _, function = name.rpartition(":")
        if not Path(file).is_file():
            message = f"--check: should be FILE.py:FUNCTION, and there is no file '{file}'."
            raise CortexError(message)
        if function in checks:
            raise CortexError(f"--check: two functions are named '{function}'.")
        sys.path.insert(0, str(Path(file).resolve().parent))
        try:
            found = runpy.run_path(file).get(function)
        except Exception as error:
            raise CortexError(f"--check: {file} raised {error!r}.") from None
        if not callable(found):
            raise CortexError(f"--check: {file} has no function '{function}'.")
        checks[function] = cast(Check, found)
    return checks


def function_results(cases: list[Json], checks: dict[str, Check]) -> list[Json]:
    """For the runs that have passed all other checks."""
    results = []
    for case in cases:
        for version in ("baseline", "candidate"):
            score = case[version]
            if not score or score["failed"] or score["unscored"] != NOT_REPORTED:
                continue
            if shown := score["result"]:
                calls = [MadeCall(**each) for each in shown["calls"]]
                result = CaseResult(**shown | {"calls": calls})
                failed = [name for name in checks if not _passes(name, checks[name], result)]
                results.append({"index": case["index"], "version": version, "failed": failed})
    return results


def _passes(name: str, check: Check, result: CaseResult) -> bool:
    try:
        verdict = check(result)
    except Exception as error:
        raise CortexError(f"--check: {name} raised {error!r} on {result.run}.") from None
    if not isinstance(verdict, bool):
        raise CortexError(f"--check: {name} should return True or False, not {verdict!r}.")
    return verdict


def print_report(report: Json, cases: list[Json]) -> None:
    versions = {name: report[name] for name in ("baseline", "candidate") if report[name]}
    if not versions:
        return
    columns = [["", "Passed", "Pass rate (95%)", "Model cost", "Model time (median)", "Diverged"]]
    columns += [[name.title(), *_figures(summary)] for name, summary in versions.items()]
    widths = [max(map(len, column)) + 2 for column in columns]
    for row in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if left_out := len(cases) - report["candidate"]["cases"]:
        print(f"\n{left_out} of {len(cases)} cases have no verdict, and are left out.")
    if not report["live_reads"] and (unread := sum(map(_lacked_a_read, cases))):
        print(f"\nIn {unread} of {len(cases)} cases a read had no recording, so it gave nothing.")
        print("Their answers may be worse than real ones. --live-reads makes such reads.")
    if comparison := report["comparison"]:
        print(f"\n{_in_words(comparison)}")
        bad = [case for case in cases if case["change"] == "worse"]
    else:
        bad = [case for case in cases if case["candidate"] and case["candidate"]["failed"]]
    for case in bad[:SHOWN_CASES]:
        _print_case(case)
    if len(bad) > SHOWN_CASES:
        print(f"\n--json lists the other {len(bad) - SHOWN_CASES}.")


def cost_text(priced: Json) -> str:
    """Of a run or a summary, whose `cost` leaves out what is `unpriced`."""
    cost = priced["cost"]
    dollars = "<$0.0001" if 0 < cost < 0.0001 else f"${cost:.4f}"
    if not priced["unpriced"]:
        return dollars
    return f"{dollars} + no price" if cost else "No price"


def _lacked_a_read(case: Json) -> bool:
    result = case["candidate"] and case["candidate"]["result"]
    calls = result["calls"] if result else []
    return any(call["diverged"] and not call["writes"] for call in calls)


def _figures(summary: Json) -> list[str]:
    low, high = summary["interval"]
    return [
        f"{summary['passed']} of {summary['cases']}",
        f"{summary['pass_rate']:.0%} ({low:.0%} to {high:.0%})",
        cost_text(summary),
        f"{summary['median_seconds']:.2f} s",
        str(summary["diverged"]),
    ]


def _in_words(comparison: Json) -> str:
    worse, better = len(comparison["worse"]), len(comparison["better"])
    if not (worse or better):
        return "No case got worse or better."
    p_value = comparison["p_value"]
    reading = "is unlikely to be chance" if p_value < BY_CHANCE else "may be chance"
    return (
        f"{worse} got worse and {better} got better. The difference {reading} (p = {p_value:.2g})."
    )


def _print_case(case: Json) -> None:
    name = case["name"] or case["source"] or f"Case {case['index']}"
    print(printable(f"\n{name} failed {', '.join(case['candidate']['failed'])}"))
    if result := case["candidate"]["result"]:
        print(f"  Asked:     {_short(result['input'])}")
    for version in ("baseline", "candidate"):
        if result := case[version] and case[version]["result"]:
            calls = [f"{c['tool']}({json.dumps(c['arguments'])})" for c in result["calls"]]
            print(f"  {version.title() + ':':<11}{result['run']}")
            for line in (*calls, result["error"] or as_text(result["output"])):
                print(f"    {_short(line)}")
    if reason := case["candidate"]["reason"]:
        print(f"  Judge:     {_short(reason)}")


def _short(text: str) -> str:
    line = " ".join(text.split())
    return printable(line if len(line) <= SHOWN_CHARACTERS else f"{line[:SHOWN_CHARACTERS]}…")
