"""A namespace, as an MCP client reaches it."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

FACTS = [
    "The staging database runs Postgres 16 in Frankfurt.",
    "The staging database is Postgres 16, hosted in Frankfurt.",
    "Releases go out on Tuesday mornings.",
    "The office cat is called Biscuit.",
    "Invoices are paid within thirty days.",
]


class ToolError(Exception):
    pass


class Memory:
    """`memory.observe(text=…)` is one stateless exchange with /mcp."""

    def __init__(self, cortex, namespace=None, headers=None):
        self._cortex, self._headers = cortex, headers or {}
        self.namespace = namespace or f"n-{uuid4().hex}"

    def __getattr__(self, tool):
        def call(**arguments):
            params = {"name": tool, "arguments": {"namespace": self.namespace, **arguments}}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers = {"accept": "application/json, text/event-stream", **self._headers}
            response = self._cortex.http.post("/mcp", json=body, headers=headers)
            result = response.raise_for_status().json()["result"]
            answer = json.loads(result["content"][0]["text"])
            if result.get("isError"):
                raise ToolError(answer["error"])
            return answer

        return call

    def tell(self, *texts):
        return [self.observe(text=text)["id"] for text in texts]

    def found(self, text, **options):
        return [hit["definition"] for hit in self.query(text=text, **options)["results"]]


@asynccontextmanager
async def over_http(cortex):
    async with httpx2.AsyncClient(headers=dict(cortex.http.headers), timeout=60) as http:
        yield streamable_http_client(f"{cortex.url}/mcp", http_client=http)


def with_the_official_client(reach, *calls):
    """The names of the tools, and each call's answer."""

    async def talk():
        async with reach as server, Client(server) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
            return names, [json.loads(result.content[0].text) for result in results]

    return asyncio.run(talk())
