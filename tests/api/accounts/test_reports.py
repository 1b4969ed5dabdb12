"""What an operator is told of endpoints, usage and budgets."""

import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from functions.api.v1 import endpoints
from tests.support.cortex import model
from tests.support.processes import eventually
from tests.support.provider import Say, fail
from tests.support.replies import ReplyChecker

NAMES = ("m", "unpriced", "shaky", "silent", "breaking")


@pytest.fixture(scope="module")
def cortex(start_cortex, tmp_path_factory, provider):
    config = {
        "defaultModelName": "m",
        "models": {name: model(provider) for name in NAMES}
        | {"keyless": model(provider, lacks="ITS_KEY")},
        "prices": {"m": {"input": 10_000, "output": 0}},
        "max_attempts": 1,
        "entityConfig": {"clerk": {"tools": []}, "teller": {"tools": []}},
    }
    with start_cortex(tmp_path_factory.mktemp("reports"), config) as cortex:
        replies = ReplyChecker(cortex.http.get("/v1/openapi.json").json())
        cortex.http.event_hooks["response"].append(replies)
        yield cortex
        assert not replies.faults, replies.faults


def ask(cortex, name, script, headers=None, **fields):
    body = {"model": name, "messages": script.messages} | fields
    return cortex.http.post("/v1/chat/completions", json=body, headers=headers)


def listed(cortex, what, headers=None, **query):
    return cortex.http.get(f"/v1/{what}", params=query, headers=headers).json()["data"]


def endpoint(cortex, name, headers=None):
    return next(each for each in listed(cortex, "endpoints", headers) if each["model"] == name)


def state(cortex, name):
    found = endpoint(cortex, name)
    return found["status"], found["calls"], found["errors"]


def test_an_endpoint_with_no_key_says_so_before_any_call(cortex, provider):
    assert state(cortex, "keyless") == ("no_key", 0, 0)
    assert "ITS_KEY" in endpoint(cortex, "keyless")["problem"]
    assert ask(cortex, "keyless", provider.script("Hi.")).status_code == 503
    assert state(cortex, "keyless") == ("no_key", 1, 1)


def test_each_call_is_counted_once_and_the_last_error_outlives_a_recovery(cortex, provider):
    ask(cortex, "shaky", provider.script(fail(400, "Bad prompt.")))
    ask(cortex, "shaky", provider.script(fail(500, "Disk full.")))
    assert state(cortex, "shaky") == ("unhealthy", 2, 1)
    ask(cortex, "shaky", provider.script("Hi."))
    assert state(cortex, "shaky") == ("healthy", 3, 1)
    assert "Disk full." in endpoint(cortex, "shaky")["last_error"]["message"]
    theirs = endpoint(cortex, "shaky", cortex.key(role="operator", tenant="other"))
    assert (theirs["last_error"]["message"], theirs["calls"]) == (None, None)

    ask(cortex, "breaking", provider.script(Say("One two three", cut_off=True)), stream=True)
    assert state(cortex, "breaking") == ("unhealthy", 1, 1)


def test_an_endpoint_that_hangs_is_unanswered_until_it_answers(cortex, provider, monkeypatch):
    script = provider.script(Say("Late.", wait=600))
    run = cortex.start_run(script, entity="clerk", model="silent")
    eventually(lambda: script.requests)
    assert state(cortex, "silent") == ("unanswered", 1, 0)
    cortex.http.post(f"/v1/runs/{run}/cancel").raise_for_status()
    eventually(lambda: endpoint(cortex, "silent")["waiting"] == 0)
    assert state(cortex, "silent") == ("unanswered", 1, 0)
    ask(cortex, "silent", provider.script("Hi."))
    assert state(cortex, "silent") == ("healthy", 2, 0)

    monkeypatch.setattr(endpoints, "PATIENT_SECONDS", 0)
    monkeypatch.setattr(endpoints, "PATIENT_LATENCIES", 0)
    hold = threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(ask, cortex, "silent", provider.script(Say("Late.", hold=hold)))
        try:
            eventually(lambda: state(cortex, "silent") == ("unanswered", 3, 0))
        finally:
            hold.set()


def test_every_part_of_a_bill_leads_to_requests_and_runs_that_add_up_to_it(cortex, provider):
    tenant = uuid4().hex
    own = cortex.key(role="operator", tenant=tenant)
    app = cortex.http.post("/v1/keys", json={"tenant": tenant}).json()
    for headers in (own, {"cortex-api-key": app["key"]}):
        for user in ({"user": "ann"}, {}):
            for name in ("m", "cortex-agent/clerk", "cortex-agent/teller"):
                ask(cortex, name, provider.script("Hi."), headers, **user).raise_for_status()

    by_agent = listed(cortex, "usage", own, group_by="entity")
    assert [(row["entity"], row["requests"]) for row in by_agent] == [
        (None, 4),
        ("clerk", 4),
        ("teller", 4),
    ]
    for filters in ({}, {"key": app["id"]}, {"user": "ann"}, {"without": "user", "key": app["id"]}):
        (billed,) = listed(cortex, "usage", own, group_by="tenant", **filters)
        behind = listed(cortex, "requests", own, **filters) + listed(cortex, "runs", own, **filters)
        assert len(behind) == billed["requests"]
        assert round(sum(each["cost"] for each in behind), 9) == billed["cost"]
    (clerks,) = listed(cortex, "usage", own, group_by="tenant", entity="clerk", without="user")
    assert (
        clerks["requests"] == len(listed(cortex, "runs", own, entity="clerk", without="user")) == 2
    )
    assert listed(cortex, "runs", own, min_cost=1000) == []
    for what in ("usage", "requests", "runs"):
        refused = cortex.http.get(f"/v1/{what}?without=users").json()["error"]
        assert refused["message"] == "without: does not take 'users'. Did you mean 'user'?"


def test_a_request_says_when_its_cost_leaves_something_out(cortex, provider):
    user = uuid4().hex
    ask(cortex, "m", provider.script("Hi."), user=user)
    ask(cortex, "m", provider.script("Hi."), user=user, service_tier="priority")
    ask(cortex, "unpriced", provider.script("Hi."), user=user)

    costs = [(row["cost"], row["unpriced"]) for row in listed(cortex, "requests", user=user)]

    assert costs == [(None, True), (0.1, True), (0.1, False)]
    assert endpoint(cortex, "m")["price"] == {"input": 10_000, "output": 0}
    assert not endpoint(cortex, "unpriced")["has_price"]


def test_a_used_up_budget_names_every_key_that_it_stops_in_any_tenant(cortex, provider):
    def make(headers=None, **fields):
        key = cortex.http.post("/v1/keys", json=fields, headers=headers).json()
        return key["id"], {"cortex-api-key": key["key"]}

    tenant, keyless = uuid4().hex, uuid4().hex
    first, as_first = make(role="operator", tenant=tenant, budget={"daily": 0.1, "monthly": 5})
    made, as_made = make(as_first)
    replacement, _ = make(replaces=first)
    cortex.http.put("/v1/budgets", json={"tenant": keyless, "daily": 1}).raise_for_status()
    ask(cortex, "m", provider.script("Hi."), as_made).raise_for_status()

    budgets = {budget["key"] or budget["tenant"]: budget for budget in listed(cortex, "budgets")}

    assert (budgets[first]["used_up"], budgets[keyless]["used_up"]) == (["daily"], [])
    assert set(budgets[first]["keys"]) == {first, made, replacement}
    assert ask(cortex, "m", provider.script("Hi."), as_first).status_code == 429
    assert {budget["tenant"] for budget in listed(cortex, "budgets", as_first)} == {tenant}
