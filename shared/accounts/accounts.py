"""Keys, budgets and usage together, and the reports on them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import date

from shared.accounts.budgets import PERIODS, Budgets
from shared.accounts.cookies import Cookies
from shared.accounts.guesses import Guesses
from shared.accounts.keys import Keys
from shared.accounts.ledger import MEDIA_COUNTS, TOKEN_COUNTS, Ledger, Row, usage_rows
from shared.accounts.prices import Prices
from shared.accounts.shapes import TENANT
from shared.accounts.supabase import Supabase
from shared.accounts.tenants import noted_tenants
from shared.accounts.tokens import Tokens
from shared.config import Config
from shared.core.errors import InvalidRequest
from shared.core.principal import Principal
from shared.core.validation import read_names, validate
from shared.llm.conversation import Json
from shared.storage.documents import Documents
from shared.storage.sealing import Sealer

COUNTS = ("requests", *TOKEN_COUNTS, "unpriced_requests")
USUAL_GROUPS = "tenant,day,key,user,model"
FILTERS = ("key", "user", "model", "entity")
UNRECORDED = ""  # The agent of a row that version 0.1.0 stored.


class Accounts:
    def __init__(self, config: Config, documents: Documents, default_entity: str = "") -> None:
        self.issuers = None
        if config.oidc:
            from shared.accounts.issuers import Issuers

            self.issuers = Issuers(config.oidc, default_entity)
        auth = config.supabase_auth
        entity = config.thread_chat.entity or default_entity
        self.supabase = Supabase(auth, entity) if auth.url else None
        self.budgets = Budgets(documents)
        self.keys = Keys(documents, self.budgets, config.guardrail_functions)
        self.tokens = Tokens(documents, self.keys, config.api_keys)
        self.cookies = Cookies(Sealer(config), documents)
        self.guesses = Guesses()
        self.prices = Prices(config)
        self.ledger = Ledger(documents, self.budgets, self.prices)
        self.config = config
        self._documents = documents

    async def budget_report(self, operator: Principal, tenant: str | None) -> list[Json]:
        operator.managing(None)
        spenders = await self.keys.by_budget()
        report = []
        for each in await self._tenants(operator, tenant):
            for subject, limits in await self.budgets.all(operator, each):
                spent = await self.ledger.spent(subject)
                used_up = [p for p in PERIODS if limits[p] is not None and spent[p] >= limits[p]]
                whose = {"tenant": subject.tenant, "key": None, "user": None}
                whose[subject.kind] = subject.name or subject.tenant
                use = {"spent": spent, "used_up": used_up, "keys": spenders[subject]}
                report.append(whose | limits | use)
        return report

    async def usage_report(self, caller: Principal, query: Mapping[str, str]) -> Json:
        """An operator sees a tenant, or every tenant. Any other key sees its own use."""
        groups = read_names(query.get("group_by", USUAL_GROUPS), Row._fields, "group_by")
        lacking = read_names(query.get("without", ""), ("key", "user", "entity"), "without")
        wanted = {name: query[name] for name in FILTERS if query.get(name)}
        if model := wanted.get("model"):
            wanted["model"] = self.config.shown_name(self.config.model_key(model))
        if caller.user:
            wanted["user"] = caller.user
        if caller.role != "operator":
            wanted["key"] = str(caller.key)
        after = _day(query, "from")
        before = _day(query, "to")

        await self.ledger.flush()
        sums: defaultdict[tuple[str | None, ...], Counter[str]] = defaultdict(Counter)
        for tenant in await self._tenants(caller, query.get("tenant")):
            rows = usage_rows(self._documents, tenant)
            async for stored in rows.scan(after, before and f"{before}~"):
                row = {"entity": UNRECORDED} | stored.value
                row["model"] = self.config.shown_name(row["model"])
                if wanted.items() <= row.items() and all(row[name] is None for name in lacking):
                    names = (*COUNTS, *MEDIA_COUNTS, "cost_nanodollars")
                    counts = {name: row.get(name, 0) for name in names}
                    sums[tuple(row[name] for name in groups)].update(counts)
        ordered = sorted(sums, key=lambda values: [value or "" for value in values])
        data = [
            dict(zip(groups, values, strict=True)) | _totals(sums[values]) for values in ordered
        ]
        return {"object": "list", "data": data, "total": _totals(sum(sums.values(), Counter()))}

    async def _tenants(self, caller: Principal, tenant: str | None) -> list[str]:
        if not validate(TENANT, tenant, ("tenant",)):
            if not caller.is_root:
                return [caller.tenant]
            return sorted({*await self.keys.tenants(), *await noted_tenants(self._documents)})
        return [caller.tenant if tenant == caller.tenant else caller.managing(tenant)]


def _day(query: Mapping[str, str], name: str) -> str | None:
    try:
        return date.fromisoformat(query[name]).isoformat() if query.get(name) else None
    except ValueError:
        raise InvalidRequest(f"{name}: should be a date such as 2030-01-31", field=name) from None


def _totals(counts: Counter[str]) -> Json:
    shown = (*COUNTS, *(name for name in MEDIA_COUNTS if counts[name]))
    return {name: counts[name] for name in shown} | {"cost": counts["cost_nanodollars"] / 1e9}
