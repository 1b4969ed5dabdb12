"""Messages that say which tenant was searched, and when a budget will count nothing."""

import json
import os

import pytest
from typer.testing import CliRunner

from cortex.cli.main import app
from tests.support.cortex import model
from tests.support.processes import clean_environment
from tests.support.provider import PROVIDER_KEY

LOCAL = {"providers": {"local": {"base_url": "http://127.0.0.1:1"}}}
RUN = "run_" + "0" * 32


@pytest.fixture(scope="module")
def cortex(start_cortex, tmp_path_factory, provider):
    local = {"base_url": f"{provider.url}/v1", "api_key": PROVIDER_KEY}
    config = {"models": {"m": model(provider)}, "providers": {"local": local}}
    config["prices"] = {"local/priced": {"input": 1000, "output": 0}}
    with start_cortex(tmp_path_factory.mktemp("messages"), config) as cortex:
        yield cortex


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)

    def run(words, config=LOCAL, **env):
        settings = {"default_model_name": "local/rules", "entity_config": {"librarian": {}}}
        (tmp_path / "cortex.yaml").write_text(json.dumps(settings | config))
        result = CliRunner().invoke(app, words.split(), env=env)
        return f"{result.output}{result.exception or ''}"

    return run


@pytest.mark.parametrize(
    "words",
    [
        *("knowledge list", "knowledge search policies fines", "runs list", f"runs show {RUN}"),
        *("schedules list", "eval librarian --last 5", "keys list"),
    ],
)
def test_a_command_that_finds_nothing_names_the_tenant_and_the_option(command, words):
    said = command(f"{words} --tenant town")

    assert said.count("Only the tenant 'town' was searched. Name another with --tenant.") == 1, said


@pytest.mark.parametrize("path", [f"runs/{RUN}", "threads/t", "vector_stores/vs_0", "entities/e"])
def test_a_route_that_finds_nothing_names_the_tenant(cortex, path):
    error = cortex.http.get(f"/v1/{path}", headers=cortex.key(tenant="town")).json()["error"]

    assert error["message"].endswith(". Only the tenant 'town' was searched.")


def test_an_empty_list_of_approvals_names_the_tenant(cortex, command):
    key = cortex.key(tenant="town", role="approver")["cortex-api-key"]

    said = command(f"approvals list --url {cortex.url}", CORTEX_API_KEY=key)

    assert said.startswith("Nothing waits for approval in the tenant 'town'.")


def test_a_local_model_uses_a_budget_only_if_it_has_a_price(cortex, provider):
    key = cortex.key(budget={"daily": 0.000001})

    def statuses(name):
        messages = [{"role": "user", "content": provider.script("Hello.").prompt}]
        body = {"model": name, "messages": messages}
        replies = [
            cortex.http.post("/v1/chat/completions", json=body, headers=key) for _ in range(2)
        ]
        return [reply.status_code for reply in replies]

    assert statuses("local/rules") == [200, 200]
    assert statuses("local/priced")[-1] == 429


def test_setting_a_budget_says_if_the_default_model_is_free(command):
    note = "local/rules, counts as free"
    priced = LOCAL | {"prices": {"local/rules": {"input": 1, "output": 1}}}
    paid = {"providers": {"openai": {"api_key": "k"}}, "default_model_name": "gpt-5.4-mini"}

    assert note in command("budgets set --daily 2")
    assert note in command("keys create --monthly 2")
    assert note not in command("budgets set")
    for config in (priced, paid):
        assert command("budgets set --daily 2", config) == "tenant   daily\ndefault  2\n"
