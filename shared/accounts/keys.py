"""Stored keys. Only a hash is kept: the key itself is shown once."""

import re
import time
from collections import defaultdict
from collections.abc import Container
from datetime import UTC, datetime
from hashlib import sha256
from hmac import compare_digest
from secrets import token_hex

import orjson

from shared.accounts.budgets import Budgets, BudgetSubject
from shared.accounts.grants import LIMITS, check_within
from shared.accounts.rates import RateLimits
from shared.accounts.shapes import KEY_CHANGES, NEW_KEY, TENANT
from shared.config.diagnosis import read_section
from shared.config.guardrails import CallerGuardrails
from shared.core.cached import Cached
from shared.core.errors import Conflict, InvalidRequest, NotFound, Unauthorized
from shared.core.principal import DEFAULT_TENANT, KEY_ID, SYSTEM_TENANT, Principal
from shared.core.validation import validate
from shared.llm.conversation import Json
from shared.storage.collection import Collection, Edit
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.users.fence import Fence

LINEAGE: Json = {
    "first_key": None,
    "replaces": None,
    "replaced_by": None,
    "sees_unowned": False,
    "makers": [],  # The tenant and id of each key whose budget and rate it shares.
}
# A user's key never saw what has no owner, and must not come to by a change of its role.
FORMAT = Format("key", [lambda key: key | LINEAGE | {"sees_unowned": key["role"] != "user"}])
KEY = re.compile(r"cx-([0-9a-f]{16})-[0-9a-f]{48}")
CACHE_SECONDS = 30
"""Limit: Seconds until other instances follow the edit or the revocation of a key. The instance
that took it follows at once.
"""
NO_SUCH_KEY = "There is no such key. Name it by its id, which starts with key_."
HIDDEN = ("hash", "first_key", "sees_unowned", "makers")
DEFAULTS: Json = {
    "name": None,
    "role": "service",
    "user": None,
    "models": None,
    "tools": None,
    "expires_at": None,
    "requests_per_minute": None,
    "guardrails": None,
    "revoked_at": None,
}


def key_records(documents: Documents) -> Collection[Json]:
    return Collection(documents, f"{SYSTEM_TENANT}/keys", FORMAT, Json)


class Keys:
    def __init__(self, documents: Documents, budgets: Budgets, functions: Container[str]) -> None:
        self._functions = functions  # Those that a key's guardrails may name.
        self._keys = key_records(documents)
        self._budgets = budgets
        self._fence = Fence(documents)
        self._rates = RateLimits(documents)
        self._cached = Cached[str, Json | None](self._keys.get, CACHE_SECONDS / 2, CACHE_SECONDS)

    async def authenticate(self, given: str, counts: bool) -> Principal:
        """`counts` says whether the request counts against the key's rate."""
        parsed = KEY.fullmatch(given)
        key = await self._cached.get_anyway(f"key_{parsed[1]}") if parsed else None
        if not (key and compare_digest(key["hash"], _hash(given))):
            raise Unauthorized("The key is not valid.")
        return await self.principal(key["id"], counts)

    async def principal(self, key_id: str, counts: bool) -> Principal:
        key = await self._cached.get_anyway(key_id)
        if key and key["user"] and await self._fence.was_erased(key["tenant"], key["user"]):
            key = await self._keys.get(key_id)  # The cached one would work for a while longer.
        if not key or key["revoked_at"]:
            raise Unauthorized("The key has been revoked.")
        if _has_expired(key):
            raise Unauthorized("The key has expired.")
        if counts:
            await self._count_request(key)
        return Principal(
            key["tenant"],
            key["role"],
            key["user"],
            key["id"],
            _patterns(key.get("models")),
            _patterns(key.get("tools")),
            first_key=key["first_key"],
            sees_unowned=key["sees_unowned"],
            makers=tuple((tenant, maker) for tenant, maker in key["makers"]),
            guardrails=(orjson.dumps(key["guardrails"]).decode(),) if key.get("guardrails") else (),
        )

    async def successor(self, key_id: str) -> Principal:
        """For standing work, which goes on under a key's replacement once that key has ended."""
        key = await self._cached.get_anyway(key_id)
        while key and key["replaced_by"] and (key["revoked_at"] or _has_expired(key)):
            key_id = key["replaced_by"]
            key = await self._cached.get_anyway(key_id)
        return await self.principal(key_id, counts=True)

    async def create(self, operator: Principal, fields: Json) -> Json:
        """What `fields` leave out comes from the key that it replaces, or else from its maker."""
        operator.managing(None)
        validate(NEW_KEY, fields)
        fields = self._with_read_guardrails(operator, fields)
        own = await self._limits_of(operator)
        if fields.get("replaces"):
            start = await self._as_replacement(operator, fields)
        else:
            start = DEFAULTS | LINEAGE | own | {"tenant": operator.managing(fields.get("tenant"))}
        digits = token_hex(8)
        secret = f"cx-{digits}-{token_hex(24)}"
        new = {"id": f"key_{digits}", "created_at": time.time(), "hash": _hash(secret)}
        key = _changed(start | new, fields)
        budget = key.pop("budget")
        budget = fields.get("budget", budget)
        check_within(key | {"budget": budget}, own)
        if key["replaces"] and _has_expired(key):
            raise InvalidRequest("expires_at: has passed, so give a new one", field="expires_at")
        key["makers"] = await self._makers(key, operator)
        # First, so that the key never works without it.
        await self._budgets.store(_account(key), budget or {})
        await self._keys.create(key["id"], key)
        if key["replaces"]:
            await self._change(
                operator, key["replaces"], lambda old: old | {"replaced_by": new["id"]}
            )
        return await self._view(key) | {"key": secret}

    async def exist(self) -> bool:
        return not await self._keys.is_empty()

    async def all(self, operator: Principal, tenant: str | None) -> list[Json]:
        own = operator.managing(validate(TENANT, tenant, ("tenant",)))
        sees_all = operator.is_root and not tenant
        keys = [key async for key in self._keys.values()]
        keys.sort(key=lambda key: key["created_at"])
        return [await self._view(key) for key in keys if sees_all or key["tenant"] == own]

    async def tenants(self) -> list[str]:
        return sorted({DEFAULT_TENANT} | {key["tenant"] async for key in self._keys.values()})

    async def by_budget(self) -> defaultdict[BudgetSubject, list[str]]:
        """The ids of the keys that spend each key's budget: its replacements, and keys it made."""
        spenders = defaultdict(list)
        async for key in self._keys.values():
            makers = [BudgetSubject(tenant, "key", maker) for tenant, maker in key["makers"]]
            for subject in (_account(key), *makers):
                spenders[subject].append(key["id"])
        return spenders

    async def get(self, operator: Principal, key_id: str) -> Json:
        return await self._view(await self._own(operator, key_id))

    async def edit(self, operator: Principal, key_id: str, fields: Json) -> Json:
        operator.managing(None)
        validate(KEY_CHANGES, fields)
        return await self._update(operator, key_id, self._with_read_guardrails(operator, fields))

    async def revoke(self, operator: Principal, key_id: str) -> Json:
        """The record stays, so that its usage still has a name."""
        return await self._update(operator, key_id, {"revoked_at": time.time()})

    def _with_read_guardrails(self, operator: Principal, fields: Json) -> Json:
        if not fields.get("guardrails"):
            return fields
        guardrails = read_section(CallerGuardrails, fields["guardrails"], ("guardrails",))
        guardrails.check_from_api(operator, self._functions)
        return fields | {"guardrails": guardrails.model_dump(mode="json", exclude_defaults=True)}

    async def _update(self, operator: Principal, key_id: str, fields: Json) -> Json:
        async def edit(key: Json) -> Json | None:
            if key["revoked_at"]:
                if "revoked_at" in fields:
                    return None
                raise Conflict("The key has been revoked.")
            key = _changed(key, fields)
            if fields.keys() - {"name", "revoked_at"}:
                budget = fields.get("budget", await self._budgets.stored(_account(key)))
                check_within(key | {"budget": budget}, await self._limits_of(operator))
            if fields.keys() & {"budget", "requests_per_minute"}:
                key["makers"] = await self._makers(key, operator)
            return key

        key = await self._change(operator, key_id, edit)
        if "budget" in fields:
            await self._budgets.store(_account(key), fields["budget"] or {})
        return await self._view(key)

    async def _change(self, operator: Principal, key_id: str, edit: Edit[Json]) -> Json:
        _check_id(operator, key_id)
        stored = await self._keys.change(key_id, lambda key: edit(_managed(operator, key)))
        key = _managed(operator, stored.value if stored else None)
        self._cached.put(key_id, key)
        return key

    async def _as_replacement(self, operator: Principal, fields: Json) -> Json:
        old = await self._own(operator, fields["replaces"])
        if fields.get("tenant") not in (None, old["tenant"]):
            raise InvalidRequest("tenant: is not that of the key that it replaces", field="tenant")
        return old | {
            "budget": await self._budgets.stored(_account(old)),
            "first_key": _account(old).name,
            "replaces": old["id"],
            "replaced_by": None,
            "revoked_at": None,
        }

    async def _limits_of(self, operator: Principal) -> Json:
        """As they are stored now. The config's keys have none."""
        own = await self.get(operator, operator.key) if operator.key else {}
        return {name: own.get(name) for name in LIMITS}

    async def _makers(self, key: Json, operator: Principal) -> list[list[str]]:
        """A maker's budget and rate are shared, or it could multiply them by making keys."""
        makers = {*map(tuple, key["makers"]), *operator.makers}
        own = await self._limits_of(operator)
        if own["budget"] or own["requests_per_minute"]:
            makers.add((operator.tenant, operator.first_key or operator.key))
        makers.discard((key["tenant"], _account(key).name))
        return sorted(map(list, makers))

    async def _count_request(self, key: Json) -> None:
        makers = [await self._cached.get_anyway(maker) for _, maker in key["makers"]]
        for counted in (key, *makers):
            if counted and (rate := counted["requests_per_minute"]):
                await self._rates.take(counted["tenant"], _account(counted).name, rate)

    async def _own(self, operator: Principal, key_id: str) -> Json:
        _check_id(operator, key_id)
        return _managed(operator, await self._keys.get(key_id))

    async def _view(self, key: Json) -> Json:
        budget = await self._budgets.stored(_account(key))
        shown = {name: value for name, value in key.items() if name not in HIDDEN}
        return shown | {"budget": budget, "guardrails": key.get("guardrails")}


def _check_id(operator: Principal, key_id: str) -> None:
    operator.managing(None)
    if not KEY_ID.fullmatch(key_id):
        raise NotFound(NO_SUCH_KEY)


def _managed(operator: Principal, key: Json | None) -> Json:
    """Another tenant's key is as good as missing."""
    if not (key and (operator.is_root or key["tenant"] == operator.tenant)):
        raise NotFound(NO_SUCH_KEY)
    return key


def _patterns(stored: list[str] | None) -> tuple[str, ...] | None:
    return None if stored is None else tuple(stored)


def _account(key: Json) -> BudgetSubject:
    """One for a key and all its replacements, so that replacing it resets nothing."""
    return BudgetSubject(key["tenant"], "key", key["first_key"] or key["id"])


def _has_expired(key: Json) -> bool:
    return key["expires_at"] is not None and key["expires_at"] <= time.time()


def _hash(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()  # It is random, so it needs no salt or stretching.


def _changed(key: Json, fields: Json) -> Json:
    key = key | {name: value for name, value in fields.items() if name in DEFAULTS}
    expiry = key["expires_at"]
    if isinstance(expiry, str):
        try:
            moment = datetime.fromisoformat(expiry)
            key["expires_at"] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            message = "expires_at: should be Unix seconds, or a date such as 2030-01-31"
            raise InvalidRequest(message, field="expires_at") from None
    if fields.get("user") and "role" not in fields:
        key["role"] = "user"
    if (key["role"] == "user") != bool(key["user"]):
        raise InvalidRequest(
            "user: is for keys whose role is 'user', and they need it", field="user"
        )
    return key
