import threading
from uuid import uuid4

import openai
import pytest

from tests.support.cortex import calls_in
from tests.support.processes import eventually
from tests.support.provider import Say, fail


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


def test_the_agent_calls_tools_over_every_transport_once(cortex, provider, shop):
    key = uuid4().hex
    calls = [
        (f"{server}__charge", {"key": f"{key}-{server}"}) for server in ("shop", "sse", "stdio")
    ]
    script = provider.script(Say("Charging.", calls), "All paid.")

    reply = cortex.agent(script, "all")

    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("All paid.", 30)
    assert script.results == [f"charge {arguments['key']} done" for _, arguments in calls]
    assert (script.turns_asked, len(calls_in(shop.ledger, key))) == ([0, 1], 3)


def test_a_rounds_calls_run_at_the_same_time(cortex, provider, shop, tmp_path):
    key, gate = uuid4().hex, tmp_path / "gate"
    calls = [("shop__lookup", {"key": f"{key}-{n}", "until": str(gate)}) for n in range(4)]
    run = cortex.start_run(provider.script(Say(calls=calls), "Done."))

    eventually(lambda: len(calls_in(shop.ledger, key)) == 4)
    gate.touch()

    assert cortex.finished(run)["output"] == "Done."


def test_a_stream_carries_every_round_as_it_is_said(cortex, provider):
    hold = threading.Event()
    script = provider.script(
        Say("Looking.", [("shop__lookup", {"key": "a"})]), Say("It is é€😀", hold=hold)
    )
    stream = cortex.agent(script, stream=True, stream_options={"include_usage": True})

    early = [next(stream).choices[0].delta.content for _ in range(2)]
    hold.set()
    *rest, usage = stream

    assert "".join(early) + text_of(rest) == "Looking.\n\nIt is é€😀"
    assert (rest[-1].choices[0].finish_reason, usage.usage.total_tokens) == ("stop", 30)
    assert cortex.finished(stream.response.headers["x-cortex-run-id"])["output"] == "It is é€😀"


def test_the_entity_sets_instructions_tools_and_model(cortex, provider):
    clerk, reader = provider.script("{}"), provider.script("Hi.")

    cortex.agent(clerk, temperature=0.5, response_format={"type": "json_object"})
    cortex.agent(reader, "reader")

    (sent,) = clerk.requests
    # OpenAI refuses JSON mode unless the prompt asks for JSON.
    system = "Be brief.\n\nReply with a single JSON object and nothing else."
    assert sent["messages"] == [{"role": "system", "content": system}, *clerk.messages]
    assert (sent["temperature"], sent["response_format"]) == (0.5, {"type": "json_object"})
    (sent,) = reader.requests
    assert [tool["function"]["name"] for tool in sent["tools"]] == [
        "shop__lookup",
        "InspectToolResult",
    ]
    assert (sent["model"], sent["reasoning_effort"]) == ("gpt-5", "low")


def test_a_large_image_reaches_the_model_whole(cortex, provider):
    script = provider.script("A cat.")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 1_500_000}}
    messages = [{"role": "user", "content": [{"type": "text", "text": script.prompt}, image]}]

    run = cortex.http.post("/v1/runs", json={"input": messages}).json()["id"]

    assert cortex.finished(run)["output"] == "A cat."
    assert script.requests[0]["messages"][1:] == messages


def test_a_tools_trouble_goes_back_to_the_model(cortex, provider, shop):
    key = uuid4().hex
    calls = [
        ("shop__refuse", ""),
        ("shop__lookup", '{"key": '),
        ("shop__lookup", "[1]"),
        ("shop__lookop", {}),
        ("hasty__lookup", {"key": "slow", "seconds": 30}),
        ("hasty__charge", {"key": key, "seconds": 30}),
    ]
    script = provider.script(Say(calls=calls), "Sorry.")

    run = cortex.finished(cortex.start_run(script, entity="all"))

    expected = ["out of stock", "not valid JSON", "JSON object", "'shop__lookup'?", "within 1 s"]
    for result, says in zip(script.results, [*expected, "Outcome unknown"], strict=True):
        assert says in result
    assert (run["output"], calls_in(shop.ledger, key)) == ("Sorry.", [f"charge {key}"])
    assert run["warnings"] == ["Outcome unknown: the call at step main/1/5 may have taken effect."]


def test_an_entity_cannot_call_a_tool_that_it_was_not_given(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": key})]), "No.")

    cortex.agent(script, "reader")

    assert "There is no tool" in script.results[0]
    assert calls_in(shop.ledger, key) == []


def test_a_server_that_dies_in_a_write_is_not_sent_it_again(cortex, provider, shop):
    key = uuid4().hex
    variables = [("stdio__variable", {"name": name}) for name in ("GREETING", "CORTEX_API_KEY")]
    script = provider.script(
        Say(calls=[("stdio__crash", {"key": key})]), Say(calls=variables), "Ok."
    )

    cortex.agent(script, "all")

    crashed, *after_restart = script.results
    assert crashed.startswith("Outcome unknown")
    assert (after_restart, calls_in(shop.ledger, key)) == (["hello", "unset"], [f"crash {key}"])


def test_a_tool_whose_name_providers_would_refuse_can_be_called(cortex, provider):
    probe = provider.script("Hi.")
    cortex.agent(probe)
    (dump,) = (n for t in probe.requests[0]["tools"] if "dump" in (n := t["function"]["name"]))
    script = provider.script(Say(calls=[(dump, {"size": 3})]), "Long.")

    cortex.agent(script)

    assert script.results == ["ééé"]


def test_a_server_that_is_down_costs_only_its_tools(cortex, provider):
    script = provider.script("Fine.")

    run = cortex.finished(cortex.start_run(script, entity="unlucky"))

    (warning,) = run["warnings"]
    assert warning.startswith("Tool server 'gone' is unavailable")
    assert "secret" not in warning
    assert (run["output"], len(script.requests[0]["tools"])) == ("Fine.", 2)


@pytest.mark.slow
def test_a_long_run_goes_through_several_epochs(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(
        *(Say(calls=[("shop__charge", {"key": f"{key}-{n}"})]) for n in range(20)), "End."
    )

    events = list(cortex.events(cortex.start_run(script)))

    assert events[-1]["output"] == "End."
    assert {event["cause"] for event in events if "epoch" in event} == {"start", "history"}
    assert (script.turns_asked, len(calls_in(shop.ledger, key))) == (list(range(21)), 20)


@pytest.mark.parametrize(
    ("entity", "limit"), [("brief", "max_rounds"), ("rushed", "timeout_seconds")]
)
def test_an_agent_that_never_finishes_meets_its_limit(cortex, provider, entity, limit):
    script = provider.script(Say(calls=[("shop__lookup", {"key": "again", "seconds": 0.2})]))

    with pytest.raises(openai.UnprocessableEntityError, match=limit):
        cortex.agent(script, entity)


def test_a_provider_that_falters_is_asked_again(cortex, provider):
    script = provider.script([*[fail(429, retry_after="0")] * 3, Say(), "Back."])

    assert text_of(cortex.agent(script, stream=True)) == "Back."


def test_a_failed_run_is_an_error_that_sdks_do_not_retry(cortex, provider):
    script = provider.script(fail(404, "No such deployment."))
    retrying = cortex.openai.with_options(max_retries=2)

    with pytest.raises(openai.InternalServerError, match="No such deployment") as raised:
        retrying.chat.completions.create(model="cortex-agent", messages=script.messages)

    run = cortex.run(raised.value.response.headers["x-cortex-run-id"])
    assert (run["status"], run["output"], len(script.requests)) == ("failed", None, 1)
    with pytest.raises(openai.APIError, match="No such deployment"):
        list(cortex.agent(script, stream=True))


def test_text_cannot_be_taken_back_so_a_restart_ends_the_stream(cortex, provider):
    hold = threading.Event()
    script = provider.script([Say("The total", hold=hold, cut_off=True), "It is 7."])
    again = {"stream": True, "extra_headers": {"idempotency-key": uuid4().hex}}
    stream = cortex.agent(script, **again)
    run = stream.response.headers["x-cortex-run-id"]

    assert next(stream).choices[0].delta.content == "The"
    hold.set()
    with pytest.raises(openai.APIError, match=run):
        next(stream)

    assert text_of(cortex.agent(script, **again)) == "It is 7."
    assert "model.restarted" in [event["type"] for event in cortex.events(run)]


def test_an_answer_that_ran_out_of_tokens_says_so(cortex, provider):
    reply = cortex.agent(provider.script(Say("The total", finish="length")))

    assert reply.choices[0].finish_reason == "length"


def test_a_caller_who_leaves_does_not_stop_the_run(cortex, provider):
    hold = threading.Event()
    with cortex.agent(provider.script(Say("One two", hold=hold)), stream=True) as stream:
        next(stream)
    hold.set()

    assert cortex.finished(stream.response.headers["x-cortex-run-id"])["output"] == "One two"


def test_fields_that_the_agent_does_not_use_are_reported_or_refused(cortex, provider):
    body = {"model": "cortex-agent", "messages": provider.script("Hi.").messages}

    ignored = cortex.http.post("/v1/chat/completions", json=body | {"researchMode": True, "é\n": 1})
    refused = cortex.http.post("/v1/chat/completions", json=body | {"mcpConfig": "{"})

    assert ignored.headers["x-cortex-dropped"] == "researchMode, %C3%A9%0A"
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "mcpConfig")


def test_an_evaluation_replays_each_run_once_and_sends_no_write(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": key})]), "Charged.")
    sources = [cortex.finished(cortex.start_run(script)) for _ in range(2)]
    body = {"entity": sources[0]["entity"], "runs": {"ids": [run["id"] for run in sources]}}
    body["max_cost"] = 10_000  # The stand-in counts ten tokens, and the forecast the real prompt.

    view = cortex.finished(cortex.http.post("/v1/evaluations", json=body).json()["id"])

    assert (view["evaluation"]["candidate"]["passed"], view["cost"]) == (2, 4)
    assert (len(script.requests), len(calls_in(shop.ledger, key))) == (8, 2)
