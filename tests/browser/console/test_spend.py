"""An operator chases a bill."""

import csv
import re

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.browser.console.test_operations import ask, row
from tests.support.processes import eventually
from tests.support.provider import Say

FORMULA = '=HYPERLINK("x"),Zoë'


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_an_endpoint_shows_why_it_is_not_answering(full_cortex, provider, visit):
    script = provider.script(Say("Late.", wait=600))
    run = full_cortex.start_run(script, entity="boss", model="silent")
    eventually(lambda: script.requests)
    page = visit(full_cortex, "#/operations/models")

    expect(row(page, "keyless")).to_contain_text("no keykeyless needs the variable ITS_KEY.")
    expect(row(page, "silent")).to_contain_text(re.compile("unanswered.*still waiting: 1.*10$"))
    full_cortex.http.post(f"/v1/runs/{run}/cancel").raise_for_status()


def test_what_has_no_price_is_never_shown_as_free(tenant, provider, visit):
    for name in ("m", "unpriced"):
        ask(tenant, name, provider.script("Hello.")).raise_for_status()
    tenant.finished(tenant.start_run(provider.script("Hello."), entity="boss", model="unpriced"))
    page = visit(tenant, "#/operations/spend", tenant.secret)

    totals = page.get_by_role("group", name="Totals by model")
    expect(totals.get_by_role("row", name="unpriced")).to_contain_text("No price")
    expect(page.locator(".figures dd").first).to_have_text("$0.10+ 2 with no price")
    assert [line["Cost (USD)"] for line in exported(page)] == ["0.1", ""]
    totals.get_by_role("link", name="unpriced").click()
    expect(page.get_by_role("heading", name="Model calls by day")).to_be_visible()
    for place, name, cost in (
        ("operations/keys", "operator", "$0.10 + no price"),
        ("operations/models", "unpriced", "No price"),
        ("requests", "unpriced", "No price"),
        ("runs", "boss", "No price"),
    ):
        page.goto(f"/#/{place}")
        expect(row(page, name)).to_contain_text(cost)


def test_a_total_leads_to_its_requests_and_runs_and_is_exported(tenant, provider, visit):
    for user in (FORMULA, FORMULA, "007"):
        ask(tenant, "m", provider.script("Hello."), user=user).raise_for_status()
    for user in (FORMULA, "bob"):
        tenant.finished(tenant.start_run(provider.script("Hello."), entity="boss", user=user))
    page = visit(tenant, "#/operations/spend", tenant.secret)

    page.get_by_label("Group").select_option("user")
    page.get_by_label("Period").select_option("7")
    page.reload()
    expect(page.get_by_label("Period")).to_have_value("7")
    costs = [(line["User"], line["Cost (USD)"]) for line in exported(page)]
    assert costs == [(f"'{FORMULA}", "0.3"), ("'007", "0.1"), ("bob", "0.1")]
    page.get_by_role("link", name=FORMULA).click()
    expect(page.get_by_role("group", name="Totals by model")).to_be_visible()
    page.get_by_role("link", name="See runs").click()
    expect(page.get_by_role("group", name="Runs").locator("tbody tr")).to_contain_text([FORMULA])
    expect(row(page, "bob")).to_have_count(0)
    page.go_back()
    page.get_by_role("link", name="m", exact=True).click()
    expect(page.get_by_role("group", name="Totals by agent")).to_contain_text("boss")
    page.get_by_role("link", name="See requests").click()
    expect(row(page, "/v1/chat/completions")).to_have_count(2)
    expect(page.get_by_label("Served by")).to_have_value("m")
    page.get_by_label("Before").fill("0002-01-01")  # As while its year is typed.
    lines = exported(page)
    assert [line["User"] for line in lines] == [f"'{FORMULA}"] * 2

    page.get_by_role("button", name="m", exact=True).last.click()
    page.reload()
    expect(page.get_by_role("dialog")).to_contain_text(lines[-1]["Request id"])
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"#/requests\?user="))
    page.goto("/#/operations/spend?from=2030-01-02&to=2030-01-01")
    expect(page.get_by_text("The last day is before the first.")).to_be_visible()


def test_a_used_up_budget_stands_out_on_spend_and_on_the_key(tenant, provider, visit):
    key = tenant.key(name="Kiosk", budget={"daily": 0.1})
    body = {"model": "m", "messages": provider.script("Hello.").messages}
    tenant.http.post("/v1/chat/completions", json=body, headers=key).raise_for_status()
    page = visit(tenant, "#/operations/keys", tenant.secret, viewport=NARROW, color_scheme="dark")

    expect(row(page, "Kiosk")).to_contain_text("budget used up")
    expect(row(page, "Kiosk").get_by_text("$0.10 this month")).to_be_visible()
    page.get_by_role("link", name="Spend").click()
    expect(page.get_by_role("group", name="Budgets")).to_contain_text("Kiosk used up")
    expect(page.get_by_role("alert")).to_contain_text("$0.10 for the key Kiosk is used up.")
    assert serious_findings(page) == []

    page.get_by_role("button", name="Edit the budget for the key Kiosk").click()
    page.get_by_label("Dollars a day").fill("2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Budgets")).to_contain_text("$0.10 of $2.00")
    expect(page.get_by_role("alert")).to_have_count(0)
