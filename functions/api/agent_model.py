"""`cortex-agent`: a run, started or continued by a model request."""

from dataclasses import replace

from functions.api.call import Call
from shared.agents.continuing import continue_run
from shared.agents.requests import FIELD_NAMES, AgentRequest
from shared.errors import InvalidRequest
from shared.llm.conversation import ModelRequest
from shared.llm.providers.provider import Batches
from shared.principal import AGENT_MODEL
from shared.runs.answer import run_as_answer


def is_agent(model: str) -> bool:
    return model.partition("/")[0] == AGENT_MODEL


async def ask_agent(call: Call, request: ModelRequest, dropped: list[str]) -> Batches:
    assert request.wire
    agents, body, extras = call.services.agents, request.wire.body, request.wire.untranslated
    for name in request.wire.essential:
        raise InvalidRequest(f"{name}: is not supported by cortex-agent", field=name)
    dropped += [name for name in extras if name not in FIELD_NAMES and name != "entityId"]
    if continued := await continue_run(agents.pending, call.principal, request):
        log, after = continued
        call.name_run(log)
        return run_as_answer(log, request.stream, after)
    named = request.model.partition("/")[2]
    if named and body.get("entityId") not in (None, "", named):
        raise InvalidRequest(
            "entityId: differs from the entity that `model` names", field="entityId"
        )
    fields = {name: body[name] for name in FIELD_NAMES & body.keys()}
    entity, field = (named, "model") if named else (body.get("entityId"), "entityId")
    asked = AgentRequest(call.principal, replace(request, model=""), entity, field, fields)
    with call.new_run(body) as (log, fingerprint):
        await agents.starter.start(asked, log, fingerprint)
    return run_as_answer(log, request.stream)
