"""One request for a response, however it came: its whole input, its answer and its storing."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from hashlib import sha256

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.responses import EventStream, JsonResponse, WhileConnected
from functions.api.models.agent_model import is_agent, is_run, named_entity, run_for
from functions.api.models.answers import respond
from functions.api.models.responses.approvals import answer_approvals, latest_items, run_answered_by
from functions.api.models.responses.background import stream_of
from functions.api.models.responses.hosted import take_over_file_search
from functions.api.models.responses.reading import Exchange, whole_request
from functions.api.models.responses.run_view import LiveView, ReplyView
from functions.api.models.responses.run_writer import RunWriter
from functions.api.models.responses.threads import own_conversation
from shared.agents.entities import PLAIN
from shared.agents.thread_records import Thread
from shared.core.errors import InvalidRequest
from shared.core.principal import AGENT_MODEL
from shared.core.telemetry.context import current_work
from shared.core.validation import validate
from shared.llm.codecs.responses.agent_items import is_own_verdict
from shared.llm.codecs.responses.read_request import input_items
from shared.llm.codecs.responses.resource import with_output_text
from shared.llm.codecs.responses.shapes import STATE, STATE_FIELDS
from shared.llm.codecs.responses.write_answer import ResponsesAnswerWriter
from shared.llm.conversation import Json, ModelRequest
from shared.llm.guardrails.guard import Guard
from shared.llm.stored_responses import StoredResponse
from shared.runs.log import RunLog, RunRef
from shared.runs.waiting import error_about, is_callers_turn, settled


@dataclass
class ResponseTurn:
    call: Call
    request: ModelRequest
    items: list[Json]
    writer: ResponsesAnswerWriter

    @classmethod
    async def read(cls, call: Call, body: Json, held: Exchange | None = None) -> "ResponseTurn":
        """`held` is one that the request may go on from, whether or not it was stored."""
        state = {name: body[name] for name in STATE_FIELDS if body.get(name) is not None}
        if state:
            validate(STATE, state)
        rest = {name: value for name, value in body.items() if name not in STATE_FIELDS}
        thread = None
        if conversation := state.get("conversation"):
            name = conversation if isinstance(conversation, str) else conversation["id"]
            thread = await own_conversation(call, name, "conversation")
        request = await whole_request(call, rest, held, thread)
        await take_over_file_search(call, request)
        assert request.wire
        if state.get("background"):
            if body.get("store") is False:
                raise InvalidRequest("store: cannot be false in the background", field="store")
            _check_can_be_run(call, request, "background")
            request.wire.body["background"] = True
        if thread:
            await _join(call, request, thread)
        return cls(call, request, input_items(request.wire.body), ResponsesAnswerWriter(request))

    async def answer(self) -> Response:
        if self.writer.response["background"]:
            return await self._in_background(*await self._run())
        has_verdicts = any(map(is_own_verdict, latest_items(self.items)))
        is_kept = "conversation" in self.writer.response
        if has_verdicts or is_kept or is_run(self.call.services.config, self.request):
            return await self._following(*await self._run())
        self.call.check_rate()
        return await respond(self.call, self.request, self.writer, self._store)

    async def _run(self) -> tuple[RunLog, int]:
        call = self.call
        entity = named_entity(call.services.config, self.request)
        if answered := await answer_approvals(call, self.request, self.items, entity):
            call.name_run(answered[0])
            return answered
        call.check_rate()
        dropped: list[str] = []
        found = await run_for(
            call,
            self.request,
            dropped,
            is_followed=not self.writer.response["background"],
            is_all_new="conversation" in self.writer.response,
        )
        call.name_in_header("x-cortex-dropped", dropped)
        return found

    async def _following(self, log: RunLog, after: int) -> Response:
        config = self.call.services.config
        self.writer = writer = RunWriter(self.writer.response, self._included, self._is_strict)
        if self.request.stream:
            pieces = self._streamed(LiveView(config, log, writer, after))
            return EventStream(pieces, config.heartbeat_seconds, writer.heartbeat, writer.error)
        async with WhileConnected(self.call.request.receive):
            await settled(log, is_callers_turn)
        await ReplyView(config, log, writer, after).catch_up()
        if writer.response["status"] == "in_progress":
            message = "The run still waits for the answer to another of its questions."
            raise error_about(log, message, "run_waiting", 409)
        await self._store()
        return JsonResponse(with_output_text(writer.response))

    async def _streamed(self, view: ReplyView) -> AsyncGenerator[bytes, None]:
        async with aclosing(view.events()) as events:
            async for piece in events:
                yield piece
        ending = view.writer.flush()
        await self._store()
        yield ending

    async def _in_background(self, log: RunLog, after: int) -> Response:
        """Its id and its time follow from the run, so a repeated request gives the same one."""
        state = log.state
        answers = (a for a in state.answers.values() if state.asked_in_entry[a.id] == after)
        began_at = next(answers, log.created).at
        digits = sha256(f"{log.ref.id} {log.created.at} {after}".encode()).hexdigest()[:32]
        own = {"id": f"resp_{digits}", "created_at": int(began_at), "status": "queued"}
        self.writer.response |= own
        run = {
            "id": log.ref.id,
            "after": after,
            "include": self._included,
            "is_strict": self._is_strict,
        }
        await self._store(run)
        if self.request.stream:
            return await stream_of(self.call, StoredResponse(self.items, self.writer.response, run))
        return JsonResponse(with_output_text(self.writer.response))

    @property
    def _included(self) -> list[str]:
        assert self.request.wire
        return self.request.wire.body.get("include") or []

    async def _guard(self) -> Guard | None:
        """The run's, if a run answers, since that has its entity's guardrails too."""
        services = self.call.services
        caller = self.call.principal
        if run := current_work().run_id:
            log = services.runs.log(RunRef(caller.tenant, run))
            created = log.state.created or (await log.refresh()).created
            caller = created.caller if created else caller
        return services.router.guardrails.of(caller)

    @property
    def _is_strict(self) -> bool:
        """Whether the client says that it speaks the specification, and not OpenAI's superset."""
        return "openresponses-version" in self.call.request.headers

    async def _store(self, background_run: Json | None = None) -> None:
        response = self.writer.response
        if not response["store"]:
            return
        stored = self.call.services.responses
        caller = self.call.principal
        if run := current_work().run_id:
            await stored.note_run(caller, run, response["id"])
        kept = StoredResponse(self.items, response, background_run)
        await stored.put(caller, await kept.masked(await self._guard()))


async def _join(call: Call, request: ModelRequest, thread: Thread) -> None:
    assert request.wire
    body = request.wire.body
    for other in ("previous_response_id", "thread"):
        if body.get(other):
            raise InvalidRequest(f"{other}: cannot be used with `conversation`", field=other)
    _check_can_be_run(call, request, "conversation")
    for item in latest_items(input_items(body)):
        if run_answered_by(item) not in (None, thread.run):
            message = "input: answers a call that is not of this conversation's latest turn"
            raise InvalidRequest(message, field="input")
    if thread.entity == PLAIN and request.model == AGENT_MODEL and not body.get("entityId"):
        body["entityId"] = await call.services.agents.entities.default_for(call.principal)
    body |= {"thread": thread.id, "conversation": {"id": thread.id}}


def _check_can_be_run(call: Call, request: ModelRequest, field: str) -> None:
    """The agent loop would leave out what only a provider understands."""
    assert request.wire
    if call.services.feature_model(request.model):
        message = f"{field}: is for models and agents, and '{request.model}' is neither"
        raise InvalidRequest(message, field=field, code="unsupported")
    hosted = [name for name in request.wire.untranslated if name.startswith("tools[")]
    lost = [*request.wire.essential, *hosted]
    if lost and not is_agent(call.services.config, request.model):
        message = f"{lost[0]}: is a provider's own, and cannot be used with `{field}`"
        raise InvalidRequest(message, field=field, code="unsupported")
