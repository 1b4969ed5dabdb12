"""What a user does on a chat page, through the official client of each protocol."""

import json
import threading
from base64 import b64encode
from uuid import uuid4

import httpx
import pytest

from tests.api.citations.conftest import citing
from tests.api.front_ends.conftest import LOCATE
from tests.support.brain import text_of
from tests.support.cortex import calls_in
from tests.support.provider import Say, fail
from tests.support.studio import picture


def results(shown):
    return [(call["name"], call["result"]) for call in shown.calls]


def said(script):
    messages = script.requests[-1]["messages"]
    return [m["content"].replace(script.prompt, "") for m in messages if m["role"] != "system"]


def thread_of(cortex, page):
    return cortex.http.get(f"/v1/threads/{page.chat}").json()


def test_reasoning_a_tool_call_and_a_second_turn(open_page, provider):
    looking = Say("Let me look.", [("shop__lookup", {"key": "7"})], thinking="An order.")
    script = provider.script(looking, Say("It is on its way.", pause=0.01), "You are welcome.")
    page = open_page(agent="thinker")

    page.do("send", script.prompt)
    shown = page.do("send", "Thanks.")

    assert shown.texts == ["Let me look.", "It is on its way.", "You are welcome."]
    assert (shown.reasoning, shown.ran, shown.error) == (["An order."], [], None)
    assert results(shown) == [("shop__lookup", "lookup 7 done")]
    assert json.dumps(shown.messages).index("An order.") < json.dumps(shown.messages).index(
        "Let me"
    )


@pytest.mark.parametrize("is_approved", [True, False])
def test_an_approval_ends_the_stream_and_its_answer_goes_on(open_page, provider, shop, is_approved):
    key = uuid4().hex
    calls = [("shop__charge", {"key": key}), ("shop__lookup", {"key": "7"})]
    script = provider.script(Say("First.", calls), Say("Again.", calls[:1]), "Done.")
    page = open_page()

    asking = page.do("send", script.prompt)
    assert (len(asking.approvals), calls_in(shop.ledger, key)) == (1, [])
    again = page.do("approve", asking.approvals, is_approved)
    shown = page.do("approve", again.approvals, is_approved)

    assert (shown.texts, shown.approvals, shown.error) == (["First.", "Again.", "Done."], [], None)
    assert len(calls_in(shop.ledger, key)) == (2 if is_approved else 0)
    charges = [result for name, result in results(shown) if name == "shop__charge"]
    assert [("done" if is_approved else "denied") in result for result in charges] == [True, True]


def test_the_pages_own_tool_runs_once(open_page, provider):
    script = provider.script(Say(calls=[("locate", {})]), "Oslo is cold.")
    page = open_page(tools=[LOCATE])

    [call] = page.do("send", script.prompt).calls
    page.do("supply", call["id"], "Oslo")
    shown = page.do("rejoin")

    assert (shown.texts, shown.ran, script.results) == (["Oslo is cold."], ["locate"], ["Oslo"])
    assert results(shown) == [("locate", "Oslo")]


@pytest.mark.parametrize("open_page", ["ai-sdk"], indirect=True)
def test_a_result_is_sent_once_while_an_approval_is_open(open_page, provider):
    script = provider.script(Say(calls=[("locate", {}), ("shop__charge", {"key": "o"})]), "Done.")
    page = open_page(tools=[LOCATE])
    [call] = [each for each in page.do("send", script.prompt).calls if each["name"] == "locate"]

    waiting = page.do("supply", call["id"], 7)

    assert (waiting.error, dict(results(waiting))["locate"]) == (None, 7)
    assert "run_waiting" in page.do("retry").error
    assert page.do("approve", waiting.approvals, True).texts == ["Done."]


def test_a_reloaded_page_is_asked_for_the_same_approval(open_page, provider):
    script = provider.script(Say("First.", [("shop__charge", {"key": "r"})]), "Done.")
    page = open_page()
    before = page.do("send", script.prompt)

    for kept in ([], before.messages[:1], before.messages):
        reloaded = open_page(chat=page.chat, messages=kept)
        shown = reloaded.do("rejoin")
        assert (shown.texts, shown.calls) == (["First."], before.calls)

    assert reloaded.do("approve", shown.approvals, True).texts == ["First.", "Done."]


@pytest.mark.parametrize("action", ["rejoin", "retry"])
def test_a_page_that_lost_its_stream_gets_each_word_once(open_page, provider, action):
    hold = threading.Event()
    script = provider.script(
        Say("First.", [("shop__lookup", {"key": "7"})]), Say("One two three.", hold=hold)
    )
    page = open_page()
    page.begin("send", script.prompt, until="One")
    page.do("stop")
    hold.set()

    shown = page.do(action)

    assert (shown.texts, len(shown.calls)) == (["First.", "One two three."], 1)
    assert len(script.requests) == 2


def test_a_model_call_that_is_made_again_takes_its_text_back(open_page, provider):
    hold = threading.Event()
    script = provider.script([Say("Wrong start", hold=hold, cut_off=True), "Right answer."])
    page = open_page()

    page.begin("send", script.prompt, until="Wrong")
    hold.set()

    assert page.settled().texts == ["Right answer."]


@pytest.mark.parametrize("is_stopped", [False, True])
def test_reasoning_is_shown_as_it_comes_and_once(open_page, provider, cortex, is_stopped):
    hold = threading.Event()
    script = provider.script(Say("Yes.", thinking="Let me think.", hold_thinking=hold))
    page = open_page(agent="thinker")
    page.begin("send", script.prompt, until="Let", among="reasoning")
    if is_stopped:
        page.do("stop")
    hold.set()
    list(cortex.events(thread_of(cortex, page)["latest_run"]))

    shown = page.do("rejoin") if is_stopped else page.settled()

    assert (shown.reasoning, shown.texts, shown.error) == (["Let me think."], ["Yes."], None)


@pytest.mark.parametrize("open_page", ["ag-ui"], indirect=True)
def test_state_reaches_the_model_and_outlasts_a_run(open_page, provider):
    script = provider.script(Say(calls=[("shop__charge", {"key": "s"})]), "Paid.")
    page = open_page()
    page.do("setState", {"cart": ["teapot"]})

    shown = page.do("approve", page.do("send", script.prompt).approvals, True)

    assert (shown.texts, shown.state) == (["Paid."], {"cart": ["teapot"]})
    assert [m["role"] for m in script.requests[0]["messages"] if "teapot" in str(m)] == ["user"]


def test_reasoning_that_is_begun_again_is_taken_back(open_page, provider):
    hold = threading.Event()
    lost = Say("Lost.", thinking="Wrong idea.", hold_thinking=hold, cut_off=True)
    script = provider.script([lost, Say("Yes.", thinking="Right idea.")])
    page = open_page(agent="thinker")

    page.begin("send", script.prompt, until="Wrong", among="reasoning")
    hold.set()

    assert (page.settled().reasoning, page.settled().texts) == (["Right idea."], ["Yes."])


def test_an_edit_reaches_back_further_than_a_prompt(open_page, provider, monkeypatch):
    monkeypatch.setattr("shared.agents.threads.REMEMBERED_TURNS", 2)
    monkeypatch.setattr("shared.agents.threads.FEWEST_READ", 1)
    script = provider.script("Yes.")
    page = open_page()
    for text in "abcde":
        shown = page.do("send", text + script.prompt)

    page.do("edit", shown.messages[2]["id"], "B" + script.prompt)

    assert said(script) == ["a", "Yes.", "B"]
    assert len(open_page(chat=page.chat).load().messages) == 4


def test_regenerating_and_editing_replace_turns(open_page, provider, cortex):
    script = provider.script("One.", ["Two.", "Deux.", "Zwei."], "Three.")
    page = open_page()
    page.do("send", script.prompt)
    second = page.do("send", "b").messages[2]["id"]

    assert page.do("regenerate").texts == ["One.", "Deux."]
    assert said(script) == ["", "One.", "b"]
    page.do("send", "c")
    assert page.do("edit", second, "B").texts == ["One.", "Zwei."]
    page.do("send", "d")

    assert said(script) == ["", "One.", "B", "Zwei.", "d"]
    listed = cortex.http.get(f"/v1/threads/{page.chat}/messages").json()["data"]
    assert [message["content"] for message in listed[1:]] == ["One.", "B", "Zwei.", "d", "Three."]


@pytest.mark.parametrize("is_approved", [True, False])
def test_a_regenerated_turn_is_remembered_if_it_changed_something(open_page, provider, is_approved):
    script = provider.script(Say(calls=[("shop__charge", {"key": "g"})]), "Done.")
    page = open_page()
    page.do("approve", page.do("send", script.prompt).approvals, is_approved)

    page.do("regenerate")

    assert script.results == (["charge g done"] if is_approved else [])


def test_a_new_message_gives_up_an_approval_but_not_an_operators(open_page, provider, shop, cortex):
    key = uuid4().hex
    calls = [Say(calls=[(name, {"key": key})]) for name in ("shop__charge", "shop__label")]
    script = provider.script(*calls, "Labelled.")
    page = open_page()
    page.do("send", script.prompt)

    shown = page.do("send", "No, label it.")
    refused = page.do("approve", shown.approvals[-1:], True)
    other_tab = open_page(chat=page.chat)
    assert ("Only an operator" in refused.error, calls_in(shop.ledger, key)) == (True, [])
    busy = other_tab.do("send", "Hello?").error
    assert ("thread_busy" in busy, "is waiting for approval by staff" in busy) == (True, True)
    run = thread_of(cortex, page)["latest_run"]
    cortex.answer(run, *cortex.waiting(run), approved=True)

    assert open_page(chat=page.chat).do("rejoin").texts == ["Labelled."]
    assert calls_in(shop.ledger, key) == [f"label {key}"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_page_learns_what_someone_else_decided(open_page, provider, shop, cortex, approved):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__label", {"key": key})]), "Decided.")
    page = open_page()
    [(approval, run)] = page.do("send", script.prompt).runs.items()

    def pending():
        view = cortex.http.get(f"/v1/runs/{run}", headers=page.headers).json()
        return [each["id"] for each in view["pending"]]

    assert pending() == [approval]
    cortex.answer(run, *cortex.waiting(run), approved=approved)
    assert pending() == []

    shown = page.do("catchUp")
    assert (shown.texts, shown.approvals, shown.error) == (["Decided."], [], None)
    assert calls_in(shop.ledger, key) == ([f"label {key}"] if approved else [])


def test_a_new_message_after_stop_cancels_the_answer(open_page, provider):
    hold = threading.Event()
    script = provider.script(Say("One two", hold=hold), "Fine.")
    page = open_page()
    page.begin("send", script.prompt, until="One")
    page.do("stop")

    shown = page.do("send", "Never mind.")
    hold.set()

    assert (shown.texts, said(script)) == (["One", "Fine."], ["", "One", "Never mind."])


def test_a_citation_is_a_source(open_page, provider):
    found = {
        "results": [{"title": "Care", "url": "https://shop.example/care", "content": "Rinse."}]
    }
    script = citing(provider, Say(calls=[("Find", {"text": json.dumps(found)})]), "Rinse it <0>.")

    shown = open_page().do("send", script.prompt)

    assert (shown.texts, shown.sources) == (["Rinse it."], ["Care"])


def test_files_go_both_ways_and_go_with_the_thread(open_page, provider, cortex):
    write = {"operation": "create", "name": "reply.txt", "content": "Noted."}
    script = provider.script(Say(calls=[("FileCollection", write)]), "Here.")
    url = f"data:image/png;base64,{b64encode(picture()).decode()}"
    page = open_page()

    shown = page.do("send", script.prompt, [{"type": "file", "mediaType": "image/png", "url": url}])

    assert url in text_of(script.requests[0])
    assert [httpx.get(link).text for link in shown.files] == ["Noted."], script.results
    cortex.http.delete(f"/v1/threads/{page.chat}", headers=page.headers).raise_for_status()
    assert cortex.http.get("/v1/files", headers=page.headers).json()["data"] == []


def test_a_failure_is_an_error_and_not_text(open_page, provider):
    shown = open_page().do("send", provider.script(fail(400, "No such thing.")).prompt)

    assert (shown.texts, "No such thing." in shown.error) == ([], True)


def test_another_agents_approval_is_answered_on_the_page(open_page, provider, shop):
    key = uuid4().hex
    inner = provider.script(Say(calls=[("shop__charge", {"key": key})]), "Charged.")
    script = provider.script(Say(calls=[("clerk", {"task": inner.prompt})]), "All done.")
    page = open_page(agent="lead")

    shown = page.do("approve", page.do("send", script.prompt).approvals, True)

    assert results(shown) == [("clerk", "Charged."), ("shop__charge", "Approved.")]
    assert (shown.texts, len(calls_in(shop.ledger, key))) == (["All done."], 1)


def test_a_planned_agent_asks_and_shows_only_its_answer(open_page):
    page = open_page(agent="Ada", tools=[LOCATE])

    [question] = page.do("send", "Paint it.").calls
    shown = page.do("supply", question["id"], "Blue.")

    assert (question["name"], shown.texts, shown.error) == ("AskUser", ["Asked."], None)
