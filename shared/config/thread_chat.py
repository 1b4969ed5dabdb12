"""The `thread_chat` section, whose planner and writer become the router's models."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, PositiveFloat

from shared.config.catalog import (
    ALIASES,
    ProviderConfig,
    catalog,
    default_chat_name,
    is_usable,
    vendor_model,
)
from shared.config.models import ModelConfig
from shared.config.section import HeaderValue, HttpUrl, Mistake, Section
from shared.core.validation import did_you_mean

USUAL_VENDOR = "groq"
# Chosen for that fast model. Any other that Cortex serves may think for longer.
OWN_SECONDS = {"planner": 8, "synthesis": 10}
OTHERS_SECONDS = 120


def _between(lowest: int, highest: int) -> Any:
    return AfterValidator(lambda number: min(max(number, lowest), highest))


def _vendor(name: str) -> str:
    name = name.strip().lower()
    name = "local" if name.replace("-", "_") == "openai_compatible" else ALIASES.get(name, name)
    if name not in catalog():
        raise ValueError(f"is not a vendor.{did_you_mean(name, catalog())}")
    return name


class RoleConfig(Section):
    provider: Annotated[str, AfterValidator(_vendor)] | None = None
    """A vendor, or `openai_compatible`. With only a key or an address, it is `groq`."""
    model: str | None = None
    """Alone, it is any model that Cortex serves. If nothing is set, the agent's model is used."""
    api_key: HeaderValue | None = None
    """The key, if it is not the vendor's usual one."""
    api_base_url: HttpUrl | None = None
    """Replaces the vendor's address."""
    timeout_seconds: PositiveFloat | None = None
    """If this is not set, it is 120. With a provider, key or address here, it is 8 for the planner
    and 10 for the answer.
    """

    @property
    def has_own_access(self) -> bool:
        return bool(self.provider or self.api_key or self.api_base_url)


class SynthesisConfig(RoleConfig):
    enabled: bool = True
    """If false, the steps' results are listed without a model."""


class ThreadChatConfig(Section):
    """[Thread chat](../build/planned-agents.md) uses an agent's instructions, model, memory, tools
    and approval rules. The agent's `max_cost` binds each message, but its `max_rounds` and
    `timeout_seconds` do not apply.

    The planner reads earlier results, so a mail or a page could talk it into a step that needs no
    approval, such as fetching a URL. Give the agent only the tools that it needs.
    """

    entity: str | None = None
    """The agent, for a message that names none."""
    planner: RoleConfig = RoleConfig()
    """The model that plans."""
    synthesis: SynthesisConfig = SynthesisConfig()
    """The model that writes the answer. It takes from `planner` what it leaves out, except
    `timeout_seconds`, unless it names another provider or address.
    """
    max_steps: Annotated[int, _between(1, 8)] = 4
    """Limit: Steps in one message's plan. A plan with more is invalid. It is kept between 1 and
    8.
    """
    context_messages: Annotated[int, _between(4, 24)] = 10
    """How many earlier messages the planner sees. It is kept between 4 and 24."""
    ltm_url: HttpUrl | None = None
    """A CortexLTM service, which then keeps the default tenant's history and memory, and gives its
    direct answers. Messages with `files` or `privateData` are refused. A turn that ends after its
    request is not written there, and `Idempotency-Key` does not cover these calls.
    """
    ltm_api_key: HeaderValue | None = None
    """That service's key. A signed-in user's token is passed on too, but a key of Cortex's never
    is.
    """

    def role(self, name: str) -> RoleConfig:
        """The writer is the planner, but for what it changes. A key never goes to another place."""
        planner = self.planner
        own = self.synthesis
        if name == "planner":
            return planner
        is_elsewhere = own.api_base_url or own.provider not in (None, planner.provider)
        shared = {} if is_elsewhere else planner.model_dump(exclude={"timeout_seconds"})
        return RoleConfig.model_validate(shared | own.model_dump(exclude_none=True))

    def model_of(self, name: str) -> str | None:
        return f"chat:{name}" if self.role(name).has_own_access else self.role(name).model

    def seconds_of(self, name: str) -> float:
        role = self.role(name)
        return role.timeout_seconds or (
            OWN_SECONDS[name] if role.has_own_access else OTHERS_SECONDS
        )

    def own_models(self, providers: Mapping[str, ProviderConfig]) -> dict[str, ModelConfig]:
        roles = (name for name in OWN_SECONDS if self.role(name).has_own_access)
        return {f"chat:{name}": self._model(name, providers) for name in roles}

    def _model(self, name: str, providers: Mapping[str, ProviderConfig]) -> ModelConfig:
        role = self.role(name)
        vendor = role.provider or USUAL_VENDOR
        at = ("thread_chat", name)
        given = {"api_key": role.api_key, "base_url": role.api_base_url}
        access = providers.get(vendor, ProviderConfig()).model_copy(
            update={field: value for field, value in given.items() if value}
        )
        if not (model := role.model or default_chat_name(vendor)):
            raise Mistake((*at, "provider"), "needs a `model`")
        if not (access.base_url or "base_url" in catalog()[vendor]):
            raise Mistake((*at, "provider"), "needs an `api_base_url`")
        has_key = is_usable(vendor, access) or role.api_base_url
        lacks = None if has_key else f"AGENT_{name.upper()}_LLM_API_KEY"
        return vendor_model(vendor, access, model).model_copy(update={"lacks": lacks})
