"""Retrying an answer, editing a message, and renaming a thread."""

import threading
from unittest.mock import patch

import pytest

from shared.agents import threads
from shared.core.errors import Unavailable
from shared.runs.runs import Runs
from tests.api.chat.conftest import AGENT, MODEL_ALONE, PLANNED
from tests.support.brain import plan, task, text_of
from tests.support.processes import eventually
from tests.support.provider import Say, fail

PAY = Say(calls=[("bank__pay", {})])


def given(script):
    return [m["content"] for m in script.requests[-1]["messages"] if m["role"] != "system"]


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE])
@pytest.mark.parametrize("first", ["Poor.", fail(401)])
def test_a_retry_takes_the_place_of_the_answer(chat, provider, target, first):
    script = provider.script([first, "Better."])
    chat.send(script.prompt, **target)

    assert chat.send(replaces=1)["output"] == "Better."
    assert given(script) == [script.prompt]
    assert chat.said() == [script.prompt, "Better."]


def test_a_retry_may_use_another_model_and_keeps_the_files(chat, provider):
    script = provider.script("Read.")
    chat.send(script.prompt, files=[chat.upload("a.txt", "Owls hoot.")], **AGENT)

    chat.send(replaces=1, entity="_plain", model="other")

    assert script.requests[-1]["model"] == "other"
    assert given(script) == [script.requests[0]["messages"][-1]["content"]]


def test_an_edit_replaces_the_later_turns_and_keeps_the_files_unless_told(chat, provider):
    script = provider.script("One.", "Two.", "Three.")
    chat.send(script.prompt)
    chat.send("Second.", files=[chat.upload("a.txt", "Owls hoot.")])
    chat.send("Third.")

    chat.send("Edited.", replaces=2)
    assert "Owls hoot." in text_of(script.requests[-1])
    chat.send("Edited again.", replaces=4, files=[])

    assert given(script) == [script.prompt, "One.", "Edited again."]
    assert chat.said() == [script.prompt, "One.", "Edited again.", "Two."]


def test_a_planned_agent_hears_no_more_of_an_edited_message(chat, brain):
    chat.send("Write of owls.", files=[chat.upload("a.txt", "Birds fly.")], **PLANNED)

    assert chat.send("Write of larks.", replaces=1)["status"] == "completed"
    assert "owls" not in brain.said_to("plan")
    assert "Birds fly." in brain.said_to("plan")


def test_an_agent_does_not_remember_an_edited_message(chat, provider):
    script = provider.script("Noted.")
    chat.send(f"{script.prompt} I live in Paris.", entity="friend")

    chat.send(f"{script.prompt} I live in Rome.", replaces=1)
    assert "Paris" not in text_of(script.requests[-1])
    chat.send(f"{script.prompt} I live in peace.", thread="another", entity="friend")

    assert "Rome" in text_of(script.requests[-1])
    assert "Paris" not in text_of(script.requests[-1])


@pytest.mark.parametrize(
    ("first", "kept"),
    [({"entity": "friend"}, "/api/memories?namespace=friend"), (PLANNED, "/v1/sessions")],
)
def test_an_edited_message_is_forgotten_though_another_agent_answers(chat, brain, first, kept):
    def is_known():
        return "Paris" in chat.call("GET", kept).raise_for_status().text

    chat.send("Write that I live in Paris.", **first)
    eventually(is_known)

    chat.send("I live in Rome.", replaces=1, **MODEL_ALONE)

    eventually(lambda: not is_known())


def test_a_page_that_regenerates_is_asked_before_a_write_is_repeated(chat, provider, bank):
    script = provider.script(lambda request: PAY if len(script.requests) % 2 else Say("Done."))
    sent = bank.count("tools/call")
    message = {"id": "mine", "role": "user", "parts": [{"type": "text", "text": script.prompt}]}
    body = {"id": chat.id, "messages": [message]}
    assert "Done." in chat.call("POST", "/v1/ai-sdk/clerk", json=body).text

    for _ in ("past the write", "past a try that wrote nothing"):
        again = chat.call("POST", "/v1/ai-sdk/clerk", json=body | {"trigger": "regenerate-message"})
        run = again.headers["x-cortex-run-id"]
        assert "tool-approval-request" in again.text
        chat.cortex.answer(run, chat.cortex.run(run)["pending"][0], approved=False)
        list(chat.cortex.events(run))

    assert bank.count("tools/call") == sent + 1


def answered_twice(chat, agent, text):
    """The run that a page's second try begins."""
    message = {"id": "mine", "role": "user", "parts": [{"type": "text", "text": text}]}
    body = {"id": chat.id, "messages": [message]}
    chat.call("POST", f"/v1/ai-sdk/{agent}", json=body).raise_for_status()
    again = chat.call("POST", f"/v1/ai-sdk/{agent}", json=body | {"trigger": "regenerate-message"})
    return chat.cortex.run(again.headers["x-cortex-run-id"])


def test_a_regenerated_answer_asks_before_a_child_agents_write(chat, provider, bank):
    child = provider.script(PAY, "Paid.")
    delegate = Say(calls=[("clerk", {"task": child.prompt})])
    script = provider.script(lambda request: delegate if len(script.requests) % 2 else Say("Done."))
    sent = bank.count("tools/call")

    run = answered_twice(chat, "lead", script.prompt)

    assert [(each["tool"], each["via"]) for each in run["pending"]] == [("bank__pay", ["clerk"])]
    assert bank.count("tools/call") == sent + 1


@pytest.mark.parametrize(
    ("kind", "asked", "refusal"),
    [("page", "bank__pay", {"approved": False}), ("post", "AskUser", {"answer": "no"})],
    ids=["by a tool", "by a handler"],
)
def test_a_regenerated_answer_asks_before_a_planned_tasks_write(chat, brain, kind, asked, refusal):
    brain.answers |= {"plan": plan(task("a", type=kind)), "a": [PAY, "<p>Paid.</p>"] * 2}

    run = answered_twice(chat, "Ada", "Pay the bill.")

    (pending,) = run["pending"]
    assert pending["tool"] == asked
    chat.cortex.answer(run["id"], pending, **refusal).raise_for_status()
    events = list(chat.cortex.events(run["id"]))
    assert [e for e in events if e["type"] == "tool.finished" and e["tool"] == "handler"] == []
    assert chat.post(replaces=1).json()["error"]["code"] == "has_written"


def test_a_turn_does_not_show_a_later_run_that_has_its_id(chat):
    chat.headers["idempotency-key"] = "same"
    run = chat.send("First.")["id"]
    chat.call("DELETE", f"/v1/runs/{run}").raise_for_status()
    assert chat.send("Elsewhere.", thread="another")["id"] == run

    (turn,) = chat.call("GET", f"/v1/threads/{chat.id}/turns").json()["data"]

    assert (turn["run"], turn["events"][0]["input"][0]["text"]) == (None, "First.")


def test_a_retry_of_a_private_message_is_private(chat):
    chat.send("My secret.", privateData=True)

    assert chat.send(replaces=1)["title"] is None


@pytest.mark.parametrize("target", [AGENT, PLANNED])
def test_going_back_past_a_write_takes_a_confirmation(chat, provider, brain, target):
    script = provider.script("Ready.", PAY, "Paid.", "Paid already.")
    brain.answers["a"] = ["Ready.", PAY, "Paid."]
    chat.send(f"Write {script.prompt if target == AGENT else 'it'}", **target)
    chat.send("Write a cheque.")
    before = chat.said()

    refusals = [chat.post(replaces=2), chat.post(replaces=1, input="Edited.")]

    for refusal in refusals:
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "has_written")
        assert "bank__pay may have changed something" in refusal.text
    assert chat.said() == before
    assert chat.send(replaces=2, confirm_writes=True)["status"] == "completed"
    assert chat.said()[: len(before)] == before


def test_a_rewind_that_is_refused_changes_nothing(chat, provider):
    hold = threading.Event()
    script = provider.script("One.", Say("Two, slowly.", hold=hold))
    assert chat.post(replaces=1).status_code == 400
    chat.send(script.prompt)
    chat.send(replaces=1)

    refusals = {
        "turn_replaced": chat.post(replaces=1),
        "no such turn": chat.post(replaces=3),
        "nowhere": chat.post(replaces=2, model="nowhere"),
        "file-cx0": chat.post(replaces=2, files=["file-cx0"]),
        "input: is required": chat.post(),
        "only with `replaces`": chat.post(input="Hi", confirm_writes=True),
    }
    run = chat.post(input="More.").json()["id"]
    refusals["thread_busy"] = chat.post(replaces=2)
    hold.set()
    list(chat.cortex.events(run))

    assert {cause: r.text for cause, r in refusals.items() if cause not in r.text} == {}
    assert chat.said() == [script.prompt, "One.", "More.", "Two, slowly."]


def as_run(chat, text):
    return chat.post(replaces=1, input=text)


def as_page(chat, text):
    message = {"id": "turn_1", "role": "user", "parts": [{"type": "text", "text": text}]}
    return chat.call("POST", "/v1/ai-sdk/clerk", json={"id": chat.id, "messages": [message]})


@pytest.mark.parametrize("edit", [as_run, as_page])
def test_a_rewind_whose_run_cannot_be_stored_loses_nothing(chat, provider, monkeypatch, edit):
    monkeypatch.setattr(threads, "CLAIM_SECONDS", 0)
    script = provider.script("One.", "Two.")
    chat.send(script.prompt)

    with patch.object(Runs, "start", side_effect=Unavailable("The store is away.")):
        assert edit(chat, "Edited.").status_code == 503

    chat.send("More.")
    assert given(script) == [script.prompt, "One.", "More."]


def test_a_rewind_that_was_cut_short_is_finished_by_its_run(chat, provider):
    script = provider.script(["Poor.", "Better."])
    chat.send(script.prompt)

    with patch.object(threads, "rewind", side_effect=Unavailable("The store is away.")):
        assert chat.send(replaces=1)["output"] == "Better."
    chat.send("More.")

    assert given(script) == [script.prompt, "Better.", "More."]


def test_a_thread_keeps_its_new_title(chat, cortex):
    chat.send("Hi.")
    path = f"/v1/threads/{chat.id}"

    assert chat.call("PATCH", path, json={"title": " My\nowls "}).json()["title"] == "My owls"
    chat.send("More.")

    assert chat.call("PATCH", path, json={"title": " "}).status_code == 400
    assert cortex.http.patch(path, json={"title": "Not mine"}).status_code == 400
    assert [t["title"] for t in chat.call("GET", "/v1/threads").json()["data"]] == ["My owls"]
