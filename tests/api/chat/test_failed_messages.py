"""What the model is given after a message has failed, or was stopped."""

import threading

import pytest

from tests.api.chat.conftest import AGENT, MODEL_ALONE, PLANNED
from tests.support.brain import text_of
from tests.support.processes import eventually
from tests.support.provider import Say, fail


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE])
@pytest.mark.parametrize("status", [400, 401])
def test_a_failed_message_is_given_with_the_next(chat, provider, target, status):
    script = provider.script([fail(status), "Here it is."])

    assert chat.send(script.prompt, **target)["status"] == "failed"
    assert chat.send("Go on.", **target)["output"] == "Here it is."
    assert [m["content"] for m in script.requests[-1]["messages"]][-2:] == [script.prompt, "Go on."]


def test_a_planned_agent_is_given_a_failed_message_with_the_next(chat, brain):
    usual = dict(brain.answers)
    brain.answers |= {"plan": fail(401), "a": fail(401)}
    assert chat.send("Write of owls.", **PLANNED)["status"] == "failed"
    brain.answers = usual

    assert chat.send("Go on.", **PLANNED)["status"] == "completed"
    assert brain.asked["plan"][-1]["messages"][1]["content"] == "Write of owls."


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE, PLANNED])
def test_a_stopped_message_is_given_with_the_next(chat, provider, brain, target):
    hold = threading.Event()
    answers = [Say("Well, ", hold=hold), "Done."]
    script = brain if target == PLANNED else provider.script(answers)
    brain.answers |= {"intent": {"intent_mode": "chat"}, "chat": answers}
    asked = "Hi!" if target == PLANNED else script.prompt
    script.requests.clear()
    run = chat.post(input=asked, **target).json()["id"]
    eventually(lambda: script.requests)
    chat.call("POST", f"/v1/runs/{run}/cancel").raise_for_status()
    hold.set()

    assert chat.send("Go on.", **target)["status"] == "completed"
    assert {"role": "user", "content": asked} in script.requests[-1]["messages"]


def test_a_message_that_the_provider_will_not_take_is_left_out_from_then_on(chat, provider):
    refused = provider.script(fail(400))
    chat.send(refused.prompt)

    second, third = chat.send("Hi."), chat.send("Hi again.")

    assert (second["output"], third["output"], third["warnings"]) == ("Hello.", "Hello.", [])
    assert "asked again without the earlier messages" in second["warnings"][0]
    assert len(refused.requests) == 2


def test_a_planned_agent_also_goes_on_without_such_a_message(chat, brain):
    brain.answers |= {"chat": [fail(400), fail(400), "Hello."]}
    assert chat.send("Hi!", **PLANNED)["status"] == "failed"

    assert chat.send("Thanks!", **PLANNED)["output"] == "Hello."
    given = [{"role": "user", "content": "Hi!"} in body["messages"] for body in brain.asked["chat"]]
    assert given == [True, True, False]
    assert "Thanks!" in text_of(brain.asked["chat"][-1])
