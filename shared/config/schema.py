"""The whole config."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from shared.config.agents import EntityConfig, ToolServerConfig
from shared.config.models import AGENT_MODEL, LOCAL_MODEL, ModelConfig, local_model, openai_models
from shared.config.section import CommaList, HeaderValue, HttpUrl, Mistake, Section
from shared.validation import FieldPath, did_you_mean

LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    BeforeValidator(lambda level: {"warn": "warning"}.get(name := str(level).lower(), name)),
]


class CosmosConfig(Section):
    endpoint: HttpUrl
    key: str | None = None
    database: str = "cortex"


class BlobStorageConfig(Section):
    connection_string: str | None = None
    endpoint: HttpUrl | None = None
    container: str = "cortex"

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.connection_string) == bool(self.endpoint):
            raise Mistake((), "needs either `connection_string` or `endpoint`")
        return self


class Config(Section):
    """Every setting of Cortex. `load_config` builds one from a file and the environment."""

    host: str = "127.0.0.1"
    port: int = Field(4000, ge=0, le=65535, validation_alias=AliasChoices("port", "PORT"))
    data_dir: Annotated[Path, AfterValidator(Path.expanduser)] = Path(".cortex")
    api_keys: CommaList = Field(
        [], validation_alias=AliasChoices("api_keys", "apiKeys", "cortexApiKeys")
    )
    keyless: bool = False
    log_level: LogLevel = "info"
    max_body_bytes: PositiveInt = 32 * 2**20
    lease_seconds: float = Field(30, ge=1)

    models: dict[str, ModelConfig] = {}
    default_model_name: str | None = None
    openai_api_key: HeaderValue | None = None
    openai_base_url: HttpUrl = "https://api.openai.com/v1"
    local_model: str | None = None

    entity_config: dict[str, EntityConfig] = {}
    tool_servers: dict[str, ToolServerConfig] = {}

    cosmos: CosmosConfig | None = None
    blob_storage: BlobStorageConfig | None = None

    _file: Path | None = PrivateAttr(None)
    _warnings: tuple[str, ...] = PrivateAttr(())

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was loaded but has no effect, each with its file and line."""
        return self._warnings

    @cached_property
    def served_models(self) -> dict[str, ModelConfig]:
        """The configured models first, then those that a key or the lack of one brings."""
        served = dict(self.models)
        if self.openai_api_key:
            for name, model in openai_models(self.openai_api_key, self.openai_base_url).items():
                served.setdefault(name, model)
        asked_for = {self.default_model_name, *(e.model for e in self.entity_config.values())}
        if not served or self.local_model or LOCAL_MODEL in asked_for:
            served.setdefault(LOCAL_MODEL, local_model(self.local_model))
        return served

    @cached_property
    def model_names(self) -> dict[str, str]:
        """Every name that a model answers to, with its key in `served_models`."""
        names = {name: name for name in self.models}
        for name, model in self.served_models.items():
            names.setdefault(name, name)
            names.setdefault(model.public_name or name, name)
        return names

    @cached_property
    def default_model(self) -> str:
        return self.model_names[self.default_model_name or next(iter(self.served_models))]

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        if AGENT_MODEL in self.model_names:
            raise Mistake(("models", self.model_names[AGENT_MODEL]), f"'{AGENT_MODEL}' is reserved")
        self._check_model(("default_model_name",), self.default_model_name)
        for key, entity in self.entity_config.items():
            self._check_model(("entity_config", key, "model"), entity.model)
        defaults = [key for key, entity in self.entity_config.items() if entity.is_default]
        if len(defaults) > 1:
            at = ("entity_config", defaults[1], "is_default")
            raise Mistake(at, f"'{defaults[0]}' is already the default entity")
        return self

    def _check_model(self, at: FieldPath, name: str | None) -> None:
        if name and name not in self.model_names:
            fix = did_you_mean(name, self.model_names)
            fix = fix or " Add it under `models`, or set its provider's key."
            raise Mistake(at, f"there is no model '{name}'.{fix}")
