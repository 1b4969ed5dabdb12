"""MCP over HTTP: memory, and agents."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Required

import orjson
from starlette.responses import Response
from starlette.types import Message as Event
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from functions.api.compat.memory import Namespace, memory_api
from functions.api.http.openapi import RawBody
from functions.api.http.policy import Policy, policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.agents.rpc import Offer, ask_and_wait, request_in
from shared.core.errors import NotFound
from shared.features.ants.feature import AntsFeature
from shared.tools.names import safe_name

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

router = GuardedRouter("MCP", Policy(is_oauth_resource=True, allows_any_query=True))


class JsonRpcRequest(TypedDict, total=False):
    jsonrpc: Required[Literal["2.0"]]
    method: Required[str]
    id: str | int
    params: dict[str, Any]


class AgentQuestion(TypedDict):
    input: str


@router.post("/mcp", openapi_extra=RawBody(JsonRpcRequest))
async def serve_mcp(call: CurrentCall, namespace: Namespace) -> Response:
    """Memory as a stateless MCP server, unless `mcp_serves` names the planned agent.

    It has the tools that `GET /api/tools` lists, and also `erase`, `forget` and `find_duplicates`.
    """
    if call.services.config.mcp_serves == "agent":
        return await serve_agent(call)
    from shared.features.memory.mcp_server import mcp_server

    api = memory_api(call, namespace)
    api.memories.check_allowed(call.principal)
    return _Exchange(mcp_server(api), await call.body())


@router.post("/run", openapi_extra=RawBody(AgentQuestion))
@policy(is_oauth_resource=False)
async def ask_planned_agent(call: CurrentCall) -> Response:
    """Ask the planned agent with `{input}`, and get its answer as `{output}`."""
    return await serve_agent(call)


@router.post("/v1/agent/mcp", openapi_extra=RawBody(JsonRpcRequest))
async def serve_agent(call: CurrentCall) -> Response:
    """A body that is not JSON-RPC is an older client's: `{input}` in, and `{output}` out."""
    from shared.features.planning.mcp_server import mcp_server

    config = call.services.config
    starter = call.services.agents.starter
    body = await call.json()
    if "jsonrpc" in body and (config.agent or config.ant_colony.enabled):
        offered = partial(call.services.feature(AntsFeature).offers_to, call.principal)
        name = config.agent.name if config.agent else "Cortex"
        return _Exchange(mcp_server(name, offered), orjson.dumps(body))
    if not config.agent:
        raise NotFound("The config has no `agent`.", code="no_route")
    output = await ask_and_wait(starter, call.principal, config.agent.id, request_in(body))
    return JsonResponse({"output": output})


@router.post("/v1/agents/{agent}/mcp", openapi_extra=RawBody(JsonRpcRequest))
@policy(is_oauth_resource=False)
async def serve_any_agent(call: CurrentCall, agent: str) -> Response:
    """An MCP server whose one tool gives the agent a `request`, and returns its answer."""
    from shared.features.planning.mcp_server import mcp_server

    agents = call.services.agents
    entity = await agents.entities.get(call.principal, agent, "agent")
    name = entity.settings.name or entity.id
    about = entity.settings.description or f"Give a task to the agent {name}."
    ask = partial(ask_and_wait, agents.starter, call.principal, entity.id)

    async def offered() -> dict[str, Offer]:
        return {safe_name(entity.id): Offer(about, ask)}

    return _Exchange(mcp_server(name, offered), await call.body())


class _Exchange(Response):
    """One stateless exchange. Azure Functions runs no lifespan that could keep a manager going."""

    def __init__(self, server: "Server[Any]", body: bytes) -> None:
        super().__init__()
        self._server = server
        self._unread: list[Event] = [{"type": "http.request", "body": body}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        async def replayed() -> Event:
            return self._unread.pop() if self._unread else await receive()

        manager = StreamableHTTPSessionManager(self._server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, replayed, send)
