"""A relay with an entity in it: its tools are called, and it knows whose turn it is.

When the user speaks or cancels, the rest of the answer's audio is dropped, and the answer is
truncated at what the client could have played by then. Its calls are not made.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from uuid import uuid4

from shared.core.errors import CortexError, InvalidRequest
from shared.features.voice import calls
from shared.features.voice.call_filter import CallFilter
from shared.features.voice.persona import Persona
from shared.features.voice.playback import Playback
from shared.features.voice.relay import OURS, Relay, error_event, own_event
from shared.features.voice.requests import dig
from shared.features.voice.usage import TRANSCRIBED
from shared.llm.conversation import Json, ToolCall

MAX_OPEN_CALLS = 32
"""Limit: Open tool calls in a voice session. Another gets an error as its result."""
ERASE = "memory__erase"
# Ours lost a race with the provider's own turn-taking, which is as good.
HARMLESS = ("conversation_already_has_active_response", "response_cancel_not_active")


@dataclass
class Conversation(Relay):
    persona: Persona
    keep_in_memory: Callable[[Persona, list[str]], None]

    def __post_init__(self) -> None:
        super().__post_init__()
        if most := self.persona.entity.settings.max_cost:
            costs = self._spending.costs
            costs.left = lambda: most - costs.dollars
        self._filter = CallFilter(self.persona)
        self._playback = Playback()
        self._id = uuid4().hex
        self._session: Json = {}
        self._response: str | None = None  # The one that is adding to the conversation.
        self._silenced: str | None = None
        self._is_speaking = False
        self._is_users_turn = False  # Then the next answer is not ours to ask for.
        self._has_unseen_result = False  # A result that no response has seen.
        self._rounds = 0
        self._working: set[str] = set()  # Calls whose results the next answer should wait for.
        self._tasks: set[asyncio.Task[None]] = set()
        self._user_texts: list[str] = []
        self._has_erased = False

    async def run(self, greeting: Json, session: Json) -> None:
        try:
            await super().run(greeting, session)
        finally:
            self._remember()
            for task in self._tasks:  # Their runs go on.
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def from_client(self, event: Json) -> None:
        try:
            self._amend(event)
        except CortexError as error:
            await self.client.send(error_event(error, event.get("event_id")))
            return
        await self.to_provider(event)
        match event:
            case {"type": "response.cancel"} if event.get("response_id") in (None, self._response):
                await self._interrupt()
            case {"type": "input_audio_buffer.append"} if not self._detection:
                self._begin_users_turn()
            case {"type": "conversation.item.create", "item": {"role": "user", "content": [*new]}}:
                self._begin_users_turn()
                texts = (dig(part, "text") for part in new)
                self._user_texts += [text for text in texts if isinstance(text, str)]

    async def from_provider(self, event: Json) -> None:
        kind = event["type"]
        if kind == "response.output_audio.delta":
            if event["response_id"] == self._silenced:
                return
            if event["response_id"] == self._response:
                audio_format = dig(self._session, "audio", "output", "format", "type")
                self._playback.add(event, audio_format, time.monotonic())
        is_our_error = str(dig(event, "error", "event_id")).startswith(OURS)
        is_harmless = is_our_error and dig(event, "error", "code") in HARMLESS
        await self._follow(event)
        if not is_harmless and (shown := self._filter.shown(event)):
            await self.client.send(shown)
        if kind == "session.created":
            for warning in self.persona.warnings:
                await self.client.send(own_event("cortex.warning", message=warning))
        await self._answer_if_due()

    @property
    def _detection(self) -> Json:
        return dig(self._session, "audio", "input", "turn_detection") or {}

    def _amend(self, event: Json) -> None:
        for part in ("session", "response"):
            if event.get(part):
                event[part] = self.persona.added_to(event[part], part)
        if str(dig(event, "item", "call_id")) in self._filter.calls:
            raise InvalidRequest("item.call_id: is a call of the agent's", field="item.call_id")
        cut = self._playback.cut_at.get(event.get("item_id", ""))
        if cut is not None and "audio_end_ms" in event:  # What is gone cannot be kept.
            event["audio_end_ms"] = min(event["audio_end_ms"], cut)

    async def _follow(self, event: Json) -> None:
        match event:
            case {"session": dict(session)}:
                self._session = session
            case {"type": "input_audio_buffer.speech_started"}:
                self._is_speaking = True
                self._begin_users_turn()
                if self._detection.get("interrupt_response", True):  # The provider cancels it.
                    await self._interrupt()
            case {"type": "input_audio_buffer.speech_stopped"}:
                self._is_speaking = False
            case {"type": "input_audio_buffer.cleared"}:
                self._is_speaking = self._is_users_turn = False
            case {"type": "response.created", "response": {"conversation_id": None}}:
                pass  # Outside the conversation.
            case {"type": "response.created", "response": {"id": str(response)} as created}:
                self._response = response
                self._has_unseen_result = False
                self._is_users_turn = self._is_speaking
                if self._is_speaking and dig(created, "metadata", "cortex"):  # They crossed.
                    self._silenced = response
                    await self.to_provider(own_event("response.cancel", response_id=response))
            case {"type": "response.done", "response": dict(done)} if done["id"] == self._response:
                self._response = None
                await self._take_calls(done)
            case {
                "type": "conversation.item.added",
                "item": {"type": "function_call_output", "call_id": str(call)},
            } if call in self._filter.calls:
                self._working.discard(call)
                self._has_unseen_result = True
            case {"type": kind, "transcript": str(text)} if kind == TRANSCRIBED:
                self._user_texts.append(text)

    def _begin_users_turn(self) -> None:
        if not self._is_users_turn:
            self._remember()
        self._is_users_turn = True
        self._rounds = 0

    def _remember(self) -> None:
        """A turn is kept when it is over: to ask that a thing be erased is often to say it."""
        if self._user_texts and self.persona.entity.settings.use_memory and not self._has_erased:
            self.keep_in_memory(self.persona, self._user_texts)
        self._user_texts = []
        self._has_erased = False

    async def _interrupt(self) -> None:
        self._begin_users_turn()
        self._silenced = self._response or self._silenced
        for cut in self._playback.stop(time.monotonic()):
            await self.to_provider(own_event("conversation.item.truncate", **cut))

    async def _answer_if_due(self) -> None:
        is_held = self._response or self._asked or self._is_users_turn or self._working
        left = self._spending.costs.left
        if self._has_unseen_result and not is_held and not (left and left() <= 0):
            self._has_unseen_result = False
            self._rounds += 1
            response: Json = {"metadata": {"cortex": "tool_results"}}
            if self._rounds >= self.persona.entity.settings.max_rounds:
                response["tool_choice"] = "none"
            await self.to_provider(own_event("response.create", response=response))

    async def _take_calls(self, response: Json) -> None:
        is_cut = response.get("status") == "cancelled" or response["id"] == self._silenced
        for item in response.get("output") or ():
            if item.get("type") != "function_call":
                continue
            call = ToolCall(item["call_id"], item["name"], item.get("arguments") or "{}")
            if call.id not in self._filter.calls:
                self._is_users_turn = True  # The client asks for the answer, with its result.
            elif is_cut or item.get("status") == "incomplete":
                await self._give(calls.output_of(call, "Error: it was interrupted, and not made."))
            elif len(self._tasks) >= MAX_OPEN_CALLS:
                await self._give(calls.output_of(call, "Error: too many calls are open."))
            else:
                self._has_erased |= call.name.lower() == ERASE
                self._working.add(call.id)
                task = asyncio.create_task(self._make(call))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _make(self, call: ToolCall) -> None:
        runs = self.services.runs
        try:
            log = await calls.start(
                runs, self.persona.caller, self.persona.entity.id, self._id, call
            )
            await self.client.send(own_event("cortex.tool.started", **calls.view_of(log, call)))
            async with aclosing(calls.progress(log, call)) as views:
                async for view in views:
                    if view["item"]:
                        self._spending.costs.dollars += log.state.dollars
                        await self.client.send(own_event("cortex.tool.done", **view))
                        await self._give(view["item"])
                    else:  # A person may take long, and the other calls' results need not wait.
                        await self.client.send(own_event("cortex.tool.waiting", **view))
                        self._working.discard(call.id)
                        await self._answer_if_due()
        except CortexError as error:
            await self.client.send(error_event(error))
            await self._give(calls.output_of(call, f"Outcome unknown: {error.message}"))

    async def _give(self, item: Json) -> None:
        await self.to_provider(own_event("conversation.item.create", item=item))
