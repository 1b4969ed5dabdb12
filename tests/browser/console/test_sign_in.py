"""Each way in, through the console's own form."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.console.conftest import serious_findings
from tests.browser.console.test_chat import answers, button, send
from tests.support.brain import Brain
from tests.support.cortex import KEY, publish_ui

USERS_PAGES = ["Chat", re.compile("^Approvals"), "Runs", "Knowledge", "Memory"]
MODES = {
    "none": ({}, {}),
    "token": ({"token": "open-sesame"}, {"Access token": "open-sesame"}),
    "basic": ({"username": "ann", "password": "pw"}, {"Username": "ann", "Password": "pw"}),
}


def sign_in(page, fields):
    for label, value in fields.items():
        page.get_by_label(label).fill(value)
    page.keyboard.press("Enter")


def pages(page):
    return page.get_by_role("navigation", name="Pages").get_by_role("link")


def test_a_key_signs_in_until_signing_out(cortex, visit):
    page = visit(cortex, key=None, expected=["401"])

    sign_in(page, {"API key": "wrong"})
    expect(page.get_by_role("alert")).to_have_text("The key is not valid.")
    assert serious_findings(page) == []
    sign_in(page, {"API key": KEY})
    expect(pages(page)).to_have_text(
        [*USERS_PAGES[:3], "Agents", *USERS_PAGES[3:], "Evaluations", "Requests", "Operations"]
    )
    assert KEY not in page.evaluate("document.cookie + JSON.stringify(localStorage)")
    pages(page).get_by_text("Runs").click()
    page.get_by_label("User").fill("ann")
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()

    sign_in(page, {"API key": cortex.key(role="user", user="cy", models=["m"])["cortex-api-key"]})
    expect(page.get_by_text("This key may use no agent")).to_be_visible()
    pages(page).get_by_text("Runs").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()


def test_a_users_key_gets_no_operations_and_the_form_once_it_is_revoked(cortex, visit):
    key = cortex.http.post("/v1/keys", json={"role": "user", "user": "bo"}).json()
    page = visit(cortex, key=key["key"], expected=["401"])
    expect(pages(page)).to_have_text(USERS_PAGES)
    expect(page.get_by_label("Message", exact=True)).to_be_visible()
    expect(page.get_by_text("Your chats will be listed here.")).to_be_visible()

    cortex.http.delete(f"/v1/keys/{key['id']}").raise_for_status()
    page.get_by_label("Search chats").fill("anything")

    expect(page.get_by_label("API key")).to_be_visible()


@pytest.mark.parametrize("mode", MODES)
def test_a_published_agent_answers_in_each_mode(tmp_path, provider, visit, mode):
    secrets, fields = MODES[mode]
    config = {
        "agent": {"name": "Ada", "description": "Greets."},
        "llm_access": {"default": Brain(provider).llm()},
        "ui": {"title": "Ask Ada", "auth": {"mode": mode, **secrets}},
    }
    with publish_ui(tmp_path, config, key=None) as cortex:
        page = visit(cortex, key=None)
        if fields:
            expect(page.get_by_role("heading")).to_have_text("Sign in to Ask Ada")
            sign_in(page, fields)
        send(page, "Hi!")
        expect(answers(page)).to_have_text(["Hello."])
        page.reload()

        expect(answers(page)).to_have_text(["Hello."])
        expect(page.get_by_role("navigation", name="Chats").get_by_role("link")).to_have_text("Hi!")
        expect(pages(page)).to_have_text(USERS_PAGES)
        expect(button(page, "Sign out")).to_have_count(int(bool(fields)))
        if mode == "token":
            check_that_the_next_person_is_a_new_user(page, fields)


def check_that_the_next_person_is_a_new_user(page, fields):
    button(page, "Sign out").click()
    expect(page.get_by_role("dialog")).to_contain_text("you will not find your chats")
    page.get_by_role("dialog").get_by_role("button", name="Sign out").click()
    sign_in(page, fields)

    expect(page.get_by_text("Your chats will be listed here.")).to_be_visible()
