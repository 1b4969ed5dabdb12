"""Approvals and keys, as the commands check them."""

import json
from functools import partial

from tests.api.approvals.test_doors import by_run, has_run
from tests.api.approvals.test_keys import make
from tests.support.cortex import NO_LOCAL_MODEL, cortex_command, serve
from tests.support.processes import eventually, free_port
from tests.support.provider import Say


def test_an_approver_answers_and_does_nothing_else(cortex, provider, tenant):
    users, approver = (
        cortex.key(tenant=tenant, user="ann"),
        cortex.key(tenant=tenant, role="approver"),
    )
    by_run(
        cortex, users, "careful", provider.script(Say(calls=[("Refund", {"text": tenant})]), "Ok")
    )
    env = {"CORTEX_URL": cortex.url, "CORTEX_API_KEY": approver["cortex-api-key"]}
    command = partial(cortex_command, cortex.folder, "approvals", **env)
    send = partial(cortex.http.request, headers=approver)
    eventually(lambda: send("GET", "/v1/runs?status=waiting").json()["data"])

    (waiting,) = json.loads(command("list", "--json").stdout)
    run = f"/v1/runs/{waiting['run']}"
    assert (waiting["user"], waiting["arguments"]) == ("ann", {"text": tenant})
    assert cortex.answer(waiting["run"], waiting, users, approved=True).status_code == 403
    for method, path in (
        *(("POST", path) for path in ("/v1/keys", "/v1/entities", "/v1/runs", "/v1/tokens")),
        *(("POST", path) for path in ("/rest/refund", "/graphql", "/mcp", f"{run}/cancel")),
        *(("PUT", "/v1/budgets"), ("DELETE", run), ("GET", "/v1/keys"), ("GET", "/v1/files")),
    ):
        assert send(method, path, json={}).status_code == 403, path
    stranger = cortex.key(role="approver")
    assert cortex.answer(waiting["run"], waiting, stranger, approved=True).status_code == 404

    assert command("approve", waiting["run"], waiting["id"]).stdout == "Approved.\n"
    eventually(lambda: has_run(cortex, tenant))


def test_a_misspelt_rule_for_a_server_stops_the_start(tmp_path, bank):
    (tmp_path / "cortex.yaml").write_text(
        f"tool_servers:\n  bank:\n    url: {bank.url}\n    transport: streamable_http\n"
        "    tools:\n      paay: {approval: always}\n"
        "entityConfig:\n  e:\n    approval: {'*__lok': always, '*pay': always}\n"
    )

    ended = cortex_command(tmp_path, "serve", "--port", free_port(), CORTEX_DATA_DIR="data")

    first, second = ended.stderr.splitlines()[-2:]
    assert ("cortex.yaml:6" in first, "Did you mean 'pay'?" in first) == (True, True)
    assert ("cortex.yaml:9" in second, ended.returncode) == (True, 1)


def test_a_store_starts_neither_without_its_api_key_nor_without_its_encryption_key(tmp_path):
    def refusal(**env):
        ended = cortex_command(
            tmp_path, "serve", "--port", free_port(), CORTEX_DATA_DIR="data", **env
        )
        assert ended.returncode == 1
        return ended.stderr

    with serve(tmp_path, {}, **NO_LOCAL_MODEL) as cortex:
        old = make(cortex, name="Shop", budget={"daily": 1})
        cortex.http.post("/v1/entities", json={"secrets": {"A": "b"}}).raise_for_status()
    words = ["keys", "create", "--replaces", old["id"], "--monthly", 9, "--json"]
    new = json.loads(cortex_command(tmp_path, *words, CORTEX_DATA_DIR="data").stdout)
    assert (new["name"], new["budget"]) == ("Shop", {"daily": 1, "monthly": 9})

    assert "Set CORTEX_API_KEY" in refusal()
    doctor = cortex_command(tmp_path, "doctor", CORTEX_DATA_DIR="data")
    assert "PROBLEM   Keys have been made here" in doctor.stdout
    with serve(tmp_path, key=None, CORTEX_KEYLESS="false") as cortex:
        assert "needs a key from" in cortex.process.wait_for("Bearer YOUR_KEY").output
    (file := tmp_path / "data" / "encryption.key").unlink()
    assert ("encryption.key is missing" in refusal(CORTEX_API_KEY="k"), file.exists()) == (
        True,
        False,
    )
