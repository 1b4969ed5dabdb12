"""Making, editing and trying an agent."""

import re

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.support.provider import Say


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def stored(cortex, name):
    return cortex.http.get(f"/v1/entities/{name}").raise_for_status().json()


def check_looks(page):
    assert serious_findings(page) == []
    assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth")


def save(page):
    button(page, "Save").press("Enter")
    expect(page.get_by_text("Saved as version")).to_be_visible()


def test_an_agent_is_made_tried_edited_and_deleted(tenant, provider, visit):
    base = tenant.http.post("/v1/vector_stores", json={"name": "help"}).json()["id"]
    page = visit(tenant, "#/agents", tenant.secret, expected=["409"])
    page.get_by_role("link", name="New agent").press("Enter")

    field(page, "Name").fill("Boss")
    field(page, "Instructions").fill("Be brief.\n")
    field(page, "Model").select_option("m")
    page.get_by_label("Find a tool").fill("label an order")
    field(page, "shop__label").check()
    field(page, "Approval for shop__label").select_option("Needs approval")
    for label in ("help", "Workspace"):
        field(page, label).check()
    button(page, "Make agent").click()
    expect(field(page, "Id")).to_be_focused()
    expect(field(page, "Id")).to_have_accessible_description(re.compile("already"))
    field(page, "Id").fill("till")
    button(page, "Make agent").click()

    script = provider.script(Say(calls=[("shop__label", {"key": "k"})]), "Labelled.")
    expect(page.get_by_role("link", name="Versions")).to_be_in_viewport(ratio=0.9)
    field(page, "Message").fill(script.prompt)
    field(page, "Message").press("Enter")
    button(page, "Approve").click()
    expect(page.get_by_text("Labelled.")).to_be_visible()
    made = stored(tenant, "till")
    assert [made[name] for name in ("name", "instructions", "model", "tools", "approval")] == [
        *("Boss", "Be brief.\n", "m", ["shop__label"], {"shop__label": "always"})
    ]
    assert (made["knowledge"][0]["base"], made["workspace"]["enabled"]) == (base, True)
    field(page, "Message").fill("And the next?")
    page.reload()
    expect(field(page, "Message")).to_have_value("And the next?")
    expect(page.get_by_text("Labelled.")).to_be_visible()
    check_looks(page)

    field(page, "Instructions").fill("Be kind.")
    expect(page.get_by_text("Save to try your edits")).to_be_visible()
    field(page, "Every tool").check()
    field(page, "Workspace").uncheck()
    save(page)
    button(page, "New chat").click()
    field(page, "Message").fill((again := provider.script("Gladly.")).prompt)
    field(page, "Message").press("Enter")
    expect(page.get_by_text("Gladly.")).to_be_visible()
    assert "Be kind." in again.requests[0]["messages"][0]["content"]
    assert "workspace has" not in again.requests[0]["messages"][0]["content"]
    page.get_by_role("link", name="Versions").click()
    expect(button(page, "Restore")).to_be_visible()
    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_text("Gladly.")).to_be_visible()

    button(page, "Delete").click()
    expect(page.get_by_role("dialog", name="Delete Boss (till)?")).to_contain_text("runs, chats")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("link", name="New agent")).to_be_visible()
    assert tenant.http.get("/v1/entities/till").status_code == 404


def test_a_save_loses_neither_hidden_settings_nor_anyones_edits(tenant, visit):
    settings = {
        "id": "till",
        "modelOverride": "m",
        "tools": ["shop__l*", "shop__charge"],
        "approval": {"shop__l*": "operator"},
        "knowledge": [{"base": "faq", "filters": {"type": "eq", "key": "k", "value": "$user"}}],
        "maxRounds": 7,
        "secrets": {"TOKEN": "hidden"},
    }
    before = tenant.http.post("/v1/entities", json=settings).raise_for_status().json()
    looks = {"viewport": NARROW, "color_scheme": "dark"}
    page = visit(tenant, "#/agents/till", tenant.secret, expected=["412"], **looks)
    expect(field(page, "shop__lookup")).to_be_checked()
    expect(field(page, "Approval for shop__lookup")).to_have_text("Needs an operator")
    expect(field(page, "Approval for shop__charge")).to_have_value("always")  # The config's rule.
    expect(field(page, "Model")).to_have_value("m")

    field(page, "Instructions").fill("Mine.")
    field(page, "Model").select_option("unused")
    page.get_by_role("link", name="Versions").press("Enter")
    page.get_by_role("dialog", name="Leave without saving?").press("Escape")
    expect(page).to_have_url(re.compile("#/agents/till$"))
    assert page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    tenant.http.patch("/v1/entities/till", json={"name": "Till", "instructions": "Theirs."})
    button(page, "Save").press("Enter")

    expect(page.get_by_text("replaces their change to: Instructions.")).to_be_visible()
    expect(page.locator(".diff")).to_contain_text("+ instructions: Theirs.")
    expect(field(page, "Name")).to_have_value("Till")
    expect(field(page, "Instructions")).to_have_value("Mine.")
    assert stored(tenant, "till")["instructions"] == "Theirs."
    check_looks(page)
    save(page)
    after = stored(tenant, "till")
    changed = {name: value for name, value in after.items() if value != before[name]}
    assert changed.keys() == {"name", "instructions", "modelOverride", "version", "updatedAt"}
    assert (after["instructions"], after["modelOverride"]) == ("Mine.", "unused")

    field(page, "Name").fill("Lost")
    page.get_by_role("link", name="Versions").press("Enter")
    button(page, "Leave").press("Enter")
    expect(page.get_by_role("group", name=re.compile("^Version"))).to_have_count(3)


def test_an_agent_of_the_config_says_where_it_is_changed_and_can_be_copied(cortex, visit):
    page = visit(cortex, "#/agents/cautious")
    expect(page.get_by_text("defined in the config")).to_contain_text("config.json:")
    expect(field(page, "Message")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Save|Delete"))).to_have_count(0)

    page.get_by_role("link", name="Copy").click()
    field(page, "shop").uncheck()
    page.get_by_label("Find a tool").fill("charge")
    field(page, "shop__charge").check()
    button(page, "Make agent").click()

    expect(page.get_by_role("heading", name="cautious (copy)")).to_be_visible()
    copy = stored(cortex, "cautious-copy")
    cortex.http.delete("/v1/entities/cautious-copy").raise_for_status()
    assert (copy["tools"], copy["approval"]) == (["shop__charge"], {"shop__*": "always"})
