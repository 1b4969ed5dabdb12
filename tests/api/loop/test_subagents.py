from uuid import uuid4

import pytest

from tests.api.agents.test_tools import offered
from tests.api.loop.conftest import BAD, GOOD, ended, waiting
from tests.support.provider import Say

PROPOSED = {"order": "7", "amount": 500}
REFUND = Say(calls=[("refund", PROPOSED)])


def asking(name, child):
    return Say(calls=[(name, {"task": child.prompt})])


def test_a_child_has_its_own_tools_approvals_and_output(cortex, provider, till):
    child = provider.script(REFUND, BAD, GOOD)
    parent = provider.script(REFUND, asking("typed", child), "Settled.")
    anns = cortex.key(role="user", user="ann")
    run, pending = waiting(cortex, parent, entity="lead", user="ann")

    statuses = [
        cortex.answer(run, pending, anns, approved=True, arguments=arguments).status_code
        for arguments in ({}, PROPOSED | {"amount": 2000}, PROPOSED | {"amount": 300})
    ]
    view = ended(cortex, run)

    assert (pending["via"], statuses) == (["typed"], [400, 403, 200])
    assert offered(parent.requests[0]) == ["typed", "annes", "InspectToolResult"]
    assert parent.results == ["There is no tool 'refund'.", GOOD]
    assert till.calls == [(PROPOSED | {"amount": 300}, "Pay back 300.")]
    assert (view["output"], view["edits"][0]["proposed_arguments"]) == ("Settled.", PROPOSED)


def test_children_go_three_deep_and_never_in_a_circle(cortex, provider):
    scripts = [provider.script("Bottom.")]
    for name in ("d3", "d2", "d1"):
        scripts.insert(0, provider.script(asking(name, scripts[0]), "Up."))

    view = ended(cortex, cortex.start_run(scripts[0], entity="d0"))

    assert [offered(script.requests[0])[:-1] for script in scripts] == [["d1"], ["d2"], ["d3"], []]
    assert view["warnings"] == ["d1: d2: d3: Its agents are not offered, 3 child runs deep."]


def test_an_agent_brings_no_rights_that_the_user_or_the_saving_key_lacks(cortex, provider):
    bobs, strays = provider.script("Hi."), provider.script("Hi.")
    cortex.http.post("/v1/entities", json={"id": "tenants"}).raise_for_status()
    narrow = cortex.key(models=["cortex-agent/mine"])

    ended(cortex, cortex.start_run(bobs, entity="lead", user="bob"))
    stray = ended(cortex, cortex.start_run(strays, entity="stray"))
    saved = cortex.http.post(
        "/v1/entities", json={"id": "mine", "agents": ["typed"]}, headers=narrow
    )

    assert offered(bobs.requests[0]) == ["typed", "InspectToolResult"]
    assert (offered(strays.requests[0]), "in the config" in stray["warnings"][0]) == ([], True)
    assert (saved.status_code, "the key that saves" in saved.text) == (400, True)


@pytest.mark.parametrize(
    ("name", "words"),
    [("nobody", "no agent"), ("Ada", "planned"), ("me", "its own"), ("refund", "name of a tool")],
)
def test_an_agent_that_cannot_be_one_is_refused(cortex, name, words):
    response = cortex.http.post("/v1/entities", json={"id": "me", "agents": [name]})

    assert (response.status_code, words in response.text) == (400, True)


def test_a_child_that_its_parent_no_longer_has_makes_no_call(cortex, provider, till):
    name = f"e{uuid4().hex}"
    settings = {"id": name, "tools": [], "agents": ["typed"], "approval": {"typed": "always"}}
    cortex.http.post("/v1/entities", json=settings).raise_for_status()
    parent = provider.script(asking("typed", provider.script(REFUND, GOOD)), "Sorry.")
    run, own = waiting(cortex, parent, entity=name)
    cortex.answer(run, own, approved=True)
    childs = next(e["pending"] for e in cortex.events(run) if "via" in e.get("pending", {}))

    cortex.http.patch(f"/v1/entities/{name}", json={"agents": [], "approval": {}})
    cortex.answer(run, childs, approved=True)
    view = ended(cortex, run)

    assert (own["tool"], till.calls) == ("typed", [])
    assert "no longer one of the agents" in parent.results[0]
    assert "no longer one of the agents" in view["warnings"][0]
