"""A key that has used up its rate or its budget can still stop and deny, and do nothing more."""

import json
import threading
import time
from types import SimpleNamespace
from uuid import uuid4

import pytest
from websockets.sync.client import connect

from shared.accounts import rates
from tests.support.provider import Say

PAY = Say(calls=[("bank__pay", {})])


@pytest.fixture(autouse=True)
def _one_minute(monkeypatch):
    now = time.time()
    monkeypatch.setattr(rates, "time", SimpleNamespace(time=lambda: now, monotonic=time.monotonic))


class Spent:
    """A key whose one request a minute has begun a run, which waits for an approval."""

    def __init__(self, cortex, provider, begin=None):
        self.cortex = cortex
        self.headers = cortex.key(requests_per_minute=1, tenant=uuid4().hex, role="operator")
        self.script = provider.script(PAY, "Not paid.")
        self.chat = uuid4().hex
        self.first = (begin or begin_run)(self).raise_for_status()
        self.run = self.first.headers["x-cortex-run-id"]
        with cortex.http.stream("GET", f"/v1/runs/{self.run}/events", headers=self.headers) as sse:
            next(line for line in sse.iter_lines() if line == "event: pending.created")
        self.pending = self.view()["pending"][0]["id"]

    def post(self, path, body=None):
        return self.cortex.http.post(path, json=body, headers=self.headers)

    def view(self):
        return self.cortex.http.get(f"/v1/runs/{self.run}", headers=self.headers).json()

    def ending(self):
        self.cortex.http.get(f"/v1/runs/{self.run}/events", headers=self.headers)
        return self.view()["status"], self.view()["output"]


def begin_run(key):
    return key.post("/v1/runs", {"input": key.script.prompt, "entity": "careful"})


def mutate(key, fields):
    return key.post("/graphql", {"query": f"mutation {{ {fields} }}"}).text


def mutate_on_socket(key, fields):
    options = {"subprotocols": ["graphql-transport-ws"], "additional_headers": key.headers}
    with connect(f"ws{key.cortex.url[4:]}/graphql", **options) as socket:
        socket.send(json.dumps({"type": "connection_init"}))
        socket.recv(30)
        payload = {"query": f"mutation {{ {fields} }}"}
        socket.send(json.dumps({"type": "subscribe", "id": "1", "payload": payload}))
        return socket.recv(30)


def a2a(key, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return key.post("/v1/a2a/careful", body).text


def a2a_message(key, text, **fields):
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}]}
    return a2a(key, "SendMessage", message=message | fields)


def is_refused(text):
    return "requests a minute" in text


CANCELS = {
    "runs": lambda key: key.post(f"/v1/runs/{key.run}/cancel").text,
    "graphql": lambda key: mutate(key, f'cancelRequest(requestId: "{key.run}")'),
    "graphql socket": lambda key: mutate_on_socket(key, f'cancelRequest(requestId: "{key.run}")'),
    "a2a": lambda key: a2a(key, "CancelTask", id=key.run),
}


@pytest.mark.parametrize("door", CANCELS)
def test_a_run_is_cancelled_past_the_rate(cortex, provider, door):
    key = Spent(cortex, provider)

    assert not is_refused(CANCELS[door](key))
    assert key.view()["status"] == "cancelled"


def by_run(key, approved):
    return key.post(f"/v1/runs/{key.run}/pending/{key.pending}", {"approved": approved}).text


def by_graphql(key, approved):
    named = f'requestId: "{key.run}", approvalId: "{key.pending}"'
    return mutate(key, f"answerApproval({named}, approved: {json.dumps(approved)})")


def by_a2a(key, approved):
    return a2a_message(key, "yes" if approved else "no", taskId=key.run)


def begin_response(key):
    return key.post("/v1/responses", {"model": "cortex-agent/careful", "input": key.script.prompt})


def verdict_for_response(key, approved, *more):
    first = key.first.json()
    verdict = {"approval_request_id": first["output"][-1]["id"], "approve": approved}
    items = [{"type": "mcp_approval_response", **verdict}, *more]
    return {"model": "cortex-agent/careful", "previous_response_id": first["id"], "input": items}


def by_responses(key, approved, *more):
    return key.post("/v1/responses", verdict_for_response(key, approved, *more)).text


def by_responses_socket(key, approved):
    with connect(f"ws{key.cortex.url[4:]}/v1/responses", additional_headers=key.headers) as socket:
        socket.send(json.dumps({"type": "response.create", **verdict_for_response(key, approved)}))
        return socket.recv(30)


def begin_ag_ui(key, **more):
    asked = {"id": "1", "role": "user", "content": key.script.prompt}
    body = {"threadId": key.chat, "runId": uuid4().hex, "messages": [asked], **more}
    empty = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
    return key.post("/v1/ag-ui/careful", body | empty)


def by_ag_ui(key, approved):
    answer = {"interruptId": key.pending, "status": "resolved", "payload": {"approved": approved}}
    return begin_ag_ui(key, resume=[answer]).text


def begin_page(key, *more):
    asked = {"id": "1", "role": "user", "parts": [{"type": "text", "text": key.script.prompt}]}
    return key.post("/v1/ai-sdk/careful", {"id": key.chat, "messages": [asked, *more]})


def by_page(key, approved):
    approval = {"id": key.pending, "approved": approved}
    part = {"type": "tool-bank__pay", "toolCallId": "c", "state": "approval-responded"}
    reply = {"id": "2", "role": "assistant", "parts": [part | {"approval": approval}]}
    return begin_page(key, reply).text


VERDICTS = {
    "runs": (begin_run, by_run),
    "graphql": (begin_run, by_graphql),
    "a2a": (begin_run, by_a2a),
    "responses": (begin_response, by_responses),
    "responses socket": (begin_response, by_responses_socket),
    "ai sdk": (begin_page, by_page),
    "ag-ui": (begin_ag_ui, by_ag_ui),
}


@pytest.mark.parametrize("door", VERDICTS)
def test_a_call_is_denied_past_the_rate_but_not_approved(cortex, provider, door):
    begin, answer = VERDICTS[door]
    key = Spent(cortex, provider, begin)

    assert is_refused(answer(key, True))
    assert not is_refused(answer(key, False))
    assert key.ending() == ("completed", "Not paid.")


def test_nothing_else_gets_past_the_rate_beside_a_stop(cortex, provider):
    key = Spent(cortex, provider, begin_response)
    cancel = f'cancelRequest(requestId: "{key.run}")'
    steer = f'injectAgentMessage(requestId: "{key.run}", message: "More.")'
    plain = {"model": "m", "instructions": "Write a poem."}
    (denial,) = verdict_for_response(key, False)["input"]
    denial["approval_request_id"] = "not-ours"

    replies = [
        mutate(key, f"{cancel} {steer}"),
        mutate(key, f"{cancel} ... on Mutation {{ {steer} }}"),
        mutate_on_socket(key, f"cancelRequest: {steer}"),
        key.post("/graphql", {"query": "query mutation { __typename }"}).text,
        a2a_message(key, "no"),
        a2a(key, "ListTasks"),
        by_responses(key, False, {"role": "user", "content": "More."}),
        key.post("/v1/responses", {"model": "m", "input": "Hi"}).text,
        key.post("/v1/responses", {"model": "m", "input": [1]}).text,
        key.post("/v1/responses", plain | {"input": [denial]}).text,
        begin_page(key).text,
        begin_ag_ui(key).text,
        key.post("/v1/agent/threads/t/chat", {"text": "Hi"}).text,
        key.post(f"/v1/runs/{key.run}/pending/{key.pending}", {"answer": "More."}).text,
    ]

    assert [reply for reply in replies if not is_refused(reply)] == []
    assert (key.view()["status"], len(key.script.requests)) == ("waiting", 1)


def test_no_route_that_only_stops_is_refused_for_rate(cortex, provider):
    key = Spent(cortex, provider)
    paths = cortex.http.get("/openapi.json").json()["paths"]
    endings = ("/cancel", "/stop", "/reject", "/rollback", "/disconnect", "/logout")
    stops = [path for path in paths if path.endswith(endings)]

    assert len(stops) >= 9
    assert cortex.http.delete("/v1/users/someone", headers=key.headers).status_code == 429
    assert [path for path in stops if key.post(path).status_code == 429] == []
    assert (
        key.post("/v1/agent/threads/t/chat", {"text": "No", "approved": False}).status_code == 409
    )


def test_a_planned_agent_is_told_to_stop_past_the_rate(cortex, brain):
    headers = cortex.key(requests_per_minute=1)
    hold = threading.Event()
    brain.answers["intent"] = Say("{ }", hold=hold)
    begun = cortex.http.post("/api/session", data={"text": "Hmm"}, headers=headers).json()
    run = begun["ui_session_id"]

    def say(message):
        body = {"message": message}
        return cortex.http.post(f"/api/session/{run}/interrupt", json=body, headers=headers)

    assert [say(words).status_code for words in ("More.", "Stop!", "stop")] == [429, 200, 200]
    hold.set()
    cortex.finished(run)


def test_a_denial_stands_when_no_budget_is_left_to_check_its_reason(cortex, provider):
    key = cortex.http.post("/v1/keys", json={"budget": {"daily": 10_000}}).json()
    headers = {"cortex-api-key": key["key"]}
    script = provider.script(["NO", PAY])
    body = {"input": script.prompt, "entity": "judged"}
    run = cortex.http.post("/v1/runs", json=body, headers=headers).raise_for_status().json()["id"]
    (pending,) = cortex.waiting(run)
    cortex.http.patch(f"/v1/keys/{key['id']}", json={"budget": {"daily": 0.01}}).raise_for_status()

    denied = cortex.answer(run, pending, headers, approved=False, reason="Too dear.")

    assert (denied.status_code, denied.json()["pending"]) == (200, [])
    assert "The reason for a denial was left out." in denied.json()["warnings"][0]
