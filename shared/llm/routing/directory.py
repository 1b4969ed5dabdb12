"""Names, through redirects and groups, to models and their endpoints."""

from collections import OrderedDict
from dataclasses import dataclass

from shared.config import Config
from shared.config.catalog import ALIASES, catalog, window_of
from shared.config.environment import PROVIDER_VARIABLES
from shared.config.models import EndpointConfig, ModelConfig
from shared.core.errors import NotFound
from shared.core.validation import did_you_mean
from shared.llm.providers.auth import Signer
from shared.llm.providers.connections import Connections
from shared.llm.providers.custom import CustomProvider
from shared.llm.providers.embedder import BuiltInEmbedder, built_in_name
from shared.llm.providers.embeddings import EmbeddingsProvider
from shared.llm.providers.http import HttpProvider
from shared.llm.providers.local import LocalProvider
from shared.llm.providers.media import MediaProvider
from shared.llm.providers.ollama import OllamaProvider, pulled_models
from shared.llm.providers.provider import Provider
from shared.llm.providers.realtime import RealtimeProvider
from shared.llm.routing.endpoint import Endpoint
from shared.llm.routing.gate import Gate

MAX_UNLISTED = 1000  # Callers make these up, as `provider/model`.
ANY_NAME = "*"


@dataclass(frozen=True, eq=False)
class Model:
    key: str
    config: ModelConfig
    endpoints: list[Endpoint]
    usual_window: int | None

    @property
    def takes_cache_marks(self) -> bool:
        return any(endpoint.provider.target.profile.cache_marks for endpoint in self.endpoints)

    @property
    def window(self) -> int | None:
        """In tokens. On Ollama it is whatever Cortex asks for."""
        providers = (endpoint.provider for endpoint in self.endpoints)
        asked = [each.window for each in providers if isinstance(each, OllamaProvider)]
        return min(asked, default=self.usual_window)


class Directory:
    def __init__(self, config: Config) -> None:
        self.connections = Connections()
        self._config = config
        self._signer = Signer(config, self.connections)
        self._local: dict[str, LocalProvider] = {}
        self._gates: dict[str, Gate] = {}
        self._embedders: dict[str, BuiltInEmbedder] = {}
        self._served = {key: self._model(key, model) for key, model in config.served_models.items()}
        self._unlisted: OrderedDict[str, Model] = OrderedDict()

    def members(self, name: str) -> list[Model]:
        """The model that answers to `name`, or a group's members in their order."""
        name = self._config.redirected(name)
        if group := self._config.model_groups.get(name):
            return [self._find(self._config.redirected(member)) for member in group.members]
        return [self._find(name)]

    def models(self, with_unlisted: bool) -> list[Model]:
        unlisted = self._unlisted.values() if with_unlisted else ()
        return [*dict.fromkeys((*self._served.values(), *unlisted))]

    def media_provider(self, key: str, endpoint: str) -> MediaProvider:
        """The one that took a job, which no other can be asked about."""
        for each in self._find(key).endpoints:
            if each.name == endpoint and isinstance(each.provider, MediaProvider):
                return each.provider
        message = f"The model '{key}' no longer has the endpoint '{endpoint}', which took this job."
        raise NotFound(message, code="model_not_found")

    async def pulled_by_ollama(self) -> list[str]:
        """The names that its models have here. There are none while it is not running."""
        if not (found := self._config.find_model("ollama/any")):
            return []
        names = [f"ollama-{tag}" for tag in await pulled_models(found[1], self.connections)]
        return [name for name in names if self._config.find_model(name)]

    def warm_up(self) -> None:
        """Start fetching and loading the default model, if it is a local one."""
        for model in self.members(self._config.default_model):
            if local := self._local.get(model.key):
                local.process.start()

    async def close(self) -> None:
        await self.connections.close()
        for local in self._local.values():
            await local.process.close()

    def _find(self, name: str) -> Model:
        names = self._config.model_names
        if name in names:
            return self._served[names[name]]
        if name not in self._unlisted:
            if not (found := self._config.find_model(name)):
                if ANY_NAME in names:
                    return self._served[names[ANY_NAME]]
                raise self._missing(name)
            self._unlisted[name] = self._served.get(found[0]) or self._model(*found)
            if len(self._unlisted) > MAX_UNLISTED:
                self._unlisted.popitem(last=False)
        self._unlisted.move_to_end(name)
        return self._unlisted[name]

    def _missing(self, name: str) -> NotFound:
        config = self._config
        prefix = name.partition("/")[0]
        listing = (vendor for vendor, entry in catalog().items() if name in entry.get("models", ()))
        vendor = next(listing, ALIASES.get(prefix, prefix))
        if vendor in PROVIDER_VARIABLES and vendor not in config.vendors:
            fix = f" The operator can add it by setting {next(iter(PROVIDER_VARIABLES[vendor]))}."
        else:
            fix = did_you_mean(name, [*config.model_names, *config.model_groups])
        message = f"model: there is no model '{name[:100]}'.{fix or ' GET /v1/models lists them.'}"
        return NotFound(message, field="model", code="model_not_found")

    def _model(self, key: str, model: ModelConfig) -> Model:
        gate = None
        if model.gate:
            name = model.gate.name or key
            gate = self._gates[name] = self._gates.get(name) or Gate(name, model.gate)
        endpoints = [
            Endpoint(
                key,
                model,
                str(e.name),
                self._provider(key, model, e),
                e.requests_per_second,
                gate,
                e.url,
                self._config.shown_name(key),
            )
            for e in model.all_endpoints()
        ]
        return Model(key, model, endpoints, window_of(model, key))

    def _provider(self, key: str, model: ModelConfig, endpoint: EndpointConfig) -> Provider:
        if model.protocol == "local":
            return self._local.setdefault(key, LocalProvider(model))
        if model.protocol == "local-embeddings":
            return self._embedders.setdefault(built_in_name(model), BuiltInEmbedder(model))
        if model.protocol == "openai-realtime":
            return RealtimeProvider(
                key, model, endpoint, self._config, self.connections, self._signer
            )
        if model.protocol == "custom":
            return CustomProvider(key, model, endpoint, self._config.folder)
        kind: type[HttpProvider] = HttpProvider
        if model.embeds:
            kind = EmbeddingsProvider
        elif model.protocol.startswith("ollama"):
            kind = OllamaProvider
        elif model.is_media or model.protocol == "gemini":
            kind = MediaProvider
        return kind(key, model, endpoint, self._config, self.connections, self._signer)
