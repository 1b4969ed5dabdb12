"""What an operator may say about keys and budgets, through the API or the command line."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from shared.core.principal import MAX_USER_LENGTH, TENANT_PATTERN, Role, not_a_key
from shared.core.validation import CLOSED

Tenant = Annotated[str, Field(pattern=TENANT_PATTERN)]
User = Annotated[str, Field(min_length=1, max_length=MAX_USER_LENGTH), AfterValidator(not_a_key)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Patterns = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=200)]


@with_config(CLOSED)
class Budget(TypedDict, total=False):
    daily: Dollars | None
    """US dollars for each day, in UTC."""
    monthly: Dollars | None
    """US dollars for each month, in UTC."""


@with_config(CLOSED)
class KeyChanges(TypedDict, total=False):
    name: Annotated[str, Field(max_length=200)] | None
    """A label."""
    role: Role
    """`service`, the default, may act for any user of its tenant. `user` acts only as its `user`.
    `approver` only reads runs and answers approvals. `operator` also manages its tenant's keys and
    its users' budgets.
    """
    user: User | None
    """The user whom a key with the role `user` acts as."""
    models: Patterns | None
    """What it may call, with `*` as a wildcard. Besides models' names, `cortex-agent` allows every
    agent, `cortex-agent/ID` one agent, `pathway/NAME` a pathway, `knowledge/NAME` a knowledge base,
    and `memory` the routes of memory. The key then sees only the runs, threads and workspaces of
    what it may call.
    """
    tools: Patterns | None
    """Patterns of the tools that the agents it saves may use. `workspace-network` lets their
    workspaces have a network. Without it, all are allowed.
    """
    expires_at: str | Annotated[float, Field(allow_inf_nan=False)] | None
    """Unix seconds, or an ISO date or time, which is in UTC unless it says otherwise."""
    requests_per_minute: Annotated[int, Field(ge=1)] | None
    """Counts `POST` requests, conversions, the file handler, users' exports and erasures, and its
    schedules' runs, in each clock minute, over all instances. A further request gets 429 with
    `Retry-After`, unless it only cancels or denies something.
    """
    budget: Budget | None
    guardrails: dict[str, Any] | None


@with_config(CLOSED)
class NewKey(KeyChanges, total=False):
    replaces: str | None
    """A key's id, even a revoked one's. The new key starts from its settings, reaches what it
    stored and shares its budget. The old key works until it is revoked or expires, and its
    schedules then go on under the new one.
    """
    tenant: Tenant | None
    """Only an operator of the tenant `default` may name another tenant."""


@with_config(CLOSED)
class NewBudget(Budget, total=False):
    tenant: Tenant | None
    user: User | None
    """Without it, the budget is the whole tenant's."""


KEY_CHANGES = TypeAdapter(KeyChanges)
NEW_KEY = TypeAdapter(NewKey)
NEW_BUDGET = TypeAdapter(NewBudget)
TENANT: TypeAdapter[str | None] = TypeAdapter(Tenant | None)
