"""The `models`, `modelGroups` and `prices` sections."""

from importlib.metadata import entry_points
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from shared.config.profile import ModelProfile
from shared.config.section import HeaderValue, HttpUrl, Mistake, Section
from shared.core.media_kind import Kind
from shared.core.validation import did_you_mean

LOCAL_MODEL = "cortex-local"
DEFAULT_LOCAL_WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct"
BUILT_IN_EMBEDDER = "granite-embedding-107m-multilingual"
ENGLISH_EMBEDDER = "all-MiniLM-L6-v2"  # Also built in. Stored vectors may be its own.
PLUGIN_GROUP = "cortex.providers"
IN_PROCESS_FIELDS = {"window", "ends", "successor"}  # Of a profile. The rest shape an HTTP request.

TYPES_OF_PROTOCOL = {
    "openai-chat": (
        "OPENAI-CHAT",
        "OPENAI-VISION",
        "OPENAI-REASONING",
        "OPENAI-REASONING-VISION",
        "OPENAI-CHAT-EXTENSION",
        "GROK-VISION",
        "GROQ-CHAT",
        "KIMI-CHAT",
    ),
    "openai-responses": ("OPENAI-RESPONSES", "GROK-RESPONSES", "AZURE-FOUNDRY-RESPONSES"),
    "openai-completions": ("OPENAI-COMPLETION",),
    "openai-embeddings": ("OPENAI-EMBEDDINGS",),
    "openai-realtime": ("OPENAI-REALTIME",),
    "anthropic-messages": ("CLAUDE-ANTHROPIC", "CLAUDE-3-VERTEX", "CLAUDE-4-VERTEX"),
    "gemini": (
        "GEMINI-CHAT",
        "GEMINI-VISION",
        "GEMINI-1.5-CHAT",
        "GEMINI-1.5-VISION",
        "GEMINI-3-REASONING-VISION",
    ),
    "bedrock": ("BEDROCK",),
    "ollama-chat": ("OLLAMA-CHAT",),
    "ollama-generate": ("OLLAMA-COMPLETION",),
    "openai-images": ("OPENAI-IMAGE", "OPENAI-DALLE2", "OPENAI-DALLE3"),
    "openai-speech": ("OPENAI-TTS",),
    "openai-transcription": ("OPENAI-WHISPER",),
    "gemini-images": ("GEMINI-2.5-IMAGE", "GEMINI-3-IMAGE"),
    "gemini-speech": ("GEMINI-TTS",),
    "gemini-music": ("GEMINI-MUSIC",),
    "gemini-video": ("VEO-VIDEO",),
    "replicate": ("REPLICATE-API",),
    "vertex-embeddings": ("VERTEX-EMBEDDINGS",),
    "gemini-embeddings": ("GEMINI-EMBEDDINGS",),
    "ollama-embeddings": ("OLLAMA-EMBEDDINGS",),
    "local-embeddings": ("CORTEX-EMBEDDINGS",),
    "local": ("CORTEX-LOCAL",),
    "custom": ("CUSTOM",),
}
PROTOCOL_OF_TYPE = {kind: name for name, kinds in TYPES_OF_PROTOCOL.items() for kind in kinds}
MEDIA_PROTOCOLS: dict[str, tuple[Kind, ...]] = {
    "openai-images": ("image",),
    "openai-speech": ("speech",),
    "openai-transcription": ("transcription",),
    "gemini-images": ("image",),
    "gemini-speech": ("speech",),
    "gemini-music": ("music",),
    "gemini-video": ("video",),
    "replicate": ("image", "speech", "music", "video"),
}


class EndpointConfig(Section):
    name: str | None = None
    """What the endpoint is called in logs, in `/v1/endpoints` and in `x-cortex-endpoint`. If this
    is not set, it is its number in the list.
    """
    url: HttpUrl | None = None
    """The full address of the provider's route. For Gemini, Veo and Claude on Vertex it is the
    model's address, without a method such as `:generateContent`. Embeddings on Vertex keep their
    `:predict` or `:embedContent`. For Bedrock it is the service's address or a model's. For images
    it is that of `/images/generations`, and for Replicate the one that creates a prediction.
    """
    responses_url: HttpUrl | None = None
    """For a Chat model that also speaks Responses. It serves Responses clients, and calls that
    reason about tools, which newer OpenAI models refuse on Chat.
    """
    headers: dict[str, HeaderValue] = {}
    """Sent with every call, such as the one that carries the key."""
    auth: Literal["entra", "google", "aws"] | None = None
    """Credentials that are fetched or computed. This is implied for Azure, Vertex and Bedrock when
    the endpoint has no key.
    """
    params: dict[str, Any] = {}
    """Defaults for the provider's request body. A null removes its field. `model` is the provider's
    name for the model, and `api-version` goes in the query.
    """
    requests_per_second: PositiveFloat | None = None
    """Spaces calls evenly, on each instance. Tenants take turns at the queue."""
    profile: ModelProfile = ModelProfile()
    """Overrides what Cortex knows of the model. Each request is adapted to the profile, and
    `x-cortex-dropped` names what changed.
    """


class RestStreaming(Section):
    """Options for all of the model's calls, and for its GraphQL field."""

    input_parameters: dict[str, Any] = {}
    """More arguments for the model's GraphQL field, with their defaults."""
    timeout: PositiveFloat | None = None
    """In place of `timeout_seconds`."""
    enable_duplicate_requests: bool | None = None
    """In place of the top-level setting of this name."""
    gemini_safety_settings: list[dict[str, Any]] = []
    """Sent to Gemini as `safetySettings`."""


class GateConfig(Section):
    """Limits the calls that each instance gives the model at once. The rest wait."""

    limit: PositiveInt
    """The most calls at once."""
    adaptive: bool = True
    """Halves the limit after throttling, a passing error, an empty answer or a very slow first
    token. After a series of clean calls it rises by one, up to `limit`.
    """
    name: str | None = None
    """Models whose gates have the same name share one gate."""


class ModelConfig(EndpointConfig):
    """Models that you [add by hand](../operate/providers.md), by the name that callers use. A
    model's own endpoint keys, such as `url` and `headers`, are the defaults of its `endpoints`.
    """

    name: str | None = None
    """Tells Cortex which model this is, if neither `params.model` nor the address does. It names no
    endpoint: a model without `endpoints` has one, called `default`.
    """
    type: str
    """The provider's protocol. For Chat Completions it is `OPENAI-CHAT`, or `OPENAI-REASONING` to
    send `max_completion_tokens`. Other conversations are `OPENAI-RESPONSES`, `OPENAI-COMPLETION`,
    `OPENAI-REALTIME`, `CLAUDE-ANTHROPIC`, `CLAUDE-4-VERTEX`, `GEMINI-CHAT`, `BEDROCK`,
    `OLLAMA-CHAT` and `OLLAMA-COMPLETION`. Embeddings are `OPENAI-EMBEDDINGS`, `VERTEX-EMBEDDINGS`,
    `GEMINI-EMBEDDINGS` and `OLLAMA-EMBEDDINGS`. Media are `OPENAI-IMAGE`, `OPENAI-TTS`,
    `OPENAI-WHISPER`, `GEMINI-2.5-IMAGE`, `GEMINI-3-IMAGE`, `GEMINI-TTS`, `GEMINI-MUSIC`,
    `VEO-VIDEO` and `REPLICATE-API`. `CORTEX-LOCAL`, `CORTEX-EMBEDDINGS` and `CUSTOM` need no `url`.
    A wrong type's error lists further names for these.
    """
    function: str | None = None
    """For the type `CUSTOM`, the dotted path of an async generator, whose module may be beside the
    config file. It takes `messages`, `system` and `config`, which is the rest of a Chat request
    with the model's `params`. It yields text, or Chat deltas with `tool_calls`, `usage` or
    `finish_reason`. A package can instead name the function in the entry point group
    `cortex.providers`, and that name is then a `type`.
    """
    vendor: str | None = None
    """The provider whose dialect and prices apply, if the address does not show it."""
    endpoints: list[EndpointConfig] = []
    """The places that serve this model. The healthy ones with the soonest first token take turns.
    """
    public_name: str | None = Field(
        None, validation_alias=AliasChoices("public_name", "publicName", "emulateOpenAIChatModel")
    )
    """Another name for the model, which `/v1/models` lists. `*` takes every unknown name. Also
    `emulateOpenAIChatModel`.
    """
    completion_name: str | None = Field(
        None,
        validation_alias=AliasChoices(
            "completion_name", "completionName", "emulateOpenAICompletionModel"
        ),
    )
    """A further name, meant for clients of `/v1/completions`. Also `emulateOpenAICompletionModel`.
    """
    supports_streaming: bool = True
    """If false, the provider is asked for a plain answer, which is then streamed."""
    supports_vision: bool = True
    """If false, images and files are refused."""
    betas: list[str] | None = None
    """Prefixes of the Anthropic beta flags that it takes. Other flags are dropped."""
    max_token_length: PositiveInt | None = None
    """Its context window in tokens, which agents and pathways fit their prompts into. `/v1/models`
    shows it as `context_length`, and Ollama is asked for it.
    """
    max_return_tokens: PositiveInt | None = None
    """A ceiling on the tokens of every answer. Claude needs one, and without it gets 8,192 beyond
    its thinking.
    """
    timeout_seconds: PositiveFloat = 600
    """Limit: Seconds that a provider may be silent, after which the call is a 504. What only keeps
    the connection open counts as silence.
    """
    max_answer_seconds: PositiveFloat | None = None
    """Limit: Seconds for a model's whole answer, after which the call is a 504. If this is not set,
    it is 3,600, or `timeout_seconds` if that is more.
    """
    max_answer_bytes: PositiveInt | None = None
    """Limit: Bytes that are read of a model's answer, after which the call is a 502. If this is not
    set, it is 128 MiB, or 256 MiB for embeddings and media.
    """
    duplicate_request_after: PositiveFloat | None = None
    """Seconds without a first token before a copy of the call goes to the next endpoint. A second
    copy follows after twice as long again. The first to answer wins, and each other is charged for
    its prompt. A plain call has no first token until it is whole, so choose more than its usual
    length.
    """
    enable_cache: bool | None = None
    """True caches all of its calls except agents', and false caches none."""
    rest_streaming: RestStreaming = RestStreaming()
    gate: GateConfig | None = None
    lacks: str | None = None
    """A variable without which it cannot be called. Cortex sets this for an `llm_access` entry
    whose key is missing.
    """
    metadata: dict[str, Any] = {}
    """Shown in `/v1/models`."""
    kind: Literal["image", "speech", "music", "video"] | None = None
    """What it makes, for a model on Replicate, or `speech` for a realtime model that reads text
    aloud.
    """
    inputs: dict[str, str] | None = None
    """Replicate's name for each of Cortex's options."""

    @property
    def can_chat(self) -> bool:
        return not (self.is_media or self.protocol == "openai-realtime")

    @property
    def embeds(self) -> bool:
        return self.protocol.endswith("-embeddings")

    @property
    def is_media(self) -> bool:
        return self.protocol in MEDIA_PROTOCOLS

    @property
    def timeout(self) -> float:
        return self.rest_streaming.timeout or self.timeout_seconds

    @property
    def longest_answer(self) -> float:
        return self.max_answer_seconds or max(3600, self.timeout)

    @property
    def largest_answer(self) -> int:
        is_bulky = self.is_media or self.protocol.endswith("embeddings")
        return self.max_answer_bytes or (256 if is_bulky else 128) * 2**20

    @property
    def protocol(self) -> str:
        return PROTOCOL_OF_TYPE.get(self.type, "custom")

    @field_validator("type")
    @classmethod
    def _is_a_type(cls, kind: str) -> str:
        if kind in PROTOCOL_OF_TYPE or kind in entry_points(group=PLUGIN_GROUP).names:
            return kind
        known = ", ".join(PROTOCOL_OF_TYPE)
        raise ValueError(
            f"should be one of {known}; not '{kind}'.{did_you_mean(kind, PROTOCOL_OF_TYPE)}"
        )

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if (self.type == "CUSTOM") != bool(self.function):
            raise Mistake((), "type CUSTOM and `function`, a dotted path, go together")
        reads_aloud = self.protocol == "openai-realtime" and self.kind == "speech"
        if (self.inputs or (self.kind and not reads_aloud)) and self.protocol != "replicate":
            raise Mistake((), "only type REPLICATE-API takes `inputs`, or this `kind`")
        is_in_process = self.protocol in ("local", "local-embeddings", "custom")
        profiles = [self.profile, *(endpoint.profile for endpoint in self.endpoints)]
        if is_in_process and any(p.model_fields_set - IN_PROCESS_FIELDS for p in profiles):
            raise Mistake(
                ("profile",), f"type {self.type} takes only `window`, `ends` and `successor`"
            )
        if not is_in_process and not all(e.url for e in self.all_endpoints()):
            raise Mistake((), "needs a `url`, of its own or in each of its `endpoints`")
        return self

    def all_endpoints(self) -> list[EndpointConfig]:
        safety = self.rest_streaming.gemini_safety_settings
        params = ({"safetySettings": safety} if safety else {}) | self.params
        return [
            EndpointConfig(
                name=endpoint.name or (str(number) if self.endpoints else "default"),
                url=endpoint.url or self.url,
                responses_url=endpoint.responses_url or self.responses_url,
                headers=self.headers | endpoint.headers,
                auth=endpoint.auth or self.auth,
                params=params | endpoint.params,
                requests_per_second=endpoint.requests_per_second or self.requests_per_second,
                profile=endpoint.profile,
            )
            for number, endpoint in enumerate(self.endpoints or [EndpointConfig()], 1)
        ]


class GroupConfig(Section):
    """By name, models that [stand in for each other](../operate/routing.md)."""

    members: Annotated[list[str], Field(min_length=1)]
    """The first healthy one answers, and the others are its fallbacks. A request that one cannot
    take goes to the next.
    """
    metadata: dict[str, Any] = {}
    """Shown in `/v1/models`."""


class PriceConfig(Section):
    """By model, prices in US dollars that replace the published ones. A model, a hosted tool or a
    dearer service tier with no price is counted in `unpriced_requests`, and is refused under a
    budget or a `maxCost`. Local models are free. OpenAI's speech, Lyria, Veo and Replicate have no
    price until you state one.
    """

    input: NonNegativeFloat = Field(0, validation_alias=AliasChoices("input", "input_mtok"))
    """For a million tokens of the prompt. A model that is not a media model must state both this
    and `output`, even if one is 0.
    """
    output: NonNegativeFloat = Field(0, validation_alias=AliasChoices("output", "output_mtok"))
    """For a million tokens of the answer."""
    cache_read: NonNegativeFloat | None = None
    """For a million tokens read from the provider's cache. If this is not set, it is `input`."""
    cache_write: NonNegativeFloat | None = None
    """For a million tokens written to that cache. If this is not set, it is `input`."""
    cache_write_1h: NonNegativeFloat | None = None
    """The same, in a request that marks anything to be cached for an hour. If this is not set, it
    is twice `input`.
    """
    service_tiers: dict[str, NonNegativeFloat] = {}
    """How many times these rates each tier costs, such as `{priority: 2, flex: 0.5}`."""
    per_item: NonNegativeFloat = 0
    """For an image, a song or a clip. A job counts once the provider accepts it, even if it then
    fails.
    """
    per_second: NonNegativeFloat = 0
    """For a second of video that is made, or of audio that is transcribed."""
    per_million_characters: NonNegativeFloat = 0
    """For text that is spoken."""
    per_tool_use: dict[str, NonNegativeFloat] = {}
    """For one use of a tool that the provider hosts, such as `{web_search: 0.01}`."""

    def lacks(self, model: ModelConfig | None) -> str | None:
        """What must be stated too, or the model's calls would pass for free."""
        stated = self.model_fields_set
        has_tokens = {"input", "output"} <= stated
        if not (model and model.is_media):
            return None if has_tokens else "`input` and `output`"
        units = {"per_item"}
        if model.protocol in ("openai-transcription", "gemini-video", "replicate"):
            units = {"per_second"} | (set() if model.type == "OPENAI-WHISPER" else units)
        if model.protocol.endswith(("speech", "replicate")):
            units.add("per_million_characters")
        counts_tokens = model.protocol not in ("openai-speech", "gemini-video", "replicate")
        if units & stated or (has_tokens and counts_tokens):
            return None
        return " or ".join(f"`{unit}`" for unit in sorted(units))


def local_model(weights: str | None) -> ModelConfig:
    return ModelConfig(type="CORTEX-LOCAL", params={"model": weights or DEFAULT_LOCAL_WEIGHTS})
