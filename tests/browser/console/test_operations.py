"""The Operations page, and the routes that only it uses."""

import re
from zipfile import ZipFile

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.brain import plan, task
from tests.support.provider import fail

HOSTILE = '<img src="http://localhost:9/a.png" onerror="console.error(1)">'


def ask(cortex, model, script, **fields):
    body = {"model": model, "messages": script.messages} | fields
    return cortex.http.post("/v1/chat/completions", json=body)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def confirm(page, verb, name):
    page.get_by_role("button", name=f"{verb} {name}").click()
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def test_health_and_spend_follow_real_calls(tenant, provider, visit):
    tenant.http.put("/v1/budgets", json={"user": "ann", "daily": 2}).raise_for_status()
    for user in ("ann", "ann", HOSTILE):
        ask(tenant, "m", provider.script("Hello."), user=user).raise_for_status()
    assert ask(tenant, "shaky", provider.script(fail(500))).is_server_error
    page = visit(tenant, "#/operations", tenant.secret)

    expect(page.locator("tbody tr").first).to_contain_text(re.compile("shaky.*unhealthyLast error"))
    expect(row(page, re.compile(r"^m\$.*healthy"))).to_contain_text(re.compile(r"\d m?s"))
    expect(row(page, "unused")).to_contain_text("idle")
    assert serious_findings(page) == []

    page.get_by_role("link", name="Spend").click()
    page.get_by_label("Group").select_option("user")
    totals = page.get_by_role("group", name="Totals by user").locator("tbody tr")
    expect(totals).to_have_text(["ann66.7%$0.20230Budget", f"{HOSTILE}33.3%$0.10115Budget"])
    page.locator(".bars > div").last.hover()
    expect(page.locator(".legend")).to_contain_text("ann $0.20")
    page.get_by_text("Show the chart as a table").press("Enter")
    expect(row(page, "$0.30")).to_contain_text("$0.20$0.10$0.30")
    expect(page.get_by_role("group", name="Budgets")).to_contain_text("$0.20 of $2.00")
    assert serious_findings(page) == []


def test_a_key_is_made_edited_and_revoked_on_a_phone(tenant, visit):
    options = {"viewport": NARROW, "color_scheme": "dark"}
    page = visit(tenant, "#/operations/keys", tenant.secret, **options)

    page.get_by_role("button", name="New key").click()
    page.get_by_label("Name").fill("Kiosk")
    page.get_by_label("Role").select_option("user")
    page.get_by_label("Models").fill("m, memory")
    page.get_by_label("Dollars a day").fill("1.5")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("fill out")
    assert serious_findings(page) == []
    page.get_by_label("User", exact=True).fill("ann")
    page.keyboard.press("Enter")
    made = {"cortex-api-key": page.locator(".secret pre").inner_text()}
    page.get_by_role("button", name="Done").click()
    assert tenant.http.get("/v1/models/m", headers=made).is_success

    page.get_by_role("button", name="Edit Kiosk").click()
    page.get_by_label("Dollars a day").clear()
    page.get_by_label("Requests a minute").fill("60")
    page.keyboard.press("Enter")
    expect(row(page, "Kiosk").locator("td").nth(2)).to_have_text("m, memory · 60 a minute")
    confirm(page, "Revoke", "Kiosk")
    expect(row(page, "Kiosk")).to_contain_text("revoked")
    assert tenant.http.get("/v1/models/m", headers=made).status_code == 401

    page.get_by_role("button", name="Replace Kiosk").click()
    page.get_by_role("button", name="Create key").click()
    new = {"cortex-api-key": page.locator(".secret pre").inner_text()}
    listed = tenant.http.get("/v1/models", headers=new).json()["data"]
    assert [model["id"] for model in listed] == ["m"]


def test_deltas_ants_and_workspaces_are_managed(tenant, brain, visit):
    brain.answers["plan"] = plan(task("tides", purpose=HOSTILE), task("winds"), task("fog"))
    asked = {"input": "Write a forecast.", "entity": "Ada"}
    tenant.finished(tenant.http.post("/v1/runs", json=asked).json()["id"])
    tenant.http.post("/v1/ants", json={"name": "scout", "capability": "x"}).raise_for_status()
    tenant.http.put("/v1/workspaces/coder/files/a?user=ann", content="a").raise_for_status()
    page = visit(tenant, "#/operations/learning", tenant.secret, expected=["409"])

    page.get_by_role("button", name="Reject winds").click()
    expect(page.get_by_role("group", name="History")).to_contain_text("windsrejected")
    assert serious_findings(page) == []
    tenant.http.post("/v1/deltas/tides/apply").raise_for_status()
    confirm(page, "Roll back", "winds")
    expect(page.get_by_role("alert")).to_contain_text("no longer the latest")
    expect(page.get_by_role("group", name="Accepted")).to_contain_text(HOSTILE)
    confirm(page, "Roll back", "tides")
    expect(row(page, "tides")).to_have_text([re.compile("rolled back")])
    assert tenant.http.get("/v1/deltas").json()["promoted"] == []

    page.get_by_role("button", name="Accept fog").click()
    page.get_by_role("button", name="Roll back fog").click()
    page.evaluate("location.hash = '#/operations/ants'")  # As Back does, under an open dialog.
    confirm(page, "Stop", "scout")
    expect(row(page, "scout")).to_contain_text("stopped")

    page.get_by_role("link", name="Workspaces").click()
    page.get_by_role("button", name="Checkpoint coder of ann").click()
    expect(row(page, "coder")).to_contain_text("just now")
    confirm(page, "Delete", "coder of ann")
    expect(page.get_by_text("No workspaces yet")).to_be_visible()


def test_the_routes_are_for_operators_and_only_the_root_sees_counts(tenant, full_cortex):
    service = tenant.key(role="service")
    for door in ("GET endpoints", "GET deltas", "POST deltas/a/apply", "POST deltas/rollback"):
        method, path = door.split()
        assert tenant.http.request(method, f"/v1/{path}", headers=service).status_code == 403

    narrow = tenant.key(role="operator", models=["unused"])
    (theirs,) = tenant.http.get("/v1/endpoints", headers=narrow).json()["data"]
    roots = full_cortex.http.get("/v1/endpoints").json()["data"]

    assert (theirs["model"], theirs["calls"]) == ("unused", None)
    assert theirs | {"calls": 0, "errors": 0, "waiting": 0} in roots


def test_a_user_is_exported_and_erased(tenant, visit):
    user = f"sales/Zoë {HOSTILE}"
    note = {"file": ("note.txt", "Her words.")}
    stored = tenant.http.post("/v1/files", params={"user": user}, files=note).json()["id"]
    page = visit(tenant, "#/operations/users", tenant.secret)

    page.get_by_label("User", exact=True).fill(user)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    with ZipFile(download.value.path()) as archive:
        assert archive.read(f"files/{stored}/note.txt") == b"Her words."
    page.reload()
    page.get_by_role("button", name="Erase").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"Erase the user {user} of the tenant ")
    page.get_by_role("dialog").get_by_role("button", name="Erase").click()

    expect(page.get_by_text(f"{user} has been erased.")).to_be_visible()
    assert tenant.http.get(f"/v1/files/{stored}").status_code == 404
    assert serious_findings(page) == []
