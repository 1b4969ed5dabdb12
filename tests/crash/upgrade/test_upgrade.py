"""What each release stored opens whole. `write.py` made the folders beside this file."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.crash.upgrade.comparing import as_far_as
from tests.crash.upgrade.setting import Clerk, config, planner
from tests.crash.upgrade.write import LARGE, acting_as, send, start
from tests.support.cortex import KEY, calls_in, cortex_command, serve
from tests.support.memory import FACTS, Memory
from tests.support.workspaces import sandboxes

FORMATS = [Path(__file__).parent / name for name in ("format-1",)]
WAYS = [(stored, way) for stored in FORMATS for way in ("folder", "export")]


@pytest.fixture(scope="module", params=WAYS, ids=lambda way: f"{way[0].name}-{way[1]}")
def opened(request, tmp_path_factory, provider, shop, google):
    stored, way = request.param
    folder = tmp_path_factory.mktemp(way)
    if way == "folder":
        shutil.unpack_archive(stored / "data.zip", folder / "data")
    else:
        done = cortex_command(folder, "import", stored / "export.zip", CORTEX_DATA_DIR="data")
        assert done.returncode == 0, done.stderr
    clerk = Clerk(provider)
    clerk.is_open.set()
    settings = config(provider, clerk, planner(provider), shop.http)
    facts = json.loads((stored / "facts.json").read_text())
    with sandboxes(folder), serve(folder, settings, **google.settings) as cortex:
        yield SimpleNamespace(cortex=cortex, clerk=clerk, **facts)
        assert "Traceback" not in cortex.process.output, cortex.process.output


@pytest.fixture(params=["ann", "config", "service"])
def maker(request, opened):
    """A named user, the config's key with no user, or a stored key with no user."""
    maker = SimpleNamespace(name=request.param, **opened.made[request.param])
    with acting_as(opened.cortex, maker.headers):
        yield maker


@pytest.fixture
def cortex(opened):
    return opened.cortex


def assert_unchanged(cortex, path, old):
    assert as_far_as(old, send(cortex, "GET", path)) == old


def listed(cortex, path):
    return [item["id"] for item in send(cortex, "GET", f"{path}?limit=100")["data"]]


def test_keys_usage_budgets_ants_and_learned_tasks_are_as_they_were(opened, cortex):
    def status(key, path):
        return cortex.http.get(path, headers={"cortex-api-key": opened.keys[key]}).status_code

    for path, view in opened.views.items():
        assert_unchanged(cortex, path, view)
    budgets = send(cortex, "GET", "/v1/budgets")["data"]
    assert [budget["daily"] for budget in budgets if budget.get("user") == "ann"] == [5]
    assert send(cortex, "GET", "/v1/ants/scout")["capability"] == "tides"
    assert {key: status(key, "/v1/keys") for key in opened.keys} == {
        "operator": 200,
        "service": 403,
        "user": 403,
        "revoked": 401,
    }
    assert (status("user", "/v1/threads/bob"), status("user", "/v1/threads/ann")) == (200, 404)


def test_runs_and_history_are_as_they_were(cortex, maker):
    session = maker.session["id"]

    for run in (maker.turn, maker.session):
        assert_unchanged(cortex, f"/v1/runs/{run['id']}", run)
    assert {maker.turn["id"], session, maker.waiting} <= set(listed(cortex, "/v1/runs"))
    assert list(cortex.events(session))[-1]["type"] == "run.completed"
    assert send(cortex, "GET", f"/v1/runs/{session}/history")["data"][-1]["type"] == "run.completed"
    assert "Tides" in cortex.http.get(maker.session["files"][0]["url"]).text
    assert f"a page for {maker.name}" in str(send(cortex, "GET", f"/v1/sessions/{session}"))
    assert session in str(send(cortex, "GET", "/v1/sessions"))


def test_a_log_entry_that_is_a_blob_is_read(opened, cortex):
    assert cortex.run(opened.large)["output"].split() == LARGE.split()


def test_a_thread_and_a_stored_response_go_on(cortex, maker):
    said, response = f"The boat of {maker.name} is called Petrel.", maker.response["id"]
    assert maker.name in listed(cortex, "/v1/threads")
    assert_unchanged(cortex, f"/v1/threads/{maker.name}/messages", {"data": maker.messages})
    assert_unchanged(cortex, f"/v1/responses/{response}", maker.response)
    (shown,) = send(cortex, "GET", f"/v1/threads/{maker.name}/turns")["data"]
    assert shown["run"] == maker.turn["id"]
    assert said in shown["events"][0]["input"][0]["text"]

    turn = cortex.finished(start(cortex, "Go on.", "plain", thread=maker.name))
    answer = cortex.openai.responses.create(
        model="m", input="Go on.", previous_response_id=response, extra_headers=maker.headers
    )

    assert said in turn["output"]
    assert said in answer.output_text
    assert len(send(cortex, "GET", f"/v1/threads/{maker.name}/messages")["data"]) == 4
    assert listed(cortex, "/v1/threads").count(maker.name) == 1


def test_files_are_found_by_id_by_hash_and_by_link(cortex, maker):
    file = f"/v1/files/{maker.file['id']}"

    assert_unchanged(cortex, file, maker.file)
    assert maker.file["id"] in listed(cortex, "/v1/files")
    assert cortex.http.get(f"{file}/content").text == f"The note of {maker.name}."
    found = send(cortex, "GET", f"/api/CortexFileHandler?checkHash=true&hash={maker.name}")
    assert found["filename"] == "hashed.txt"
    assert cortex.http.get(maker.link).text == f"The hashed note of {maker.name}."


def test_memory_is_found_and_can_be_added_to(cortex, maker):
    notes, of_entity = Memory(cortex, f"notes-{maker.name}"), Memory(cortex, f"of-{maker.name}")

    notes.tell("The spare key is under the anchor.")

    assert [notes.found(fact)[0] for fact in FACTS[2:]] == FACTS[2:]
    assert notes.found("Where is the spare key?")[0] == "The spare key is under the anchor."
    assert f"The boat of {maker.name} is called Petrel." in of_entity.found("boat called Petrel")


def test_a_workspace_wakes_with_its_files_and_its_entitys_secret(cortex, maker):
    command = {"command": f'cat note; test "$TOKEN" = secret-{maker.name}'}

    result = send(cortex, "POST", f"/v1/workspaces/coder-{maker.name}/exec", command)

    assert (result["stdout"], result["exit_code"]) == (f"{maker.name}\n", 0)


def test_contexts_stored_pathways_and_schedules_are_kept(cortex, maker):
    name = maker.name

    assert "Petrel" in cortex.rest("remember", text="Go on.", contextId=name).text
    assert f"Stored by {name}" in cortex.rest("executeWorkspace", userId=name, pathwayName="p").text
    assert send(cortex, "GET", f"/v1/schedules/{name}")["cron"] == "0 0 29 2 *"


def test_unfinished_runs_finish_and_repeat_no_write(opened, cortex, maker, shop):
    charges = calls_in(shop.ledger, f"waiting-{maker.name}")
    (pending,) = cortex.waiting(maker.waiting)

    cortex.answer(maker.waiting, pending, approved=True).raise_for_status()

    assert f"charge waiting-{maker.name} done" in cortex.finished(maker.waiting)["output"]
    assert len(calls_in(shop.ledger, f"waiting-{maker.name}")) == len(charges) + 1
    assert "Outcome unknown" in cortex.finished(maker.killed)["output"]
    assert calls_in(shop.ledger, f"killed-{maker.name}") == []
    assert cortex.finished(maker.pathway)["output"] == f"Then slowly First {maker.name}"
    asked = [request["messages"][-1]["content"] for request in opened.clerk.requests]
    assert f"First {maker.name}" not in asked


def test_a_user_keeps_her_google_account_and_her_agents_memory(opened, cortex):
    with acting_as(cortex, opened.made["ann"]["headers"]):
        status = send(cortex, "GET", "/v1/agent/integrations/google/status")
        run = cortex.finished(start(cortex, "What is the boat of ann called?", "of-ann"))

    assert (status["connected"], status["email"]) == (True, "ann@example.com")
    assert "Petrel" in run["output"]


@pytest.mark.parametrize("key", ["config", "operator"])
def test_operators_reach_what_a_key_stored_with_no_user(opened, cortex, key):
    made = opened.made["service"]

    with acting_as(cortex, {"cortex-api-key": opened.keys.get(key, KEY)}):
        assert_unchanged(cortex, f"/v1/runs/{made['turn']['id']}", made["turn"])
        assert_unchanged(cortex, f"/v1/files/{made['file']['id']}", made["file"])
        assert "Petrel" in str(send(cortex, "GET", "/v1/threads/service/messages"))


def test_a_key_made_later_reaches_nothing_that_was_stored_with_no_user(opened, cortex):
    made, later = opened.made["service"], cortex.key()
    paths = [
        f"/v1/runs/{made['turn']['id']}",
        f"/v1/sessions/{made['session']['id']}",
        f"/v1/files/{made['file']['id']}",
        f"/v1/responses/{made['response']['id']}",
        "/v1/threads/service",
        "/v1/workspaces/coder-service",
        "/api/CortexFileHandler?checkHash=true&hash=service",
    ]

    with acting_as(cortex, later):
        statuses = {path: cortex.http.get(path).status_code for path in paths}
        assert statuses == dict.fromkeys(paths, 404)
        assert Memory(cortex, "notes-service").found(FACTS[3]) == []
        assert "Petrel" not in cortex.rest("remember", text="Go on.", contextId="service").text


@pytest.mark.parametrize("stored", FORMATS, ids=lambda stored: stored.name)
def test_a_memory_export_is_imported_whole(stored, tmp_path):
    def memory(*words):
        done = cortex_command(tmp_path, "memory", *words, "--agent", "n", CORTEX_DATA_DIR="data")
        assert done.returncode == 0, done.stderr

    def records(file):
        return [json.loads(line) for line in file.read_text().splitlines()[1:]]

    memory("import", stored / "memory.jsonl")
    memory("export", tmp_path / "again.jsonl")

    old = records(stored / "memory.jsonl")
    assert all(fact in str(old) for fact in FACTS)
    assert as_far_as(old, records(tmp_path / "again.jsonl")) == old
