"""The part of the config that makes a planned agent, with the sections that it refers to."""

from functools import cached_property
from typing import Literal, Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from shared.config import pipeline
from shared.config.agents import EntityConfig
from shared.config.browser import BrowserConfig
from shared.config.catalog import ProviderConfig
from shared.config.colony import ANTS, AntColonyConfig
from shared.config.desktop import AppControlConfig
from shared.config.forge import ToolForgeConfig
from shared.config.llm_access import DEFAULT, LlmAccessConfig, LlmChanges, LlmConfig, model_key
from shared.config.models import GateConfig, GroupConfig, ModelConfig
from shared.config.schedules import ScheduleConfig
from shared.config.section import Mistake, Section
from shared.core.validation import FieldPath, did_you_mean


class PlannedSettings(Section):
    models: dict[str, ModelConfig] = {}
    providers: dict[str, ProviderConfig] = {}
    model_groups: dict[str, GroupConfig] = {}
    entity_config: dict[str, EntityConfig] = {}

    agent: pipeline.AgentConfig | None = None
    llm_access: LlmAccessConfig = LlmAccessConfig()
    task_types: list[pipeline.TaskType] = []
    adaptive_model_routing: pipeline.ModelRoutingConfig = pipeline.ModelRoutingConfig()
    validation: pipeline.ValidationConfig = pipeline.ValidationConfig()
    learning: pipeline.LearningConfig = pipeline.LearningConfig()
    blueprint: pipeline.BlueprintConfig = pipeline.BlueprintConfig()
    history: pipeline.HistoryConfig = pipeline.HistoryConfig()
    workspace_bash: pipeline.WorkspaceBashConfig = pipeline.WorkspaceBashConfig()
    app_control: AppControlConfig = AppControlConfig()
    ant_colony: AntColonyConfig = AntColonyConfig()
    tool_forge: ToolForgeConfig = ToolForgeConfig()
    playwright_mcp: BrowserConfig = BrowserConfig()
    file_input: pipeline.FileInputConfig = pipeline.FileInputConfig()
    security: pipeline.SecurityConfig = pipeline.SecurityConfig()
    startup: pipeline.StartupConfig = pipeline.StartupConfig()
    user_config: pipeline.UserConfig = pipeline.UserConfig()
    schedules: list[ScheduleConfig] = []
    mcp_serves: Literal["memory", "agent"] = "memory"
    """Whether `/mcp` offers memory's tools, or the planned agent. `cortex publish mcp` chooses the
    agent.
    """

    _llm_variables: dict[str, str] = PrivateAttr(default_factory=dict)

    @cached_property
    def llm_entries(self) -> dict[str, LlmConfig]:
        """By alias. `validation.model` may be another model of the default's provider."""
        entries = dict(self.llm_access.entries())
        judge = self.validation.model
        is_known = judge in (*entries, *self.models, *self.model_groups)
        if judge and DEFAULT in entries and not is_known:
            entries[judge] = entries[DEFAULT].changed(LlmChanges(model=judge))
        if (changes := self.ant_colony.changes) and self.ant_colony.llm_provider in entries:
            entries[ANTS] = entries[self.ant_colony.llm_provider].changed(changes)
        return entries

    def _llm_models(self) -> dict[str, ModelConfig]:
        caps = self.agent.concurrency if self.agent else pipeline.ConcurrencyConfig()
        models = {}
        for alias, entry in self.llm_entries.items():
            name = (
                "llm_access" if caps.max_parallel_llm_calls else f"{entry.provider}:{entry.model}"
            )
            limit = caps.max_parallel_llm_calls or entry.starting_limit
            gate = GateConfig(name=name, limit=limit, adaptive=caps.adaptive_llm_concurrency)
            models[model_key(alias)] = entry.as_model(self.providers, self._llm_variables, gate)
        return models

    def _aliases(self) -> list[tuple[FieldPath, str | None]]:
        routing = self.adaptive_model_routing
        at = ("adaptive_model_routing",)
        colony = self.ant_colony if self.ant_colony.enabled else AntColonyConfig()
        aliases: list[tuple[FieldPath, str | None]] = [
            (("task_types", index, "llm_provider"), task.llm_provider)
            for index, task in enumerate(self.task_types)
        ]
        if routing.enabled:
            aliases.append(((*at, "validation_provider"), routing.validation_provider))
        if self.agent:
            gate = self.agent.intent_gate
            aliases.append((("agent", "intent_gate", "llm_provider"), gate.llm_provider))
        if self.app_control.enabled:
            aliases.append((("app_control", "vision_provider"), self.app_control.vision_provider))
        return [
            *aliases,
            (("ant_colony", "llm_provider"), colony.llm_provider),
            (("ant_colony", "llm_model"), None if ANTS in self.llm_entries else colony.llm_model),
            (("tool_forge", "codegen_llm_provider"), self.tool_forge.codegen_llm_provider),
            (("validation", "model"), self.validation.model),
            (("validation", "wave_gate_llm_provider"), self.validation.wave_gate_llm_provider),
        ]

    @model_validator(mode="after")
    def _read_llm_variables(self, info: ValidationInfo) -> Self:
        """Those that are missing are needed only to run."""
        environ = info.context or {}
        for entry in self.llm_entries.values():
            found = {}
            for field, name in entry.variables().items():
                if value := environ.get(name, "").strip():
                    found[field] = self._llm_variables[name] = value
            if entry.provider == "bedrock" and found:  # The vendor's keys sign its requests.
                vendor = self.providers.get("bedrock", ProviderConfig())
                self.providers["bedrock"] = vendor.model_copy(update=found)
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.task_types and not self.agent:
            raise Mistake(("task_types",), "need an `agent`, with a name")
        if self.mcp_serves == "agent" and not self.agent:
            raise Mistake(("mcp_serves",), "needs an `agent`, with a name")
        if self.agent and self.agent.execution_mode == "static":
            caps = self.agent.concurrency
            count = len(self.task_types)
            is_capped = "max_tasks_per_session" in caps.model_fields_set
            if not count or (is_capped and count > caps.max_tasks_per_session):
                raise Mistake(
                    ("agent", "execution_mode"),
                    "'static' needs from one to max_tasks_per_session `task_types`",
                )
        entities = list(self.entity_config)
        if self.agent and self.agent.name != self.agent.id and self.agent.name in entities:
            # It would define another agent, and its approval rules would guard nothing.
            message = f"is the planned agent's name. Write its id here: {self.agent.id}"
            raise Mistake(("entity_config", self.agent.name), message)
        if self.agent:
            entities += [self.agent.id, self.agent.name]
        names = set()
        for index, schedule in enumerate(self.schedules):
            if schedule.name in names:
                raise Mistake(
                    ("schedules", index, "name"), f"there is already a schedule '{schedule.name}'"
                )
            if schedule.entity not in (None, DEFAULT, *entities):
                fix = did_you_mean(str(schedule.entity), entities)
                raise Mistake(("schedules", index, "entity"), f"is not in this file.{fix}")
            names.add(schedule.name)
        return self
