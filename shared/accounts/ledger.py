"""The cost of each call: reserved before it, counted in memory after it, and stored in batches.

On one instance, spending passes a budget by at most one call, plus whatever the calls in flight
cost beyond their reservations. Each further instance can add one call, 5% of what was left, and
what it finished in the last four seconds. A killed instance loses its calls in flight and its last
second of usage. While the store is down, usage waits in memory.
"""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from math import inf
from typing import NamedTuple

import orjson

from shared.accounts.budgets import Budgets, BudgetSubject, subjects_of
from shared.accounts.forecast import Forecast
from shared.accounts.prices import Price, Prices
from shared.accounts.reservations import Limit, Reservations
from shared.accounts.spend import Spend, today
from shared.accounts.tenants import note_tenant
from shared.core.errors import CortexError, Forbidden, LimitReached, ModelError, Unavailable
from shared.core.principal import Principal
from shared.core.telemetry.context import current_work
from shared.llm.conversation import Json, ModelRequest, Usage
from shared.llm.hosted_tools import hosted_tools
from shared.llm.media.shapes import MEDIA, MediaUsage
from shared.llm.routing.endpoint import Endpoint
from shared.llm.routing.metering import Costs, SharedLimit, current_costs
from shared.storage.collection import Collection
from shared.storage.documents import AlreadyExists, Documents
from shared.storage.formats import Format
from shared.users.fence import Fence

logger = logging.getLogger("cortex.accounts")
USAGE_FORMAT = Format("usage row")
FLUSH_SECONDS = 1
MAX_WAIT_SECONDS = 60
"""Limit: Seconds that a call waits while calls in flight hold all that is left of a budget. It then
gets 429, with the code `budget_reserved`.
"""
RETRY_SECONDS = 15
TOKEN_COUNTS = tuple(asdict(Usage()))
MEDIA_COUNTS = ("items", "seconds", "characters")


class Row(NamedTuple):
    tenant: str
    day: str
    key: str | None
    user: str | None
    model: str
    entity: str | None


class Unpriced(NamedTuple):
    """A part of a call whose price is not known."""

    field: str
    what: str
    code: str


@dataclass(slots=True)
class MeteredCall:
    """One attempt at a model call, from its reservation to its charge."""

    caller: Principal
    endpoint: Endpoint
    request: ModelRequest
    on_end: Callable[["MeteredCall"], None]
    costs: Costs | None
    price: Price | None = None
    limits: tuple[Limit, ...] = ()
    reserved: float = 0
    prompt_cost: float = 0
    is_open: bool = True
    work_began_at: float = field(default_factory=lambda: current_work().began_at)
    entity: str | None = field(default_factory=lambda: current_work().entity)
    # Once it is settled.
    usage: Usage | None = None
    tool_uses: Mapping[str, int] = field(default_factory=dict)
    is_whole: bool = False
    cost: float | None = None  # Once it is counted, if its price is known.
    is_unpriced: bool = False  # Its model, its service tier or a hosted tool has no price.

    @property
    def counts_tokens(self) -> bool:
        return bool(self.price and self.price.counts_tokens)

    def settle(self, usage: Usage, tool_uses: Mapping[str, int], is_whole: bool) -> None:
        if self.is_open:
            self.usage = usage
            self.tool_uses = tool_uses
            self.is_whole = is_whole
            self.release()

    def release(self) -> None:
        if self.is_open:
            self.is_open = False
            self.on_end(self)


def usage_rows(documents: Documents, tenant: str) -> Collection[Json]:
    """Each has the fields of a `Row`, and the counts that have been added to it."""
    return Collection(documents, f"{tenant}/usage", USAGE_FORMAT, Json)


class Ledger:
    def __init__(self, documents: Documents, budgets: Budgets, prices: Prices) -> None:
        self._documents = documents
        self._budgets = budgets
        self._prices = prices
        self._spend = Spend(documents)
        self._reservations = Reservations(documents, self._spend)
        self._forecasts: defaultdict[tuple[str, str], Forecast] = defaultdict(Forecast)
        self._calls: list[MeteredCall] = []  # Ended, and waiting for their price.
        self._rows: defaultdict[Row, Counter[str]] = defaultdict(Counter)
        self._began: dict[Row, float] = {}  # The earliest work that each of those counts.
        self._created: set[Row] = set()
        self.fence = Fence(documents)
        self._flusher: asyncio.Task[None] | None = None
        self._flushing = asyncio.Lock()

    async def admit(
        self, caller: Principal, endpoints: list[Endpoint], request: ModelRequest
    ) -> list[Endpoint]:
        is_budgeted = await self.check_budgets(caller)
        costs = current_costs.get()
        if not (is_budgeted or (costs and (costs.left or costs.shared))):
            return endpoints
        priced = []
        lacking = []
        for endpoint in endpoints:
            if unpriced := await self._unpriced(endpoint, request):
                lacking.append(unpriced)
            else:
                priced.append(endpoint)
        if not priced:
            raise _no_price(lacking[0], is_budgeted)
        return priced

    async def reserve(
        self, caller: Principal, endpoint: Endpoint, request: ModelRequest, may_wait: bool = True
    ) -> MeteredCall:
        call = MeteredCall(caller, endpoint, request, self._end, current_costs.get())
        give_up_at = time.monotonic() + MAX_WAIT_SECONDS
        while True:
            budgets = await self._budgets_of(caller)
            # The first look at a price takes a while, so no other call waits for it.
            if budgets or call.costs or request.written_in(MEDIA):
                call.price = await self._prices.of_call(endpoint, request)
            left = self._left(budgets, call.costs)
            if shared := call.costs and call.costs.shared:
                left[shared.work] = self._left_after(call, shared)
            if not (full := self._reservations.first_full(left)):
                self._hold(call, tuple(left))
                if (noted := current_work().model_calls) is not None:
                    noted.append(call)
                return call
            if not may_wait or time.monotonic() > give_up_at:
                raise _all_reserved(full)
            await self._reservations.changed(full)

    async def reserve_begun(
        self, caller: Principal, endpoint: Endpoint, request: ModelRequest
    ) -> MeteredCall:
        """For a call that the provider began by itself, and so can neither wait nor be refused."""
        price = await self._prices.of_call(endpoint, request)
        call = MeteredCall(caller, endpoint, request, self._end, current_costs.get(), price)
        subjects = subjects_of(caller)
        self._hold(call, tuple(s for s in subjects if self._budgets.cached.last(s)))
        return call

    async def check_budgets(self, caller: Principal) -> bool:
        """Whether the caller has a budget. Raises if one is used up, or cannot be read."""
        return bool(self._left(await self._budgets_of(caller), None))

    async def spent(self, subject: BudgetSubject) -> dict[str, float]:
        await self._load_spend(subject)
        return self._spend.spent(subject)

    async def flush(self) -> None:
        """Whatever cannot be stored now is kept for the next time."""
        async with self._flushing:
            await self.price_calls()
            rows = [await self._without_erased_user(row) for row in list(self._rows)]
            await self._spend.flush()
            for row in dict.fromkeys(rows):
                counts = self._rows.pop(row)
                try:
                    await self._add(row, counts)
                except BaseException:
                    self._rows[row].update(counts)
                    raise
                if row not in self._rows:
                    self._began.pop(row, None)

    async def _without_erased_user(self, row: Row) -> Row:
        """What was used before an erasure still counts, but must not bring the name back."""
        if not (
            row.user and await self.fence.is_erased_since(row.tenant, row.user, self._began[row])
        ):
            return row
        nameless = row._replace(user=None)
        self._rows[nameless].update(self._rows.pop(row))
        self._spend.drop(BudgetSubject(row.tenant, "user", row.user), row.day)
        del self._began[row]
        return nameless

    async def close(self) -> None:
        await self._reservations.close()
        async with self._flushing:  # So that no batch is cut short, and then counted twice.
            if self._flusher:
                self._flusher.cancel()
        try:
            await self.flush()
        except Unavailable as error:
            logger.error("The last usage could not be stored: %s", error)

    async def _keep_flushing(self) -> None:
        try:
            while self._calls or self._rows or not self._spend.is_saved:
                await asyncio.sleep(FLUSH_SECONDS)
                try:
                    await self.flush()
                except Unavailable as error:
                    logger.warning("Usage is waiting to be stored: %s", error)
        finally:
            self._flusher = None

    async def _budgets_of(self, caller: Principal) -> dict[BudgetSubject, Json]:
        """With the spend of each loaded."""
        try:
            budgets = await self._budgets.of(caller)
            for subject in budgets:
                await self._load_spend(subject)
        except Unavailable as error:
            raise Unavailable(f"No model is called while budgets cannot be read. {error}") from None
        return budgets

    async def _load_spend(self, subject: BudgetSubject) -> None:
        await self.price_calls()
        await self._spend.load(subject)

    def _left(self, budgets: dict[BudgetSubject, Json], costs: Costs | None) -> dict[Limit, float]:
        """Raises if nothing is left of one of them."""
        left: dict[Limit, float] = {s: self._spend.left(s, limits) for s, limits in budgets.items()}
        if costs and costs.left:
            left[costs.work] = round(costs.left(), 9)
            if left[costs.work] <= 0:
                raise LimitReached("The run has spent its max_cost.")
        return left

    def _left_after(self, call: MeteredCall, limit: SharedLimit) -> float:
        """Raises if the call does not fit."""
        forecast = self._forecasts[call.caller.tenant, call.endpoint.model]
        likely = forecast.likely(call.price, call.request) if call.price else 0
        left = round(limit.most - limit.spent - likely, 9)
        if left < 0:
            raise LimitReached("Its evaluation's max_cost has no room for another call.")
        return left

    async def _unpriced(self, endpoint: Endpoint, request: ModelRequest) -> Unpriced | None:
        model = f"'{endpoint.shown_model}'"
        if not (price := await self._prices.of_call(endpoint, request)):
            return Unpriced("model", model, "model_unpriced")
        if tier := price.unpriced_tier:
            return Unpriced("service_tier", f"'{tier}' on {model}", "tier_unpriced")
        if tools := hosted_tools(endpoint, request) - price.tool_use.keys():
            return Unpriced("tools", f"'{min(tools)}' on {model}", "tool_unpriced")
        return None

    def _hold(self, call: MeteredCall, limits: tuple[Limit, ...]) -> None:
        if limits and call.price:
            forecast = self._forecasts[call.caller.tenant, call.endpoint.model]
            call.prompt_cost, rest = forecast.of(call.price, call.endpoint, call.request)
            call.limits = limits
            call.reserved = call.prompt_cost + rest
            self._reservations.hold(limits, call.reserved)

    def _end(self, call: MeteredCall) -> None:
        self._reservations.release(call.limits, call.reserved)
        if not call.usage:
            return
        if call.price or call.costs:
            self._count(call)
        else:
            self._calls.append(call)
        self._flusher = self._flusher or asyncio.create_task(self._keep_flushing())

    async def price_calls(self) -> None:
        while self._calls:
            call = self._calls[-1]
            call.price = await self._prices.of_call(call.endpoint, call.request)
            if self._calls and self._calls[-1] is call:
                self._count(self._calls.pop())

    def _count(self, call: MeteredCall) -> None:
        """The one place where a call's cost is worked out."""
        caller = call.caller
        price = call.price
        usage = call.usage
        assert usage
        cost = round(price.cost(usage) + price.fees(call.tool_uses), 9) if price else 0
        call.cost = cost if price else None
        row = Row(caller.tenant, today(), caller.key, caller.user, call.endpoint.model, call.entity)
        self._began[row] = min(call.work_began_at, self._began.get(row, inf))
        counts = self._rows[row]
        counts["requests"] += 1
        counts["cost_nanodollars"] += round(cost * 1e9)
        call.is_unpriced = bool(
            not price or price.unpriced_tier or call.tool_uses.keys() - price.tool_use.keys()
        )
        if call.is_unpriced:
            counts["unpriced_requests"] += 1
        names = TOKEN_COUNTS + MEDIA_COUNTS if isinstance(usage, MediaUsage) else TOKEN_COUNTS
        for name in names:
            counts[name] += getattr(usage, name)
        if cost:
            for subject in subjects_of(caller):
                self._spend.add(subject, row.day, cost)
        if call.limits and call.is_whole:
            self._forecasts[row.tenant, row.model].learn(cost - call.prompt_cost)
        if call.costs:
            call.costs.dollars += cost
            call.costs.usage += usage
            call.costs.has_unpriced |= call.is_unpriced
            if call.costs.shared:
                call.costs.shared.spent += cost

    async def _add(self, row: Row, counts: Counter[str]) -> None:
        stored = usage_rows(self._documents, row.tenant)
        key = f"{row.day}/{sha256(orjson.dumps([*row])).hexdigest()[:32]}"
        may_be_gone = row.user and await self.fence.was_erased(row.tenant, row.user)
        if may_be_gone or row not in self._created:
            if not row.key:
                await note_tenant(self._documents, row.tenant)
            with suppress(AlreadyExists):
                await stored.create(key, row._asdict())
            if len(self._created) > 10_000:
                self._created.clear()
            self._created.add(row)
        await self._documents.increment(stored.partition, key, counts)


def _no_price(unpriced: Unpriced, is_budgeted: bool) -> CortexError:
    name, what, code = unpriced
    fix = "The operator can state one under `prices`."
    if not is_budgeted:
        return LimitReached(f"{what} has no known price, so max_cost cannot be kept. {fix}")
    message = f"{name}: {what} has no known price, so it cannot be used under a budget. {fix}"
    return Forbidden(message, field=name, code=code)


def _all_reserved(limit: Limit) -> ModelError:
    what = f"this {limit.kind}'s budget" if isinstance(limit, BudgetSubject) else "max_cost"
    return ModelError(
        f"What is left of {what} is reserved for calls in flight.",
        status=429,
        transient=True,
        retry_after=RETRY_SECONDS,
        code="budget_reserved",
    )
