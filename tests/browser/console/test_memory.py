"""The Memory page, and the route that it draws from."""

import re

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.memory import Memory

HOSTILE = '<img src="http://localhost:9/a.png" onerror="console.error(1)"> is a cat.'
BEFORE, NOW = "Releases go out on Tuesdays.", "Releases go out on Wednesdays."


def test_a_belief_is_found_with_reasons_shows_its_history_and_is_erased(tenant, visit):
    memory = Memory(tenant, "team")
    cat, _ = memory.tell(HOSTILE, "Invoices are paid within thirty days.")
    belief = memory.believe(new_definition=BEFORE)["concept_id"]
    memory.believe(new_definition=NOW, concept_id=belief, reason="Two rollbacks")
    memory.link(source_id=cat, target_id=belief, relation="supports")
    page = visit(tenant, "#/memory", tenant.secret)
    items, chosen = page.locator(".memories li"), page.get_by_role("region", name="Chosen memory")

    expect(page.get_by_role("img", name="3 memories and 1 links")).to_be_visible()
    page.get_by_label("Kind").select_option("belief")
    expect(items.get_by_role("button")).to_have_text([NOW])
    page.get_by_label("Search memory").fill("when are releases?")
    page.keyboard.press("Enter")
    expect(items.first).to_contain_text(re.compile(rf"{NOW}.*Score .*meaning 0\.\d\d"))

    items.first.get_by_role("button").press("Enter")
    expect(chosen.locator(".history li")).to_contain_text([f"Two rollbacks{NOW}", BEFORE])
    assert serious_findings(page) == []
    chosen.get_by_role("button", name="<img").click()
    expect(chosen.get_by_text(HOSTILE)).to_be_visible()
    chosen.locator("circle:not(.chosen)").click()
    expect(chosen).to_contain_text("Two rollbacks")

    chosen.get_by_role("button", name="Erase").click()
    page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    expect(page.get_by_text("Erased 1 memory.")).to_be_visible()
    expect(page.get_by_role("img", name="2 memories and 0 links")).to_be_visible()
    assert NOW not in memory.found("releases", min_score=0)


def test_a_users_vitals_are_shown_and_only_their_namespace_is_erased(tenant, visit):
    (ours := Memory(tenant, "default")).tell(NOW)
    (hers := Memory(tenant, "default", {"x-cortex-user": "zoë".encode()})).tell(BEFORE, HOSTILE)
    hers.vitals_set(dimension="frustration", value=0.9)
    page = visit(tenant, "#/memory", tenant.secret, viewport=NARROW, color_scheme="dark")

    expect(page.locator(".memories button")).to_have_text([NOW])
    page.get_by_label("User").fill("zoë")
    page.keyboard.press("Enter")
    expect(page.locator(".memories button")).to_have_text([HOSTILE, BEFORE])
    page.get_by_text("Show the graph as a table").press("Enter")
    expect(page.get_by_role("table").get_by_role("button", name=BEFORE)).to_be_visible()
    page.get_by_role("link", name="Vitals").click()
    expect(page.locator(".levels")).to_contain_text("frustration0.90")
    assert serious_findings(page) == []

    page.get_by_role("button", name="Erase namespace").click()
    page.get_by_role("dialog").get_by_role("button", name="Erase").click()
    expect(page.get_by_text("Nothing is remembered here")).to_be_visible()
    assert [memory.stats()["memory_count"] for memory in (ours, hers)] == [1, 0]


def test_changing_the_user_keeps_the_namespace_and_erasing_names_both(tenant, visit):
    Memory(tenant, "team").tell(NOW)
    for namespace, text in (("archive", HOSTILE), ("team", BEFORE)):
        Memory(tenant, namespace, {"x-cortex-user": "ann"}).tell(text)
    page = visit(tenant, "#/memory", tenant.secret)
    dialog = page.get_by_role("dialog")

    expect(page.locator(".memories button")).to_have_text([NOW])
    page.get_by_label("User").fill("ann")
    page.keyboard.press("Enter")
    expect(page.locator(".memories button")).to_have_text([BEFORE])
    expect(page.get_by_label("Namespace")).to_have_value("team")
    page.get_by_label("Search memory").fill("releases")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Best matches")).to_be_visible()
    page.locator(".memories button").click()
    page.reload()
    expect(page.get_by_label("Search memory")).to_have_value("releases")
    page.get_by_role("region", name="Chosen memory").get_by_role("button", name="Erase").click()
    expect(dialog).to_contain_text("“team” of the user ann")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Vitals").click()
    page.get_by_role("button", name="Erase namespace").click()
    expect(dialog).to_contain_text("Erase the namespace “team” of the user ann?")


def test_the_graph_route_gives_no_more_than_its_limit(tenant):
    memory = Memory(tenant, "default")
    ids = memory.tell(NOW, HOSTILE, "Invoices are paid late.", "The lift is broken.")
    for other in ids[:2]:
        memory.link(source_id=ids[2], target_id=other, relation="related")

    whole = tenant.http.get("/api/graph?limit=2").json()
    near = tenant.http.get(f"/api/graph?limit=2&around={ids[0]}").json()

    assert (whole["count"], [node["id"] for node in whole["nodes"]]) == (4, ids[2:])
    assert [(node["id"], node["links"]) for node in near["nodes"]] == [(ids[0], 1), (ids[2], 2)]
    assert near["edges"] == [{"source": ids[2], "target": ids[0], "relation": "related"}]
    assert tenant.http.get("/api/graph?limit=1001").status_code == 400
