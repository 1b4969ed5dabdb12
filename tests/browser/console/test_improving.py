"""From a bad answer to a change that is tried, evaluated and taken back."""

import random
import re
import threading
from difflib import SequenceMatcher
from pathlib import Path
from uuid import uuid4

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.browser.console.test_chat import button, send
from tests.browser.console.test_runs import HOSTILE
from tests.support.cortex import calls_in
from tests.support.processes import eventually
from tests.support.provider import Say, Script, fail

CAREFUL = "You run a shop.\nLook the order up first.\nLabel each parcel once."
CARELESS = CAREFUL.replace("once", f"twice {HOSTILE}")


class Till(Script):
    """Looks up an order and labels it. Told to, it labels another, and waits for `hold`."""

    def __init__(self):
        super().__init__(())
        self.order, self.hold = uuid4().hex, threading.Event()

    def answer(self, body, turn):
        is_careless = "twice" in body["messages"][0]["content"]
        parcel = f"{self.order}-again" if is_careless else self.order
        last = Say("Labelled **twice**.", hold=self.hold) if is_careless else Say("Labelled once.")
        look = Say(calls=[("shop__lookup", {"key": self.order})])
        return [look, Say(calls=[("shop__label", {"key": parcel})]), last][turn]


def shopkeeper(tenant):
    entity = {"id": "till", "instructions": CAREFUL, "tools": ["shop__lookup", "shop__label"]}
    tenant.http.post("/v1/entities", json=entity).raise_for_status()


def link(page, name):
    return page.locator("main").get_by_role("link", name=name)


def check_looks(page):
    assert serious_findings(page) == []
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_a_run_is_read_replayed_and_evaluated_with_other_instructions(
    tenant, provider, shop, visit
):
    shopkeeper(tenant)
    script, other = provider.add(Till()), provider.script("Hello.")
    tenant.finished(tenant.start_run(other, entity="till"))
    run = tenant.finished(tenant.start_run(script, entity="till"))["id"]
    page = visit(tenant, f"#/runs/{run}", tenant.secret)

    link(page, "Prompts").press("Enter")
    first, second, _ = (page.locator(".calls > details").nth(n) for n in range(3))
    expect(first.locator(".request-parts")).to_contain_text(CAREFUL)
    second.locator("summary").press("Enter")
    expect(second.locator(".diff")).to_contain_text("shop__lookup")
    expect(second.locator(".diff")).not_to_contain_text("You run a shop")
    check_looks(page)

    page.get_by_role("link", name="Replay", exact=True).press("Enter")
    expect(page.get_by_label("Instructions")).to_have_value(CAREFUL)
    page.get_by_label("Instructions").fill(CARELESS)
    button(page, "Replay and compare").press("Enter")
    expect(page.get_by_text("Replaying…")).to_be_visible()
    script.hold.set()
    expect(page.get_by_text("Another answer · 1 call diverged")).to_be_visible()
    original, replay = (page.get_by_role("group", name=name) for name in ("Original", "Replay"))
    expect(original).to_contain_text(["completed", "Labelled once.", "lookup", "not repeated"])
    expect(replay).to_contain_text(["completed", "Labelled twice.", "lookup", "diverged: not sent"])
    expect(page.locator(".diff .added")).to_have_text(f"+ Label each parcel twice {HOSTILE}.")
    check_looks(page)
    link(page, "Edit and replay").click()
    expect(page.get_by_label("Instructions")).to_have_value(CARELESS)
    link(page, "Other instructions").click()

    script.hold.clear()
    button(page, "Evaluate on recent runs").click()
    expect(page.get_by_role("dialog")).to_contain_text("2 in all. That costs about $")
    button(page, "Evaluate").click()
    expect(page.get_by_text(re.compile("[01] of 2 cases done"))).to_be_visible()
    script.hold.set()
    expect(page.get_by_text("1 got worse and 0 got better.")).to_be_visible()
    versions = page.get_by_role("group", name="Versions")
    expect(versions).to_contain_text("100%95% interval: 34.2% to 100%50%95% interval: 9.4% to")
    cases = page.get_by_role("group", name="Cases")
    expect(cases.get_by_role("link")).to_have_text([script.prompt])
    expect(cases).to_contain_text("failed: same writes")
    check_looks(page)
    link(page, script.prompt).click()
    expect(page.get_by_role("group", name="Candidate").nth(1)).to_have_text("Labelled twice.")
    link(page, "Evaluation").click()
    page.get_by_label("Show").select_option("same")
    expect(cases.get_by_role("link")).to_have_text([other.prompt])
    link(page, "Evaluations").click()
    expect(page.get_by_role("group", name="Evaluations")).to_contain_text("1 worse100% → 50%")
    assert calls_in(shop.ledger, f"{script.order}-again") == []


def test_a_thumb_lasts_and_its_run_is_found_and_kept_on_a_phone(cortex, provider, visit):
    script, plan = provider.script("No."), uuid4().hex
    labelled = cortex.finished(cortex.start_run(script, metadata={"plan": plan, "note": HOSTILE}))
    page = visit(cortex, viewport=NARROW, color_scheme="dark", expected=["400"])
    send(page, asked := provider.script("Perhaps.").prompt)

    button(page, "Good answer").press("Enter")
    button(page, "Bad answer").press("Enter")
    expect(page.get_by_role("button", name="Bad answer", pressed=True)).to_be_visible()
    button(page, "Add a comment").press("Enter")
    page.keyboard.type(HOSTILE)
    button(page, "Save").press("Enter")
    expect(button(page, "Edit comment")).to_be_focused()
    page.reload()
    expect(page.locator(".thumbs [aria-pressed=true]")).to_have_accessible_name("Bad answer")
    check_looks(page)

    page.goto("/#/runs")
    rows = page.get_by_role("group", name="Runs").get_by_role("link")
    page.get_by_label("Score").select_option("low")
    page.reload()
    expect(rows).to_have_text([asked])
    rows.click()
    expect(page.locator("section", has_text="Feedback")).to_contain_text(
        re.compile(f"score 0.*{re.escape(HOSTILE)}")
    )
    check_looks(page)
    link(page, "Runs").click()
    page.get_by_label("Metadata").fill(f"plan={plan}")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Score").select_option("")
    expect(page).to_have_url(f"/#/runs?metadata.plan={plan}")
    expect(rows).to_have_text([script.prompt])
    check_looks(page)

    rows.click()
    expect(link(page, HOSTILE)).to_be_visible()
    button(page, "Save to a set").press("Enter")
    page.get_by_label("Set", exact=True).fill("no good")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("letters, digits")
    page.get_by_label("Set", exact=True).fill(plan)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Saved to {plan}.")).to_be_visible()
    saved = cortex.http.get(f"/v1/run-sets/{plan}/runs").json()["data"]
    assert [member["run"] for member in saved] == [labelled["id"]]
    with page.expect_download() as download:
        button(page, "Download as a test").press("Enter")
    assert f"def test_{labelled['id']}" in Path(download.value.path()).read_text()


def test_an_earlier_version_is_restored(tenant, provider, visit):
    shopkeeper(tenant)
    run = tenant.finished(tenant.start_run(script := provider.script("Hello."), entity="till"))
    tenant.http.patch("/v1/entities/till", json={"instructions": CARELESS}).raise_for_status()
    page = visit(tenant, "#/agents", tenant.secret)

    link(page, "till").press("Enter")
    link(page, "Versions").press("Enter")
    expect(page.locator(".diff .removed")).to_have_text("- Label each parcel once.")
    check_looks(page)
    button(page, "Restore").press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Restore").press("Enter")

    first = page.get_by_role("group", name=run["version"])
    expect(first).to_contain_text("current")
    assert tenant.http.get("/v1/entities/till").json()["instructions"] == CAREFUL
    expect(first.get_by_role("link", name="Its runs")).to_be_focused()
    page.keyboard.press("Enter")
    link(page, script.prompt).click()
    expect(link(page, f"version {run['version']}")).to_be_visible()


def test_a_failed_request_is_found_and_opened(tenant, provider, visit):
    def ask(answer):
        body = {"model": "m", "messages": provider.script(answer).messages, "user": "ann"}
        return tenant.http.post("/v1/chat/completions", json=body).headers["x-request-id"]

    failed, _ = ask(fail(400, "Too long.")), ask("Hello.")
    eventually(lambda: len(tenant.http.get("/v1/requests").json()["data"]) == 2)
    page = visit(tenant, "#/requests", tenant.secret)
    statuses = page.get_by_role("group", name="Requests").locator(".badge")

    expect(statuses).to_have_text(["200", "400"])
    page.get_by_label("Status").select_option(label="Refused or failed")
    expect(statuses).to_have_text(["400"])
    button(page, "m").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(failed)
    check_looks(page)


def test_aligning_two_lists_loses_no_item_and_pairs_only_equal_ones(cortex, visit):
    chance = random.Random(1)
    lists = [[chance.choices("abc", k=chance.randrange(9)) for _ in range(2)] for _ in range(300)]
    aligning = """async (lists) => {
      const { align } = await import("/console/lib/changes.js");
      return lists.map(([before, after]) => align(before, after));
    }"""

    aligned = visit(cortex, "#/nowhere").evaluate(aligning, lists)

    for (before, after), pairs in zip(lists, aligned, strict=True):
        assert [x for x, _ in pairs if x is not None] == list(range(len(before)))
        assert [y for _, y in pairs if y is not None] == list(range(len(after)))
        matched = [(x, y) for x, y in pairs if None not in (x, y)]
        assert all(before[x] == after[y] for x, y in matched)
        blocks = SequenceMatcher(a=before, b=after).get_matching_blocks()
        assert len(matched) >= sum(block.size for block in blocks)
