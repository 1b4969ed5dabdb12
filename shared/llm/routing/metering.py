"""Each attempt at a model call is charged once, here, however it ends.

An attempt reserves its likely cost, and settles it when it ends. The cost is added to the step that
is at work, so no tool or feature counts its own calls.

An attempt that broke off, timed out, was cancelled or lost to a hedged copy is charged too, since
the provider may bill for it. What the provider does not count is estimated.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from shared.core.errors import MaybeAccepted, ModelError
from shared.core.principal import Principal
from shared.llm.codecs.failures import too_large
from shared.llm.conversation import ModelRequest, Usage
from shared.llm.estimate import answer_bytes, billed
from shared.llm.events import Finished
from shared.llm.media.shapes import MEDIA
from shared.llm.providers.provider import Batches, Notes
from shared.llm.routing.deadline import AnswerDeadline
from shared.llm.routing.endpoint import Endpoint

# After these the provider has probably done work that it will bill for.
UNANSWERED = ("provider_timeout", "answer_cut_off", "answer_too_large", "unsupported_output")
MAX_TEXT_BYTES = 16 * 2**20
"""Limit: Bytes of text, reasoning and tool calls in one answer, which is about four million tokens.
The call then fails.
"""


@dataclass
class SharedLimit:
    """A `max_cost` of several runs together. A call is made only if it is likely to fit."""

    work: str
    most: float
    spent: float = 0


@dataclass(slots=True, eq=False)
class Costs:
    """What the model calls made for one piece of work have cost, wherever they were made."""

    work: str  # Those with the same id share a limit.
    left: Callable[[], float] | None = None  # Of its `max_cost`, if it has one.
    shared: SharedLimit | None = None
    dollars: float = 0
    usage: Usage = field(default_factory=Usage)
    has_unpriced: bool = False


current_costs: ContextVar[Costs | None] = ContextVar("costs", default=None)


@contextmanager
def counting(costs: Costs) -> Iterator[None]:
    """Add the block's model calls to `costs`, and those of the tasks that it starts."""
    token = current_costs.set(costs)
    try:
        yield
    finally:
        current_costs.reset(token)


class Charge(Protocol):
    """One call's reservation. Only the first `settle` or `release` counts."""

    @property
    def counts_tokens(self) -> bool:
        """Whether the model is known to be priced by them."""

    def settle(self, usage: Usage, tool_uses: Mapping[str, int], is_whole: bool) -> None: ...

    def release(self) -> None:
        """It cost nothing."""


class Meter(Protocol):
    async def admit(
        self, caller: Principal, endpoints: list[Endpoint], request: ModelRequest
    ) -> list[Endpoint]:
        """Those that the caller can be charged for. Raises if none, or if no budget is left."""

    async def reserve(
        self, caller: Principal, endpoint: Endpoint, request: ModelRequest, may_wait: bool = True
    ) -> Charge:
        """Waits while other calls hold all that is left. Raises if they then use it up."""


async def metered(
    endpoint: Endpoint, request: ModelRequest, notes: Notes, charge: Charge
) -> Batches:
    """The provider's answer, within its limits. It ends with the usage that was charged."""
    size = 0
    is_whole = False
    is_refused = False
    total = endpoint.config.longest_answer
    deadline = AnswerDeadline(
        inf if endpoint.provider.queues_calls else endpoint.config.timeout, total
    )
    try:
        async with aclosing(endpoint.provider.answer(request, notes)) as answer:
            while True:
                with deadline:
                    batch = await anext(answer, None)
                if batch is None:
                    return
                size += answer_bytes(batch)
                if size > MAX_TEXT_BYTES:
                    raise too_large(MAX_TEXT_BYTES)
                if batch and isinstance(batch[-1], Finished):
                    last = batch[-1]
                    last.usage = billed(request, last.usage, size, charge.counts_tokens)
                    charge.settle(last.usage, notes.tool_uses, is_whole=True)
                    is_whole = True
                    deadline.close()
                yield batch
    except Exception as error:
        is_unanswered = isinstance(error, ModelError) and error.code in UNANSWERED
        has_worked = size or notes.tool_uses or notes.counted not in (None, Usage())
        is_refused = not (is_unanswered or has_worked)
        media = request.written_in(MEDIA)
        if media and not media["order"].audio and error is deadline.failure:
            raise MaybeAccepted(deadline.failure) from None
        raise
    finally:
        deadline.close()
        if is_refused:
            charge.release()
        elif not is_whole:
            usage = billed(request, notes.counted, size, charge.counts_tokens, is_whole=False)
            charge.settle(usage, notes.tool_uses, is_whole=False)
