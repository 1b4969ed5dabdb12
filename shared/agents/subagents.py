"""An entity's `agents`: other entities as its tools. Each call is a child run.

Unlike an ant, such a child has its own tools, rules and secrets, which its parent never gets.
"""

from dataclasses import dataclass

from shared.agents.entities import Entities, Entity
from shared.agents.selection import ToolSelection
from shared.agents.toolset import Toolset
from shared.config.colony import ANTS
from shared.core.validation import did_you_mean
from shared.llm.conversation import Options
from shared.runs.log import RunLog
from shared.tools.names import safe_name, tool_name
from shared.tools.tool import Delegation, Tool, spec

MAX_DEPTH = 3
"""Limit: Child runs, one beneath the other. The deepest is offered no agents."""
TASK = {
    "type": "string",
    "minLength": 1,
    "description": "All that it needs to know. It sees nothing else of this conversation.",
}


@dataclass
class SubagentTools(Toolset):
    entities: Entities
    always_shown = True

    async def select(self, entity: Entity, log: RunLog | None) -> ToolSelection:
        selection = ToolSelection()
        if not (log and entity.settings.agents):
            return selection
        above = log.created.parent.line if log.created.parent else []
        if len(above) >= MAX_DEPTH:
            selection.warnings.append(f"Its agents are not offered, {MAX_DEPTH} child runs deep.")
            return selection
        for name in entity.settings.agents:
            if name == entity.id or name in above:
                continue
            child = await self.entities.find(log.ref.tenant, name)
            if why := why_unavailable(entity, name, child):
                selection.warnings.append(f"An agent is not offered: {why}.")
            elif child and child.is_for(log.created.caller):
                selection.add([self._tool_for(child)], pinned=True)
        return selection

    def shortfalls(self, entity: Entity) -> list[tuple[str, str]]:
        """A stored entity's agents are checked when it is saved."""
        found = []
        configured = self.entities.configured
        for name in [] if entity.stored else entity.settings.agents:
            if why := why_unavailable(entity, name, configured.get(name)):
                fix = "" if name in configured else did_you_mean(name, configured)
                found.append(("agents", f"{why}.{fix}"))
        return found

    def _tool_for(self, child: Entity) -> Tool:
        settings = child.settings
        about = settings.description or f"Give a task to the agent {settings.name or child.id}."
        # An ant's rule holds however it is reached.
        rule = self.entities.rules.of_names(ANTS, tool_name(ANTS, child.id))
        return Tool(
            spec(safe_name(child.id), about, {"task": TASK}),
            "idempotent",  # The child keeps its own writes from being repeated.
            Delegation(child.id, None, Options(), MAX_DEPTH, has_own_tools=True),
            approval=rule if settings.is_system else "never",
            icon="🤝",
            message=f"Asking {settings.name or child.id}",
        )


def why_unavailable(parent: Entity, name: str, child: Entity | None) -> str | None:
    """A config's entity serves every tenant, so no tenant's entity may stand in for its agent."""
    creator = parent.creator
    if name == parent.id:
        return f"'{name}' cannot be its own agent"
    if creator and not (creator.may_run(name) and parent.may_have(safe_name(name))):
        return f"the key that saves the agent must have '{name}' among its `entities` and `tools`"
    if not child or (child.stored and not parent.stored):
        return f"there is no agent '{name}'" + ("" if parent.stored else " in the config")
    if child.is_planned:
        return f"'{name}' is a planned agent, which cannot be another's tool"
    if child.missing:
        return f"'{name}' is disabled"
    return None
