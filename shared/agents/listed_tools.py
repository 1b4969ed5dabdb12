"""What an entity's `tools` can name, for whoever is making one."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from shared.agents.entities import Entity
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.tools import Approval, strictest
from shared.tools.names import glob_within, is_named_by, matches, selects
from shared.tools.tool import Tool, ToolFailed


@dataclass(frozen=True)
class ListedTool:
    name: str
    description: str | None
    source: str | None
    """The tool server that it belongs to. That name stands for all of its tools."""
    approval: Approval
    """The server's own rule, which an entity can only make stricter."""
    selected_by: list[str]
    """Those of `*`, its source and the entity's patterns that bring it, as an entry of `tools`."""
    ruled_by: list[str]
    """Those that reach it, as a key of `approval`."""
    comes_with: str | None = None
    """The setting that brings it, if `tools` does not."""


async def listed_tools(
    toolsets: Sequence[Toolset], entity: Entity
) -> tuple[list[ListedTool], list[str]]:
    """Those that the entity's maker may grant, and why any tool server's are missing."""
    patterns = list(dict.fromkeys(["*", *entity.settings.tools, *entity.settings.approval]))
    warnings = []

    async def choices_of(toolset: Toolset) -> list[ListedTool]:
        try:
            tools = await toolset.tools()
        except ToolFailed as error:
            warnings.append(str(error))
            tools = ()
        listed = [_of_tool(entity, tool, patterns) for tool in tools if entity.is_granted(tool)]
        offers = [offer for offer in toolset.offers(entity) if _may_grant(entity, offer)]
        return listed + [_of_offer(entity, offer, patterns) for offer in offers]

    by_name: dict[str, ListedTool] = {}
    for choices in await asyncio.gather(*map(choices_of, toolsets)):
        for choice in choices:
            by_name.setdefault(choice.name.lower(), choice)  # As in a run, the first of a name.
    return list(by_name.values()), warnings


def _of_tool(entity: Entity, tool: Tool, patterns: list[str]) -> ListedTool:
    if tool.source and tool.source not in patterns:
        patterns = [*patterns, tool.source]
    return ListedTool(
        tool.spec.name,
        tool.spec.description,
        tool.source,
        entity.server_rule_for(tool),
        [pattern for pattern in patterns if selects(pattern, tool)],
        [pattern for pattern in patterns if is_named_by(tool, pattern)],
    )


def _of_offer(entity: Entity, offer: ToolOffer, patterns: list[str]) -> ListedTool:
    name = offer.name
    naming = [p for p in patterns if matches(name, [p]) or glob_within(name, p) == "*"]
    selecting = [] if offer.comes_with else naming
    if offer.buys:
        selecting = [pattern for pattern in naming if pattern.lower() == name.lower()]
    rule = strictest(offer.approval, entity.inherited.of_names(name))
    return ListedTool(name, offer.description, None, rule, selecting, naming, offer.comes_with)


def _may_grant(entity: Entity, offer: ToolOffer) -> bool:
    """The tool, or any tool of the source that has this name."""
    grants = entity.creator.tools if entity.creator else None
    if grants is None or offer.comes_with:
        return True
    return any(glob_within(offer.name, grant) for grant in grants)
