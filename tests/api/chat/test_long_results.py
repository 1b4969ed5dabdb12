"""A tool's result that is too long for its event."""

from tests.support.memory import Memory
from tests.support.provider import Say


def test_a_long_result_is_read_whole_by_those_who_see_its_run(cortex, chat, provider):
    words = f"{'and on ' * 8000}to the end"
    script = provider.script(Say(calls=[("bank__pay", {"note": words})]), "Paid.")
    run = chat.send(script.prompt)["id"]
    (event,) = (event for event in cortex.events(run) if event["type"] == "tool.finished")

    whole = chat.call("GET", event["result_url"])

    assert (len(whole.text), words in whole.text) == (event["length"], True)
    assert whole.headers["content-disposition"].startswith("attachment")
    for stranger in (cortex.key(role="user", user="other"), cortex.key(tenant="other")):
        assert cortex.http.get(event["result_url"], headers=stranger).status_code == 404
    assert chat.call("GET", f"/v1/runs/{run}/result?step=main/1").status_code == 404


def test_an_erased_memory_leaves_the_end_of_a_long_result(cortex, chat, provider):
    fact, memory = "Quillon is the name of my old boat.", Memory(cortex, "banker", chat.headers)
    (told,) = memory.tell(fact)
    call = ("bank__pay", {"note": f"{'and on ' * 8000}{fact}"})
    run = chat.send(provider.script(Say(calls=[call]), "Paid.").prompt, entity="banker")["id"]

    memory.erase(id=told)

    whole = chat.call("GET", f"/v1/runs/{run}/result?step=main/1/0").text
    assert whole.endswith('and on [erased]"}')
