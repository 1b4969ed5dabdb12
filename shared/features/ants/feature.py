"""Hatching and stopping ants, and offering each as a tool."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from shared.agents.entities import Entity
from shared.agents.rpc import Offer, ask_and_wait
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.browser import BROWSER
from shared.config.colony import ANTS
from shared.config.desktop import APP_CONTROL
from shared.config.forge import FORGE_HINT
from shared.core.errors import Conflict, NotFound
from shared.core.principal import OPERATOR, Principal
from shared.core.validation import validate
from shared.feature import Feature
from shared.features.ants.roster import Ant, Roster, check_name
from shared.features.planning.feature import PlanningFeature
from shared.files.records import COLLECTION
from shared.llm.aliases import model_for
from shared.llm.conversation import Json, ModelRequest, Options
from shared.runs.log import RunLog
from shared.runs.queries import UNFINISHED, matching_runs
from shared.services import Services
from shared.tools import web_page, web_search
from shared.tools.names import CREATE_MEDIA, WORKSPACE_BASH, tool_name
from shared.tools.tool import Delegation, Tool, spec

WEB = [web_search.NAME, web_page.NAME]
TOOLS_FOR = {
    "web_search": WEB,
    "bash": ["bash"],
    "code_exec": ["code_exec"],
    "document_generation": [COLLECTION],
    "image_generation": [CREATE_MEDIA],
}
# These take a tool, and no ant has one that its parent lacks.
BEYOND_ANTS = (*TOOLS_FOR, WORKSPACE_BASH, FORGE_HINT, BROWSER, APP_CONTROL)
INSTRUCTIONS = (
    "You are {name}, a specialist in {capability}. {description}\n\nAnother agent gives you one "
    "task, and cannot be asked about it. Do it, and answer with the result alone. If you could "
    "not do some of it, say so."
)
TASK = {"type": "string", "minLength": 1, "description": "With all that it needs to know."}


@with_config(ConfigDict(extra="forbid"))
class NewAnt(TypedDict):
    name: str
    """Agents know it as the tool `ants__NAME`."""
    capability: Annotated[str, Field(min_length=1, max_length=100)]
    """Its field of work. A task with this `capability_hint` is told to prefer it."""
    description: NotRequired[Annotated[str, Field(max_length=1000)] | None]
    """What it is good at. The agents that can call it read this."""
    tools: NotRequired[list[str] | None]
    """Which of its caller's tools it may use. By default it has those of its capability, if that is
    `web_search`, `bash`, `code_exec`, `document_generation`, `image_generation`, `browser`, or one
    that a tool server declares.
    """
    model: NotRequired[str | None]
    """By default, the model of `ant_colony`."""


NEW_ANT = TypeAdapter(NewAnt)


class AntsFeature(Feature, Toolset):
    """Only an operator manages them: every agent of the tenant reads what one says of itself."""

    name = ANTS

    def __init__(self, services: Services) -> None:
        self.config = services.config
        self.roster = Roster(services.store.documents, self.config.ant_colony.max_ants)
        self.editor = services.agents.editor
        self.runs = services.runs
        self._starter = services.agents.starter
        services.feature(PlanningFeature).capabilities.add_ants_for = self.hatch_for
        if self.config.ant_colony.enabled:
            self.toolsets = [self]

    async def hatch(
        self, caller: Principal, fields: Json, source: Literal["manual", "gap"] = "manual"
    ) -> Ant:
        """One that is stopped can be hatched again, and is then defined anew."""
        caller.managing(None)
        if not self.config.ant_colony.enabled:
            raise Conflict("Ants are off. Set ant_colony.enabled.", code="colony_disabled")
        new = validate(NEW_ANT, fields)
        ant = Ant(check_name(new["name"]), new["capability"], new.get("description") or "", source)
        known = next((a for a in await self.roster.all(caller.tenant) if a.name == ant.name), None)
        if known and (known.status == "running" or known.source == "forged"):
            raise Conflict(f"name: there is already an ant '{ant.name}'", field="name")
        tools = new.get("tools")
        settings = {
            "description": ant.description,
            "instructions": INSTRUCTIONS.format(**asdict(ant)),
            "tools": self._tools_for(ant.capability) if tools is None else tools,
            "model": new.get("model"),
            "isSystem": True,
        }
        if known and await self.editor.entities.find(caller.tenant, ant.name):
            await self.editor.update(caller, ant.name, settings, replace=True)
        else:
            await self.editor.create(caller, {"id": ant.name} | settings)
        try:
            await self.roster.put(caller.tenant, ant)
        except Conflict:
            if not known:
                await self.editor.delete(caller, ant.name)
            raise
        return ant

    async def hatch_for(self, log: RunLog, gaps: list[str]) -> list[str]:
        """The names of those hatched. A stopped ant stays stopped."""
        served = {c for s in self.config.tool_servers.values() for c in s.all_capabilities}
        caller = replace(OPERATOR, tenant=log.ref.tenant)
        names = []
        taken = {ant.capability for ant in await self.roster.all(caller.tenant)}
        web = WEB if self.config.agent and self.config.agent.builtin_web_search_enabled else []
        kinds = self.config.task_types  # A request's own must not write what other users read.
        for gap in sorted({*gaps} - {*BEYOND_ANTS, *served, *self.config.tool_servers, *taken}):
            if about := [kind.description for kind in kinds if kind.capability_hint == gap]:
                name = re.sub(r"[^a-z0-9]+", "-", gap.lower()).strip("-")[:36] + "-ant"
                fields = {"name": name.lstrip("-"), "capability": gap[:100], "tools": web}
                with suppress(Conflict):  # The colony is full, or another session was first.
                    fields["description"] = " ".join(about)[:1000]
                    names.append((await self.hatch(caller, fields, "gap")).name)
        return names

    async def stop(self, caller: Principal, name: str) -> Ant:
        """It is offered no more, and its runs are cancelled. Its entity stays."""
        caller.managing(None)
        ant = replace(await self.roster.get(caller.tenant, name), status="stopped")
        await self.roster.put(caller.tenant, ant)
        while views := await self._at_work(caller, ant):
            for view in views:
                with suppress(NotFound):
                    await self.runs.cancel(await self.runs.get(caller, view["id"]))
        return ant

    async def all(self, caller: Principal) -> list[Json]:
        caller.managing(None)
        return [view_of(ant) for ant in await self.roster.all(caller.tenant)]

    async def status(self, caller: Principal, name: str) -> Json:
        caller.managing(None)
        ant = await self.roster.get(caller.tenant, name)
        view = view_of(ant) | {"runs": [run["id"] for run in await self._at_work(caller, ant)]}
        if ant.source != "forged" and (entity := await self._entity(caller.tenant, ant)):
            model = self._work_for(entity).model or entity.settings.model
            view |= {"tools": entity.settings.tools, "model": model}
        return view

    async def specialists(self, caller: Principal) -> list[tuple[Ant, Delegation]]:
        """Those whose entities exist, are enabled, and are for this user."""
        ants = await self.roster.running(caller.tenant) if self.config.ant_colony.enabled else []
        ants = [ant for ant in ants if ant.source != "forged"]
        entities = await asyncio.gather(*(self._entity(caller.tenant, ant) for ant in ants))
        return [
            (ant, self._work_for(entity))
            for ant, entity in zip(ants, entities, strict=True)
            if entity and entity.is_for(caller) and not entity.missing
        ]

    async def offers_to(self, caller: Principal) -> dict[str, Offer]:
        """For an MCP client: the planned agent, and each ant that its key may run."""
        offers = {}
        ask = partial(ask_and_wait, self._starter, caller)
        if agent := self.config.agent:
            description = agent.description or f"Give {agent.name} a job."
            offers[agent.id.replace(".", "_")] = Offer(description, partial(ask, agent.id))
        for ant, work in await self.specialists(caller):
            if caller.may_run(ant.name):
                usual = ModelRequest(work.model or "", [], options=work.options)
                ask_ant = partial(ask, ant.name, like=usual)
                offers[tool_name(ANTS, ant.name)] = Offer(about(ant), ask_ant)
        return offers

    def _work_for(self, entity: Entity) -> Delegation:
        """With the colony's model, unless its entity names one."""
        colony = self.config.ant_colony
        if entity.settings.named_models():
            return Delegation(entity.id, None, Options(), colony.max_depth)
        alias = ANTS if ANTS in self.config.llm_entries else colony.llm_model or colony.llm_provider
        return Delegation(entity.id, *model_for(self.config, alias), colony.max_depth)

    def offers(self, entity: Entity) -> list[ToolOffer]:
        return [ToolOffer(ANTS, "Hand a task to one of the tenant's ants, its specialists.")]

    async def tools_for(self, log: RunLog, entity: Entity) -> Sequence[Tool]:
        return [
            Tool(
                spec(tool_name(ANTS, ant.name), about(ant), {"task": TASK}),
                "idempotent",  # Its child keeps its own writes from being repeated.
                work,
                source=ANTS,
                name_in_source=ant.name,
                icon="🐜",
                message=f"Asking {ant.name}",
            )
            for ant, work in await self.specialists(log.created.caller)
            if ant.name != entity.id
        ]

    async def capabilities(self, log: RunLog) -> dict[str, str]:
        found = dict[str, list[str]]()
        for ant, _ in await self.specialists(log.created.caller):
            text = f"{tool_name(ANTS, ant.name)}. {ant.description}".strip()
            found.setdefault(ant.capability, []).append(text)
        return {capability: " Or ".join(texts) for capability, texts in found.items()}

    async def _entity(self, tenant: str, ant: Ant) -> Entity | None:
        return await self.editor.entities.find(tenant, ant.name)

    async def _at_work(self, caller: Principal, ant: Ant) -> list[Json]:
        if ant.source == "forged":  # A server has no runs.
            return []
        everyone = replace(caller, user=None)
        filters = [{"entity": ant.name, "status": status} for status in UNFINISHED]
        return [run for each in filters async for run in matching_runs(self.runs, everyone, each)]

    def _tools_for(self, capability: str) -> list[str]:
        servers = self.config.tool_servers.items()
        able = [name for name, s in servers if capability in (name, *s.all_capabilities)]
        own = [s.name for s in self.editor.tools.named_by_features if s.name == capability]
        return [*able, *own, *TOOLS_FOR.get(capability, ())]


def about(ant: Ant) -> str:
    return f"Give a task to a specialist in {ant.capability}. {ant.description}".strip()


def view_of(ant: Ant) -> Json:
    own = {key: value for key, value in asdict(ant).items() if key != "facts"}
    return own | {key: ant.facts[key] for key in ("user", "session", "error") if key in ant.facts}
