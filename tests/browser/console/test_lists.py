"""What every list that is filtered and paged does."""

import re

from playwright.sync_api import expect

from tests.browser.console.test_chat import button
from tests.browser.console.test_improving import link


def test_filters_and_page_are_in_the_address_and_back_undoes_each(tenant, provider, visit):
    script = provider.script("Done.")
    runs = [tenant.start_run(script, entity="boss", user=user) for user in ["bob"] + ["ann"] * 26]
    page = visit(tenant, "#/runs", tenant.secret)
    rows = page.get_by_role("group", name="Runs").get_by_role("link")

    def expect_list(user, length):
        expect(page.get_by_label("User")).to_have_value(user)
        expect(rows).to_have_count(length)

    page.get_by_label("User").fill("ann")
    page.keyboard.press("Enter")
    button(page, "Older").press("Enter")
    expect_list("ann", 1)
    expect(page).to_have_url(re.compile(r"#/runs\?user=ann&after=[^&]+$"))

    rows.click()
    page.locator("main").get_by_role("link", name="Runs", exact=True).click()
    expect_list("ann", 1)
    page.go_back()
    page.go_back()
    page.reload()
    expect_list("ann", 1)
    page.go_back()
    expect_list("ann", 25)
    page.go_back()
    expect_list("", 25)
    page.go_forward()
    expect_list("ann", 25)

    page.get_by_label("User").fill("bob")
    page.keyboard.press("Enter")
    with page.expect_request(re.compile("created_after=")):
        page.get_by_label("Started").select_option("The last hour")
    expect_list("bob", 1)
    page.goto("/#/runs?hours=5")
    button(page, "Remove the filter hours = 5").click()
    expect(page.get_by_label("Started")).to_have_value("")
    page.get_by_label("Open a run by its id").fill(f" {runs[0]}")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(script.prompt)


def test_an_evaluation_is_started_from_its_list_and_its_cases_are_paged(tenant, provider, visit):
    tenant.http.post("/v1/entities", json={"id": "till", "tools": []}).raise_for_status()
    page = visit(tenant, "#/evaluations?entity=till", tenant.secret, expected=["400"])
    cases = page.get_by_role("group", name="Cases").get_by_role("link")

    button(page, "New evaluation").click()
    page.get_by_label("Instructions").fill("Be brief.")
    page.get_by_label("Really make the reads").check()
    page.get_by_label("How many runs").fill("26")
    page.keyboard.press("Enter")
    expect(page.get_by_label("How many runs")).to_have_attribute("aria-invalid", "true")
    script = provider.script("Done.")
    for run in [tenant.start_run(script, entity="till") for _ in range(26)]:
        tenant.finished(run)
    page.keyboard.press("Enter")
    expect(page.get_by_text("the latest runs of till, 26 in all")).to_be_visible()
    button(page, "Evaluate").click()
    expect(page).to_have_url(re.compile("evaluations/run_"))
    assert tenant.finished(page.url.rpartition("/")[2])["evaluation"]["live_reads"]
    page.reload()

    button(page, "Next").click()
    expect(cases).to_have_count(1)
    cases.click()
    link(page, "Evaluation").click()
    expect(cases).to_have_count(1)
    button(page, "Previous").click()
    expect(cases).to_have_count(25)
