"""Slowing those who guess at a password. Each instance counts alone."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from shared.core.errors import RateLimited, Unauthorized

FREE_GUESSES = 10
"""Limit: Wrong sign-ins from one address, on each instance. It then gets one try every 30 seconds,
and otherwise a 429. People behind a proxy on another machine share one count.
"""
SECONDS_A_GUESS = 30
MAX_ADDRESSES = 10_000


class Guesses:
    def __init__(self) -> None:
        self._forgiven_at: OrderedDict[str, float] = OrderedDict()

    @contextmanager
    def one_by(self, address: str) -> Iterator[None]:
        """Beyond the limit a right guess is refused too, or the refusal would tell them apart."""
        now = time.monotonic()
        owed = max(self._forgiven_at.get(address, now) - now, 0)
        wait = math.ceil(owed - (FREE_GUESSES - 1) * SECONDS_A_GUESS)
        if wait > 0:
            error = RateLimited(f"There have been too many wrong guesses. Try again in {wait} s.")
            error.headers["retry-after"] = str(wait)
            raise error
        # Counted first, so that guesses made at once cannot all get past.
        self._forgiven_at[address] = now + owed + SECONDS_A_GUESS
        self._forgiven_at.move_to_end(address)
        if len(self._forgiven_at) > MAX_ADDRESSES:
            self._forgiven_at.popitem(last=False)
        is_wrong = False
        try:
            yield
        except Unauthorized:
            is_wrong = True
            raise
        finally:
            if not is_wrong and address in self._forgiven_at:
                self._forgiven_at[address] -= SECONDS_A_GUESS
