"""Options that several commands take."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from shared.accounts.shapes import TENANT
from shared.core.errors import MISSING_IN_TENANT, CortexError, searched
from shared.core.validation import validate


def _checked_tenant(name: str) -> str:
    return str(validate(TENANT, name, ("--tenant",)))


def where_it_looked(tenant: str) -> str:
    return f"{searched(tenant)} Name another with --tenant."


@contextmanager
def looking_in(tenant: str | None) -> Iterator[None]:
    """If something is not found, the error says in which tenant."""
    try:
        yield
    except CortexError as error:
        if tenant and error.code in MISSING_IN_TENANT:
            error.add_sentence(where_it_looked(tenant))
        raise


ConfigFile = Annotated[
    Path | None,
    Option("--config", help="Default: CORTEX_CONFIG_FILE, CORTEX_CONFIG or ./cortex.yaml."),
]
Tenant = Annotated[str, Option(help="Whose they are.", callback=_checked_tenant)]
UserId = Annotated[str, Option("--user", "--user-id", help="Whose sessions they are.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
