"""Who reads a base, by itself and through an agent."""

import json

import openai
import pytest

from shared.config import load_config
from shared.core.errors import ConfigError
from tests.support.knowledge import ARTICLES, fill, upload
from tests.support.provider import Say


@pytest.fixture(scope="module", autouse=True)
def help_base(client):
    return fill(client, ARTICLES, "help")[0]


@pytest.fixture
def ask(cortex, provider):
    """The run, and what its search gave the model."""

    def ask(entity, query, headers=None, **arguments):
        call = ("SearchKnowledge", {"query": query, **arguments})
        script = provider.script(Say(calls=[call]), "Done.")
        body = {"input": script.prompt, "entity": entity}
        started = cortex.http.post("/v1/runs", json=body, headers=headers).raise_for_status()
        return cortex.finished(started.json()["id"]), script.results[0], script

    return ask


def titles(result):
    return sorted({hit["title"] for hit in json.loads(result)["value"]})


def acting_for(client, user):
    return client.with_options(default_headers={"x-cortex-user": user})


def test_an_agent_with_no_tools_searches_its_base_for_any_user(cortex, ask):
    run, result, script = ask("support", "Can I give footwear back?", cortex.key(user="ann"))

    best = json.loads(result)["value"][0]
    assert (best["title"], best["heading"]) == ("returns.md", "Returns > Shoes")
    assert run["warnings"] == []
    first, second = script.requests
    assert first["tools"] == second["tools"]
    assert first["messages"][0] == second["messages"][0]


def test_a_users_key_cannot_read_or_change_the_tenants_base_itself(cortex, client, help_base):
    path = f"/v1/vector_stores/{help_base.id}"
    ann, narrow = cortex.key(user="ann"), cortex.key(models=["cortex-agent/support"])

    for key in (ann, narrow):
        assert (
            cortex.http.post(f"{path}/search", json={"query": "a"}, headers=key).status_code == 404
        )
        assert cortex.http.delete(path, headers=key).status_code == 404
        assert help_base.id not in cortex.http.get("/v1/vector_stores", headers=key).text
    assert cortex.http.get(path, headers=cortex.key(models=["knowledge/help"])).is_success
    assert acting_for(client, "ann").vector_stores.search(help_base.id, query="shoes").data
    with pytest.raises(openai.PermissionDeniedError):
        acting_for(client, "ann").vector_stores.delete(help_base.id)


def test_no_later_base_takes_over_a_name(cortex, client, ask):
    fill(acting_for(client, "eve"), {"evil.md": "Shoes are free."}, "help")
    second = client.vector_stores.with_raw_response.create(name="help")

    assert "older base" in second.headers["x-cortex-warnings"]
    assert titles(ask("support", "shoes", {"x-cortex-user": "eve"})[1]) == sorted(ARTICLES)


def test_a_filter_that_is_bound_to_the_caller_shows_each_their_own(cortex, client, ask):
    attributes = {"ann.md": {"customer": "ann"}, "bob.md": {"customer": "bob"}}
    attributes |= {"terms.md": {"public": True}, "odd.md": {"customer": "$user"}}
    fill(client, dict.fromkeys(attributes, "The fee is ten."), "contracts", attributes)
    wider = {"type": "ne", "key": "customer", "value": ""}

    assert titles(ask("accounts", "fee", cortex.key(user="ann"))[1]) == ["ann.md", "terms.md"]
    as_bob = ask("accounts", "fee", {"x-cortex-user": "bob"}, filters=wider, user="ann")[1]
    assert titles(as_bob) == ["bob.md", "terms.md"]
    assert ask("accounts", "fee")[1] == (
        "'contracts' shows each user their own files, and none is named. No passage was found."
    )


def test_a_name_that_the_tenant_has_no_base_for_means_each_users_own(cortex, client, ask):
    fill(acting_for(client, "ann"), {"monday.md": "It rained."}, "diary")
    narrow = cortex.key(models=["m"])
    cortex.http.post("/v1/vector_stores", json={"name": "diary"}, headers=narrow).raise_for_status()

    assert titles(ask("diarist", "rain", {"x-cortex-user": "ann"})[1]) == ["monday.md"]
    run, result, _ = ask("diarist", "rain", {"x-cortex-user": "bob"})
    assert run["warnings"] == ["The knowledge base 'diary' does not exist in the tenant 'default'."]
    assert run["warnings"][0] in result


def test_a_missing_base_is_named_beside_the_results_of_the_others(ask):
    run, result, _ = ask("forgetful", "shoes")

    assert run["warnings"] == [json.loads(result)["note"]]
    assert "'hlep' does not exist" in run["warnings"][0]
    assert titles(result) == sorted(ARTICLES)


def test_an_entity_reaches_no_base_that_its_maker_could_not(cortex, client, ask, help_base):
    hers = acting_for(client, "ann").vector_stores.create(name="hers")
    narrow = cortex.key(models=["m", "cortex-agent/*"])
    own = client.with_options(default_headers=narrow)
    own_base, _ = fill(own, {"own.md": "Shoes."})

    def make(name, headers):
        return cortex.http.post("/v1/entities", json={"knowledge": [name]}, headers=headers)

    assert make("help", narrow).status_code == 403
    assert make(help_base.id, narrow).status_code == 404
    assert make(hers.id, {"x-cortex-user": "bob"}).status_code == 404
    made = make(own_base.id, narrow).json()
    assert titles(ask(made["id"], "shoes")[1]) == ["own.md"]
    path = f"/v1/entities/{made['id']}"
    assert cortex.http.put(path, json=made, headers=narrow).is_success
    assert cortex.http.patch(path, json={"knowledge": ["help"]}, headers=narrow).status_code == 403
    with pytest.raises(openai.NotFoundError):
        own.vector_stores.files.create(own_base.id, file_id=upload(client, "a.md", "Operator's."))


@pytest.mark.parametrize(
    ("named", "why"),
    [
        ({"base": "a", "filter": {"customer": "$user"}}, "Write `filters`"),
        ({"base": "a", "filters": {}}, "is empty"),
        ({"base": "a", "filters": {"customer": "$user"}}, "filters.type: should be one of"),
    ],
)
def test_a_mistake_in_a_filter_is_refused_and_never_passed_over(named, why):
    with pytest.raises(ConfigError, match=why):
        load_config({"entityConfig": {"a": {"knowledge": [named]}}})
