"""Memory over HTTP: `/mcp`, and the REST routes under `/api`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import orjson
from fastapi import Depends, Query
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.policy import Policy, policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import ANY_ROUTES_QUERY, CurrentCall, GuardedRouter
from shared.core.errors import Forbidden
from shared.features.memory.feature import MemoryFeature
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from shared.features.memory.api import MemoryApi

router = GuardedRouter("Memory", Policy(key_header="x-cortex-token"))
# Each is one tool, whose arguments are the query or the body, and the path's id.
TOOL_ROUTES = {
    ("GET", "stats"): "stats",
    ("GET", "search"): "query",
    ("GET", "recall"): "recall",
    ("GET", "vitals"): "vitals_get",
    ("POST", "observe"): "observe",
    ("POST", "dream"): "dream",
    ("POST", "v2/graph/neighbors"): "neighbors",
    ("GET", "v2/ops"): "ops_query",
    ("POST", "v2/ops"): "ops_append",
    ("PATCH", "v2/ops/{id}"): "ops_update",
    ("GET", "v2/threads"): "threads_list",
    ("POST", "v2/threads"): "thread_create",
    ("PUT", "v2/threads/{id}"): "thread_update",
    ("PUT", "v2/threads/{id}/resolve"): "thread_resolve",
}
SEARCH_NAMES = {"q": "text", "top_k": "limit"}
NOT_TEXT = ("limit", "days", "min_score", "hyde", "lexical")
ONLY_BY_MCP = ("erase", "forget", "find_duplicates")  # They take things away.
Count = Annotated[int, Query(ge=1, le=1000)]
ID_PARAMETER = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}


async def _namespace(namespace: str | None = None, agent: str | None = None) -> str | None:
    return namespace or agent


Namespace = Annotated[str | None, Depends(_namespace)]


@router.get("/api/tools")
async def list_memory_tools(call: CurrentCall, namespace: Namespace) -> Response:
    """List memory's tools, with their schemas.

    On all of memory's routes, `namespace` chooses the namespace. It belongs to the request's user,
    or to the key if the request names none. A browser's token reaches memory only through an agent.
    """
    tools = memory_api(call, namespace).tools()
    specs = [tool.spec() for name, tool in tools.items() if name not in ONLY_BY_MCP]
    views = [
        {"name": spec.name, "description": spec.description, "inputSchema": spec.parameters}
        for spec in specs
    ]
    return JsonResponse({"tools": views})


@router.post("/api/tools/{name}")
async def call_memory_tool(
    call: CurrentCall, namespace: Namespace, name: str, body: Json | None = None
) -> Response:
    """Call one of memory's tools, with its arguments as the body.

    `erase`, `forget` and `find_duplicates` can be called only through `/mcp`.
    """
    if name in ONLY_BY_MCP:
        raise Forbidden(f"'{name}' is called through /mcp, not through REST.")
    return JsonResponse(await memory_api(call, namespace).call(name, body or {}))


@router.get("/api/memories")
async def list_memories(
    call: CurrentCall,
    namespace: Namespace,
    limit: Count = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    category: str | None = None,
) -> Response:
    """List a namespace's memories, newest first."""
    from shared.features.memory.tools.tool import in_full

    api = memory_api(call, namespace)
    client = await api.memories.open(call.principal, api.namespace)
    memories = [m for m in client.graph.memories() if category in (None, m.category)][::-1]
    page = [in_full(memory) for memory in memories[offset : offset + limit]]
    return JsonResponse({"count": len(memories), "memories": page})


@router.get("/api/graph")
async def get_memory_graph(
    call: CurrentCall, namespace: Namespace, limit: Count = 200, around: str | None = None
) -> Response:
    """Get enough of the graph for one picture, as `{count, nodes, edges}`.

    It has the best linked memories, the newest and those near them. With `around`, it has those
    nearest to that id.
    """
    from shared.features.memory.overview import overview

    api = memory_api(call, namespace)
    client = await api.memories.open(call.principal, api.namespace)
    return JsonResponse(overview(client.graph, limit, around))


@router.get("/api/v2/threads/{id}")
@policy(allows_any_query=True)
async def get_memory_thread(call: CurrentCall, namespace: Namespace, id: str) -> Response:
    """Get one of memory's threads of work. These are not conversations."""
    from shared.features.memory.tools.tool import dated

    api = memory_api(call, namespace)
    client = await api.memories.open(call.principal, api.namespace)
    return JsonResponse(dated(client.graph.record("thread", id)))


def _register(method: str, path: str, tool: str) -> None:
    @policy(allows_any_query=True)  # The tool checks its own arguments.
    async def call_its_tool(call: CurrentCall, namespace: Namespace) -> Response:
        given = _in_query(call) if method == "GET" else await call.json(may_be_empty=True)
        return JsonResponse(
            await memory_api(call, namespace).call(tool, given | call.request.path_params)
        )

    call_its_tool.__doc__ = f"Call the tool `{tool}`, whose arguments `GET /api/tools` lists."
    described: Json = {}
    if "{id}" in path:
        described["parameters"] = [ID_PARAMETER]
    if method != "GET":
        described["requestBody"] = {"content": {"application/json": {"schema": {"type": "object"}}}}
    router.add_api_route(
        f"/api/{path}",
        call_its_tool,
        methods=[method],
        name=f"memory_{tool}",
        openapi_extra=described,
    )


for (_method, _path), _tool in TOOL_ROUTES.items():
    _register(_method, _path, _tool)


def _in_query(call: Call) -> Json:
    given: Json = {
        SEARCH_NAMES.get(k, k): v
        for k, v in call.request.query_params.items()
        if k not in ("agent", *ANY_ROUTES_QUERY)
    }
    for name in given.keys() & NOT_TEXT:
        with suppress(orjson.JSONDecodeError):  # The tool says what it should be.
            given[name] = orjson.loads(given[name])
    return given


def memory_api(call: Call, namespace: str | None) -> "MemoryApi":
    from shared.features.memory.api import MemoryApi

    memory = call.services.feature(MemoryFeature)
    return MemoryApi(memory.memories, call.principal, namespace, call.services.agents.entities)
