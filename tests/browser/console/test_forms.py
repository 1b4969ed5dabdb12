"""Forms save what they show, and say what is wrong beside the field."""

import re

from playwright.sync_api import expect

from tests.browser.console.conftest import serious_findings
from tests.browser.console.test_operations import ask, row

EXPIRY = 4_000_000_012.5


def stored(cortex, name):
    return [key for key in cortex.http.get("/v1/keys").json()["data"] if key["name"] == name][-1]


def expect_error(page, label, words):
    field = page.get_by_label(label, exact=True)
    expect(field).to_have_accessible_description(words)
    expect(field).to_be_focused()


def test_a_key_is_saved_as_it_is_shown(tenant, visit):
    models = ["m", "a,b", "knowledge/Help centre"]
    limits = {"models": models, "budget": {"monthly": 5}, "expires_at": EXPIRY}
    maker = tenant.key(role="operator", name="Maker", **limits)["cortex-api-key"]
    page = visit(tenant, "#/operations/keys", maker, expected=["400", "403"])
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="New key").click()
    expect(page.get_by_label("Dollars a month")).to_have_value("5")
    page.get_by_label("Name").fill("K" * 201)
    page.get_by_label("Role").select_option("user")
    page.get_by_label("User", exact=True).fill("ann")
    page.get_by_label("Role").select_option("service")
    dialog.get_by_role("button", name="Create key").click()
    expect_error(page, "Name", "Should have at most 200 characters.")
    page.get_by_label("Name").fill("Kiosk")
    page.get_by_label("Dollars a month").fill("6")
    page.keyboard.press("Enter")
    expect_error(page, "Dollars a month", "A key cannot grant more than it has itself, which is 5.")
    assert serious_findings(page) == []
    page.get_by_label("Dollars a month").fill("4")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Done").click()
    expect(page.get_by_role("button", name="New key")).to_be_focused()
    made = stored(tenant, "Kiosk")
    shown = limits | {"role": "service", "user": None, "budget": {"daily": None, "monthly": 4}}
    assert shown.items() <= made.items()

    tenant.http.patch(f"/v1/keys/{made['id']}", json={"user": "bob"}).raise_for_status()
    page.get_by_role("button", name="Edit Kiosk").click()
    expect(page.get_by_label("User", exact=True)).to_have_value("bob")
    page.get_by_label("Role").select_option("approver")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)
    assert stored(tenant, "Kiosk") == made | {"role": "approver"}

    tenant.http.patch(f"/v1/keys/{made['id']}", json={"expires_at": 1}).raise_for_status()
    page.get_by_role("button", name="Replace Kiosk").click()
    dialog.get_by_role("button", name="Create key").click()
    expect_error(page, "Expires (UTC)", "This time has passed, so the key would never work.")
    page.get_by_label("Expires (UTC)").fill("2090-01-01T00:00")
    page.get_by_label("Models").fill("a,b, knowledge/Help centre,m,")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Done").click()
    assert set(stored(tenant, "Kiosk")["models"]) == {"a,b", "m", "knowledge/Help centre"}


def test_setting_a_budget_overwrites_no_other(tenant, provider, visit):
    def put(**fields):
        tenant.http.put("/v1/budgets", json=fields).raise_for_status()

    def budgets():
        listed = tenant.http.get("/v1/budgets").json()["data"]
        return {budget["user"]: (budget["daily"], budget["monthly"]) for budget in listed}

    ask(tenant, "m", provider.script("Hello."), user="bob").raise_for_status()
    page = visit(tenant, "#/operations/spend?group=user", tenant.secret)

    page.get_by_role("button", name="New budget").click()
    put(user="ann", monthly=9)
    put(user="bob", monthly=7)
    page.get_by_label("Dollars a day").fill("1")
    page.keyboard.press("Enter")
    expect_error(page, "User", re.compile("fill out"))
    page.keyboard.type("ann\n")
    expect_error(page, "User", re.compile("has a budget already"))
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Budget for the user bob").click()
    expect(page.get_by_label("Dollars a month")).to_have_value("7")
    page.get_by_label("Dollars a day").fill("0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Totals by user")).to_contain_text("budget used up")
    assert budgets() == {"ann": (None, 9), "bob": (0, 7)}

    page.get_by_role("button", name="Remove the budget for the user ann").click()
    expect(page.get_by_role("dialog")).to_contain_text("user ann?Its limit of $9.00 monthly goes.")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(row(page, "ann")).to_have_count(0)
    assert budgets() == {"bob": (0, 7)}
