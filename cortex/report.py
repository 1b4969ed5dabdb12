"""What a config amounts to, in words, for start-up and for `cortex doctor`."""

import json
import shlex
from textwrap import fill

from shared.agents.entities import Entities
from shared.config import Config
from shared.config.models import AGENT_MODEL, DEFAULT_LOCAL_WEIGHTS
from shared.llm.providers.local_process import NOT_INSTALLED, is_installed

LABEL_WIDTH = 12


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

    entities, default = Entities(config), config.default_model
    models = [
        marked(m.public_name or key, key == default) for key, m in config.served_models.items()
    ]
    folder = config.data_dir.absolute()
    documents = "Cosmos DB" if config.cosmos else f"SQLite in {folder}"
    blobs = "Blob Storage" if config.blob_storage else "a folder"
    return {
        "Config": str(config.file or "no file"),
        "Models": ", ".join([*models, AGENT_MODEL]),
        "Entities": ", ".join(marked(key, key == entities.default) for key in entities.ids()),
        "Store": f"{documents}; large values in {blobs}",
        "Access": "needs CORTEX_API_KEY" if config.api_keys else "no key, so this machine only",
    }


def local_model_note(config: Config) -> str | None:
    model = config.served_models[config.default_model]
    if model.type != "CORTEX-LOCAL":
        return None
    if not is_installed():
        return NOT_INSTALLED
    if (weights := model.params.get("model", DEFAULT_LOCAL_WEIGHTS)) != DEFAULT_LOCAL_WEIGHTS:
        return f"{config.default_model} is {weights}, run on this machine."
    return (
        f"{config.default_model} is SmolLM2-360M, a very small model: enough to try Cortex, and "
        "often wrong. It downloads once (about 700 MB), and requests wait until it has loaded. "
        "For a better one set OPENAI_API_KEY or CORTEX_LOCAL_MODEL, or add `models` to cortex.yaml."
    )


def banner(config: Config, address: str, port: int) -> str:
    def url(host: str) -> str:
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    rows = summary(config)
    if config.tool_servers:
        rows["Tools"] = ", ".join(config.tool_servers)
    if note := local_model_note(config):
        rows["Note"] = note
    model = config.served_models[config.default_model].public_name or config.default_model
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hello"}]})
    reachable = url({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address))
    key = ' -H "Authorization: Bearer ${CORTEX_API_KEY%%,*}"' if config.api_keys else ""
    return "\n".join(
        [
            f"Cortex is listening on {url(address)}",
            *(row(label, text) for label, text in rows.items()),
            "Try:",
            f"  curl {reachable}/v1/chat/completions{key} -H 'Content-Type: application/json'"
            f" -d {shlex.quote(body)}",
        ]
    )
