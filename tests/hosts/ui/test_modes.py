"""`cortex publish ui` in each mode, and the `ui` settings."""

import json
from base64 import urlsafe_b64decode

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from cortex import ConfigError, load_config
from tests.hosts.ui.conftest import TOKEN, agent_config
from tests.support.brain import Brain
from tests.support.cortex import KEY, NO_LOCAL_MODEL, cortex_command, publish_ui, serve

ELSEWHERE = {"origin": "http://127.0.0.1:1"}  # The same site, so a Strict cookie goes along.


def who(client, **options):
    view = client.get("/api/config", **options).json()
    return view["role"], view["user_id"]


def test_a_stranger_learns_only_the_title_and_how_to_sign_in(published, browser):
    client = browser(published)

    known = {"title": "Ada's desk", "auth_mode": "token", "sign_in": "token", "signed_in": False}
    unknown = dict.fromkeys(("user_id", "role", "tenant", "agent", "plain_models", "file_input"))
    assert client.get("/api/config").json() == known | unknown | {"owners": None}
    assert client.get("/v1/runs").status_code == 401
    refusal = client.post("/api/login", json={"token": "wrong"})
    assert (refusal.status_code, refusal.json()["error"]["message"]) == (
        401,
        "The token is not valid.",
    )
    for body in ({}, {"token": 1}, {"username": "a"}, {"key": "a", "token": "b"}, {"tokn": "a"}):
        assert client.post("/api/login", json=body).status_code == 400
    assert client.post("/api/login", json={"key": "k" * 70_000}).status_code == 413
    assert not client.cookies


def test_each_browser_with_the_token_is_a_user_of_its_own(published, browser):
    clients = [
        browser(published, token=TOKEN),
        browser(published, {"authorization": f"Bearer {TOKEN}"}),
        browser(published, {"x-cortex-token": TOKEN}),
    ]
    first, *others = clients
    kept = [c.post("/v1/files", files={"file": ("a.txt", "Mine.")}).json() for c in clients]

    assert [who(client) for client in clients] == [("user", file["user"]) for file in kept]
    assert len({file["user"] for file in kept}) == 3
    assert [c.get(f"/v1/files/{kept[0]['id']}").status_code for c in others] == [404, 404]
    assert first.post("/api/logout").json()["signed_in"] is False
    assert first.post("/api/login", json={"token": TOKEN}).is_success
    assert first.get(f"/v1/files/{kept[0]['id']}").status_code == 404


def test_a_visitor_reaches_the_agent_and_no_more_and_the_operator_all(published, browser):
    visitor, operator = browser(published, token=TOKEN), browser(published, key=KEY)
    hello = {"model": "llm:default", "messages": [{"role": "user", "content": "Hi"}]}

    assert [e["id"] for e in visitor.get("/v1/entities").json()["data"]] == ["Ada"]
    assert visitor.get("/api/config").json()["agent"] == "Ada"
    assert visitor.get("/api/tools").is_success
    refusals = [
        visitor.post("/v1/chat/completions", json=hello),
        visitor.post("/v1/runs", json={"input": "Hi", "entity": "other"}),
        visitor.post("/v1/tokens", json={"entities": ["Ada"]}),
        visitor.post("/v1/keys", json={}),
        visitor.get("/v1/runs", headers={"x-cortex-user": "ann"}),
    ]
    assert [response.status_code for response in refusals] == [403] * 5
    assert who(operator) == ("operator", None)
    assert operator.get("/v1/keys").is_success


def test_a_socket_that_another_origin_opens_cannot_use_the_cookie(published, browser):
    cookie = {"cookie": "=".join(*browser(published, key=KEY).cookies.items())}

    def greeted(origin):
        url, options = published.url.replace("http", "ws"), {"origin": origin, "proxy": None}
        options |= {"subprotocols": ["graphql-transport-ws"], "additional_headers": cookie}
        with connect(f"{url}/graphql", **options) as socket:
            socket.send(json.dumps({"type": "connection_init"}))
            return json.loads(socket.recv(30))

    assert greeted(published.url) == {"type": "connection_ack"}
    with pytest.raises(ConnectionClosed, match="4403"):
        greeted(ELSEWHERE["origin"])


def test_wrong_guesses_are_stopped_by_address_at_every_door(published, browser):
    signed_in = browser(published, {"x-forwarded-for": "192.0.2.7"}, token=TOKEN)
    guesser = browser(published, {"x-forwarded-for": "192.0.2.1, 192.0.2.7:5000"})

    for _ in range(5):
        assert guesser.post("/api/login", json={"token": "guess"}).status_code == 401
        assert guesser.get("/v1/runs", headers={"x-cortex-token": "guess"}).status_code == 401

    refusal = guesser.post("/api/login", json={"token": TOKEN})
    assert (refusal.status_code, "retry-after" in refusal.headers) == (429, True)
    assert guesser.get("/v1/runs", headers={"x-cortex-token": TOKEN}).status_code == 429
    assert signed_in.get("/v1/runs").is_success
    assert who(browser(published, token=TOKEN))[0] == "user"


def test_mode_none_stays_on_loopback_and_makes_nobody_the_operator(tmp_path, provider, browser):
    config = agent_config(Brain(provider), ui={"host": "0.0.0.0"}, keyless=True)
    with publish_ui(tmp_path, config, key=None) as cortex:
        client, forger = browser(cortex), browser(cortex)
        role, user = who(client)
        (name,) = client.cookies
        forger.cookies[name] = user

        assert f"listening on {cortex.url}" in cortex.process.output
        assert "not on 0.0.0.0: with ui.auth.mode none, anyone" in cortex.process.output
        assert (role, name[:10], who(client)) == ("user", "cortex_uid", (role, user))
        assert client.get("/api/config").json()["sign_in"] is None
        assert who(forger)[1] != user
        assert client.get("/v1/keys").status_code == 403
        assert client.post("/v1/runs", json={"input": "Hi"}, headers=ELSEWHERE).status_code == 403
        rebound = {"host": "rebound.example", "origin": "http://rebound.example"}
        assert client.get("/v1/runs", headers=rebound).status_code == 403


def test_basic_works_by_header_and_form_until_the_password_changes(tmp_path, browser):
    def config(password):
        return {"ui": {"auth": {"mode": "basic", "username": "ann", "password": password}}}

    with publish_ui(tmp_path, config("sésame:1"), key=None) as cortex:
        first_url, first_host = cortex.url, cortex.url.removeprefix("http://")
        script, right = browser(cortex), ("ann", "sésame:1")
        del script.headers["origin"]
        client = browser(cortex, username="ann", password="sésame:1")
        ((name, cookie),) = client.cookies.items()

        assert who(script, auth=right) == who(client) == ("user", "ann")
        assert "same:1" not in str(urlsafe_b64decode(cookie + "=="))
        for auth in (None, ("ann", "wrong"), ("bob", "sésame:1")):
            refusal = script.get("/v1/runs", auth=auth)
            assert (refusal.status_code, refusal.headers["www-authenticate"][:6]) == (401, "Basic ")
        fetched = script.get("/v1/runs", headers={"sec-fetch-dest": "empty"})
        assert "Basic" not in fetched.headers["www-authenticate"]
        assert script.get("/v1/runs", headers={"authorization": "Basic /w=="}).status_code == 401
        note = {"files": {"file": ("a.txt", "Mine.")}, "auth": right}
        assert script.post("/v1/files", **note).is_success
        assert script.post("/v1/files", **note, headers=ELSEWHERE).status_code == 403

    with publish_ui(tmp_path, config("another"), key=None) as cortex:
        as_before = {"cookie": f"{name}={cookie}", "host": first_host}
        refusal = browser(cortex, as_before).get("/v1/runs", headers={"origin": first_url})
        assert refusal.json()["error"]["message"] == "The username or the password is wrong."


def test_a_keyless_server_is_open_and_takes_no_token(tmp_path, browser):
    config = {"ui": {"auth": {"mode": "token", "token": TOKEN}}}
    with serve(tmp_path, config, key=None, **NO_LOCAL_MODEL) as cortex:
        client = browser(cortex, {"cookie": "cortex_session=another-servers"})
        view = client.get("/api/config").json()

        assert (view["auth_mode"], view["sign_in"], view["role"]) == ("open", None, "operator")
        assert client.post("/api/login", json={"token": TOKEN}).status_code == 401
        assert "ui.auth applies only to `cortex publish ui`" in cortex.process.output


def test_switched_off_it_has_no_routes_and_takes_no_cookie(tmp_path, published, browser):
    cookies = browser(published, key=KEY).cookies
    config = {"ui": {"enabled": False}, "encryption_keys": "k" * 32}
    with serve(tmp_path, config, **NO_LOCAL_MODEL) as cortex:
        for door in ("GET /", "GET /api/config", "POST /api/login", "POST /api/session"):
            assert cortex.http.request(*door.split()).status_code == 404
        assert httpx.get(f"{cortex.url}/v1/runs", cookies=cookies).status_code == 401

    refused = cortex_command(tmp_path, "publish", "ui", "--config", "config.json")
    assert (refused.returncode, "ui.enabled" in refused.stderr) == (1, True)


def test_a_mode_needs_its_secrets_and_the_others_are_warned_of():
    with pytest.raises(ConfigError, match=r"ui\.auth\.password: is required when `mode` is basic"):
        load_config({"ui": {"auth": {"mode": "basic", "username": "ann"}}}, environ={})

    (warning,) = load_config({"ui": {"auth": {"token": "t"}}}, environ={}).warnings
    assert "ui.auth.token: has no effect while `mode` is none" in warning
