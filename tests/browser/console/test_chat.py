"""The Chat page, in Chromium."""

import re
import threading
from uuid import uuid4

from aiohttp import web
from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.brain import Brain, plan, task
from tests.support.cortex import calls_in, model, serve
from tests.support.processes import eventually
from tests.support.provider import Say, fail

DOT = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


def send(page, text, to=None):
    if to:
        page.get_by_label("Agent or model").select_option(label=to)
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Send").click()
    expect(page.get_by_label("Message", exact=True)).to_have_value("")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def answers(page):
    return page.locator(".markdown")


def test_a_call_waits_through_a_reload_until_it_is_approved_or_denied(
    cortex, provider, shop, visit
):
    wanted, unwanted = uuid4().hex, f"<img src=x>{uuid4().hex}"
    script = provider.script(
        Say("I will charge it.", [("shop__charge", {"key": wanted})]),
        Say(calls=[("shop__charge", {"key": unwanted})]),
        "Charged **once**.",
    )
    page = visit(cortex)
    card = page.get_by_role("group", name="Approval needed")

    send(page, script.prompt, to="cautious")
    expect(card).to_contain_text(wanted)
    page.reload()
    expect(card).to_contain_text(wanted)
    assert (calls_in(shop.ledger, wanted), serious_findings(page)) == ([], [])
    button(page, "Approve").press("Enter")
    expect(card).to_contain_text(unwanted)
    card.get_by_label("Reason").fill("Once is enough.")
    button(page, "Deny").click()

    for _ in ("as it happened", "as the thread keeps it"):
        expect(answers(page)).to_have_text(["I will charge it.", "Charged once."])
        expect(page.locator(".step:has([aria-label=Done])")).to_contain_text(wanted)
        page.locator(".step:has([aria-label=Denied]) summary").click()
        expect(page.locator(".step[open]")).to_contain_text("Once is enough.")
        expect(card).to_have_count(0)
        page.reload()
    assert [len(calls_in(shop.ledger, key)) for key in (wanted, unwanted)] == [1, 0]


def test_a_tool_servers_question_is_a_form(cortex, provider, visit):
    script = provider.script(Say(calls=[("desk__close", {"key": "<b>it"})]), "Closed.")
    page = visit(cortex)
    card = page.get_by_role("group", name="A question from desk")

    send(page, script.prompt, to="teller")
    expect(card).to_contain_text("How much of <b>it?")
    assert serious_findings(page) == []
    card.get_by_label("Cents").fill("12")
    button(page, "Answer").click()
    card.get_by_label("Sure").select_option(label="No")
    button(page, "Answer").click()

    expect(answers(page)).to_have_text(["Closed."])
    assert script.results == ["close <b>it 12 False"]


def test_a_reload_in_mid_stream_rejoins_the_run_of_a_plain_model(cortex, provider, visit):
    hold = threading.Event()
    script = provider.script(Say("First\u2028comes the rest.", hold=hold), "Again.")
    page = visit(cortex)

    send(page, script.prompt, to="m")
    expect(answers(page)).to_have_text(["First"])
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(answers(page)).to_have_text(["First"])
    hold.set()
    expect(page.get_by_role("link", name="View run")).to_be_visible()
    page.keyboard.type("And?")
    page.keyboard.press("Enter")

    expect(answers(page)).to_have_text(["First comes the rest.", "Again."])
    expect(page.locator(".request")).to_have_text([script.prompt, "And?"])
    assert [(len(r["messages"]), r.get("tools")) for r in script.requests] == [(1, None), (3, None)]


def test_on_a_phone_a_run_takes_more_words_and_stop_keeps_what_was_said(cortex, provider, visit):
    script = provider.script(Say("Only this far.", hold=threading.Event()))
    page = visit(cortex, viewport=NARROW, has_touch=True, is_mobile=True, color_scheme="dark")

    send(page, script.prompt)
    expect(answers(page)).to_have_text(["Only"])
    send(page, "Be brief.")
    expect(page.locator(".request")).to_have_count(2)
    button(page, "Stop").click()

    expect(page.get_by_text("Stopped")).to_be_visible()
    expect(answers(page)).to_have_text(["Only"])
    assert serious_findings(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]
    page.reload()
    expect(page.get_by_text("Stopped")).to_be_visible()
    expect(answers(page)).to_have_text(["Only"])
    kept = cortex.http.get(f"/v1/threads/{page.url.rpartition('/')[2]}/messages").json()["data"]
    assert [message["content"] for message in kept] == [script.prompt, "Only", "Be brief."]
    button(page, "Menu").click()
    page.get_by_role("link", name="New chat").click()
    expect(page.get_by_role("heading", name="What are we working on?")).to_be_visible()
    expect(page.get_by_role("link", name="New chat")).to_be_hidden()


def test_attachments_reach_the_model_and_cited_pages_are_listed(cortex, provider, visit):
    async def search(_):
        link = '<div class="result"><a class="result__a" href="https://{0}.example/">{0}</a>'
        link += '<p class="result__snippet">&lt;{0}&gt; all day</p></div>'
        return web.Response(text=link.format("fog") + link.format("rain"), content_type="text/html")

    provider.fixed["/search"] = search
    script = provider.script(
        Say(calls=[("SearchInternet", {"q": "weather"})]), "See https://fog.example/."
    )
    page = visit(cortex)
    files = [
        {"name": f"{name}.txt", "mimeType": "text/plain", "buffer": f"{name} words".encode()}
        for name in ("kept", "dropped")
    ]
    files.append({"name": "dot.gif", "mimeType": "image/gif", "buffer": DOT})

    page.locator("input[type=file]").set_input_files(files)
    button(page, "Remove dropped.txt").click()
    send(page, script.prompt)

    for _ in ("as it happened", "as the thread keeps it"):
        source = page.get_by_role("list", name="Sources").get_by_role("link")
        expect(source).to_have_attribute("href", "https://fog.example/")
        page.get_by_role("list", name="Sources").get_by_role("button", name="fog").click()
        expect(page.get_by_role("dialog").get_by_role("blockquote")).to_have_text("<fog> all day")
        button(page, "Close").click()
        expect(page.locator(".request")).to_have_text(f"{script.prompt}kept.txt")
        expect(page.get_by_role("img", name="dot.gif")).to_have_js_property("naturalWidth", 1)
        page.reload()
    with page.expect_download() as download:
        page.get_by_role("link", name="kept.txt").click()
    assert download.value.path().read_text() == "kept words"
    assert re.findall("kept words|dropped words", str(script.requests[0])) == ["kept words"]
    assert cortex.http.get("/v1/runs?limit=1").json()["data"][0]["title"] == script.prompt
    button(page, "Delete chat").click()
    button(page, "Delete").click()
    eventually(lambda: "kept.txt" not in cortex.http.get("/v1/files").text)


def test_failures_say_why_and_lose_nothing_that_was_typed(cortex, provider, visit):
    script = provider.script([fail(400, "Not today."), "Today."])
    page = visit(cortex, expected=["400"])
    empty = {"name": "empty.txt", "mimeType": "text/plain", "buffer": b""}

    page.locator("input[type=file]").set_input_files(empty)
    page.get_by_label("Message", exact=True).fill(script.prompt)
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Not sent.*empty"))
    button(page, "Remove empty.txt").click()
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("The run failed.*Not today"))
    page.reload()
    button(page, "Retry").click()

    expect(answers(page)).to_have_text(["Today."])


def test_history_is_searched_by_what_was_said_and_a_chat_can_be_deleted(cortex, provider, visit):
    word = uuid4().hex
    for thread, user, answer in (("one", None, word), ("two", None, "No."), ("hers", "ann", word)):
        fields = {"thread": f"{thread} {word}", "title": f"Chat {thread}", "user": user}
        cortex.finished(cortex.start_run(provider.script(answer), **fields))
    page = visit(cortex, f"#/chat/hers {word}", expected=["404"])
    chats = page.get_by_role("navigation", name="Chats")

    expect(page.get_by_text("This is ann's chat.")).to_be_visible()
    expect(chats).to_contain_text("Chat two")
    page.get_by_label("Search chats").fill(word.upper())
    expect(chats.get_by_role("link")).to_have_text(["Chat one"])
    chats.get_by_role("link").click()
    expect(page.get_by_role("heading", name="Chat one")).to_be_visible()
    button(page, "Delete chat").click()
    button(page, "Delete").click()

    expect(chats).to_contain_text("No chat has those words.")
    page.go_back()
    expect(page.get_by_text("There is no such chat")).to_be_visible()


def test_a_long_thread_shows_its_end_and_gives_the_rest_on_request(cortex, provider, visit):
    thread = uuid4().hex
    for number in range(22):
        # Enough messages for a page to end within a turn.
        said = [{"role": "user", "content": f"{number}.{part}"} for part in range(5)]
        body = {"input": said, "thread": thread, "entity": "_plain", "model": "m"}
        list(cortex.events(cortex.http.post("/v1/runs", json=body).json()["id"]))
    page = visit(cortex, f"#/chat/{thread}")

    expect(page.get_by_text("21.4", exact=True)).to_be_in_viewport()
    expect(page.locator(".turn")).to_have_count(20)
    button(page, "Show earlier messages").click()

    expect(page.locator(".request")).to_have_text([f"{n}.{p}" for n in range(22) for p in range(5)])
    expect(page.get_by_text("2.0", exact=True)).to_be_in_viewport()


def test_a_run_goes_on_in_the_page_when_the_server_is_back(tmp_path, provider, visit):
    script = provider.script([Say("Lost words.", hold=threading.Event()), "Whole answer."])
    config = {"models": {"m": model(provider)}}
    with serve(tmp_path, config, key=None) as first:
        page = visit(first, key=None, expected=["net::ERR_"])
        send(page, script.prompt, to="m")
        expect(answers(page)).to_have_text(["Lost"])
        first.process.kill()
    expect(page.get_by_text("Offline.")).to_be_visible()

    with serve(tmp_path, config, key=None, port=first.port):
        expect(answers(page)).to_have_text(["Whole answer."])
        expect(page.get_by_text("Offline.")).to_be_hidden()


def test_a_planned_agent_shows_tasks_and_a_diff_and_its_questions_outlast_a_reload(
    tmp_path, provider, visit
):
    (note := tmp_path / "note").write_text("one\ntwo\n")
    write = ("workspace_bash__write_file", {"path": "note", "content": "one\nthree\n"})
    plans = [{"tasks": [], "question": "Which file?"}, plan(task("edit"))]
    asks = Say(calls=[("AskUser", {"question": "Which word?"})])
    brain = Brain(provider, plan=plans, edit=[asks, Say(calls=[write]), "<p>Edited.</p>"])
    config = {
        "agent": {"name": "Ada", "description": "Edits notes.", "clarification": {"enabled": True}},
        "llm_access": {"default": brain.llm()},
        "task_types": [{"name": "edit", "output_format": "html", "human_in_loop": True}],
        "workspace_bash": {"default_workspace": "."},
    }
    with serve(tmp_path, config) as cortex:
        page = visit(cortex, color_scheme="dark")
        send(page, "Write a new second line.")
        expect(page.get_by_role("group", name="A question")).to_contain_text("Which file?")
        page.get_by_label("Your answer").fill("The one called note.")
        button(page, "Answer").click()
        expect(page.get_by_role("group", name="A question")).to_contain_text("Which word?")
        send(page, "The word three.")
        expect(page.locator(".diff .removed")).to_have_text("-two")
        expect(page.locator(".diff .added")).to_have_text("+three")
        expect(page.locator(".step:has([aria-label=Running])")).to_contain_text("edit")
        assert serious_findings(page) == []
        button(page, "Approve").click()

        expect(answers(page)).to_contain_text(["Edited."])
        expect(page.locator(".outcome .chip")).to_contain_text("edit")
        assert note.read_text() == "one\nthree\n"
        assert "The one called note." in brain.said_to("plan")
        assert "The word three." in brain.said_to("edit")
        page.reload()
        exchanges = ["Which file?The one called note.", "Which word?The word three."]
        expect(page.locator(".exchange")).to_have_text(exchanges)


def test_the_routes_behind_chat_refuse_what_makes_no_sense(cortex):
    refusals = [
        cortex.http.post("/v1/runs", json={"input": "Hi", "entity": "_plain"}),
        cortex.http.get("/v1/threads?own=perhaps"),
        cortex.http.get("/v1/threads", params={"q": "x" * 201}),
    ]
    listed = cortex.http.get("/v1/models?kind=chat").json()["data"]

    assert [r.json()["error"]["param"] for r in refusals] == ["model", "own", "q"]
    assert [each["id"] for each in listed] == ["m"]
