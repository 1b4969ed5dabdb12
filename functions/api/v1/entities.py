"""Entities, and the tokens that let a browser talk to them."""

from typing import Annotated, Required

from fastapi import Depends, Header
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.openapi import RawBody
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    ListShape,
    deleted,
    list_of,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import EntityList, EntityView, TokenView
from shared.agents.entities import Entity
from shared.agents.listed_tools import ListedTool
from shared.config.agents import EntityConfig
from shared.core.errors import InvalidRequest
from shared.core.validation import CLOSED
from shared.llm.conversation import Json

router = GuardedRouter("Agents")
DEFAULT_TOKEN_SECONDS = 900
LONGEST_TOKEN_SECONDS = 86_400
"""Limit: Seconds that a browser's token lasts. A longer `expires_in` is refused."""
IfMatch = Annotated[
    str | None,
    Header(alias="If-Match", description="A `version`. At any other, it answers 412."),
]


@with_config(CLOSED)
class NewToken(TypedDict, total=False):
    entities: Required[Annotated[list[str], Field(min_length=1, max_length=50)]]
    """The agents that it may run. The first is its default."""
    expires_in: Annotated[float, Field(gt=0, le=LONGEST_TOKEN_SECONDS)]
    """In seconds. The default is 15 minutes."""


class NewEntity(EntityConfig):
    id: str | None = None
    """Its id, if you want to choose it."""


class ToolList(ListShape):
    data: list[ListedTool]
    warnings: list[str]
    """Why a tool server's tools are missing."""


# The editor checks an entity's settings, once it has merged them with the stored ones.
@router.post(
    "/v1/entities", status_code=201, response_model=EntityView, openapi_extra=RawBody(NewEntity)
)
async def create_entity(call: CurrentCall) -> Response:
    """Make an agent for the key's tenant. It takes an operator's or a service's key.

    The agent gets only the models and tools of the key that last saved it. It cannot relax an
    approval rule of the config, and variables in its settings are not expanded.
    """
    entity = await call.services.agents.editor.create(call.principal, await call.json())
    return JsonResponse(await entity_view(call, entity), 201)


@router.get("/v1/entities", response_model=EntityList)
async def list_entities(call: CurrentCall) -> Response:
    """List the agents that the key may run, from the server's files and from the API."""
    agents = call.services.agents
    default = await agents.entities.default_for(call.principal)
    entities = await agents.entities.all(call.principal)
    return list_of([agents.editor.view(call.principal, entity, default) for entity in entities])


@router.get("/v1/entities/{id}", response_model=EntityView)
async def get_entity(call: CurrentCall, id: str) -> Response:
    """Get an agent, with `secretKeys` in place of its `secrets`.

    A caller who cannot change it sees only its name and looks.
    """
    entity = await call.services.agents.entities.get(call.principal, id, "id")
    return JsonResponse(await entity_view(call, entity))


@router.patch("/v1/entities/{id}", response_model=EntityView, openapi_extra=RawBody(EntityConfig))
async def update_entity(call: CurrentCall, id: str, if_match: IfMatch = None) -> Response:
    """Change some of an agent's settings. `secrets` are merged by name, and null removes one."""
    return await _save(call, id, if_match, replace=False)


@router.put("/v1/entities/{id}", response_model=EntityView, openapi_extra=RawBody(EntityConfig))
async def replace_entity(call: CurrentCall, id: str, if_match: IfMatch = None) -> Response:
    """Replace all of an agent's settings. `secrets` are merged by name, and null removes one."""
    return await _save(call, id, if_match, replace=True)


async def _save(call: Call, entity_id: str, if_match: str | None, replace: bool) -> Response:
    version = None if if_match in (None, "*") else str(if_match).strip('"')
    editor = call.services.agents.editor
    entity = await editor.update(call.principal, entity_id, await call.json(), replace, version)
    return JsonResponse(await entity_view(call, entity))


@router.delete("/v1/entities/{id}", response_model=Deleted)
async def delete_entity(call: CurrentCall, id: str) -> Response:
    """Delete an agent with all that came of it, for every user.

    That is its versions, runs, threads, memories, workspaces, schedules and evaluations.
    """
    await call.services.deletion.of_entity(call.principal, id)
    return deleted("entity", id)


@router.get("/v1/tools", response_model=ToolList)
async def list_tools(call: CurrentCall, entity: str | None = None) -> Response:
    """The tools that this key may give an agent. With `entity`, how its patterns match them."""
    choices, warnings = await call.services.agents.editor.tools_on_offer(call.principal, entity)
    return JsonResponse({"object": "list", "data": choices, "warnings": warnings})


async def _check_minter(call: CurrentCall) -> None:
    call.principal.check_backend("tokens")


@router.post(
    "/v1/tokens", status_code=201, response_model=TokenView, dependencies=[Depends(_check_minter)]
)
async def create_token(call: CurrentCall, body: NewToken) -> Response:
    """Make a token for a browser. Name the user whom it is for.

    It works as a key for that user and those agents. It cannot call models or pathways, manage
    agents, bring an `mcpConfig` or a webhook, or name another user. The key that made it pays, sets
    its rate, and ends it if revoked.
    """
    minter = call.principal
    if not minter.user:
        raise InvalidRequest("user: is required", field="user")
    for entity in body["entities"]:
        await call.services.agents.entities.get(minter, entity, "entities")
    seconds = body.get("expires_in", DEFAULT_TOKEN_SECONDS)
    token = await call.services.accounts.tokens.mint(minter, body["entities"], seconds)
    return JsonResponse(token, 201, {"cache-control": "no-store"})


async def entity_view(call: Call, entity: Entity) -> Json:
    agents = call.services.agents
    default = await agents.entities.default_for(call.principal)
    return agents.editor.view(call.principal, entity, default)
