"""Approvals whose arguments are edited, and those whose tool changes while they wait."""

import json
from dataclasses import replace
from uuid import uuid4

import pytest
from typer.testing import CliRunner

from cortex.cli.main import app
from tests.api.loop.conftest import GOOD, OPTIONAL, REQUIRED, RESOLUTION, ended, waiting
from tests.support.cortex import calls_in, model
from tests.support.provider import Say

PROPOSED = {"order": "7", "amount": 500}
EDITED = {"order": "7", "amount": 300}
REFUND = Say(calls=[("refund", PROPOSED)])


def test_an_edit_is_what_is_called_and_both_are_kept(cortex, provider, till):
    script = provider.script(REFUND, GOOD)
    run, pending = waiting(cortex, script, entity="typed", user="ann")

    statuses = [
        cortex.answer(run, pending, approved=True, **fields).status_code
        for fields in ({"arguments": EDITED}, {"arguments": EDITED}, {})
    ]
    view = ended(cortex, run)

    assert statuses == [200, 200, 409]
    assert till.calls == [(EDITED, "Pay back 300.")]
    assert view["output_parsed"] == json.loads(GOOD)
    (edit,) = view["edits"]
    assert (edit["proposed_arguments"], edit["arguments"]) == (PROPOSED, EDITED)
    events = {event["type"]: event for event in cortex.events(run)}
    assert events["pending.created"]["pending"]["arguments"] == PROPOSED
    assert events["pending.answered"]["arguments"] == EDITED
    assert json.loads(events["tool.started"]["arguments"]) == EDITED
    assert script.results == [
        '[The approver replaced this call\'s arguments with {"order":"7","amount":300}]\nrefunded'
    ]


def test_a_wrong_edit_leaves_the_call_pending(cortex, provider, till):
    run, pending = waiting(cortex, provider.script(REFUND, "Done."))

    for fields, words in [
        ({"arguments": EDITED | {"amount": "all"}}, "arguments: amount: 'all' is not of type"),
        ({"arguments": {"amount": 300}}, "'order' is a required property"),
        ({"arguments": EDITED | {"amount": -1}}, "amount: should be positive"),
        ({"arguments": EDITED | {"order": "crash"}}, "crashed (KeyError)"),
        ({"arguments": EDITED | {"curency": "EUR"}}, "Did you mean 'currency'?"),
        ({"arguments": [300]}, "arguments"),
        ({"arguments": EDITED, "approved": False}, "only with `approved: true`"),
    ]:
        response = cortex.answer(run, pending, **{"approved": True} | fields)
        assert response.status_code == 400
        assert words in response.json()["error"]["message"]

    assert (cortex.run(run)["pending"], till.calls) == ([pending], [])
    cortex.answer(run, pending, approved=True, arguments=PROPOSED)
    assert "edits" not in ended(cortex, run)


def test_an_edit_cannot_dodge_a_stricter_rule(cortex, provider, till):
    raised = PROPOSED | {"amount": 2000}
    anns, vips = (cortex.key(role="user", user=user) for user in ("ann", "vip"))
    run, pending = waiting(cortex, provider.script(REFUND, "Done."), user="ann")
    other, others = waiting(cortex, provider.script(REFUND, "Done."), user="vip")

    statuses = [
        cortex.answer(*which, key, approved=True, arguments=raised).status_code
        for which, key in [
            ((run, pending), anns),
            ((other, others), vips),
            ((run, pending), cortex.key(role="approver")),
        ]
    ]

    assert statuses == [403, 200, 200]
    assert [ended(cortex, each)["warnings"] for each in (run, other)] == [[], []]
    assert till.calls == [(raised, "Pay back 2000.")] * 2


async def always_operator(arguments, context):
    return "operator"


def replaced(**fields):
    return lambda till: setattr(till, "refund", replace(till.refund, **fields))


IN_DOLLARS = REQUIRED | {"amount": {"type": "integer", "description": "In dollars."}}
IN_EUROS = {"currency": {"type": "string", "default": "EUR"}}


@pytest.mark.parametrize(
    ("deploy", "words"),
    [
        (lambda till: setattr(till, "refund", None), "There is no tool 'refund'"),
        (lambda till: till.declare(REQUIRED | {"why": {}}), "'why' is a required property"),
        (lambda till: till.declare({"order": REQUIRED["order"]}), "no longer takes 'amount'"),
        (lambda till: till.declare(IN_DOLLARS), "description of 'amount' has changed"),
        (lambda till: till.declare(optional=IN_EUROS), "default of 'currency' has changed"),
        (replaced(pathway="other"), "stands for another tool"),
        (replaced(fixed_arguments={"account": "other"}), "fixed arguments have changed"),
        (replaced(rule=always_operator), "now takes an operator's approval"),
        (replaced(preview=None), "no longer as approved"),
    ],
)
def test_a_call_whose_tool_has_changed_is_not_made(cortex, provider, till, deploy, words):
    script = provider.script(REFUND, "Sorry.")
    run, pending = waiting(cortex, script, user="ann")

    deploy(till)
    cortex.answer(run, pending, cortex.key(role="user", user="ann"), approved=True)
    view = ended(cortex, run)

    assert (view["output"], till.calls) == ("Sorry.", [])
    assert words in script.results[0]
    assert words in view["warnings"][0]


def test_a_call_goes_on_under_a_tool_that_has_only_grown(cortex, provider, till):
    run, pending = waiting(cortex, provider.script(REFUND, "Done."))

    till.declare(optional=OPTIONAL | {"note": {"type": "string"}}, description="Pay back.")
    cortex.answer(run, pending, approved=True)

    assert ended(cortex, run)["warnings"] == []
    assert till.calls == [(PROPOSED, "Pay back 500.")]


def test_a_waiting_run_takes_on_its_entitys_new_schema(cortex, provider, till):
    name = f"e{uuid4().hex}"
    cortex.http.post("/v1/entities", json={"id": name, "tools": ["refund"], "output": RESOLUTION})
    kept = waiting(cortex, provider.script(REFUND, GOOD, "[500]"), entity=name)

    cortex.http.patch(f"/v1/entities/{name}", json={"output": {"type": "array"}})
    cortex.answer(*kept, approved=True)
    changed = ended(cortex, kept[0])

    assert changed["output_parsed"] == [500]
    assert "output schema changed" in changed["warnings"][0]
    assert len(till.calls) == 1


def test_a_run_whose_entity_has_left_the_config_fails(start_cortex, tmp_path, provider, shop):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": key})]), "Done.")
    config = {"models": {"m": model(provider)}, "tool_servers": {"shop": shop.http}}
    entities = {"entityConfig": {"old": {"tools": ["shop"], "approval": "always"}}}
    with start_cortex(tmp_path, config | entities) as before:
        run, pending = waiting(before, script, entity="old")

    with start_cortex(tmp_path, config) as after:
        after.answer(run, pending, approved=True)
        view = ended(after, run)

    assert (view["error"]["code"], calls_in(shop.ledger, key)) == ("entity_not_found", [])


def test_a_pathways_tool_is_not_called_with_other_fixed_arguments(cortex, provider):
    def tools(language):
        parameters = {"type": "object", "properties": {"text": {"type": "string"}}}
        function = {"name": "Say", "description": "Translate.", "parameters": parameters}
        definition = {"function": function, "approval": "always", "pathwayParams": {"to": language}}
        return {"customTools": {"say": {"pathwayName": "translate", "definition": definition}}}

    name = f"e{uuid4().hex}"
    cortex.http.post("/v1/entities", json={"id": name} | tools("Dutch")).raise_for_status()
    script = provider.script(Say(calls=[("Say", {"text": "Hello."})]), "Sorry.")
    run, pending = waiting(cortex, script, entity=name)

    cortex.http.patch(f"/v1/entities/{name}", json=tools("Greek")).raise_for_status()
    cortex.answer(run, pending, approved=True)

    assert "its fixed arguments have changed" in ended(cortex, run)["warnings"][0]


def test_the_command_approves_with_other_arguments(cortex, provider, till, monkeypatch):
    run, pending = waiting(cortex, provider.script(REFUND, "Done."))
    monkeypatch.setenv("CORTEX_API_KEY", cortex.key(role="approver")["cortex-api-key"])
    words = ["approvals", "approve", run, pending["id"], "--url", cortex.url, "--arguments"]

    CliRunner().invoke(app, [*words, json.dumps(EDITED)], catch_exceptions=False)
    ended(cortex, run)

    assert till.calls == [(EDITED, "Pay back 300.")]
