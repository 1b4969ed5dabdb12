import json
from uuid import uuid4

from tests.api.ants.conftest import asking, children, hatch
from tests.support.cortex import (
    calls_in,
)
from tests.support.processes import eventually
from tests.support.provider import Say, fail


def tools_in(script):
    return {tool["function"]["name"] for tool in script.requests[0].get("tools", ())}


def test_an_ant_has_its_own_model_and_no_tool_that_its_parent_lacks(cortex, provider):
    ant = hatch(cortex, ["shop", "SearchInternet"])
    child = provider.script(Say(calls=[("shop__label", {"key": "k"})]), "I may not.")
    parent, loner = provider.script(asking(**{ant: child}), "Done."), provider.script("Hello.")

    run = cortex.finished(cortex.start_run(parent, user="ann"))
    cortex.finished(cortex.start_run(loner, entity="loner"))

    assert (child.requests[0]["model"], parent.requests[0]["model"]) == ("small", "stand-in")
    assert tools_in(child) == {"shop__lookup", "shop__charge", "InspectToolResult"}
    assert "There is no tool 'shop__label'" in child.results[0]
    assert [(c["entity"], c["user"]) for c in children(cortex, run["id"])] == [(ant, "ann")]
    assert tools_in(loner) == {"shop__lookup", "InspectToolResult"}


def test_a_grandchilds_approvals_are_answered_at_the_top_and_depth_is_limited(
    cortex, provider, shop
):
    upper, lower = (hatch(cortex, ["ants", "shop"]) for _ in range(2))
    yes, no = uuid4().hex, uuid4().hex
    bottom = provider.script(Say(calls=[("shop__charge", {"key": k}) for k in (yes, no)]), "Half.")
    middle = provider.script(asking(**{lower: bottom}), "Passed on.")
    minted = cortex.http.post("/v1/tokens", json={"user": "ann", "entities": ["boss"]}).json()
    ann, top = (
        {"cortex-api-key": minted["token"]},
        provider.script(asking(**{upper: middle}), "OK."),
    )
    run = cortex.http.post("/v1/runs", json={"input": top.prompt}, headers=ann).json()["id"]

    asked = eventually(lambda: len(found := cortex.waiting(run)) == 2 and found)
    [child] = children(cortex, run)
    by_key = {each["arguments"]["key"]: each for each in asked}
    on_child = next(each for each in child["pending"] if each["arguments"]["key"] == yes)
    cortex.answer(child["id"], on_child, approved=True).raise_for_status()
    refused = cortex.answer(run, by_key[yes], ann, approved=False)
    cortex.answer(run, by_key[no], ann, approved=False, reason="Not that.")

    assert cortex.finished(run)["output"] == "OK."
    assert [(each["tool"], each["via"]) for each in asked] == [("shop__charge", [upper, lower])] * 2
    assert refused.json()["error"]["code"] == "already_answered"
    assert [len(calls_in(shop.ledger, key)) for key in (yes, no)] == [1, 0]
    assert "denied" in bottom.results[1]
    assert f"ants__{upper}" not in tools_in(middle)
    assert not any(name.startswith("ants__") for name in tools_in(bottom))


def test_an_ant_spends_its_parents_money(cortex, provider):
    endless = provider.script(Say(calls=[("shop__lookup", {"key": "k"})]))
    parent = provider.script(asking(**{hatch(cortex, ["shop"]): endless}), "Never said.")

    run = cortex.finished(cortex.start_run(parent, entity="thrifty"))

    assert (run["error"]["code"], run["cost"], len(endless.requests)) == ("limit_reached", 3, 2)


def test_a_grandchild_can_spend_all_that_is_left(cortex, provider):
    upper, lower = hatch(cortex, ["ants", "shop"]), hatch(cortex, ["shop"])
    endless = provider.script(Say(calls=[("shop__lookup", {"key": "k"})]))
    top = provider.script(asking(**{upper: provider.script(asking(**{lower: endless}))}))

    run = cortex.finished(cortex.start_run(top, entity="careful"))

    assert (run["cost"], len(endless.requests)) == (6, 4)


def test_a_child_is_deleted_with_its_parent_and_not_from_under_it(cortex, provider):
    paying = provider.script(Say(calls=[("shop__charge", {"key": "never"})]))
    run = cortex.start_run(provider.script(asking(**{hatch(cortex, ["shop"]): paying})))
    cortex.waiting(run)
    [child] = children(cortex, run)

    refused = cortex.http.delete(f"/v1/runs/{child['id']}")
    cortex.http.delete(f"/v1/runs/{run}").raise_for_status()

    assert (refused.status_code, run in refused.text) == (409, True)
    assert cortex.http.get(f"/v1/runs/{child['id']}").status_code == 404


def test_a_thread_chat_shows_each_of_an_ants_approvals_in_its_turn(cortex, provider, shop):
    keys, ant = [uuid4().hex for _ in range(3)], hatch(cortex, ["shop"])
    first, second, third = (("shop__charge", {"key": key}) for key in keys)
    paying = provider.script(Say(calls=[first, second]), Say(calls=[third]), "Paid.")
    steps = [{"tool": f"ants__{ant}", "args": {"task": paying.prompt}}]
    chat = provider.script([json.dumps({"mode": "tool_pipeline", "steps": steps}), "All paid."])

    def say(**fields):
        return cortex.http.post(f"/v1/agent/threads/{ant}/chat", json=fields).json()

    reply = say(text=chat.prompt)
    for _ in keys:
        key = reply["tool_pipeline"][0]["pending"]["arguments"]["key"]
        assert f"shop__charge, for {ant}, needs approval" in reply["response"]
        assert (key in reply["response"], calls_in(shop.ledger, key)) == (True, [])
        reply = say(text="Yes.", approved=True)

    assert reply["response"] == "All paid."
    assert [len(calls_in(shop.ledger, key)) for key in keys] == [1, 1, 1]


def test_an_ant_is_offered_only_to_those_who_could_run_its_entity(cortex, provider):
    anns, lacking, gone = ants = [hatch(cortex) for _ in range(3)]
    cortex.http.patch(f"/v1/entities/{anns}", json={"assocUserIds": ["ann"]})
    cortex.http.patch(f"/v1/entities/{lacking}", json={"requiredEnvVars": ["NOT_SET"]})
    cortex.http.delete(f"/v1/entities/{gone}")

    for user, offered in (("ann", [anns]), ("bob", [])):
        cortex.finished(cortex.start_run(script := provider.script("Hello."), user=user))
        assert [ant for ant in ants if f"ants__{ant}" in tools_in(script)] == offered


def test_a_failed_or_stopped_ant_is_a_failed_call(cortex, provider):
    broken, stopped = hatch(cortex), hatch(cortex, ["shop"])
    tasks = {broken: provider.script(fail(400, "No such luck."))}
    tasks[stopped] = provider.script(Say(calls=[("shop__charge", {"key": "never"})]))
    run = cortex.start_run(parent := provider.script(asking(**tasks), "Sorry."))
    cortex.waiting(run)

    at_work = cortex.http.get(f"/v1/ants/{stopped}").json()
    cortex.http.post(f"/v1/ants/{stopped}/stop").raise_for_status()

    assert (cortex.finished(run)["output"], len(at_work["runs"])) == ("Sorry.", 1), cortex.run(run)[
        "error"
    ]
    assert ("No such luck." in parent.results[0], stopped in parent.results[1]) == (True, True)
    assert cortex.run(at_work["runs"][0])["status"] == "cancelled"
