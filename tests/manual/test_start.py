"""The README, the tutorial and the page on the console."""

from tests.support.brain import text_of
from tests.support.processes import ROOT
from tests.support.provider import Say


def test_the_tutorial(read):
    page = read(
        "start/tutorial",
        Say(calls=[("SearchKnowledge", {"query": "broken item"})]),
        "It is refunded.",
        Say(calls=[("order", {"order_id": 7})]),
        Say(calls=[("refund", {"order_id": 7, "cents": 2500})]),
        "I have refunded your teapot.",
    )

    assert page.follow(until="run_sync").endswith("It is refunded.\n")
    assert "within 45 days" in text_of(page.model.requests[-1])
    assert page.next() == "waiting refund {'order_id': 7, 'cents': 2500}\n"
    assert page.follow().endswith("I have refunded your teapot.\n")
    assert "Refunded 2500 cents for the teapot." in text_of(page.model.requests[-1])
    assert len(page.model.requests) == 5


def test_the_readme(read):
    refund = Say(calls=[("refund", {"order_id": 7, "cents": 500})])
    page = read("README", refund, "Done.", instead={"uv run ": ""})

    page.follow(until="pytest")
    example = (page.folder / "examples/help_desk.py").read_text().partition("\n")[2]
    asked = {"entity": "support", "user": "ann", "input": "Refund order 7."}
    run = page.cortex.http.post("/v1/runs", json=asked).json()["id"]
    page.cortex.answer(run, page.cortex.waiting(run)[0], approved=True)

    assert example == (ROOT / "examples/help_desk.py").read_text()
    assert page.cortex.finished(run)["output"] == "Done."
    assert "Refunded 500 cents to ann." in text_of(page.model.requests[-1])
    # `.ci/run` runs these two.
    page.take("pytest")
    page.take("pip install")
    assert "Wrote app.py" in page.follow()


def test_the_console(read):
    page = read("operate/console")
    page.instead["port: 4000"] = f"host: 127.0.0.1\n  port: {page.port}"

    page.follow()
    http = page.cortex.http
    before = http.get("/api/config").json()
    token = {"token": page.env["UI_TOKEN"]}
    after = http.post("/api/login", json=token, headers={"origin": page.cortex.url}).json()
    run = http.post("/v1/runs", json={"input": "Hi."}).json()

    assert (before["title"], before["signed_in"], after["role"]) == ("Ask the shop", False, "user")
    assert (run["entity"], page.cortex.finished(run["id"])["output"]) == ("support", "Hello.")
