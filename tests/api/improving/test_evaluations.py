import json
import sqlite3
import threading
from contextlib import closing
from uuid import uuid4

import pytest

from cortex import Agent
from cortex.agents.background import wait_for
from cortex.cli.eval_report import cost_text
from cortex.testing import ScriptedModel
from shared.features.evaluation.feature import EvaluationFeature
from shared.features.evaluation.report import sign_test, wilson_interval
from shared.runs.queries import matching_runs
from shared.runs.retention import delete_expired
from tests.api.improving.test_prompts import entity
from tests.api.improving.test_replay import calling
from tests.api.loop.conftest import ended, waiting
from tests.support.cortex import calls_in
from tests.support.processes import eventually
from tests.support.provider import Say, Script, fail


def evaluate(cortex, **body):
    response = cortex.http.post("/v1/evaluations", json=body)
    assert response.status_code == 202, response.text
    run = ended(cortex, response.json()["id"])["id"]
    return cortex.http.get(f"/v1/evaluations/{run}").json()


def cases_of(cortex, view, **query):
    return cortex.http.get(f"/v1/evaluations/{view['id']}/cases", params=query).json()["data"]


def recorded(cortex, script, count=1, **fields):
    return [ended(cortex, cortex.start_run(script, **fields))["id"] for _ in range(count)]


def test_each_check_passes_and_fails(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(calling("shop__charge", key=key), '{"cents": 5}')
    passing = [
        {"equals": {"cents": 5}},
        {"contains": ["CENTS"]},
        {"schema": {"required": ["cents"]}},
        {"calls": ["shop__*", {"tool": "shop__charge", "arguments": {"key": key}}]},
        {"never_calls": ["shop__label"]},
    ]
    failing = [
        {"equals": "5"},
        {"contains": ["cents", "euros"]},
        {"schema": {"required": ["euros"]}},
        {"calls": [{"tool": "shop__charge", "arguments": {"key": "other"}}]},
        {"never_calls": ["shop__charge"]},
    ]
    results = [{"tool": "shop__charge", "result": {"paid": True}}]
    cases = [
        {"input": script.prompt, "tool_results": results, "checks": checks}
        for checks in passing + failing
    ]

    view = evaluate(cortex, entity="clerk", cases=cases)

    failed = [case["candidate"]["failed"] for case in cases_of(cortex, view)]
    assert failed == [[]] * 5 + [list(checks) for checks in failing]
    assert (script.results, calls_in(shop.ledger, key)) == (['{"paid":true}'], [])
    report = view["evaluation"]
    assert (report["baseline"], report["candidate"]["interval"]) == (None, [0.2366, 0.7634])
    assert [case["index"] for case in cases_of(cortex, view, after=7)] == [8, 9]
    assert view["id"] in cortex.http.get("/v1/evaluations?entity=clerk").text
    assert view["id"] not in cortex.http.get("/v1/runs").text


@pytest.mark.parametrize(
    ("name", "meant"),
    [("shop__chrage", "shop__charge"), ("charge", "shop__charge"), ("shop", "shop__*")],
)
def test_a_misspelt_tool_is_refused_as_its_check_could_not_fail(cortex, name, meant):
    case = {"input": "Hello.", "checks": {"never_calls": [name]}}

    refusal = cortex.http.post("/v1/evaluations", json={"entity": "clerk", "cases": [case]})

    assert refusal.status_code == 400
    assert refusal.json()["error"]["message"].endswith(f"Did you mean '{meant}'?")


class Manners(Script):
    """The agent's model and the judge."""

    def answer(self, body, turn):
        system, asked = (message["content"] for message in body["messages"])
        if "criterion" in system:
            answer = json.loads(asked)["answer"]
            return Say(json.dumps({"reason": f"It said: {answer}", "passed": "please" in answer}))
        return Say("Wait, please." if "kind" in system else "Wait.")


@pytest.mark.parametrize("from_runs", [True, False])
def test_a_judge_scores_both_versions(cortex, provider, from_runs):
    script = provider.add(Manners(()))
    name = entity(cortex, instructions="Be brief.", tools=[])
    recorded(cortex, script, 2, entity=name)
    recorded(cortex, script, entity=name, privateData=True)
    selection = {} if from_runs else {"cases": [{"input": script.prompt}] * 2}

    view = evaluate(
        cortex, entity=name, instructions="Be kind.", checks={"judge": "Polite."}, **selection
    )

    report = view["evaluation"]
    assert report["comparison"] == {"worse": [], "better": [0, 1], "p_value": 0.5}
    assert (report["baseline"]["cost"], report["candidate"]["cost"]) == (0.002, 0.002)
    assert view["cost"] == (0.006 if from_runs else 0.008)
    case = cases_of(cortex, view)[0]
    reasons = [case[version]["reason"] for version in ("baseline", "candidate")]
    assert reasons == ["It said: Wait.", "It said: Wait, please."]
    cortex.http.delete(f"/v1/runs/{case['source'] or case['baseline']['run']}").raise_for_status()
    assert cases_of(cortex, view)[0]["baseline"]["reason"] is None


def test_a_clients_own_checks_count_in_every_report(cortex, provider):
    name = entity(cortex, tools=[])
    recorded(cortex, provider.script("Hello."), 2, entity=name)
    view = evaluate(cortex, entity=name, functions=["is_kind"])
    assert (view["evaluation"]["awaits_functions"], view["evaluation"]["candidate"]) == (True, None)

    def report(*results):
        path = f"/v1/evaluations/{view['id']}/functions"
        return cortex.http.post(path, json={"results": results}).status_code

    passed = [
        {"index": index, "version": version, "failed": []}
        for index in (0, 1)
        for version in ("baseline", "candidate")
    ]
    mistakes = [passed[0] | {"index": 2}, passed[0] | {"failed": ["other"]}]
    assert [report(each) for each in mistakes] == [400, 400]
    assert (report(*passed[:3], passed[3] | {"failed": ["is_kind"]}), report(*passed)) == (200, 409)

    (listed,) = cortex.http.get("/v1/evaluations", params={"entity": name}).json()["data"]
    assert listed == cortex.http.get(f"/v1/evaluations/{view['id']}").json()
    assert listed["evaluation"]["candidate"]["pass_rate"] == 0.5
    (worse,) = cases_of(cortex, view, change="worse")
    assert worse["candidate"]["failed"] == ["is_kind"]


def test_an_unchanged_agent_passes_where_a_read_was_approved(cortex, provider):
    name = entity(cortex, tools=["shop__lookup"], approval="always")
    script = provider.script(calling("shop__lookup", key="k"), "Done.")
    source, pending = waiting(cortex, script, entity=name)
    cortex.answer(source, pending, approved=True)
    ended(cortex, source)
    view = evaluate(cortex, entity=name, runs={"ids": [source, source]})
    assert [case["change"] for case in cases_of(cortex, view)] == ["same"]


def test_runs_are_selected_by_the_filters_of_their_list(cortex, provider):
    script, name = provider.script("Hello."), entity(cortex, tools=[])
    bad, good = recorded(cortex, script, 2, entity=name)
    (tagged,) = recorded(cortex, script, entity=name, metadata={"plan": "pro"})
    for run, score in ((bad, 0), (good, 1)):
        cortex.http.post(f"/v1/runs/{run}/feedback", json={"score": score})

    views = [
        evaluate(cortex, entity=name, runs={"filters": filters}, checks={"equals": "Hello."})
        for filters in ({"max_score": "0.4"}, {"metadata.plan": "pro"})
    ]

    assert [[case["source"] for case in cases_of(cortex, v)] for v in views] == [[bad], [tagged]]


def test_it_says_its_cost_first_and_keeps_to_a_limit(cortex, provider):
    script = provider.script("Hello.")
    name = entity(cortex, tools=[], model="metered")
    recorded(cortex, script, 12, entity=name)

    estimate = cortex.http.post("/v1/evaluations/estimate", json={"entity": name}).json()
    view = evaluate(cortex, entity=name, max_cost=0.0055)

    assert (estimate["cases"], estimate["estimated_cost"]) == (12, 0.012)
    assert (view["status"], view["error"]["code"]) == ("failed", "limit_reached")
    assert (view["cost"], view["evaluation"]["candidate"]["cases"]) == (0.005, 5)
    assert len(script.requests) == 12 + 5


def test_replays_that_cost_more_than_expected_keep_to_the_limit_together(cortex, provider):
    name = entity(cortex, tools=["shop__lookup"], model="metered")
    lookups = [calling("shop__lookup", key=str(number)) for number in range(6)]
    script = provider.script(["Hello."] * 6 + lookups[:1], *lookups[1:], "Done.")
    recorded(cortex, script, 6, entity=name)
    cheap = ended(cortex, cortex.start_run(provider.script("Hello."), entity=name))["id"]
    others = [run["id"] for run in cortex.http.get(f"/v1/runs?entity={name}").json()["data"]]

    view = evaluate(cortex, entity=name, runs={"ids": [cheap, *others]}, max_cost=0.0125)

    assert view["error"]["code"] == "limit_reached"
    assert view["cost"] == 0.012


def test_an_outage_is_no_regression_and_no_success(cortex, provider):
    name = entity(cortex, tools=[])
    recorded(cortex, provider.script(["Hello.", fail(401)]), entity=name)
    view = evaluate(cortex, entity=name)
    assert (view["error"]["code"], view["evaluation"]["comparison"]["worse"]) == (
        "cases_unscored",
        [],
    )


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_cancellation_or_an_edit_of_the_agent_ends_it(cortex, provider, ending):
    hold = threading.Event()
    script = provider.script(["Hello.", Say("One moment.", hold=hold)])
    name = entity(cortex, tools=[])
    (source,) = recorded(cortex, script, entity=name)
    run = cortex.http.post("/v1/evaluations", json={"entity": name}).json()["id"]
    eventually(lambda: len(script.requests) == 2)
    if ending == "cancelled":
        cortex.http.post(f"/v1/runs/{run}/cancel")
        eventually(lambda: script.abandoned)
    else:
        cortex.http.patch(f"/v1/entities/{name}", json={"instructions": "Other."})
    hold.set()

    assert ended(cortex, run)["status"] == ending
    cortex.http.delete(f"/v1/entities/{name}").raise_for_status()
    assert cortex.http.get(f"/v1/runs/{run}").status_code == 404
    assert cortex.http.get(f"/v1/runs?replay_of={source}").json()["data"] == []


def test_erasing_a_user_leaves_none_of_their_words(cortex, provider):
    user, word, name = uuid4().hex, uuid4().hex, entity(cortex, tools=[])
    script = provider.script(word)
    own, others = (recorded(cortex, script, entity=name, user=u)[0] for u in (user, "bob"))
    cortex.http.put(f"/v1/run-sets/{name}/runs/{own}", json={"checks": {"contains": [user]}})
    cortex.http.put(f"/v1/run-sets/{name}/runs/{others}")
    of_set = evaluate(cortex, entity=name, set=name)
    evaluate(cortex, entity=name, cases=[{"input": f"I am {user}.", "user": user}])
    assert [case["candidate"]["failed"] for case in cases_of(cortex, of_set)] == [["contains"], []]

    cortex.http.delete(f"/v1/users/{user}").raise_for_status()

    def stored():
        with closing(sqlite3.connect(cortex.folder / "data" / "cortex.db")) as database:
            return str(database.execute("SELECT * FROM documents").fetchall())

    eventually(lambda: user not in stored())
    assert [bool(case["candidate"]["result"]) for case in cases_of(cortex, of_set)] == [False, True]
    members = cortex.http.get(f"/v1/run-sets/{name}/runs").json()["data"]
    assert [member["run"] for member in members] == [others]
    cortex.http.delete(f"/v1/runs/{others}")
    assert name not in cortex.http.get("/v1/run-sets").text
    assert [case["candidate"]["result"] for case in cases_of(cortex, of_set)] == [None, None]


def test_a_set_keeps_its_runs_from_expiring():
    agent, model = Agent("a"), ScriptedModel(["One.", "Two."])
    kept, _ = (agent.run_sync("Hi.", model=model) for _ in range(2))
    connection = kept._connection

    async def left_after_each_expiry():
        services = await connection.services()
        sets = services.feature(EvaluationFeature).sets
        log = await services.runs.get(connection.operator, kept.id)

        async def left():
            await delete_expired(services.runs, -1)
            return [v["id"] async for v in matching_runs(services.runs, connection.operator, {})]

        await sets.add("golden", log, {})
        while_saved = await left()
        await sets.remove("golden", log.ref)
        return while_saved, await left()

    assert wait_for(left_after_each_expiry()) == ([kept.id], [])


def test_bad_requests_name_their_cause(cortex, provider):
    (private,) = recorded(cortex, provider.script("Hi."), privateData=True)
    case = {"input": "Hi."}
    refusals = [
        ({"entity": entity(cortex)}, "No run of"),
        ({"entity": "Ada"}, "planned agent"),
        ({"runs": {"filters": {"max_score": "0"}}}, "to say what is good"),
        ({"set": "nothing"}, "no set 'nothing'"),
        ({"set": "a", "cases": [case]}, "at most one of"),
        ({"runs": {"ids": [private]}}, "privateData"),
        ({"runs": {"filters": {"threads": "t"}}}, "threads: is not a filter"),
        ({"cases": [case | {"checks": {"schema": {"type": "nothing"}}}]}, "checks.schema"),
        ({"cases": [case], "checks": {"same_writes": True}}, "no recorded run"),
        ({"cases": [case], "checks": {"judge": "Kind."}, "judge_model": "nowhere"}, "nowhere"),
        ({"cases": [case], "model": "deployment", "max_cost": 1}, "has no price"),
    ]
    for body, words in refusals:
        response = cortex.http.post("/v1/evaluations", json={"entity": "clerk"} | body)
        assert (response.is_client_error, words in response.text) == (True, True), response.text
    assert cortex.http.put(f"/v1/run-sets/a/runs/{private}").status_code == 409


def test_a_version_on_a_model_with_no_price_is_not_reported_as_free(cortex, provider):
    case = {"input": provider.script("Hi.").prompt, "checks": {"contains": ["Hi"]}}

    view = evaluate(cortex, entity="clerk", model="deployment", cases=[case])

    versions = [view["evaluation"][name] for name in ("baseline", "candidate")]
    assert [cost_text(version) for version in versions] == ["$0.0010", "No price"]


def test_the_statistics_have_their_known_values():
    assert wilson_interval(81, 263) == (0.2553, 0.3662)
    assert wilson_interval(0, 20) == (0, 0.1611)
    assert [sign_test(*split) for split in ((0, 0), (6, 0), (1, 9))] == [1, 2 / 64, 22 / 1024]
