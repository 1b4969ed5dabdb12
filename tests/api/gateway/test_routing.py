import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import openai
import pytest
from aiohttp import web

from tests.support.cortex import model
from tests.support.in_process import serve_in_process
from tests.support.loopback import serving
from tests.support.processes import eventually
from tests.support.provider import Say, fail


def asked(script):
    return [request["model"] for request in script.requests]


def by_endpoint(**answers):
    return lambda request: answers[request.query["at"]]


def endpoints(provider, *names):
    return [
        {"name": n, "url": f"{provider.url}/chat/completions?at={n}", "params": {"model": n}}
        for n in names
    ]


@pytest.fixture(scope="module")
def cortex(tmp_path_factory, provider):
    pairs = ("turns", "failing", "throttled", "uneven", "picky")
    models = {
        name: model(provider, endpoints=endpoints(provider, "east", "west")) for name in pairs
    }
    models |= {
        "m": model(provider),
        "terse": model(provider, maxReturnTokens=50),
        "slow": model(provider, requestsPerSecond=0.01),
        "hedged": model(provider, duplicateRequestAfter=0.05),
        "any": model(provider, emulateOpenAIChatModel="*", params={"model": "catch-all"}),
    }
    config = {"models": models, "modelRedirects": {"oldest": "old"}, "enable_cache": True}
    folder = tmp_path_factory.mktemp("routing")
    with serve_in_process(folder, config, MODEL_REDIRECTS=json.dumps({"old": "m"})) as cortex:
        yield cortex


def answered_by(cortex, script, name, **options):
    create = cortex.openai.chat.completions.with_raw_response.create
    headers = create(model=name, messages=script.messages, **options).headers
    return headers["x-cortex-model"], headers.get("x-cortex-endpoint")


def test_redirects_chain_and_a_star_takes_any_other_name(cortex, provider):
    script = provider.script("Hi.")

    assert [answered_by(cortex, script, name)[0] for name in ("oldest", "unheard-of")] == [
        "m",
        "any",
    ]


@pytest.mark.parametrize(("asked", "dropped"), [(500, "max_tokens"), (50, None), (None, None)])
def test_a_limit_that_the_ceiling_lowers_is_named(cortex, provider, asked, dropped):
    script = provider.script("Hi.")
    body = {"model": "terse", "messages": script.messages, "max_tokens": asked}

    reply = cortex.http.post("/v1/chat/completions", json=body)

    assert script.requests[0]["max_tokens"] == 50
    assert reply.headers.get("x-cortex-dropped") == dropped


def test_even_endpoints_take_turns_and_a_slow_one_is_passed_over(cortex, provider):
    script = provider.script(by_endpoint(east=Say("Hi.", wait=1), west=Say("Hi.")))
    even = provider.script("Hi.")

    assert [answered_by(cortex, script, "uneven")[1] for _ in range(4)] == ["east", *["west"] * 3]
    assert {answered_by(cortex, even, "turns")[1] for _ in range(4)} == {"east", "west"}


@pytest.mark.parametrize(
    ("name", "failure"), [("failing", fail(503)), ("throttled", fail(429, retry_after="60"))]
)
def test_a_failing_endpoint_costs_no_request_and_is_then_avoided(cortex, provider, name, failure):
    script = provider.script(by_endpoint(east=failure, west=Say("Hi.")))

    assert {answered_by(cortex, script, name)[1] for _ in range(4)} == {"west"}
    assert asked(script).count("east") == 1


def test_the_callers_own_mistake_is_not_tried_elsewhere(cortex, provider):
    script = provider.script(fail(400))

    with pytest.raises(openai.BadRequestError):
        cortex.chat(script, "picky")

    assert len(script.requests) == 1


def test_retries_are_bounded_and_honour_retry_after(cortex, provider):
    recovers = provider.script([fail(500), fail(429, retry_after_ms="50"), "Back."])
    hopeless, too_long = provider.script(fail(503)), provider.script(fail(429, retry_after="60"))

    assert cortex.chat(recovers).choices[0].message.content == "Back."
    for script in (hopeless, too_long):
        with pytest.raises(openai.APIStatusError):
            cortex.chat(script)

    assert (len(hopeless.requests), len(too_long.requests)) == (3, 1)


def test_a_full_queue_is_a_429(cortex, provider):
    cortex.chat(script := provider.script("Hi."), "slow")

    with pytest.raises(openai.RateLimitError, match="waiting") as raised:
        cortex.chat(script, "slow")

    assert int(raised.value.response.headers["retry-after"]) > 30


@pytest.mark.parametrize("stream", [False, True])
def test_a_stalled_call_is_hedged_and_the_losers_are_cancelled(cortex, provider, stream):
    script = provider.script([Say("Late.", wait=600), Say("Late.", wait=600), "Quick."])

    reply = cortex.chat(script, "hedged", stream=stream)

    assert (
        next(reply).choices[0].delta if stream else reply.choices[0].message
    ).content == "Quick."
    assert eventually(lambda: script.abandoned >= 2)
    assert (list(reply) and len(script.requests)) == 3


def test_the_cache_serves_only_calls_at_temperature_zero(cortex, provider):
    script = provider.script("Hi.")

    for temperature in (0, 0, 1, 1):
        cortex.chat(script, temperature=temperature)

    assert [request["temperature"] for request in script.requests] == [0, 1, 1]


def test_a_catch_all_model_is_allowed_only_by_its_own_name(cortex, provider):
    key = cortex.http.post("/v1/keys", json={"models": ["m*"]}).json()["key"]

    with pytest.raises(openai.PermissionDeniedError):
        cortex.chat(provider.script("Hi."), "made-up", extra_headers={"cortex-api-key": key})


def test_no_copy_goes_to_an_endpoint_that_asked_for_rest(cortex, provider):
    script = provider.script([fail(429, retry_after="1"), Say("Back.", wait=0.2)])

    cortex.chat(script, "hedged")

    assert len(script.requests) == 2


def test_a_slow_reader_holds_the_provider_back(cortex, provider):
    written, limit = [0], 5000  # Chunks of 100 KB.
    chunk = f"data: {json.dumps({'choices': [{'delta': {'content': 'x' * 100_000}}]})}\n\n".encode()
    stalled = threading.Event()

    async def flood(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        with suppress(TimeoutError):
            for written[0] in range(limit):
                await asyncio.wait_for(response.write(chunk), 1)
        stalled.set()
        return response

    provider.fixed["/v1/chat/completions"] = flood
    try:
        with cortex.http.stream(
            "POST",
            "/v1/chat/completions",
            json={"model": "m", "stream": True, "messages": provider.script().messages},
        ):
            assert stalled.wait(60)
    finally:
        del provider.fixed["/v1/chat/completions"]

    assert written[0] < limit / 10


def test_no_request_fails_when_one_of_two_endpoints_dies(tmp_path, provider):
    script = provider.script(Say("Hi.", wait=0.01))
    with ExitStack() as doomed, ThreadPoolExecutor(8) as pool:
        urls = [doomed.enter_context(serving(provider.handle)), provider.url]
        pair = model(provider, endpoints=[{"url": f"{url}/chat/completions"} for url in urls])
        with serve_in_process(tmp_path, {"models": {"m": pair}}) as cortex:
            answers = [pool.submit(answered_by, cortex, script, "m") for _ in range(200)]
            eventually(lambda: len(script.requests) > 40)
            doomed.close()

            assert {answer.result()[1] for answer in answers} == {"1", "2"}
