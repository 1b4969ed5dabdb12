"""The commands. Each imports its work when it runs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cortex.cli.group import CommandGroup
from shared.core.errors import ConfigError

if TYPE_CHECKING:
    from cortex.cli.deploy.project import Project

deploy = CommandGroup("Put Cortex and your project on Azure, from a checkout.")

Source = Annotated[
    Path | None,
    Option(
        "--project",
        envvar="DEPLOY_PROJECT",
        help="Your folder, its config file or its app.py. Default: as for `cortex serve` here.",
    ),
]
Extra = Annotated[
    str,
    Option(
        "--variables",
        envvar="DEPLOY_VARIABLES",
        help="With commas: those that only your code reads.",
    ),
]
Group = Annotated[
    str, Option("--resource-group", envvar="AZURE_RESOURCE_GROUP", help="The template's.")
]
Subscription = Annotated[
    str | None, Option(envvar="AZURE_SUBSCRIPTION_ID", help="Default: the one that az uses.")
]


def _report(mistakes: list[str], warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", flush=True)
    if mistakes:
        raise ConfigError("\n".join(mistakes))


def _checked(source: Path | None, extra: str) -> "Project":
    from cortex.cli.deploy.check import examine
    from cortex.cli.deploy.project import Project

    project = Project(source, extra)
    _report(*examine(project))
    return project


def _check_subscription(name: str | None, location: str, register: bool) -> None:
    from cortex.cli.deploy.resources import AzureCli
    from cortex.cli.deploy.subscription import DeployTarget, Subscription

    subscription = Subscription(AzureCli(name), DeployTarget.named_by(location, os.environ))
    if register:
        for line in subscription.register_providers():
            print(line, flush=True)
    subscription.examine()
    _report(subscription.mistakes, subscription.warnings)


@deploy.command()
def check(
    source: Source = None,
    extra: Extra = "",
    subscription: Subscription = None,
    location: Annotated[
        str | None,
        Option(envvar="AZURE_LOCATION", help="With a region, the subscription is checked too."),
    ] = None,
    register: Annotated[
        bool, Option("--register", help="Register the resource providers that are missing.")
    ] = False,
) -> None:
    """Say what cannot work on Azure, and which variables will go into Key Vault.

    It imports your agents, handlers and pathways with their requirements. It refuses a store in the
    config, paths outside the project, stdio servers that are not Python or a shell, what needs this
    machine, unset variables, and secrets written in files.

    With a region it also asks Azure about resource providers, the region, your roles, quotas and
    the leftovers of an earlier deployment. It does not read Azure Policy, or conditions on your
    roles. Only `--register` changes anything there.
    """
    if register and not location:
        raise ConfigError("Name the region, by --location or `azd env set AZURE_LOCATION NAME`.")
    project = _checked(source, extra)
    if location:
        _check_subscription(subscription, location, register)
    else:
        print("The subscription was not checked. For that, give --location.")
    print(f"{project.folder} can be deployed. Files: {len(project.files)}.")
    print(f"For Key Vault: {', '.join(project.variables.carried) or 'only its own two keys'}.")


@deploy.command()
def package(
    source: Source = None,
    extra: Extra = "",
    out: Annotated[Path, Option(help="The folder to make, or replace.")] = Path("dist/azure"),
) -> None:
    """Build what Azure runs: Cortex, your project, their libraries and the embedding model.

    It leaves out what `.funcignore` or a `.gitignore` lists, backups, exports, `*.key`, `*.pem`,
    `.env` files, `local.settings.json`, virtual environments, caches and Cortex's data folder.
    """
    from cortex.cli.deploy.package import build
    from cortex.cli.deploy.project import Project

    size = build(Project(source, extra), out)
    print(f"{out}: {size / 1e6:.0f} MB")


@deploy.command()
def secrets(
    group: Group, subscription: Subscription = None, source: Source = None, extra: Extra = ""
) -> None:
    """Make the two keys if Key Vault lacks them, and put your project's variables there.

    SHOP_TOKEN becomes the secret `shop-token`, and your shell's value replaces the vault's. To
    withdraw one, delete the app's setting and then the secret. `cortex-api-key` and
    `cortex-encryption-key` are never written again, and your local keys are not used.
    """
    from cortex.cli.deploy.resources import ResourceGroup
    from cortex.cli.deploy.vault import fill_vault

    carried = _checked(source, extra).variables.carried
    for line in fill_vault(ResourceGroup(group, subscription), carried):
        print(line, flush=True)


@deploy.command()
def image(
    group: Group,
    subscription: Subscription = None,
    force: Annotated[
        bool, Option("--force", help="Even if it is unchanged, as for Debian's updates.")
    ] = False,
) -> None:
    """Build the workspace image if it has changed: in the registry, or else with Docker.

    If neither can build it, the app still works, except for what needs a workspace.
    """
    from cortex.cli.deploy.image import build_image
    from cortex.cli.deploy.resources import ResourceGroup

    for line in build_image(ResourceGroup(group, subscription), force):
        print(line, flush=True)
