"""Parameters and dependencies that several routers share."""

from typing import Annotated, Literal

from fastapi import Depends, Query

from functions.api.http.routing import CurrentCall
from shared.accounts.shapes import Tenant
from shared.core.errors import InvalidRequest, NotFound

USUAL_PAGE = 20
MAX_PAGE = 100
"""Limit: Items that `limit` can ask for, on most lists. More are refused."""
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Order = Literal["asc", "desc"]
TenantName = Annotated[Tenant | None, Query(description="Another tenant than the key's own.")]


async def _check_operator(call: CurrentCall) -> None:
    call.principal.managing(None)


async def _check_not_token(call: CurrentCall) -> None:
    call.principal.check_not_token()


async def _check_console(call: CurrentCall) -> None:
    if not call.services.config.ui.enabled:
        raise NotFound("The console is switched off (ui.enabled).", code="no_route")


OPERATORS_ONLY = Depends(_check_operator)
NO_TOKENS = Depends(_check_not_token)
NEEDS_CONSOLE = Depends(_check_console)


def number_in(text: str, field: str, lowest: int, highest: int) -> int:
    """For a number that FastAPI cannot check: in a streamed form, or with a bound that varies."""
    is_number = text.isascii() and text.isdigit() and len(text) < 12
    if not (is_number and lowest <= int(text) <= highest):
        raise InvalidRequest(f"{field}: should be a number from {lowest} to {highest}", field=field)
    return int(text)
