"""What a run's history and a thread's turns tell a reader who comes late."""

import json
import re
import threading
from uuid import uuid4

import pytest

from tests.api.gateway.test_money import Payer
from tests.support.bare_mcp import BareMcp
from tests.support.brain import Brain, plan, task
from tests.support.cortex import model
from tests.support.processes import eventually
from tests.support.provider import Say, fail

DOT = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


@pytest.fixture(scope="module")
def bank(provider):
    return BareMcp(provider, {"pay": "", "vanish": ""})


@pytest.fixture(scope="module")
def brain(provider):
    return Brain(provider)


@pytest.fixture(scope="module")
def cortex(start_cortex, tmp_path_factory, provider, bank, brain):
    config = {
        "defaultModelName": "m",
        "models": {
            "m": model(provider),
            "hedged": model(provider, duplicateRequestAfter=0.05),
            "unpriced": model(provider),
        },
        "prices": {name: {"input": 1000, "output": 1000} for name in ("m", "hedged")},
        "private_hosts": ["127.0.0.1"],
        "tool_servers": {"bank": {"url": bank.url, "transport": "streamable_http"}},
        "entityConfig": {
            "clerk": {"isDefault": True, "tools": ["bank"], "approval": {"bank__pay": "always"}},
            "lead": {"tools": [], "agents": ["clerk", "free"]},
            "free": {"tools": [], "model": "unpriced"},
        },
        "agent": {"name": "Ada"},
        "llm_access": {"default": brain.llm()},
        "task_types": [{"name": "ask", "human_in_loop": True}],
        "security": {"secret_scrub_patterns": [r"sk-\d+"]},
    }
    with start_cortex(tmp_path_factory.mktemp("events"), config) as cortex:
        yield cortex


def history(cortex, run):
    return cortex.http.get(f"/v1/runs/{run}/history").raise_for_status().json()["data"]


def turns(cortex, thread, **query):
    return cortex.http.get(f"/v1/threads/{thread}/turns", params=query).raise_for_status().json()


def next_pending(events):
    return next(event for event in events if event["type"] == "pending.created")["pending"]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def test_a_history_is_the_stream_without_pieces_and_with_what_followed_the_end(cortex, provider):
    run = cortex.start_run(provider.script(Say("One two three.", thinking="Count.")))
    streamed = list(cortex.events(run))
    cortex.http.post(f"/v1/runs/{run}/feedback", json={"score": 0}).raise_for_status()
    withdrawn = [cortex.http.delete(f"/v1/runs/{run}/feedback").json() for _ in range(2)]

    *told, rated, unrated = history(cortex, run)

    assert [event["text"] for event in of_type(streamed, "reasoning.delta")] == ["Count."]
    assert told == [event for event in streamed if not event["type"].endswith(".delta")]
    assert of_type(told, "model.finished")[0]["reasoning"] == "Count."
    assert (rated["score"], unrated["score"], withdrawn[1]["feedback"]) == (0, None, None)
    assert run not in cortex.http.get("/v1/runs?min_score=0").text
    later = cortex.http.get(f"/v1/runs/{run}/history", params={"after": rated["id"]})
    assert later.json()["data"] == [unrated]


@pytest.mark.parametrize("is_private", [False, True])
def test_a_request_is_shown_without_instructions_and_a_private_one_only_in_its_thread(
    cortex, is_private
):
    thread = uuid4().hex
    uploads = [
        cortex.http.post("/v1/files", files={"file": file}).json()["id"]
        for file in (("dot.gif", DOT), ("note.txt", b"Its contents."))
    ]
    said = [{"role": "system", "content": "Secret rules."}, {"role": "user", "content": "Look."}]
    body = {"input": said, "files": uploads, "thread": thread, "privateData": is_private}
    run = cortex.http.post("/v1/runs", json=body).json()["id"]

    created, *_ = cortex.events(run)

    files = turns(cortex, thread)["data"][0]["events"][0]["input"][0]["files"]
    assert [(file["id"], file["is_picture"]) for file in files] == [
        (uploads[0], True),
        (uploads[1], False),
    ]
    shown = [{"role": "user", "text": "Look.", "files": files}]
    assert created["input"] == history(cortex, run)[0]["input"] == (None if is_private else shown)


def test_a_turn_keeps_its_outcomes_when_its_run_is_gone(cortex, provider):
    thread, names = uuid4().hex, ("bank__pay", "bank__pay", "bank__vanish", "bank__nothing")
    script = provider.script(*(Say(calls=[(name, {})]) for name in names), fail(400, "No."))
    events = cortex.events(run := cortex.start_run(script, thread=thread, user="ann"))
    cortex.answer(run, next_pending(events), approved=False, reason="Too dear.")
    cortex.answer(run, next_pending(events), approved=True)
    list(events)

    (kept,) = turns(cortex, thread)["data"]
    cortex.http.delete(f"/v1/runs/{run}").raise_for_status()
    (left,) = turns(cortex, thread)["data"]

    assert (kept["run"], left["run"]) == (run, None)
    assert of_type(kept["events"], "pending.answered")[0]["text"] == "Too dear."
    for events in (kept["events"], left["events"]):
        outcomes = [(e["outcome"], "denied" in e) for e in of_type(events, "tool.finished")]
        assert outcomes == [("error", True), ("ok", False), ("unknown", False), ("error", False)]
        assert (events[0]["input"][0]["text"], events[-1]["type"]) == (script.prompt, "run.failed")


def test_a_planned_agents_question_outlasts_its_run_and_secrets_are_masked(cortex, brain):
    asks = Say(calls=[("AskUser", {"question": "Which?"})], thinking="I have sk-1.")
    brain.answers |= {"plan": plan(task("ask")), "ask": [asks, "That one, then."]}
    body = {"input": "Choose, sk-2.", "entity": "Ada", "thread": (thread := uuid4().hex)}
    events = cortex.events(run := cortex.http.post("/v1/runs", json=body).json()["id"])
    cortex.answer(run, next_pending(events), answer="This, sk-3.")
    list(events)

    kept = turns(cortex, thread)
    cortex.http.delete(f"/v1/runs/{run}").raise_for_status()
    (left,) = turns(cortex, thread)["data"]

    assert not re.search(r"\bsk-\d", json.dumps([kept, left]))
    texts = [event["text"] for event in left["events"] if "text" in event]
    assert texts == ["Which?", "This, [redacted].", "That one, then."]


def test_turns_are_paged_and_include_those_of_other_routes_as_they_are_now(cortex, provider):
    thread = cortex.openai.conversations.create(items=[{"role": "user", "content": "Given."}]).id
    for text in ("Kept.", "Taken out."):
        list(cortex.events(cortex.start_run(provider.script(text), input=text, thread=thread)))
    answer, request, *_ = cortex.openai.conversations.items.list(thread)
    cortex.openai.conversations.items.delete(request.id, conversation_id=thread)

    first = turns(cortex, thread, limit=2)
    rest = turns(cortex, thread, after=first["data"][-1]["number"])

    listed = first["data"] + rest["data"]
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [(turn["number"], bool(turn["run"])) for turn in listed] == [(3, 0), (2, 1), (1, 0)]
    assert [[m["text"] for m in t["events"][0]["input"]] for t in listed] == [
        [],
        ["Kept."],
        ["Given."],
    ]
    assert of_type(listed[0]["events"], "model.finished")[0]["text"] == answer.content[0].text


def test_a_message_that_is_repeated_with_its_key_is_taken_once(cortex, provider):
    script = provider.script(Say(calls=[("bank__pay", {})]), "Paid.")
    pending = next_pending(events := cortex.events(run := cortex.start_run(script)))

    def tell(key):
        options = {"json": {"text": "Go on."}, "headers": {"idempotency-key": key}}
        return cortex.http.post(f"/v1/runs/{run}/messages", **options).status_code

    at_work = [tell(key) for key in "aab"]
    cortex.answer(run, pending, approved=True)
    received = of_type(events, "message.received")

    assert (at_work, len(received), [tell("a"), tell("c")]) == ([202] * 3, 2, [202, 409])


def cost_in(events):
    """Each event gives the total of one attempt."""
    totals = {(e["step"], e["attempt"]): e["cost"] or 0 for e in events if "cost" in e}
    return round(sum(totals.values()), 9), any(event.get("unpriced") for event in events)


@pytest.mark.parametrize(
    "case", ["failed", "cancelled", "retried", "hedged", "child", "unpriced", "unpriced_child"]
)
def test_a_runs_cost_is_the_ledgers_in_its_events_its_list_and_its_thread(cortex, provider, case):
    payer, held = Payer(cortex), Say("Half way.", hold=threading.Event())
    inner = provider.script(held)
    asks = {name: Say(calls=[(name, {"task": inner.prompt})]) for name in ("clerk", "free")}
    fields, answer = {
        "failed": ({}, [Say("Lost words.", cut_off=True), fail(400)]),
        "cancelled": ({}, held),
        "retried": ({}, [Say("Lost words.", cut_off=True), "Whole."]),
        "hedged": ({"model": "hedged"}, [Say("Slow.", wait=600), "Quick."]),
        "child": ({"entity": "lead"}, asks["clerk"]),
        "unpriced": ({"model": "unpriced"}, held),
        "unpriced_child": ({"entity": "lead"}, asks["free"]),
    }[case]
    script = provider.script(answer)
    run = payer.post("runs", input=script.prompt, thread="t", **fields).json()["id"]
    if case not in ("failed", "retried", "hedged"):
        eventually(lambda: len(payer.get("runs")["data"]) == 1 + ("child" in case))
        speaker = payer.get("runs")["data"][0]["id"]
        eventually(lambda: of_type(payer.get(f"runs/{speaker}/history")["data"], "text.delta"))
        payer.post(f"runs/{run}/cancel").raise_for_status()
    payer.ended(run)

    def agree():
        total = payer.get("usage")["total"]
        views = [
            payer.get(f"runs/{run}"),
            payer.get("runs")["data"][-1],
            payer.get("threads/t/messages")["data"][-1]["outcome"],
        ]
        shown = {(view["cost"], view["unpriced"]) for view in views}
        shown.add(cost_in(payer.get(f"runs/{run}/history")["data"]))
        is_whole = total["requests"] == (1 if case in ("failed", "cancelled", "unpriced") else 2)
        return is_whole and shown == {(total["cost"], "unpriced" in case)}

    assert eventually(agree)


@pytest.mark.parametrize(
    ("edited", "sent"),
    [
        ('{"n":9007199254740993,"b":true,"a":1.0}', None),
        ('{"n":9007199254740993,"b":1,"a":1}', None),
        ('{"a":1.0,"b":1,"n":9007199254740993}', '{"n":9007199254740993,"b":1,"a":1.0}'),
    ],
)
def test_an_edit_reaches_its_tool_as_it_was_written(cortex, provider, bank, edited, sent):
    proposed = '{"n": 9007199254740993, "b": 1, "a": 1e0}'
    run = cortex.start_run(provider.script(Say(calls=[("bank__pay", proposed)]), "Paid."))
    pending = next_pending(events := cortex.events(run))
    path = f"/v1/runs/{run}/pending/{pending['id']}"

    too_long = cortex.http.post(path, json={"approved": True, "arguments": {"n": 10**24 + 1}})
    cortex.http.post(path, content=f'{{"approved":true,"arguments":{edited}}}').raise_for_status()
    list(events)

    call = [message for message, _ in bank.seen if message["method"] == "tools/call"][-1]
    assert pending["arguments_text"] == '{"n":9007199254740993,"b":1,"a":1.0}'
    assert too_long.json()["error"]["param"] == "arguments"
    assert json.dumps(call["params"]["arguments"], separators=(",", ":")) == (sent or edited)
