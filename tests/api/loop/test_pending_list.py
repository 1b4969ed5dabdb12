"""`GET /v1/pending`, and the command and the client that read it."""

import json
import threading
from unittest.mock import patch
from uuid import uuid4

from typer.testing import CliRunner

from cortex import Client
from cortex.cli.main import app
from shared.runs.runs import Runs
from tests.api.loop.conftest import GOOD, ended, waiting
from tests.api.loop.test_subagents import PROPOSED, REFUND, asking
from tests.support.brain import Brain, plan, task
from tests.support.cortex import KEY
from tests.support.processes import eventually
from tests.support.provider import Say


def listed(cortex, headers=None, **query):
    return cortex.http.get("/v1/pending", params=query, headers=headers).raise_for_status().json()


def test_each_approval_is_listed_once_oldest_first_even_while_its_run_works(
    cortex, provider, till, tmp_path
):
    user, gate = uuid4().hex, tmp_path / "gate"
    slow = ("shop__lookup", {"key": user, "until": str(gate)})
    busy, own = waiting(cortex, provider.script(Say(calls=[slow, *REFUND.calls]), "Ok"), user=user)
    child = provider.script(REFUND, GOOD)
    script = provider.script(asking("typed", child), "Ok")
    parent, childs = waiting(cortex, script, entity="lead", user=user)
    try:
        found = listed(cortex, user=user)["data"]
        words = ["approvals", "list", "--json", "--url", cortex.url]
        printed = json.loads(CliRunner().invoke(app, words, env={"CORTEX_API_KEY": KEY}).stdout)
        runs = Client(cortex.url, KEY).waiting(user)
    finally:
        gate.touch()

    about = {"user": user, "key": None, "pathway": None, "thread": None}
    assert found[1] == childs | about | {"run": parent, "entity": "lead", "title": script.prompt}
    assert [(item["run"], item["id"]) for item in found] == [
        (busy, own["id"]),
        (parent, childs["id"]),
    ]
    assert [item for item in printed if item["user"] == user] == found
    assert [run.id for run in runs] == [parent, busy]
    assert (runs[1].status, runs[1].pending[0].arguments) == ("running", PROPOSED)
    first = listed(cortex, user=user, limit=1)
    assert (first["data"], first["total"]) == (found[:1], 2)
    assert listed(cortex, user=user, entity="lead")["data"] == found[1:]
    assert listed(cortex, user=user, kind="question")["total"] == 0

    cortex.answer(parent, childs, approved=True).raise_for_status()
    cortex.http.post(f"/v1/runs/{busy}/cancel").raise_for_status()
    assert listed(cortex, user=user)["total"] == 0


def test_a_childs_approval_is_listed_and_answered_while_its_other_calls_run(
    cortex, provider, till, tmp_path
):
    user, gate = uuid4().hex, tmp_path / "gate"
    slow = ("shop__lookup", {"key": user, "until": str(gate)})
    child = provider.script(Say(calls=[slow, *REFUND.calls]), GOOD)
    parent = cortex.start_run(
        provider.script(asking("typed", child), "Ok"), entity="lead", user=user
    )
    try:
        (item,) = eventually(lambda: listed(cortex, user=user)["data"])
        only_child = cortex.key(models=["cortex-agent/typed"])
        assert listed(cortex, only_child, user=user)["data"] == []
        assert cortex.answer(item["run"], item, only_child, approved=True).status_code == 404

        cortex.answer(item["run"], item, approved=True).raise_for_status()

        assert cortex.answer(item["run"], item, approved=False).status_code == 409
        assert listed(cortex, user=user)["data"] == []
        eventually(lambda: not cortex.run(item["run"])["pending"])
    finally:
        gate.touch()
    assert (item["entity"], ended(cortex, parent)["output"]) == ("typed", "Ok")


def test_each_key_gets_what_it_may_see_and_spends_none_of_its_rate(cortex, provider, till):
    ann, bob = uuid4().hex, uuid4().hex
    anns, _ = waiting(cortex, provider.script(REFUND, "Ok"), user=ann)
    bobs, _ = waiting(cortex, provider.script(REFUND, "Ok"), user=bob)
    own = cortex.key(role="user", user=ann, requests_per_minute=1)

    def seen_by(headers):
        return [
            item["run"] for item in listed(cortex, headers)["data"] if item["user"] in (ann, bob)
        ]

    assert [seen_by(own) for _ in range(3)] == [[anns]] * 3
    counted = {"object": "list", "data": [], "total": 1, "tenant": "default"}
    assert listed(cortex, own, limit=0) == counted
    assert seen_by(cortex.key(role="approver")) == [anns, bobs]
    assert seen_by(cortex.key(role="approver", tenant="other")) == []
    assert seen_by(cortex.key(models=["cortex-agent/lead"])) == []


def test_ended_runs_are_not_read_and_a_clients_calls_are_not_listed(cortex, provider, till):
    user = uuid4().hex
    over = ended(cortex, cortex.start_run(provider.script("Hello."), user=user))["id"]
    tool = {"type": "function", "function": {"name": "Mine"}}
    script = provider.script(Say(calls=[("Mine", {})]))
    unfinished, _ = waiting(cortex, script, user=user, clientSideTools=[tool])

    def runs_read():
        with patch.object(Runs, "get", autospec=True, side_effect=Runs.get) as get:
            assert listed(cortex, user=user)["total"] == 0
        return {call.args[2] for call in get.call_args_list} & {over, unfinished}

    eventually(lambda: runs_read() == {unfinished})  # A run leaves the list just after its end.


def test_a_tasks_question_is_listed_while_other_tasks_work(start_cortex, tmp_path, provider):
    hold = threading.Event()
    question = Say(calls=[("AskUser", {"question": "Which title?"})])
    tasks = plan(task("ask"), task("slow"))
    brain = Brain(provider, plan=tasks, ask=[question, "Asked."], slow=Say("Slow work.", hold=hold))
    config = {
        "agent": {"name": "Ada"},
        "llm_access": {"default": brain.llm()},
        "task_types": [{"name": "ask", "human_in_loop": True}],
    }
    with start_cortex(tmp_path, config) as cortex:
        run, pending = waiting(cortex, brain, entity="Ada")
        found = listed(cortex)["data"]
        status = cortex.run(run)["status"]
        for_approvers = listed(cortex, cortex.key(role="approver"))["data"]
        hold.set()

    assert [(item["id"], item["kind"]) for item in found] == [(pending["id"], "question")]
    assert (status, for_approvers) == ("running", [])
