import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.hosts.e2e.conftest import FUNCTIONS_TWICE
from tests.support.processes import eventually
from tests.support.provider import Say


@pytest.fixture(scope="session", params=["serve", "functions", FUNCTIONS_TWICE])
def cortex(request, hosts):
    """Also with one delivery, since a second could hide that the first did nothing."""
    return hosts(request.param)


def test_a_run_tells_its_story_in_numbered_events(cortex, provider):
    run = cortex.start_run(provider.script(Say(calls=[("shop__lookup", {"key": "a"})]), "Found."))

    events = list(cortex.events(run))

    assert [(event["id"], event["type"]) for event in events] == [
        (1, "run.created"),
        (2, "run.started"),
        (3, "model.started"),
        (4, "model.finished"),
        (5, "tool.started"),
        (6, "tool.finished"),
        (7, "model.started"),
        (8, "text.delta"),
        (9, "model.finished"),
        (10, "run.completed"),
    ]
    assert list(cortex.events(run, after=6)) == events[6:]
    assert list(cortex.events(run, after=10)) == []
    view = cortex.run(run)
    assert (view["status"], view["output"], view["error"]) == ("completed", "Found.", None)
    assert (view["files"], view["pending"], view["usage"]["total_tokens"]) == ([], [], 30)


def test_deltas_after_the_first_are_batched(cortex, provider):
    text = " ".join(map(str, range(100)))
    run = cortex.start_run(provider.script(Say(text, pause=0.002)))

    deltas = [event["text"] for event in cortex.events(run) if event["type"] == "text.delta"]

    assert "".join(deltas) == text
    assert 1 < len(deltas) < 50


def test_one_idempotency_key_makes_one_run(cortex, provider):
    script, headers = provider.script("Once."), {"idempotency-key": uuid4().hex}

    def post(text):
        return cortex.http.post("/v1/runs", json={"input": text}, headers=headers)

    with ThreadPoolExecutor(5) as pool:
        (run,) = {response.json()["id"] for response in pool.map(post, [script.prompt] * 5)}
    cortex.finished(run)

    assert (post(script.prompt).json()["output"], len(script.requests)) == ("Once.", 1)
    assert post("Something else").status_code == 409


def test_cancelling_stops_the_model_call(cortex, provider):
    script = provider.script(Say("One two", hold=threading.Event()))
    run = cortex.start_run(script)
    eventually(lambda: script.requests)

    answers = [cortex.http.post(f"/v1/runs/{run}/cancel").json()["status"] for _ in range(2)]

    assert answers == ["cancelled", "cancelled"]
    assert eventually(lambda: script.abandoned) == 1
    assert list(cortex.events(run))[-1]["type"] == "run.cancelled"
    assert cortex.http.post(f"/v1/runs/{run}/messages", json={"text": "Late"}).status_code == 409


def test_a_message_sent_during_the_last_answer_is_still_heard(cortex, provider):
    hold = threading.Event()
    script = provider.script(Say("In English.", hold=hold), "En français.")
    run = cortex.start_run(script)
    eventually(lambda: script.requests)

    sent = cortex.http.post(f"/v1/runs/{run}/messages", json={"text": "French, please"})
    hold.set()

    assert (sent.status_code, cortex.finished(run)["output"]) == (202, "En français.")
    assert script.requests[-1]["messages"][-2:] == [
        {"role": "assistant", "content": "In English."},
        {"role": "user", "content": "French, please"},
    ]


def test_a_user_sees_only_their_own_runs_newest_first(cortex, provider):
    user = f"é/{uuid4().hex}"
    own, other = {"x-cortex-user": user.encode()}, {"x-cortex-user": "someone else"}
    runs = [cortex.start_run(provider.script("Hi."), user=user) for _ in range(3)]
    views = [cortex.finished(run) for run in runs]

    first = cortex.http.get("/v1/runs", params={"limit": 2}, headers=own).json()
    second = cortex.http.get("/v1/runs", params={"after": runs[1]}, headers=own).json()

    assert (first["data"] + second["data"], first["has_more"], second["has_more"]) == (
        views[::-1],
        True,
        False,
    )
    assert cortex.http.get("/v1/runs").json()["data"][0] == views[-1]
    assert cortex.http.get("/v1/runs", headers=other).json()["data"] == []
    for method, path in [
        ("GET", ""),
        ("GET", "/events"),
        ("POST", "/cancel"),
        ("POST", "/messages"),
    ]:
        response = cortex.http.request(method, f"/v1/runs/{runs[0]}{path}", headers=other)
        assert response.status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({}, 400, "input"),
        ({"input": ""}, 400, "input"),
        ({"input": 7}, 400, "input"),
        ({"input": [{"role": "user", "content": 7}]}, 400, "input[0].content"),
        ({"input": "Hi", "entity": "nobody"}, 404, "entity"),
        ({"input": "Hi", "entitiy": "clerk"}, 400, "entitiy"),
        ({"input": "Hi", "user": "x" * 300}, 400, "user"),
    ],
)
def test_a_bad_run_is_refused_by_field(cortex, body, status, field):
    response = cortex.http.post("/v1/runs", json=body)

    assert (response.status_code, response.json()["error"]["param"]) == (status, field)


def test_bad_ids_and_cursors_are_refused(cortex, provider):
    run = cortex.finished(cortex.start_run(provider.script("Hi.")))["id"]

    for path in ("run_" + "0" * 32, "x" * 400, "a%23b"):
        assert cortex.http.get(f"/v1/runs/{path}").status_code == 404
    for last in ("-1", "abc", "999"):
        response = cortex.http.get(f"/v1/runs/{run}/events", headers={"last-event-id": last})
        assert response.json()["error"]["param"] == "Last-Event-ID"
    assert cortex.http.get("/v1/runs?limit=0").json()["error"]["param"] == "limit"
    assert (
        cortex.http.post(f"/v1/runs/{run}/pending/p1", json={"approved": True}).status_code == 404
    )
