"""Whatever supplies tools to a run. A subclass overrides only what it has."""

from collections.abc import Sequence
from dataclasses import dataclass

from shared.agents.entities import Entity
from shared.agents.selection import ToolSelection
from shared.config.agents import EntityConfig
from shared.config.tools import Approval
from shared.core.errors import CortexError
from shared.runs.log import RunLog
from shared.tools.names import glob_within, selects
from shared.tools.tool import Tool, ToolFailed


class CannotGoOn(CortexError):
    """Raised by a toolset to fail the run, where another error would only be a warning."""


@dataclass(frozen=True)
class ToolOffer:
    """A tool, or a source of tools, that exists only in a run, as an entity's maker is shown it."""

    name: str
    description: str
    approval: Approval = "never"
    buys: bool = False  # As `Tool.buys`.
    comes_with: str | None = None  # The setting that brings it, if `tools` does not.


class Toolset:
    """It is asked at every step. Its tools and text should stay the same through a thread.

    It need not check arguments, ask for approval, or catch errors: the loop does those.
    """

    # With a name, its tools are `<name>__<tool>`, and it is asked only if a pattern means them.
    name: str = ""
    # If true, patterns do not choose among its tools, and the model never has to search for them.
    # It then decides itself which entities get them, and checks `Entity.may_have`.
    always_shown: bool = False

    def tool_names(self) -> Sequence[str]:
        """For checking an entity's patterns. One with a `name` may leave them unknown."""
        return ()

    def own_tool_names(self, settings: EntityConfig) -> Sequence[str]:
        """Those that only the entity with these settings has."""
        return ()

    async def tools(self) -> Sequence[Tool]:
        """Those that every run may have. Raises `ToolFailed` while its source is down."""
        return ()

    async def tools_for(self, log: RunLog, entity: Entity) -> Sequence[Tool]:
        """Override this one if they depend on the run."""
        return await self.tools()

    def offers(self, entity: Entity) -> Sequence[ToolOffer]:
        """For the list of tools on offer: those that only `tools_for` gives."""
        return ()

    async def instructions(self, log: RunLog, entity: Entity) -> str:
        """For the system prompt. A `CortexError` becomes the run's warning."""
        return ""

    async def recall(self, log: RunLog, entity: Entity) -> list[str]:
        """The ids of what it knows about the run's request. A `CortexError` becomes a warning.

        Runs and threads keep only these ids, so that what is erased is never replayed.
        """
        return []

    async def recalled_text(
        self, log: RunLog, entity: Entity, ids: list[str], with_retired: bool = False
    ) -> str:
        """For the model, of those ids that are its own and still exist. It names each id.

        `with_retired` also gives those that newer ones have replaced, to show a run as it was.
        """
        return ""

    def has_output_type(self, entity: Entity) -> bool:
        """Whether `check_output` holds answers to the type that the entity's schema came from."""
        return False

    async def check_output(self, log: RunLog, entity: Entity, text: str) -> str | None:
        """Why an answer is not accepted, in words for the model, which is then asked again.

        `text` is JSON that fits the entity's `output`. If a request has brought another schema,
        this is not asked.
        """
        return None

    async def capabilities(self, log: RunLog) -> dict[str, str]:
        """For a planner: what its tools can do, by `capability_hint`."""
        return {}

    def mistakes(self, settings: EntityConfig) -> list[tuple[str, str]]:
        """Fields for which an entity is refused, each with the reason."""
        return []

    def shortfalls(self, entity: Entity) -> list[tuple[str, str]]:
        """Fields that ask for what the entity does not get, each with the reason."""
        return []

    async def select(self, entity: Entity, log: RunLog | None) -> ToolSelection:
        """The entity's share of its tools. Being down costs them, and a warning."""
        patterns = [p for p in entity.settings.tools if not self.name or glob_within(self.name, p)]
        selection = ToolSelection()
        if not (patterns or self.always_shown):
            return selection
        try:
            tools = await (self.tools_for(log, entity) if log else self.tools())
        except ToolFailed as error:
            return ToolSelection(warnings=[str(error)], down={self.name: str(error)})
        if self.always_shown:
            selection.add(tools, pinned=True)
        elif not self.name:
            named = (tool for tool in tools if any(selects(p, tool) for p in patterns))
            selection.add(filter(entity.is_granted, named))
        elif tools or log:  # Without a run, it may not know its tools.
            for pattern in patterns:
                found = [tool for tool in tools if selects(pattern, tool)]
                selection.add(filter(entity.is_granted, found))
                glob = glob_within(self.name, pattern)
                if not found and glob != "*":
                    selection.warnings.append(f"Tool server '{self.name}' has no tool '{glob}'.")
        return selection


class FixedToolset(Toolset):
    """The same tools for every run."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    def tool_names(self) -> Sequence[str]:
        return [tool.spec.name for tool in self._tools]

    async def tools(self) -> Sequence[Tool]:
        return self._tools
