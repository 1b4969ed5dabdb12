"""`POST /v1/chat/completions`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from starlette.responses import Response

from functions.api.agent_model import start_agent
from functions.api.call import Call, Routes
from functions.api.responses import EventStream, JsonResponse, WhileConnected
from shared.config.models import AGENT_MODEL
from shared.llm.codecs.chat.read_request import read_request
from shared.llm.codecs.chat.write_answer import ChatAnswerWriter
from shared.llm.events import StreamEvent
from shared.llm.providers.provider import Batches

route = Routes()
MAX_DROPPED_NAMED = 30


@route("POST", "/v1/chat/completions")
async def chat_completions(call: Call) -> Response:
    request = read_request(await call.json())
    dropped: list[str] = []
    if request.model == AGENT_MODEL:
        batches = await start_agent(call, request, dropped)
    else:
        request.model = request.model or call.services.router.resolve(None)
        batches = call.services.router.answer(request, dropped)
    writer = ChatAnswerWriter(request)

    # Until the first batch has come, a failure can still be an HTTP status.
    async with WhileConnected(call.request.receive):
        events = await anext(batches)
        if not request.stream:
            events += [event async for batch in batches for event in batch]
    if dropped:
        names = (quote(name[:64], safe="[]") for name in dropped[:MAX_DROPPED_NAMED])
        call.reply_headers["x-cortex-dropped"] = ", ".join(names)
    if not request.stream:
        return JsonResponse(writer.plain(events), headers=call.reply_headers)
    pieces = _written(writer, events, batches)
    return EventStream(pieces, call.reply_headers, writer.heartbeat, writer.error)


async def _written(
    writer: ChatAnswerWriter, first: list[StreamEvent], rest: Batches
) -> AsyncGenerator[bytes, None]:
    async with aclosing(rest):
        yield writer.stream(first)
        async for batch in rest:
            yield writer.stream(batch)
