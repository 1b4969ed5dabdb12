"""Vendors and their current models, so that a key is all that a model needs."""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from pydantic import BeforeValidator

from shared.config.models import MEDIA_PROTOCOLS, EndpointConfig, ModelConfig
from shared.config.profile import ModelProfile
from shared.config.profiles import resolve_profile
from shared.config.section import HeaderValue, HttpUrl, Section
from shared.core.media_kind import Kind

# A name from a caller may end up in the provider's URL.
MODEL_NAME = re.compile(r"[A-Za-z0-9][\w.:@/+-]{0,199}", re.ASCII)
ALIASES = {"grok": "xai", "google": "gemini", "moonshot": "kimi", "claude": "anthropic"}
VENDOR_OF_HOST = {
    ".azure.com": "azure",
    "aiplatform.googleapis.com": "vertex",
    ".rep.googleapis.com": "vertex",
    ".amazonaws.com": "bedrock",
}
VENDOR_OF_TYPE = {
    "GROK": "xai",
    "GROQ": "groq",
    "KIMI": "kimi",
    "AZURE": "azure",
    "OLLAMA": "ollama",
    "BEDROCK": "bedrock",
    "REPLICATE": "replicate",
}


def _json_or_file(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value if value.lstrip().startswith("{") else Path(value).read_bytes())
    except (ValueError, OSError):
        raise ValueError(
            "should be the credential's JSON, or the path of a file that holds it"
        ) from None


class ProviderConfig(Section):
    """By the name of [a provider](environment.md), what it takes to call its models. Usually its
    variables set these.
    """

    api_key: HeaderValue | None = None
    """The provider's key."""
    base_url: HttpUrl | None = None
    """An address in place of the provider's own, such as a proxy's. Azure needs one."""
    region: str | None = None
    """For Vertex and Bedrock."""
    access_key_id: str | None = None
    """For Bedrock, with `secret_access_key`, in place of `api_key`."""
    secret_access_key: str | None = None
    """For Bedrock."""
    session_token: str | None = None
    """For Bedrock, if the access key is a temporary one."""
    credentials: Annotated[dict[str, Any] | None, BeforeValidator(_json_or_file)] = None
    """As JSON, or as the path of a file. For Vertex it is a service account's key. For Azure it has
    a service principal's `tenant_id`, `client_id` and `client_secret`, and without it the machine's
    identity is used.
    """


@cache
def catalog() -> dict[str, Any]:
    vendors: dict[str, Any] = json.loads(Path(__file__).with_name("catalog.json").read_bytes())
    return vendors


def is_usable(vendor: str, provider: ProviderConfig) -> bool:
    entry = catalog()[vendor]
    if "base_url" not in entry:
        return bool(provider.base_url)
    is_keyless = entry.get("prices") == "free" and provider.base_url
    return bool(provider.api_key or provider.credentials or provider.access_key_id or is_keyless)


def listed_models(vendor: str, provider: ProviderConfig) -> dict[str, ModelConfig]:
    """By key. The first of a kind is its default, so those with an announced end come last."""
    listed = catalog()[vendor].get("models", {})
    models = {
        entry.get("key", name): vendor_model(vendor, provider, name)
        for name, entry in listed.items()
    }
    return dict(sorted(models.items(), key=lambda item: end_of(item[1]), reverse=True))


@cache
def names_by_key() -> dict[str, str]:
    """The vendors' own names for the models that the catalog gives another key."""
    listed = (each for vendor in catalog().values() for each in vendor.get("models", {}).items())
    return {entry["key"]: name for name, entry in listed if "key" in entry}


def default_name(vendor: str, is_wanted: Callable[[ModelConfig], bool]) -> str | None:
    """The vendor's own name for its default among such models."""
    models = listed_models(vendor, ProviderConfig()).values()
    return next((model.public_name for model in models if is_wanted(model)), None)


def default_chat_name(vendor: str) -> str | None:
    return default_name(vendor, lambda model: model.can_chat and not model.embeds)


def vendor_model(vendor: str, provider: ProviderConfig, name: str) -> ModelConfig:
    entry = catalog()[vendor]
    route = next(r for r in entry["routes"] if re.search(r.get("match", ""), name))
    values = {
        "key": provider.api_key,
        "model": quote(name, safe="@"),
        "owner_and_name": name,  # Only for a route whose `match` admits nothing else.
        "region": provider.region or entry.get("region"),
        "project": (provider.credentials or {}).get("project_id"),
    }
    base = provider.base_url or entry.get("base_url_in", {}).get(values["region"])
    base = base or entry["base_url"].format(**values)
    listed = entry.get("models", {}).get(name, {})
    headers = route.get("headers", entry.get("headers", {})) if provider.api_key else {}
    # A server that only borrows OpenAI's client settings may not have this route.
    is_vendors_own = "base_url" not in entry or base.rstrip("/") == entry["base_url"]
    speaks_responses = "responses" in route and is_vendors_own
    return ModelConfig.model_validate(
        {
            "type": route["type"],
            "vendor": vendor,
            "emulateOpenAIChatModel": name,
            "url": _joined(base, route["path"].format(**values)),
            "responses_url": _joined(base, route["responses"]) if speaks_responses else None,
            "headers": {header: value.format(**values) for header, value in headers.items()},
            "auth": None if headers else entry.get("auth"),
            "params": {"model": name},
            "maxReturnTokens": listed.get("maxReturnTokens"),
            "kind": listed.get("kind"),
            "metadata": {"provider": vendor},
        }
    )


def _joined(base: str, path: str) -> str:
    """People give a base with or without the path's first segments, such as /v1."""
    base = base.rstrip("/")
    segments = path.split("/")
    for count in range(len(segments), 1, -1):
        shared = "/".join(segments[:count])
        if base.endswith(shared):
            return base + path.removeprefix(shared)
    return base + path


def vendor_of(model: ModelConfig, url: str | None) -> str | None:
    """Whose dialect and prices an endpoint has: as stated, or as its type or host shows."""
    if model.vendor:
        return ALIASES.get(model.vendor, model.vendor)
    if model.type.endswith("VERTEX"):
        return "vertex"
    host = urlsplit(url or "").hostname or ""
    by_host = {urlsplit(v["base_url"]).hostname: k for k, v in catalog().items() if "base_url" in v}
    by_host.pop("localhost")
    if host in by_host:
        return by_host[host]
    for ending, vendor in VENDOR_OF_HOST.items():
        if host.endswith(ending):
            return vendor
    return VENDOR_OF_TYPE.get(model.type.partition("-")[0])


def profile_of(model: ModelConfig, endpoint: EndpointConfig, key: str = "") -> ModelProfile:
    return resolve_profile(model, endpoint, vendor_of(model, endpoint.url), key)


def window_of(model: ModelConfig, key: str = "") -> int | None:
    """The tokens that it can be relied on to take: as stated, or the least of its endpoints'."""
    windows = (profile_of(model, endpoint, key).window for endpoint in model.all_endpoints())
    return model.max_token_length or min(filter(None, windows), default=None)


def end_of(model: ModelConfig, key: str = "") -> date:
    """When the last of its endpoints stops serving it. `date.max` if that is not announced."""
    return max(profile_of(model, e, key).ends or date.max for e in model.all_endpoints())


def today() -> date:
    return datetime.now(UTC).date()


def on_replicate(model: ModelConfig) -> dict[str, Any]:
    """The catalog's entry for the model that its address names, if there is one."""
    named = re.search(r"/models/([^/]+/[^/]+)/predictions", str(model.all_endpoints()[0].url))
    return dict(catalog()["replicate"]["models"].get(named and named[1], {}))


def kinds_of(model: ModelConfig) -> tuple[Kind, ...]:
    """The media that it can be asked for. Gemini's chat models also transcribe."""
    if model.protocol == "openai-realtime":
        return ("speech",)
    kinds = MEDIA_PROTOCOLS.get(model.protocol, ())
    if model.protocol == "replicate":
        stated = model.kind or on_replicate(model).get("kind") or model.metadata.get("category")
        return tuple(kind for kind in kinds if kind == stated) or kinds
    return ("transcription",) if model.protocol == "gemini" else kinds
