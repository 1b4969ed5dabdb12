"""Runs in this process, on the store that a server with the same config would use."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace

from pydantic import TypeAdapter

from cortex.agents.background import caller_loop, close_with
from cortex.host.host import Host
from shared.accounts.shapes import TENANT
from shared.agents.fields import read_fields
from shared.agents.requests import AgentRequest
from shared.core.errors import InvalidRequest, NotFound
from shared.core.principal import OPERATOR
from shared.core.telemetry.context import Work, doing
from shared.core.validation import validate
from shared.features.python_agents.feature import PythonAgentsFeature
from shared.llm.codecs.chat.read_request import read_messages
from shared.llm.conversation import Json, ModelRequest, text_message
from shared.runs.awaiting_people import awaiting_people
from shared.runs.entries import EpochCause
from shared.runs.events import event_view
from shared.runs.feedback import Comment, rate
from shared.runs.filters import Score
from shared.runs.log import Numbered, RunLog
from shared.runs.views import files_of, run_view
from shared.services import Services

ARGUMENTS: TypeAdapter[Json | None] = TypeAdapter(Json | None)
SCORE: TypeAdapter[float] = TypeAdapter(Score)
COMMENT: TypeAdapter[str | None] = TypeAdapter(Comment | None)


class LocalConnection:
    """It acts as the tenant's operator, and works only on the runs that it is asked about."""

    poll_seconds = 0.25  # How soon it sees what another process adds to a run.

    def __init__(self, host: Host, tenant: str) -> None:
        self._host = host
        self.operator = replace(OPERATOR, tenant=str(validate(TENANT, tenant, ("tenant",))))
        close_with(self, host.stop)

    async def services(self) -> Services:
        return await self._host.services()

    async def start(self, body: Json) -> Json:
        services = await self.services()
        caller = self.operator.acting_for(body.get("user"))
        given = body["input"]
        if not given:
            raise InvalidRequest("input: is empty", field="input")
        messages = (
            [text_message(given)] if isinstance(given, str) else read_messages(given, "input")
        )
        request = ModelRequest(body.get("model") or "", messages)
        asked = AgentRequest(caller, request, body["entity"], "entity", read_fields(caller, body))
        log = services.runs.log_for(caller, None)
        await self._note_caller(log.ref.id)
        with self.working():
            await services.agents.starter.start(asked, log)
        return run_view(log)

    async def get(self, run: str) -> Json:
        return run_view(await self._log(run))

    async def pending(self, entity: str | None, user: str | None) -> list[Json]:
        services = await self.services()
        return await awaiting_people(services.runs, self.operator.acting_for(user), entity)

    async def answer(self, run: str, pending: str, body: Json) -> Json:
        waiting = (await self.services()).agents.pending
        log = await self._log(run)
        await self._note_caller(log.ref.id)
        with self.working():
            if "approved" in body:
                edited = validate(ARGUMENTS, body.get("arguments"), ("arguments",))
                reason = body.get("reason", "")
                await waiting.approve(self.operator, log, pending, body["approved"], reason, edited)
            else:
                await waiting.submit(self.operator, log, pending, body["result"], True)
        return run_view(log)

    async def cancel(self, run: str) -> Json:
        services = await self.services()
        log = await self._log(run)
        with self.working():
            await services.runs.cancel(log)
        return await self._left(log)

    async def rate(self, run: str, score: float, comment: str | None) -> Json:
        services = await self.services()
        log = await self._log(run)
        score = validate(SCORE, score, ("score",))
        comment = validate(COMMENT, comment, ("comment",))
        with self.working():
            await rate(services.runs, services.router.guardrails, log, score, comment)
        return run_view(log)

    async def prompts(self, run: str) -> list[Json]:
        prompts = (await self.services()).sent_prompts
        return [call async for call in prompts.of_run(self.operator, await self._log(run))]

    async def read_file(self, run: str, name: str) -> bytes:
        files = (await self.services()).files
        log = await self._log(run)
        file = files_of(log).get(name)
        if file and (stored := await files.find(log.ref.tenant, file["id"])):
            return await files.whole(stored)
        raise NotFound(f"{run} has no file '{name[:100]}'.", code="file_not_found")

    async def settled(self, run: str) -> Json:
        log = await self._log(run)
        await self._note_caller(log.ref.id)
        while not _is_settled(log):
            log = await self._after_news(log)
        return await self._left(log)

    async def events(self, run: str, after: int) -> AsyncGenerator[Json, None]:
        log = await self._log(run)
        await self._note_caller(log.ref.id)
        while after < log.state.tail or not _is_settled(log):
            async with aclosing(log.follow(after, until=log.state.tail)) as pages:
                page: list[Numbered] = await anext(pages, [])
            for number, entry in page:
                after = number
                yield event_view(entry, log)
            if not page:
                log = await self._after_news(log)

    async def _after_news(self, log: RunLog) -> RunLog:
        """No sweep runs here, so whoever waits for a run that was cut off takes it up."""
        services = await self.services()
        state = log.state
        leases = [claim.until for claim in state.claims.values()]
        if time.time() > max([state.last_at + services.config.lease_seconds, *leases]):
            await resume(services, log, "stall")
        await log.news(self.poll_seconds)
        return log

    async def _left(self, log: RunLog) -> Json:
        """A script may end now, before the worker has passed on the news."""
        services = await self.services()
        services.feature(PythonAgentsFeature).tools.caller_loops.pop(log.ref.id, None)
        with self.working():
            if log.state.ended:
                await services.runs.settle(log)
            else:
                await services.runs.announce(log)
        return run_view(log)

    async def _log(self, run: str) -> RunLog:
        return await (await self.services()).runs.get(self.operator, run)

    async def _note_caller(self, run: str) -> None:
        loops = (await self.services()).feature(PythonAgentsFeature).tools.caller_loops
        loops.pop(run, None)
        if loop := caller_loop.get():
            loops[run] = loop

    @contextmanager
    def working(self) -> Iterator[None]:
        with doing(Work(tenant=self.operator.tenant)):
            yield


async def resume(services: Services, log: RunLog, cause: EpochCause) -> None:
    """With its children. One that waits for those is silent for as long as they are at work."""
    children = await services.agents.driver.calls.children.of(log)
    for child in children:
        is_silent = time.time() > child.state.last_at + services.config.lease_seconds
        if is_silent or cause == "restart":
            await resume(services, child, cause)
    await services.runs.begin_epoch(log, log.state.epoch + 1, cause)


def _is_settled(log: RunLog) -> bool:
    return bool(log.state.ended) or log.state.status == "waiting"
