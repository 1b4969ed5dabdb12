"""Faults that users of other agent systems reported."""

import json
from uuid import uuid4

from tests.support.bare_mcp import BareMcp
from tests.support.cortex import calls_in
from tests.support.provider import Raw, Say


def test_a_slow_write_is_sent_once(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": key, "seconds": 0.5})]), "Sent.")

    cortex.agent(script)

    assert (calls_in(shop.ledger, key), script.results) == (
        [f"charge {key}"],
        [f"charge {key} done"],
    )


def test_a_stray_result_or_call_never_reaches_the_provider(cortex, provider):
    script = provider.script("Fine.")
    calls = [
        {"id": name, "type": "function", "function": {"name": "f", "arguments": "{}"}}
        for name in "ab"
    ]
    results = [{"role": "tool", "tool_call_id": name, "content": name} for name in ("b", "stray")]
    messages = [results[1], *script.messages, {"role": "assistant", "tool_calls": calls}, *results]

    run = cortex.http.post("/v1/runs", json={"input": messages}).json()["id"]

    assert (cortex.finished(run)["output"], script.results) == (
        "Fine.",
        ["This call has no result.", "b"],
    )


def test_many_large_events_all_replay(cortex, provider):
    calls = [("shop__lookup", {"key": f"{n}" + "x" * 2000}) for n in range(20)]
    run = cortex.start_run(provider.script(Say(calls=calls), "Done."))

    assert cortex.finished(run)["output"] == "Done."
    assert sum(len(event.get("result", "")) > 2000 for event in cortex.events(run)) == 20


def test_a_result_of_5_mb_travels_by_reference(cortex, provider):
    script = provider.script(
        Say(calls=[("shop__report", {"size": 5_000_000})]),
        Say(
            calls=[
                ("InspectToolResult", {"resultRef": "tr_1", "mode": "tail", "limit": 7}),
                ("InspectToolResult", {"resultRef": "tr_1", "query": "NEEDLE", "limit": 50}),
            ]
        ),
        "Read.",
    )

    assert cortex.finished(cortex.start_run(script))["output"] == "Read."

    envelope, tail, hit = script.results
    assert {
        k: json.loads(envelope)[k] for k in ("resultRef", "contentTotalChars", "compacted")
    } == {"resultRef": "tr_1", "contentTotalChars": 5_000_000, "compacted": True}
    assert (tail, "needle" in hit) == ("[Characters 4999993 to 5000000 of 5000000]\nthe end", True)
    assert len(json.dumps(script.requests[-1])) < 10_000
    assert all("InspectToolResult" in json.dumps(body["tools"]) for body in script.requests)


def test_a_forgotten_session_is_begun_again_once(cortex, provider):
    server = BareMcp(provider, {"ping": ""})

    def restart(always):
        server.session, server.forgets_always = None, always
        return Say(calls=[("own__ping", {})])

    script = provider.script(
        Say(calls=[("own__ping", {})]), lambda _: restart(False), lambda _: restart(True), "End."
    )
    cortex.finished(cortex.start_run(script, mcpConfig={"own": {"url": server.url}}))

    assert (script.results[:2], "unavailable" in script.results[2]) == (
        ["ping {}", "ping {}"],
        True,
    )
    assert 3 <= server.count("initialize") <= 4


def test_a_stream_that_ends_early_is_a_prompt_error_and_is_not_resent(cortex, provider):
    server = BareMcp(provider, {"vanish": "", "ping": ""})
    script = provider.script(
        Say(calls=[("own__vanish", {})]), Say(calls=[("own__ping", {})]), "End."
    )

    cortex.finished(cortex.start_run(script, mcpConfig={"own": {"url": server.url}}), 15)

    assert (script.results[0].startswith("Outcome unknown"), script.results[1]) == (True, "ping {}")
    assert server.count("tools/call") == 2


def test_calls_that_share_an_index_stay_apart(cortex, provider):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return f"data: {json.dumps({'choices': [choice]})}\n\n"

    def call(name, arguments):
        function = {"name": "shop__lookup", "arguments": arguments}
        return chunk(
            {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}
        )

    stream = (
        call("a", '{"key": "1"}')
        + call("b", '{"key": "2"}')
        + call("c", '{"key": ')
        + chunk({}, "tool_calls")
    )
    script = provider.script(
        Raw(200, f"{stream}data: [DONE]\n\n".encode(), "text/event-stream"), "Done."
    )

    cortex.agent(script)

    assert (script.results[:2], "not valid JSON" in script.results[2]) == (
        ["lookup 1 done", "lookup 2 done"],
        True,
    )
