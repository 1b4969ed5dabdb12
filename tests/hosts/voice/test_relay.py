"""A plain realtime model through `cortex serve`."""

import json

import openai
import pytest
from websockets import ConnectionClosed
from websockets.sync.client import connect

from cortex import load_config
from tests.api.voice.conftest import secret_for, settings, token
from tests.support.cortex import KEY, serve
from tests.support.processes import eventually
from tests.support.provider import PROVIDER_KEY
from tests.support.realtime import ENTRA_TOKEN


def close_code(call):
    with pytest.raises(ConnectionClosed) as closed:
        call.until("nothing")
    return closed.value.rcvd.code


def used_by(cortex, user):
    return cortex.http.get("/v1/usage", params={"user": user}).json()["total"]


def browser(cortex, query="", **options):
    return connect(f"ws://127.0.0.1:{cortex.port}/v1/realtime?{query}", **options)


@pytest.mark.parametrize(
    ("model", "address", "header", "credential"),
    [
        ("openai/gpt-realtime", "/v1/realtime?model=gpt-realtime", "authorization", PROVIDER_KEY),
        ("azure/my-realtime", "/openai/v1/realtime?model=my-realtime", "api-key", PROVIDER_KEY),
        ("entra", "/openai/v1/realtime?model=entra", "authorization", ENTRA_TOKEN),
        ("old", "/v1/realtime?model=gpt-realtime", "authorization", PROVIDER_KEY),
    ],
)
def test_the_sdk_talks_to_each_provider(talk, model, address, header, credential):
    with talk(model, voice="cedar", language="French") as call:
        call.connection.session.update(session={"type": "realtime", "model": model})
        call.connection.input_audio_buffer.append(audio="AAAA")
        call.write("Hello").speak(1)
        call.model.finish()
        events = iter(call.connection)
        audio = next(e for e in events if e.type in ("response.output_audio.delta", "error"))

    request = call.model.request
    assert (request.path_qs, request.headers[header].split()[-1]) == (address, credential)
    assert KEY not in str(request.headers)
    assert len(audio.delta) == 64_000
    assert call.greeting["session"]["audio"]["output"]["voice"] == "cedar"
    assert "French" in call.model.settings["instructions"]
    assert call.model.got("input_audio_buffer.append")[0]["audio"] == "AAAA"
    eventually(lambda: call.model.is_closed)


@pytest.mark.parametrize(
    ("model", "options", "code", "closing"),
    [
        ("talk", {"key": "wrong"}, "invalid_api_key", 1008),
        ("missing", {}, "model_not_found", 1008),
        ("cortex-agent/missing", {}, "entity_not_found", 1008),
        ("chat", {}, "invalid_request", 1008),
        ("talk", {"langauge": "fr"}, "invalid_request", 1008),
        ("talk", {"aiName": "x" * 201}, "invalid_request", 1008),
        ("talk", {"voice": "nobody"}, "unknown_voice", 1008),
        ("wrong-key", {}, "provider_credentials", 1011),
        ("down", {}, "provider_overloaded", 1011),
    ],
)
def test_a_refusal_is_an_error_event_and_a_close(talk, model, options, code, closing):
    with talk(model, **options) as call:
        assert (call.greeting["error"]["code"], close_code(call)) == (code, closing)
        assert "sk-" not in json.dumps(call.heard)


def test_a_key_reaches_only_its_models(cortex, talk):
    narrow = cortex.key(models=["talk"])["cortex-api-key"]
    asked = [(narrow, "talk"), (narrow, "entra"), (narrow, "cortex-agent")]
    codes = []
    for key, model in [*asked, (token(cortex, "ann", "clerk"), "talk")]:
        with talk(model, key) as call:
            codes.append(call.greeting.get("error", {}).get("code"))

    assert codes == [None, *["model_not_allowed"] * 3]


def test_bad_events_are_answered_and_the_session_goes_on(talk):
    other_model = {"type": "session.update", "event_id": "e1", "session": {"model": "dearer"}}
    deep = '{"type": "x", "y": ' + "[" * 300 + "]" * 300 + "}"
    bad = ["{", "[]", b"\xff", deep, '{"type": "session.update", "session": 1}']
    with talk("talk") as call:
        for text in (*bad, json.dumps(other_model), '{"type": "response.cancel"}'):
            call.connection._connection.send(text)
        *ours, changed, providers = (call.next()["error"] for _ in range(len(bad) + 2))
        call.settle()

    assert {error["type"] for error in ours} == {"invalid_request_error"}
    assert (changed["param"], changed["event_id"]) == ("session.model", "e1")
    assert providers["message"] == "response_cancel_not_active (key [redacted])"


def test_a_message_over_the_limit_closes_both_ends(talk):
    with talk("talk") as call:
        with pytest.raises(ConnectionClosed):  # noqa: PT012
            call.connection.input_audio_buffer.append(audio="A" * 3_000_000)
            call.next()
        eventually(lambda: call.model.is_closed)

    assert call.model.received == []


def test_the_providers_close_reaches_the_client(talk):
    with talk("talk") as calm, talk("talk") as broken:
        calm.model.hang_up(1000)
        broken.model.hang_up(1011)

        assert broken.next()["error"]["code"] == "provider_disconnected"
        assert (close_code(calm), close_code(broken)) == (1000, 1011)


def test_a_gate_counts_sessions(talk):
    with talk("single"), talk("single") as second:
        assert second.greeting["error"]["code"] == "queue_full"
    with talk("single") as third:
        assert third.greeting["type"] == "session.created"


def test_each_answer_is_counted_even_if_its_client_leaves(cortex, talk):
    with talk("talk", userId="leaver") as call:
        call.write("One").finish()
        call.write("Two")

    total = eventually(lambda: (used := used_by(cortex, "leaver"))["requests"] == 2 and used)
    assert (total["input_tokens"], total["cached_tokens"], total["output_tokens"]) == (200, 80, 40)
    assert total["cost"] == pytest.approx(0.32)


def test_audio_has_its_own_price_and_transcription_is_counted(cortex, talk):
    heard = {"type": "realtime", "audio": {"input": {"transcription": {"model": "whisper-1"}}}}
    with talk("openai/gpt-realtime", userId="payer") as call:
        call.connection.session.update(session=heard)
        call.until("session.updated")
        call.model.user_says("Hello").finish()
        call.until("response.done")

    total = eventually(lambda: (used := used_by(cortex, "payer"))["requests"] == 2 and used)
    text, audio = (20 + 9) * 4 + 10 * 0.4 + 5 * 16, 40 * 32 + 30 * 0.4 + 15 * 64
    assert (total["input_tokens"], total["cost"]) == (109, pytest.approx((text + audio) / 1e6))


def test_an_entitys_max_cost_ends_the_session(talk):
    with talk("cortex-agent/thrifty") as call:
        call.write("Hello").finish()
        call.until("response.done")

        assert call.next()["error"]["code"] == "limit_reached"


def test_a_budget_ends_the_session_and_refuses_the_next(cortex, talk):
    key = cortex.key(budget={"daily": 0.1})["cortex-api-key"]
    with talk("cortex-agent", key) as call:
        call.write("Hello").finish()
        call.until("response.done")

        assert (call.next()["error"]["code"], close_code(call)) == ("budget_exceeded", 1008)
    with talk("talk", key) as call:
        assert call.greeting["error"]["code"] == "budget_exceeded"


def test_a_revoked_key_gets_no_further_answer(cortex, talk):
    made = cortex.http.post("/v1/keys", json={}).json()
    with talk("talk", made["key"]) as call:
        cortex.http.delete(f"/v1/keys/{made['id']}")
        call.connection.response.create()

        assert call.next()["error"]["code"] == "invalid_api_key"
        assert call.model.received == []


def test_a_browser_sends_its_key_as_a_subprotocol_or_in_the_query(cortex):
    key, site = token(cortex, "ann", "clerk"), "https://shop.example"
    protocols = ["realtime", f"openai-insecure-api-key.{key}"]
    with (
        browser(cortex, subprotocols=protocols, origin=site) as first,
        browser(cortex, f"cortex-api-key={key}", origin=site) as second,
        browser(cortex, subprotocols=[*protocols, "openai-beta.realtime-v1"]) as old,
    ):
        kinds = [json.loads(socket.recv(20))["type"] for socket in (first, second, old)]

        assert (first.subprotocol, kinds) == ("realtime", ["session.created"] * 2 + ["error"])


def test_a_keyless_server_checks_the_origin_and_closes_its_sessions_as_it_stops(
    tmp_path, realtime, talk
):
    config = {"providers": {"openai": {"base_url": f"{realtime.url}/v1", "api_key": PROVIDER_KEY}}}
    with serve(tmp_path, config, key=None) as local:
        with browser(local, origin="https://other.example") as foreign:
            assert json.loads(foreign.recv(20))["error"]["code"] == "forbidden"
        with talk(to=local) as call:
            call.write("Hello")
            local.process.stop()

            assert close_code(call) == 1012
    assert call.model.settings["model"] == "gpt-realtime-2.1"
    assert len(call.model.got("response.cancel")) == 1
    assert "Traceback" not in next(tmp_path.glob("cortex-*.log")).read_text()


def test_a_plain_models_secret_fails_over_and_has_no_tools(cortex, realtime):
    secret = secret_for(cortex, "old", voice="cedar")

    assert secret.session.audio.output.voice == "cedar"
    assert secret.cortex == {
        "websocket_url": f"ws{realtime.url[4:]}/v1/realtime?model=gpt-realtime",
        "webrtc_url": f"{realtime.url}/v1/realtime/calls",
    }


def test_no_secret_goes_to_a_budget_or_unasked_to_a_user(cortex):
    cortex.http.put("/v1/budgets", json={"user": "thrifty", "daily": 5}).raise_for_status()

    with pytest.raises(openai.PermissionDeniedError, match="under a budget"):
        secret_for(cortex, "cortex-agent", userId="thrifty")
    with pytest.raises(openai.PermissionDeniedError, match="shows the agent's instructions"):
        secret_for(cortex, "cortex-agent", token(cortex, "ann", "clerk"))


def test_a_realtime_model_is_never_the_default_for_chat(realtime, shop):
    assert load_config(settings(realtime, shop), environ={}).default_model == "chat"
