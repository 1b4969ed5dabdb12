"""An entity's versions."""

from typing import Annotated, Literal

from fastapi import Depends
from starlette.responses import Response

from functions.api.http.responses import JsonResponse, ListShape, ReplyShape, list_of
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.entities import entity_view
from functions.api.v1.replies import EntityView
from shared.agents.editing import in_camel_case
from shared.agents.entities import Entity
from shared.agents.versions import Version
from shared.config.agents import EntityConfig
from shared.core.errors import Forbidden
from shared.llm.conversation import Json

router = GuardedRouter("Agents")


class VersionView(ReplyShape):
    """What an agent has been. Its secrets, its users and whether it is the default are no part."""

    object: Literal["entity.version"]
    version: str
    """A digest of its definition. That of an agent in Python also follows the source of its tools
    and instructions, but not of the functions that these call.
    """
    created_at: float
    current: bool
    settings: Json
    """Those that were set, in camelCase."""


class VersionList(ListShape):
    data: list[VersionView]


async def _readable_entity(call: CurrentCall, id: str) -> Entity:
    """Instructions are for those who may change them."""
    call.principal.check_backend("versions")
    entity = await call.services.agents.entities.get(call.principal, id, "id")
    if not (entity.stored or call.principal.is_root):
        raise Forbidden(f"'{entity.id}' is the server's. Only its operator sees its versions.")
    return entity


NamedEntity = Annotated[Entity, Depends(_readable_entity)]


@router.get("/v1/entities/{id}/versions", response_model=VersionList)
async def list_entity_versions(call: CurrentCall, entity: NamedEntity) -> Response:
    """List an agent's versions, newest first.

    Those of an agent in the config or in Python are listed from their first run, for the server's
    operator alone. They lack `resources` and `customTools`, which may hold a variable's value.
    """
    versions = await call.services.agents.editor.versions.all(call.principal.tenant, entity)
    return list_of([_view(version, entity) for version in versions])


@router.get("/v1/entities/{id}/versions/{version}", response_model=VersionView)
async def get_entity_version(call: CurrentCall, entity: NamedEntity, version: str) -> Response:
    """Get one version of an agent."""
    found = await call.services.agents.editor.versions.get(call.principal.tenant, entity, version)
    return JsonResponse(_view(found, entity))


@router.post("/v1/entities/{id}/versions/{version}/restore", response_model=EntityView)
async def restore_entity_version(call: CurrentCall, entity: NamedEntity, version: str) -> Response:
    """Make a version current again, as an edit by the caller's key would.

    The agent's secrets, its users and whether it is the default stay as they are.
    """
    restored = await call.services.agents.editor.restore(call.principal, entity, version)
    return JsonResponse(await entity_view(call, restored))


def _view(version: Version, entity: Entity) -> Json:
    settings = EntityConfig.model_validate(version.settings)
    return {
        "object": "entity.version",
        "version": version.version,
        "created_at": version.created_at,
        "current": version.version == entity.version,
        "settings": in_camel_case(settings, only_set=True),
    }
