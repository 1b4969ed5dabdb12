"""Approvals, a client's own tools, messages, cancellation and webhooks."""

import json
import threading
import time
from uuid import uuid4

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from tests.support.cortex import calls_in
from tests.support.processes import eventually
from tests.support.provider import Say

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "Weather", "parameters": SCHEMA}}
SECRET = "whsec_" + "c2VjcmV0" * 4


def charging(provider, *keys):
    return provider.script(Say(calls=[("shop__charge", {"key": key}) for key in keys]), "Done.")


def test_each_answer_reaches_its_own_call(cortex, provider, shop):
    key = uuid4().hex
    script = charging(provider, f"{key}-a", f"{key}-b")
    run = cortex.start_run(script, entity="careful")
    a, b = sorted(cortex.waiting(run), key=lambda pending: pending["arguments"]["key"])
    assert (a["kind"], a["tool"], a["arguments"]) == (
        "approval",
        "shop__charge",
        {"key": f"{key}-a"},
    )

    cortex.answer(run, b, approved=True).raise_for_status()
    eventually(lambda: calls_in(shop.ledger, key))
    cortex.answer(run, a, approved=False, reason="Not that one.").raise_for_status()

    assert cortex.finished(run)["output"] == "Done."
    assert calls_in(shop.ledger, key) == [f"charge {key}-b"]
    assert script.results == [
        "The call was denied, and was not made. The reason given: Not that one.",
        f"charge {key}-b done",
    ]


def test_a_repeated_or_late_answer_changes_nothing(cortex, provider, shop):
    run = cortex.start_run(charging(provider, key := uuid4().hex), entity="careful")
    (pending,) = cortex.waiting(run)

    statuses = [
        cortex.answer(run, pending, approved=yes).status_code for yes in (True, True, False)
    ]
    cortex.finished(run)

    assert (statuses, cortex.answer(run, pending, approved=True).status_code) == (
        [200, 200, 409],
        200,
    )
    assert calls_in(shop.ledger, key) == [f"charge {key}"]
    assert [event["type"] for event in cortex.events(run)].count("pending.created") == 1


def test_cancelling_an_approval_frees_the_thread(cortex, provider, shop):
    thread, script = uuid4().hex, charging(provider, key := uuid4().hex)
    run = cortex.start_run(script, entity="careful", thread=thread)
    (pending,) = cortex.waiting(run)
    hello = {"input": "hello", "thread": thread}
    assert cortex.http.post("/v1/runs", json=hello).json()["error"]["code"] == "thread_busy"

    cortex.http.post(f"/v1/runs/{run}/cancel")
    following = cortex.http.post("/v1/runs", json=hello).json()["id"]

    assert cortex.finished(following)["output"] == "Done."
    assert script.results == ["The run was cancelled before this call had a result."]
    assert (cortex.answer(run, pending, approved=True).status_code, calls_in(shop.ledger, key)) == (
        409,
        [],
    )


def test_an_approved_call_does_not_wait_for_a_slow_one_beside_it(cortex, provider, shop, tmp_path):
    key, gate = uuid4().hex, tmp_path / "gate"
    calls = [("shop__lookup", {"key": "slow", "until": str(gate)}), ("shop__charge", {"key": key})]
    run = cortex.start_run(provider.script(Say(calls=calls), "Done."), entity="careful")
    (pending,) = eventually(lambda: cortex.run(run)["pending"])

    cortex.answer(run, pending, approved=True)

    eventually(lambda: calls_in(shop.ledger, key), 10)
    gate.touch()
    assert cortex.finished(run)["output"] == "Done."


def test_waiting_stops_the_clock_and_some_approvals_are_an_operators(cortex, provider):
    script = provider.script(Say(calls=[("shop__label", {"key": "a"})]), "Done.")
    run = cortex.start_run(script, entity="careful", user="ann")
    (pending,) = cortex.waiting(run)
    time.sleep(3.2)  # Longer than the entity's timeoutSeconds.

    refused = cortex.answer(run, pending, cortex.key(), approved=True)
    cortex.answer(run, pending, approved=True)

    assert (pending["operator_only"], refused.status_code, cortex.finished(run)["output"]) == (
        True,
        403,
        "Done.",
    )


def test_graphql_shows_tools_and_takes_a_clients_result_and_a_message(cortex, provider):
    calls = [
        ("shop__lookup", {"key": "a"}),
        ("weather", {"city": "Oslo", "userMessage": "Asking you"}),
    ]
    script = provider.script(Say(calls=calls), "Rain.")
    tools = json.dumps([WEATHER | {"icon": "☂"}])
    request = cortex.field(
        "sys_entity_agent", text=script.prompt, clientSideTools=tools, chatId="c", stream=True
    )["result"]
    events, news = cortex.progress(request), []
    while not any(info.get("clientSideTool") for info in news):
        news.append(json.loads(next(events)["info"]))
    asked, ids = news[-1], f'requestId: "{request}", toolCallbackId: "{news[-1]["toolCallbackId"]}"'
    result = json.dumps({"sky": "wet", "screenshot": {"base64": "AA==", "mimeType": "image/png"}})

    told = cortex.graphql(
        f"""mutation($r: String!) {{ a: clientToolHeartbeat({ids})
          b: injectAgentMessage(requestId: "{request}", message: "Hurry")
          c: submitClientToolResult({ids}, result: $r, success: true)
          d: submitClientToolResult({ids}, result: "other", success: true) }}""",
        r=result,
    )
    *rest, last = events

    assert told.json() == {"data": {"a": True, "b": True, "c": True, "d": False}}
    assert (asked["toolCallbackName"], asked["toolCallbackMessage"], asked["chatId"]) == (
        "weather",
        "Asking you",
        "c",
    )
    news += [json.loads(event["info"]) for event in rest if event["info"]]
    shown = [
        (m["type"], m.get("icon") or m["success"])
        for info in news
        if (m := info.get("toolMessage"))
    ]
    assert sorted(shown) == [
        ("finish", True),
        ("finish", True),
        ("start", "☂"),
        ("start", "💬"),
        ("start", "🛠️"),
    ]
    assert news[-1] == {"userMessageInjected": True, "count": 1}
    assert json.loads(last["info"])["toolUsed"] == ["shop__lookup", "Weather"]
    assert (script.results[1].startswith('{"sky":"wet"}'), script.sent[-1]) == (True, "Hurry")
    assert "data:image/png;base64,AA==" in json.dumps(script.requests[-1])
    assert not any("clientSideTool" in (event["info"] or "") for event in cortex.progress(request))


def test_a_client_that_stops_its_heartbeats_costs_only_its_call(cortex, provider):
    script = provider.script(Say(calls=[("Weather", {"city": "Oslo"})]), "Sorry.")
    run = cortex.start_run(script, clientSideTools=[WEATHER])
    (pending,) = cortex.waiting(run)

    cortex.http.post(f"/v1/runs/{run}/pending/{pending['id']}/heartbeat").raise_for_status()

    assert cortex.finished(run)["output"] == "Sorry."
    assert script.results[0].startswith("CLIENT_TOOL_HEARTBEAT_TIMEOUT")
    assert cortex.answer(run, pending, result="late").status_code == 409


@pytest.mark.parametrize("stream", [False, True])
def test_a_callers_tool_comes_back_as_a_call_and_its_result_continues_the_run(
    cortex, provider, shop, stream
):
    key = uuid4().hex
    script = provider.script(
        Say("Checking.", [("shop__charge", {"key": key}), ("Weather", {"city": "Oslo"})]), "Rain."
    )

    def ask(messages):
        options = {"model": "cortex-agent/clerk", "messages": messages, "tools": [WEATHER]}
        if not stream:
            return cortex.openai.chat.completions.create(**options).choices[0]
        with cortex.openai.chat.completions.stream(**options) as events:
            return events.get_final_completion().choices[0]

    first = ask(script.messages)
    (call,) = first.message.tool_calls
    said = {"role": "assistant", "content": first.message.content, "tool_calls": [call.to_dict()]}
    history = [*script.messages, said, {"role": "tool", "tool_call_id": call.id, "content": "Wet"}]

    assert (first.finish_reason, first.message.content, call.function.name) == (
        "tool_calls",
        "Checking.",
        "Weather",
    )
    assert [ask(history).message.content for _ in range(2)] == ["Rain.", "Rain."]
    assert (script.results, len(script.requests)) == ([f"charge {key} done", "Wet"], 2)


def test_cancelling_stops_the_model_and_keeps_what_it_said(cortex, provider):
    script = provider.script(Say("Half said", hold=threading.Event()))
    run = cortex.start_run(script)
    next(event for event in cortex.events(run) if event["type"] == "text.delta")

    view = cortex.http.post(f"/v1/runs/{run}/cancel").json()

    assert (view["status"], view["output"]) == ("cancelled", "Half")
    eventually(lambda: script.abandoned)


def test_webhooks_are_signed_and_sent_until_they_are_taken(cortex, provider):
    tries = []

    async def receive(request):
        tries.append(
            (
                request.headers["webhook-id"],
                Webhook(SECRET).verify(await request.read(), dict(request.headers)),
            )
        )
        return web.Response(status=500 if len(tries) == 1 else 204)

    url = provider.serve(receive)
    run = cortex.start_run(
        charging(provider, "hooked"), entity="careful", webhook={"url": url, "secret": SECRET}
    )
    eventually(lambda: len(tries) == 2)
    assert (tries[0], tries[0][1]["type"]) == (tries[1], "run.waiting")

    cortex.answer(run, tries[0][1]["data"]["pending"][0], approved=True)

    eventually(lambda: len(tries) == 3)
    assert (tries[2][1]["type"], tries[2][1]["data"]) == ("run.completed", cortex.run(run))
