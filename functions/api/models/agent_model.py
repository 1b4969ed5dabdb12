"""`cortex-agent`: a run, started or continued by a model request."""

from dataclasses import asdict, replace

from functions.api.http.call import Call
from functions.api.http.named_user import FIELDS as USER_FIELDS
from shared.agents.continuing import continue_run
from shared.agents.entities import PLAIN
from shared.agents.fields import FIELD_NAMES, check_spelling, read_fields
from shared.agents.requests import AgentRequest
from shared.config import Config
from shared.core.errors import InvalidRequest
from shared.core.offload import off_loop_if_large
from shared.core.principal import AGENT_MODEL, Principal
from shared.llm.conversation import ModelRequest, Text
from shared.llm.providers.provider import Batches
from shared.runs.answer import run_as_answer
from shared.runs.log import RunLog
from shared.services import Services

TAKEN = (*FIELD_NAMES, *USER_FIELDS, "entityId")


def is_agent(config: Config, model: str) -> bool:
    """A planned agent also answers to its own name."""
    return model.partition("/")[0] == AGENT_MODEL or bool(
        config.agent and model == config.agent.name
    )


def is_routed(services: Services, model: str) -> bool:
    """Whether the router answers to the name, and not an agent or a feature."""
    return not is_agent(services.config, model) and not services.feature_model(model)


def entity_named_by(model: str) -> str:
    return model.partition("/")[2] if model.partition("/")[0] == AGENT_MODEL else model


def is_run(config: Config, request: ModelRequest) -> bool:
    """A request for any other model becomes a run for a tool that Cortex runs."""
    return is_agent(config, request.model) or any(tool.hosted for tool in request.tools)


def named_entity(config: Config, request: ModelRequest) -> str:
    return entity_named_by(request.model) if is_agent(config, request.model) else PLAIN


async def ask_agent(call: Call, request: ModelRequest, dropped: list[str]) -> Batches:
    log, after = await run_for(call, request, dropped)
    return run_as_answer(log, request.stream, after)


async def run_for(
    call: Call,
    request: ModelRequest,
    dropped: list[str],
    is_followed: bool = True,
    is_all_new: bool = False,
) -> tuple[RunLog, int]:
    """The run that the request begins or continues, and the entry after which it answers."""
    assert request.wire
    is_plain = not is_agent(call.services.config, request.model)
    caller = with_plain_runs(call.principal) if is_plain else call.principal
    agents = call.services.agents
    body = request.wire.body
    if request.wire.essential:
        name = request.wire.essential[0]
        raise InvalidRequest(f"{name}: is not supported by cortex-agent", field=name)
    dropped += [name for name in request.wire.untranslated if name not in TAKEN]
    check_spelling(dropped)
    named = named_entity(call.services.config, request)
    if named and body.get("entityId") not in (None, "", named):
        raise InvalidRequest(
            "entityId: differs from the agent that `model` names", field="entityId"
        )
    fields = {name: body[name] for name in FIELD_NAMES & body.keys()}
    entity = named or body.get("entityId")
    field = "model" if named else "entityId"
    if continued := await continue_run(agents.pending, caller, request, entity):
        dropped += sorted(fields.keys() - {"thread", "metadata"})  # It keeps its first ones.
        if request.messages[-1].role == "user" and not all(
            isinstance(p, Text) for p in request.messages[-1].parts
        ):
            dropped.append("attachments")
        call.name_run(continued[0])
        return continued
    asked = AgentRequest(
        caller,
        request if is_plain else replace(request, model=""),
        entity,
        field,
        await off_loop_if_large(read_fields, call.principal, fields),
        is_followed=is_followed,
        is_all_new=is_all_new,
    )
    async with call.new_run(body) as (log, fingerprint):
        await agents.starter.start(asked, log, fingerprint)
    if log.created.workflow == "session":  # Its models' options are the config's.
        dropped += [name for name, value in asdict(request.options).items() if value is not None]
    return log, 0


def with_plain_runs(caller: Principal) -> Principal:
    """A key that may use a model needs no grant of agents for this. Its model is still checked."""
    if caller.models is None:
        return caller
    return replace(caller, models=(*caller.models, f"{AGENT_MODEL}/{PLAIN}"))
