"""Which of this shell's variables a project takes to Azure."""

import copy
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shared.config.diagnosis import describe
from shared.config.document import ConfigDocument, spelling
from shared.config.environment import JSON_VARIABLES, VARIABLES, add_json_variables
from shared.config.section import comma_list
from shared.config.variables import Variables
from shared.core.errors import ConfigError
from shared.core.validation import FieldPath

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,126}")
MAX_SECRET_BYTES = 25 * 1024
"""Limit: Bytes in a variable that `cortex deploy` puts in Key Vault. A larger one is refused."""
# A project may name these. They stand in for the template's values while it is checked.
PROVIDED = {
    "CORTEX_API_KEY": "generated-on-azure",
    "CORTEX_ENCRYPTION_KEY": "generated-on-azure" * 2,
    "CORTEX_PUBLIC_URL": "https://cortex.example",
}
CORS_ORIGINS = "CORTEX_CORS_ORIGINS"
PARAMETERS = ("CORTEX_OIDC_ISSUER", "CORTEX_OIDC_AUDIENCE", "CORTEX_OIDC_ENTITIES", CORS_ORIGINS)
# A value from here would break the instance, or have it sign in as someone else.
RESERVED = re.compile(
    r"""
      PATH | HOME | PWD | USER | TMPDIR | TEMP | TMP | PYTHON\w* | LD_\w+
    | (WEBSITE|FUNCTIONS|APPLICATIONINSIGHTS|IDENTITY|ACI|AZURE_ACR|AZURE_CLIENT)_\w+
    | AzureWebJobs\w* | DURABLE_TASK_\w+ | TASKHUB_NAME | DOCKER_HOST
    | AZURE_(TENANT_ID|SUBSCRIPTION_ID|LOCATION|RESOURCE_GROUP|RESOURCE_MANAGER_URL)
    | WORKSPACE_(BACKEND|IMAGE|IMAGE_VERSION|NETWORK|MAX_PROCESSES)
    | CORTEX_(HOST|PORT|DATA_DIR|KEYLESS|API_TOKEN|LOCAL_MODEL|PATHWAYS_PATH|EMBEDDER_FOLDER)
    | CORTEX_(CONFIG|CONFIG_FILE|COSMOS_\w+|BLOB_\w+)
    """,
    re.VERBOSE | re.IGNORECASE,
)
# These open a whole AWS account, and are in many a shell for other reasons.
ONLY_IF_NAMED = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def texts(node: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, str]]:
    """Every string in a config's data, with its place."""
    if isinstance(node, str):
        yield path, node
    elif isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from texts(item, (*path, key))


def secret_name(variable: str) -> str:
    return variable.lower().replace("_", "-")


class ProjectVariables:
    def __init__(self, document: ConfigDocument, environ: Mapping[str, str], extra: str) -> None:
        self.mistakes: list[str] = []
        self.warnings: list[str] = []
        self.carried: dict[str, str] = {}
        self.provided = PROVIDED | {name: environ.get(name, "") for name in PARAMETERS}
        self._environ = {name: value for name, value in environ.items() if value.strip()}
        unneeded = {*ONLY_IF_NAMED}
        if environ.get("DEPLOY_AZURE_OPENAI_ID"):
            self.provided["AZURE_OPENAI_ENDPOINT"] = "https://granted.example"
            unneeded |= {"AZURE_OPENAI_API_KEY", "AZURE_SERVICE_PRINCIPAL_CREDENTIALS"}

        named = self._named(copy.deepcopy(document), extra)
        settings = self._environ.keys() & {*VARIABLES, *JSON_VARIABLES}
        for name in sorted((named | settings) - self.provided.keys()):
            if RESERVED.fullmatch(name):
                if name in named:
                    self.mistakes.append(
                        f"{name}: has its own value on Azure. Name another variable in its place."
                    )
            elif name in unneeded - named:
                self.warnings.append(f"{name}: stays here, unless --variables names it.")
            else:
                self._carry(name)

    def _named(self, document: ConfigDocument, extra: str) -> set[str]:
        """Those that are set. Loading the config tells of a `${VAR}` that is not."""
        add_json_variables(document, self._environ)
        references = Variables(self._environ, document.data)
        for key, value in document.data.items():
            references.expand(value, (key,))
        wanted = dict.fromkeys(comma_list(extra), ("--variables",))
        for path, text in texts(document.data):
            keys = [spelling(key) for key in path]
            if "requiredenvvars" in keys or (keys[0] == "llmaccess" and "envvar" in keys[-1]):
                wanted |= dict.fromkeys(comma_list(text), path)
        for name in sorted(wanted.keys() - self._environ.keys() - self.provided.keys()):
            path = wanted[name]
            problem = f"the variable {name} is not set. Set it in this shell"
            if path == ("--variables",):
                self.mistakes.append(f"--variables: {problem}.")
            elif spelling(path[0]) == "llmaccess":
                self.mistakes.append(describe(document, path, problem))
            else:  # Such an entity is meant to be left out where its variable is.
                self.warnings.append(describe(document, path, f"{problem}, or go without it"))
        return (references.used | wanted.keys()) & self._environ.keys()

    def _carry(self, name: str) -> None:
        value = self._environ[name]
        if VARIABLES.get(name, ("",))[-1] == "credentials" and not value.lstrip().startswith("{"):
            try:
                value = Path(value).read_text(encoding="utf-8")
            except (OSError, UnicodeError):
                raise ConfigError(f"{name}: is neither JSON nor a file that can be read.") from None
        taken = {secret_name(other): other for other in (*PROVIDED, *self.carried)}
        if not NAME.fullmatch(name):
            self.mistakes.append(f"{name}: can have only ASCII letters, digits and _. Rename it.")
        elif twin := taken.get(secret_name(name)):
            self.mistakes.append(f"{name}: is one name with {twin} in Key Vault. Rename it.")
        elif len(value.encode()) > MAX_SECRET_BYTES:
            self.mistakes.append(f"{name}: is over Key Vault's 25 KB. Move it into the config.")
        else:
            self.carried[name] = value
