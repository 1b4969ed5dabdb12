"""The shop's `useChat` page, on another origin than Cortex."""

import json
import re
import shutil

from playwright.sync_api import expect

from tests.api.citations.conftest import citing
from tests.browser.console.conftest import browser, serious_findings  # noqa: F401
from tests.support.cortex import configure, cortex_command, model, serve
from tests.support.emulators import HOME, node_with_packages
from tests.support.knowledge import Embedder
from tests.support.processes import ROOT, Process, clean_environment, free_port
from tests.support.provider import Say

SHOP = ROOT / "examples/shop"


def test_the_page_shows_citations_approvals_and_errors(browser, tmp_path, provider):  # noqa: F811
    site = f"http://127.0.0.1:{(port := free_port())}"
    config = Embedder(provider).config | {"apps": [str(SHOP / "app.py")], "defaultModelName": "m"}
    config |= {"cors_origins": [site], "memory": {"model": "none"}}
    config["models"]["m"] = model(provider)
    env = configure(tmp_path, config, None, {})
    cortex_command(tmp_path, "knowledge", "add", "help", SHOP / "articles", **env)
    script = citing(
        provider,
        Say(calls=[("SearchKnowledge", {"query": "return a broken item"})]),
        Say(calls=[("refund", {"order_id": 1004, "cents": 2400})]),
        json.dumps({"refunded_cents": 2400, "reply": "Broken goods are refunded <0>."}),
        Say(calls=[("refund", {"order_id": 1002, "cents": 7900})]),
        json.dumps({"refunded_cents": 7900, "reply": "Your teapot is refunded."}),
    )
    web = shutil.copytree(SHOP / "web", tmp_path / "web", ignore=lambda *_: ["node_modules"])
    (web / "node_modules").symlink_to(HOME / "node_modules")
    command = [node_with_packages(), web / "server.js"]

    with serve(tmp_path, config) as cortex:
        key = cortex.http.post("/v1/keys", json={}).json()["key"]
        env = clean_environment(CORTEX_URL=cortex.url, SHOP_CORTEX_KEY=key, PORT=str(port))
        with Process(command, tmp_path / "web.log", env=env) as shop, browser.new_page() as page:
            shop.wait_for("The shop is at")
            page.goto(site)
            page.get_by_label("Message").fill(script.prompt)
            page.get_by_role("button", name="Send").click()
            expect(page.get_by_role("group", name="Refund 24.00 for order 1004?")).to_be_visible()
            with page.expect_request_finished(lambda request: request.url.endswith("/stream")):
                page.reload()
            assert len(script.requests) == 2
            expect(page.get_by_role("button", name="Send")).to_be_disabled()
            page.get_by_role("button", name="Approve").click()

            expect(page.get_by_text("Broken goods are refunded.")).to_be_visible()
            with page.expect_request_finished(lambda request: request.url.endswith("/stream")):
                page.reload()
            expect(page.get_by_text("Source: returns.md")).to_be_visible()
            expect(page.get_by_role("article")).to_have_count(2)
            assert serious_findings(page) == []

            page.get_by_label("Message").fill("Order 1002 came broken too.")
            page.get_by_role("button", name="Send").click()
            expect(page.get_by_text("Our staff must approve")).to_be_visible()
            expect(page.get_by_role("button", name="Send")).to_be_disabled()
            [asked] = cortex.http.get("/v1/pending").json()["data"]
            cortex.answer(asked["run"], asked, approved=True)
            expect(page.get_by_text("Your teapot is refunded.")).to_be_visible()
            expect(page.get_by_text("Our staff must approve")).to_have_count(0)

            page.get_by_label("Message").fill(" ")
            page.get_by_role("button", name="Send").click()
            expect(page.get_by_role("alert")).to_have_text(re.compile("^messages: .* no text"))

    assert script.results[-2:] == ["Refunded 2400 cents.", "Refunded 7900 cents."]
