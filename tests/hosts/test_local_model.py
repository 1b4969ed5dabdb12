"""The real `cortex-local`, which is downloaded on first use. It is too small to test for sense."""

import json
import subprocess
from itertools import takewhile

import openai
import psutil
import pytest

from tests.manual.pages import blocks
from tests.support.cortex import serve
from tests.support.processes import eventually

pytestmark = pytest.mark.slow

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/name"}, "days": {"enum": [1, 2]}},
    "required": ["city", "days"],
    "additionalProperties": False,
    "$defs": {"name": {"type": "string", "maxLength": 20}},
}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}


@pytest.fixture(scope="module")
def cortex(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("local"), key=None, forks=False) as cortex:
        yield cortex


def ask(cortex, **options):
    options = {
        "model": "cortex-local",
        "messages": FRANCE,
        "temperature": 0,
        "max_tokens": 40,
    } | options
    return cortex.openai.chat.completions.create(**options)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("model", ["cortex-local", "cortex-agent"])
def test_with_no_key_and_no_config_an_answer_streams(cortex, model):
    chunks = list(ask(cortex, model=model, stream=True, stream_options={"include_usage": True}))

    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks[:-1]]
    assert "Paris" in "".join(pieces)
    assert len(pieces) > 2
    assert chunks[-1].usage.completion_tokens > 2
    assert "very small model" in " ".join(cortex.process.output.split())


def test_the_graphql_request_that_the_manual_shows_is_answered(cortex):
    command = blocks("connect/graphql")[1].code.strip().replace("4000", str(cortex.port))

    answer = subprocess.check_output(f"{command} -sf", shell=True, text=True)

    assert "ferry" in json.loads(answer)["data"]["summary"]["result"].lower()


def test_json_follows_its_schema(cortex):
    reply = ask(
        cortex,
        response_format={"type": "json_schema", "json_schema": {"name": "c", "schema": CITY}},
    )

    assert json.loads(reply.choices[0].message.content).keys() == {"city", "days"}


def test_a_tool_call_is_well_formed_and_its_result_is_read(cortex):
    (choice,) = ask(cortex, tools=[WEATHER], tool_choice="required").choices
    (call,) = choice.message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny."}

    after = ask(cortex, tools=[WEATHER], messages=[*FRANCE, choice.message, result], max_tokens=5)

    assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert json.loads(call.function.arguments).keys() == {"city", "days"}
    assert after.choices[0].message.content


def test_only_a_tool_that_the_message_mentions_is_called_unasked(cortex):
    weather = {"name": "getWeather", "description": "Look a city's sky up.", "parameters": CITY}
    tools = [{"type": "function", "function": weather}]

    def calls(text):
        reply = ask(cortex, tools=tools, messages=[{"role": "user", "content": text}])
        return bool(reply.choices[0].message.tool_calls)

    assert calls("What is the weather in Oslo?")
    assert not calls("Write a line on Paris.")


def test_a_plain_question_with_no_system_prompt_is_answered(cortex):
    question = [{"role": "user", "content": "What is the capital of Italy?"}]

    assert "Rome" in ask(cortex, messages=question).choices[0].message.content


def test_what_it_cannot_do_is_refused_or_reported(cortex):
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    for content, says in [(image, "only text"), ("word " * 9000, "8192")]:
        with pytest.raises(openai.BadRequestError, match=says):
            ask(cortex, messages=[{"role": "user", "content": content}])

    body = {"messages": FRANCE, "max_tokens": 1, "logprobs": True}
    response = cortex.http.post("/v1/chat/completions", json=body)
    assert response.headers["x-cortex-dropped"] == "logprobs"
    assert response.json()["choices"][0]["finish_reason"] == "length"


def test_its_process_is_replaced_if_it_dies_and_never_outlives_the_server(cortex):
    server = psutil.Process(cortex.process.popen.pid)
    server.children()[0].kill()
    eventually(lambda: "The local model failed" in cortex.process.output)

    assert ask(cortex, max_tokens=2).usage.completion_tokens == 2

    (child,) = server.children()
    cortex.process.kill()
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_model_that_cannot_be_loaded_says_why(tmp_path):
    with (
        serve(tmp_path, CORTEX_LOCAL_MODEL="./weights") as cortex,
        pytest.raises(openai.InternalServerError, match=r"there is no folder \./weights"),
    ):
        ask(cortex)


def test_constrained_decoding_gives_a_valid_plan(tmp_path):
    types = [{"name": "research"}, {"name": "write", "depends_on": "research"}]
    with serve(tmp_path, {"agent": {"name": "Small"}, "task_types": types}) as cortex:
        run = cortex.http.post("/v1/runs", json={"input": "Write two lines on owls."}).json()["id"]
        ends = ("plan.made", "run.failed")

        events = list(takewhile(lambda event: event["type"] not in ends, cortex.events(run)))
        tasks = cortex.http.post(f"/v1/runs/{run}/cancel").json()["session"]["tasks"]

    assert [event["lane"] for event in events if event["type"] == "lane.started"] == ["plan-1"]
    assert "research" in {task["name"] for task in tasks}
