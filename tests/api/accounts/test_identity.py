import asyncio
import hmac
import json
import time
from base64 import urlsafe_b64encode

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared.auth import ProtectedResourceMetadata

from cortex import load_config
from shared.accounts import issuers
from shared.core.errors import ConfigError, Forbidden, Unauthorized, Unavailable
from tests.support.cortex import model
from tests.support.in_process import serve_in_process
from tests.support.issuer import AUDIENCE, Issuer, bearer, issuer
from tests.support.memory import Memory


@pytest.fixture(scope="module")
def entra():
    with issuer() as running:
        yield running


@pytest.fixture(scope="module")
def cortex(tmp_path_factory, provider, entra):
    config = {
        "models": {"m": model(provider)},
        "entityConfig": {"helper": {"isDefault": True}, "admin": {}},
        "oidc": [
            {"issuer": entra.url, "audience": AUDIENCE},
            {
                "issuer": entra.url,
                "audience": "api://partners",
                "scopes": ["api://partners/chat"],
                "tenant_claim": "tid",
                "tenants": {"directory-1": "acme"},
                "entities": ["*"],
                "memory": False,
            },
        ],
    }
    with serve_in_process(tmp_path_factory.mktemp("identity"), config) as running:
        yield running
        assert "Traceback" not in running.process.output


def start(cortex, token, **fields):
    return cortex.http.post("/v1/runs", json={"input": "Hi", **fields}, headers=bearer(token))


def test_a_token_is_one_user_with_a_browsers_rights(cortex, entra):
    ann, http = entra.token(), cortex.http
    run = start(cortex, ann).json()

    assert (run["user"], run["entity"]) == ("ann", "helper")
    assert http.get(f"/v1/runs/{run['id']}", headers=bearer(ann)).status_code == 200
    assert (
        http.get(f"/v1/runs/{run['id']}", headers=bearer(entra.token(sub="bo"))).status_code == 404
    )
    question = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    refused = [
        start(cortex, ann, entity="admin"),
        start(cortex, ann, user="bo"),
        http.post("/v1/chat/completions", json=question, headers=bearer(ann)),
        http.post("/rest/summary", json={"text": "Hi"}, headers=bearer(ann)),
        http.post("/v1/keys", json={}, headers=bearer(ann)),
        http.post("/v1/entities", json={"id": "mine"}, headers=bearer(ann)),
        http.post("/v1/tokens", json={"entities": ["admin"]}, headers=bearer(ann)),
    ]
    assert [response.status_code for response in refused] == [403] * len(refused)


def test_each_user_has_a_memory_of_their_own(cortex, entra):
    ann, bo = (Memory(cortex, "n", bearer(entra.token(sub=name))) for name in ("ann", "bo"))
    ann.tell("The office cat is called Biscuit.")

    assert (len(ann.found("the office cat")), bo.found("the office cat")) == (1, [])


def test_claims_choose_the_tenant_and_scopes_are_required(cortex, entra):
    claims = {"aud": "api://partners", "tid": "directory-1", "oid": "object-1", "scp": "chat x"}

    run = start(cortex, entra.token(**claims), entity="admin").json()

    assert run["user"] == "object-1"
    assert cortex.http.get(path := f"/v1/runs/{run['id']}").status_code == 404
    assert cortex.http.get(path, headers=cortex.key(tenant="acme")).status_code == 200
    assert cortex.http.get("/api/stats", headers=bearer(entra.token(**claims))).status_code == 403
    assert start(cortex, entra.token(**claims | {"tid": "default"})).status_code == 403
    lacking = start(cortex, entra.token(**claims | {"scp": "x"}))
    assert lacking.status_code == 403
    assert 'scope="api://partners/chat"' in lacking.headers["www-authenticate"]


def test_the_usage_of_a_tenant_that_has_no_key_is_in_the_whole_bill(cortex, entra):
    claims = {"aud": "api://partners", "tid": "directory-1", "oid": "object-2", "scp": "chat"}
    token = entra.token(**claims)
    run = start(cortex, token).json()["id"]
    cortex.http.get(f"/v1/runs/{run}/events", headers=bearer(token)).raise_for_status()

    usage = cortex.http.get("/v1/usage?group_by=tenant").json()["data"]

    assert "acme" in [row["tenant"] for row in usage]


def with_the_public_key_as_a_secret(entra):
    key_id, key = next(iter(entra.keys.items()))
    secret = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    parts = [
        json.dumps(part).encode() for part in ({"alg": "HS256", "kid": key_id}, entra.claims())
    ]
    signed = b".".join(urlsafe_b64encode(part).rstrip(b"=") for part in parts)
    return (signed + b"." + urlsafe_b64encode(hmac.digest(secret, signed, "sha256"))).decode()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda e: e.token(exp=int(time.time()) - 1), "has expired"),
        (lambda e: e.token(exp=None), "has no `exp`"),
        (lambda e: e.token(nbf=int(time.time()) + 600), "not valid yet"),
        (lambda e: e.token(aud="api://other"), "another audience"),
        (lambda e: e.token(aud=None), "has no `aud`"),
        (lambda e: e.token(iss=f"{e.url}/other"), "does not trust"),
        (lambda e: e.token(sub=None), "names no user"),
        (lambda e: e.token(sub=""), "names no user"),
        (lambda e: e.token(key=next(iter(Issuer().keys.values()))), "wrong signature"),
        (lambda e: Issuer().token(iss=e.url), "does not publish"),
        (lambda e: jwt.encode(e.claims(), None, "none"), "not signed"),
        (with_the_public_key_as_a_secret, "not signed"),
        (lambda e: "a.b.c", "is not valid"),
    ],
)
def test_a_bad_token_is_a_401_that_says_why(cortex, entra, make, cause):
    response = start(cortex, make(entra))

    assert (response.status_code, cause in response.json()["error"]["message"]) == (401, True)


def test_an_mcp_client_is_told_where_to_sign_in(cortex, entra):
    challenge = httpx.post(f"{cortex.url}/mcp", json={}).headers["www-authenticate"]

    url = challenge.removeprefix('Bearer resource_metadata="').removesuffix('"')
    metadata = ProtectedResourceMetadata.model_validate(httpx.get(url).json())
    assert url == f"{cortex.url}/.well-known/oauth-protected-resource/mcp"
    assert str(metadata.resource) == f"{cortex.url}/mcp"
    assert [*map(str, metadata.authorization_servers)] == [entra.url]
    assert metadata.scopes_supported == ["api://partners/chat"]


def checker(entra, **variables):
    named = {"ISSUER": entra.url, "AUDIENCE": AUDIENCE, **variables}
    config = load_config({}, environ={f"CORTEX_OIDC_{k}": v for k, v in named.items()})
    return issuers.Issuers(config.oidc, "helper")


async def test_new_keys_are_fetched_and_known_ones_outlast_the_issuer(monkeypatch):
    monkeypatch.setattr(issuers, "ASK_AGAIN_SECONDS", 0)
    with issuer() as entra:
        await (server := checker(entra)).authenticate(old := entra.token())
        entra.add_key()
        assert (await server.authenticate(entra.token())).user == "ann"

        entra.is_down = True
        assert (await server.authenticate(old)).user == "ann"
        with pytest.raises(Unavailable):
            await checker(entra).authenticate(old)


async def test_made_up_keys_do_not_flood_the_issuer(entra):
    server, token, before = checker(entra), Issuer().token(iss=entra.url), entra.fetches
    for _ in range(20):
        with pytest.raises(Unauthorized):
            await server.authenticate(token)

    assert entra.fetches - before == 2


async def test_a_claim_may_name_any_tenant_but_the_operators(entra):
    server = checker(entra, TENANT_CLAIM="org", USER_CLAIM="email", USER_PREFIX="sso:")

    caller = await server.authenticate(entra.token(org="acme", email="a@acme.example"))

    assert (caller.tenant, caller.user) == ("acme", "sso:a@acme.example")
    for org in ("default", "_system", "a/b", "acme\n", ["acme"], None):
        with pytest.raises(Forbidden):
            await server.authenticate(entra.token(org=org, email="a@acme.example"))


def test_no_header_or_claim_makes_the_check_crash(entra):
    values = st.recursive(st.none() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3)
    server, (key_id, key) = checker(entra), next(iter(entra.keys.items()))

    @settings(max_examples=60)
    @given(st.dictionaries(st.sampled_from(["iss", "aud", "exp", "nbf", "sub", "scp"]), values))
    def check(changes):
        payload = json.dumps(entra.claims(**changes)).encode()
        token = jwt.PyJWS().encode(payload, key, "RS256", {"kid": key_id})
        try:
            assert isinstance(runner.run(server.authenticate(token)).user, str)
        except Unauthorized:
            assert changes

    with asyncio.Runner() as runner:
        check()


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"issuer": "http://id.example", "audience": "a"}, "should start with https://"),
        ({"issuer": "https://id.example"}, "audience"),
        ({"issuer": "https://id.example", "audience": "a", "tenants": {"a": "b"}}, "tenant_claim"),
    ],
)
def test_an_unsafe_issuer_is_refused_at_load(section, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config({"oidc": section}, environ={})


def issuers_at(host, first, second):
    pair = enumerate((first, second))
    return {"oidc": [{"issuer": f"https://{host}/{n}", "audience": "a"} | own for n, own in pair]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({"tenant": "acme"}, {"tenant_claim": "org"}),
        ({"tenant": "acme"}, {"tenant_claim": "org", "tenants": {"a": "acme"}}),
    ],
)
def test_two_issuers_whose_users_could_be_taken_for_one_are_refused(first, second):
    with pytest.raises(ConfigError, match="user_prefix"):
        load_config(issuers_at("id.example", first, second), environ={})


@pytest.mark.parametrize(
    ("host", "first", "second"),
    [
        ("id.example", {}, {"user_prefix": "partner-"}),
        ("id.example", {"user_prefix": ""}, {"user_prefix": ""}),
        ("id.example", {}, {"tenant": "acme"}),
        ("id.example", {}, {"tenant_claim": "org"}),
        ("login.microsoftonline.com", {}, {}),
    ],
)
def test_two_issuers_whose_users_stay_apart_are_taken(host, first, second):
    assert len(load_config(issuers_at(host, first, second), environ={}).oidc) == 2
