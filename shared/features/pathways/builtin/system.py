"""Pathways that need Cortex's own parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from shared.agents.entities import Entities
from shared.agents.tool_registry import ToolRegistry
from shared.config import Config
from shared.config.catalog import kinds_of
from shared.config.models import ENGLISH_EMBEDDER, ModelConfig
from shared.features.pathways.pathway import Pathway
from shared.features.pathways.run import PathwayRun
from shared.features.pathways.templates import as_json
from shared.llm.conversation import Json
from shared.llm.routing.call import CallOptions
from shared.llm.routing.router import Router


@dataclass(frozen=True)
class SystemPathways:
    config: Config
    router: Router
    entities: Entities
    tools: ToolRegistry

    def all(self) -> dict[str, Pathway]:
        texts = {"type": "array", "items": {"type": "string"}, "default": []}
        return {
            "embeddings": Pathway(
                description="The vectors of `input`, or of `text`, as JSON.",
                input_parameters={"input": texts, "model": None},
                execute=self._embeddings,
                effect="read",
            ),
            "sys_model_metadata": Pathway(
                description="The models and redirects, as JSON. A model or group from the config "
                "is listed if its `metadata` has a `displayName`.",
                input_parameters={"category": ""},
                execute=self._model_metadata,
                effect="read",
            ),
            "sys_get_entities": Pathway(
                description="The agents and their tools, as JSON.",
                execute=self._entities,
                effect="read",
            ),
        }

    async def _embeddings(self, run: PathwayRun) -> str:
        served = (k for k, m in self.config.served_models.items() if _category(m) == "embeddings")
        model = (
            run.args["modelOverride"]
            or run.pathway.model
            or run.args["model"]
            or next(served, ENGLISH_EMBEDDER)
        )
        body = {"model": model, "input": run.args["input"] or run.args["text"]}
        caller = replace(run._invocation.caller, models=None)
        return as_json(await self.router.embed(body, CallOptions(caller)))

    async def _model_metadata(self, run: PathwayRun) -> str:
        caller, wanted = run._invocation.caller, run.args["category"]
        models = [
            entry
            for entry in self._described_models()
            if entry["modelId"] not in self.config.model_redirects
            and wanted in ("", entry["category"])
            and caller.may_use(entry["modelId"], entry["emulateOpenAIChatModel"])
        ]
        return as_json({"models": models, "redirects": self.config.model_redirects})

    def _described_models(self) -> Iterator[Json]:
        config = self.config
        for key, group in config.model_groups.items():
            if "displayName" in group.metadata:
                first = self._entry(key) | {"emulateOpenAIChatModel": key, "provider": "cortex"}
                yield first | {"isModelGroup": True} | group.metadata
        for key, model in config.current_models().items():
            # A model in the config is listed once it has a display name.
            if "displayName" in model.metadata or key not in config.models:
                yield self._entry(key) | model.metadata

    def _entry(self, key: str) -> Json:
        member = self.router.directory.members(key)[0]
        model = member.config
        own = self.config.media_models.values() if not model.can_chat else ()
        defaults = (self.config.default_model, *own)
        return {
            "modelId": key,
            "displayName": model.public_name or key,
            "provider": member.endpoints[0].provider.target.vendor or "cortex",
            "category": _category(model),
            "type": model.type,
            "maxTokenLength": member.window,
            "maxReturnTokens": model.max_return_tokens,
            "supportsStreaming": model.supports_streaming,
            "emulateOpenAIChatModel": model.public_name,
            **({"isDefault": True} if key in defaults else {}),
        }

    async def _entities(self, run: PathwayRun) -> str:
        caller = run._invocation.caller
        views = []
        default = await self.entities.default_for(caller)
        for entity in await self.entities.all(caller):
            if entity.missing or entity.settings.is_system:
                continue
            selection = await self.tools.for_entity(entity)
            run.warnings += selection.warnings
            specs = (tool.spec for tool in selection.tools.values())
            views.append(
                {
                    "id": entity.id,
                    "name": entity.settings.name or entity.id,
                    "description": entity.settings.description or "",
                    "isDefault": entity.id == default,
                    "activeTools": [{"name": s.name, "description": s.description} for s in specs],
                    "secretKeys": entity.secret_names,
                }
            )
        return as_json(views)


def _category(model: ModelConfig) -> str:
    if not model.can_chat:
        kinds = kinds_of(model)
        return kinds[0] if len(kinds) == 1 else "media"
    return "embeddings" if model.embeds else "chat"
