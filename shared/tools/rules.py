"""Approval rules that follow a tool to wherever it can be called.

An agent of the config has its own rules and its tools'. The built-in default agent, one that is
made through the API, and a planned task with no definition in the config also get the strictest
rule that any agent of the config sets for that tool. Otherwise a new agent would be a way around
it.

Where nobody can be asked, as at `/rest`, `/graphql` or a workspace's routes, only an operator's key
may call such a tool. Others get 403 `approval_required`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from shared.config.agents import EntityConfig
from shared.config.tools import Approval, ToolDefinition, strictest
from shared.core.errors import Forbidden
from shared.core.principal import Principal
from shared.tools.names import is_named_by, matches, safe_name
from shared.tools.tool import Tool

WORKSPACE_TOOL, MEMORY_TOOLS = "WorkspaceSSH", "memory"


@dataclass(frozen=True)
class Rules:
    """Where several match, the strictest applies."""

    by_pattern: Sequence[tuple[str, Approval]] = ()
    by_pathway: Mapping[str, Approval] = field(default_factory=dict)

    @classmethod
    def set_by(cls, entities: Iterable[EntityConfig]) -> "Rules":
        """What these entities ask for, as it applies to a call made by anything else."""
        by_pattern: list[tuple[str, Approval]] = []
        by_pathway: dict[str, Approval] = {}
        for entity in entities:
            for pattern, rule in entity.approval.items():
                # An entity's `*` means its own tools, and not every tool of the server.
                meant = _tools_of(entity) if pattern == "*" else [pattern]
                by_pattern += [(each, rule) for each in meant]
            own = cls([*entity.approval.items()])
            for custom in entity.custom_tools.values():
                by_pathway[custom.pathway_name] = strictest(
                    by_pathway.get(custom.pathway_name, "never"),
                    own.of_pathway(custom.pathway_name, [custom.definition]),
                )
        return cls(by_pattern, by_pathway)

    def of_names(self, *names: str) -> Approval:
        rules = (
            rule
            for pattern, rule in self.by_pattern
            if any(matches(name, [pattern]) for name in names)
        )
        return strictest(*rules)

    def of_tool(self, tool: Tool) -> Approval:
        rules = (rule for pattern, rule in self.by_pattern if is_named_by(tool, pattern))
        of_pathway = self.by_pathway.get(tool.pathway or "", "never")
        return strictest(*rules, of_pathway, self.of_names(*tool.granted_as))

    def of_pathway(self, name: str, definitions: Sequence[ToolDefinition]) -> Approval:
        """For a call with any arguments, which can do what each of its tools does."""
        return strictest(
            self.by_pathway.get(name, "never"),
            self.of_names(*(definition.function.name for definition in definitions)),
            *(definition.approval for definition in definitions),
        )


def approval_by(caller: Principal) -> Approval:
    """What a direct call counts as. Nobody is asked, so only an operator's own is approved."""
    return "operator" if caller.approves_as_operator else "never"


def approval_of_pathway_by(caller: Principal) -> Approval:
    """A pathway is the server's own code, so a tenant's operator does not pass its rule unasked."""
    return "operator" if caller.is_root else "never"


def check_approved(what: str, needed: Approval, given: Approval) -> None:
    if strictest(needed, given) != given:
        raise Forbidden(
            f"{what} needs approval (`approval: {needed}`), which this call does not have. Have "
            "an agent call it as a tool, or call it directly with the server operator's key.",
            code="approval_required",
        )


def _tools_of(entity: EntityConfig) -> list[str]:
    patterns = [*entity.tools, *map(safe_name, entity.agents)]
    if entity.workspace and entity.workspace.enabled:
        patterns.append(WORKSPACE_TOOL)
    if entity.use_memory:
        patterns.append(MEMORY_TOOLS)
    return patterns
