"""The environment variables that override the config file."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from shared.config import conversion, media, voice
from shared.config.document import ConfigDocument, spelling
from shared.core.errors import ConfigError

VARIABLES: dict[str, tuple[str, ...]] = {
    "CORTEX_HOST": ("host",),
    "CORTEX_PORT": ("port",),
    "CORTEX_DATA_DIR": ("data_dir",),
    "CORTEX_API_TOKEN": ("api_keys",),
    "CORTEX_API_KEY": ("api_keys",),
    "CORTEX_KEYLESS": ("keyless",),
    "CORTEX_LOG_LEVEL": ("log_level",),
    "CORTEX_LOG_FORMAT": ("log_format",),
    "CORTEX_PUBLIC_URL": ("public_url",),
    "CORTEX_REQUEST_SECONDS": ("request_seconds",),
    "CORTEX_EMBEDDER_FOLDER": ("memory", "embedder_folder"),
    "OTEL_EXPORTER_OTLP_ENDPOINT": ("telemetry", "otlp_endpoint"),
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": ("telemetry", "otlp_traces_endpoint"),
    "OTEL_EXPORTER_OTLP_HEADERS": ("telemetry", "otlp_headers"),
    "OTEL_EXPORTER_OTLP_PROTOCOL": ("telemetry", "otlp_protocol"),
    "OTEL_SERVICE_NAME": ("telemetry", "service_name"),
    "OTEL_SDK_DISABLED": ("telemetry", "disabled"),
    "APPLICATIONINSIGHTS_CONNECTION_STRING": ("telemetry", "azure_monitor"),
    "CORTEX_TRACE_SAMPLE_RATIO": ("telemetry", "sample_ratio"),
    "CORTEX_TRACE_CONTENT": ("telemetry", "capture_content"),
    "CORTEX_MAX_BODY_BYTES": ("max_body_bytes",),
    "CORTEX_LEASE_SECONDS": ("lease_seconds",),
    "DEFAULT_MODEL_NAME": ("default_model_name",),
    "CORTEX_HEARTBEAT_SECONDS": ("heartbeat_seconds",),
    "CORTEX_CORS_ORIGINS": ("cors_origins",),
    "CORTEX_ENABLE_REST": ("enable_rest",),
    "CORTEX_ENABLE_CACHE": ("enable_cache",),
    "CORTEX_ENABLE_DUPLICATE_REQUESTS": ("enable_duplicate_requests",),
    "CORTEX_PATHWAYS_PATH": ("pathways_path",),
    "CORTEX_ENABLE_GRAPHQL_CACHE": ("enable_graphql_cache",),
    "PATHWAY_PUBLISH_KEY": ("pathway_publish_key",),
    "CORTEX_ENCRYPTION_KEY": ("encryption_keys",),
    "CORTEX_PRIVATE_HOSTS": ("private_hosts",),
    "CORTEX_RUN_RETENTION_DAYS": ("run_retention_days",),
    "CORTEX_TOOL_RESULT_COMPACTION": ("tool_result_compaction",),
    "BRAVE_SEARCH_API_KEY": ("web_search", "brave_api_key"),
    "TAVILY_API_KEY": ("web_search", "tavily_api_key"),
    "GOOGLE_CSE_KEY": ("web_search", "google_api_key"),
    "GOOGLE_CSE_CX": ("web_search", "google_engine_id"),
    "SEARXNG_URL": ("web_search", "searxng_url"),
    "CORTEX_INTERACTION_MODE": ("agent", "interaction_mode"),
    "CORTEX_LOCAL_MODEL": ("local_model",),
    "CORTEX_COSMOS_ENDPOINT": ("cosmos", "endpoint"),
    "CORTEX_COSMOS_KEY": ("cosmos", "key"),
    "CORTEX_COSMOS_DATABASE": ("cosmos", "database"),
    "CORTEX_BLOB_CONNECTION_STRING": ("blob_storage", "connection_string"),
    "CORTEX_BLOB_ENDPOINT": ("blob_storage", "endpoint"),
    "CORTEX_BLOB_CONTAINER": ("blob_storage", "container"),
}
VARIABLES |= {
    "AGENT_PLANNER_MAX_STEPS": ("thread_chat", "max_steps"),
    "AGENT_PLANNER_CONTEXT_MESSAGES": ("thread_chat", "context_messages"),
    "AGENT_SYNTHESIS_LLM_ENABLED": ("thread_chat", "synthesis", "enabled"),
    "CORTEXLTM_API_BASE_URL": ("thread_chat", "ltm_url"),
    "CORTEXLTM_API_KEY": ("thread_chat", "ltm_api_key"),
    "SUPABASE_URL": ("supabase_auth", "url"),
    "SUPABASE_ANON_KEY": ("supabase_auth", "anon_key"),
    "GOOGLE_CLIENT_ID": ("google", "client_id"),
    "GOOGLE_CLIENT_SECRET": ("google", "client_secret"),
    "GOOGLE_REDIRECT_URI": ("google", "redirect_uri"),
    "GOOGLE_OAUTH_TIMEOUT_SECONDS": ("google", "timeout_seconds"),
    "GOOGLE_API_BASE_URL": ("google", "base_url"),
    "GMAIL_ALLOWED_RECIPIENT_DOMAINS": ("google", "allowed_recipient_domains"),
}
VARIABLES |= {"CORTEX_MAX_FILE_SIZE": ("files", "max_size")}
VARIABLES |= conversion.VARIABLES | media.VARIABLES | voice.VARIABLES
VARIABLES |= {
    f"AGENT_{role}_LLM_{key}".upper(): ("thread_chat", role, key)
    for role in ("planner", "synthesis")
    for key in ("provider", "model", "api_key", "api_base_url", "timeout_seconds")
}
VARIABLES |= {
    f"CORTEX_OIDC_{key.upper()}": ("oidc", key)
    for key in (
        *("issuer", "audience", "jwks_url", "scopes", "user_claim", "user_prefix"),
        *("tenant", "tenant_claim", "entities", "memory"),
    )
}
VARIABLES |= {
    f"WORKSPACE_{key.upper()}": ("workspaces", key)
    for key in (
        *("backend", "image", "image_version", "cpus", "memory", "disk_size", "max_processes"),
        *("max_awake", "network", "container_prefix", "idle_timeout_ms", "idle_checkpoint_ms"),
        *("network_is_filtered", "start_seconds"),
    )
}
VARIABLES |= {
    name: ("workspaces", name.lower())
    for name in ("WARM_POOL_ENABLED", "WARM_POOL_SIZE", "DOCKER_HOST")
}
VARIABLES |= {
    name: ("workspaces", "aci", name.partition("_")[2].lower())
    for name in (
        *("AZURE_SUBSCRIPTION_ID", "AZURE_RESOURCE_GROUP", "AZURE_LOCATION"),
        *("AZURE_ACR_SERVER", "AZURE_ACR_USERNAME", "AZURE_ACR_PASSWORD"),
        *("ACI_SUBNET_ID", "ACI_OPEN_SUBNET_ID", "ACI_IDENTITY_ID", "AZURE_RESOURCE_MANAGER_URL"),
    )
}
# Where a setting has two variables, the later one wins.
PROVIDER_VARIABLES = {
    "openai": {"OPENAI_API_KEY": "api_key", "OPENAI_BASE_URL": "base_url"},
    "anthropic": {
        "CLAUDE_API_KEY": "api_key",
        "ANTHROPIC_API_KEY": "api_key",
        "ANTHROPIC_BASE_URL": "base_url",
    },
    "gemini": {"GEMINI_API_KEY": "api_key", "GEMINI_BASE_URL": "base_url"},
    "vertex": {"GCP_SERVICE_ACCOUNT_KEY": "credentials", "VERTEX_LOCATION": "region"},
    "xai": {"XAI_API_KEY": "api_key"},
    "mistral": {"MISTRAL_API_KEY": "api_key"},
    "deepseek": {"DEEPSEEK_API_KEY": "api_key"},
    "groq": {"GROQ_API_KEY": "api_key"},
    "kimi": {"MOONSHOT_API_KEY": "api_key", "KIMI_API_KEY": "api_key"},
    "bedrock": {
        "AWS_BEARER_TOKEN_BEDROCK": "api_key",
        "AWS_ACCESS_KEY_ID": "access_key_id",
        "AWS_SECRET_ACCESS_KEY": "secret_access_key",
        "AWS_SESSION_TOKEN": "session_token",
        "AWS_DEFAULT_REGION": "region",
        "AWS_REGION": "region",
    },
    "azure": {
        "AZURE_OPENAI_ENDPOINT": "base_url",
        "AZURE_OPENAI_API_KEY": "api_key",
        "AZURE_SERVICE_PRINCIPAL_CREDENTIALS": "credentials",
    },
    "azure_ai": {"AZURE_AI_ENDPOINT": "base_url", "AZURE_AI_API_KEY": "api_key"},
    "ollama": {"OLLAMA_URL": "base_url"},
    "local": {"LOCAL_LLM_BASE_URL": "base_url", "LOCAL_LLM_API_KEY": "api_key"},
    "replicate": {"REPLICATE_API_KEY": "api_key", "REPLICATE_BASE_URL": "base_url"},
}
VARIABLES |= {
    name: ("providers", vendor, field)
    for vendor, variables in PROVIDER_VARIABLES.items()
    for name, field in variables.items()
}
JSON_VARIABLES = {"CORTEX_MODELS": "models", "MODEL_REDIRECTS": "model_redirects"}
THE_STORE = "State is kept in SQLite, in `redis`, or in Cosmos DB (CORTEX_COSMOS_ENDPOINT)."
WITHOUT_EFFECT = {
    "MONGO_URI": THE_STORE,
    "STORAGE_CONNECTION_STRING": THE_STORE,
    "REDIS_ENCRYPTION_KEY": "CORTEX_ENCRYPTION_KEY seals stored secrets.",
    "DYNAMIC_PATHWAYS_CONFIG_FILE": THE_STORE,
    "DYNAMIC_PATHWAYS_CONFIG_JSON": THE_STORE,
    "SUBSCRIPTION_KEEP_ALIVE": "CORTEX_HEARTBEAT_SECONDS sets how often quiet streams are pinged.",
    "CORTEX_ID": "Keep deployments apart with CORTEX_DATA_DIR or CORTEX_COSMOS_DATABASE.",
    "DEFAULT_ENTITY_NAME": "Give an agent a `name`, and `isDefault: true`.",
    "WHISPER_MEDIA_API_URL": "Cortex stores files and splits audio itself.",
    "CORTEX_BROWSER_URL": "`playwright_mcp` gives agents a browser.",
    "JINA_API_KEY": "FetchWebPageContent reads pages itself.",
    "CORTEX_HITL_URL": "An ant's approvals are asked by its parent's run.",
    "WORKSPACE_HOST": "Docker's workspaces are reached through the engine, at DOCKER_HOST.",
    **dict.fromkeys(
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_BLOB_CONTAINER_NAME"),
        "Checkpoints are kept with other large values: see CORTEX_BLOB_ENDPOINT.",
    ),
    **dict.fromkeys(
        ("CONNECTED_ACCOUNTS_TABLE", "SUPABASE_SERVICE_ROLE_KEY"),
        f"Connected accounts are kept with all else. {THE_STORE}",
    ),
    "CONNECTED_ACCOUNTS_TIMEOUT_SECONDS": "GOOGLE_OAUTH_TIMEOUT_SECONDS bounds calls to Google.",
    "CONNECTED_ACCOUNTS_TOKEN_ENCRYPTION_KEY": "CORTEX_ENCRYPTION_KEY seals stored secrets.",
}
FILE_VARIABLES = ("CORTEX_CONFIG_FILE", "CORTEX_CONFIG")
MISSPELT_ABOVE, SIMILAR_ABOVE = 0.85, 0.7  # About one wrong letter in seven, and in three.
KNOWN = (*VARIABLES, *FILE_VARIABLES, *JSON_VARIABLES, "CORTEX_URL")


def _override(document: ConfigDocument, path: tuple[str, ...], value: Any, source: str) -> None:
    """Set one key, however the file spelt it, and remember where the value came from."""
    section = document.data
    for key in path[:-1]:
        inner = _take(section, key)
        section[key] = inner if isinstance(inner, dict) else {}
        section = section[key]
    _take(section, path[-1])
    section[path[-1]] = value
    if document.place(path[:1]) == document.name:
        document.mark(path[:1], source)
    document.mark(path, source)


def _take(section: dict[str, Any], key: str) -> Any:
    values = [section.pop(name) for name in list(section) if spelling(name) == spelling(key)]
    return values[0] if values else None


def add_json_variables(document: ConfigDocument, environ: Mapping[str, str]) -> None:
    """These add to their section of the file, entry by entry."""
    for variable, section in JSON_VARIABLES.items():
        if not (text := environ.get(variable, "").strip()):
            continue
        try:
            entries = json.loads(text)
        except json.JSONDecodeError as error:
            raise ConfigError(f"{variable}: is not valid JSON: {error}.") from None
        if not isinstance(entries, dict):
            raise ConfigError(f"{variable}: should be a JSON object, by model name.")
        in_file = _take(document.data, section) or {}
        document.data[section] = in_file | entries if isinstance(in_file, dict) else in_file
        for name in entries:
            document.mark((section, name), variable)


def apply_environment(document: ConfigDocument, environ: Mapping[str, str]) -> None:
    for name, path in VARIABLES.items():
        value = environ.get(name, "").strip()
        if not value or (path[0] == "agent" and "agent" not in document.data):
            continue
        if name == "CORTEX_PATHWAYS_PATH":  # A relative folder starts from the shell's own.
            _override(document, path, Path(value).expanduser().absolute(), name)
        else:
            _override(document, path, value, name)


def unread_variables(environ: Mapping[str, str]) -> list[str]:
    """Warnings for variables that look meant for Cortex but that nothing reads.

    One that is a slip away from a setting raises: it may be meant to set a key or a limit.
    """
    warnings = []
    for name in sorted(environ):
        if name in WITHOUT_EFFECT:
            warnings.append(f"{name}: has no effect. {WITHOUT_EFFECT[name]}")
        elif name.startswith("CORTEX_") and name not in KNOWN:
            _check_spelling(name, environ)
            meant = _nearest_variable(name, SIMILAR_ABOVE)
            fix = f" Did you mean {meant}?" if meant else ""
            warnings.append(f"{name}: is not a setting, and has no effect.{fix}")
    return warnings


def _check_spelling(name: str, environ: Mapping[str, str]) -> None:
    meant = _nearest_variable(name, MISSPELT_ABOVE)
    if meant and meant not in environ:
        raise ConfigError(f"{name}: is not a setting. Did you mean {meant}?")


def _nearest_variable(name: str, cutoff: float) -> str | None:
    settings = [known.removeprefix("CORTEX_") for known in KNOWN if known.startswith("CORTEX_")]
    close = get_close_matches(name.removeprefix("CORTEX_"), settings, n=1, cutoff=cutoff)
    return f"CORTEX_{close[0]}" if close else None
