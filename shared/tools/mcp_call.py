"""One call to an MCP server: its clock, its progress, and the questions that the server asks.

From protocol 2026-07-28 a server ends the call with its questions, and is called again with the
answers. An older one asks in a request of its own, and holds the call open meanwhile.

An older server on stdio or SSE does not say which call a question belongs to. If several runs have
calls open, Cortex waits for the others to finish, or else refuses the question, so that nobody is
shown another person's. Servers are offered only forms, and not the mode that sends the user to a
URL.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from mcp import Client, types

from shared.config.agents import ToolServerConnection
from shared.core.forms import Form
from shared.llm.conversation import Json
from shared.tools.mcp_results import output_of
from shared.tools.tool import FormAnswer, NeedsAnswer, NoAnswer, RunChannel, ToolFailed, ToolOutput

COME_BACK_SECONDS = 0.25  # For a server that asks for nothing but to be called again.
POLL_SECONDS = 0.05
GIVEN_UP_SECONDS = 5  # How long a server may take to notice that a call was cancelled.
UNPLACED = "Several calls are under way, and the client cannot tell whose question this is."

# Over streamable HTTP, a question comes in the response to its call, and so in that call's context.
_sending: ContextVar["McpCall | None"] = ContextVar("mcp_call", default=None)


class McpCall:
    def __init__(
        self,
        server: str,
        limits: ToolServerConnection,
        channel: RunChannel | None,
        redact: Callable[[str], str],
    ) -> None:
        self.run = channel.run if channel else None
        self.began_at = time.monotonic()
        self.asked_at: float | None = None  # While it waits for a person.
        self.has_result = False
        self.is_half_done = False  # The server has begun, and has asked to be called again.
        self._server = server
        self._limits = limits
        self._channel = channel
        self._redact = redact
        self._clock = asyncio.timeout(None)
        self._is_running = False
        self._pauses = 0
        self._longest = max(limits.max_call_seconds, limits.read_timeout_seconds)
        self._ceiling = math.inf
        self._unanswered: list[str] = []
        self._lent = asyncio.Lock()  # Held while it puts a question that may be another call's.

    async def make(self, client: Client, name: str, arguments: Json, meta: Any) -> ToolOutput:
        """Raises `NeedsAnswer` if it is to be made again, once a person has answered."""
        state, answers = self._resumed()
        self._ceiling = asyncio.get_running_loop().time() + self._longest
        token = _sending.set(self)
        try:
            async with self._clock:
                self._is_running = True
                self._extend()
                while True:
                    result = await client.session.call_tool(
                        name,
                        arguments,
                        math.inf,
                        self._note_progress,
                        input_responses=answers or None,
                        request_state=state,
                        meta=meta,
                        allow_input_required=True,
                    )
                    if isinstance(result, types.CallToolResult) or result.input_requests:
                        break
                    state = result.request_state
                    answers = {}
                    self.is_half_done = True
                    await asyncio.sleep(COME_BACK_SECONDS)
        except TimeoutError:
            raise NoAnswer(self._why_late()) from None
        finally:
            self._is_running = False
            _sending.reset(token)
        self.has_result = True
        async with self._lent:  # The run would withdraw that question as this call ends.
            pass
        if isinstance(result, types.InputRequiredResult):
            asks = {key: _question_in(ask) for key, ask in (result.input_requests or {}).items()}
            raise self._next_question({"state": result.request_state, "asks": asks, "answers": {}})
        output = output_of(result)
        for message in self._unanswered:
            output.text += f"\n[The tool asked this, and nobody answered: {message}]"
        return output

    async def ask(self, params: types.ElicitRequestFormParams) -> types.ElicitResult:
        form = self._form(params.message, params.requested_schema)
        answer = FormAnswer("cancel")
        if self._channel and self._is_running:
            self.asked_at = time.monotonic()
            try:
                answer = await self._channel.ask(form, self._limits.answer_timeout_seconds)
            finally:
                self.asked_at = None
        if answer.action == "cancel":
            self._unanswered.append(form.message)
        return types.ElicitResult(action=answer.action, content=answer.content)

    async def ask_for_any(self, params: types.ElicitRequestFormParams) -> types.ElicitResult:
        """The question is from this call or from another of its run."""
        async with self._lent:
            return await self.ask(params)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """A person's time is not the server's."""
        since = time.monotonic()
        self._pauses += 1
        self._extend()
        try:
            yield
        finally:
            self._pauses -= 1
            self._ceiling += time.monotonic() - since
            self._extend()

    def _resumed(self) -> tuple[str | None, types.InputResponses]:
        """The server's state and its answers. Its questions are put one at a time."""
        if not (self._channel and self._channel.resumed):
            return None, {}
        kept, answer = self._channel.resumed
        key, *others = kept["asks"]
        answers = kept["answers"] | {key: {"action": answer.action, "content": answer.content}}
        if others:
            asks = {other: kept["asks"][other] for other in others}
            raise self._next_question(kept | {"asks": asks, "answers": answers})
        return kept["state"], {key: types.ElicitResult(**given) for key, given in answers.items()}

    def _next_question(self, kept: Json) -> NeedsAnswer:
        ask = next(iter(kept["asks"].values()))
        return NeedsAnswer(self._form(ask["message"], ask["schema"]), kept)

    def _form(self, message: str, schema: Json) -> Form:
        return Form(self._server, self._redact(message), schema)

    async def _note_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        self._extend()
        if self._channel and self._is_running:
            self._channel.report(progress, total, message and self._redact(message))

    def _extend(self) -> None:
        if not self._is_running or self._clock.expired():
            return
        silence_ends = asyncio.get_running_loop().time() + self._limits.read_timeout_seconds
        self._clock.reschedule(None if self._pauses else min(silence_ends, self._ceiling))

    def _why_late(self) -> str:
        silence = self._limits.read_timeout_seconds
        if self._clock.when() == self._ceiling and self._longest > silence:
            return f"The tool had not finished after {self._longest:g} s (max_call_seconds)."
        return f"The tool did not answer within {silence:g} s."


def _question_in(request: types.InputRequest) -> Json:
    params = request.params
    if not isinstance(params, types.ElicitRequestFormParams):
        raise ToolFailed(f"The tool needs what Cortex does not offer: {request.method}, no form.")
    return {"message": params.message, "schema": params.requested_schema}


class OpenCalls:
    """Those on one connection. All users share it, so a question must find its own call."""

    def __init__(self, limits: ToolServerConnection) -> None:
        self._longest_wait = limits.read_timeout_seconds / 2
        self._calls: list[McpCall] = []
        self._questions = 0

    @contextmanager
    def including(self, call: McpCall) -> Iterator[None]:
        self._calls.append(call)
        try:
            yield
        except (NoAnswer, asyncio.CancelledError):
            asyncio.get_running_loop().call_later(GIVEN_UP_SECONDS, self._calls.remove, call)
            raise
        except BaseException:
            call.has_result = True
            self._calls.remove(call)
            raise
        self._calls.remove(call)

    async def ask(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        assert isinstance(params, types.ElicitRequestFormParams)  # The only mode that is declared.
        self._questions += 1
        try:
            calls = await self._who_may_ask()
            if len({call.run for call in calls}) != 1:
                return types.ErrorData(code=types.INVALID_REQUEST, message=UNPLACED)
            with ExitStack() as pauses:
                for call in calls:
                    pauses.enter_context(call.paused())
                if len(calls) == 1:
                    return await calls[0].ask(params)
                asker = next((call for call in calls if call.asked_at is None), calls[0])
                return await asker.ask_for_any(params)
        finally:
            self._questions -= 1

    async def _who_may_ask(self) -> list[McpCall]:
        """If the transport does not name the asker, the others are awaited: it cannot finish."""
        if (sender := _sending.get()) in self._calls:
            return [sender] if sender else []
        newest = max((call.began_at for call in self._calls), default=0)
        calls = [call for call in self._calls if call.asked_at is None or call.asked_at > newest]
        deadline = time.monotonic() + self._longest_wait
        while len(calls) > 1 and self._questions < len(self._calls) and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
            calls = [call for call in calls if not call.has_result]
        return calls
