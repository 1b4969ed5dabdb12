"""Keys, budgets and usage."""

from typing import Annotated

from fastapi import Query
from starlette.responses import Response

from functions.api.http.parameters import OPERATORS_ONLY, TenantName
from functions.api.http.policy import Policy
from functions.api.http.responses import JsonResponse, list_of
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import (
    BudgetList,
    BudgetView,
    KeyList,
    KeyView,
    NewKeyView,
    UsageReport,
)
from shared.accounts.shapes import KeyChanges, NewBudget, NewKey

# A body's `user` is the one whom the key or the budget is for.
router = GuardedRouter("Accounts", Policy(body_names_user=False))


@router.post("/v1/keys", status_code=201, response_model=NewKeyView, dependencies=[OPERATORS_ONLY])
async def create_key(call: CurrentCall, body: NewKey) -> Response:
    """Create a key. Only this reply shows it.

    A new key starts with its maker's limits, and a wider one is a 403. If the maker has a budget or
    a rate, the keys that it makes share them.
    """
    key = await call.services.accounts.keys.create(call.principal, dict(body))
    return JsonResponse(key, 201, {"cache-control": "no-store"})


@router.get("/v1/keys", response_model=KeyList)
async def list_keys(call: CurrentCall, tenant: TenantName = None) -> Response:
    """List keys, without their secrets."""
    return list_of(await call.services.accounts.keys.all(call.principal, tenant))


@router.get("/v1/keys/{id}", response_model=KeyView)
async def get_key(call: CurrentCall, id: str) -> Response:
    """One key, without its secret."""
    return JsonResponse(await call.services.accounts.keys.get(call.principal, id))


@router.patch("/v1/keys/{id}", response_model=KeyView, dependencies=[OPERATORS_ONLY])
async def edit_key(call: CurrentCall, id: str, body: KeyChanges) -> Response:
    """Change a key. A null removes a limit."""
    return JsonResponse(await call.services.accounts.keys.edit(call.principal, id, dict(body)))


@router.delete("/v1/keys/{id}", response_model=KeyView)
async def revoke_key(call: CurrentCall, id: str) -> Response:
    """Revoke a key. Its open streams end with an error."""
    return JsonResponse(await call.services.accounts.keys.revoke(call.principal, id))


@router.put("/v1/budgets", response_model=BudgetView, dependencies=[OPERATORS_ONLY])
async def set_budget(call: CurrentCall, body: NewBudget) -> Response:
    """Replace a tenant's or a user's budget. With no amount, it removes the budget.

    Only an operator of the tenant `default` may set a tenant's budget.
    """
    return JsonResponse(await call.services.accounts.budgets.set(call.principal, dict(body)))


@router.get("/v1/budgets", response_model=BudgetList)
async def list_budgets(call: CurrentCall, tenant: TenantName = None) -> Response:
    """List budgets, with what has been spent. An operator of `default` gets every tenant's."""
    return list_of(await call.services.accounts.budget_report(call.principal, tenant))


@router.get("/v1/usage", response_model=UsageReport)
async def get_usage(
    call: CurrentCall,
    tenant: TenantName = None,
    key: str | None = None,
    model: str | None = None,
    entity: str | None = None,
    without: str | None = None,
    first_day: Annotated[str | None, Query(alias="from")] = None,
    last_day: Annotated[str | None, Query(alias="to")] = None,
    group_by: str | None = None,
) -> Response:
    """Add up model calls, their tokens and their cost in US dollars.

    `group_by` takes any of `tenant`, `day`, `key`, `user`, `model` and `entity`, with commas
    between them. By default it has all but `entity`. `from` and `to` are UTC days, and both are
    included. `user` narrows it to one user. `without` takes any of `key`, `user` and `entity`,
    and leaves the usage that has none. A key that is not an operator's sees only its own use.
    """
    filters = {
        "tenant": tenant,
        "key": key,
        "model": model,
        "entity": entity,
        "without": without,
        "from": first_day,
        "to": last_day,
        "group_by": group_by,
    }
    given = {name: value for name, value in filters.items() if value is not None}
    return JsonResponse(await call.services.accounts.usage_report(call.principal, given))
