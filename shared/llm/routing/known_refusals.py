"""The parameters that one endpoint has refused, so that later calls leave them out at once."""

import time

from shared.llm.codecs.refusals import RefusedParameter
from shared.llm.conversation import ModelRequest

MAX_REMEMBERED = 64
"""Limit: Refused parameters that an instance remembers for each endpoint, for an hour. A forgotten
one costs a refused attempt, which is free.
"""
# Then the parameter is tried again, as the provider may have come to take it.
REMEMBERED_SECONDS = 3600


class KnownRefusals:
    def __init__(self) -> None:
        # With whether the request asked for reasoning, and when to forget. The oldest is first.
        self._known: dict[tuple[RefusedParameter, bool], float] = {}

    def for_request(self, request: ModelRequest) -> list[RefusedParameter]:
        """Many models refuse sampling only while they reason, so that binds no other request."""
        now = time.monotonic()
        return [
            refusal
            for (refusal, was_reasoning), until in self._known.items()
            if now < until and (_asks_for_reasoning(request) or not was_reasoning)
        ]

    def remember(self, refusals: list[RefusedParameter], request: ModelRequest) -> None:
        for refusal in refusals:
            if refusal.is_lasting:
                key = (refusal, _asks_for_reasoning(request))
                self._known.pop(key, None)
                self._known[key] = time.monotonic() + REMEMBERED_SECONDS
        while len(self._known) > MAX_REMEMBERED:
            del self._known[next(iter(self._known))]


def _asks_for_reasoning(request: ModelRequest) -> bool:
    return request.options.reasoning_effort not in (None, "none")
