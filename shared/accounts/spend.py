"""What each tenant, key and user has spent: the stored total, and what has yet to be added."""

import time
from collections import Counter
from functools import lru_cache

from shared.accounts.budgets import PERIODS, BudgetSubject
from shared.core.cached import Cached
from shared.core.errors import RateLimited
from shared.llm.conversation import Json
from shared.storage.documents import Documents

FRESH_SECONDS = 1
USABLE_SECONDS = 3
STALEST_SECONDS = 30
"""Limit: Seconds for which a caller with a budget may go on while the store is down. Their calls
then get 503.
"""
DAY_SECONDS = 86_400
MONTH = "month"  # A spend document has this field, and one for each day.


class Spend:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        # Nanodollars, by subject and day. An amount leaves only when the stored total has it.
        self._unsaved: Counter[tuple[BudgetSubject, str]] = Counter()
        self._saved = Cached[tuple[BudgetSubject, str], Json](
            self._read, FRESH_SECONDS, USABLE_SECONDS
        )

    @property
    def is_saved(self) -> bool:
        return not self._unsaved

    def add(self, subject: BudgetSubject, day: str, dollars: float) -> None:
        self._unsaved[subject, day] += round(dollars * 1e9)

    def drop(self, subject: BudgetSubject, day: str) -> None:
        self._unsaved.pop((subject, day), None)

    def unsaved(self, subject: BudgetSubject) -> float:
        return self._unsaved[subject, today()] / 1e9

    async def load(self, subject: BudgetSubject) -> None:
        """Raises `Unavailable` unless a recent total is known."""
        await self._saved.get_recent((subject, today()[:7]), lambda _: STALEST_SECONDS)

    async def reload(self, subject: BudgetSubject) -> None:
        await self._saved.reload((subject, today()[:7]))

    def spent(self, subject: BudgetSubject) -> dict[str, float]:
        """By period, as last loaded."""
        day = today()
        unsaved = self._unsaved[subject, day] / 1e9
        saved = self._saved.last((subject, day[:7])) or {}
        return {
            "daily": round(saved.get(day, 0) + unsaved, 9),
            "monthly": round(saved.get(MONTH, 0) + unsaved, 9),
        }

    def left(self, subject: BudgetSubject, limits: Json) -> float:
        """Of the tighter of its budgets. Raises if one is used up."""
        spent = self.spent(subject)
        left = {p: limits[p] - spent[p] for p in PERIODS if limits[p] is not None}
        period = min(left, key=left.__getitem__)
        if left[period] > 0:
            return float(left[period])
        message = f"This {subject.kind}'s {period} budget of ${limits[period]:g} is used up."
        error = RateLimited(message, code="budget_exceeded")
        error.headers["x-should-retry"] = "false"
        raise error

    async def flush(self) -> None:
        for (subject, day), nanodollars in list(self._unsaved.items()):
            amounts = dict.fromkeys((MONTH, day), nanodollars / 1e9)
            total = await self._documents.increment(*_place(subject, day[:7]), amounts)
            self._saved.put((subject, day[:7]), total)
            self._unsaved[subject, day] -= nanodollars
            if not self._unsaved[subject, day]:
                del self._unsaved[subject, day]

    async def _read(self, which: tuple[BudgetSubject, str]) -> Json:
        document = await self._documents.get(*_place(*which))
        return document.body if document else {}


def today() -> str:
    return _date(time.time() // DAY_SECONDS)


@lru_cache(1)
def _date(days: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(days * DAY_SECONDS))


def _place(subject: BudgetSubject, month: str) -> tuple[str, str]:
    return f"{subject.tenant}/spend", f"{month}/{subject.id}"
