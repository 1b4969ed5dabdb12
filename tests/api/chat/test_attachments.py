"""All of an attachment is within the model's reach, or else the person is told too."""

import pytest

from tests.api.chat.conftest import AGENT, MODEL_ALONE, PLANNED
from tests.support.brain import text_of
from tests.support.documents import pdf
from tests.support.provider import Say

LONG = "Nothing of note here.\n" * 40_000 + "The password is swordfish."


def search_in(file):
    arguments = {"resultRef": file, "mode": "search", "query": "password"}
    return Say(calls=[("InspectToolResult", arguments)])


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE])
def test_the_end_of_a_long_file_can_be_read(chat, provider, target):
    file = chat.upload("long.txt", LONG)
    script = provider.script(search_in(file), "Found.")

    run = chat.send(script.prompt, files=[file], **target)

    assert (run["output"], run["warnings"]) == ("Found.", [])
    assert "swordfish" not in text_of(script.requests[0])
    assert "swordfish" in script.results[0]


def test_a_planned_agents_task_can_read_the_end_of_a_long_file(chat, brain):
    file = chat.upload("long.txt", LONG)
    brain.answers["a"] = [search_in(file), "Found."]

    run = chat.send("Find the password.", files=[file], **PLANNED)

    assert (run["status"], run["warnings"]) == ("completed", [])
    assert "swordfish" in brain.said_to("a")
    assert max(len(text_of(body)) for asked in brain.asked.values() for body in asked) < 20_000


@pytest.mark.parametrize("target", [AGENT, MODEL_ALONE, PLANNED])
def test_both_are_told_of_a_file_that_cannot_be_read(chat, provider, brain, target):
    script = provider.script("Sorry.")
    file = chat.upload("tune.mp3", b"ID3\0\0\0")

    run = chat.send(f"Write about {script.prompt}", files=[file], **target)

    (warning,) = run["warnings"]
    assert warning.startswith("The model could not be given tune.mp3. It is binary")
    assert "It cannot be shown" in text_of((script.requests or brain.asked["plan"])[0])


def test_both_are_told_of_the_scanned_pages_of_a_document(chat, provider):
    script = provider.script("Partly.")

    run = chat.send(script.prompt, files=[chat.upload("a.pdf", pdf("One", "", "Three", ""))])

    cause = "These pages have no text, and may be scans: 2, 4."
    assert run["warnings"] == [f"The model was given only part of a.pdf. {cause}"]
    assert cause in text_of(script.requests[0])
    assert "Three" in text_of(script.requests[0])
