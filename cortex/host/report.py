"""What a config amounts to, in words, for start-up and for `cortex doctor`."""

import json
import os
import shlex
from textwrap import fill

from shared.agents.entities import configured_entities
from shared.config import Config
from shared.config.catalog import catalog
from shared.config.models import DEFAULT_LOCAL_WEIGHTS, LOCAL_MODEL
from shared.core.principal import AGENT_MODEL
from shared.features.pathways.catalog import Catalog
from shared.llm.providers.local_process import NOT_INSTALLED, is_installed
from shared.services import Services

LABEL_WIDTH = 12
OK, WARNING, PROBLEM = "ok", "warning", "PROBLEM"
VISITORS = {
    "none": "any browser on this machine",
    "token": "users with ui.auth.token",
    "basic": "users with ui.auth.username and its password",
}
Finding = tuple[str, str]


def row(label: str, text: str) -> str:
    first, rest = f"  {label:<{LABEL_WIDTH - 2}}", " " * LABEL_WIDTH
    return fill(
        text,
        100,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def summary(config: Config) -> dict[str, str]:
    def marked(name: str, is_default: bool) -> str:
        return f"{name} (default)" if is_default else name

    (entities, default_entity), default = configured_entities(config), config.default_model
    names = {key: model.public_name or key for key, model in config.current_models().items()}
    models = [*names.values(), *config.model_groups]
    models = [
        marked(name, name == names.get(default, default))
        for name in dict.fromkeys([*models, names.get(default, default)])
    ]
    models += [f"{vendor}/<model>" for vendor in config.vendors]
    documents = (
        "Cosmos DB"
        if config.cosmos
        else "Redis"
        if config.redis.enabled
        else f"SQLite in {config.database.parent}"
    )
    blobs = "Blob Storage" if config.blob_storage else "a folder"
    return {
        "Config": str(config.file or "no file"),
        "Models": ", ".join([*models, AGENT_MODEL]),
        "Agents": ", ".join(marked(key, key == default_entity) for key in entities),
        "Store": f"{documents}; large values in {blobs}",
        "Sandbox": config.workspaces.chosen or "none, so no workspaces",
        "Access": _access(config),
    }


def _access(config: Config) -> str:
    if config.api_keys:
        return "needs CORTEX_API_KEY"
    if _takes_only_stored_keys(config):
        return "needs a key from `cortex keys create`"
    return "no key, so this machine only"


def _takes_only_stored_keys(config: Config) -> bool:
    return "keyless" in config.model_fields_set and not config.keyless


def missing_default(config: Config) -> str | None:
    """The step that is left if the only providers are those whose models Cortex cannot know."""
    if config.default_model_name or config.local_model or config.default_model != LOCAL_MODEL:
        return None
    vendors = [vendor for vendor in config.vendors if "models" not in catalog()[vendor]]
    if not vendors:
        return None
    names = " or ".join(f"{vendor}/MODEL" for vendor in vendors)
    return (
        f"Set DEFAULT_MODEL_NAME={names}, with the name of one of your models in place of MODEL. "
        "Until then, agents and requests that name no model do not reach your provider."
    )


def local_model_note(config: Config) -> str | None:
    if not (model := config.local_default()):
        return None
    if not is_installed():
        return NOT_INSTALLED
    if (weights := model.params.get("model", DEFAULT_LOCAL_WEIGHTS)) != DEFAULT_LOCAL_WEIGHTS:
        return f"{config.default_model} is {weights}, run on this machine."
    return (
        f"{config.default_model} is SmolLM2-360M, a very small model: enough to try Cortex, and "
        "often wrong. It downloads once (about 700 MB), and requests wait until it has loaded. "
        "For a better one set a key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, or OLLAMA_URL."
    )


def _url(host: str, port: int | str) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def local_url(host: str, port: int | str) -> str:
    """Where this machine reaches a server that listens on `host`."""
    return _url({"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


def pathways_in_words(catalog: Catalog) -> str:
    built_in = f"{len(catalog.pathways) - len(catalog.custom)} built in"
    return ", ".join([*catalog.custom, built_in])


def banner(services: Services, address: str, port: int) -> str:
    from shared.features.pathways.feature import PathwaysFeature

    config = services.config
    rows = summary(config)
    rows["Pathways"] = (
        f"{pathways_in_words(services.feature(PathwaysFeature).catalog)}; try them at /graphql"
    )
    if config.tool_servers:
        rows["Tools"] = ", ".join(config.tool_servers)
    if config.oidc or config.supabase_auth.url:
        issuers = [*(each.issuer for each in config.oidc), config.supabase_auth.url]
        rows["Sign-in"] = f"any user of {', '.join(filter(None, issuers))}"
    if step := missing_default(config):
        rows = {"To do": step} | rows
    elif note := local_model_note(config):
        rows["Note"] = note
    served = config.served_models.get(config.default_model)
    model = (served and served.public_name) or config.default_model
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hello"}]})
    reachable = local_url(address, port)
    secret = "${CORTEX_API_KEY%%,*}" if os.environ.get("CORTEX_API_KEY") else "YOUR_KEY"
    needs_key = config.api_keys or _takes_only_stored_keys(config)
    key = f' -H "Authorization: Bearer {secret}"' if needs_key else ""
    trial = (
        f"Try:\n  curl {reachable}/v1/chat/completions{key} -H 'Content-Type: application/json'"
        f" -d {shlex.quote(body)}"
    )
    if mode := config.ui.mode:
        operator = "the operator with" if config.api_keys else "there is no operator without"
        rows["Access"] = f"{VISITORS[mode]}; {operator} CORTEX_API_KEY"
        trial = f"Open {reachable}/ in a browser."
    elif config.ui.auth.mode != "none":
        rows["Access"] += "; ui.auth applies only to `cortex publish ui`"
    return "\n".join(
        [
            f"Cortex is listening on {_url(address, port)}",
            *(row(label, text) for label, text in rows.items()),
            trial,
        ]
    )
