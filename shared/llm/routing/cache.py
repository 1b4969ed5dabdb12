"""Whole answers, kept for the user or key that asked."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from hashlib import sha256
from typing import get_args

import orjson
from pydantic import TypeAdapter

from shared.core.cached import OUTAGE_SECONDS, PATIENCE_SECONDS
from shared.core.errors import Unavailable
from shared.core.json_text import is_json
from shared.core.principal import Principal
from shared.core.sse import SseReader
from shared.llm.codecs import embeddings
from shared.llm.codecs.messages.shapes import COUNT_PROTOCOL
from shared.llm.conversation import ModelRequest, Reply
from shared.llm.events import RelayedText, StreamEvent, TextDelta, Verbatim
from shared.storage.documents import Documents
from shared.storage.expiring import ExpiringValues
from shared.storage.formats import Format

FORMAT = Format("cached answer")
TTL_SECONDS = 7 * 86_400
"""Limit: Seconds that a cached answer is kept. The model is then asked again."""
SHAPES = {kind.__name__: TypeAdapter(kind) for kind in get_args(StreamEvent)}


class AnswerCache:
    """A store that is down or slow costs the saving, never the answer."""

    def __init__(self, documents: Documents) -> None:
        self._values = ExpiringValues(documents, FORMAT, TTL_SECONDS)
        self._down_until = 0.0

    @staticmethod
    def key(caller: Principal, request: ModelRequest, models: list[object]) -> str:
        """`models` says what would answer, so that a changed config never meets an old answer."""
        wire = request.wire
        identity = [wire.protocol, wire.body, wire.betas, models] if wire else [request, models]
        return sha256(
            orjson.dumps([caller.owner, identity], default=repr, option=orjson.OPT_SORT_KEYS)
        ).hexdigest()

    async def get(self, tenant: str, key: str) -> tuple[str, list[str], list[StreamEvent]] | None:
        """The model that answered, what it was not told, and its answer."""
        async with self._unless_slow():
            if self._is_up and (kept := await self._values.get(_partition(tenant, key), key)):
                events = [SHAPES[kind].validate_python(fields) for kind, fields in kept["events"]]
                return kept["model"], kept["dropped"], events
        return None

    @staticmethod
    def frozen(events: list[StreamEvent]) -> list[object]:
        """A copy, since writers change relayed frames."""
        return [[type(event).__name__, asdict(event)] for event in _parsed(events)]

    async def put(
        self, tenant: str, key: str, model: str, dropped: list[str], events: list[object]
    ) -> None:
        async with self._unless_slow():
            if self._is_up:
                value = {"model": model, "dropped": dropped, "events": events}
                await self._values.put(_partition(tenant, key), key, value)

    async def delete(self, tenant: str, key: str) -> None:
        async with self._unless_slow():
            if self._is_up:
                await self._values.delete(_partition(tenant, key), key)

    @property
    def _is_up(self) -> bool:
        return time.monotonic() > self._down_until

    @asynccontextmanager
    async def _unless_slow(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                yield
        except (TimeoutError, Unavailable):
            self._down_until = time.monotonic() + OUTAGE_SECONDS


def is_worth_keeping(request: ModelRequest, reply: Reply) -> bool:
    """Only a whole answer is: asking again may mend any other."""
    if request.written_in(embeddings.PROTOCOL) or request.written_in(COUNT_PROTOCOL):
        return True  # These have no text, and come whole or not at all.
    if not reply.is_whole or (request.wire and "n" in request.wire.untranslated):
        return False  # Of several choices, only the first was read.
    as_json = [call.arguments for call in reply.message.tool_calls]
    if request.options.output and not as_json:
        as_json = [reply.message.text]
    return all(map(is_json, as_json))


def _parsed(events: list[StreamEvent]) -> Iterator[StreamEvent]:
    for event in events:
        if isinstance(event, RelayedText):
            yield TextDelta(event.text)
            yield from (Verbatim(orjson.loads(frame)) for frame in SseReader().feed(event.frames))
        else:
            yield event


def _partition(tenant: str, key: str) -> str:
    return f"{tenant}/cache/{key[:2]}"
