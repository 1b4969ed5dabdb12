"""What a form needs to edit an agent: the tools on offer, and a save that overwrites nobody's."""

import pytest

from tests.support.cortex import model
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def cortex(start_cortex, tmp_path_factory, provider, shop):
    config = {
        "models": {"m": model(provider)},
        "tool_servers": {"shop": shop.http, "gone": {"url": f"http://127.0.0.1:{free_port()}/mcp"}},
        "ant_colony": {"enabled": True},
        "entityConfig": {
            "careful": {"tools": ["shop__c*"], "approval": {"shop__charge": "operator"}}
        },
    }
    with start_cortex(tmp_path_factory.mktemp("editing"), config) as cortex:
        yield cortex


def offered(cortex, headers=None, **query):
    reply = cortex.http.get("/v1/tools", params=query, headers=headers).raise_for_status()
    return {tool["name"]: tool for tool in reply.json()["data"]}


def test_the_tools_on_offer_are_those_that_an_agent_then_gets(cortex, provider):
    tools = offered(cortex)
    names = [name for name, tool in tools.items() if not tool["comes_with"]]
    cortex.http.post("/v1/entities", json={"id": "all", "tools": names, "lazyToolSearch": False})

    cortex.finished(cortex.start_run(script := provider.script("Hi."), entity="all"))

    given = {tool["function"]["name"] for tool in script.requests[0]["tools"]}
    assert set(names) - given == {"ants"}  # There is no ant yet.
    assert given - set(names) == {"InspectToolResult"}
    assert tools["shop__lookup"]["description"] == "Look up an order."
    assert [tools[name]["approval"] for name in ("shop__lookup", "shop__charge")] == [
        "never",
        "operator",
    ]
    assert tools["memory"]["comes_with"] == "useMemory"
    (warning,) = cortex.http.get("/v1/tools").json()["warnings"]
    assert "gone" in warning


def test_a_workspace_that_is_switched_off_brings_no_tool(cortex, provider):
    settings = {"id": "bare", "tools": ["shop__lookup"], "workspace": False}
    cortex.http.post("/v1/entities", json=settings).raise_for_status()

    cortex.finished(cortex.start_run(script := provider.script("Hi."), entity="bare"))

    given = [tool["function"]["name"] for tool in script.requests[0]["tools"]]
    assert given == ["shop__lookup", "InspectToolResult"]


def test_a_key_is_offered_only_what_it_may_grant(cortex):
    narrow = cortex.key(tools=["shop__look*", "FileCollection"])

    names = [name for name, tool in offered(cortex, narrow).items() if not tool["comes_with"]]

    assert sorted(names) == ["FileCollection", "shop__lookup"]
    for role in ({"role": "user", "user": "ann"}, {"role": "approver"}):
        assert cortex.http.get("/v1/tools", headers=cortex.key(**role)).status_code == 403


def test_patterns_and_places_are_shown_only_to_those_who_may_read_the_agent(cortex):
    service = cortex.key()

    assert offered(cortex, entity="careful")["shop__crash"]["selected_by"] == [
        "*",
        "shop__c*",
        "shop",
    ]
    assert offered(cortex, service, entity="careful")["shop__crash"]["selected_by"] == ["*", "shop"]
    assert "config.json:" in cortex.http.get("/v1/entities/careful").json()["definedAt"]
    assert "definedAt" not in cortex.http.get("/v1/entities/careful", headers=service).json()


@pytest.mark.parametrize("method", ["PATCH", "PUT"])
def test_a_save_over_an_older_version_is_refused(cortex, method):
    first = cortex.http.post("/v1/entities", json={"instructions": "First."}).json()
    path, headers = f"/v1/entities/{first['id']}", {"if-match": f'"{first["version"]}"'}

    theirs = cortex.http.request(method, path, json=first | {"name": "Theirs"}, headers=headers)
    mine = cortex.http.request(method, path, json={"name": "Mine"}, headers=headers)

    assert (theirs.status_code, mine.status_code) == (200, 412)
    assert mine.json()["error"]["code"] == "entity_changed"
    assert cortex.http.get(path).json()["name"] == "Theirs"
