"""`cortex runs`. It opens the store, so no server need be running."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import opened, operator_of, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.core.errors import CortexError
from shared.core.principal import DEFAULT_TENANT
from shared.llm.conversation import Json
from shared.runs.cancelling import ask_to_cancel
from shared.runs.queries import matching_runs

runs = CommandGroup("List, show, cancel and save runs.")
RunId = Annotated[str, Argument(help="The run's id, or its GraphQL request id.")]
Filter = Annotated[str | None, Option(help="Only runs with this value.")]
COLUMNS = ("id", "status", "entity", "pathway", "user", "thread", "created_at", "tokens", "cost")
STEP_COLUMNS = ("step", "model", "tool", "outcome", "input", "output", "cost", "seconds")


@runs.command("list")
async def list_runs(
    status: Filter = None,
    entity: Filter = None,
    thread: Filter = None,
    user: Filter = None,
    limit: Annotated[int, Option(min=1)] = 20,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List runs, newest first."""
    given = {"status": status, "entity": entity, "thread": thread}
    filters = {name: value for name, value in given.items() if value}
    views = []
    async with opened(load_config(config)) as services:
        async for view in matching_runs(services.runs, operator_of(tenant, user), filters):
            views.append(view)
            if len(views) == limit:
                break
    show(views if as_json else [_with_tokens(view) for view in views], as_json, COLUMNS, tenant)


@runs.command("show")
async def show_run(
    run_id: RunId,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show a run, with each step's model, tokens, cost and time."""
    from shared.runs.step_views import step_views
    from shared.runs.views import run_view

    async with opened(load_config(config)) as services:
        log = await services.runs.get(operator_of(tenant), run_id)
        run: Json = run_view(log) | {"steps": await step_views(log)}
    if as_json:
        print(json.dumps(run))
        return
    show([_with_tokens(run)], False, COLUMNS)
    if run["steps"]:
        print()
        show([_with_token_counts(step) for step in run["steps"]], False, STEP_COLUMNS)
    notes = [
        f"Waiting for {p['kind']} {p['id']}: {p['tool']} {json.dumps(p['arguments'])}"
        for p in run["pending"]
    ]
    notes += [
        f"{e['tool']} was approved with {json.dumps(e['arguments'])}, "
        f"in place of {json.dumps(e['proposed_arguments'])}"
        for e in run.get("edits", ())
    ]
    notes += [*run["warnings"], run["error"] and run["error"]["message"], run["output"]]
    for note in filter(None, notes):
        print(f"\n{printable(note)}")


@runs.command()
async def cancel(run_id: RunId, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Cancel a run. A running server stops its work within a second."""
    async with opened(load_config(config)) as services:
        log = await services.runs.get(operator_of(tenant), run_id)
        await ask_to_cancel(services.runs, log)
    print(f"{log.ref.id} is {log.state.status if log.state.ended else 'cancelling'}.")


@runs.command()
async def save(
    run_id: RunId,
    set_name: Annotated[str | None, Option("--set", help="Add it to this set.")] = None,
    test: Annotated[Path | None, Option(help="Write it to this file, as a pytest case.")] = None,
    app: Annotated[Path | None, Option(help="The Python file that has its agent.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Save a run for `cortex eval`, or as a test."""
    from shared.features.evaluation.feature import EvaluationFeature
    from shared.features.evaluation.pytest_case import pytest_source

    if not (set_name or test):
        raise CortexError("Give --set NAME or --test FILE.")
    async with opened(load_config(config or app, agents=[app] if app else [])) as services:
        log = await services.runs.get(operator_of(tenant), run_id)
        if set_name:
            sets = services.feature(EvaluationFeature).sets
            await sets.add(set_name, log, await sets.checks_of(set_name, log.ref))
            print(f"{log.ref.id} is in the set {set_name}.")
        if test:
            _write_new(test, await pytest_source(services, log))
            print(f"Wrote {test}. Read it before you commit it.")
            print("It holds what the user said, and what the agent recalled of them.")


def _write_new(file: Path, text: str) -> None:
    try:
        with file.open("x", encoding="utf-8") as opened_file:
            opened_file.write(text)
    except OSError as error:
        raise CortexError(f"{file} was not written: {error.strerror}.") from None


def _with_token_counts(step: Json) -> Json:
    usage = step["usage"] or {}
    return step | {"input": usage.get("input_tokens"), "output": usage.get("output_tokens")}


def _with_tokens(view: Json) -> Json:
    return view | {"tokens": view["usage"]["total_tokens"]}
