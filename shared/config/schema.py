"""The whole config."""

import re
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from shared.config.agents import ToolServerConfig
from shared.config.apps import PythonEntities
from shared.config.catalog import (
    ALIASES,
    MODEL_NAME,
    ProviderConfig,
    catalog,
    end_of,
    is_usable,
    kinds_of,
    listed_models,
    names_by_key,
    today,
    vendor_model,
)
from shared.config.conversion import ConversionConfig
from shared.config.document import ConfigDocument
from shared.config.environment import KNOWN
from shared.config.files import FilesConfig
from shared.config.forge import SWITCHES
from shared.config.guardrails import CallerGuardrails
from shared.config.identity import Issuers
from shared.config.integrations import GoogleConfig, SupabaseConfig
from shared.config.llm_access import DEFAULT
from shared.config.media import KINDS, MediaConfig
from shared.config.memory import MemoryConfig
from shared.config.models import (
    BUILT_IN_EMBEDDER,
    ENGLISH_EMBEDDER,
    LOCAL_MODEL,
    ModelConfig,
    PriceConfig,
    local_model,
)
from shared.config.pipeline import TaskType
from shared.config.planned import PlannedSettings
from shared.config.remote_agents import RemoteAgentConfig
from shared.config.section import CommaList, Folder, HttpUrl, Mistake
from shared.config.stores import (
    BlobStorageConfig,
    CosmosConfig,
    RedisConfig,
    SqliteConfig,
    StorageConfig,
)
from shared.config.task_graph import OWN_SERVERS
from shared.config.telemetry import RequestLogConfig, TelemetryConfig
from shared.config.thread_chat import ThreadChatConfig
from shared.config.tools import WebSearchConfig
from shared.config.ui import UiConfig
from shared.config.voice import VoiceConfig
from shared.config.webhooks import WebhookConfig
from shared.config.workspaces import CodeSandboxConfig, WorkspacesConfig
from shared.core.media_kind import Kind
from shared.core.principal import AGENT_MODEL
from shared.core.validation import FieldPath, did_you_mean

MIN_KEY_LENGTH = 32
SECRET = re.compile(
    "KEY|TOKEN|SECRET|PASS|CREDENTIAL|CONNECTION|MODELS|REDIS_URL|HEADERS", re.IGNORECASE
)


def _log_level(level: Any) -> str:
    name = str(level).lower()
    return "warning" if name == "warn" else name


LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_log_level)]


def _long_enough(keys: list[str]) -> list[str]:
    if any(len(key) < MIN_KEY_LENGTH for key in keys):
        raise ValueError(
            f"should have {MIN_KEY_LENGTH} random characters or more: openssl rand -hex 32"
        )
    return keys


class Config(PlannedSettings):
    """Every setting of Cortex. `load_config` builds one from a file and the environment."""

    host: str = "127.0.0.1"
    """The address that `cortex serve` listens on. Any address but loopback needs a key."""
    port: int = Field(4000, ge=0, le=65535, validation_alias=AliasChoices("port", "PORT"))
    """The port that `cortex serve` listens on."""
    data_dir: Folder = Path(".cortex")
    """The folder for SQLite, large values and the generated encryption key. With SQLite, only one
    server at a time may use it.
    """
    api_keys: CommaList = Field(
        [], validation_alias=AliasChoices("api_keys", "apiKeys", "cortexApiKeys")
    )
    """The keys of the operator of the tenant `default`, with commas. They count as one owner, so
    you can change them freely. A request sends its key in `Authorization`, `x-api-key` or
    `cortex-api-key`. The last may also be a query parameter.
    """
    keyless: bool = False
    """Serves this machine without a key. A request from another address is refused, and so is one
    whose `Host` or `Origin` names another machine that is not in `cors_origins`. `cortex serve` on
    loopback turns this on while there are no keys at all. Once the store has keys, it needs
    `api_keys` or this setting to start, and false then serves only the stored keys.
    """
    cors_origins: Annotated[
        CommaList, AfterValidator(lambda urls: [u.rstrip("/") for u in urls])
    ] = []
    """The origins whose web pages may call the server, or `*` for any. On Azure, also set the
    template's `corsOrigins`.
    """
    public_url: Annotated[HttpUrl, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    """The address that clients use, for links and for sign-in. If this is not set, it is taken from
    each request.
    """
    oidc: Issuers = []
    """Issuers whose tokens [sign users in](../operate/users.md). Give one, or a list. With any of
    the variables set, a list in the file is not read.
    """
    enable_rest: bool = True
    """If false, the routes for model calls and `/rest` answer 404."""
    log_level: LogLevel = "info"
    """The least serious lines that are written to the log. None is sampled away."""
    log_format: Literal["text", "json"] | None = None
    """If this is not set, `cortex serve` writes text and the Function app writes JSON. A JSON line
    has `time`, `level`, `logger` and `message`, and what is known of `request_id`, `run_id`,
    `tenant`, `trace_id` and `span_id`. With JSON, each request also gets a line with its `method`,
    `route`, `status` and `seconds`.
    """
    telemetry: TelemetryConfig = TelemetryConfig()
    request_log: RequestLogConfig = RequestLogConfig()
    request_seconds: NonNegativeFloat | None = None
    """Limit: Seconds that a request may wait for its reply. The Function app's default is 200, and
    0 is no limit. Past it, a plain call to a model or a pathway is stopped with a 504. A call to an
    agent gets a 504 that names its run, which goes on. A stream of a run's events ends, to be
    resumed with `Last-Event-ID`. Other streams go on.
    """
    max_body_bytes: PositiveInt = 32 * 2**20
    """Limit: Bytes in a request's body. A larger one gets 413. On Azure, the template sets a lower
    limit.
    """
    heartbeat_seconds: PositiveFloat = 10
    """The longest silence in a stream, after which a heartbeat is sent."""
    lease_seconds: float = Field(30, ge=1)
    """How long a worker that has gone silent keeps its step, before another takes it over."""

    local_model: str | None = None
    """The Hugging Face model, or the folder of safetensors, that is served as `cortex-local`. If
    this is not set, it is SmolLM2-360M-Instruct, which is served only when there is no other model
    or a setting names it.
    """
    default_model_name: str | None = None
    """The model for requests and agents that name none. If this is not set, it is the first in
    `models`, or else the first provider's default.
    """
    model_redirects: dict[str, str] = {}
    """From a name that clients use to the model or the group that answers for it."""
    prices: dict[str, PriceConfig] = {}
    provider_ids: dict[str, list[str]] = {}
    """By tenant, or `*` for all: what you made at a provider yourself and requests may name, such
    as a vector store's id or `gs://bucket/*`. All callers share the provider's account, so any
    other id is a 404 unless it was issued to that caller.
    """
    max_attempts: PositiveInt = 3
    """Limit: Tries of one model call in all, after which the caller gets the error. Every endpoint
    gets one try even past this. Only throttling, 5xx and broken connections are tried again on the
    same endpoint.
    """
    max_retry_wait_seconds: NonNegativeFloat = 10
    """Limit: Seconds to wait before a model call is tried again. A longer `Retry-After` is passed
    to the caller.
    """
    enable_duplicate_requests: bool = False
    """Gives every model a `duplicate_request_after` of 10 seconds, unless it has its own."""
    sample_latency: bool = False
    """Pings each member of a group every 15 minutes, and prefers the first one that is within 1.2
    times the fastest. A ping costs a few tokens, which count as the usage of the tenant `default`.
    """
    enable_cache: bool | None = None
    """True caches every model call at temperature 0 except agents'. False caches nothing, whatever
    a model says. If this is not set, only pathways at temperature 0, and pathways and models with
    `enableCache`, are cached. A request's `Cache-Control: no-cache` or `no-store` bypasses the
    cache.
    """

    pathways_path: Folder | None = None
    """The folder of [pathway](../build/pathways.md) files. If this is not set, it is `pathways`
    beside the config file. Subfolders add no prefix to a name. Folders named `shared`, and names
    that start with `_` or `.`, are skipped. A file replaces the built-in pathway of its name.
    """
    pathways: dict[str, Any] = {}
    """Changes to pathways by name, such as `summary: {model: gpt-5.4}`, or whole new ones.
    `inputParameters` are merged.
    """
    pathway_publish_key: str | None = None
    """If this is set, `putPathway` and `deletePathway` must send it as `key`."""
    enable_graphql_cache: bool | None = None
    """Keeps the whole result of a GraphQL query for a day, for each user, if its pathway has
    temperature 0 and no saved context. False here or in the pathway wins.
    """

    apps: CommaList = []
    """Python files whose agents are served. Every command and the Function app find them here."""
    entity_constants: dict[str, Any] = {}
    """Values that every pathway's templates can read. Stored pathways cannot."""
    tool_servers: dict[str, ToolServerConfig] = {}
    """MCP servers, by name."""
    remote_agents: dict[str, RemoteAgentConfig] = {}
    """Agents on other servers, by name."""
    web_search: WebSearchConfig = WebSearchConfig()
    guardrails: CallerGuardrails = CallerGuardrails()
    guardrail_functions: dict[str, str] = {}
    """The functions that keys and agents made through the API may use as checks. Each has a name,
    and is given as `module:name`.
    """
    private_hosts: CommaList = []
    """Names, addresses or networks that a URL from a model or a caller may lead to, although they
    are not public. URLs in the config are not restricted.
    """
    webhooks: list[WebhookConfig] = []
    """Addresses that are told of runs. A child run is not reported, and nor is Cortex's own work.
    """
    tool_result_compaction: bool = True
    """Whether a conversation is shortened when it fills 70% of its model's window. Older tool
    results shrink, and the oldest turns are left out.
    """
    client_heartbeat_seconds: PositiveFloat = 90
    """Limit: Seconds of silence from a client that runs a tool and has sent a heartbeat. The call
    then fails.
    """
    run_retention_days: NonNegativeFloat = 30
    """Limit: Days that a run is kept after it ends. It is then deleted, unless it is in a set. 0
    keeps all.
    """
    encryption_keys: Annotated[CommaList, AfterValidator(_long_enough)] = []
    """The keys that [encrypt stored secrets](../operate/configuration.md), with AES-256-GCM. Each
    has 32 random characters or more. The first encrypts, and any decrypts. If this is not set, a
    key is generated in the data folder, except with Cosmos DB. The server does not start if stored
    secrets need that file and it is gone.
    """

    files: FilesConfig = FilesConfig()
    conversion: ConversionConfig = ConversionConfig()
    media: MediaConfig = MediaConfig()
    voice: VoiceConfig = VoiceConfig()
    ui: UiConfig = UiConfig()

    thread_chat: ThreadChatConfig = ThreadChatConfig()
    google: GoogleConfig = GoogleConfig()
    supabase_auth: SupabaseConfig = SupabaseConfig()

    memory: MemoryConfig = MemoryConfig()
    workspaces: WorkspacesConfig = WorkspacesConfig()
    code_sandbox: CodeSandboxConfig = CodeSandboxConfig()

    storage: StorageConfig = StorageConfig()
    sqlite: SqliteConfig = SqliteConfig()
    redis: RedisConfig = RedisConfig(enabled=False)
    cosmos: CosmosConfig | None = None
    blob_storage: BlobStorageConfig | None = None

    _file: Path | None = PrivateAttr(None)
    _document: ConfigDocument = PrivateAttr(default_factory=lambda: ConfigDocument("config", {}))
    _python: PythonEntities = PrivateAttr(default_factory=PythonEntities)
    _warnings: tuple[str, ...] = PrivateAttr(())
    _set: frozenset[str] = PrivateAttr(frozenset())
    _consumed: frozenset[str] = PrivateAttr(frozenset())

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def document(self) -> ConfigDocument:
        """Where each setting was written, for those that are checked after loading."""
        return self._document

    @property
    def python(self) -> PythonEntities:
        """Those of `entity_config` that were written in Python."""
        return self._python

    @property
    def folder(self) -> Path:
        """Where tool servers start, and custom providers are looked for."""
        return (self._file.parent if self._file else Path()).absolute()

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was loaded but has no effect, each with its file and line."""
        return self._warnings

    @property
    def consumed_variables(self) -> frozenset[str]:
        """The environment variables that went into this config."""
        return self._consumed

    @property
    def set_variables(self) -> frozenset[str]:
        """The names of the environment variables that had a value."""
        return self._set

    def is_secret(self, variable: str) -> bool:
        """A credential that Cortex was given, which the programs that it starts do not get."""
        is_ours = variable in KNOWN or variable in self._consumed
        is_key = variable == "AzureWebJobsStorage" or variable in self._llm_variables
        return is_key or (is_ours and bool(SECRET.search(variable)))

    @property
    def database(self) -> Path:
        """SQLite's file."""
        if self.sqlite.path:
            return self.folder / self.sqlite.path
        return self.data_dir.absolute() / "cortex.db"

    def blueprint_file(self, kind: TaskType) -> Path | None:
        settings = self.blueprint
        folder = self.folder / settings.dir if settings.dir else self.data_dir / "blueprints"
        if kind.blueprint:
            places = [folder / kind.blueprint, self.folder / kind.blueprint]
        elif settings.enabled and settings.storage_mode == "filesystem":
            places = [folder / f"{kind.name}.md"]
        else:
            return None
        return next((path for path in places if path.is_file()), None)

    @cached_property
    def vendors(self) -> dict[str, ProviderConfig]:
        """Those that can be called, in the catalog's order."""
        given = ((name, self.providers.get(name)) for name in catalog())
        return {
            name: provider for name, provider in given if provider and is_usable(name, provider)
        }

    @cached_property
    def served_models(self) -> dict[str, ModelConfig]:
        """The configured models first, then those that a key or the lack of one brings."""
        served = self.models | self._llm_models()
        for vendor, provider in self.vendors.items():
            served |= {k: m for k, m in listed_models(vendor, provider).items() if k not in served}
        served |= self.thread_chat.own_models(self.providers)
        asked_for = {name for _, name in self.references()}
        can_chat = self.default_model_name or any(m.can_chat for m in served.values())
        if not can_chat or self.local_model or LOCAL_MODEL in asked_for:
            served.setdefault(LOCAL_MODEL, local_model(self.local_model))
        return served

    def current_models(self) -> dict[str, ModelConfig]:
        """Those to list. One that has ended can still be called, as some vendors redirect it."""
        day = today()
        served = self.served_models.items()
        return {key: model for key, model in served if self._ends[key] > day}

    @cached_property
    def _ends(self) -> dict[str, date]:
        return {key: end_of(model, key) for key, model in self.served_models.items()}

    @cached_property
    def model_names(self) -> dict[str, str]:
        """Every name that a served model answers to, with its key."""
        names = {name: name for name in self.models}
        for name, model in self.served_models.items():
            for alias in filter(None, (name, model.public_name, model.completion_name)):
                names.setdefault(alias, name)
        return names

    @cached_property
    def default_model(self) -> str:
        others = [key for key, model in self.served_models.items() if model.can_chat]
        others.sort(key=lambda key: self.served_models[key].embeds)
        return self.default_model_name or others[0]

    @cached_property
    def media_models(self) -> dict[Kind, str]:
        """The default of each kind that has one. A model made for it goes before a chat model."""
        found: dict[Kind, str] = {}
        for key, model in sorted(self.served_models.items(), key=lambda item: item[1].can_chat):
            if model.protocol == "openai-realtime" and not model.kind:
                continue  # It is there for conversations.
            kinds = kinds_of(model)
            if len(kinds) == 1 and not model.lacks:
                found.setdefault(kinds[0], key)
        return found | {kind: name for kind in KINDS if (name := self.media.model_for(kind))}

    def redirected(self, name: str) -> str:
        for _ in self.model_redirects:
            if name not in self.model_redirects:
                break
            name = self.model_redirects[name]
        return name

    def shown_name(self, key: str) -> str:
        """What reports call a model: its vendor's name for it, unless another model has that."""
        name = names_by_key().get(key, key)
        is_taken = self.model_names.get(name, key) != key
        return key if key in self.models or is_taken else name

    def model_key(self, name: str) -> str:
        """What a model's usage is stored under, even if its provider has since lost its key."""
        if found := self.find_model(name):
            return found[0]
        return next((key for key, own in names_by_key().items() if own == name), name)

    def find_model(self, name: str) -> tuple[str, ModelConfig] | None:
        """A served model, or `provider/model` for one that the catalog lacks; with its key."""
        if key := self.model_names.get(name):
            return key, self.served_models[key]
        is_a_vendors = name.partition("/")[0] in self.vendors
        embedder = name.rpartition("/")[2]
        if embedder in (BUILT_IN_EMBEDDER, ENGLISH_EMBEDDER) and not is_a_vendors:
            folder = self.memory.embedder_folder
            path = folder and str(self.folder / Path(folder).expanduser())
            params = {"model": embedder, "folder": path}
            return embedder, ModelConfig(type="CORTEX-EMBEDDINGS", vendor="local", params=params)
        vendor, _, own_name = re.sub("^ollama-", "ollama/", name).partition("/")
        vendor = ALIASES.get(vendor, vendor)
        if vendor in self.vendors and MODEL_NAME.fullmatch(own_name):
            key = catalog()[vendor].get("models", {}).get(own_name, {}).get("key", own_name)
            listed = self.served_models.get(key)
            if listed and listed.vendor == vendor and key not in self.models:
                return key, listed  # One model under two names would have two prices.
            return f"{vendor}/{own_name}", vendor_model(vendor, self.vendors[vendor], own_name)
        return None

    @property
    def why_no_forge(self) -> str | None:
        if not (self.tool_forge.enabled and self.code_sandbox.enabled and self.ant_colony.enabled):
            return f"Forging a tool needs all of {SWITCHES}."
        return None if self.workspaces.chosen else self.workspaces.why_none

    def knows_alias(self, name: str) -> bool:
        """One of `llm_access`, or any model's name."""
        return name in (DEFAULT, *self.llm_entries) or self.knows_model(name)

    def knows_model(self, name: str) -> bool:
        name = self.redirected(name)
        return name in self.model_groups or bool(self.find_model(name))

    def local_default(self) -> ModelConfig | None:
        """The default model, if it is one that Cortex runs itself."""
        found = self.find_model(self.redirected(self.default_model))
        return found[1] if found and found[1].protocol == "local" else None

    def references(self) -> list[tuple[FieldPath, str]]:
        """The settings that name a model, which must exist."""
        found: list[tuple[FieldPath, str | None]] = [
            (("default_model_name",), self.default_model_name)
        ]
        for key, entity in self.entity_config.items():
            if not entity.required_env_vars:  # Its model may need the very key that it waits for.
                found += [(("entity_config", key, f), m) for f, m in entity.named_models().items()]
        for role in ("planner", "synthesis"):
            found.append((("thread_chat", role, "model"), self.thread_chat.model_of(role)))
        found += [(("media", f"{kind}_model"), self.media.model_for(kind)) for kind in KINDS]
        found += [(("model_redirects", old), new) for old, new in self.model_redirects.items()]
        for key, group in self.model_groups.items():
            found += [(("model_groups", key, "members", n), m) for n, m in enumerate(group.members)]
        found += [
            (at, name) for at, name in self._aliases() if name not in (DEFAULT, *self.llm_entries)
        ]
        return [(at, name) for at, name in found if name]

    @model_validator(mode="after")
    def _servers_leave_our_names(self) -> Self:
        for name, section in OWN_SERVERS:
            if getattr(self, section).enabled and name in self.tool_servers:
                raise Mistake(("tool_servers", name), f"is the name that `{section}` uses")
        taken = {name.lower() for name in self.tool_servers} | {name for name, _ in OWN_SERVERS}
        for name in self.remote_agents:
            if name.lower() in taken:
                raise Mistake(("remote_agents", name), "is also the name of a tool server")
        return self

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        if self.redis.enabled and self.cosmos:
            raise Mistake(("redis",), "and `cosmos` are both set. Choose one")
        if unknown := self.providers.keys() - catalog().keys():
            vendor = min(unknown)
            fix = did_you_mean(vendor, catalog())
            raise Mistake(("providers", vendor), f"is not a vendor.{fix}")
        for section in ("model_names", "model_groups", "model_redirects"):
            if AGENT_MODEL in getattr(self, section):
                raise Mistake(
                    (section.replace("model_names", "models"),), f"'{AGENT_MODEL}' is reserved"
                )
        for at, name in self.references():
            self._check_model(at, name)
            self._check_kind(at, name)
        for name, price in self.prices.items():
            found = self.find_model(name)
            if (found or not price.model_fields_set) and (lacks := price.lacks(found and found[1])):
                raise Mistake(("prices", name), f"needs {lacks}")
        defaults = [key for key, entity in self.entity_config.items() if entity.is_default]
        if len(defaults) > 1:
            at = ("entity_config", defaults[1], "is_default")
            raise Mistake(at, f"'{defaults[0]}' is already the default agent")
        return self

    def _check_model(self, at: FieldPath, name: str) -> None:
        if (name := self.redirected(name)) in self.model_redirects:
            raise Mistake(at, f"the redirects from '{name}' go round in a circle")
        if at[0] == "model_groups" and name in self.model_groups:
            raise Mistake(at, f"'{name}' is a group, and a group's members are models")
        if not self.knows_model(name):
            fix = did_you_mean(name, [*self.model_names, *self.llm_entries, LOCAL_MODEL])
            fix = fix or " Add it under `models`, or set its provider's key."
            raise Mistake(at, f"there is no model '{name}'.{fix}")

    def _check_kind(self, at: FieldPath, name: str) -> None:
        if at[0] in ("model_redirects", "model_groups"):
            return
        name = self.redirected(name)
        group = self.model_groups.get(name)
        for member in group.members if group else [name]:
            if not (found := self.find_model(self.redirected(member))):
                continue
            if at[0] != "media" and found[1].is_media:
                raise Mistake(at, f"'{member}' is a media model, and cannot chat")
            kind = str(at[-1]).removesuffix("_model")
            if at[0] == "media" and kind not in kinds_of(found[1]):
                raise Mistake(at, f"'{member}' is no {kind} model")
