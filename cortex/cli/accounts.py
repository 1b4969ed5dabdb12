"""`cortex keys`, `budgets` and `usage`. They open the store, so no server need be running."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import show
from cortex.cli.options import AsJson, ConfigFile
from shared.config import Config, load_config
from shared.core.errors import InvalidRequest
from shared.core.principal import OPERATOR
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from shared.accounts.accounts import Accounts

keys = CommandGroup("Create, list, edit and revoke API keys.")
budgets = CommandGroup("Set and list what tenants and users may spend.")

KeyId = Annotated[str, Argument(help="The key's id, which starts with key_.")]
Tenant = Annotated[str | None, Option(help="Default: default.")]
AnyTenant = Annotated[str | None, Option(help="Default: every tenant.")]
Name = Annotated[str | None, Option(help="What the key is for.")]
Role = Annotated[str | None, Option(help="operator, approver, service (the default) or user.")]
User = Annotated[str | None, Option(help="The user that it is for.")]
Models = Annotated[str | None, Option(help="Comma-separated names; * is a wildcard.")]
Tools = Annotated[str | None, Option(help="What the agents that it creates may use.")]
Expires = Annotated[str | None, Option(help="A date or time, such as 2030-01-31.")]
Rate = Annotated[str | None, Option(help="Requests a minute.")]
KeyGuardrails = Annotated[str | None, Option(help="As YAML, such as '{pii: mask}'.")]
Dollars = Annotated[str | None, Option(help="A budget in US dollars.")]
KEY_COLUMNS = (
    "id",
    "tenant",
    "name",
    "role",
    "user",
    "models",
    "tools",
    "requests_per_minute",
    "budget",
    "expires_at",
    "revoked_at",
)


@keys.command()
async def create(
    replaces: Annotated[
        str | None, Option(help="A key's id. The new one takes over its settings and its data.")
    ] = None,
    tenant: Tenant = None,
    name: Name = None,
    role: Role = None,
    user: User = None,
    models: Models = None,
    tools: Tools = None,
    expires: Expires = None,
    rate: Rate = None,
    guardrails: KeyGuardrails = None,
    daily: Dollars = None,
    monthly: Dollars = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Create a key. It is shown only this once."""
    fields = _fields(
        replaces=replaces,
        tenant=tenant,
        name=name,
        role=role,
        user=user,
        models=models,
        tools=tools,
        expires_at=expires,
        requests_per_minute=rate,
        guardrails=guardrails,
    )
    async with _accounts(config) as accounts:
        if amounts := _fields(daily=daily, monthly=monthly):
            fields["budget"] = await _budget_of(accounts, replaces) | amounts
        key = await accounts.keys.create(OPERATOR, fields)
    if as_json:
        print(json.dumps(key))
    else:
        print(f"{key['key']}\nIts id is {key['id']}. Copy the key now: only its hash is kept.")
        _mention_free_model(accounts.config, daily, monthly)


@keys.command("list")
async def list_keys(
    tenant: AnyTenant = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List keys, without their secrets."""
    async with _accounts(config) as accounts:
        show(await accounts.keys.all(OPERATOR, tenant), as_json, KEY_COLUMNS, tenant)


@keys.command()
async def edit(
    key_id: KeyId,
    name: Name = None,
    role: Role = None,
    user: User = None,
    models: Models = None,
    tools: Tools = None,
    expires: Expires = None,
    rate: Rate = None,
    guardrails: KeyGuardrails = None,
    daily: Dollars = None,
    monthly: Dollars = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Change a key. The value `none` removes a limit. A running server follows within 30 s."""
    fields = _fields(
        name=name,
        role=role,
        user=user,
        models=models,
        tools=tools,
        expires_at=expires,
        requests_per_minute=rate,
        guardrails=guardrails,
    )
    async with _accounts(config) as accounts:
        if amounts := _fields(daily=daily, monthly=monthly):
            fields["budget"] = await _budget_of(accounts, key_id) | amounts
        show([await accounts.keys.edit(OPERATOR, key_id, fields)], as_json, KEY_COLUMNS)
    if not as_json:
        _mention_free_model(accounts.config, daily, monthly)


@keys.command()
async def revoke(key_id: KeyId, config: ConfigFile = None) -> None:
    """Revoke a key. A running server follows within 30 s."""
    async with _accounts(config) as accounts:
        await accounts.keys.revoke(OPERATOR, key_id)
    print(f"{key_id} is revoked.")


@budgets.command("set")
async def set_budget(
    tenant: Tenant = None,
    user: User = None,
    daily: Dollars = None,
    monthly: Dollars = None,
    config: ConfigFile = None,
) -> None:
    """Replace a tenant's or a user's budget. Without an amount, remove it."""
    fields = _fields(tenant=tenant, user=user, daily=daily, monthly=monthly)
    async with _accounts(config) as accounts:
        show([await accounts.budgets.set(OPERATOR, fields)], False)
        _mention_free_model(accounts.config, daily, monthly)


@budgets.command("list")
async def list_budgets(
    tenant: AnyTenant = None, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List budgets, with what has been spent."""
    async with _accounts(config) as accounts:
        show(await accounts.budget_report(OPERATOR, tenant), as_json, tenant=tenant)


async def usage(
    by: Annotated[
        str, Option(help="Any of tenant, key, user, model, entity, day.")
    ] = "tenant,model",
    tenant: AnyTenant = None,
    key: Annotated[str | None, Option(help="Only this key's, by id.")] = None,
    user: Annotated[str | None, Option(help="Only this user's.")] = None,
    model: Annotated[str | None, Option(help="Only this model's.")] = None,
    first: Annotated[str | None, Option("--from", help="The first day, in UTC.")] = None,
    last: Annotated[str | None, Option("--to", help="The last day.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show tokens, and their cost in US dollars."""
    filters = {
        "tenant": tenant,
        "key": key,
        "user": user,
        "model": model,
        "from": first,
        "to": last,
    }
    query = {name: value for name, value in filters.items() if value is not None}
    async with _accounts(config) as accounts:
        report = await accounts.usage_report(OPERATOR, query | {"group_by": by})
    show(report["data"], as_json, tenant=tenant)


def _mention_free_model(config: Config, daily: str | None, monthly: str | None) -> None:
    from shared.accounts.prices import is_free

    sets_a_budget = {daily, monthly} - {None, "none"}
    if sets_a_budget and is_free(config, config.default_model):
        print(
            f"The default model here, {config.default_model}, counts as free, so its calls use "
            "none of this budget. To count them, give it a price under `prices` in the config."
        )


async def _budget_of(accounts: "Accounts", key_id: str | None) -> Json:
    key = await accounts.keys.get(OPERATOR, key_id) if key_id else {}
    return key.get("budget") or {}


@asynccontextmanager
async def _accounts(file: Path | None) -> AsyncIterator["Accounts"]:
    from shared.accounts.accounts import Accounts
    from shared.storage.store import open_store

    config = load_config(file)
    store = open_store(config)
    try:
        yield Accounts(config, store.documents)
    finally:
        await store.close()


def _fields(**given: str | None) -> Json:
    readers: dict[str, Callable[[str], Any]] = {
        "daily": float,
        "monthly": float,
        "requests_per_minute": int,
        "guardrails": _yaml,
    }
    readers["models"] = readers["tools"] = lambda names: [name.strip() for name in names.split(",")]
    fields = {}
    for name, text in given.items():
        try:
            if text is not None:
                fields[name] = None if text == "none" else readers.get(name, str)(text)
        except ValueError:
            raise InvalidRequest(f"{name}: should be a number, or none") from None
    return fields


def _yaml(text: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError:
        raise InvalidRequest("guardrails: should be YAML, such as '{pii: mask}', or none") from None
