"""The environment variables that override the config file."""

import json
from collections.abc import Mapping
from typing import Any

from shared.config.document import Document, spelling
from shared.errors import ConfigError
from shared.validation import nearest

VARIABLES: dict[str, tuple[str, ...]] = {
    "CORTEX_HOST": ("host",),
    "CORTEX_PORT": ("port",),
    "CORTEX_DATA_DIR": ("data_dir",),
    "CORTEX_API_KEY": ("api_keys",),
    "CORTEX_KEYLESS": ("keyless",),
    "CORTEX_LOG_LEVEL": ("log_level",),
    "CORTEX_MAX_BODY_BYTES": ("max_body_bytes",),
    "CORTEX_LEASE_SECONDS": ("lease_seconds",),
    "DEFAULT_MODEL_NAME": ("default_model_name",),
    "OPENAI_API_KEY": ("openai_api_key",),
    "OPENAI_BASE_URL": ("openai_base_url",),
    "CORTEX_LOCAL_MODEL": ("local_model",),
    "CORTEX_COSMOS_ENDPOINT": ("cosmos", "endpoint"),
    "CORTEX_COSMOS_KEY": ("cosmos", "key"),
    "CORTEX_COSMOS_DATABASE": ("cosmos", "database"),
    "CORTEX_BLOB_CONNECTION_STRING": ("blob_storage", "connection_string"),
    "CORTEX_BLOB_ENDPOINT": ("blob_storage", "endpoint"),
    "CORTEX_BLOB_CONTAINER": ("blob_storage", "container"),
}
FILE_VARIABLES = ("CORTEX_CONFIG_FILE", "CORTEX_CONFIG")
KNOWN = (*VARIABLES, *FILE_VARIABLES, "CORTEX_MODELS", "CORTEX_URL")


def override(document: Document, path: tuple[str, ...], value: Any, source: str) -> None:
    """Set one key, however the file spelt it, and remember where the value came from."""
    section = document.data
    for key in path[:-1]:
        inner = _take(section, key)
        section[key] = section = inner if isinstance(inner, dict) else {}
    _take(section, path[-1])
    section[path[-1]] = value
    if document.place(path[:1]) == document.name:
        document.mark(path[:1], source)
    document.mark(path, source)


def _take(section: dict[str, Any], key: str) -> Any:
    written = [name for name in section if spelling(name) == spelling(key)]
    return next(iter([section.pop(name) for name in written]), None)


def add_environment_models(document: Document, environ: Mapping[str, str]) -> None:
    if not (text := environ.get("CORTEX_MODELS", "").strip()):
        return
    try:
        models = json.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(f"CORTEX_MODELS: is not valid JSON: {error}.") from None
    if not isinstance(models, dict):
        raise ConfigError("CORTEX_MODELS: should be a JSON object of models by name.")
    in_file = document.data.get("models") or {}
    if isinstance(in_file, dict):
        document.data["models"] = in_file | models
    for name in models:
        document.mark(("models", name), "CORTEX_MODELS")


def apply_environment(document: Document, environ: Mapping[str, str]) -> None:
    for name, path in VARIABLES.items():
        if value := environ.get(name, "").strip():
            override(document, path, value, name)


def unread_variables(environ: Mapping[str, str]) -> list[str]:
    """Warnings for variables that look meant for Cortex but that nothing reads."""
    warnings = []
    for name in sorted(environ):
        if name.startswith("CORTEX_") and name not in KNOWN:
            meant = nearest(name[7:], (known.removeprefix("CORTEX_") for known in KNOWN))
            fix = next((f" Did you mean {k}?" for k in KNOWN if meant and k.endswith(meant)), "")
            warnings.append(f"{name}: is not a setting, and has no effect.{fix}")
    if environ.get("MONGO_URI"):
        warnings.append(
            "MONGO_URI: has no effect. State is kept in SQLite, or in Cosmos DB when "
            "CORTEX_COSMOS_ENDPOINT is set."
        )
    return warnings
