"""What someone who chats reaches for: drafts, retries, edits, Stop, and signing out."""

import threading

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.browser.console.test_chat import answers, button, send
from tests.support.brain import plan, task, text_of
from tests.support.cortex import KEY
from tests.support.provider import Say, fail

SONG = {"name": "tune.mp3", "mimeType": "audio/mpeg", "buffer": b"ID3\0\0\0"}
FOLLOW_AS_SIX_TABS_WOULD = """async () => {
  const { laterEvents } = await import("/console/lib/run/follow.js");
  const [run] = (await (await fetch("/v1/runs")).json()).data;
  const follow = () => laterEvents(run.id, { lastId: 0 }, new AbortController().signal);
  for (let tabs = 0; tabs < 6; tabs++) follow().next();
}"""


def message(page):
    return page.get_by_label("Message", exact=True)


def requests(page):
    return page.locator(".request > p")


def chats(page):
    return page.get_by_role("navigation", name="Chats").get_by_role("link")


def sign_in(page, cortex, key):
    headers = {"origin": cortex.url}
    expect(
        page.request.post(f"{cortex.url}/api/login", data={"key": key}, headers=headers)
    ).to_be_ok()


def test_a_failed_message_is_given_with_the_next_and_offers_a_retry(cortex, provider, visit):
    script = provider.script([fail(400), "Here it is."])
    page = visit(cortex)

    send(page, script.prompt)
    expect(button(page, "Retry")).to_be_visible()
    send(page, "Go on.")

    expect(answers(page)).to_have_text(["Here it is."])
    assert script.prompt in text_of(script.requests[-1])


def test_a_served_python_agent_is_chosen_before_the_built_in_one(cortex, visit):
    agents = [{"id": "default", "isDefault": True}, {"id": "support", "isPython": True}]
    page = visit(cortex, "#/runs")
    page.route("**/v1/entities", lambda route: route.fulfill(json={"data": agents}))

    page.get_by_role("link", name="Chat", exact=True).click()

    expect(page.get_by_label("Agent or model")).to_have_value("agent:support")


def test_the_person_is_told_of_a_file_that_the_model_cannot_read(cortex, visit):
    page = visit(cortex)

    page.locator("input[type=file]").set_input_files(SONG)
    send(page, "What is this?")

    expect(page.locator(".notice")).to_contain_text("The model could not be given tune.mp3.")


def test_a_planned_agents_deleted_chat_is_gone_from_its_history_and_learning(tenant, brain, visit):
    brain.answers["plan"] = plan(task("page"), task("ode", purpose="Writes of owls."))
    page = visit(tenant, key=tenant.secret)
    send(page, "Write of owls.", to="Ada")
    expect(answers(page)).to_have_text(["The answer."])
    assert "owls" in tenant.http.get("/v1/deltas").text

    button(page, "Delete chat").click()
    expect(page.get_by_role("dialog")).to_contain_text("“Write of owls.” is deleted")
    button(page, "Delete").click()

    expect(page.get_by_text("Your chats will be listed here.")).to_be_visible()
    for kind in ("sessions", "deltas", "runs"):
        assert "owls" not in tenant.http.get(f"/v1/{kind}").text


def test_each_chat_keeps_its_draft_until_signing_out(tenant, visit):
    page = visit(tenant, key=tenant.secret)
    send(page, "Hi.", to="m")
    expect(answers(page)).to_have_text(["Hello."])
    message(page).fill("Half a\nthought")
    page.locator("input[type=file]").set_input_files(SONG)

    page.get_by_role("link", name="New chat").click()
    expect(message(page)).to_have_value("")
    message(page).fill("Another")
    chats(page).click()
    expect(message(page)).to_have_value("Half a\nthought")
    expect(button(page, "Remove tune.mp3")).to_be_visible()
    page.reload()
    expect(message(page)).to_have_value("Half a\nthought")
    expect(page.get_by_text("Attach again: tune.mp3")).to_be_visible()
    page.keyboard.press("Control+Shift+O")
    expect(message(page)).to_have_value("Another")

    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert "draft" not in page.evaluate("JSON.stringify(localStorage)")


def test_stop_works_with_the_keys_rate_used_up_and_many_tabs_following(cortex, provider, visit):
    hold = threading.Event()
    script = provider.script(Say("Well, now.", hold=hold))
    page = visit(cortex, key=cortex.key(requests_per_minute=1)["cortex-api-key"])

    send(page, script.prompt)
    expect(answers(page)).to_have_text(["Well,"])
    page.evaluate(FOLLOW_AS_SIX_TABS_WOULD)
    button(page, "Stop").click()

    expect(page.get_by_text("Stopped", exact=True)).to_be_visible()
    hold.set()


def test_two_servers_on_one_host_keep_their_sign_ins_apart(cortex, full_cortex, browser):
    with browser.new_context() as context:
        page = context.new_page()
        for server in (cortex, full_cortex):
            sign_in(page, server, KEY)

        page.goto(cortex.url)
        button(page, "Sign out").click()
        expect(page.get_by_label("API key")).to_be_visible()

        assert page.request.get(f"{full_cortex.url}/api/config").json()["signed_in"]


def test_an_answer_is_retried_and_a_message_edited_by_keyboard(cortex, provider, visit):
    script = provider.script(["Poor.", "Better.", "Best."], ["Two.", "Two again."])
    page = visit(cortex)
    send(page, script.prompt)
    expect(answers(page)).to_have_text(["Poor."])

    button(page, "Retry").press("Enter")
    expect(answers(page)).to_have_text(["Better."])
    expect(message(page)).to_be_focused()
    send(page, "Secnod.")
    expect(button(page, "Retry")).to_have_count(2)
    page.keyboard.press("ArrowUp")
    expect(page.get_by_label("Edited message")).to_have_value("Secnod.")
    assert serious_findings(page) == []
    page.get_by_label("Edited message").fill("Second.")
    page.keyboard.press("Enter")
    expect(answers(page)).to_have_text(["Better.", "Two again."])
    expect(requests(page)).to_have_text([script.prompt, "Second."])

    button(page, "Retry with another agent or model").first.click()
    page.get_by_label("Answer with").select_option(label="m")
    page.get_by_role("dialog").get_by_role("button", name="Retry").click()
    expect(page.get_by_role("dialog")).to_contain_text("This removes your later message")
    page.get_by_role("dialog").get_by_role("button", name="Retry").click()
    expect(answers(page)).to_have_text(["Best."])
    assert "tools" not in script.requests[-1]
    page.reload()
    expect(answers(page)).to_have_text(["Best."])


def test_a_retry_after_a_write_asks_first_on_a_phone(cortex, provider, visit):
    charge = Say(calls=[("shop__charge", {"key": "once"})])
    script = provider.script(charge, "Charged.", "It is charged already.")
    page = visit(cortex, viewport=NARROW, is_mobile=True, has_touch=True, expected=["409"])
    send(page, script.prompt)

    button(page, "Retry").tap()
    expect(page.get_by_role("dialog")).to_contain_text("shop__charge may have changed something")
    assert "confirm_writes" not in page.get_by_role("dialog").inner_text()
    assert len(script.requests) == 2
    button(page, "Retry anyway").tap()

    expect(answers(page)).to_have_text(["Charged.", "It is charged already."])
    expect(page.locator(".turn").first).to_contain_text("Replaced")
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]


def test_a_chat_is_renamed_and_exported(tenant, provider, visit):
    script = provider.script("They **hoot**.")
    page = visit(tenant, key=tenant.secret)
    page.get_by_label("Agent or model").select_option(label="m")
    button(page, "Keyboard shortcuts").click()
    assert serious_findings(page) == []
    page.keyboard.press("Escape")
    send(page, script.prompt)
    expect(button(page, "Retry")).to_be_visible()

    button(page, "Rename chat").click()
    page.keyboard.type("Owls\n")
    expect(chats(page)).to_have_text(["Owls"])
    with page.expect_download() as saved:
        button(page, "Export as Markdown").click()

    assert saved.value.suggested_filename == "Owls.md"
    paragraphs = saved.value.path().read_text().strip().split("\n\n")
    assert paragraphs == ["# Owls", "## You", script.prompt, "## Assistant", "They **hoot**."]
