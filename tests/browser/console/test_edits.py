"""An approval whose arguments are edited, in Chromium."""

from uuid import uuid4

from playwright.sync_api import expect

from tests.browser.console.conftest import serious_findings
from tests.browser.console.test_chat import answers, button, send
from tests.support.cortex import calls_in
from tests.support.provider import Say


def test_an_approver_edits_a_call_before_approving_it(cortex, provider, shop, visit):
    proposed, edited = uuid4().hex, uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": proposed})]), "Charged.")
    page = visit(cortex)

    send(page, script.prompt, to="cautious")
    page.get_by_text("Edit the arguments").click()
    assert serious_findings(page) == []
    page.get_by_label("Arguments", exact=True).fill("{")
    button(page, "Approve as edited").click()
    expect(page.locator(".pending").get_by_role("alert")).to_contain_text("cannot be sent")
    page.get_by_label("Arguments", exact=True).fill(f'{{"key": "{edited}"}}')
    button(page, "Approve as edited").click()

    expect(answers(page)).to_have_text(["Charged."])
    assert [len(calls_in(shop.ledger, key)) for key in (proposed, edited)] == [0, 1]
