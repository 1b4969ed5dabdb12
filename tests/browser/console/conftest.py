"""One Chromium and one server. A test fails if a page logs an error or asks another site."""

import os
import shutil
from contextlib import ExitStack
from copy import copy
from urllib.parse import urlsplit
from uuid import uuid4

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.brain import Brain
from tests.support.cortex import KEY, model, serve
from tests.support.desk import desk_over_stdio
from tests.support.workspaces import sandboxes

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
# Chromium draws its address bar's pop-ups for each context, which takes a second. This list
# replaces Playwright's own, so it repeats those that would reach the network or delay painting.
UNUSED = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("AimEnabled", "HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "LensOverlay"),
    *("MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch"),
)
FLAGS = ["--disable-gpu", f"--disable-features={','.join(UNUSED)}"]
expect.set_options(timeout=20_000)


def serious_findings(page):
    """What axe finds on the page as it is now."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    violations = page.evaluate(
        "axe.run({resultTypes: ['violations']}).then((results) => results.violations)"
    )
    return [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


# Not for the session: while Playwright runs, this thread can run no other event loop.
@pytest.fixture(scope="module")
def browser():
    # The shell has no windows to draw, so a page costs about half as much.
    installed = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    path = os.environ.get("TEST_CHROMIUM") or installed
    assert path, "Install Chromium, or name it in TEST_CHROMIUM."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def cortex(tmp_path_factory, provider, shop):
    desk = desk_over_stdio(tmp_path_factory.mktemp("desk") / "ledger", "current")
    config = {
        "models": {"m": model(provider), "vectors": model(provider, type="OPENAI-EMBEDDINGS")},
        "prices": {"m": {"input": 100, "output": 100}},
        "private_hosts": ["localhost"],
        "web_search": {"url": provider.url + "/search"},
        "tool_servers": {"shop": shop.http, "desk": desk},
        "entityConfig": {
            "teller": {"tools": ["desk"]},
            "clerk": {"isDefault": True, "tools": ["shop", "SearchInternet"]},
            "cautious": {"tools": ["shop"], "approval": {"shop__*": "always"}},
        },
    }
    with serve(tmp_path_factory.mktemp("console"), config) as cortex:
        yield cortex


@pytest.fixture(scope="package")
def brain(provider):
    return Brain(provider)


@pytest.fixture(scope="package")
def full_cortex(tmp_path_factory, provider, shop, brain):
    """With a planned agent, ants and workspaces."""
    boss = {"tools": ["ants", "shop__charge"], "approval": {"shop__charge": "always"}}
    config = {
        "defaultModelName": "m",
        "models": {name: model(provider) for name in ("m", "shaky", "unused", "silent", "unpriced")}
        | {"keyless": model(provider, lacks="ITS_KEY")},
        "prices": {"m": {"input": 10_000, "output": 0}},
        "max_attempts": 1,
        "tool_servers": {"shop": shop.http},
        "entityConfig": {"boss": boss, "coder": {"tools": [], "workspace": True}},
        "agent": {"name": "Ada"},
        "llm_access": {"default": brain.llm()},
        "task_types": [{"name": "page", "output_format": "html"}],
        "learning": {"complexity_threshold": 0},
        "ant_colony": {"enabled": True, "llm_provider": "m"},
        "memory": {"model": "none"},
    }
    folder = tmp_path_factory.mktemp("full")
    with sandboxes(folder), serve(folder, config, WORKSPACE_BACKEND="bubblewrap") as cortex:
        yield cortex
        assert "Traceback" not in cortex.process.output, cortex.process.output


@pytest.fixture
def tenant(full_cortex):
    """`full_cortex` as the operator of a new tenant, whose key is `secret`."""
    secret = full_cortex.key(role="operator", tenant=uuid4().hex)["cortex-api-key"]
    own = copy(full_cortex)
    own.secret, headers = secret, {"cortex-api-key": secret}
    with httpx.Client(base_url=own.url, headers=headers, timeout=60) as own.http:
        yield own


@pytest.fixture
def visit(browser):
    """`visit(cortex, "#/runs")` gives a page, signed in with `key` unless that is None.

    `expected` has pieces of the errors that it may log, such as "401". Other options are those of
    Playwright's `new_context`.
    """
    faults = []

    def visit(cortex, place="", key=KEY, expected=(), **options):
        def note(text):
            if not any(piece in text for piece in expected):
                faults.append(text)

        def check(request):
            if urlsplit(request.url).netloc not in ("", urlsplit(cortex.url).netloc):
                faults.append(f"The page asked for {request.url}")

        # Without a GPU, a spinner takes much of a core.
        usual = {"viewport": WIDE, "base_url": cortex.url, "reduced_motion": "reduce"}
        context = browser.new_context(**usual | options)
        stack.callback(context.close)
        context.on("console", lambda line: line.type == "error" and note(line.text))
        context.on("weberror", lambda raised: note(str(raised.error.stack)))
        context.on("request", check)
        if key:
            body, origin = {"key": key}, {"origin": cortex.url}
            expect(context.request.post("/api/login", data=body, headers=origin)).to_be_ok()
        page = context.new_page()
        page.goto(f"/{place}")
        return page

    with ExitStack() as stack:
        yield visit
        assert faults == []
