"""One request for a pathway, and the model calls that it and the pathways it calls make."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar
from uuid import uuid4

from shared.config.tools import Approval
from shared.core.errors import InvalidRequest, ModelError
from shared.core.principal import Principal
from shared.features.pathways.entries import ModelCall
from shared.llm.conversation import Json, ModelRequest, Reply
from shared.llm.routing.call import CallOptions
from shared.runs.passes import Pass, Suspended

T = TypeVar("T")
MAX_CALLS = 20_000
"""Limit: Model calls for one request to a pathway. A text that needs more is refused."""


@dataclass
class Invocation:
    caller: Principal
    ask: Callable[[ModelCall], Awaitable[Reply]]
    context: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid4()))
    began_at: float = field(default_factory=time.time)
    use_cache: bool = True
    emulated: ModelRequest | None = None  # If the pathway was called as a model.
    secrets: Mapping[str, str] = field(default_factory=dict)  # Of the entity whose tool it is.
    # Set for an agent's tool call: its pathway, which the loop has cleared, and the rule it met.
    cleared: tuple[str, Approval] | None = None
    warnings: list[str] = field(default_factory=list)
    answered: list[tuple[ModelCall, Reply]] = field(default_factory=list)
    expected: int = 0
    is_suspended: bool = False  # Even if the pathway's code swallowed `Suspended`.
    this_pass: Pass | None = None  # Of an async request.
    run_id: str | None = None  # Of that request, or of the agent whose tool it is.
    new_context_id: str | None = None
    files: list[Json] = field(default_factory=list)  # What the runs that it began have made.

    async def once(self, key: str, work: Callable[[], Awaitable[Json]]) -> Json:
        """For paid work besides `ask`. A run keeps its result, for later passes and restarts."""
        return await self.this_pass.once(key, work) if self.this_pass else await work()

    def expect(self, calls: int) -> None:
        self.expected += calls
        if self.expected > MAX_CALLS:
            message = f"text: needs more than {MAX_CALLS} model calls, which is the limit"
            raise InvalidRequest(message, field="text")


def as_sent(arguments: Json, new_context_id: str | None) -> Json:
    """A `contextId` stands for a user in a run, and one that Cortex made up names nobody."""
    if arguments.get("contextId") == new_context_id:
        return arguments | {"contextId": ""}
    return arguments


def options_for(caller: Principal, call: ModelCall) -> CallOptions:
    # The model was checked against the caller's key when it was chosen.
    return CallOptions(replace(caller, models=None), call.use_cache, call.hedge_after)


def timed_out(seconds: float, what: str) -> ModelError:
    message = f"{what} had not finished after {seconds:g} s (the pathway's `timeout`)."
    return ModelError(message, status=504, code="pathway_timeout")


async def in_parallel(jobs: Iterable[Callable[[], Awaitable[T]]], limit: int) -> list[T]:
    """Results in order. The first failure stops the rest; a suspended job does not."""
    todo = list(jobs)
    if len(todo) == 1:
        return [await todo[0]()]
    queue = enumerate(todo)
    results: dict[int, T] = {}

    async def work() -> None:
        for index, job in queue:
            with suppress(Suspended):
                results[index] = await job()
            await asyncio.sleep(0)  # A recorded answer comes without a pause.

    workers = [asyncio.create_task(work()) for _ in range(min(limit, len(todo)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    if len(results) < len(todo):
        raise Suspended
    return [results[index] for index in range(len(todo))]
