"""The tools that a session's tasks may have, and those that only they can have."""

from dataclasses import dataclass, field
from pathlib import Path

from shared.agents.entities import Entity
from shared.agents.rounds import EXTENSION, task_of
from shared.agents.tool_registry import ToolRegistry
from shared.agents.toolset import Toolset
from shared.config import Config
from shared.config.pipeline import TaskType
from shared.core.principal import Principal
from shared.features.planning.folder import Folder
from shared.features.planning.folder_choice import configured_folder
from shared.features.planning.session import ASK_USER
from shared.runs.log import RunLog
from shared.tools import web_page, web_search
from shared.tools.names import CREATE_MEDIA, WORKSPACE_BASH
from shared.tools.tool import Tool, spec

IMAGE_HINT = "image_generation"
MAX_QUESTIONS = 3
"""Limit: Questions that a task asks the user. It is then not offered the tool."""
EXTENSION_SECONDS = 300
"""Limit: Seconds in which the user can grant a planned agent more time. Silence refuses it."""
QUESTION = spec(
    ASK_USER,
    "Ask the user one question, when you cannot go on without the answer.",
    {"question": {"type": "string", "minLength": 1}},
    {"options": {"type": "array", "items": {"type": "string"}}},
)


@dataclass
class SessionTools(Toolset):
    config: Config
    registry: ToolRegistry
    is_local: bool  # Whether this is the one-process host, on the operator's own machine.
    only_for: dict[str, str] = field(default_factory=dict)  # Servers that belong to one session.
    always_shown = True

    def __post_init__(self) -> None:
        if self.config.agent:  # Only its sessions have a folder, whose tools a rule may name.
            self.name = WORKSPACE_BASH

    def usual(self, log: RunLog) -> list[str]:
        """As patterns. An entity of the agent's name can choose others."""
        config, agent = self.config, self.config.agent
        assert agent
        own = config.entity_config.get(agent.id)
        folder = [WORKSPACE_BASH] if self._folder(log) else []
        if own and "tools" in own.model_fields_set:
            return [*own.tools, *folder]
        servers = (server.name for server in self.registry.servers)
        tools = [name for name in servers if self.only_for.get(name) in (None, log.ref.id)]
        tools += [toolset.name for toolset in self.registry.named_by_features]
        if agent.builtin_web_search_enabled:
            tools += [web_search.NAME, web_page.NAME]
        if config.code_sandbox.enabled and config.workspaces.chosen:
            tools += ["bash", "code_exec"]
        tools += folder
        kinds = [*config.task_types, *map(TaskType.model_validate, task_of(log).task_types)]
        if "image" in config.media_models and any(k.capability_hint == IMAGE_HINT for k in kinds):
            tools.append(CREATE_MEDIA)
        return tools

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        bounds = task_of(log).bounds
        if not bounds:
            return []
        folder = self._folder(log) if WORKSPACE_BASH in bounds.tools else None
        tools = Folder(self.config, folder).tools() if folder else []
        asked = sum(each.kind == "question" and not each.form for each in log.state.asked.values())
        if ASK_USER in bounds.tools and asked < MAX_QUESTIONS:
            answer_seconds = EXTENSION_SECONDS if log.branch == EXTENSION else None
            tools.append(
                Tool(QUESTION, "read", "question", answer_seconds=answer_seconds, cost=0, icon=None)
            )
        return tools

    def folder_for(self, caller: Principal) -> Path | None:
        """The config's, if the caller's sessions get one."""
        return configured_folder(self.config) if self.is_local and caller.is_root else None

    def _folder(self, log: RunLog) -> Path | None:
        usual = self.folder_for(log.created.caller)
        return usual and Path(task_of(log).folder or usual)
