"""`cortex eval`: try a change on past runs or on a file of cases."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, confirm

from cortex.cli.offline import printable
from cortex.cli.options import AsJson, ConfigFile, Tenant, looking_in
from shared.config import load_config
from shared.core.errors import CortexError
from shared.core.principal import DEFAULT_TENANT
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from cortex.cli.eval_report import Check
    from cortex.cli.evaluators import Evaluator

FAILED, NO_RESULT = 1, 2
ENDED = ("completed", "failed", "cancelled")
REQUEST_SECONDS = 120
HIGHEST_BAD_SCORE = "0.499999"
Names = list[str] | None


def _option(panel: str, about: str, *names: str, **options: Any) -> Any:
    return Option(*names, help=about, rich_help_panel=panel, **options)


def evaluate(
    entity: Annotated[str | None, Argument(help="The agent.")] = None,
    app: Annotated[Path | None, Option(help="Run here, with this file's agents.")] = None,
    url: Annotated[str | None, Option(help="Run on this server, with CORTEX_API_KEY.")] = None,
    instructions: Annotated[
        Path | None, _option("The change", "A file with other instructions.")
    ] = None,
    model: Annotated[str | None, _option("The change", "Another model.")] = None,
    live_reads: Annotated[
        bool, _option("The change", "Make reads that have no recording.", "--live-reads")
    ] = False,
    last: Annotated[int | None, _option("Cases", "The latest runs. Default: 200.")] = None,
    where: Annotated[Names, _option("Cases", "A filter of GET /v1/runs, as NAME=VALUE.")] = None,
    rated_badly: Annotated[
        bool, _option("Cases", "Only runs rated below 0.5. It needs a check.", "--rated-badly")
    ] = False,
    user: Annotated[str | None, _option("Cases", "Only this user's runs.")] = None,
    run: Annotated[Names, _option("Cases", "A run's id.")] = None,
    set_name: Annotated[str | None, _option("Cases", "A saved set.", "--set")] = None,
    cases: Annotated[Path | None, _option("Cases", "A YAML, JSON or JSONL file.")] = None,
    equals: Annotated[str | None, _option("Checks", "The answer is this.")] = None,
    contains: Annotated[Names, _option("Checks", "The answer has these words.")] = None,
    schema: Annotated[Path | None, _option("Checks", "The answer fits this file's.")] = None,
    calls: Annotated[Names, _option("Checks", "This tool is called.")] = None,
    never_calls: Annotated[Names, _option("Checks", "This tool is not called.")] = None,
    same_writes: Annotated[
        bool, _option("Checks", "It writes what the run wrote. The default.", "--same-writes")
    ] = False,
    same_output: Annotated[
        bool, _option("Checks", "It answers what the run answered.", "--same-output")
    ] = False,
    judge: Annotated[str | None, _option("Checks", "A criterion, for a model to judge.")] = None,
    judge_model: Annotated[str | None, _option("Checks", "Default: the default model.")] = None,
    check: Annotated[Names, _option("Checks", "A Python function, as FILE.py:NAME.")] = None,
    max_cost: Annotated[
        float | None, Option(help="Dollars. Default: twice the estimate, and at least 0.05.")
    ] = None,
    max_worse: Annotated[int, Option(min=0, help="How many cases may get worse.")] = 0,
    min_pass_rate: Annotated[
        float | None, Option(min=0, max=1, help="Default: 1 if there is no baseline.")
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Only say what it would cost.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Begin unasked, as in a script.")] = False,
    resume: Annotated[str | None, Option(help="Go on with this evaluation.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Replay past runs, or a file of cases, against a changed agent. No tool writes.

    It exits with 1 if the change fails, and with 2 if there is no whole result.
    """
    from cortex.cli.eval_report import load_checks, print_report

    with _failing_with_no_result():
        functions = load_checks(check or [])
        checks = _given(
            equals=equals,
            contains=contains,
            schema=schema and _data_in(schema),
            calls=calls,
            never_calls=never_calls,
            same_writes=same_writes,
            same_output=same_output,
            judge=judge,
        )
        body = _given(
            entity=entity,
            instructions=instructions and _text_in(instructions),
            model=model,
            live_reads=live_reads,
            runs=_given(last=last, ids=run, filters=_filters(where or [], rated_badly)),
            set=set_name,
            cases=cases and _data_in(cases),
            checks=checks,
            judge_model=judge_model,
            max_cost=max_cost,
        )
        if resume and (body or estimate):
            raise CortexError("--resume goes on as it began, so takes no agent, change or cases.")
        if functions:
            body["functions"] = list(functions)
        with _evaluator(app, url, config, tenant, user) as evaluator:
            if not resume:
                planned = evaluator.estimate(body)
                _say(_cost_in_words(planned))
                if estimate:
                    return print(json.dumps(planned)) if as_json else None
                if not yes and sys.stdin.isatty() and not confirm("Begin?", True, err=True):
                    raise Exit(NO_RESULT)
            view = _followed(evaluator, resume or evaluator.start(body)["id"])
            view = _with_functions(evaluator, view, functions)
            scored = evaluator.cases(view["id"])
    if as_json:
        print(json.dumps(view | {"cases": scored}))
    else:
        print_report(view["evaluation"], scored)
    raise Exit(_exit_code(view, max_worse, min_pass_rate))


def _with_functions(evaluator: "Evaluator", view: Json, functions: dict[str, "Check"]) -> Json:
    """They run here, and the evaluation is told, so that every report of it is the same."""
    from cortex.cli.eval_report import function_results

    names = view["evaluation"]["functions"]
    is_awaited = view["evaluation"]["awaits_functions"]
    if (functions or is_awaited) and set(names) != functions.keys():
        wanted = ", ".join(names) or "none"
        raise CortexError(f"--check: should name the functions that it began with: {wanted}.")
    if not is_awaited:
        return view
    results = function_results(evaluator.cases(view["id"]), functions)
    return evaluator.report_functions(view["id"], {"results": results})


def _exit_code(view: Json, max_worse: int, min_pass_rate: float | None) -> int:
    report = view["evaluation"]
    if view["status"] != "completed" or not report["candidate"]:
        why = "It was cancelled." if view["status"] == "cancelled" else "Its runs are gone."
        why = view["error"]["message"] if view["error"] else why
        _say(f"\nThere is no whole result. {why}")
        return NO_RESULT
    comparison = report["comparison"]
    if comparison and len(comparison["worse"]) > max_worse:
        return FAILED
    if min_pass_rate is None:
        min_pass_rate = 0 if comparison else 1
    return FAILED if report["candidate"]["pass_rate"] < min_pass_rate else 0


def _followed(evaluator: "Evaluator", run: str) -> Json:
    from cortex.cli.eval_report import cost_text

    _say(f"If this is cut off, go on with --resume {run}")
    shown = -1
    try:
        while True:
            view = evaluator.later(run)
            done, total = view["evaluation"]["done"], view["evaluation"]["cases"]
            tenths = done * 10 // total
            if sys.stderr.isatty():
                print(f"\r{done} of {total} cases, {cost_text(view)}", end="", file=sys.stderr)
            elif tenths > shown:
                _say(f"{done} of {total} cases, {cost_text(view)}")
            shown = tenths
            if view["status"] in ENDED:
                _say("\n" if sys.stderr.isatty() else "")
                return view
    except KeyboardInterrupt:
        evaluator.cancel(run)
        raise


@contextmanager
def _evaluator(
    app: Path | None, url: str | None, config: Path | None, tenant: str, user: str | None
) -> Iterator["Evaluator"]:
    from cortex.agents.local import LocalConnection
    from cortex.cli.client import connected, server_and_key
    from cortex.cli.evaluators import InProcess, OnServer
    from cortex.host.host import Host

    if not url:
        loaded = load_config(config or app, agents=[app] if app else [])
        connection = LocalConnection(Host(loaded, is_guest=True), tenant)
        with looking_in(tenant):
            yield InProcess(connection, connection.operator.acting_for(user))
        return
    if app or config or tenant != DEFAULT_TENANT:
        raise CortexError("With --url, the server has the agents, and the key has the tenant.")
    with connected(*server_and_key(url, None), user, REQUEST_SECONDS) as client:
        yield OnServer(client)


@contextmanager
def _failing_with_no_result() -> Iterator[None]:
    """CI must be able to tell a worse agent from an evaluation that did not run."""
    try:
        yield
    except CortexError as error:
        _say(error.message)
        raise Exit(NO_RESULT) from None


def _cost_in_words(planned: Json) -> str:
    cases = f"{planned['cases']} cases." if planned["cases"] > 1 else "1 case."
    if planned["estimated_cost"] is None:
        return f"{cases} A model has no price, so the cost is not known, and has no limit."
    cost, most = planned["estimated_cost"], planned["max_cost"]
    return f"{cases} It should cost about ${cost:.4f}. The limit is ${most:.4f}."


def _given(**values: Any) -> Json:
    return {
        name: value
        for name, value in values.items()
        if value is not None and value is not False and value != {}
    }


def _filters(pairs: list[str], rated_badly: bool) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise CortexError(f"--where: '{wrong[0]}' should be NAME=VALUE.")
    filters = {"max_score": HIGHEST_BAD_SCORE} if rated_badly else {}
    return filters | dict(pair.split("=", 1) for pair in pairs)


def _text_in(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise CortexError(f"{file} cannot be read: {error}") from None


def _data_in(file: Path) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    text = _text_in(file)
    try:
        if file.suffix == ".jsonl":
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        data = json.loads(text) if file.suffix == ".json" else YAML(typ="safe").load(text)
    except (ValueError, YAMLError) as error:
        raise CortexError(f"{file} cannot be read: {error}") from None
    if not data:
        raise CortexError(f"{file} is empty.")
    return json.loads(json.dumps(data, default=str))  # YAML reads a date as a date.


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
