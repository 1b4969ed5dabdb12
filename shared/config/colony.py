"""The `ant_colony` section."""

from pydantic import Field, PositiveInt

from shared.config.llm_access import DEFAULT, LlmChanges
from shared.config.section import Section

ANTS = "ants"  # The source of their tools, and the alias of their model.


class AntColonyConfig(Section):
    """[Specialist agents](../build/delegation.md), which the API calls ants. A specialist uses the
    tools, approval rules, secrets, workspace and budget of the run that calls it. It gets no
    client's tools, and cannot ask questions. Called directly, it runs with its own tools.
    """

    enabled: bool = False
    """Whether specialists can be made and called."""
    max_ants: int = Field(20, ge=1, le=200)
    """Limit: Running specialists and forged servers in a tenant. More are refused. One user can
    take them all.
    """
    max_depth: int = Field(2, ge=1, le=8)
    """Limit: Specialists in a chain, each called by the last. The deepest is offered no others."""
    auto_restart: bool = True
    """Whether a forged server that has crashed is started again at its next call. If not, it is
    stopped.
    """
    auto_hatch_on_gap: bool = False
    """Makes a specialist for each `capability_hint` in `task_types` that no tool covers. It gets
    those types' descriptions and the web tools. One that was stopped stays stopped. This needs
    `agent.capability_scout`, and has no effect on a static graph.
    """
    llm_provider: str = DEFAULT
    """The specialists' model, as an alias in `llm_access` or any model's name."""
    llm_model: str | None = None
    """Replaces that alias's model. Without `llm_access`, it is any model's name."""
    api_key_env_var: str | None = None
    """Replaces the variable that holds that alias's key."""
    base_port: PositiveInt | None = None
    """Has no effect, because a specialist needs no port."""

    @property
    def changes(self) -> LlmChanges | None:
        """To the provider's entry."""
        own = {"model": self.llm_model, "api_key_env_var": self.api_key_env_var}
        given = {key: value for key, value in own.items() if value is not None}
        return LlmChanges.model_validate(given) if given and self.enabled else None
