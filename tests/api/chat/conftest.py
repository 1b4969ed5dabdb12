from uuid import uuid4

import pytest

from tests.support.bare_mcp import BareMcp
from tests.support.brain import Brain
from tests.support.cortex import model

# Each kind of answerer, as a request names it.
AGENT = {"entity": "clerk"}
PLANNED = {"entity": "Ada"}
MODEL_ALONE = {"entity": "_plain", "model": "m"}


@pytest.fixture(scope="package")
def planner(provider):
    return Brain(provider)


@pytest.fixture
def brain(planner):
    usual = dict(planner.answers)
    planner.asked.clear()
    yield planner
    planner.answers = usual


@pytest.fixture(scope="package")
def bank(provider):
    return BareMcp(provider, {"pay": ""})


@pytest.fixture(scope="package")
def cortex(start_cortex, tmp_path_factory, provider, bank, planner):
    judged = {"checks": [{"model": "m", "block_if": "It is rude.", "stages": ["input"]}]}
    config = {
        "defaultModelName": "m",
        "models": {
            "m": model(provider),
            "other": model(provider, params={"model": "other"}),
        },
        "prices": {"m": {"input": 100_000, "output": 0}},
        "max_attempts": 1,
        "private_hosts": ["127.0.0.1"],
        "tool_servers": {"bank": {"url": bank.url, "transport": "streamable_http"}},
        "entityConfig": {
            "clerk": {"isDefault": True, "tools": ["bank"]},
            "careful": {"tools": ["bank"], "approval": "always"},
            "banker": {"tools": ["bank"], "useMemory": True},
            "judged": {"tools": ["bank"], "approval": "always", "guardrails": judged},
            "lead": {"tools": [], "agents": ["clerk"]},
            "friend": {"tools": [], "useMemory": True},
            "Ada": {"tools": ["bank"]},
        },
        "agent": {"name": "Ada"},
        "llm_access": {"default": planner.llm()},
        "task_types": [
            {"name": "page", "output_format": "html"},
            {"name": "post", "handler": "builtins.id", "mandatory": False},
        ],
        "history": {"enabled": True},
        "learning": {"complexity_threshold": 0},
        "memory": {"model": "none"},
    }
    with start_cortex(tmp_path_factory.mktemp("chat"), config) as cortex:
        yield cortex


class Chat:
    """One thread, of a user who is new."""

    def __init__(self, cortex):
        self.cortex = cortex
        self.id = uuid4().hex
        self.headers = {"x-cortex-user": f"user-{uuid4().hex}"}

    def call(self, method, path, **options):
        return self.cortex.http.request(method, path, headers=self.headers, **options)

    def post(self, **fields):
        return self.call("POST", "/v1/runs", json={"thread": self.id, **fields})

    def send(self, text=None, **fields):
        """The run, once it has ended. What it asks to do is approved."""
        response = self.post(**fields, **({"input": text} if text else {}))
        assert response.status_code == 202, response.text
        for event in self.cortex.events(response.json()["id"]):
            if event["type"] == "pending.created":
                self.cortex.answer(response.json()["id"], event["pending"], approved=True)
        return self.cortex.run(response.json()["id"])

    def upload(self, name, content):
        form = {"files": {"file": (name, content)}, "data": {"thread": self.id}}
        return self.call("POST", "/v1/files", **form).raise_for_status().json()["id"]

    def said(self):
        messages = self.call("GET", f"/v1/threads/{self.id}/messages").json()["data"]
        return [m["content"] for m in messages if m["role"] != "tool" and m["content"]]


@pytest.fixture
def chat(cortex):
    return Chat(cortex)
