"""Python agents on a server, and `Client`."""

import sys
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from cortex import Agent, Client, ConfigError, CortexError, create_app, load_config
from tests.support.cortex import KEY, model
from tests.support.provider import Say
from tests.support.python_app import APP, DONE, REFUND


@pytest.fixture(scope="module", autouse=True)
def _own_imports():
    path = list(sys.path)
    yield
    sys.path[:] = path


@pytest.fixture(scope="module")
def cortex(tmp_path_factory, start_cortex, provider, shop):
    folder = tmp_path_factory.mktemp("served")
    desk = f"""
from cortex import MCPServer
desk = Agent("desk", tools=[order, refund, MCPServer("till", **{shop.http})])
scribe = Agent("scribe", tools=["FileCollection"], guardrails={{"pii": "mask"}})
"""
    (folder / "served_shop.py").write_text(APP.replace(", memory=True", "") + desk)
    config = {
        "apps": ["served_shop.py"],
        "models": {"m": model(provider)},
        "entityConfig": {"greedy": {"tools": ["*"], "lazyToolSearch": False}},
        "schedules": [{"name": "s", "cron": "0 0 1 1 *", "entity": "support", "input": "Hi."}],
    }
    with start_cortex(folder, config) as cortex:
        yield cortex


@pytest.fixture(scope="module")
def client(cortex):
    return Client(cortex.url, KEY)


def test_it_is_an_entity_to_every_route(cortex, provider):
    script = provider.script(Say(calls=[("order", {"order_id": 7})]), DONE)

    answer = cortex.chat(script, "cortex-agent/support", user="ann")

    assert answer.choices[0].message.content == DONE
    assert '"customer":"ann"' in script.requests[-1]["messages"][-1]["content"]
    assert cortex.http.get("/v1/entities/support").json()["source"] == "config"
    assert cortex.http.delete("/v1/entities/support").is_error


def test_its_tools_are_reached_only_through_it(cortex, provider):
    made = cortex.http.post("/v1/entities", json={"id": "made", "tools": ["*"]})
    named = cortex.http.post("/v1/entities", json={"id": "named", "tools": ["refund"]})
    assert (made.is_success, named.status_code) == (True, 400)

    for entity in ("default", "greedy", "made"):
        calls = [("order", {"order_id": 7}), ("till__lookup", {"key": "k"})]
        script = provider.script(Say(calls=calls), "No.")
        cortex.agent(script, entity)
        results = [m["content"] for m in script.requests[-1]["messages"] if m["role"] == "tool"]
        assert ["There is no tool" in result for result in results] == [True, True]
    assert cortex.rest("refund", order_id=7, cents=1).status_code == 404
    assert "errors" in cortex.graphql("{ refund(order_id: 7, cents: 1) { result } }").json()


def test_a_client_starts_lists_and_approves(client, provider):
    app = sys.modules["served_shop"]
    support = client.agent(app.support)
    script = provider.script(Say(calls=[REFUND]), DONE)

    started = support.run_sync(script.prompt, user="cy")
    (listed,) = client.waiting(user="cy")
    (typed,) = support.waiting("cy")

    assert (started.status, listed.id, typed.id) == ("waiting", started.id, started.id)
    output = typed.approve(arguments={"cents": 400}).output
    assert output == app.Resolution(refunded_cents=500, reply="Done.")
    assert listed.refresh().output == output.model_dump()


async def test_a_client_streams_up_to_each_wait(client, provider):
    script = provider.script(Say(calls=[REFUND, REFUND, ("order", {"order_id": 7})]), "All done.")
    stream = client.agent("desk").stream(script.prompt)

    first = [event.type async for event in stream]
    await stream.run.approve_async(stream.run.pending[0], wait=False)
    second = [event.type async for event in stream]
    await stream.run.deny_async("Once is enough.", wait=False)
    text = "".join([event.text async for event in stream])

    assert (first.count("pending.created"), first.count("tool.finished")) == (2, 1)
    assert (second[0], second[-1]) == ("pending.answered", "tool.finished")
    assert text == stream.run.output == "All done."


@pytest.mark.parametrize("is_served", [True, False])
def test_a_run_gives_its_files_and_prompts_and_takes_feedback(
    client, provider, tmp_path, is_served
):
    agent = sys.modules["served_shop"].scribe
    write = {"operation": "create", "name": "50% off #1.txt", "content": "Tea."}
    script = provider.script(Say(calls=[("FileCollection", write)]), "Written.")
    if is_served:
        run = client.agent(agent).run_sync(script.prompt, user="di")
    else:
        config = {"models": {"m": model(provider)}, "data_dir": tmp_path}
        run = agent.run_sync(script.prompt, user="di", config=config)

    assert [run.read_file(name) for name in run.files] == [b"Tea."]
    assert [call["request"] for call in run.prompts()] == script.requests
    assert run.feedback is None
    rated = run.rate(0.25, "Write to di@example.com.").refresh().feedback
    assert rated["score"] == 0.25
    assert rated["comment"].startswith("Write to [EMAIL")
    with pytest.raises(CortexError, match="score"):
        run.rate(5)
    with pytest.raises(CortexError, match="has no file 'other'"):
        run.read_file("other")


def test_a_client_is_told_why_it_is_refused(cortex, client):
    with pytest.raises(CortexError, match="Did you mean 'support'"):
        client.agent("suport").run_sync("Hi.")
    with pytest.raises(CortexError) as refused:
        Client(cortex.url, "wrong").waiting()
    assert refused.value.status == 401
    with pytest.raises(TypeError, match="Did you mean 'user'"):
        client.agent("support").run_sync("Hi.", usr="ann")


@pytest.mark.parametrize("read", [dict, load_config])
def test_create_app_takes_agents(tmp_path, provider, read):
    config = read({"models": {"m": model(provider)}, "data_dir": tmp_path, "api_keys": [KEY]})
    agent = Agent("adder", instructions="Keep ${THIS} as it is.")
    agent.tool(lambda a, b: a + b, name="add")
    script = provider.script(Say(calls=[("add", {"a": 1, "b": 2})]), "Three.")
    body = {"model": "cortex-agent/adder", "messages": script.messages}

    with TestClient(create_app(config, agents=[agent])) as http, closing(http):
        http.post("/v1/chat/completions", json=body, headers={"cortex-api-key": KEY})

    system, *_, result = script.requests[-1]["messages"]
    assert (system["content"], result["content"]) == ("Keep ${THIS} as it is.", "3")


AGENT = "from cortex import Agent\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = (", r"bad\d\.py:1: .* never closed"),
        ("\nimport not_installed", r"bad\d\.py:2: ModuleNotFoundError"),
        ("x = 1", "has no agent"),
        (f"{AGENT}a = Agent('a', model='nope')", r"\.py:2: .*there is no model 'nope'"),
        (f"{AGENT}a = Agent('taken')", r"\.py:2: 'taken' is already the name of an agent"),
        (f"{AGENT}a = Agent('a')\nb = Agent('a')", r"\.py:3: 'a' is already .*\.py:2"),
    ],
)
def test_a_file_that_cannot_be_served_is_named_with_its_line(tmp_path, code, cause):
    file = tmp_path / f"bad{len(code) % 10}.py"
    file.write_text(code)

    with pytest.raises(ConfigError, match=cause):
        load_config({"apps": [str(file)], "entityConfig": {"taken": {}}}, environ={})


def test_its_view_says_where_it_is_changed(cortex):
    view = cortex.http.get("/v1/entities/support").json()

    assert (view["isPython"], "served_shop.py:" in view["definedAt"]) == (True, True)
