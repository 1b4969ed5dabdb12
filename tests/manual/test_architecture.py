"""The architecture's example of a feature works as it is written."""

import sys

import pytest

from functions.api import v1
from functions.features import FEATURES
from shared import features
from tests.manual.pages import blocks
from tests.support.cortex import model
from tests.support.in_process import serve_in_process
from tests.support.provider import Say


@pytest.fixture
def word_count(tmp_path, monkeypatch):
    feature, routes = (block.code for block in blocks("architecture"))
    folder = tmp_path / "source"
    (folder / "word_count").mkdir(parents=True)
    (folder / "word_count/feature.py").write_text(feature)
    (folder / "word_counts.py").write_text(routes)
    for package in (features, v1):
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    monkeypatch.setitem(FEATURES, "word_count", ["v1.word_counts"])
    yield
    for name in [name for name in sys.modules if "word_count" in name]:
        del sys.modules[name]


def test_a_feature_brings_a_tool_a_run_kind_and_a_route(word_count, provider, tmp_path):
    script = provider.script(Say(calls=[("CountWords", {"text": "a b"})]), Say("Two."))
    entities = {"counter": {"isDefault": True, "tools": ["CountWords"]}}
    with serve_in_process(
        tmp_path, {"models": {"m": model(provider)}, "entityConfig": entities}
    ) as app:
        started = app.http.post("/v1/word-counts", json={"text": "one two three", "user": "ann"})
        counted = app.finished(started.json()["id"])
        as_bob = app.http.get(f"/v1/runs/{counted['id']}?user=bob")
        refused = app.http.post("/v1/word-counts", json={"text": "one", "txet": "two"})
        app.finished(app.start_run(script))
        paths = app.http.get("/openapi.json").json()["paths"]
        app.http.delete("/v1/users/ann")
        erased = app.http.get(f"/v1/runs/{counted['id']}")

    assert counted["output"] == "3"
    assert script.results == ["2"]
    assert (as_bob.status_code, refused.status_code, erased.status_code) == (404, 400, 404)
    assert "/v1/word-counts" in paths
