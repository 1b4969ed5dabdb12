"""What a tenant, a key or a user may spend in a day or a month."""

from hashlib import sha256
from typing import Literal, NamedTuple

from shared.accounts.grants import check_budget_within
from shared.accounts.shapes import NEW_BUDGET, TENANT
from shared.accounts.tenants import note_tenant
from shared.core.cached import Cached
from shared.core.errors import Forbidden
from shared.core.principal import Principal
from shared.core.validation import validate
from shared.llm.conversation import Json
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format

FORMAT = Format("budget")
FRESH_SECONDS = 15
"""Limit: Seconds after which another instance reads a changed budget again."""
USABLE_SECONDS = 60
# While the store is down, one who had no budget is taken to have none for this long.
UNBUDGETED_SECONDS = 3600
"""Limit: Seconds for which a caller who was found to have no budget may go on while the store is
down. Their calls then get 503.
"""
PERIODS = ("daily", "monthly")


class BudgetSubject(NamedTuple):
    tenant: str
    kind: Literal["tenant", "key", "user"]
    name: str = ""

    @property
    def id(self) -> str:
        return f"{self.kind}-{sha256(self.name.encode()).hexdigest()[:32]}"


def subjects_of(caller: Principal) -> list[BudgetSubject]:
    """A key shares one budget with those that it replaced, and spends its makers' too."""
    subjects = [BudgetSubject(caller.tenant, "tenant")]
    if caller.key:
        subjects.append(BudgetSubject(caller.tenant, "key", caller.first_key or caller.key))
    subjects += [BudgetSubject(tenant, "key", key) for tenant, key in caller.makers]
    if caller.user:
        subjects.append(BudgetSubject(caller.tenant, "user", caller.user))
    return subjects


def _stalest(limits: Json | None) -> float:
    return USABLE_SECONDS if limits else UNBUDGETED_SECONDS


class Budgets:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self.cached = Cached[BudgetSubject, Json | None](self.stored, FRESH_SECONDS, USABLE_SECONDS)

    async def of(self, caller: Principal) -> dict[BudgetSubject, Json]:
        """The limits that it is under. Raises `Unavailable` if they cannot be known."""
        found = {}
        for subject in subjects_of(caller):
            if limits := await self.cached.get_recent(subject, _stalest):
                found[subject] = limits
        return found

    async def set(self, operator: Principal, fields: Json) -> Json:
        """Without an amount, the budget is removed."""
        operator.managing(None)
        tenant = operator.managing(validate(NEW_BUDGET, fields).get("tenant"))
        user = fields.get("user")
        if not (user or operator.is_root):
            raise Forbidden("Only an operator of the default tenant may set a tenant's budget.")
        if operator.key:
            own = BudgetSubject(operator.tenant, "key", operator.first_key or operator.key)
            check_budget_within(fields, await self.stored(own))
        subject = BudgetSubject(tenant, "user", user) if user else BudgetSubject(tenant, "tenant")
        if tenant != operator.tenant:
            await note_tenant(self._documents, tenant)
        await self.store(subject, fields)
        return {"tenant": tenant, "user": user} | {period: fields.get(period) for period in PERIODS}

    async def all(
        self, operator: Principal, tenant: str | None
    ) -> list[tuple[BudgetSubject, Json]]:
        tenant = operator.managing(validate(TENANT, tenant, ("tenant",)))
        rows = self._of_tenant(tenant).values()
        return [
            (BudgetSubject(tenant, row["kind"], row["name"]), row["limits"]) async for row in rows
        ]

    async def store(self, subject: BudgetSubject, amounts: Json) -> None:
        limits: Json | None = {period: amounts.get(period) for period in PERIODS}
        if all(amounts.get(period) is None for period in PERIODS):
            await self._of_tenant(subject.tenant).delete(subject.id)
            limits = None
        else:
            budget = {"kind": subject.kind, "name": subject.name, "limits": limits}
            await self._of_tenant(subject.tenant).put(subject.id, budget)
        self.cached.put(subject, limits)

    async def stored(self, subject: BudgetSubject) -> Json | None:
        budget = await self._of_tenant(subject.tenant).get(subject.id)
        return budget["limits"] if budget else None

    def _of_tenant(self, tenant: str) -> Collection[Json]:
        return Collection(self._documents, f"{tenant}/budgets", FORMAT, Json)
