"""Answering one line, with the codecs and the router that answer a request over HTTP."""

import asyncio
import logging
from dataclasses import dataclass, replace

import orjson

from shared.agents.tool_errors import interrupts_step
from shared.core.errors import (
    CortexError,
    InvalidRequest,
    ModelError,
    Unauthorized,
)
from shared.core.json_input import read_message
from shared.core.offload import off_loop_if_large
from shared.core.principal import AGENT_MODEL, Principal
from shared.features.batches.folder import LineAnswer
from shared.features.batches.records import ANSWERED, FAILED, BatchEndpoint
from shared.llm.codecs import embeddings
from shared.llm.codecs.chat import read_request as chat
from shared.llm.codecs.chat.write_answer import ChatAnswerWriter, write_error
from shared.llm.codecs.responses import read_request as responses
from shared.llm.codecs.responses.write_answer import ResponsesAnswerWriter
from shared.llm.conversation import Json, ModelRequest, Usage
from shared.llm.events import Finished, StreamEvent, verbatim
from shared.llm.routing.call import CallOptions, CallReport
from shared.llm.stored_responses import StoredResponse
from shared.services import Services

logger = logging.getLogger("cortex.batches")
READERS = {
    "/v1/chat/completions": chat.read_request,
    "/v1/responses": responses.read_request,
    "/v1/embeddings": embeddings.read_request,
}
NOT_IN_A_BATCH = ("stream", "background", "previous_response_id", "conversation")
USER_FIELDS = ("user", "userId", "user_id", "safety_identifier")
OWN_QUEUES = ("queue_full", "budget_reserved")  # Cortex sent nothing, so it waits for any time.
TRIES = 3
"""Limit: Tries of a batch's request whose provider fails. It then goes to the error file."""
TRIES_IF_THROTTLED = 8
"""Limit: Tries of a batch's request that is throttled. It then goes to the error file."""
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 60


@dataclass
class Lines:
    services: Services
    caller: Principal
    endpoint: BatchEndpoint

    async def answer(self, name: str, line: bytes) -> LineAnswer:
        """Raises only for what is no fault of the line's: an outage of the store, or an erasure."""
        request = await read_message(line, "The line")
        report = CallReport()
        try:
            body, usage = await self._with_retries(request["body"], report)
            status = 200
        except Exception as error:
            if interrupts_step(error):
                raise
            failure = _as_failure(error)
            body, usage, status = write_error(failure), Usage(), failure.status
        response = {"status_code": status, "request_id": name, "body": body}
        if report.dropped:
            response["dropped"] = report.dropped
        written = output_line(name, request["custom_id"], response, None)
        return LineAnswer(ANSWERED if status == 200 else FAILED, usage, written)

    async def _with_retries(self, body: Json, report: CallReport) -> tuple[Json, Usage]:
        """Nobody is waiting, so it has more patience than the router."""
        tries = 0
        while True:
            try:
                return await self._ask(body, report)
            except ModelError as error:
                if error.code not in OWN_QUEUES:
                    tries += 1
                most = TRIES_IF_THROTTLED if error.status == 429 else TRIES
                may_pass = error.transient or error.code in OWN_QUEUES
                if tries >= most or not may_pass or error.code == "provider_timeout":
                    raise
                pause = error.retry_after or FIRST_PAUSE_SECONDS * 2**tries
                await asyncio.sleep(min(pause, LONGEST_PAUSE_SECONDS))

    async def _ask(self, body: Json, report: CallReport) -> tuple[Json, Usage]:
        caller = await self._caller_now(body)
        request = await self._request(body)
        model = self.services.feature_model(request.model) or self.services.router.answer
        answer = model(request, CallOptions(caller, hedge_after=0), report)
        events = [event async for batch in answer for event in batch]
        usage = sum((event.usage for event in events if isinstance(event, Finished)), Usage())
        return await self._written(caller, request, events), usage

    async def _caller_now(self, body: Json) -> Principal:
        """A key that is revoked or narrowed must not go on spending for the rest of the day."""
        keys = self.services.accounts.keys
        caller = self.caller
        if caller.key:
            try:
                key = await keys.principal(caller.key, counts=False)
            except Unauthorized:
                key = await keys.successor(caller.key)
            caller = replace(key.acting_for(caller.user), is_person=caller.is_person)
            self.caller = caller
        for name in USER_FIELDS:
            caller = caller.acting_for(body.get(name))
        return caller

    async def _request(self, body: Json) -> ModelRequest:
        if name := next(filter(body.get, NOT_IN_A_BATCH), None):
            raise InvalidRequest(f"{name}: cannot be used in a batch", field=name)
        if self.endpoint == "/v1/responses":
            body = body | {"store": body.get("store") or False}
        request = await off_loop_if_large(READERS[self.endpoint], body)
        config = self.services.config
        request.model = request.model or config.default_model
        agents = (AGENT_MODEL, config.agent.name) if config.agent else (AGENT_MODEL,)
        if request.model.partition("/")[0] in agents:
            message = "model: a batch cannot run agents. Use POST /v1/runs."
            raise InvalidRequest(message, field="model")
        return request

    async def _written(
        self, caller: Principal, request: ModelRequest, events: list[StreamEvent]
    ) -> Json:
        if self.endpoint == "/v1/chat/completions":
            return ChatAnswerWriter(request).plain(events)
        if self.endpoint == "/v1/embeddings":
            (vectors,) = verbatim(events)
            return vectors | {"model": request.model}
        writer = ResponsesAnswerWriter(request)
        response = writer.plain(events)
        assert request.wire
        if request.wire.body["store"]:
            items = responses.input_items(request.wire.body)
            stored = StoredResponse(items, writer.response)
            guard = self.services.router.guardrails.of(caller)
            await self.services.responses.put(caller, await stored.masked(guard))
        return response


def output_line(name: str, custom_id: str, response: Json | None, error: Json | None) -> bytes:
    line = {"id": name, "custom_id": custom_id, "response": response, "error": error}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def _as_failure(error: Exception) -> CortexError:
    if isinstance(error, CortexError):
        return error
    logger.error("A line of a batch met a fault in Cortex.", exc_info=error)
    return CortexError("The request met a fault in Cortex. The server's log has the cause.")
