"""The providers' variables, those that are no setting's, and the Azure template's parameters."""

import json
import re
from collections.abc import Iterable, Iterator

from docs.generate.docstrings import ROOT
from docs.generate.markdown import table
from shared.config import load_config
from shared.config.catalog import catalog, default_chat_name
from shared.config.environment import PROVIDER_VARIABLES, WITHOUT_EFFECT
from shared.config.media import KINDS

TEMPLATE = ROOT / "infra/bicep/main.bicep"
PARAMETER = re.compile(r"^@description\('(.*)'\)\n(?:@.*\n)*param (\w+)", re.MULTILINE)
PROVIDER_NOTES = {
    "openai": "Unless you give another address, its Responses API is used too.",
    "vertex": "Gemini and Claude. The region may also be `eu` or `us`.",
    "bedrock": "Set the bearer token, or else the access key.",
    "azure": "Azure OpenAI. Without a key it uses Entra, which needs the `azure` extra.",
    "azure_ai": "Claude on Azure. Without a key it uses Entra.",
    "ollama": "The models that it has pulled are listed as `ollama-TAG`.",
    "local": "Any server that speaks Chat Completions.",
    "replicate": "Only media models.",
}
OTHER_VARIABLES = {
    "CORTEX_CONFIG_FILE": "The config file, in YAML or JSON. `--config` wins over it.",
    "CORTEX_CONFIG": "The same, if `CORTEX_CONFIG_FILE` is unset.",
    "CORTEX_MODELS": "JSON that adds to the file's `models`.",
    "MODEL_REDIRECTS": "JSON that adds to the file's `model_redirects`.",
    "CORTEX_URL": "The server that `Client`, `cortex chat` and `cortex approvals` talk to.",
    "APPLICATIONINSIGHTS_AUTHENTICATION_STRING": "The identity that sends to Azure Monitor.",
    "DEPLOY_PROJECT": "The folder, config file or `app.py` that `cortex deploy` takes to Azure.",
    "DEPLOY_VARIABLES": (
        "Variables that only your code reads, with commas, for `cortex deploy` to put in Key "
        "Vault. AWS access keys go there only if they are named here or in the config."
    ),
}


def page() -> Iterator[str]:
    yield "Providers and environment variables"
    yield "Most variables stand beside their keys in [Settings](settings.md). These are the rest."
    yield "## Providers"
    yield (
        "A provider's variables add its models. Each can also be written in the file, under "
        "`providers`, by the key in brackets. Where two set one key, the later wins. The first "
        "provider here that is set up, and has a default model, gives the server's."
    )
    yield table(("Provider", "Variables", "Default model", "Notes"), map(_provider, catalog()))
    yield "## Default media models"
    yield "Of several providers, the first that has a model of the kind gives its default."
    yield table(("Provider", *map(str.capitalize, KINDS)), _media_defaults())
    yield "## Other variables"
    yield table(("Variable", "Meaning"), _named(OTHER_VARIABLES.items()))
    yield "## Parameters of the Azure template"
    yield (
        "Set one with `azd env set VARIABLE value`. azd fills in the first three. "
        "[Deploy to Azure](../deploy/azure.md) has the steps."
    )
    yield table(("Parameter", "Variable", "Default", "Meaning"), _parameters())
    yield "## Variables with no effect"
    yield "The systems that Cortex replaces read these. Each gets a warning at the start."
    yield table(("Variable", "What to know"), _named(WITHOUT_EFFECT.items()))


def _provider(name: str) -> tuple[str, ...]:
    entry = catalog()[name]
    variables = ", ".join(f"`{each}` ({key})" for each, key in PROVIDER_VARIABLES[name].items())
    model = default_chat_name(name)
    notes = PROVIDER_NOTES.get(name, "")
    if "region" in entry:
        notes += f" The default region is `{entry['region']}`."
    return f"`{name}`", variables, f"`{model}`" if model else "", notes


def _media_defaults() -> Iterator[tuple[str, ...]]:
    for name in catalog():
        config = load_config({"providers": {name: {"api_key": "unused"}}}, environ={})
        if defaults := config.media_models:
            models = (config.served_models.get(defaults.get(kind, "")) for kind in KINDS)
            yield f"`{name}`", *(f"`{model.public_name}`" if model else "" for model in models)


def _named(meanings: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(f"`{name}`", meaning) for name, meaning in meanings]


def _parameters() -> Iterator[tuple[str, ...]]:
    source = TEMPLATE.read_text(encoding="utf-8")
    meanings = {name: text.replace("\\'", "'") for text, name in PARAMETER.findall(source)}
    for_azd = json.loads(TEMPLATE.with_suffix(".parameters.json").read_bytes())["parameters"]
    for name, parameter in for_azd.items():
        variable, _, default = parameter["value"].strip("${}").partition("=")
        yield f"`{name}`", f"`{variable}`", f"`{default}`" if default else "", meanings[name]
