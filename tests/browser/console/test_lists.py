"""What every list that is filtered and paged does."""

import re

from playwright.sync_api import expect

from tests.browser.console.test_chat import button


def test_filters_and_page_are_in_the_address_and_back_undoes_each(tenant, provider, visit):
    script = provider.script("Done.")
    for user in ["bob"] + ["ann"] * 26:
        tenant.start_run(script, entity="boss", user=user)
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
