"""The `llm_access` section, whose entries become the router's models."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from shared.config.catalog import ProviderConfig, vendor_model
from shared.config.models import LOCAL_MODEL, GateConfig, ModelConfig, local_model
from shared.config.section import HeaderValue, HttpUrl, Mistake, Section

DEFAULT = "default"
Provider = Literal[
    "anthropic", "openai", "gemini", "grok", "mistral", "deepseek",
    "bedrock", "azure_ai", "anthropic_compatible", "local", "custom",
]  # fmt: skip
VENDOR = {"grok": "xai", "anthropic_compatible": "anthropic"}
KEY_VARIABLE = {"grok": "XAI_API_KEY", "anthropic_compatible": "ANTHROPIC_API_KEY"}
NEED_NO_KEY = ("local", "custom", "anthropic_compatible", "bedrock")
# How many calls at once a model is first given. The first match counts.
STARTING_LIMITS = {
    1: ("local:*",),
    8: ("anthropic:*haiku*", "openai:*mini*", "gemini:*flash*"),
    6: ("anthropic:*sonnet*", "openai:*gpt-4o*", "mistral:*"),
    4: ("anthropic:*opus*", "openai:*gpt-4*", "grok:*"),
}
USUAL_STARTING_LIMIT = 2
# Each `X_env_var`, and the setting that it fills.
FROM_VARIABLES = {
    "api_key": "api_key",
    "endpoint": "base_url",
    "region": "region",
    "access_key": "access_key_id",
    "secret_key": "secret_access_key",
    "session_token": "session_token",
}


class LlmChanges(Section):
    """Changes to `default`, for one task type."""

    provider: Provider | None = None
    """The vendor. If it differs from the default's, no other key is inherited."""
    model: str | None = None
    """The vendor's name for the model. `cortex-local` is the built-in one."""
    function: str | None = None
    """For the provider `custom`, the dotted path of your function."""
    max_tokens: PositiveInt = 4096
    """The most tokens in an answer."""
    temperature: NonNegativeFloat | None = None
    """If this is not set, the model's own default applies."""
    thinking_budget_tokens: NonNegativeInt = 0
    """Tokens that the model may spend on reasoning."""
    base_url: HttpUrl | None = None
    """Replaces the vendor's address. The key is sent there too."""
    headers: dict[str, HeaderValue] = {}
    """Sent with each call."""
    api_version: str | None = None
    """Sent as `api-version`, as Azure requires."""
    api_key_env_var: str | None = None
    """The variable that holds the key, if it is not the vendor's usual one. An empty name sends no
    key.
    """
    endpoint_env_var: str | None = None
    """The variable that holds the address."""
    region_env_var: str | None = None
    """The variable that holds Bedrock's region."""
    access_key_env_var: str | None = None
    """The variable that holds Bedrock's access key. All Bedrock entries share one set of keys."""
    secret_key_env_var: str | None = None
    """The variable that holds Bedrock's secret key."""
    session_token_env_var: str | None = None
    """The variable that holds Bedrock's session token."""


class LlmConfig(LlmChanges):
    provider: Provider
    """The vendor."""
    task_overrides: dict[str, LlmChanges] = {}
    """Under `default`, the same as `llm_access.task_overrides`. Elsewhere it gets a warning."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.provider == "custom") != bool(self.function):
            raise Mistake((), "provider 'custom' and `function`, a dotted path, go together")
        if not (self.model or self.function):
            raise Mistake((), "needs a `model`")
        if self.provider == "anthropic_compatible" and not (self.base_url or self.endpoint_env_var):
            raise Mistake((), "provider 'anthropic_compatible' needs a `base_url`")
        return self

    @property
    def starting_limit(self) -> int:
        name = f"{self.provider}:{self.model}".lower()
        for limit, patterns in STARTING_LIMITS.items():
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                return limit
        return USUAL_STARTING_LIMIT

    def changed(self, changes: LlmChanges) -> "LlmConfig":
        given = changes.model_dump(exclude_unset=True)
        if changes.provider in (None, self.provider):
            return LlmConfig.model_validate(self.model_dump(exclude={"task_overrides"}) | given)
        return LlmConfig.model_validate(given)  # One provider's key never goes to another.

    def variables(self) -> dict[str, str]:
        """By the provider's setting that each fills."""
        named = ((field, getattr(self, f"{key}_env_var")) for key, field in FROM_VARIABLES.items())
        return {field: name for field, name in named if name}

    def as_model(
        self, providers: Mapping[str, ProviderConfig], values: Mapping[str, str], gate: GateConfig
    ) -> ModelConfig:
        if self.model == LOCAL_MODEL:
            return local_model(None).model_copy(update={"gate": gate})
        params: dict[str, Any] = {"model": self.model or "custom"}
        if self.api_version:
            params["api-version"] = self.api_version
        if self.function:
            own: Any = {"url": self.base_url, "headers": self.headers, "params": params}
            return ModelConfig(type="CUSTOM", function=self.function, gate=gate, **own)
        vendor = VENDOR.get(self.provider, self.provider)
        named = self.variables()
        given = {field: values.get(name) for field, name in named.items()}
        if self.api_key_env_var == "":
            given["api_key"] = None
        if self.base_url:
            given["base_url"] = self.base_url
        access = ProviderConfig.model_validate(
            providers.get(vendor, ProviderConfig()).model_dump() | given
        )
        lacks = None
        if vendor == "azure_ai" and not access.base_url:
            lacks = named.get("base_url", "AZURE_AI_ENDPOINT")
            access = ProviderConfig(base_url="https://unset.invalid")
        elif not (
            access.api_key
            or self.provider in NEED_NO_KEY
            or self.headers
            or self.api_key_env_var == ""
        ):
            usual = KEY_VARIABLE.get(self.provider, f"{self.provider.upper()}_API_KEY")
            lacks = named.get("api_key", usual)
        model = vendor_model(vendor, access, str(self.model))
        changes = {"headers": model.headers | self.headers, "params": params}
        return model.model_copy(update=changes | {"gate": gate, "lacks": lacks})


class LlmAccessConfig(Section):
    """A planned agent's models. Without this section, it uses the server's default model. Each
    entry is also served as the model `llm:ALIAS`. Wherever a setting takes an alias, any model's
    name works too.
    """

    default: LlmConfig | None = None
    """The model for everything that names no other."""
    providers: dict[str, LlmConfig] = {}
    """More models, each under an alias."""
    task_overrides: dict[str, LlmChanges] = {}
    """Changes to `default`, by task type. A key that is left out keeps its value there."""

    @model_validator(mode="after")
    def _overrides_are_whole(self) -> Self:
        if DEFAULT in self.providers:
            raise Mistake(("providers", DEFAULT), "belongs directly under `llm_access`")
        for name, changes in self.overrides.items():
            if not self.default:
                raise Mistake(("task_overrides",), "changes `default`, which is missing")
            try:
                self.default.changed(changes)
            except ValueError:
                raise Mistake(
                    ("task_overrides", name), "names another provider, so needs its `model`"
                ) from None
        return self

    @property
    def overrides(self) -> dict[str, LlmChanges]:
        return (self.default.task_overrides if self.default else {}) | self.task_overrides

    def entries(self) -> Iterator[tuple[str, LlmConfig]]:
        """By alias. An override's is `task:` and its task's name."""
        if self.default:
            yield DEFAULT, self.default
            yield from ((f"task:{n}", self.default.changed(c)) for n, c in self.overrides.items())
        yield from self.providers.items()


def model_key(alias: str) -> str:
    return f"llm:{alias}"
