"""Creating, changing and deleting a tenant's entities, and how each is shown."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

import orjson
from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from shared.agents.entities import (
    DEFAULT_POINTER,
    ENTITY_ID,
    UNVERSIONED,
    Entities,
    Entity,
    partition,
)
from shared.agents.listed_tools import ListedTool, listed_tools
from shared.agents.subagents import why_unavailable
from shared.agents.tool_registry import ToolRegistry
from shared.agents.versions import Versions
from shared.config.agents import EntityConfig
from shared.config.diagnosis import keys_of, read_section
from shared.core.errors import Conflict, Forbidden, InvalidRequest, NotFound, TooLarge
from shared.core.offload import off_loop_if_large
from shared.core.principal import AGENT_MODEL, Principal
from shared.llm.conversation import Json
from shared.llm.routing.router import Router
from shared.storage.documents import AlreadyExists
from shared.storage.sealing import Sealer

MAX_BYTES = 512 * 1024
"""Limit: Bytes of an agent that is made through the API. A larger one gets a 413."""
MAX_ITEMS = 1000  # An entity is read again for each step of its runs.
"""Limit: Resources, tools, custom tools or approval rules of an agent that is made through the API,
each counted alone. More are refused.
"""
MAX_PATTERN_LENGTH = 200  # Compiling a pattern takes quadratic time.
"""Limit: Characters of a tool pattern in an agent that is made through the API. More are
refused.
"""
PUBLIC = ("name", "description", "avatar", "voice", "isDefault")
# Ignored in a request, so that what was read can be sent back.
READ_ONLY = (
    "id",
    "object",
    "source",
    "version",
    "secretKeys",
    "missingEnvVars",
    "warnings",
    "definedAt",
    "isPython",
    "createdAt",
    "updatedAt",
)

MakerCheck = Callable[[Principal, EntityConfig], Awaitable[None]]


@dataclass(frozen=True)
class EntityEditor:
    entities: Entities
    sealer: Sealer
    router: Router
    tools: ToolRegistry
    versions: Versions
    # Each raises if an entity would reach what its maker cannot.
    maker_checks: list[MakerCheck] = field(default_factory=list)

    async def create(self, caller: Principal, fields: Json) -> Entity:
        caller.check_backend("entities")
        entity_id = fields.get("id") or f"ent_{token_hex(8)}"
        if not (isinstance(entity_id, str) and ENTITY_ID.fullmatch(entity_id)):
            raise InvalidRequest(
                "id: should be up to 64 letters, digits, dots, dashes and _", field="id"
            )
        if not caller.may_run(entity_id):
            raise Forbidden(f"id: this key may not use '{AGENT_MODEL}/{entity_id}'", field="id")
        body = await self._body(caller, entity_id, fields, time.time())
        try:
            if entity_id in self.entities.configured:
                raise AlreadyExists("")
            await self.entities.records(caller.tenant).create(entity_id, body)
        except AlreadyExists:
            raise Conflict(f"id: there is already an agent '{entity_id}'", field="id") from None
        return await self._saved(caller, body, fields)

    async def update(
        self,
        caller: Principal,
        entity_id: str,
        fields: Json,
        replace: bool,
        if_version: str | None = None,
    ) -> Entity:
        """Secrets are merged by name either way, since they cannot be read back. Null removes."""
        if fields.get("id", entity_id) != entity_id:
            raise InvalidRequest("id: cannot be changed", field="id")
        names = keys_of(EntityConfig)
        await self.check_own(caller, entity_id)
        message = f"id: there is no agent '{entity_id}'."
        missing = NotFound(message, field="id", code="entity_not_found")

        async def edit(stored: Json) -> Json:
            entity = self.entities.read(stored)
            if not entity.is_for(caller):  # It has been changed since the check above.
                raise missing
            if if_version not in (None, entity.version):
                why = f"If-Match: '{entity_id}' has been changed, and is now at {entity.version}"
                raise Conflict(why, field="If-Match", code="entity_changed", status=412)
            await self.versions.keep(caller.tenant, entity)  # An earlier release kept none.
            changed = {names.get(key) for key in fields}
            kept = {k: v for k, v in stored["settings"].items() if not replace and k not in changed}
            secrets = fields.get("secrets") or {}
            if isinstance(secrets, dict):
                merged = {**self.entities.secrets_of(caller.tenant, entity), **secrets}
                secrets = {name: value for name, value in merged.items() if value not in (None, "")}
            return await self._body(
                caller, entity_id, kept | fields | {"secrets": secrets}, stored["created_at"]
            )

        updated = await self.entities.records(caller.tenant).change(entity_id, edit)
        if not updated:
            raise missing
        return await self._saved(caller, updated.value, fields)

    async def restore(self, caller: Principal, entity: Entity, version: str) -> Entity:
        """An edit like any other, so it gets no right that the caller lacks."""
        await self.check_own(caller, entity.id)
        earlier = await self.versions.get(caller.tenant, entity, version)
        kept = entity.settings.model_dump(include=UNVERSIONED - {"secrets"}, exclude_unset=True)
        fields = earlier.settings | kept
        return await self.update(caller, entity.id, fields, replace=True)

    async def delete(self, caller: Principal, entity_id: str) -> None:
        await self.check_own(caller, entity_id)
        await self.versions.delete(caller.tenant, await self.entities.get(caller, entity_id, "id"))
        await self.entities.records(caller.tenant).delete(entity_id)

    def view(self, caller: Principal, entity: Entity, default: str) -> Json:
        """Instructions are for those who may change them."""
        shown: Json = in_camel_case(entity.settings) | {"isDefault": entity.id == default}
        head = {"id": entity.id, "object": "entity", "source": "api" if entity.stored else "config"}
        if caller.role == "user" or not (entity.stored or caller.is_root):
            return head | {name: shown[name] for name in PUBLIC}
        del shown["secrets"]
        times = {
            to_camel(name): entity.stored
            and datetime.fromtimestamp(entity.stored[name], UTC).isoformat()
            for name in ("created_at", "updated_at")
        }
        warnings = [f"{to_camel(name)}: {why}" for name, why in self.tools.shortfalls(entity)]
        facts = {
            "version": entity.version,
            "secretKeys": entity.secret_names,
            "missingEnvVars": entity.missing,
            "warnings": warnings,
            "definedAt": self.entities.place_of(entity),
            "isPython": self.entities.is_in_python(entity),
        }
        return head | shown | facts | times

    async def tools_on_offer(
        self, caller: Principal, entity_id: str | None
    ) -> tuple[list[ListedTool], list[str]]:
        """As they would be if the caller saved this entity, or a new one."""
        caller.check_backend("tools")
        settings = EntityConfig()
        if entity_id:
            entity = await self.entities.get(caller, entity_id)
            if entity.stored or caller.is_root:  # Nobody else may read its patterns.
                settings = entity.settings
        draft = Entity("", settings, [], _rights_of(caller), inherited=self.entities.rules)
        return await listed_tools(self.tools.toolsets, draft)

    async def check_own(self, caller: Principal, entity_id: str) -> None:
        caller.check_backend("entities")
        if not (await self.entities.get(caller, entity_id, "id")).stored:
            raise Conflict(f"'{entity_id}' comes from the server's config, so is changed there.")

    async def _saved(self, caller: Principal, body: Json, fields: Json) -> Entity:
        entity = self.entities.read(body)
        await self.versions.keep(caller.tenant, entity)
        if fields.get("isDefault") or fields.get("is_default"):
            await self.entities.records(caller.tenant).put(DEFAULT_POINTER, {"id": entity.id})
        return entity

    async def _body(
        self, caller: Principal, entity_id: str, fields: Json, created_at: float
    ) -> Json:
        if len(orjson.dumps(fields)) > MAX_BYTES:
            raise TooLarge(f"An agent is limited to {MAX_BYTES} bytes.")
        given = {k: v for k, v in fields.items() if k not in READ_ONLY}
        settings = await off_loop_if_large(read_section, EntityConfig, given)
        _check_sizes(settings)
        for model in settings.named_models().values():
            self.router.members_for(caller, model)
        if mistake := next(self.tools.mistakes(settings), None):
            field, why = mistake
            raise InvalidRequest(f"{field}: {why}", field=field)
        checks = self.tools.checks
        if unmatched := await checks.in_entity(settings, checks.config.tool_servers):
            raise InvalidRequest(f"approval: {unmatched[0].why}", field="approval")
        for custom in settings.custom_tools.values():
            name = f"pathway/{custom.pathway_name}"
            if not caller.may_use(name):
                raise Forbidden(f"customTools: this key may not use '{name}'", field="customTools")
            for key in {"model", "modelOverride"} & custom.definition.pathway_params.keys():
                self.router.members_for(caller, str(custom.definition.pathway_params[key]))
        settings.guardrails.check_from_api(caller, checks.config.guardrail_functions)
        for check in self.maker_checks:
            await check(caller, settings)
        if settings.is_default and not caller.may_use(AGENT_MODEL):
            raise Forbidden("isDefault: takes a key that may use every agent", field="isDefault")
        owner = f"{partition(caller.tenant)}/{entity_id}"
        stored = {
            "id": entity_id,
            "settings": settings.model_dump(mode="json", exclude_unset=True, exclude={"secrets"}),
            "sealed": settings.secrets and self.sealer.seal(settings.secrets, owner),
            "secret_names": sorted(settings.secrets),
            **_rights_of(caller),
        }
        await self._check_agents(caller, self.entities.read(stored))
        return stored | {"created_at": created_at, "updated_at": time.time()}

    async def _check_agents(self, caller: Principal, entity: Entity) -> None:
        for name in entity.settings.agents:
            child = await self.entities.find(caller.tenant, name)
            visible = child if child and child.is_for(caller) else None
            if why := why_unavailable(entity, name[:100], visible):
                raise InvalidRequest(f"agents: {why}", field="agents")


def _rights_of(maker: Principal) -> Json:
    grants = [None if grant is None else list(grant) for grant in (maker.models, maker.tools)]
    return {"grants": grants, "sees_environment": maker.is_root}


def _check_sizes(settings: EntityConfig) -> None:
    for name in ("resources", "tools", "custom_tools", "approval"):
        if len(getattr(settings, name)) > MAX_ITEMS:
            field = to_camel(name)
            raise InvalidRequest(f"{field}: should have at most {MAX_ITEMS} items", field=field)
    for name in ("tools", "approval"):
        if any(len(pattern) > MAX_PATTERN_LENGTH for pattern in getattr(settings, name)):
            message = f"{name}: a pattern should have at most {MAX_PATTERN_LENGTH} characters"
            raise InvalidRequest(message, field=name)


def in_camel_case(value: Any, only_set: bool = False) -> Any:
    """Settings' names only. A schema's or a user's own keys stay as they are."""
    if isinstance(value, BaseModel):
        return {
            to_camel(name): in_camel_case(field)
            for name, field in value
            if name in value.model_fields_set or not only_set
        }
    if isinstance(value, dict):
        return {key: in_camel_case(item) for key, item in value.items()}
    if callable(value):  # A guardrail of an agent in Python.
        return getattr(value, "__name__", type(value).__name__)
    return [in_camel_case(item) for item in value] if isinstance(value, list) else value
