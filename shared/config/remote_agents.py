"""The `remote_agents` section."""

from typing import Literal, Self

from pydantic import PositiveFloat, model_validator

from shared.config.agents import ToolServerAuth
from shared.config.section import HeaderValue, HttpUrl, Mistake
from shared.config.tools import Approval, Guarded


class RemoteAgentConfig(Guarded):
    """An A2A agent, which becomes the tool `<name>__ask`. Each call is a new task.

    If the task needs input, the run asks its person a question. The task is cancelled if that is
    declined, if it wants a sign-in, or if the run ends first.
    """

    url: HttpUrl
    """The address of its card, or of the place that has `/.well-known/agent-card.json`. Credentials
    go only to this host.
    """
    description: str | None = None
    """What the model is told of it, in place of the card's description."""
    headers: dict[str, HeaderValue] = {}
    """Headers to send to it."""
    auth: ToolServerAuth = ToolServerAuth()
    """The credential that Cortex sends, as for a tool server. The type `oauth` is refused here, so
    its keys do not apply.
    """
    approval: Approval = "never"
    """Who must approve a call."""
    effect: Literal["read", "idempotent", "write"] = "write"
    """After a crash, a `read` or `idempotent` call is sent again with the same message id. A
    `write` is not.
    """
    timeout_seconds: PositiveFloat = 900
    """Limit: Seconds that a remote agent's task takes. It is then cancelled."""

    @model_validator(mode="after")
    def _has_a_fixed_credential(self) -> Self:
        if self.auth.type == "oauth":
            raise Mistake(("auth", "type"), "should be bearer, api_key or basic")
        return self
