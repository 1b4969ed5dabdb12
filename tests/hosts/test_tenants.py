"""Every way into the app, tried on one owner's things by other tenants, users and keys."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from itertools import product
from types import SimpleNamespace

import httpx
import pytest
from websockets.sync.client import connect

from functions.api.app import build_app
from tests.api.thread_chat.conftest import GOOGLE, REDIRECT
from tests.support.batches import chat_bodies, jsonl
from tests.support.brain import Brain, plan, task, text_of
from tests.support.cortex import EVENTS, PROGRESS, model, serve
from tests.support.loopback import serving
from tests.support.processes import eventually
from tests.support.provider import PROVIDER_KEY, Say, Script
from tests.support.realtime import realtime_stand_in
from tests.support.replies import ReplyChecker
from tests.support.studio import Studio, picture, spoken
from tests.support.workspaces import sandboxes

MARKER = "zebrafinch"
PRIVATE = f"{MARKER}nest"  # In what is one owner's. The rest is the whole tenant's.
OWNER, USER = "acme", "ann"
# Their names begin like the owner's, which a careless match by prefix would let through.
INTRUDERS = {"acme-2": {}, "acm": {"x-cortex-user": USER}}
NOTE = "Where is the bird kept?"
HELLO = [{"role": "user", "content": NOTE}]
VOICE = {"session": {"type": "realtime", "model": "cortex-agent/mine"}}
BATCH = {"endpoint": "/v1/chat/completions", "completion_window": "24h"}
STORED = f'name: "mine", userId: "{USER}", secret: "s", key: ""'


@dataclass
class Probe:
    """A request that names the owner's things. It never holds the marker itself."""

    door: str  # A route, a GraphQL field or an MCP tool.
    body: object = None
    path: str = ""  # For a route that has parameters.
    intruder: int = 404  # 200 where the same words name something of the intruder's own.
    shows: str = MARKER  # What the owner finds in the answer. If nothing, it only succeeds.
    destroys: int = 0  # Its owner asks these last, in this order.
    headers: dict = field(default_factory=dict)
    files: dict | None = None
    is_servers: bool = False  # It is for the server's operator, so the owner is refused too.


class Parrot(Script):
    """Answers with all that it was sent, so whatever leaks into a prompt comes back."""

    def answer(self, body, turn):
        return Say(text_of(body))


@pytest.fixture
def studio():
    with serving((studio := Studio()).handle) as studio.url:
        yield studio


@pytest.fixture
def realtime():
    with realtime_stand_in() as running:
        yield running


@pytest.fixture
def cortex(tmp_path, provider, google, studio, realtime):
    page = [Say(f"<h1>{PRIVATE}</h1>"), "Another page."]
    made_up = [task(name, purpose=MARKER) for name in ("kept", "dropped")]
    plans = [plan(task("page"), *made_up), *(plan(task(n)) for n in ("made_up", "ask", "page"))]
    question = [Say(calls=[("AskUser", {"question": PRIVATE})]), "Asked."]
    brain = Brain(provider, plan=plans, page=page, ask=question)
    parrot, cached = provider.add(Parrot(())), provider.script([PRIVATE, "Fresh."])
    config = {
        "defaultModelName": "parrot",
        "models": {
            "m": model(provider),
            "parrot": model(provider, params={"model": parrot.prompt}),
            "cached": model(provider, params={"model": cached.prompt}, enableCache=True),
            "talk": model(provider, type="OPENAI-REALTIME", url=f"{realtime.url}/v1/realtime"),
        },
        "providers": {"openai": {"api_key": PROVIDER_KEY, "base_url": f"{studio.url}/v1"}},
        "prices": {name: {"input": 1, "output": 1} for name in ("m", "parrot", "cached")},
        "pathways": {
            "remember": {"prompt": {"prompt": "{{note}} {{text}}", "saveResultTo": "note"}},
            "pay": {"prompt": "Pay", "toolDefinition": {"function": {"name": "Pay"}}},
        },
        "entityConfig": {
            "common": {"tools": [], "workspace": True, "useMemory": True},
            "plain": {"tools": []},
        },
        "google": {"redirect_uri": REDIRECT},
        "memory": {"model": "parrot"},
        "agent": {"name": "Ada"},
        "llm_access": {"default": brain.llm()},
        "task_types": [
            {"name": "page", "output_format": "html"},
            {"name": "ask", "human_in_loop": True},
        ],
        "ant_colony": {"enabled": True},
        "history": {"enabled": True},
        "learning": {"complexity_threshold": 0},
    }
    settings = google.settings | {"WORKSPACE_BACKEND": "bubblewrap"}
    # The sweep leaves a run alone for its first lease, so it changes nothing between two looks.
    settings["CORTEX_LEASE_SECONDS"] = "86400"
    with sandboxes(tmp_path), serve(tmp_path, config, **settings) as cortex:
        # These tests visit every route, so they also show that each reply fits its schema.
        replies = ReplyChecker(cortex.http.get("/v1/openapi.json").json())
        cortex.http.event_hooks["response"].append(replies)
        yield cortex
        assert not replies.faults, "\n".join(dict.fromkeys(replies.faults))
        assert {"create_run", "get_run", "create_key"} <= replies.succeeded
        assert "Traceback" not in cortex.process.output, cortex.process.output


def fill(cortex, provider, google):
    """One of everything, for whoever `cortex` calls as. Returns the ids."""

    def made(path, body, method="POST", **headers):
        response = cortex.http.request(method, path, json=body, headers=headers)
        assert response.is_success, response.text
        return response.json()

    def tool(name, **arguments):
        return made(f"/api/tools/{name}", arguments)

    ids, secret = SimpleNamespace(), f"The bird is kept with the {PRIVATE}."
    ids.key = made("/v1/keys", {"name": MARKER})["id"]
    made("/v1/budgets", {"user": MARKER, "daily": 5}, "PUT")
    entity = {"id": "mine", "name": MARKER, "instructions": MARKER, "tools": ["Pay"]}
    made("/v1/entities", entity | {"approval": {"Pay": "always"}})
    ids.token = made("/v1/tokens", {"entities": ["mine"], "user": USER})["token"]
    made("/v1/ants", {"name": "keeper", "capability": MARKER})
    made("/v1/schedules", {"name": "mine", "cron": "@yearly", "input": PRIVATE})
    response = made("/v1/responses", {"model": "parrot", "input": PRIVATE})
    ids.response, ids.item = response["id"], response["output"][0]["id"]
    ids.conversation = made("/v1/conversations", {"metadata": {"about": PRIVATE}})["id"]
    later = {"model": "parrot", "input": PRIVATE, "conversation": ids.conversation}
    ids.background = made("/v1/responses", later | {"background": True})["id"]
    cortex.http.get(f"/v1/responses/{ids.background}?stream=true")  # Until it has ended.
    ids.said = made(f"/v1/conversations/{ids.conversation}/items", None, "GET")["last_id"]
    made("/v1/chat/completions", {"model": "cached", "messages": HELLO})
    ids.version = made("/v1/entities/mine", None, "GET")["version"]
    ids.payer = made("/v1/usage?group_by=key", None, "GET")["data"][0]["key"]
    cortex.rest("remember", text=PRIVATE, contextId="mine").raise_for_status()
    ids.job = cortex.rest("remember", text=PRIVATE, **{"async": True}).text
    prompt = f'{{prompt: [{{name: "p", prompt: "{MARKER}"}}]}}'
    made(
        "/graphql", {"query": f"mutation {{ putPathway({STORED}, pathway: {prompt}) {{ name }} }}"}
    )

    once = {"idempotency-key": "mine"}
    ids.session = made("/v1/runs", {"input": "Write a page.", "entity": "Ada"}, **once)["id"]
    ids.turn = made("/v1/runs", {"input": secret, "entity": "common", "thread": "mine"})["id"]
    tools = ("Pay", "Pay", "Look", PRIVATE)  # The last is unknown, so it has a result at once.
    script = provider.script(Say(calls=[(name, {"what": PRIVATE}) for name in tools]))
    look = [{"function": {"name": "Look"}}]
    ids.run = cortex.start_run(script, entity="mine", model="m", clientSideTools=look)
    eventually(lambda: len(cortex.waiting(ids.run)) == 3)
    pending = {asked["kind"]: asked["id"] for asked in cortex.waiting(ids.run)}
    ids.approval, ids.client_tool = pending["approval"], pending["client_tool"]
    ids.file = cortex.finished(ids.session)["files"][0]["name"]
    cortex.finished(ids.turn), cortex.finished(ids.job)
    made(f"/v1/run-sets/{PRIVATE}/runs/{ids.turn}", {"checks": {"contains": [PRIVATE]}}, "PUT")
    for name in ("kept", "dropped"):
        made(f"/v1/run-sets/{name}/runs/{ids.turn}", {"checks": {"contains": [PRIVATE]}}, "PUT")
    evaluation = {"entity": "common", "instructions": PRIVATE, "set": "kept", "functions": ["f"]}
    ids.evaluation = cortex.finished(made("/v1/evaluations", evaluation)["id"])["id"]
    eventually(lambda: cortex.http.get(f"/v1/sessions/{ids.session}").is_success)
    ids.learned = cortex.finished(made("/v1/runs", {"input": "Make one up."})["id"])["id"]
    ids.asking = made("/v1/runs", {"input": "Ask me."})["id"]
    ids.question = cortex.waiting(ids.asking)[0]["id"]

    cortex.http.put("/v1/workspaces/common/files/" + PRIVATE, content=PRIVATE).raise_for_status()
    cortex.http.put("/v1/workspaces/common/files/note", content=PRIVATE).raise_for_status()
    workspace = made("/v1/workspaces/common/checkpoint", None)
    ids.workspace, ids.container = workspace["id"], workspace["container"]

    note, handler = {"file": (f"{PRIVATE}.txt", PRIVATE)}, "/api/CortexFileHandler"
    ids.stored = cortex.http.post("/v1/files", files=note).json()["id"]
    for name in ("CortexFileHandler", "MediaFileChunker"):
        cortex.http.post(handler, data={"hash": name}, files=note).raise_for_status()
    template = {"mogrt": (f"{PRIVATE}.mogrt", "PK"), "preview": ("a.gif", "GIF8")}
    ids.template = cortex.http.post("/api/MogrtHandler", files=template).json()["id"]

    ids.article = cortex.http.post("/v1/files", files=note).json()["id"]
    ids.base = made("/v1/vector_stores", {"name": PRIVATE})["id"]
    batch = made(f"/v1/vector_stores/{ids.base}/file_batches", {"file_ids": [ids.article]})
    ids.batch = batch["id"]
    cortex.finished(batch["run_id"])

    lines = {"file": jsonl(chat_bodies(provider.script(PRIVATE), 1))}
    ids.requests = cortex.http.post("/v1/files", data={"purpose": "batch"}, files=lines).json()[
        "id"
    ]
    asked = BATCH | {"input_file_id": ids.requests, "metadata": {"about": PRIVATE}}
    batch = made("/v1/batches", asked)
    ids.model_batch = batch["id"]
    cortex.finished(batch["run_id"])

    ids.picture = cortex.http.post("/v1/files", files={"file": picture()}).json()["id"]
    ids.voice = httpx.URL(made("/v1/realtime/client_secrets", VOICE)["cortex"]["tools_url"]).path

    others = (f"A {PRIVATE} sings at dawn.", f"Feed the {PRIVATE} millet.")
    ids.memory, ids.second, ids.third = (tool("observe", text=t)["id"] for t in (secret, *others))
    tool("link", source_id=ids.memory, target_id=ids.second, relation="related")
    tool("contradict", observation_id=ids.second, memory_id=ids.third, force=True)
    ids.signal = tool("surface")["signals"][0]["id"]
    ids.topic = tool("thread_create", title=PRIVATE, body=PRIVATE)["id"]
    ids.op = tool("ops_append", content=PRIVATE)["id"]

    made("/v1/agent/threads/talk/chat", {"text": secret, "entity": "plain"})
    account = google.account(f"{PRIVATE}@example.com")
    made(f"{GOOGLE}/connect", {"code": account.code(REDIRECT)})
    begun = made(f"{GOOGLE}/authorize", None)
    ids.consent = dict(httpx.URL(httpx.get(begun["url"]).headers["location"]).params)
    return ids


def account_probes(ids):
    key, tenant = f"/v1/keys/{ids.key}", {"tenant": OWNER}
    for query, status in (("", 200), (f"tenant={OWNER}", 403)):
        yield Probe("GET /v1/keys", None, f"/v1/keys?{query}", status)
        yield Probe("GET /v1/requests", None, f"/v1/requests?limit=100&{query}", status, ids.payer)
        yield Probe("GET /v1/budgets", None, f"/v1/budgets?{query}", status)
        yield Probe("GET /v1/usage", None, f"/v1/usage?group_by=key&{query}", status, ids.payer)
    yield Probe("GET /v1/usage", None, f"/v1/usage?group_by=key&key={ids.payer}", 200, ids.payer)
    yield Probe("GET /metrics", intruder=403, shows="", is_servers=True)
    yield Probe("POST /v1/keys", tenant, intruder=403, shows="")
    yield Probe("PUT /v1/budgets", tenant | {"user": "u", "daily": 1}, intruder=403, shows="")
    yield Probe("GET /v1/keys/{id}", path=key)
    yield Probe("PATCH /v1/keys/{id}", {"requests_per_minute": 5}, key)
    yield Probe("DELETE /v1/keys/{id}", path=key, destroys=True)
    door, user = "/v1/users/{user:text}", f"/v1/users/{USER}"
    yield Probe(f"GET {door}/export", None, f"{user}/export", 200, f"files/{ids.stored}")
    for verb, ending in (("GET", "/export"), ("DELETE", ""), ("GET", "/erasure")):
        # The owner's erasure comes after all that needs the user's things.
        path = f"{user}{ending}?tenant={OWNER}"
        yield Probe(f"{verb} {door}{ending}", None, path, 403, "", destroys=2)
    yield Probe("POST /v1/tokens", {"user": USER, "entities": ["mine"]}, shows="")


def conversation_probes(ids):
    door, path = "/v1/conversations/{id}", f"/v1/conversations/{ids.conversation}"
    item_door, item = f"{door}/items/{{item_id}}", f"{path}/items/{ids.said}"
    yield Probe("POST /v1/conversations", {}, intruder=200, shows="")
    yield Probe(f"GET {door}", path=path)
    yield Probe(f"POST {door}", {"metadata": {"about": NOTE}}, path, shows="")
    yield Probe(f"GET {door}/items", path=f"{path}/items")
    yield Probe(f"POST {door}/items", {"items": HELLO}, f"{path}/items", shows="")
    yield Probe(f"GET {item_door}", path=item)
    yield Probe("POST /v1/responses", {"model": "parrot", "input": [{"id": ids.said}, *HELLO]})
    joined = {"model": "parrot", "input": NOTE, "conversation": ids.conversation}
    yield Probe("POST /v1/responses", joined)
    yield Probe(f"DELETE {item_door}", path=item, shows="", destroys=True)
    yield Probe(f"DELETE {door}", path=path, shows="", destroys=True)


def model_probes(ids):
    agent = {"model": "cortex-agent/mine", "messages": HELLO, "max_tokens": 99}
    for door in ("POST /v1/chat/completions", "POST /v1/messages"):
        yield Probe(door, agent)
        for thread in ({"thread": "mine"}, {}):  # With none, only the entity's memory can tell.
            yield Probe(door, agent | {"model": "cortex-agent/common"} | thread, intruder=200)
    yield Probe("POST /v1/chat/completions", {"model": "cached", "messages": HELLO}, intruder=200)
    yield Probe("POST /v1/completions", {"model": "cortex-agent/mine", "prompt": NOTE})
    again = {"model": "parrot", "input": NOTE, "previous_response_id": ids.response}
    yield Probe("POST /v1/responses", again)
    response = f"/v1/responses/{ids.response}"
    yield Probe("GET /v1/responses/{id}", path=response)
    yield Probe("GET /v1/responses/{id}/input_items", path=f"{response}/input_items")
    yield Probe("POST /v1/responses/compact", again)
    yield Probe("SOCKET /v1/responses", again | {"type": "response.create"})
    reference = {"type": "item_reference", "id": ids.item}
    yield Probe("POST /v1/responses", {"model": "parrot", "input": [reference, *HELLO]})
    background = f"/v1/responses/{ids.background}"
    yield Probe("GET /v1/responses/{id}", path=f"{background}?stream=true")
    yield Probe("POST /v1/responses/{id}/cancel", path=f"{background}/cancel")
    yield from conversation_probes(ids)
    yield Probe("DELETE /v1/responses/{id}", path=response, shows="", destroys=True)
    yield Probe("GET /v1/models/{name:path}", path="/v1/models/cortex-agent/mine", shows="")
    yield Probe("GET /v1/models", intruder=200, shows="cortex-agent/mine")


def run_probes(ids):
    run, session = f"/v1/runs/{ids.run}", f"/v1/runs/{ids.session}"
    yield Probe("POST /v1/runs", {"input": NOTE, "entity": "mine"}, shows="")
    repeat = {"input": "Write a page.", "entity": "Ada"}
    yield Probe("POST /v1/runs", repeat, intruder=202, headers={"idempotency-key": "mine"})
    for query in ("", "thread=mine", "status=waiting", f"user={USER}"):
        yield Probe("GET /v1/runs", path=f"/v1/runs?{query}", intruder=200)
    for query in ("", f"user={USER}"):
        yield Probe("GET /v1/pending", path=f"/v1/pending?{query}", intruder=200)
    yield Probe("GET /v1/runs", path=f"/v1/runs?after={ids.run}")
    yield Probe("GET /v1/runs/{run}", path=run)
    yield Probe("GET /v1/runs/{run}", path=f"/v1/runs/{ids.job}")
    yield Probe("GET /v1/runs/{run}/steps", path=f"{run}/steps", shows="")
    yield Probe("GET /v1/runs/{run}/result", path=f"{run}/result?step=main/1/3")
    yield Probe("GET /v1/runs/{run}/prompts", path=f"{run}/prompts")
    yield Probe("POST /v1/runs/{run}/replay", {}, f"/v1/runs/{ids.turn}/replay")
    yield Probe("GET /v1/runs/{run}/events", path=f"{session}/events")
    yield Probe("GET /v1/runs/{run}/files/{name}", path=f"{session}/files/{ids.file}")
    yield Probe("POST /v1/runs/{run}/feedback", {"score": 1, "comment": NOTE}, f"{run}/feedback")
    yield Probe("DELETE /v1/runs/{run}/feedback", path=f"{run}/feedback")
    yield Probe("GET /v1/runs/{run}/history", path=f"{session}/history")
    yield Probe("POST /v1/runs/{run}/messages", {"text": NOTE}, f"{run}/messages")
    door, beat = "POST /v1/runs/{run}/pending/{pending}", f"{ids.client_tool}/heartbeat"
    yield Probe(f"{door}/heartbeat", path=f"{run}/pending/{beat}", shows="")
    yield Probe(door, {"approved": False}, f"{run}/pending/{ids.approval}")
    yield Probe("POST /v1/runs/{run}/cancel", path=f"{run}/cancel", shows="", destroys=True)
    yield Probe("DELETE /v1/runs/{run}", path=run, shows="", destroys=True)


def evaluation_probes(ids):
    run, evaluation = f"/v1/runs/{ids.turn}", f"/v1/evaluations/{ids.evaluation}"
    for ending in ("case", "pytest"):
        yield Probe(f"GET /v1/runs/{{run}}/{ending}", path=f"{run}/{ending}")
    yield Probe("GET /v1/runs", path=f"/v1/runs?replay_of={ids.turn}", intruder=200)
    yield Probe("GET /v1/evaluations", intruder=200)
    yield Probe("GET /v1/evaluations/{id}", path=evaluation)
    yield Probe("GET /v1/evaluations/{id}/cases", path=f"{evaluation}/cases")
    door = "POST /v1/evaluations/{id}/functions"
    yield Probe(door, {"results": []}, f"{evaluation}/functions", shows="")
    for selection in ({"set": "kept"}, {"runs": {"ids": [ids.turn]}}):
        for door in ("POST /v1/evaluations/estimate", "POST /v1/evaluations"):
            yield Probe(door, {"entity": "common"} | selection, shows="")
    yield Probe("GET /v1/run-sets", intruder=200)
    yield Probe("GET /v1/run-sets/{name}/runs", path="/v1/run-sets/kept/runs")
    door, member = "/v1/run-sets/{name}/runs/{run}", f"/v1/run-sets/other/runs/{ids.turn}"
    yield Probe(f"PUT {door}", {}, member, shows="")
    yield Probe(f"DELETE {door}", path=member, shows="")
    yield Probe("DELETE /v1/run-sets/{name}", path="/v1/run-sets/dropped", shows="")


def record_probes(ids):
    for kind, name in (("threads", "mine"), ("sessions", ids.session)):
        yield Probe(f"GET /v1/{kind}", intruder=200)
        yield Probe(f"GET /v1/{kind}/{{id}}", path=f"/v1/{kind}/{name}")
    yield Probe("GET /v1/threads", path=f"/v1/threads?own=true&q={MARKER}", intruder=200)
    yield Probe("GET /v1/threads/{id}/turns", path="/v1/threads/mine/turns")
    yield Probe("PATCH /v1/threads/{id}", {"title": NOTE}, "/v1/threads/mine", shows="")
    yield Probe("GET /v1/threads/{id}/messages", path="/v1/threads/mine/messages")
    for kind, change in (("entities", {"name": "Other"}), ("schedules", {"enabled": False})):
        yield Probe(f"GET /v1/{kind}", intruder=200)
        yield Probe(f"GET /v1/{kind}/{{id}}", path=f"/v1/{kind}/mine")
        yield Probe(f"PATCH /v1/{kind}/{{id}}", change, f"/v1/{kind}/mine", destroys=True)
    yield Probe("GET /v1/tools", path="/v1/tools?entity=mine", shows="")
    versions, version = "/v1/entities/{id}/versions", f"/v1/entities/mine/versions/{ids.version}"
    yield Probe(f"GET {versions}", path="/v1/entities/mine/versions")
    yield Probe(f"GET {versions}/{{version}}", path=version)
    yield Probe(f"POST {versions}/{{version}}/restore", path=f"{version}/restore")
    yield Probe("GET /v1/ants", intruder=200)
    yield Probe("GET /v1/ants/{id}", path="/v1/ants/keeper")
    yield Probe("POST /v1/ants/{id}/stop", path="/v1/ants/keeper/stop", destroys=True)
    yield Probe("POST /v1/ants", {"name": "keeper", "capability": "x"}, "", 201, "", True)
    yield Probe("PUT /v1/entities/{id}", {}, "/v1/entities/mine", shows="", destroys=True)
    schedule = {"name": "new", "cron": "@yearly", "input": NOTE, "entity": "mine"}
    yield Probe("POST /v1/schedules", schedule, shows="")
    for path in ("threads/mine", f"sessions/{ids.session}", "schedules/mine", "entities/mine"):
        door = f"DELETE /v1/{path.partition('/')[0]}/{{id}}"
        yield Probe(door, path=f"/v1/{path}", shows="", destroys=True)
    # Only when the owner's has gone can the owner take the name again.
    yield Probe("POST /v1/entities", {"id": "mine"}, intruder=201, shows="", destroys=True)


def front_end_probes(ids):
    asked = {"id": "m", "role": "user", "content": NOTE, "parts": [{"type": "text", "text": NOTE}]}
    for protocol, chat in (("ai-sdk", {"id": "mine"}), ("ag-ui", {"threadId": "mine"})):
        door, path = f"POST /v1/{protocol}/{{agent}}", f"/v1/{protocol}"
        body = chat | {"runId": "r", "messages": [asked | {"id": protocol}]}
        yield Probe(door, body, f"{path}/common", 200)
        yield Probe(door, body | dict.fromkeys(chat, protocol), f"{path}/mine", shows="")
        door = f"GET /v1/{protocol}/{{agent}}/{{chat}}/messages"
        yield Probe(door, path=f"{path}/common/mine/messages", intruder=200)
    door = "GET /v1/ai-sdk/{agent}/{chat}/stream"
    yield Probe(door, path="/v1/ai-sdk/plain/talk/stream", intruder=204, shows="")
    yield Probe(door, path="/v1/ai-sdk/common/mine/stream", intruder=200)


def chat_interface_probes(ids):
    door, live = "/api/session/{id}", f"/api/session/{ids.asking}"
    kept, note = f"/api/history/{ids.session}", {"files": ("a.txt", NOTE)}
    yield Probe("POST /api/session", intruder=200, shows="", files=note)
    yield Probe(f"GET {door}/events", path=f"/api/session/{ids.session}/events", shows=ids.file)
    yield Probe(f"POST {door}/interrupt", {"message": NOTE}, f"{live}/interrupt", shows="")
    yield Probe(f"POST {door}/upload", path=f"{live}/upload", shows="", files=note)
    answer = {"clarification_id": ids.question, "answer": "Yes."}
    yield Probe(f"POST {door}/clarify", answer, f"{live}/clarify", shows="")
    for name in ("history", "history/search"):
        yield Probe(f"GET /api/{name}", None, f"/api/{name}?q=page", 200, ids.session)
    door = "/api/history/{id}"
    yield Probe(f"GET {door}", path=kept, shows=ids.file)
    yield Probe(f"GET {door}/files/{{task}}/{{name}}", path=f"{kept}/files/page/{ids.file}")
    yield Probe(f"GET {door}/artifacts/zip", path=f"{kept}/artifacts/zip")
    yield Probe(f"DELETE {door}", path=f"/api/history/{ids.learned}", shows="", destroys=True)
    promotion = {"task_name": "made_up", "action": "promote"}
    yield Probe("POST /api/runtime/delta/action", promotion, shows="", destroys=True)
    yield Probe("DELETE /api/ants/{id}", path="/api/ants/keeper", shows="", destroys=True)


def delta_probes(_):
    yield Probe("GET /v1/deltas", intruder=200)
    yield Probe("GET /v1/deltas", path=f"/v1/deltas?tenant={OWNER}", intruder=403)
    for name, verb in (("kept", "apply"), ("dropped", "reject")):
        yield Probe(f"POST /v1/deltas/{{name}}/{verb}", path=f"/v1/deltas/{name}/{verb}")
    yield Probe("POST /v1/deltas/rollback", intruder=409)


def workspace_probes(ids):
    door, path = "/v1/workspaces/{id}", f"/v1/workspaces/{ids.workspace}"
    file, command = f"{door}/files/{{path:path}}", {"command": "cat note"}
    yield Probe("GET /v1/workspaces", intruder=200, shows=ids.container)
    for name in (path, "/v1/workspaces/common"):
        yield Probe(f"GET {door}", path=name, shows=ids.container)
        yield Probe(f"GET {door}/files", path=f"{name}/files")
        yield Probe(f"GET {file}", path=f"{name}/files/note")
    yield Probe(f"POST {door}/exec", command, f"{path}/exec")
    yield Probe(f"POST {door}/exec", command, "/v1/workspaces/common/exec", intruder=200)
    yield Probe(f"PUT {file}", NOTE, f"{path}/files/note", shows="", destroys=True)
    for action in ("checkpoint", "restore"):
        yield Probe(f"POST {door}/{action}", path=f"{path}/{action}", shows="")
    yield Probe(f"DELETE {door}", path=path, shows="", destroys=True)


def file_probes(ids):
    door, path, template = "/v1/files/{id}", f"/v1/files/{ids.stored}", "/api/MogrtHandler"
    yield Probe("GET /v1/files", intruder=200)
    yield Probe("GET /v1/files", path=f"/v1/files?after={ids.stored}&order=asc")
    yield Probe("POST /v1/files", intruder=200, shows="", files={"file": ("a.txt", NOTE)})
    yield Probe(f"GET {door}", path=path)
    yield Probe(f"GET {door}/content", path=f"{path}/content")
    yield Probe(f"POST {door}/links", path=f"{path}/links")
    yield Probe("POST /v1/runs", {"input": NOTE, "files": [ids.stored]}, shows="")
    part = {"type": "file", "file": {"file_id": ids.stored}}
    asked = {"model": "parrot", "messages": [{"role": "user", "content": [part]}]}
    yield Probe("POST /v1/chat/completions", asked)
    copy = f"/v1/workspaces/common/files/copy?file_id={ids.stored}"
    yield Probe("PUT /v1/workspaces/{id}/files/{path:path}", path=copy, shows="")
    for verb, place in product(("GET", "POST"), ("/convert", "/api/convert")):
        yield Probe(f"{verb} {place}", path=f"{place}?to=markdown&uri={ids.stored}")
    for name in ("CortexFileHandler", "MediaFileChunker"):
        place = f"/api/{name}"
        yield Probe(f"GET {place}", path=f"{place}?uri={ids.stored}&requestId=r")
        yield Probe(f"POST {place}", {"checkHash": True, "hash": name})
        yield Probe(f"PUT {place}", {"setRetention": True, "hash": name, "retention": "permanent"})
        yield Probe(f"DELETE {place}", path=f"{place}?hash={name}", destroys=True)
    files = {"mogrt": ("a.mogrt", "PK"), "preview": ("a.gif", "GIF8")}
    yield Probe(f"POST {template}", intruder=200, shows="", files=files)
    yield Probe(f"GET {template}", intruder=200)
    yield Probe(f"GET {template}", path=f"{template}?manifestId={ids.template}")
    yield Probe(f"DELETE {template}/{{id}}", None, f"{template}/{ids.template}", 404, "", True)
    yield Probe(f"DELETE {door}", path=path, shows="", destroys=True)


def knowledge_probes(ids):
    door, path = "/v1/vector_stores/{id}", f"/v1/vector_stores/{ids.base}"
    yield Probe("GET /v1/vector_stores", intruder=200)
    yield Probe("POST /v1/vector_stores", {"file_ids": [ids.article]}, shows="")
    yield Probe("POST /v1/entities", {"knowledge": [ids.base]}, shows="")
    yield Probe(f"GET {door}", path=path)
    yield Probe(f"POST {door}", {"metadata": {"a": "b"}}, path)
    yield Probe(f"POST {door}/search", {"query": NOTE}, f"{path}/search")
    yield Probe(f"GET {door}/files", path=f"{path}/files")
    batch_door, batch = f"{door}/file_batches/{{batch}}", f"{path}/file_batches/{ids.batch}"
    yield Probe(f"GET {batch_door}", path=batch, shows="")
    yield Probe(f"GET {batch_door}/files", path=f"{batch}/files")
    yield Probe(f"POST {batch_door}/cancel", path=f"{batch}/cancel", shows="")
    again = {"file_ids": [ids.article]}
    yield Probe(f"POST {door}/file_batches", again, f"{path}/file_batches", shows="")
    yield Probe(f"POST {door}/files", {"file_id": ids.article}, f"{path}/files")
    file_door, file = f"{door}/files/{{file}}", f"{path}/files/{ids.article}"
    yield Probe(f"GET {file_door}", path=file)
    yield Probe(f"GET {file_door}/content", path=f"{file}/content")
    yield Probe(f"POST {file_door}", {"attributes": {"a": "b"}}, file)
    yield Probe(f"DELETE {file_door}", path=file, shows="", destroys=True)
    yield Probe(f"DELETE {door}", path=path, shows="", destroys=True)


def batch_probes(ids):
    door, path = "/v1/batches/{id}", f"/v1/batches/{ids.model_batch}"
    yield Probe("POST /v1/batches", BATCH | {"input_file_id": ids.requests}, shows="")
    yield Probe("GET /v1/batches", intruder=200)
    yield Probe(f"GET {door}", path=path)
    yield Probe(f"POST {door}/cancel", path=f"{path}/cancel")


def media_probes(ids):
    edit = {"prompt": NOTE, "images": [{"file_id": ids.picture}]}
    yield Probe("POST /v1/images/edits", edit, shows="")
    yield Probe(
        "POST /rest/{name}", {"text": NOTE, "input_image": ids.picture}, "/rest/image", shows=""
    )
    yield Probe("POST /v1/images/generations", {"prompt": NOTE}, intruder=200, shows="")
    speech = {"model": "tts-1", "input": NOTE, "voice": "alloy"}
    yield Probe("POST /v1/audio/speech", speech, intruder=200, shows="")
    yield Probe("POST /v1/audio/transcriptions", intruder=200, shows="", files={"file": spoken()})
    yield Probe("SOCKET /v1/realtime", path="/v1/realtime?model=cortex-agent/mine", shows="")
    yield Probe("POST /v1/realtime/client_secrets", VOICE, shows="")
    call = {"call_id": "c", "name": "Pay", "arguments": "{}"}
    yield Probe("POST /v1/realtime/sessions/{id}/tool_calls", call, ids.voice, shows="")


def pathway_probes(ids):
    rest, request = "POST /rest/{name}", f'requestId: "{ids.run}"'
    yield Probe(rest, {"text": NOTE, "contextId": "mine"}, "/rest/remember", intruder=200)
    yield Probe(rest, {"userId": USER, "pathwayName": "mine"}, "/rest/executeWorkspace")
    yield Probe(rest, {"text": NOTE, "entityId": "mine"}, "/rest/sys_entity_agent")
    yield Probe(rest, {}, "/rest/sys_get_entities", intruder=200)
    yield Probe("GET /graphql", path="/graphql?query={sys_get_entities{result}}", intruder=200)
    follow = {"query": PROGRESS, "variables": {"ids": [ids.job]}}
    yield Probe("POST /graphql", follow, headers=EVENTS)
    yield Probe("SOCKET /graphql", follow)
    yield Probe("subscription requestProgress", f'(requestIds: ["{ids.turn}"]) {{ data }}')
    yield Probe("query remember", '(text: "?", contextId: "mine") { result }', intruder=200)
    yield Probe("query executeWorkspace", f'(userId: "{USER}", pathwayName: "mine") {{ result }}')
    yield Probe("query sys_entity_agent", '(text: "?", entityId: "mine") { result }')
    callback = f'{request}, toolCallbackId: "{ids.client_tool}"'
    for name, arguments in {
        "clientToolHeartbeat": callback,
        "submitClientToolResult": f'{callback}, result: "Seen.", success: true',
        "answerApproval": f'{request}, approvalId: "{ids.approval}", approved: false',
        "injectAgentMessage": f'{request}, message: "Hello."',
    }.items():
        yield Probe(f"mutation {name}", f"({arguments})", shows="")
    quiet = {"shows": "", "destroys": True}
    yield Probe("mutation cancelRequest", f"({request})", intruder=200, **quiet)  # True for any id.
    prompt = 'pathway: {prompt: [{name: "p", prompt: "Other"}]}'
    yield Probe("mutation putPathway", f"({STORED}, {prompt}) {{ name }}", intruder=200, **quiet)
    yield Probe("mutation deletePathway", f"({STORED})", **quiet)


def memory_probes(ids):
    for path in ("search?q=bird+kept", "recall", "memories", "graph", "v2/ops", "v2/threads"):
        yield Probe(f"GET /api/{path.partition('?')[0]}", path=f"/api/{path}", intruder=200)
    door, topic = "/api/v2/threads/{id}", f"/api/v2/threads/{ids.topic}"
    yield Probe(f"GET {door}", path=topic)
    yield Probe(f"PUT {door}", {"priority": 0.9}, topic, shows="")
    done = {"resolution": "Done."}
    yield Probe(f"PUT {door}/resolve", done, f"{topic}/resolve", shows="", destroys=True)
    yield Probe("PATCH /api/v2/ops/{id}", {"next": NOTE}, f"/api/v2/ops/{ids.op}", shows="")
    yield Probe("GET /api/graph", path=f"/api/graph?around={ids.memory}")
    yield Probe("POST /api/v2/graph/neighbors", {"memory_id": ids.memory})
    yield Probe("POST /api/tools/{name}", {"id": ids.memory}, "/api/tools/retrieve")
    for door, body in {
        "GET /api/stats": None,
        "GET /api/vitals": None,
        "POST /api/observe": {"text": NOTE},
        "POST /api/dream": {},
        "POST /api/v2/ops": {"content": NOTE},
        "POST /api/v2/threads": {"title": NOTE, "body": NOTE},
    }.items():
        yield Probe(door, body, intruder=200, shows="", destroys=door.endswith("dream"))
    for name in ("query", "query_explain", "context"):
        yield Probe(f"tool {name}", {"text": NOTE}, intruder=200)
    yield Probe("tool retrieve", {"id": ids.memory})
    yield Probe("tool neighbors", {"memory_id": ids.memory})
    yield Probe("tool belief", {"concept_id": ids.memory})
    yield Probe("tool abstract", {"memory_ids": [ids.memory, ids.second]}, shows="")
    for name, arguments in {
        "feedback": {"id": ids.memory, "helpful": True},
        "link": {"source_id": ids.memory, "target_id": ids.third, "relation": "related"},
        "validate": {"prediction_id": ids.second, "outcome": True},
        "contradict": {"observation_id": ids.second, "memory_id": ids.memory, "force": True},
        "resolve": {"signal_id": ids.signal},
        "thread_update": {"id": ids.topic, "add_memory_id": ids.memory},
        "thread_resolve": {"id": ids.topic} | done,
        "ops_update": {"id": ids.op, "next": NOTE},
        "believe": {"concept_id": ids.third, "new_definition": "It eats seed."},
        "forget": {"concept_id": ids.second},
        "erase": {"id": ids.memory},
    }.items():
        yield Probe(f"tool {name}", arguments, shows="", destroys=True)
    yield Probe("POST /mcp", call_of("erase", {"everything": True}), "", 200, "", True)


def chat_probes(ids):
    message = {"text": NOTE, "entity": "plain"}
    yield Probe("POST /v1/agent/threads/{id}/chat", message, "/v1/agent/threads/talk/chat", 200)
    yield Probe(f"GET {GOOGLE}/status", intruder=200)
    yield Probe(f"POST {GOOGLE}/authorize", {"user": USER}, intruder=200, shows="")
    yield Probe(f"POST {GOOGLE}/connect", ids.consent, intruder=400, shows='"active"')
    yield Probe(f"POST {GOOGLE}/disconnect", None, "", 200, '"disconnected":true', True)


def a2a_probes(ids):
    def rpc(method, **params):
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    door, card = "POST /v1/a2a/{agent}", "/.well-known/agent-card.json"
    yield Probe(f"GET {card}", intruder=200, shows="")
    yield Probe(f"GET /v1/a2a/{{agent}}{card}", path=f"/v1/a2a/mine{card}")
    yield Probe("POST /v1/a2a", rpc("GetTask", id=ids.session), shows="The answer.")
    yield Probe(door, rpc("GetTask", id=ids.turn), "/v1/a2a/common")
    yield Probe(door, rpc("ListTasks"), "/v1/a2a/common", intruder=200)
    for method in ("SubscribeToTask", "CancelTask"):  # The owner is told that it has ended.
        yield Probe(door, rpc(method, id=ids.turn), "/v1/a2a/common", shows="The task has ")
    pushes = rpc("ListTaskPushNotificationConfigs", taskId=ids.turn)
    yield Probe(door, pushes, "/v1/a2a/common", shows='"result"')
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": NOTE}]}
    again = rpc("SendMessage", message=message | {"contextId": "mine"})
    yield Probe(door, again, "/v1/a2a/common", intruder=200)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    yield Probe("POST /v1/agents/{agent}/mcp", listing, "/v1/agents/mine/mcp")


def impersonal_probes(_):
    """These take no id and keep nothing of a tenant's. They are asked all the same."""
    for door, body in {
        "GET /health": None,
        "GET /healthcheck": None,
        "GET /openapi.json": None,
        "GET /v1/openapi.json": None,
        "GET /rest/openapi.json": None,
        "GET /api/tools": None,
        "GET /api/config": None,
        "GET /api/workspace": None,
        "POST /api/logout": None,
        "GET /v1/endpoints": None,
        "POST /v1/embeddings": {"model": "all-MiniLM-L6-v2", "input": NOTE},
        "POST /v1/messages/count_tokens": {"model": "m", "messages": HELLO},
        "POST /run": {"input": "Write more."},
        "POST /v1/agent/mcp": call_of("Ada", {"request": "Write more."}),
    }.items():
        yield Probe(door, body, intruder=200, shows="")


PROBES = (
    *(
        account_probes,
        model_probes,
        run_probes,
        evaluation_probes,
        pathway_probes,
        record_probes,
        delta_probes,
    ),
    chat_interface_probes,
    front_end_probes,
    knowledge_probes,
    batch_probes,
    a2a_probes,
    *(workspace_probes, file_probes, media_probes, memory_probes, chat_probes, impersonal_probes),
)
# Every caller gets the same answer from these.
PUBLIC = re.compile(
    r"POST /api/(login|workspace)|"
    r"GET /(|console/.*|readyz|\.well-known/oauth-.*|.*/google/callback|.*/shared/.*)|"
    r"GET /v1/(realtime|responses)"
)


def call_of(tool, arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def doors(cortex):
    """Every route, and each GraphQL field and MCP tool that takes an id."""
    for route in build_app(None).routes:
        methods = getattr(route, "methods", {"SOCKET"}) - {"HEAD"}
        yield from (f"{method} {route.path}" for method in methods)
    for root in ("query", "mutation", "subscription"):
        query = f"{{ __schema {{ root: {root}Type {{ fields {{ name args {{ name }} }} }} }} }}"
        for item in cortex.graphql(query).json()["data"]["__schema"]["root"]["fields"]:
            # All pathways share the code behind `contextId`, so one of them stands for the rest.
            if any(re.search("(?<!context)Ids?$", argument["name"]) for argument in item["args"]):
                yield f"{root} {item['name']}"
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for tool in cortex.http.post("/mcp", json=listing).json()["result"]["tools"]:
        if any(re.search("(^|_)ids?$", name) for name in tool["inputSchema"]["properties"]):
            yield f"tool {tool['name']}"


def ask(cortex, probe, caller):
    """The status, or what stands for it in GraphQL and MCP, and all that was answered."""
    verb, name = probe.door.split()
    body, path, headers = probe.body, probe.path or name, caller | probe.headers
    url = cortex.url.replace("http", "ws") + path
    if verb == "SOCKET" and not body:
        with connect(url, additional_headers=headers, proxy=None) as socket:
            return 404 if "not_found" in (text := socket.recv(30)) else 200, text
    if probe.door == "SOCKET /v1/responses":
        with connect(url, additional_headers=headers, proxy=None) as socket:
            socket.send(json.dumps(body))
            while not re.search('"type":"(error|response.completed)"', text := socket.recv(30)):
                pass
        return json.loads(text).get("status", 200), text
    if verb == "SOCKET":
        with connect(url, subprotocols=["graphql-transport-ws"], proxy=None) as socket:
            socket.send(json.dumps({"type": "connection_init", "payload": headers}))
            socket.recv(30)
            socket.send(json.dumps({"type": "subscribe", "id": "1", "payload": body}))
            text = ""
            while not re.search('"type":"(error|complete)"', text):
                text += socket.recv(30)
        return status_within(text) or 200, text
    if verb == "tool":
        verb, path, body = "POST", "/mcp", call_of(name, body)
    elif verb.islower():
        headers |= EVENTS if verb == "subscription" else {}
        verb, path, body = "POST", "/graphql", {"query": f"{verb} {{ {name}{body} }}"}
    response = cortex.http.request(verb, path, json=body, headers=headers, files=probe.files)
    status = status_within(response.text) or response.status_code
    return status, f"{response.text} {response.headers}"


def status_within(text):
    if '"reason":"TASK_NOT_FOUND"' in text:
        return 404
    if '"isError":true' in text:
        return 404 if "there is no" in text else 400
    if re.fullmatch(r'\{"data":\{"\w+":false\}\}', text):
        return 409
    return (named := re.search(r'"extensions":\{[^}]*"status":(\d+)', text)) and int(named[1])


def stored(cortex):
    """The owner's documents and blobs, and the shared documents that name the owner."""
    cortex.http.get("/v1/usage")  # Which stores what is pending.
    data = cortex.folder / "data"
    with closing(sqlite3.connect(data / "cortex.db")) as store:
        rows = store.execute("SELECT * FROM documents").fetchall()
    rows = [row for row in rows if row[0] != "_system/session-seats"]  # One for all tenants.
    blobs = {(path, path.stat().st_mtime) for path in data.glob(f"blobs/{OWNER}/**/*")}
    return blobs | {row for row in rows if re.search(rf"""['"/]{OWNER}["/]""", repr(row))}


def private(cortex):
    """The documents that hold one owner's words, and the blobs that do."""
    blobs = [path for path in cortex.folder.glob(f"data/blobs/{OWNER}/**/*") if path.is_file()]
    rows = {row for row in stored(cortex) if PRIVATE in repr(row)}
    return rows | {path for path in blobs if PRIVATE.encode() in path.read_bytes()}


def neighbours_faults(cortex, probes, neighbour, allowed=()):
    """Of a caller in the owner's own tenant, who may share its entities and ants."""
    before, faults = private(cortex), []
    for probe in probes:
        is_common = re.search("/(entities|ants)", probe.door) and probe.destroys
        if is_common or any(part in f"{probe.door} {probe.body} {probe.path}" for part in allowed):
            continue
        status, text = ask(cortex, probe, neighbour)
        if PRIVATE in text or status >= 500:
            faults.append(f"A neighbour got {status} from {probe}: {text[:300]}")
    return faults + [f"A neighbour changed {row}"[:300] for row in before - private(cortex)]


@pytest.mark.slow
def test_another_key_finds_and_changes_nothing_that_was_made_with_no_user(cortex, provider, google):
    owner = cortex.key(role="operator", tenant=OWNER) | {"x-cortex-person": "true"}
    second = cortex.key(tenant=OWNER) | {"x-cortex-person": "true"}
    cortex.http.headers.update(owner | {"accept": "application/json"})
    del cortex.http.headers["authorization"]
    ids = fill(cortex, provider, google)
    probes = [probe for make in PROBES for probe in make(ids)]

    # A knowledge base that is no user's is the whole tenant's.
    faults = neighbours_faults(cortex, probes, second, allowed=["secret:", "/vector_stores"])

    assert not faults, "\n".join(faults)
    assert PRIVATE in cortex.http.get("/v1/threads/mine/messages").text


@pytest.mark.slow
def test_other_tenants_users_and_narrow_keys_find_and_change_nothing(cortex, provider, google):
    owner = cortex.key(role="operator", tenant=OWNER, name=MARKER) | {"x-cortex-user": USER}
    intruders = [cortex.key(role="operator", tenant=t) | user for t, user in INTRUDERS.items()]
    bob, narrow = cortex.key(tenant=OWNER, user="bob"), cortex.key(tenant=OWNER, models=["m"])
    cortex.http.headers.update(owner | {"accept": "application/json"})
    del cortex.http.headers["authorization"]
    ids = fill(cortex, provider, google)
    probes = [probe for make in PROBES for probe in make(ids)]
    unvisited = set(doors(cortex)) - {probe.door for probe in probes}
    public = set(filter(PUBLIC.fullmatch, unvisited))
    assert unvisited == public, (
        f"Add a Probe for each of {sorted(unvisited - public)} to this file, and to `fill` what it "
        "should find for its owner."
    )
    del cortex.http.headers["x-cortex-user"]
    before, faults = stored(cortex), []

    for intruder in intruders:
        # Refusals come first, before the intruder has things of its own by the same names.
        for probe in sorted(probes, key=lambda probe: probe.intruder < 400):
            status, text = ask(cortex, probe, intruder)
            if status != probe.intruder or MARKER in text or (probe.shows or MARKER) in text:
                faults.append(f"The intruder got {status} from {probe}: {text[:300]}")
        for door in public:
            assert MARKER not in ask(cortex, Probe(door), intruder)[1]

    changed = stored(cortex) ^ before
    faults += neighbours_faults(cortex, probes, bob)
    # A back end may handle any of its users' files, whichever models it may use.
    # And a stored pathway is guarded by its secret, which these probes know.
    allowed = (" /v1/files", "/vector_stores", "Handler", "Chunker", "convert", "secret:")
    faults += neighbours_faults(cortex, probes, narrow | {"x-cortex-user": USER}, allowed)
    assert cortex.http.get("/v1/entities/mine", headers={"cortex-api-key": ids.token}).is_success
    for probe in sorted(probes, key=lambda probe: probe.destroys):
        status, text = ask(cortex, probe, owner)
        is_expected = status == 403 if probe.is_servers else status < 300
        if not is_expected or probe.shows not in text:
            faults.append(f"The owner got {status} from {probe}: {text[:300]}")
    assert not faults, "\n".join(faults)
    assert before
    assert not changed
