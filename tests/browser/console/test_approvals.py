"""The one list of what waits for a person."""

import re

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.provider import Say

BIG = 9007199254740993
POLL_MS = 3000


def charging(provider, key, **more):
    return provider.script(Say(calls=[("shop__charge", {"key": key, **more})]), "Done.")


def test_an_approver_lands_on_a_list_that_follows_changes_and_keeps_what_is_typed(
    full_cortex, tenant, provider, visit
):
    name = tenant.http.get("/api/config").json()["tenant"]
    approver = full_cortex.key(role="approver", tenant=name)["cortex-api-key"]
    first = tenant.start_run(charging(provider, "one", seconds=BIG), entity="boss", user="ann")
    (oldest,) = tenant.waiting(first)
    tenant.waiting(second := tenant.start_run(charging(provider, "two"), entity="boss", user="bob"))
    page = visit(tenant, key=approver)
    page.clock.install()
    page.reload()
    items, link = page.locator(".waiting-item"), page.get_by_role("link", name="Approvals")

    expect(items).to_have_text([re.compile(f"boss for ann.*{BIG}"), re.compile("boss for bob")])
    expect(items.first).to_contain_text(re.compile("Waiting .*min.* · Does not expire"))
    expect(link).to_have_text("Approvals2 waiting")
    items.first.get_by_label("Reason").fill("Too much")
    items.last.get_by_label("Reason").fill("Not toda")
    tenant.answer(first, oldest, approved=False).raise_for_status()
    tenant.waiting(tenant.start_run(charging(provider, "three"), entity="boss", user="cy"))
    page.clock.fast_forward(POLL_MS)

    expect(items).to_have_count(3)
    expect(items.first).to_contain_text("This no longer waits")
    expect(items.first.get_by_label("Reason")).to_have_value("Too much")
    assert serious_findings(page) == []
    page.keyboard.type("y")
    items.nth(1).get_by_role("button", name="Deny").press("Enter")
    expect(items.last).to_be_focused()
    expect(link).to_have_text("Approvals1 waiting")
    tenant.finished(second)
    assert "Not today" in tenant.http.get(f"/v1/runs/{second}/events").text
    page.get_by_role("button", name="Dismiss").click()
    expect(items).to_have_text([re.compile("boss for cy")])
    items.get_by_role("link", name="View run").click()
    expect(page.get_by_role("group", name="Approval needed")).to_contain_text("three")


def test_a_user_answers_a_question_on_a_phone(cortex, provider, visit):
    script = provider.script(Say(calls=[("desk__close", {"key": "it"})]), "Closed.")
    cortex.waiting(run := cortex.start_run(script, entity="teller", user="dee"))
    key = cortex.key(role="user", user="dee")["cortex-api-key"]
    page = visit(cortex, "#/runs", key, viewport=NARROW, color_scheme="dark")

    menu = page.get_by_role("button", name="Menu", exact=True)
    expect(menu).to_have_accessible_description("1 waiting in Approvals")
    menu.press("Enter")
    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("How much of it?")).to_be_visible()
    expect(page.get_by_role("main")).to_be_focused()
    assert serious_findings(page) == []
    page.get_by_label("Cents").fill("12")
    page.keyboard.press("Enter")
    page.get_by_label("Sure").select_option(label="No")
    page.get_by_role("button", name="Answer").press("Enter")

    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(page.get_by_text("You see only the tenant “default”.")).to_be_visible()
    cortex.finished(run)
    assert script.results == ["close it 12 False"]
