"""What every model route does: ask the router or the agent, and write the answer as it comes."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.policy import Policy
from functions.api.http.responses import EventStream, JsonResponse, WhileConnected
from functions.api.models.agent_model import ask_agent, is_run
from shared.llm.codecs.codec import AnswerWriter
from shared.llm.conversation import ModelRequest
from shared.llm.events import Finished, StreamEvent, Verbatim
from shared.llm.providers.provider import Batches
from shared.llm.routing.call import CallOptions, CallReport

MODEL_ROUTE = Policy(
    overdue_advice='The call was stopped. Ask with "stream": true, which has no such limit.',
    is_gateway=True,
    allows_any_query=True,  # SDKs add their own, such as `beta` and `api-version`.
)
OR_STREAM: dict[int | str, Any] = {
    200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
}
Finishing = Callable[[], Awaitable[None]] | None


def prepare(call: Call, request: ModelRequest) -> None:
    call.check_rest()
    config = call.services.config
    call.model = request.model or config.shown_name(config.default_model)
    request.model = request.model or config.default_model


async def respond(
    call: Call, request: ModelRequest, writer: AnswerWriter, finishing: Finishing = None
) -> Response:
    """`finishing` is awaited when the answer is whole, before the caller can see that it is."""
    if not request.stream:
        body = writer.plain(await whole_answer(call, request))
        if finishing:
            await finishing()
        return JsonResponse(body)

    # Until the first token a failure can be an HTTP status, so the headers wait: but not so long
    # that a client gives up on a model that thinks in silence.
    batches, report = await _ask(call, request)
    heartbeat_seconds = call.services.config.heartbeat_seconds
    first = asyncio.ensure_future(anext(batches))
    try:
        async with WhileConnected(call.request.receive):
            await asyncio.wait([first], timeout=heartbeat_seconds)
    except BaseException:
        await _abandon(first, batches)
        raise
    add_report_headers(call, report)
    if first.done():
        first.result()
    pieces = _written(writer, first, batches, finishing)
    return EventStream(pieces, heartbeat_seconds, writer.heartbeat, writer.error)


async def whole_answer(call: Call, request: ModelRequest) -> list[StreamEvent]:
    batches, report = await _ask(call, request)
    try:
        async with WhileConnected(call.request.receive):
            return [event async for batch in batches for event in batch]
    finally:
        add_report_headers(call, report)


async def _ask(call: Call, request: ModelRequest) -> tuple[Batches, CallReport]:
    options = CallOptions(call.principal, use_cache=None if call.may_use_cache else False)
    report = CallReport()
    if is_run(call.services.config, request):
        return await ask_agent(call, request, report.dropped), report
    if model := call.services.feature_model(request.model):
        batches = model(request, options, report)
    else:
        batches = call.services.router.answer(request, options, report)
    if call.services.config.request_log.bodies and not await _is_private(call):
        call.answer = []
        batches = _copied(batches, call.answer)
    return batches, report


async def _is_private(call: Call) -> bool:
    """A value that is wrongly typed, such as "true", errs on the side of keeping nothing."""
    return bool((await call.whole_json()).get("privateData"))


async def _copied(batches: Batches, copy: list[StreamEvent]) -> Batches:
    async with aclosing(batches):
        async for batch in batches:
            copy += (event for event in batch if not isinstance(event, Verbatim))
            yield batch


def add_report_headers(call: Call, report: CallReport) -> None:
    call.name_in_header("x-cortex-model", [report.model], length=256)
    call.name_in_header("x-cortex-endpoint", [report.endpoint.name if report.endpoint else None])
    call.name_in_header("x-cortex-cache", [report.cache])
    call.name_in_header("x-cortex-dropped", report.dropped)
    call.warn(report.warnings)


async def _written(
    writer: AnswerWriter,
    first: asyncio.Future[list[StreamEvent]],
    rest: Batches,
    finishing: Finishing,
) -> AsyncGenerator[bytes, None]:
    try:
        yield b"" if first.done() else writer.heartbeat()
        batch = await first
        while not (batch and isinstance(batch[-1], Finished)):
            yield writer.stream(batch)
            batch = await anext(rest)
        ending = writer.stream(batch)
        if finishing:
            await finishing()
        yield ending
    finally:
        await _abandon(first, rest)


async def _abandon(first: asyncio.Future[list[StreamEvent]], rest: Batches) -> None:
    if first.cancel():
        await asyncio.wait([first])
    await rest.aclose()
