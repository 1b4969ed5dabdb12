"""`cortex sessions` and `cortex replay`: a planned agent's history."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import agent_config, opened, operator_of, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant, UserId
from shared.core.errors import CortexError, NotFound
from shared.core.principal import DEFAULT_TENANT
from shared.features.planning.session import Session
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from shared.features.planning.history import History
    from shared.services import Services

sessions = CommandGroup("Look through the agent's history.")
SessionId = Annotated[str, Argument(help="The session's id, which is its run's.")]
COLUMNS = ("session_id", "ended_at", "status", "validation_score", "request")
SHOWN_CHARACTERS = 60


@sessions.command("list")
async def list_sessions(
    search: Annotated[str | None, Option(help="Only those with all of these words.")] = None,
    limit: Annotated[int, Option(min=1)] = 20,
    user: UserId = "cli-user",
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List a user's sessions, newest first."""
    records = await _records(config, tenant, user, limit, search)
    short = [r | {"request": " ".join(r["request"].split())[:SHOWN_CHARACTERS]} for r in records]
    show(records if as_json else short, as_json, COLUMNS, tenant)


@sessions.command("show")
async def replay(
    session_id: SessionId,
    user: UserId = "cli-user",
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Print a session: its request, each task's result, and its answer. Nothing runs again."""
    async with opened(agent_config(config)) as services:
        history = _history(services)
        try:
            log = await services.runs.get(operator_of(tenant), session_id)
        except NotFound:  # History outlasts runs.
            record = await history.get(operator_of(tenant, user), session_id)
        else:
            if not (log.state.ended and log.created.workflow == "session"):
                advice = f"See: cortex runs show {log.ref.id}"
                raise CortexError(f"It is not a session that has ended. {advice}")
            record = history.record_of(Session(services.config, log))
    if as_json:
        print(json.dumps(record))
        return
    score = "" if record["validation_score"] is None else f", score {record['validation_score']:g}"
    parts = {"Request": record["request"]}
    for task in record["tasks"]:
        parts[f"{task['task']}: {task['status']}"] = task["output"] or task["error"]
    answer = "\n".join(filter(None, (record["response"], record["error"])))
    parts[f"Answer: {record['status']} in {record['duration_seconds']:g} s{score}"] = answer
    sections = [f"## {title}\n{text or ''}".strip() for title, text in parts.items()]
    print(printable("\n\n".join(sections)))


@sessions.command()
async def export(
    user: UserId = "cli-user", tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None
) -> None:
    """Print all of a user's sessions as JSON Lines."""
    for record in await _records(config, tenant, user, 2**31, None):
        print(json.dumps(record))


@sessions.command()
async def delete(
    session_id: SessionId,
    user: UserId = "cli-user",
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Delete a session, with its run."""
    async with opened(agent_config(config)) as services:
        await _history(services).delete(operator_of(tenant, user), session_id)
    print(f"{session_id} is deleted.")


async def _records(
    file: Path | None, tenant: str, user: str, limit: int, search: str | None
) -> list[Json]:
    async with opened(agent_config(file)) as services:
        found = await _history(services).page(operator_of(tenant, user), limit, search)
        if not (found or services.config.history.enabled):
            raise CortexError("History is off. Set history.enabled, or see: cortex runs list")
        return found


def _history(services: "Services") -> "History":
    from shared.features.planning.feature import PlanningFeature

    return services.feature(PlanningFeature).history
