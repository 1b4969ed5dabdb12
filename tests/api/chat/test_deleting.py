"""A deleted thread leaves none of its words in the store, whoever answered in it."""

import json
import sqlite3
import threading
from contextlib import closing
from uuid import uuid4

import pytest

from tests.api.chat.conftest import AGENT, MODEL_ALONE, PLANNED
from tests.api.thread_chat.conftest import DIRECT
from tests.support.brain import plan, task
from tests.support.processes import eventually
from tests.support.provider import Say


def places_of(cortex, word):
    """Every row and file that holds it."""
    found = []
    for path in cortex.folder.rglob("*"):
        if path.suffix in (".db", ".sqlite", ".sqlite3"):
            with closing(sqlite3.connect(path)) as database:
                tables = database.execute("select name from sqlite_master where type = 'table'")
                for (table,) in tables.fetchall():
                    rows = map(str, database.execute(f"select * from {table}"))
                    found += [row[:120] for row in rows if word in row]
        elif path.is_file() and not path.name.endswith(("-wal", "-shm", ".log")):
            found += [str(path)] if word.encode() in path.read_bytes() else []
    return found


def delete(chat):
    chat.call("DELETE", f"/v1/threads/{chat.id}").raise_for_status()


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE, {"entity": "friend"}])
def test_nothing_is_left_of_an_agents_chat(cortex, chat, provider, target):
    word = uuid4().hex
    script = provider.script(Say(f"Noted, {word}.", thinking=word))
    file = chat.upload("a.txt", word)
    run = chat.send(f"{script.prompt} I am {word}.", files=[file], **target)
    chat.call("POST", f"/v1/runs/{run['id']}/feedback", json={"score": 0, "comment": word})
    cortex.http.put(f"/v1/run-sets/kept/runs/{run['id']}", json={}).raise_for_status()
    replay = cortex.http.post(f"/v1/runs/{run['id']}/replay", json={}).raise_for_status()
    list(cortex.events(replay.json()["id"]))
    assert places_of(cortex, word)

    delete(chat)

    assert places_of(cortex, word) == []


def test_nothing_is_left_of_a_planned_agents_chat(cortex, chat, brain):
    word = uuid4().hex
    usual = dict(brain.answers)
    brain.answers |= {
        "plan": plan(task("page"), task("novel", purpose=f"Writes of {word}.")),
        "page": f"<p>{word}</p>",
        "synthesis": f"Done, {word}.",
    }
    run = chat.send(f"Write of {word}.", files=[chat.upload("a.txt", word)], **PLANNED)
    eventually(lambda: chat.call("GET", "/v1/sessions").json()["data"])
    brain.answers = usual
    other = chat.send("Write more.", thread="another", **PLANNED)
    eventually(lambda: len(chat.call("GET", "/v1/sessions").json()["data"]) == 2)
    assert word in brain.said_to("plan")
    assert run["files"]
    assert word in cortex.http.get("/v1/deltas").text

    delete(chat)

    assert places_of(cortex, word) == []
    sessions = chat.call("GET", "/v1/sessions").json()["data"]
    assert [session["session_id"] for session in sessions] == [other["id"]]
    assert cortex.run(other["id"])["output"] == other["output"]


def test_a_planned_agents_chat_is_taken_out_of_private_runs_and_those_at_work(cortex, chat, brain):
    word, hold = uuid4().hex, threading.Event()
    chat.send(f"Write of {word}.", **PLANNED)
    eventually(lambda: chat.call("GET", "/v1/sessions").json()["data"])
    chat.send("Write in private.", thread="private", privateData=True, **PLANNED)
    brain.asked.clear()
    brain.answers["a"] = Say("At work.", hold=hold)
    working = chat.post(input="Write on.", thread="working", **PLANNED).json()["id"]
    eventually(lambda: brain.asked["a"])
    assert word in brain.said_to("plan")

    delete(chat)
    hold.set()

    assert cortex.finished(working)["status"] == "completed"
    eventually(lambda: not places_of(cortex, word))


def test_nothing_is_left_of_a_planned_agents_chat_that_was_at_work(cortex, chat, brain):
    word, hold = uuid4().hex, threading.Event()
    brain.answers["a"] = Say("At work.", hold=hold)
    chat.post(input=f"Write of {word}.", **PLANNED).raise_for_status()
    eventually(lambda: brain.asked["a"])

    delete(chat)
    hold.set()

    assert places_of(cortex, word) == []


def test_nothing_is_left_of_a_chat_that_plans_each_message(cortex, chat, provider):
    word = uuid4().hex
    script = provider.script([json.dumps(DIRECT), f"Noted, {word}."])
    body = {
        "text": f"{script.prompt} {word}",
        "entity": "friend",
        "files": [chat.upload("a.txt", word)],
    }
    chat.call("POST", f"/v1/agent/threads/{chat.id}/chat", json=body).raise_for_status()

    delete(chat)

    assert places_of(cortex, word) == []
