"""How the console is served, and the frame around its pages."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, WIDE, serious_findings
from tests.support.cortex import serve


def test_files_need_no_key_and_are_sent_only_when_they_have_changed(cortex):
    script = httpx.get(f"{cortex.url}/console/shell/start.js")
    again = httpx.get(script.url, headers={"if-none-match": script.headers["etag"]})

    assert script.headers["content-type"].startswith("text/javascript")
    assert (script.status_code, again.status_code, again.content) == (200, 304, b"")


@pytest.mark.parametrize("name", ["", "lib", "%2e%2e/api/console.py", "%2Fetc/hostname", "a%00.js"])
def test_nothing_else_is_served(cortex, name):
    assert cortex.http.get(f"/console/{name}").status_code == 404


def test_it_can_be_switched_off(tmp_path):
    with serve(tmp_path, {"ui": {"enabled": False}}) as cortex:
        assert [cortex.http.get(p).status_code for p in ("/", "/console/logo.svg")] == [404, 404]


def test_the_browser_itself_refuses_markup_and_other_sites(cortex, visit):
    page = visit(cortex, expected=["Trusted", "Content Security Policy"])
    attempts = """async (elsewhere) => {
      const refused = [];
      addEventListener("securitypolicyviolation", (e) => refused.push(e.effectiveDirective));
      try { document.body.innerHTML = "<b>x</b>"; } catch {}
      await fetch(elsewhere).catch(() => {});
      while (refused.length < 2) await new Promise(requestAnimationFrame);
      return refused.sort();
    }"""

    refused = page.evaluate(attempts, cortex.url.replace("127.0.0.1", "localhost"))

    assert refused == ["connect-src", "require-trusted-types-for"]


def test_the_keyboard_skips_the_sidebar_and_goes_on_from_each_new_page_or_tab(cortex, visit):
    page = visit(cortex, "#/agents")
    main, skip = page.get_by_role("main"), page.get_by_role("link", name="Skip to content")
    expect(page.get_by_role("link", name="New agent")).to_be_visible()

    page.keyboard.press("Tab")
    expect(skip).to_be_in_viewport()
    for key in ("Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="New agent")).to_be_focused()
    page.get_by_role("group", name="Operate").get_by_role("link", name="Operations").press("Enter")
    expect(main).to_be_focused()
    main.get_by_role("link", name="Users").press("Enter")
    expect(main.locator(".tabs [aria-current]:focus")).to_have_text("Users")

    page.set_viewport_size(NARROW)
    page.get_by_role("button", name="Menu", exact=True).press("Enter")
    expect(page.get_by_role("link", name="Operations")).to_be_focused()
    page.set_viewport_size(WIDE)
    expect(page.locator("main")).not_to_have_attribute("inert", "")


def test_the_keyboard_reaches_the_pages_and_a_chosen_theme_lasts(cortex, visit):
    page = visit(cortex, "#/nowhere", color_scheme="light")
    expect(page.get_by_text("There is no such page")).to_be_visible()

    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    expect(page).to_have_title("Chat · Cortex")
    page.get_by_role("button", name="Dark theme").press("Enter")
    page.reload()

    expect(page.get_by_role("button", name="Dark theme", pressed=True)).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.get_by_label("Message", exact=True)).to_be_visible()
    assert serious_findings(page) == []
