"""`cortex-agent`: a run, started by a model request."""

from functions.api.call import Call
from shared.config.models import AGENT_MODEL
from shared.errors import InvalidRequest
from shared.llm.conversation import Message, ModelRequest, Options
from shared.llm.providers.provider import Batches
from shared.runs.answer import run_as_answer
from shared.runs.entries import AgentTask, Created
from shared.runs.log import RunLog

# Going on without these would give an answer that only looks right.
REFUSED = ("thread", "mcpConfig", "mcpAvailableServers", "clientSideTools")


async def start_agent(call: Call, request: ModelRequest, dropped: list[str]) -> Batches:
    assert request.wire
    body, extras = request.wire.body, request.wire.untranslated
    if body.get("tools"):
        message = "tools: cortex-agent runs its entity's tools, and cannot call the caller's"
        raise InvalidRequest(message, field="tools")
    for name in [*request.wire.essential, *(name for name in REFUSED if name in extras)]:
        raise InvalidRequest(f"{name}: is not supported by cortex-agent", field=name)
    if not isinstance(body.get("entityId"), str | None):
        raise InvalidRequest("entityId: should be a valid string", field="entityId")
    dropped += [name for name in extras if name != "entityId"]
    dropped += ["tool_choice"] if request.tool_choice else []
    log = await start_run(call, body, request.messages, request.options, "entityId")
    return run_as_answer(log, request.stream)


async def start_run(
    call: Call,
    body: dict[str, object],
    messages: list[Message],
    options: Options,
    entity_field: str,
) -> RunLog:
    entities = call.services.agent.entities
    entity = str(body.get(entity_field) or entities.default)
    entities.get(entity, entity_field)
    principal = call.principal.acting_for(body.get("user"))
    principal.check_model(AGENT_MODEL)
    await call.services.accounts.ledger.check_budgets(principal)
    key, fingerprint = call.idempotency(body)
    task = AgentTask(entity=entity, input=messages, options=options)
    created = Created(workflow="agent", caller=principal, task=task, fingerprint=fingerprint)
    return await call.create_run(created, key)
