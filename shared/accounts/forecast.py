"""What a call is likely to cost. A high guess makes calls wait, and a low one overspends.

A reservation covers the prompt, some uses of each hosted tool, and `max_tokens` of output, or else
a long answer. It is raised to match the dearest of the tenant's recent calls to that model.
"""

from collections import deque
from statistics import median

from shared.accounts.prices import Price
from shared.llm.conversation import ModelRequest
from shared.llm.estimate import longest_answer, prompt_usage
from shared.llm.hosted_tools import hosted_tools
from shared.llm.routing.endpoint import Endpoint

RECENT_CALLS = 20
LONG_ANSWER_TOKENS = 16_384
LONG_ANSWER_DOLLARS = 1
FIRST_ANSWER_TOKENS = 4096
FIRST_CALL_DOLLARS = 0.5
USES_OF_A_TOOL = 10


class Forecast:
    """For one tenant's calls to one model."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=RECENT_CALLS)  # Costs beyond their prompts'.

    def of(self, price: Price, endpoint: Endpoint, request: ModelRequest) -> tuple[float, float]:
        """The cost of its prompt, and of the rest."""
        usage = prompt_usage(request, price.counts_tokens)
        prompt = price.cost(usage)

        def answer(tokens: int) -> float:
            return price.of_answer(tokens, usage.input_tokens)

        longest = longest_answer(request)
        if longest is not None:
            rest = answer(longest)
        else:
            rest = long_answer_cost(price, endpoint, usage.input_tokens)
            if not self._recent:
                rest = max(rest, answer(min(_long_answer(endpoint), FIRST_ANSWER_TOKENS)))
        rest += price.fees(dict.fromkeys(hosted_tools(endpoint, request), USES_OF_A_TOOL))
        if price.counts_tokens:  # A provider may count far more of them than can be foreseen.
            rest = max(rest, max(self._recent, default=FIRST_CALL_DOLLARS))
        return prompt, rest

    def likely(self, price: Price, request: ModelRequest) -> float:
        """Its prompt and a usual answer, where `of` allows for a long one."""
        prompt = price.cost(prompt_usage(request, price.counts_tokens))
        return prompt + max(0, median(self._recent or [0]))

    def learn(self, beyond_prompt: float) -> None:
        self._recent.append(beyond_prompt)


def long_answer_cost(price: Price, endpoint: Endpoint, input_tokens: int) -> float:
    """What a call that sets no limit reserves for its answer."""
    return min(price.of_answer(_long_answer(endpoint), input_tokens), LONG_ANSWER_DOLLARS)


def _long_answer(endpoint: Endpoint) -> int:
    return endpoint.provider.target.capped(LONG_ANSWER_TOKENS) or LONG_ANSWER_TOKENS
