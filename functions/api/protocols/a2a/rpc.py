"""JSON-RPC: from a request to its method, and from the result to a reply or a stream."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from a2a import types
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.responses import EventStream, JsonResponse
from functions.api.protocols.a2a import push_configs, sending, task_methods
from functions.api.protocols.a2a.errors import RequestId, error_reply, http_status
from functions.api.protocols.a2a.served import ServedAgent
from functions.api.protocols.a2a.streams import Updates
from shared.agents.fields import check_no_guards
from shared.core.errors import CortexError
from shared.core.sse import HEARTBEAT, sse_event
from shared.llm.conversation import Json

Method = Callable[[ServedAgent, Any], Awaitable[Message | Updates]]
METHODS: dict[str, tuple[type[Message], Method]] = {
    "SendMessage": (types.SendMessageRequest, sending.send),
    "SendStreamingMessage": (types.SendMessageRequest, sending.send_and_stream),
    "GetTask": (types.GetTaskRequest, task_methods.get),
    "ListTasks": (types.ListTasksRequest, task_methods.list_tasks),
    "CancelTask": (types.CancelTaskRequest, task_methods.cancel),
    "SubscribeToTask": (types.SubscribeToTaskRequest, task_methods.subscribe),
    "GetExtendedAgentCard": (types.GetExtendedAgentCardRequest, task_methods.get_card),
    "CreateTaskPushNotificationConfig": (types.TaskPushNotificationConfig, push_configs.create),
    "GetTaskPushNotificationConfig": (types.GetTaskPushNotificationConfigRequest, push_configs.get),
    "ListTaskPushNotificationConfigs": (
        types.ListTaskPushNotificationConfigsRequest,
        push_configs.list_configs,
    ),
    "DeleteTaskPushNotificationConfig": (
        types.DeleteTaskPushNotificationConfigRequest,
        push_configs.delete,
    ),
}
# A message may be a denial.
MAY_STOP = ("CancelTask", "DeleteTaskPushNotificationConfig", "SendMessage", "SendStreamingMessage")


async def answer(call: Call, agent: str) -> Response:
    request_id = None
    try:
        body = await call.json()
        request_id = _id_of(body)
        shape, method = _method_of(call, body)
        if body["method"] not in MAY_STOP:
            call.check_rate()
        params = await call.off_loop_if_large(partial(_params, call, shape), body.get("params"))
        _take_user(call, body.get("params") or {})
        entity = await call.services.agents.entities.get(call.principal, agent, "agent")
        result = await method(ServedAgent(call, entity), params)
    except (errors.A2AError, CortexError) as error:
        headers = error.headers if isinstance(error, CortexError) else None
        return JsonResponse(error_reply(request_id, error), http_status(error), headers)
    if isinstance(result, Message):
        return JsonResponse(_reply(request_id, result))
    return EventStream(
        _events(request_id, result),
        call.services.config.heartbeat_seconds,
        lambda: HEARTBEAT,
        lambda error: sse_event(error_reply(request_id, error)),
    )


def _id_of(body: Json) -> RequestId:
    request_id = body.get("id")
    if body.get("jsonrpc") != "2.0" or not isinstance(request_id, RequestId):
        raise errors.InvalidRequestError("The body should be a JSON-RPC 2.0 request.")
    return request_id


def _method_of(call: Call, body: Json) -> tuple[type[Message], Method]:
    name = body.get("method")
    if not isinstance(name, str):
        raise errors.InvalidRequestError("method: is required")
    version = call.request.headers.get("a2a-version") or "1.0"
    is_of_older_version = name.startswith(("message/", "tasks/"))
    if version.partition(".")[0] != "1" or is_of_older_version:
        raise errors.VersionNotSupportedError("This server speaks A2A 1.0.")
    if name not in METHODS:
        raise errors.MethodNotFoundError(f"method: should be one of {', '.join(METHODS)}")
    return METHODS[name]


def _params(call: Call, shape: type[Message], given: Any) -> Message:
    if not isinstance(given, dict | None):
        raise errors.InvalidParamsError("params: should be an object")
    given = given or {}
    if given.get("tenant") not in (None, "", call.principal.tenant):
        raise errors.InvalidParamsError("tenant: is not the tenant of this key")
    try:
        params = ParseDict(given, shape())
        validate_proto_required_fields(params)
    except (ParseError, TypeError, ValueError, RecursionError) as error:
        raise errors.InvalidParamsError(f"params: {str(error)[:300]}") from None
    except errors.InvalidParamsError as error:
        missing = (error.data or {})["errors"][0]["field"]
        raise errors.InvalidParamsError(f"{missing}: is required") from None
    return params


def _take_user(call: Call, params: Json) -> None:
    """Metadata is the caller's own, but for the fields that say whose the work is."""
    for holder in (params, params.get("message") or {}):
        metadata = call.take_user(holder.get("metadata") or {})
        check_no_guards(metadata)


def _reply(request_id: RequestId, result: Message) -> Json:
    fields = MessageToDict(result)
    if isinstance(result, types.ListTasksResponse):  # These are required even when empty.
        fields = {"tasks": [], "nextPageToken": "", "totalSize": 0} | fields
    return {"jsonrpc": "2.0", "id": request_id, "result": fields}


async def _events(request_id: RequestId, updates: Updates) -> AsyncGenerator[bytes, None]:
    async with aclosing(updates):
        async for page in updates:
            yield b"".join(sse_event(_reply(request_id, update)) for update in page)
