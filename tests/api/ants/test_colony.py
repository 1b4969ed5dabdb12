import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.api.ants.conftest import hatch
from tests.support.cortex import KEY


def test_only_an_operator_hatches_and_a_name_must_be_free(cortex):
    def attempt(name, headers=None):
        return cortex.http.post("/v1/ants", json={"name": name, "capability": "x"}, headers=headers)

    assert attempt("mine", cortex.key(role="service")).status_code == 403
    assert "already an agent 'boss'" in attempt("boss").text
    assert "small letters" in attempt("../Up").text


async def test_an_mcp_client_calls_an_ant(cortex, provider):
    ant, script = hatch(cortex), provider.script("Four.")
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {KEY}"}) as http,
        Client(streamable_http_client(f"{cortex.url}/v1/agent/mcp", http_client=http)) as client,
    ):
        listed = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool(f"ants__{ant}", {"request": script.prompt})

    assert (f"ants__{ant}" in listed, result.content[0].text) == (True, "Four.")
    assert script.requests[0]["model"] == "small"
