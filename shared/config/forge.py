"""The `tool_forge` section."""

from pydantic import Field

from shared.config.llm_access import DEFAULT
from shared.config.section import Section

FORGED = "forged"  # The source of forged tools.
FORGE_HINT = "forge_mcp"
SWITCHES = "tool_forge.enabled, code_sandbox.enabled and ant_colony.enabled"


class ToolForgeConfig(Section):
    """Lets a planned agent [write a tool server](../build/delegation.md). Each of its tools counts
    as a write. Its calls have the time-out and the network of `code_sandbox`.

    It runs in a workspace of its own for each user, with none of an agent's secrets. One user's
    servers can read each other's files. Each counts against `ant_colony.max_ants`, and `cortex
    ants` lists and stops it.
    """

    enabled: bool = False
    """Whether a plan may have a task of the type `forge_mcp`. This also needs `ant_colony` and
    `code_sandbox`.
    """
    persist_by_default: bool = False
    """Keeps a server for its user's later runs, and for agents whose `tools` select `forged`.
    Nothing is kept from a request with `privateData` or `aiMemorySelfModify: false`.
    """
    spawn_timeout_seconds: float = Field(30, gt=0, le=600)
    """For each of a new server's start, its list of tools and its trial call."""
    codegen_llm_provider: str = DEFAULT
    """The model that writes the code, unless the task's type names one."""
