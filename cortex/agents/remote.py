"""Runs on a server, through `/v1/runs`."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from cortex.agents.background import close_with
from cortex.http_client import (
    OUTAGE_STATUSES,
    RECONNECT_SECONDS,
    checked,
    client_options,
    explaining_failures,
    json_of,
)
from shared.core.errors import CortexError
from shared.core.sse import SseReader
from shared.llm.conversation import Json

ANSWER_SECONDS = 230  # As long as Azure lets a request take, with a cold start.
RETRY_SECONDS = 0.5
ENDINGS = ("run.completed", "run.failed", "run.cancelled")


class RemoteConnection:
    def __init__(self, url: str, key: str) -> None:
        self._http = httpx.AsyncClient(**client_options(url, key, ANSWER_SECONDS))
        close_with(self, self._http.aclose)

    async def start(self, body: Json) -> Json:
        return await self._send("POST", "/v1/runs", json=body)

    async def get(self, run: str) -> Json:
        return await self._send("GET", _path(run))

    async def pending(self, entity: str | None, user: str | None) -> list[Json]:
        query = {name: value for name, value in (("entity", entity), ("user", user)) if value}
        found = await self._send("GET", "/v1/pending", params=query)
        return list(found["data"])

    async def answer(self, run: str, pending: str, body: Json) -> Json:
        return await self._send("POST", f"{_path(run)}/pending/{quote(pending, '')}", json=body)

    async def cancel(self, run: str) -> Json:
        return await self._send("POST", f"{_path(run)}/cancel")

    async def rate(self, run: str, score: float, comment: str | None) -> Json:
        body = {"score": score, "comment": comment}
        return await self._send("POST", f"{_path(run)}/feedback", json=body)

    async def prompts(self, run: str) -> list[Json]:
        calls: list[Json] = []
        while True:
            query = {"after": calls[-1]["step"]} if calls else {}
            page = await self._send("GET", f"{_path(run)}/prompts", params=query)
            calls += page["data"]
            if not page["has_more"]:
                return calls

    async def read_file(self, run: str, name: str) -> bytes:
        with explaining_failures(self._http):
            return checked(await self._http.get(f"{_path(run)}/files/{quote(name, '')}")).content

    async def settled(self, run: str) -> Json:
        async for _ in self.events(run, 0):
            pass
        return await self.get(run)

    async def events(self, run: str, after: int) -> AsyncGenerator[Json, None]:
        """From the first, as only the whole log tells whether its end so far has been reached."""
        calls = UnfinishedCalls()
        number = 0
        async with aclosing(self._all_events(run)) as events:
            async for event in events:
                number += 1
                if number > after:
                    yield event
                if event["type"] in ENDINGS:
                    return
                calls.note(event)
                if calls.all_wait and calls.are_those_of(await self.get(run)):
                    return

    async def _all_events(self, run: str) -> AsyncGenerator[Json, None]:
        """Through a restart of the server, and past the limit of one request."""
        seen = 0
        answered_at = time.monotonic()
        while True:
            try:
                async with aclosing(self._events_of_request(run, seen)) as events:
                    async for event in events:
                        seen += 1
                        yield event
                        answered_at = time.monotonic()
                answered_at = time.monotonic()
            except (httpx.TransportError, CortexError) as error:
                is_outage = not isinstance(error, CortexError) or error.status in OUTAGE_STATUSES
                if not is_outage or time.monotonic() > answered_at + RECONNECT_SECONDS:
                    with explaining_failures(self._http):
                        raise
            await asyncio.sleep(RETRY_SECONDS)

    async def _events_of_request(self, run: str, seen: int) -> AsyncGenerator[Json, None]:
        reader = SseReader()
        resume = {"last-event-id": str(seen)}
        async with self._http.stream("GET", f"{_path(run)}/events", headers=resume) as response:
            if not response.is_success:
                await response.aread()
            async for chunk in checked(response).aiter_bytes():
                for event in map(orjson.loads, reader.feed(chunk)):
                    if event["type"] != "error":  # The stream's own, as its server stops.
                        yield event

    async def _send(self, method: str, path: str, **options: Any) -> Json:
        with explaining_failures(self._http):
            reply: Json = json_of(await self._http.request(method, path, **options))
        return reply


class UnfinishedCalls:
    """A run's unfinished tool calls, as far as its events have been read."""

    def __init__(self) -> None:
        self._steps: set[str] = set()
        self._pending: dict[str, str] = {}  # Each one's step, by id.

    def note(self, event: Json) -> None:
        match event["type"]:
            case "pending.created":
                self._pending[event["pending"]["id"]] = event["step"]
                self._steps.add(event["step"])
            case "pending.answered":
                self._pending.pop(event["pending_id"], None)
            case "model.finished":
                self._steps |= {f"{event['step']}/{n}" for n in range(len(event["tool_calls"]))}
            case "run.paused":  # A planned agent's branches all wait.
                self._steps = set(self._pending.values())
            case "tool.finished":
                self._steps.discard(event["step"])

    @property
    def all_wait(self) -> bool:
        return bool(self._pending) and self._steps == set(self._pending.values())

    def are_those_of(self, view: Json) -> bool:
        pending = {each["id"] for each in view["pending"]}
        return view["status"] == "waiting" and pending == self._pending.keys()


def _path(run: str) -> str:
    return f"/v1/runs/{quote(run, '')}"
