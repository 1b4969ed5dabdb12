"""A saved case, run through an agent with none of its tools called."""

from collections.abc import Mapping
from typing import Any, Unpack

from pydantic import TypeAdapter

from cortex.agents.agent import Agent
from cortex.agents.background import wait_for
from cortex.agents.local import LocalConnection
from cortex.agents.runner import Where
from cortex.testing.settings import SCRIPTED
from cortex.testing.store import InMemoryStore
from shared.core.errors import InvalidRequest
from shared.core.validation import validate
from shared.features.evaluation.cases import Case, task_for_case
from shared.features.evaluation.checks import failed_checks
from shared.features.evaluation.feature import EvaluationFeature
from shared.features.evaluation.replays import AgentChange
from shared.features.evaluation.results import CaseResult, result_of
from shared.llm.conversation import Json

CASE = TypeAdapter(Case)
# Stands where an agent is needed, to open a config whose own entity is to be run.
_NO_AGENT = Agent("cortex-replay")
# A test's config may lack the models that these name.
MODEL_FIELDS = {"model", "model_override", "preferred_model"}


def replay(
    agent: Agent[Any] | str | Json, case: Mapping[str, Any], **where: Unpack[Where]
) -> CaseResult:
    """Run a saved case through an agent, with none of its tools called.

    Raises `AssertionError` if the run does not complete, or fails one of the case's `checks`.

    Args:
        agent: An `Agent`, the name of an agent of the `config`, or a body of `POST /v1/entities`.
        case: As `GET /v1/runs/{id}/case` gives it. Its `tool_results` answer the tool calls.
    """
    checked = validate(CASE, dict(case), ("case",))
    checks = checked.get("checks", {})
    if needing := checks.keys() & {"judge", "same_writes", "same_output"}:
        raise InvalidRequest(f"case.checks.{min(needing)}: works only in an evaluation")
    where.setdefault("store", InMemoryStore())
    connection = (agent if isinstance(agent, Agent) else _NO_AGENT)._connected(where, Where)
    assert isinstance(connection, LocalConnection)
    model = where.get("model")
    if model is not None and not isinstance(model, str):
        model = SCRIPTED  # Whichever model the entity names.
        if isinstance(agent, dict):
            agent = {field: agent[field] for field in agent.keys() - MODEL_FIELDS}
    change = AgentChange(model=model)
    name = wait_for(_name_of(agent, connection))
    result, failed = wait_for(_result(connection, name, checked, change))
    if failed:
        raise AssertionError(f"The case failed {', '.join(failed)}: {result}")
    return result


async def _name_of(agent: Agent[Any] | str | Json, connection: LocalConnection) -> str:
    """Makes the entity, if it is given by its fields."""
    if isinstance(agent, dict):
        services = await connection.services()
        return (await services.agents.editor.create(connection.operator, agent)).id
    return agent if isinstance(agent, str) else agent.name


async def _result(
    connection: LocalConnection, name: str, case: Case, change: AgentChange
) -> tuple[CaseResult, list[str]]:
    """With the names of the checks that it fails."""
    services = await connection.services()
    caller = connection.operator.acting_for(case.get("user"))
    replays = services.feature(EvaluationFeature).replays
    await replays.check_allowed(caller, name, change)
    task = change.applied_to(task_for_case(name, case, "case"))
    log = services.runs.log_for(caller, None)
    with connection.working():
        prepared = await replays.prepared(caller, task)
        await prepared.start(services.runs, log)
    await connection.settled(log.ref.id)
    result = result_of(await services.runs.get(caller, log.ref.id))
    checks = case.get("checks", {})
    if guard := prepared.intake.guard:
        checks = guard.masked(checks)
    return result, failed_checks(checks, result, None)
