"""A message begins a task, answers one that has asked something, or steers one at work."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatchcase
from hashlib import sha256

import orjson
from a2a import types
from a2a.utils.errors import (
    ContentTypeNotSupportedError,
    InvalidParamsError,
    UnsupportedOperationError,
)

from functions.api.http.responses import WhileConnected
from functions.api.protocols.a2a import push_configs
from functions.api.protocols.a2a.answers import TAKEN, answer_or_steer
from functions.api.protocols.a2a.cards import DATA, TEXT, can_seal
from functions.api.protocols.a2a.served import ServedAgent, history_length_in
from functions.api.protocols.a2a.streams import TaskStream, Updates
from shared.agents.fields import FIELDS
from shared.agents.requests import AgentRequest, RunOptions
from shared.conversion.attachments import MAX_FILES
from shared.core.telemetry.context import current_work
from shared.core.validation import validate
from shared.features.a2a.push import PUSH, PushReceiver
from shared.features.a2a.tasks import context_of, data_in
from shared.files.records import thread_list
from shared.llm.conversation import Image, Json, Message, ModelRequest, Part, Text
from shared.runs.log import RunLog

OUTPUT_MODES = (TEXT, DATA, "text", "text/markdown")


async def send(agent: ServedAgent, params: types.SendMessageRequest) -> types.SendMessageResponse:
    """At the request's deadline, the task is returned as it stands."""
    history_length = history_length_in(params.configuration)
    log = await _take(agent, params)
    if not params.configuration.return_immediately:
        with suppress(TimeoutError):
            async with (
                WhileConnected(agent.call.request.receive),
                asyncio.timeout_at(current_work().deadline),
            ):
                await log.wait_until(lambda state: state.status == "waiting")
    return types.SendMessageResponse(task=agent.task(log, history_length))


async def send_and_stream(agent: ServedAgent, params: types.SendMessageRequest) -> Updates:
    history_length = history_length_in(params.configuration)
    log = await _take(agent, params)
    stream = TaskStream(log, agent.task(log, history_length), agent.base_url)
    return stream.updates(ends_if_waiting=True)


async def _take(agent: ServedAgent, params: types.SendMessageRequest) -> RunLog:
    message = params.message
    configuration = params.configuration
    if message.role != types.Role.ROLE_USER:
        raise InvalidParamsError("message.role: should be ROLE_USER")
    accepted = configuration.accepted_output_modes
    if accepted and not any(fnmatchcase(ours, mode) for ours in OUTPUT_MODES for mode in accepted):
        raise ContentTypeNotSupportedError(f"This agent answers in {TEXT} or {DATA}.")
    receiver = None
    if not message.task_id or configuration.HasField("task_push_notification_config"):
        agent.call.check_rate()
    if configuration.HasField("task_push_notification_config"):
        receiver = await push_configs.receiver_of(
            agent, configuration.task_push_notification_config
        )
    if message.reference_task_ids:
        agent.call.name_in_header("x-cortex-dropped", ["referenceTaskIds"])
    digest = sha256(message.SerializeToString(deterministic=True)).hexdigest()
    if message.task_id:
        log = await _continue(agent, message, digest, receiver)
    else:
        log = await _begin(agent, message, digest, receiver)
    agent.call.name_run(log)
    return log


async def _begin(
    agent: ServedAgent, message: types.Message, digest: str, receiver: PushReceiver | None
) -> RunLog:
    """The run's id follows from the message, so one that is sent again finds its task."""
    services = agent.call.services
    caller = agent.call.principal
    log = await services.runs.log_for_key(caller, f"a2a {agent.entity.id} {digest}")
    thread = message.context_id or log.ref.uuid
    validate(FIELDS, {"thread": thread})
    parts = [_part(part) for part in message.parts if not part.HasField("raw")]
    files = await _stored(agent, message, log, thread)
    if not (files or any(part != Text("") for part in parts)):
        raise InvalidParamsError("message.parts: should not be empty")
    sealed: Json = {}
    if can_seal(services):
        sealed = {PUSH: {receiver.id: asdict(receiver)} if receiver else {}, TAKEN: {}}
    request = ModelRequest("", [Message("user", parts)])
    options = RunOptions(thread=thread, files=files, sealed=sealed)
    asked = AgentRequest(caller, request, agent.entity.id, "agent", options)
    await services.agents.starter.start(asked, log, digest)
    return log


def _part(part: types.Part) -> Part:
    match part.WhichOneof("content"):
        case "text":
            return Text(part.text)
        case "data":
            return Text(orjson.dumps(data_in(part)).decode())
        case "url" if part.media_type.startswith("image/") and part.url.startswith("http"):
            return Image(part.url)
        case "url":
            raise ContentTypeNotSupportedError("Only an image may be a url. Send a file as `raw`.")
    raise InvalidParamsError("message.parts: each should have text, data, raw or url")


async def _stored(
    agent: ServedAgent, message: types.Message, log: RunLog, thread: str
) -> list[str]:
    """The ids of the message's files, which go with its thread."""
    parts = [part for part in message.parts if part.HasField("raw")]
    if len(parts) > MAX_FILES:
        raise InvalidParamsError(f"message.parts: are limited to {MAX_FILES} files")
    files = [
        await agent.call.services.files.put(
            agent.call.principal,
            part.filename,
            part.raw,
            mime_type=part.media_type,
            key=f"a2a {log.ref.id} {number}",
            lists=[thread_list(thread)],
        )
        for number, part in enumerate(parts)
    ]
    return [file.id for file in files]


async def _continue(
    agent: ServedAgent, message: types.Message, digest: str, receiver: PushReceiver | None
) -> RunLog:
    log = await agent.run(message.task_id)
    if message.context_id not in ("", context_of(log)):
        raise InvalidParamsError("message.contextId: is not that of the task")
    if log.state.ended:
        raise UnsupportedOperationError("The task has ended. Send its contextId, and no taskId.")
    if any(part.WhichOneof("content") not in ("text", "data") for part in message.parts):
        raise ContentTypeNotSupportedError("A task that has begun takes only text and data.")
    if receiver:
        await push_configs.add(agent, log, receiver)
    await answer_or_steer(agent.call, log, message, digest)
    return log
