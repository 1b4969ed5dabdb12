"""What a chat page's request does to its thread.

The thread is the truth. Of the history that a page sends, only two things are taken: its latest
message from the user, and its answers to what the thread's run is really waiting for.
"""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Annotated, Any

import orjson
from pydantic import Field

from functions.api.http.call import Call
from functions.api.protocols.front_ends.following import call_id_of
from shared.agents.entities import Entity
from shared.agents.fields import FIELD_NAMES, MAX_CLIENT_TOOLS, check_spelling, read_fields
from shared.agents.requests import AgentRequest, RunOptions
from shared.agents.rewinding import request_id
from shared.agents.task import AgentTask
from shared.config.diagnosis import read_section
from shared.config.tools import FunctionDefinition
from shared.conversion.attachments import MAX_FILES
from shared.core.errors import Conflict, InvalidRequest, NotFound, TooLarge
from shared.files.hashes import lists_for
from shared.files.records import clean_name, thread_list
from shared.llm.conversation import Json, Message, ModelRequest, Part, Text, ToolSpec
from shared.llm.frames import FileText
from shared.runs.entries import Asked
from shared.runs.log import RunLog
from shared.runs.state import RunState

MAX_ID = 200
# It names a thread, and so becomes part of a URL.
ChatId = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[^/]*[^/.][^/]*$")]


@dataclass(frozen=True)
class PageFile:
    url: str  # Or a stored file's id.
    name: str | None = None


@dataclass(frozen=True)
class PageMessage:
    id: str
    text: str
    files: list[PageFile]

    @property
    def digest(self) -> str:
        return sha256(orjson.dumps(self)).hexdigest()


@dataclass(frozen=True)
class PageDecision:
    approved: bool
    reason: str = ""
    arguments: Json | None = None  # In place of the model's.


@dataclass(frozen=True)
class PageResult:
    value: Any
    is_error: bool = False


@dataclass
class PageRequest:
    chat: str
    message: PageMessage | None = None  # The user's latest.
    has_reply: bool = False  # The page has some of the reply to that message.
    attempt: str = ""  # A message that comes again with another one is answered afresh.
    stops_run: bool = False  # It is answered afresh even while its run is at work.
    decisions: dict[str, PageDecision] = field(default_factory=dict)  # By approval.
    results: dict[str, PageResult] = field(default_factory=dict)  # By call.
    tools: list[Json] = field(default_factory=list)  # Each has a name, description and parameters.
    context: str = ""  # What the page says that its user is looking at.
    fields: Json = field(default_factory=dict)  # The rest, among which a run's own may be.
    dropped: list[str] = field(default_factory=list)


async def latest_run(call: Call, entity: Entity, chat: str) -> RunLog | None:
    """Of the caller's own thread, if that run is this agent's and is still kept."""
    thread = await call.services.agents.threads.find(call.principal, chat)
    if not (thread and thread.entity == entity.id):
        return None
    try:
        return await call.services.runs.get(call.principal, thread.run)
    except NotFound:
        return None


async def run_for(
    call: Call, entity: Entity, request: PageRequest, latest: RunLog | None
) -> RunLog:
    """The chat's `latest` run if the request goes on with that, or else a new one."""
    options = await call.off_loop_if_large(lambda asked: _options(call, asked), request)
    call.name_in_header("x-cortex-dropped", request.dropped)
    if latest and _continues(request, latest):
        if not _only_denies(request, latest):
            call.check_rate()
        _check_not_late(request, latest)
        await _answer(call, request, latest)
        return latest
    call.check_rate()
    message = request.message
    if not message:
        raise InvalidRequest("messages: should have one from the user", field="messages")
    if request.has_reply:
        text = "The chat no longer has the run that these messages end with. Send a new message."
        raise Conflict(text, code="run_ended")
    asked = await _agent_request(call, entity, request, message, options)
    if latest:
        await _make_way(call, request, latest)
    log = call.services.runs.log_for(call.principal, None)
    await call.services.agents.starter.start(asked, log, _fingerprint(request, message))
    return log


def awaited_answers(request: PageRequest, log: RunLog) -> list[Asked]:
    return [asked for asked in log.state.pending.values() if _answer_to(asked, request, log)]


def _answer_to(asked: Asked, request: PageRequest, log: RunLog) -> PageDecision | PageResult | None:
    if asked.kind == "approval":
        return request.decisions.get(asked.id)
    return request.results.get(call_id_of(log, asked))


def _only_denies(request: PageRequest, log: RunLog) -> bool:
    answers = [_answer_to(asked, request, log) for asked in awaited_answers(request, log)]
    return bool(answers) and all(isinstance(a, PageDecision) and not a.approved for a in answers)


def _fingerprint(request: PageRequest, message: PageMessage) -> str:
    return f"{message.digest} {request.attempt}"


def _continues(request: PageRequest, log: RunLog) -> bool:
    message = request.message
    if not message:
        return True
    task = log.task_as(AgentTask)
    assert task.turn
    is_same_turn = message.id == request_id(task.message_id, task.turn.number)
    has_answers = any(_answer_to(asked, request, log) for asked in log.state.asked.values())
    if request.has_reply:
        return is_same_turn or has_answers
    fingerprint = log.created.fingerprint or ""
    if request.stops_run or not fingerprint.startswith(message.digest):
        return False
    if has_answers or not log.state.ended:
        return True
    return fingerprint == _fingerprint(request, message) and log.state.status == "completed"


def _check_not_late(request: PageRequest, log: RunLog) -> None:
    state = log.state
    unanswered = (asked for asked in state.asked.values() if asked.id not in state.answers)
    if state.status == "completed" and any(_answer_to(a, request, log) for a in unanswered):
        text = "The run no longer waits for these results. Send a new message."
        raise Conflict(text, code="run_ended")


async def _answer(call: Call, request: PageRequest, log: RunLog) -> None:
    pending = call.services.agents.pending
    for asked in awaited_answers(request, log):
        match _answer_to(asked, request, log):
            case PageDecision(approved, reason, arguments):
                await pending.approve(call.principal, log, asked.id, approved, reason, arguments)
            case PageResult(value, is_error):
                await pending.submit(call.principal, log, asked.id, value, not is_error)


async def _make_way(call: Call, request: PageRequest, log: RunLog) -> None:
    """A user who writes again has moved on, so the earlier run is cancelled if that loses nothing.

    Otherwise it goes on, and the message is refused in words that a page can show its user.
    """
    state = log.state
    if state.ended or not log.task_as(AgentTask).message_id:
        return
    steps = {asked.step for asked in awaited_answers(request, log)}

    def has_acted_on_answers(state: RunState) -> bool:
        return steps <= state.results.keys() or state.status == "waiting"

    if steps:
        await _answer(call, request, log)
        await log.wait_until(has_acted_on_answers)
    if any(asked.for_operator for asked in state.pending.values()):
        raise _busy("is waiting for approval by staff")
    if state.is_writing:
        raise _busy("is still being carried out")
    await call.services.runs.cancel(log)


def _busy(why: str) -> Conflict:
    message = f"Your last request {why}. Send this message again when it has been answered."
    return Conflict(message, field="thread", code="thread_busy")


def _options(call: Call, request: PageRequest) -> RunOptions:
    taken = FIELD_NAMES - {"thread"}
    unknown = [name for name in request.fields if name not in taken]
    check_spelling(unknown)
    request.dropped += unknown
    fields = {name: value for name, value in request.fields.items() if name in taken}
    options = read_fields(call.principal, fields)
    return replace(options, thread=request.chat, keeps_own_tools=True)


async def _agent_request(
    call: Call, entity: Entity, request: PageRequest, message: PageMessage, options: RunOptions
) -> AgentRequest:
    if not 0 < len(message.id) <= MAX_ID:
        raise InvalidRequest(f"messages: an id has 1 to {MAX_ID} characters", field="messages")
    if not (message.text.strip() or message.files or options.files):
        raise InvalidRequest("messages: the user's has no text and no file", field="messages")
    parts: list[Part] = [Text(message.text)] if message.text else []
    if request.context:
        # As a file, it has no more authority than the user, and is not taken for their words.
        parts.append(FileText("What the page shows", "page", request.context).as_part())
    model_request = ModelRequest("", [Message("user", parts)], stream=True)
    functions = await call.off_loop_if_large(_functions, request.tools)
    if entity.is_planned:  # It returns no calls, and asks for their results as it goes.
        tools = [{"function": function.model_dump()} for function in functions]
        options = replace(options, client_tools=[*options.client_tools, *tools])
    else:
        model_request.tools = [ToolSpec(f.name, f.description, f.parameters) for f in functions]
    files = [*options.files, *await _stored(call, request.chat, message.files)]
    options = replace(options, files=files, message_id=message.id)
    return AgentRequest(
        call.principal, model_request, entity.id, "agent", options, is_followed=True
    )


def _functions(tools: list[Json]) -> list[FunctionDefinition]:
    if len(tools) > MAX_CLIENT_TOOLS:
        raise TooLarge(f"tools: are limited to {MAX_CLIENT_TOOLS}", field="tools")
    given = [{name: value for name, value in tool.items() if value is not None} for tool in tools]
    return [read_section(FunctionDefinition, tool, ("tools", n)) for n, tool in enumerate(given)]


async def _stored(call: Call, chat: str, files: list[PageFile]) -> list[str]:
    """The files' ids. One that is not stored yet becomes an upload for the thread."""
    if len(files) > MAX_FILES:
        raise TooLarge(f"messages: one is limited to {MAX_FILES} files", field="messages")
    services = call.services
    ids = []
    for given in files:
        file = await services.links.own(call.principal, given.url)
        if not file:
            file = await services.links.fetch(call.principal, given.url, "messages", lists=())
            name = clean_name(given.name or file.name)
            lists = [*lists_for(file), thread_list(chat)]
            await services.files.update(file, name=name, lists=lists, expires_at=None)
        ids.append(file.id)
    return ids
