"""Where an agent is found, and where it is called."""

from starlette.requests import Request
from starlette.responses import Response

from functions.api.http.dialect import Dialect
from functions.api.http.openapi import RawBody
from functions.api.http.policy import Policy, policy
from functions.api.http.responses import JsonResponse, ReplyShape
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.answers import OR_STREAM
from functions.api.protocols.mcp import JsonRpcRequest
from shared.core.errors import CortexError

CARD = "/.well-known/agent-card.json"


class JsonRpcErrorDetails(ReplyShape):
    code: int
    message: str
    data: list[dict[str, str]] | None = None


class JsonRpcErrorReply(ReplyShape):
    jsonrpc: str
    id: str | int | None
    error: JsonRpcErrorDetails


class A2ADialect(Dialect):
    shape = JsonRpcErrorReply

    def respond(self, request: Request, error: CortexError) -> Response:
        from functions.api.protocols.a2a.errors import error_reply

        return JsonResponse(error_reply(None, error), error.status)


router = GuardedRouter("A2A", Policy(dialect=A2ADialect()))


@router.get(CARD)
@policy(is_public=True)
async def get_default_agent_card(call: CurrentCall) -> Response:
    """Get the default agent's card. Without a key, it says only how to call the agent."""
    from functions.api.protocols.a2a.cards import card_response

    return await card_response(call, None)


@router.get("/v1/a2a/{agent}" + CARD)
@policy(is_public=True)
async def get_agent_card(call: CurrentCall, agent: str) -> Response:
    """Get an agent's card. Without a key, it says only how to call the agent."""
    from functions.api.protocols.a2a.cards import card_response

    return await card_response(call, agent)


@router.post("/v1/a2a", responses=OR_STREAM, openapi_extra=RawBody(JsonRpcRequest))
@policy(may_stop=True)
async def serve_default_agent_by_a2a(call: CurrentCall) -> Response:
    """Call the default agent over A2A."""
    return await serve_a2a(call, await call.services.agents.entities.default_for(call.principal))


@router.post("/v1/a2a/{agent}", responses=OR_STREAM, openapi_extra=RawBody(JsonRpcRequest))
@policy(may_stop=True)
async def serve_a2a(call: CurrentCall, agent: str) -> Response:
    """Call an agent with any method of A2A 1.0's JSON-RPC binding.

    A task is a run with the same id, and a context is a thread. The artifact `answer` is the run's
    output, with its sources in `metadata`. Other artifacts link to the run's files. A message may
    hold text, data, files as `raw`, and an image as a `url`. One that is sent again finds its task.

    An approval or a question puts the task in `input-required`. Answer with a message that has the
    `taskId`. An approval takes `yes`, `no`, or a data part with `approved` and perhaps `reason` and
    `arguments`. If several are pending, give each one's `id` there too.

    A stream ends when its task ends or asks something. A chunk with `append: false` replaces the
    text so far. After a lost connection, call `SubscribeToTask`. Each page of `ListTasks` reads all
    the runs that the caller may see, so give a `contextId` where you can.

    Push notifications take an operator's or a service's key. They are sent when the task asks
    something and when it ends, and are retried as webhooks are.
    """
    from functions.api.protocols.a2a.rpc import answer

    return await answer(call, agent)
