"""Events both ways between a client and a provider, with their usage counted."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from uuid import uuid4

import orjson

from shared.core.errors import CortexError, InvalidRequest, LimitReached, ModelError, Unavailable
from shared.core.json_input import read_message
from shared.features.voice.requests import Opening, checked_event, dig
from shared.features.voice.usage import TRANSCRIBED, SessionCosts
from shared.llm.codecs.chat.write_answer import write_error
from shared.llm.codecs.failures import provider_failure
from shared.llm.codecs.provider_ids import ids_in
from shared.llm.conversation import Json
from shared.llm.providers.realtime import Socket
from shared.llm.routing.endpoint import Endpoint
from shared.services import Services

OURS = "cortex_"  # How the ids of our own events begin.
SETUP_SECONDS, LAST_USAGE_SECONDS, CHECK_SECONDS = 20, 2, 15


class VoiceClient(Protocol):
    async def receive(self) -> str | bytes | None:
        """None once it has left."""

    async def send(self, event: Json) -> None:
        """Waits while it is slow to read. Does nothing once it has left."""

    async def check(self) -> None:
        """Raises if its key is no longer good."""


def own_event(kind: str, **fields: object) -> Json:
    return {"type": kind, "event_id": OURS + uuid4().hex[:24], **fields}


def error_event(error: CortexError, about: object = None) -> Json:
    cause = about if isinstance(about, str) else None
    return own_event("error", error=write_error(error)["error"] | {"event_id": cause})


@dataclass
class Relay:
    """Each side is read only as fast as the other takes its events."""

    services: Services
    client: VoiceClient
    socket: Socket
    endpoint: Endpoint
    opening: Opening

    def __post_init__(self) -> None:
        self._ledger = self.services.accounts.ledger
        self._spending = SessionCosts(self._ledger, self.opening.caller, self.endpoint)
        self._asked: list[str] = []  # Our `response.create`s and the client's, not yet answered.

    async def run(self, greeting: Json, session: Json) -> None:
        """Until either side closes. Raises what should end the session."""
        await self.from_provider(await self._set_up(session) if session else greeting)
        loops = (self._read_client, self._read_provider, self._keep_checking)
        tasks = [asyncio.create_task(loop()) for loop in loops]
        try:
            done, _ = await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            try:
                with suppress(TimeoutError, ModelError):
                    await asyncio.wait_for(self._collect_last_usage(), LAST_USAGE_SECONDS)
            finally:
                self._spending.close()

    async def from_client(self, event: Json) -> None:
        await self.to_provider(event)

    async def from_provider(self, event: Json) -> None:
        await self.client.send(event)

    async def to_provider(self, event: Json) -> None:
        if event["type"] == "response.create":
            event["event_id"] = event.get("event_id") or f"event_{uuid4().hex[:24]}"
            self._asked.append(event["event_id"])
        await self.socket.send(event)

    async def _set_up(self, session: Json) -> Json:
        """The client is greeted only once these settings hold."""
        await self.socket.send(own_event("session.update", session={"type": "realtime"} | session))
        with suppress(TimeoutError):
            async with asyncio.timeout(SETUP_SECONDS):
                while event := await self.socket.receive():
                    if event["type"] == "error":
                        raise provider_failure(None, event)
                    if event["type"] == "session.updated":
                        return event | {"type": "session.created"}
        raise ModelError("The provider did not take the session's settings.")

    async def _read_client(self) -> None:
        while (text := await self.client.receive()) is not None:
            given = None
            try:
                given = await read_message(text, "event")
                event = checked_event(given)
                orjson.dumps(event)  # It reads deeper nesting than it writes.
                self._keep_model(event.get("session", {}))
                await self._check_ids(event)
            except (orjson.JSONDecodeError, orjson.JSONEncodeError):
                error = InvalidRequest("An event should be a JSON object.", code="invalid_json")
                await self.client.send(error_event(error))
            except CortexError as error:
                await self.client.send(error_event(error, dig(given, "event_id")))
            else:
                if event["type"] == "response.create":
                    await self._check()
                    await self._spending.reserve_ahead()
                await self.from_client(event)
                if not self._asked:
                    self._spending.release_ahead()

    async def _check_ids(self, event: Json) -> None:
        """Its items are the session's own, but a stored prompt or voice is the account's."""
        for part in ("session", "response"):
            found = ((f"{part}.{field}", name) for field, name in ids_in(event.get(part)))
            await self.services.router.issued_ids.check(self.opening.caller, found)

    def _keep_model(self, session: Json) -> None:
        """Clients repeat the name that they connected with, which the provider may not know."""
        names = (None, self.opening.model, self.endpoint.provider.target.model)
        if session.pop("model", None) not in names:
            raise InvalidRequest("session.model: cannot be changed", field="session.model")

    async def _read_provider(self) -> None:
        while event := await self.socket.receive():
            await self._count(event)
            await self.from_provider(event)
            if event["type"] in ("response.done", TRANSCRIBED):
                await self._check()

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            await self._check()

    async def _check(self) -> None:
        with suppress(Unavailable):  # A store that is briefly away should not end a conversation.
            await self.client.check()
        await self._ledger.check_budgets(self.opening.caller)
        if (left := self._spending.costs.left) and left() <= 0:
            raise LimitReached("The session has spent its agent's max_cost.")

    async def _count(self, event: Json) -> None:
        await self._spending.count(event)
        match event:
            case {"type": "response.created"}:
                del self._asked[:1]
            case {"type": "error", "error": {"event_id": str(cause)}} if cause in self._asked:
                self._asked.remove(cause)
                self._spending.release_ahead()

    async def _collect_last_usage(self) -> None:
        """An answer that is cut short is billed too, and only its end says for how much."""
        cancelled: set[str] = set()
        while self._spending.under_way or self._asked:
            for response in self._spending.under_way.keys() - cancelled:
                cancelled.add(response)
                await self.socket.send(own_event("response.cancel", response_id=response))
            if not (event := await self.socket.receive()):
                return
            await self._count(event)
