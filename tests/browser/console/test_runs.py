"""The Runs page."""

import re
import threading
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.brain import plan, task
from tests.support.processes import eventually
from tests.support.provider import Say, fail

HOSTILE = '<img src="http://localhost:9/a.png" onerror="console.error(1)">'


def test_a_run_is_followed_live_through_an_ant_and_an_approval(tenant, provider, visit):
    tenant.http.post("/v1/ants", json={"name": "scout", "capability": "x"}).raise_for_status()
    child, hold = provider.script("Found it."), threading.Event()
    script = provider.script(
        Say(calls=[("ants__scout", {"task": child.prompt})]),
        Say(calls=[("shop__charge", {"key": HOSTILE})]),
        Say("Charged in **full**.", hold=hold),
    )
    page = visit(tenant, "#/runs", tenant.secret)
    page.clock.install()
    page.reload()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    tenant.start_run(script, entity="boss")
    page.clock.fast_forward(3000)  # To the list's next look.

    page.get_by_role("link", name=script.prompt).click()
    expect(page.get_by_role("group", name="Approval needed")).to_contain_text(HOSTILE)
    page.locator("summary", has_text="child run").click()
    assert serious_findings(page) == []
    page.get_by_role("button", name="Approve").click()

    lines = page.locator(".timeline summary")
    expect(lines.last).to_contain_text(re.compile("Charged.*running"))
    expect(page.get_by_role("group", name="Approval needed")).to_have_count(0)
    hold.set()
    expect(page.get_by_role("group", name="Answer")).to_have_text("Charged in full.")
    steps = [r"→ ants__scout.*s\$0\.10", "child run", "→ shop__charge", "approved", "<img", "full"]
    expect(lines).to_have_text([*map(re.compile, steps)])
    expect(page.locator(".figures")).to_contain_text("Cost$0.40Tokens45Steps5")

    page.get_by_role("link", name="Open the child run").click()
    expect(page.get_by_role("group", name="Answer")).to_have_text("Found it.")
    page.get_by_role("link", name="Parent run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(script.prompt)


def test_a_sessions_graph_and_file_are_reached_by_keyboard_on_a_phone(tenant, brain, visit):
    tasks = plan(task("a"), task("b"), task("page", "a", "b"))
    brain.answers |= {"plan": tasks, "a": HOSTILE, "page": "<h1>Tides</h1>"}
    asked = {"input": "Write a page.", "entity": "Ada"}
    run = tenant.finished(tenant.http.post("/v1/runs", json=asked).json()["id"])
    page = visit(tenant, f"#/runs/{run['id']}", tenant.secret, viewport=NARROW, color_scheme="dark")

    graph = page.get_by_role("group", name="Task graph")
    expect(graph.get_by_role("button", name="page completed after a, b")).to_be_attached()
    expect(graph.locator("path")).to_have_count(2)
    graph.get_by_role("button", name="a completed").press("Enter")
    expect(page.locator("pre")).to_have_text(HOSTILE)
    expect(graph.get_by_role("button", pressed=True)).to_be_focused()
    expect(page.get_by_text("Planned 3 tasks")).to_be_visible()
    assert page.locator("main").evaluate("main => main.scrollWidth") == NARROW["width"]
    assert serious_findings(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="page.html").press("Enter")
    assert Path(download.value.path()).read_text() == "<h1>Tides</h1>"


def test_runs_are_filtered_and_cancelled_and_a_failure_says_why(tenant, provider, visit):
    broken = provider.script(fail(400, "Too long."))
    tenant.finished(tenant.start_run(broken, entity="boss", user="ann"))
    private = provider.script(Say(calls=[("shop__charge", {"key": "k"})]))
    tenant.waiting(run := tenant.start_run(private, entity="boss", privateData=True))
    page = visit(tenant, "#/runs", tenant.secret, expected=["404"])
    links = page.get_by_role("group", name="Runs").get_by_role("link")

    expect(links).to_have_text(["boss", broken.prompt])
    assert serious_findings(page) == []
    page.get_by_label("User").fill("ann")
    page.keyboard.press("Enter")
    expect(links).to_have_text([broken.prompt])
    links.click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Too long.")
    page.go_back()
    page.get_by_label("Status").select_option("waiting")
    page.get_by_role("button", name="Clear filters").click()

    page.get_by_role("link", name="boss").click()
    page.get_by_role("button", name="Cancel run").click()
    expect(page.get_by_role("dialog")).to_contain_text("“boss”")
    page.get_by_role("button", name="Stop it").click()
    expect(page.locator(".run-head").get_by_role("status")).to_have_text("cancelled")
    expect(page.locator(".timeline summary").last).to_contain_text("cancelled")
    tenant.http.delete(f"/v1/runs/{run}").raise_for_status()
    page.reload()
    expect(page.get_by_text("There is no such run")).to_be_visible()


def test_the_timeline_has_the_cost_of_a_call_that_was_cancelled(tenant, provider, visit):
    script = provider.script(Say("Well, then.", hold=threading.Event()))
    run = tenant.start_run(script, entity="boss")
    next(event for event in tenant.events(run) if event["type"] == "text.delta")
    tenant.http.post(f"/v1/runs/{run}/cancel").raise_for_status()
    eventually(lambda: tenant.run(run)["cost"])

    page = visit(tenant, f"#/runs/{run}", tenant.secret)

    expect(page.locator(".timeline summary").last).to_contain_text("$")


def test_an_approver_reads_runs_and_answers_an_operators_approval(tenant, provider, visit):
    entity = {"id": "strict", "tools": ["shop"], "approval": "operator"}
    tenant.http.post("/v1/entities", json=entity).raise_for_status()
    script = provider.script(Say(calls=[("shop__charge", {"key": "k"})]), "Charged.")
    tenant.waiting(tenant.start_run(script, entity="strict", user="ann"))
    page = visit(tenant, "", tenant.key(role="approver")["cortex-api-key"])

    links = page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(links).to_have_text(["Approvals1 waiting", "Runs"])
    links.last.click()
    page.get_by_role("link", name=script.prompt).click()
    page.get_by_role("button", name="Approve").click()

    expect(page.get_by_role("group", name="Answer")).to_have_text("Charged.")
