"""The `models` section, and the models that need no entry in it."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from shared.config.section import HeaderValue, HttpUrl, Mistake, Section

AGENT_MODEL = "cortex-agent"
LOCAL_MODEL = "cortex-local"
DEFAULT_LOCAL_WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct"

ModelType = Literal[
    "OPENAI-CHAT",
    "OPENAI-VISION",
    "OPENAI-REASONING",
    "OPENAI-REASONING-VISION",
    "GROK-VISION",
    "GROQ-CHAT",
    "KIMI-CHAT",
    "CORTEX-LOCAL",
]


class EndpointConfig(Section):
    name: str | None = None
    url: HttpUrl | None = None
    headers: dict[str, HeaderValue] = {}
    params: dict[str, Any] = {}
    requests_per_second: PositiveFloat | None = None


class ModelConfig(EndpointConfig):
    """Its own url, headers, params and rate are the defaults of its endpoints."""

    type: ModelType
    endpoints: list[EndpointConfig] = []
    public_name: str | None = Field(None, validation_alias="emulateOpenAIChatModel")
    supports_streaming: bool = True
    max_token_length: PositiveInt | None = None
    max_return_tokens: PositiveInt | None = None
    timeout_seconds: PositiveFloat = 600
    metadata: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.type != "CORTEX-LOCAL" and not all(e.url for e in self.all_endpoints()):
            raise Mistake((), "needs a `url`, of its own or in each of its `endpoints`")
        return self

    def all_endpoints(self) -> list[EndpointConfig]:
        return [
            EndpointConfig(
                name=endpoint.name or self.name,
                url=endpoint.url or self.url,
                headers=self.headers | endpoint.headers,
                params=self.params | endpoint.params,
                requests_per_second=endpoint.requests_per_second or self.requests_per_second,
            )
            for endpoint in self.endpoints or [EndpointConfig()]
        ]


def openai_models(key: str, base_url: str) -> dict[str, ModelConfig]:
    """The catalog's first model is the default."""
    catalog = json.loads(Path(__file__).with_name("catalog.json").read_bytes())["openai"]
    return {
        name: ModelConfig.model_validate(
            {
                "type": entry["type"],
                "emulateOpenAIChatModel": entry["model"],
                "url": base_url.rstrip("/") + "/chat/completions",
                "headers": {"Authorization": f"Bearer {key}"},
                "params": {"model": entry["model"]},
                "metadata": {"provider": "openai"},
            }
        )
        for name, entry in catalog.items()
    }


def local_model(weights: str | None) -> ModelConfig:
    return ModelConfig(type="CORTEX-LOCAL", params={"model": weights or DEFAULT_LOCAL_WEIGHTS})
