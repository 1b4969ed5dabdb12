"""The one way to a model, for routes and agents alike.

A warm call waits for no store. Keys and budgets are cached and read again in the background, rates
are leased in blocks, and usage is added in batches.
"""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace

from shared.config import Config
from shared.config.catalog import kinds_of
from shared.config.models import ModelConfig
from shared.core.cached import PATIENCE_SECONDS
from shared.core.errors import CortexError, InvalidRequest, ModelError, OperatorError
from shared.core.media_kind import Kind
from shared.core.principal import Principal
from shared.core.telemetry.context import current_work
from shared.llm.codecs import embeddings
from shared.llm.codecs.provider_ids import is_kept_by_provider, issues_ids
from shared.llm.conversation import Json, ModelRequest, Reply, Wire
from shared.llm.events import (
    Finished,
    StreamEvent,
    ToolCallStarted,
    Verbatim,
    collect,
    verbatim,
)
from shared.llm.guardrails.answers import guarded_answer, holds_pii
from shared.llm.guardrails.guard import Guard, Guardrails
from shared.llm.guardrails.requests import guarded_request
from shared.llm.media.shapes import MEDIA, Made, MediaRequest
from shared.llm.providers.provider import Batches, Notes
from shared.llm.routing.attempts import Attempts, Begun, begin
from shared.llm.routing.cache import AnswerCache, is_worth_keeping
from shared.llm.routing.call import CallOptions, CallReport
from shared.llm.routing.directory import ANY_NAME, Directory, Model
from shared.llm.routing.endpoint import Endpoint, in_order
from shared.llm.routing.issued_ids import IssuedIds
from shared.llm.routing.metering import Meter
from shared.llm.routing.reasoning import ReasoningMemory
from shared.llm.routing.resending import send_adapting
from shared.llm.routing.sampler import Sampler
from shared.llm.routing.signed_reasoning import (
    origin_of_answer,
    with_origin,
    without_stale_reasoning,
)
from shared.storage.documents import Documents

DEFAULT_HEDGE_SECONDS = 10


def reveal_to_operator(error: CortexError, caller: Principal) -> None:
    """Put the provider's reason in the message, if only the server's operator will read that."""
    is_users_run = caller.user and current_work().run_id  # Its user can read its error too.
    if isinstance(error, OperatorError) and caller.is_root and not is_users_run:
        error.reveal()


class Router:
    def __init__(self, config: Config, documents: Documents, meter: Meter) -> None:
        self.directory = Directory(config)
        self.sampler = Sampler(config, self.directory, documents, meter)
        self.default_model = config.default_model
        self._config = config
        self._meter = meter
        self._cache = AnswerCache(documents)
        self.issued_ids = IssuedIds(documents, config.provider_ids)
        self._reasoning = ReasoningMemory(documents)
        self.guardrails = Guardrails(config, self._ask_for_check)

    def members_for(self, caller: Principal, name: str) -> list[Model]:
        members = self.directory.members(name)
        if caller.models is not None:
            target = self._config.redirected(name)
            is_group = target in self._config.model_groups
            own = () if is_group else (members[0].key, members[0].config.public_name or "")
            # Any name at all leads to a catch-all model, so only its own counts.
            caller.check_model(*(own if ANY_NAME in own else (name, target, *own)))
        return members

    def usual_hedge(self, model: ModelConfig) -> float:
        """The seconds after which a copy of a call is sent, or 0."""
        wanted = model.rest_streaming.enable_duplicate_requests
        if wanted is None:
            wanted = self._config.enable_duplicate_requests
        return model.duplicate_request_after or (DEFAULT_HEDGE_SECONDS if wanted else 0)

    async def reply(self, request: ModelRequest, options: CallOptions) -> Reply:
        """The whole answer, for a caller that streams nothing."""
        return collect([event async for batch in self.answer(request, options) for event in batch])

    async def embed(self, body: Json, options: CallOptions) -> list[embeddings.Vector]:
        """One for each input of a request in OpenAI's shape, in their order."""
        answer = self.answer(embeddings.read_request(body), options)
        (whole,) = verbatim([event async for batch in answer for event in batch])
        return [row["embedding"] for row in sorted(whole["data"], key=lambda r: r.get("index", 0))]

    def answer(
        self, request: ModelRequest, options: CallOptions, report: CallReport | None = None
    ) -> Batches:
        """Every model call passes here, and so through its caller's guardrails."""
        report = report or CallReport()
        if guard := options.guard or self.guardrails.of(options.caller):
            return self._guarded(guard, request, replace(options, guard=guard), report)
        return self._answer(request, options, report)

    async def _guarded(
        self, guard: Guard, request: ModelRequest, options: CallOptions, report: CallReport
    ) -> Batches:
        self.members_for(options.caller, request.model)  # Before any check is paid for.
        guarded = await guarded_request(guard, request)
        lost = request.wire.untranslated + request.wire.betas if request.wire else []
        answer = guarded_answer(guard, guarded, self._answer(guarded, options, report))
        async with aclosing(answer):
            async for batch in answer:
                report.dropped += [name for name in lost if name not in report.dropped]
                yield batch

    async def _ask_for_check(self, caller: Principal, request: ModelRequest) -> Reply:
        """The one call that is not guarded. Whoever set the check chose its model."""
        request.model = request.model or self.default_model
        options = CallOptions(replace(caller, models=None), use_cache=False)
        answer = self._answer(request, options, CallReport())
        return collect([event async for batch in answer for event in batch])

    async def _answer(
        self, request: ModelRequest, options: CallOptions, report: CallReport
    ) -> Batches:
        caller = options.caller
        members = self.members_for(caller, request.model)
        request = await self.issued_ids.checked(caller, request)
        cache_key = self._cache_key(caller, request, members, options.use_cache)
        if cache_key and (kept := await self._cache.get(caller.tenant, cache_key)):
            report.cache = "hit"
            report.model, report.dropped, cached_events = kept
            yield cached_events
            return
        report.cache = cache_key and "miss"
        begun = await self._begin(request, members, options, report)
        endpoint = begun.endpoint
        batch = begun.first
        remembers = request.tools and not options.keeps_reasoning
        remembers = remembers and endpoint.provider.forgets_reasoning(request)
        issuer = endpoint.provider.target.issuer
        if remembers or options.keeps_reasoning:
            report.origin = origin_of_answer(begun.request or request, issuer)
        events: list[StreamEvent] = []
        frozen: list[object] = []
        may_issue_ids = issues_ids(request)
        id_writes = []
        try:
            while True:
                if cache_key:
                    frozen += self._cache.frozen(batch)
                if may_issue_ids:
                    id_writes += self.issued_ids.note(caller, verbatim(batch))
                if remembers or cache_key:
                    events += [event for event in batch if not isinstance(event, Verbatim)]
                if isinstance(batch[-1], Finished):
                    break
                yield batch
                batch = await anext(begun.rest)
        except ModelError as error:
            endpoint.failed(error)
            reveal_to_operator(error, caller)
            raise
        finally:
            await begun.rest.aclose()
        if id_writes and is_kept_by_provider(request):  # Another instance may get the next turn.
            await asyncio.wait(id_writes, timeout=PATIENCE_SECONDS)
        may_be_kept = bool(events) and not holds_pii(options.guard, events)
        if (
            may_be_kept
            and remembers
            and any(isinstance(event, ToolCallStarted) for event in events)
        ):
            answer = with_origin(collect(events).message, report.origin)
            self._reasoning.remember(caller, issuer, request, answer)
        if may_be_kept and cache_key and is_worth_keeping(request, collect(events)):
            await self._cache.put(
                caller.tenant, cache_key, endpoint.shown_model, begun.notes.dropped, frozen
            )
        yield batch

    async def forget(self, request: ModelRequest, options: CallOptions) -> None:
        """Take an answer that turned out to be of no use out of the cache."""
        caller = options.caller
        members = self.directory.members(request.model)
        if guard := self.guardrails.of(caller):
            request = await guarded_request(guard.with_functions_only(), request)
        if key := self._cache_key(caller, request, members, options.use_cache):
            await self._cache.delete(caller.tenant, key)

    def makers_for(self, caller: Principal, name: str, kind: Kind) -> list[Model]:
        members = self.members_for(caller, name)
        for member in members:
            if kind not in kinds_of(member.config):
                message = f"model: '{member.key[:100]}' is no {kind} model"
                raise InvalidRequest(message, field="model", code="wrong_kind_of_model")
        return members

    async def make(self, order: MediaRequest, caller: Principal, report: CallReport) -> Made:
        """Each call is paid for, and gives something new, so none is copied or cached."""
        self.makers_for(caller, order.model, order.kind)
        options = CallOptions(caller, use_cache=False, hedge_after=0)
        request = ModelRequest(order.model, [], wire=Wire(MEDIA, {"order": order}, []))
        answer = self.answer(request, options, report)
        (frame,) = verbatim([event async for batch in answer for event in batch])
        made: Made = frame["made"]
        return made

    async def check_payable(self, caller: Principal, name: str) -> None:
        """For work that will call this model later, where its limits may no longer be known."""
        endpoints = [e for model in self.directory.members(name) for e in model.endpoints]
        await self._meter.admit(caller, endpoints, ModelRequest(name, []))

    async def flush(self) -> None:
        """Wait for the writes that answers have left to the background."""
        await self._reasoning.close()
        await self.issued_ids.close()

    async def close(self) -> None:
        await self.flush()
        await self.directory.close()

    async def _begin(
        self, request: ModelRequest, members: list[Model], options: CallOptions, report: CallReport
    ) -> Begun:
        config = self._config
        caller = options.caller
        if len(members) > 1:
            members = await self.sampler.ranked(members)
        endpoints = [endpoint for model in members for endpoint in in_order(model.endpoints)]
        endpoints = [options.only] if options.only else endpoints
        endpoints = await self._meter.admit(caller, endpoints, request)
        endpoints[0].chosen_at = time.monotonic()
        has_results = any(message.role == "tool" for message in request.messages)
        may_restore = has_results and not options.keeps_reasoning
        under_way = 0

        async def attempt(endpoint: Endpoint) -> Begun:
            nonlocal under_way
            notes = Notes(is_guarded=options.guard is not None)
            report.note_attempt(endpoint, notes)
            sent = request
            if may_restore and endpoint.provider.forgets_reasoning(request):
                sent = await self._reasoning.restore(
                    caller, endpoint.provider.target.issuer, request
                )
            under_way += 1
            try:
                return await self._send(caller, endpoint, sent, notes, is_copy=under_way > 1)
            except CortexError as error:
                is_made_up = endpoint.model not in config.served_models  # By the caller.
                if error.code == "provider_not_found" and is_made_up:
                    error.status = 404
                    error.code = "model_not_found"
                raise
            finally:
                under_way -= 1

        hedge = options.hedge_after
        attempts = Attempts(endpoints, attempt, config.max_attempts, config.max_retry_wait_seconds)
        try:
            begun = await attempts.first_to_begin(
                self.usual_hedge(endpoints[0].config) if hedge is None else hedge
            )
        except OperatorError as error:
            reveal_to_operator(error, caller)
            raise
        report.note_attempt(begun.endpoint, begun.notes)
        return begun

    async def _send(
        self,
        caller: Principal,
        endpoint: Endpoint,
        request: ModelRequest,
        notes: Notes,
        is_copy: bool,
    ) -> Begun:
        """A hedged copy is sent only if the budget has room for it at once."""

        async def send(request: ModelRequest) -> Begun:
            charge = await self._meter.reserve(caller, endpoint, request, may_wait=not is_copy)
            return await begin(endpoint, request, notes, charge)

        fresh = without_stale_reasoning(request, endpoint.provider.target)
        if fresh is not request:
            notes.dropped.append("reasoning")
        return await send_adapting(send, endpoint, fresh, notes)

    def _cache_key(
        self, caller: Principal, request: ModelRequest, members: list[Model], asked: bool | None
    ) -> str | None:
        everywhere = self._config.enable_cache
        for_model = members[0].config.enable_cache
        if False in (asked, for_model, everywhere):  # Any of them can switch it off.
            return None
        if not (asked or for_model or (everywhere and request.options.temperature == 0)):
            return None
        targets = [endpoint.provider.target for model in members for endpoint in model.endpoints]
        return self._cache.key(caller, request, [*targets])
