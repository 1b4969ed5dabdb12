"""Pathways as agents' tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shared.errors import CortexError
from shared.llm.conversation import Json
from shared.pathways.catalog import Catalog
from shared.pathways.engine import Engine
from shared.pathways.pathway import Pathway
from shared.principal import Principal
from shared.tools.definition import ToolDefinition
from shared.tools.tool import NoAnswer, Tool, ToolFailed


class PathwayTools:
    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self._catalog = catalog
        self._engine = engine

    def all(self) -> Sequence[Tool]:
        return [self.tool(pathway, definition) for pathway, definition in self._catalog.tools]

    def tool(self, pathway: Pathway, definition: ToolDefinition) -> Tool:
        if definition.timeout:
            pathway = pathway.model_copy(update={"timeout": definition.timeout / 1000})
        call = partial(self._call, pathway, definition)
        return Tool(
            definition.function.name, definition.spec, self._catalog.effect_of(pathway), call
        )

    async def _call(
        self, pathway: Pathway, definition: ToolDefinition, given: Json, caller: Principal
    ) -> str:
        # A model sets only what the tool describes, and never the pathway's model or context.
        described = definition.spec.parameters["properties"]
        arguments = {
            name: given[name] for name in described if name in given
        } | definition.pathway_params
        caller = replace(caller, models=None)  # The entity's tools are the operator's choice.
        try:
            task = await self._engine.admit(caller, pathway, arguments)
            task.arguments = arguments | task.arguments
            envelope = await self._engine.run(caller, pathway, task)
        except CortexError as error:
            raise (NoAnswer if error.code == "pathway_timeout" else ToolFailed)(
                error.message
            ) from None
        if envelope.errors:
            raise ToolFailed(", ".join(envelope.errors))
        return envelope.text
