"""Entities: those that the config defines for every tenant, and those that a tenant has stored."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from math import inf

import orjson

from shared.agents.rounds import task_of
from shared.agents.task import AgentTask, Bounds
from shared.config import Config
from shared.config.agents import EntityConfig
from shared.config.colony import ANTS
from shared.config.diagnosis import describe
from shared.config.tools import Approval, strictest
from shared.core.errors import ConfigError, Forbidden, NotFound
from shared.core.principal import AGENT_MODEL, Principal
from shared.core.validation import did_you_mean
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.storage.sealing import Sealer
from shared.tools.names import is_named_by, matches, tool_name
from shared.tools.rules import Rules, approval_by, check_approved
from shared.tools.tool import Tool

FORMAT = Format("entity")
BUILT_IN = "default"
ENTITY_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
DEFAULT_POINTER = "_default"  # No entity can have this id.
PLAIN = "_plain"  # Stands for no entity: a run of the model alone.
# Its caller makes every call and asks for each round, so an agent's bounds would only cut it short.
CALLERS_LOOP = EntityConfig(tools=[], max_rounds=1000, timeout_seconds=86_400)
# These say who reaches an entity, and with what. They are no part of a version.
UNVERSIONED = {"secrets", "assoc_user_ids", "is_default"}


@dataclass(frozen=True)
class Entity:
    id: str
    settings: EntityConfig
    missing: list[str]  # Of its required variables. Any of these disables it.
    stored: Json | None = None
    is_planned: bool = False  # It is the config's `agent`.
    # The config's rules, if the operator did not write this entity's own.
    inherited: Rules = field(default_factory=Rules)
    code: Sequence[object] = ()  # What defines it besides its settings, for its version.

    @cached_property
    def version(self) -> str:
        """Defaults are left out, so that a release with a new setting changes no version."""
        settings = self.settings.model_dump(mode="json", exclude_defaults=True, exclude=UNVERSIONED)
        definition = orjson.dumps([settings, self.code], option=orjson.OPT_SORT_KEYS)
        return sha256(definition).hexdigest()[:12]

    @property
    def creator(self) -> Principal | None:
        """What the key that saved it allowed."""
        if not self.stored:
            return None
        models, tools = (None if grant is None else tuple(grant) for grant in self.stored["grants"])
        return Principal("", "service", models=models, tools=tools)

    @property
    def secret_names(self) -> list[str]:
        return self.stored["secret_names"] if self.stored else list(self.settings.secrets)

    def may_have(self, name: str) -> bool:
        """Whether the key that saved it may grant this tool."""
        creator = self.creator
        return not creator or creator.tools is None or matches(name, creator.tools)

    def is_granted(self, tool: Tool) -> bool:
        """By the key that saved it. A pathway needs its own grant, however it is reached."""
        creator = self.creator
        if not creator:
            return True
        if tool.pathway and not creator.may_use(f"pathway/{tool.pathway}"):
            return False
        if creator.tools is None or tool.granted_as:
            return any(map(self.may_have, tool.granted_as or [tool.spec.name]))
        return any(is_named_by(tool, pattern) for pattern in creator.tools)

    def rule_for(self, tool: Tool) -> Approval:
        """An entity can only make a tool's rule stricter."""
        own = Rules([*self.settings.approval.items()])
        return strictest(self.server_rule_for(tool), own.of_tool(tool))

    def server_rule_for(self, tool: Tool) -> Approval:
        inherited = self.inherited
        return strictest(tool.approval, inherited.of_tool(tool), inherited.of_names(*tool.peers))

    def rule_for_any(self, *names: str) -> Approval:
        """For what can be done by any of the tools with these names."""
        own = Rules([*self.settings.approval.items()])
        return strictest(own.of_names(*names), self.inherited.of_names(*names))

    def check_direct_run(self, caller: Principal) -> None:
        """An ant is a tool too, and a run of it alone is a call of that tool."""
        if self.settings.is_system:
            needed = self.inherited.of_names(ANTS, tool_name(ANTS, self.id))
            check_approved(f"The ant '{self.id}'", needed, approval_by(caller))

    def within(self, bounds: Bounds) -> "Entity":
        """For a branch, which brings its own instructions, model and limits."""
        own: Json = dict.fromkeys(("name", "description", "instructions", "model_override"))
        own["max_cost"] = self.settings.max_cost  # The whole run's, so every branch is under it.
        own["max_rounds"] = bounds.allowed_rounds + 1
        own |= {"tools": bounds.tools, "timeout_seconds": inf}
        base = self.settings if bounds.tools else EntityConfig()
        return replace(self, settings=base.model_copy(update=own))

    def is_for(self, caller: Principal) -> bool:
        users = self.settings.assoc_user_ids
        return not users or caller.user is None or caller.user in users


def configured_entities(config: Config) -> tuple[dict[str, Entity], str]:
    """With the default one's id."""
    entities = {
        key: Entity(key, settings, _missing(settings, {*settings.secrets, *config.set_variables}))
        for key, settings in config.entity_config.items()
    }
    for key, written in config.python.entities.items():
        entities[key] = replace(entities[key], code=written.code)
    rules = Rules.set_by(config.entity_config.values())
    if agent := config.agent:
        has_sandbox = config.code_sandbox.enabled and config.workspaces.chosen
        given = entities.get(agent.id) or Entity(agent.id, EntityConfig(), [], inherited=rules)
        if given.settings.output is not None:
            why = "cannot be set on a planned agent, which answers in prose"
            raise ConfigError(describe(config.document, ("entity_config", agent.id, "output"), why))
        own: Json = {"name": agent.name, "description": agent.description}
        if "tools" not in given.settings.model_fields_set:  # As its tasks reach its workspace.
            own["tools"] = ["bash", "code_exec"] if has_sandbox else []
        settings = given.settings.model_copy(update=own)
        code = [agent.model_dump(mode="json", exclude_defaults=True)]
        entities[agent.id] = replace(given, settings=settings, is_planned=True, code=code)
    marked = (k for k, e in entities.items() if e.settings.is_default and not e.missing)
    default = next(marked, agent.id if agent else BUILT_IN)
    if default not in entities:
        # A model this small picks the wrong tool as often as the right one.
        settings = EntityConfig(tools=[] if config.local_default() else ["*"])
        entities[BUILT_IN] = Entity(BUILT_IN, settings, [], inherited=rules)
    return entities, default


class Entities:
    def __init__(self, config: Config, documents: Documents, sealer: Sealer) -> None:
        self._documents = documents
        self._sealer = sealer
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.configured, self._default = configured_entities(config)
        self.rules = Rules.set_by(config.entity_config.values())
        self._config = config

    async def find(self, tenant: str, entity_id: str) -> Entity | None:
        if entity_id == PLAIN:
            return Entity(PLAIN, EntityConfig(tools=[]), [], inherited=self.rules)
        if entity_id in self.configured or not ENTITY_ID.fullmatch(entity_id):
            return self.configured.get(entity_id)
        stored = await self.records(tenant).get(entity_id)
        return self.read(stored) if stored else None

    async def get(self, caller: Principal, entity_id: str, field: str = "entity") -> Entity:
        if (agent := self._config.agent) and entity_id == agent.name:
            entity_id = agent.id
        if not ((entity := await self.find(caller.tenant, entity_id)) and entity.is_for(caller)):
            fix = did_you_mean(entity_id, (e.id for e in await self.all(caller)))
            message = f"{field}: there is no agent '{entity_id[:100]}'.{fix}"
            raise NotFound(message, field=field, code="entity_not_found")
        if not caller.may_run(entity_id):
            message = f"{field}: this key may not use '{AGENT_MODEL}/{entity_id}'"
            raise Forbidden(message, field=field, code="model_not_allowed")
        return entity

    async def default_for(self, caller: Principal) -> str:
        if caller.entities:
            return caller.entities[0]
        if pointer := await self.records(caller.tenant).get(DEFAULT_POINTER):
            entity = await self.find(caller.tenant, pointer["id"])
            if entity and entity.settings.is_default and entity.is_for(caller):
                return entity.id
        return self._default

    async def all(self, caller: Principal) -> list[Entity]:
        records = self.records(caller.tenant).scan()
        stored = [self.read(each.value) async for each in records if each.key != DEFAULT_POINTER]
        stored = [entity for entity in stored if entity.id not in self.configured]
        return [
            entity
            for entity in (*self.configured.values(), *stored)
            if entity.is_for(caller)
            and caller.may_run(entity.id)
            and not (caller.role == "user" and (entity.settings.is_system or entity.missing))
        ]

    def place_of(self, entity: Entity) -> str | None:
        """The file and line that define it. None if it is stored or built in."""
        if entity.is_planned:
            return self._config.document.place(("agent",))
        if entity.id in self._config.entity_config:
            return self._config.document.place(("entity_config", entity.id))
        return None

    def is_in_python(self, entity: Entity) -> bool:
        return entity.id in self._config.python.entities

    def secrets_of(self, tenant: str, entity: Entity) -> Mapping[str, str]:
        if not (entity.stored and entity.stored["sealed"]):
            return entity.settings.secrets
        return self._sealer.open(entity.stored["sealed"], f"{partition(tenant)}/{entity.id}")

    def records(self, tenant: str) -> Collection[Json]:
        return entity_records(self._documents, tenant)

    def read(self, stored: Json) -> Entity:
        settings = EntityConfig.model_validate(stored["settings"])
        # Only the server's operator may learn what its environment holds.
        variables = self._config.set_variables if stored["sees_environment"] else ()
        return Entity(
            stored["id"],
            settings,
            _missing(settings, {*stored["secret_names"], *variables}),
            stored,
            inherited=self.rules,
        )


async def entity_of(entities: Entities, log: RunLog) -> Entity:
    """As it is now, so that a stricter rule reaches the runs under way."""
    task = task_of(log)
    if not (entity := await entities.find(log.ref.tenant, task.entity)):
        raise NotFound(f"The agent '{task.entity}' no longer exists.", code="entity_not_found")
    entity = _for_task(entities, entity, task)
    if not (replay := task.replay):
        return entity
    changes = {"instructions": replay.instructions, "model_override": replay.model}
    given = {name: value for name, value in changes.items() if value}
    return replace(entity, settings=entity.settings.model_copy(update=given))


def _for_task(entities: Entities, entity: Entity, task: AgentTask) -> Entity:
    if entity.id == PLAIN and not any(tool.hosted for tool in task.caller_tools):
        return replace(entity, settings=CALLERS_LOOP)
    if not (bounds := task.bounds):
        return entity
    if bounds.is_ad_hoc:
        entity = replace(entity, inherited=entities.rules)
    return entity.within(bounds)


def entity_records(documents: Documents, tenant: str) -> Collection[Json]:
    return Collection(documents, partition(tenant), FORMAT, Json)


def partition(tenant: str) -> str:
    return f"{tenant}/entities"


def _missing(settings: EntityConfig, present: set[str]) -> list[str]:
    return [name for name in settings.required_env_vars if name not in present]
