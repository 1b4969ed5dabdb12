"""All toolsets, and the one way in which a run gets its tools and their text from them."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace

from shared.agents.entities import Entity
from shared.agents.results import INSPECT, FindText, inspection
from shared.agents.rounds import has_own_tools, task_of
from shared.agents.rule_checks import RuleChecks
from shared.agents.selection import ToolSelection
from shared.agents.server_toolsets import RequestServers, ServerToolset
from shared.agents.tool_search import CALL, SEARCH, search_among, what_can_be_found
from shared.agents.toolset import CannotGoOn, Toolset
from shared.config import Config
from shared.config.agents import EntityConfig
from shared.config.tools import ToolDefinition
from shared.core.errors import CortexError
from shared.core.validation import did_you_mean
from shared.runs.entries import Warned
from shared.runs.log import RunLog
from shared.tools import web_page, web_search
from shared.tools.names import glob_within, is_named_by, matches, safe_name, selects
from shared.tools.rules import Rules
from shared.tools.tool import Delegation, Tool

LOOP_TOOLS = (SEARCH, CALL, INSPECT)  # They serve one loop, and mean nothing outside it.
LAZY_ABOVE = 20  # With fewer tools, a search would cost more than it saves.


class ToolRegistry:
    def __init__(self, config: Config, of_requests: RequestServers, find_text: FindText) -> None:
        self.toolsets: list[Toolset] = []
        self.checks = RuleChecks(config, self.toolsets)
        self._of_requests = of_requests
        self._find_text = find_text
        self.add(ServerToolset(name, each, config) for name, each in config.tool_servers.items())

    def add(self, toolsets: Iterable[Toolset]) -> None:
        """Of two tools with one name, the earlier in this order is used."""
        self.toolsets += toolsets
        self.toolsets.sort(key=lambda toolset: (toolset.always_shown, bool(toolset.name)))

    @property
    def servers(self) -> list[ServerToolset]:
        return self.checks.servers

    @property
    def named_by_features(self) -> list[Toolset]:
        """Those that an entity selects by name, as it does a server."""
        named = (each for each in self.toolsets if each.name and not each.always_shown)
        return [toolset for toolset in named if not isinstance(toolset, ServerToolset)]

    async def remove_server(self, name: str) -> None:
        for server in self.servers:
            if server.name == name:
                self.toolsets.remove(server)
                await server.close()

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers))
        await self._of_requests.connections.close()

    async def for_entity(self, entity: Entity, log: RunLog | None = None) -> ToolSelection:
        """Without a run, only the tools that depend on none."""
        toolsets = list(self.toolsets)
        # Several servers are asked at once. Otherwise a task would cost more than the asking.
        servers = self.servers if len(self.servers) > 1 else []
        answers = iter(await asyncio.gather(*(server.select(entity, log) for server in servers)))
        parts = [
            next(answers) if toolset in servers else await toolset.select(entity, log)
            for toolset in toolsets
        ]
        of_servers = {
            toolset.name: part
            for toolset, part in zip(toolsets, parts, strict=True)
            if isinstance(toolset, ServerToolset) and part.tools
        }
        await self.checks.withhold_unguarded(of_servers, entity)
        selection = ToolSelection()
        for part in parts:
            selection.merge(part)
        return selection

    async def for_run(self, log: RunLog, entity: Entity) -> ToolSelection:
        task = task_of(log)
        selection = await self.for_entity(entity, log)
        if task.is_private:
            selection.remove(web_page.NAME, web_search.NAME)
        selection.merge(await self._of_requests.select(entity, log))
        _apply_rules(entity, selection)
        of_client = [
            Tool.defined(ToolDefinition.model_validate(definition), "write", "client_tool")
            for definition in task.client_tools
        ]
        returned = (each for each in task.caller_tools if not each.hosted)
        of_client += [Tool(each, "write", "tool_call", icon=None) for each in returned]
        if task.keeps_own_tools:
            of_client = _without_namesakes(selection, of_client)
        self._lay_out(log, entity, selection, [replace(t, is_trusted=False) for t in of_client])
        return selection

    def for_child(
        self, log: RunLog, entity: Entity, parent: Entity, parents: ToolSelection
    ) -> ToolSelection:
        """Those of its parent's that it names. They work as they do for the parent."""
        assert log.created.parent
        line = [*log.created.parent.line, entity.id]
        selection = ToolSelection(down=parents.down, lender=parents.lender or parent)
        for tool in parents.tools.values():
            if isinstance(tool.call, Delegation):
                is_fit = len(line) <= tool.call.max_depth and tool.call.entity not in line
            else:
                is_fit = callable(tool.call) and tool.is_lent and tool.spec.name not in LOOP_TOOLS
            is_named = any(selects(pattern, tool) for pattern in entity.settings.tools)
            if is_fit and is_named and entity.is_granted(tool):
                selection.add([tool])
        _apply_rules(entity, selection)
        self._lay_out(log, entity, selection, [])
        return selection

    def _lay_out(
        self, log: RunLog, entity: Entity, selection: ToolSelection, of_client: list[Tool]
    ) -> None:
        """Decide which tools the model is shown, and add the loop's own."""
        pinned = [tool for name, tool in selection.tools.items() if name in selection.pinned]
        pinned += of_client
        # A client's own tool is the one that it means, so it takes the place of the entity's.
        selection.remove(*(tool.spec.name for tool in pinned))
        catalog = list(selection.tools.values())
        if entity.settings.lazy_tool_search is None:
            is_lazy = len(catalog) > LAZY_ABOVE
        else:
            is_lazy = entity.settings.lazy_tool_search and bool(catalog)
        if is_lazy or SEARCH.lower() in map(str.lower, entity.settings.tools):
            pinned = [*search_among(catalog, is_lazy), *pinned]
        selection.add([*pinned, inspection(log, self._find_text)])
        selection.shown = [tool for tool in pinned if selection.find(tool.spec.name) is tool]
        if is_lazy:
            selection.search_hint = what_can_be_found(catalog)
        else:
            selection.shown = [*catalog, *selection.shown]

    async def instructions(
        self, log: RunLog, entity: Entity, selection: ToolSelection | None = None
    ) -> str:
        """For the system prompt. With a `selection`, its servers' come first."""
        parts = selection.server_instructions() if selection else []
        for toolset in self._speaking_to(log):
            try:
                parts.append(await toolset.instructions(log, entity))
            except CannotGoOn:
                raise
            except CortexError as error:
                await log.append(Warned(message=error.message))
        return "\n\n".join(filter(None, parts))

    async def recall(self, log: RunLog, entity: Entity) -> list[str]:
        if replay := task_of(log).replay:  # To recall is also to remember the request.
            return replay.recalled
        ids = []
        for toolset in self._speaking_to(log):
            try:
                ids += await toolset.recall(log, entity)
            except CortexError as error:
                await log.append(Warned(message=error.message))
        return ids

    async def recalled_text(
        self, log: RunLog, entity: Entity, ids: list[str], with_retired: bool = False
    ) -> str:
        if replay := task_of(log).replay:
            ids = [each for each in ids if each not in replay.memories_left_out]
            with_retired = True
        parts = [await each.recalled_text(log, entity, ids, with_retired) for each in self.toolsets]
        return "\n\n".join(filter(None, parts))

    async def recollection(self, log: RunLog, entity: Entity) -> str:
        """What is recalled, as text, for a prompt that is never replayed."""
        return await self.recalled_text(log, entity, await self.recall(log, entity))

    async def check_output(self, log: RunLog, entity: Entity, text: str) -> str | None:
        for toolset in self.toolsets:
            if reason := await toolset.check_output(log, entity, text):
                return reason
        return None

    def _speaking_to(self, log: RunLog) -> list[Toolset]:
        """A child run that borrows its tools knows only what its parent tells it."""
        return list(self.toolsets) if has_own_tools(log) else []

    def shortfalls(self, entity: Entity) -> list[tuple[str, str]]:
        return [found for toolset in self.toolsets for found in toolset.shortfalls(entity)]

    def mistakes(self, settings: EntityConfig) -> Iterator[tuple[str, str]]:
        """Fields that name what does not exist, as far as that is known without asking a server."""
        names = [SEARCH, INSPECT, *settings.custom_tools, *self.checks.tool_names(settings)]
        sources = [toolset.name for toolset in (*self.servers, *self.named_by_features)]
        for index, pattern in enumerate(settings.tools):
            names_a_tool = any(matches(name, [pattern]) for name in names)
            if not (names_a_tool or any(glob_within(source, pattern) for source in sources)):
                fix = did_you_mean(pattern.partition("__")[0], [*names, *sources])
                fix = fix or " Write tool, server or server__tool."
                why = f"'{pattern}' names no tool and nothing in `tool_servers`.{fix}"
                yield f"tools[{index}]", why
        for index, name in enumerate(settings.agents):
            if self.is_selectable(safe_name(name), settings):
                yield f"agents[{index}]", f"'{name}' is also the name of a tool"
        for _, why in self.checks.mistakes(settings):
            yield "approval", why
        for toolset in self.toolsets:
            yield from toolset.mistakes(settings)

    def is_selectable(self, name: str, settings: EntityConfig) -> bool:
        """Whether a tool or a server that an entity can select has this very name."""
        names = [*settings.custom_tools, *settings.custom_tool_names]
        for toolset in self.toolsets:
            if not toolset.always_shown:
                names += [toolset.name, *toolset.tool_names()]
        return name.lower() in map(str.lower, names)


def _without_namesakes(selection: ToolSelection, of_client: list[Tool]) -> list[Tool]:
    """Otherwise a client could supply what the model takes for the result of the entity's tool."""
    kept = []
    for tool in of_client:
        name = tool.spec.name
        if selection.find(name) or selection.why_down(name):
            warning = f"The client's tool '{name}' was left out, as the agent has one of that name."
            selection.warnings.append(warning)
        else:
            kept.append(tool)
    return kept


def _apply_rules(entity: Entity, selection: ToolSelection) -> None:
    if not (entity.settings.approval or entity.inherited != Rules()):
        return
    for name, tool in selection.tools.items():
        rule = entity.rule_for(tool)
        if rule != tool.approval:
            selection.tools[name] = replace(tool, approval=rule)
    for pattern in entity.settings.approval:
        is_used = any(is_named_by(tool, pattern) for tool in selection.tools.values())
        if not (is_used or selection.down or pattern == "*"):
            selection.warnings.append(
                f"The approval rule '{pattern}' matches none of the agent's tools."
            )
