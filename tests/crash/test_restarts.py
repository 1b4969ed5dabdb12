"""`cortex serve`, killed or stopped in the middle of a run."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from uuid import uuid4

import httpx
import openai
import pytest

from tests.crash.scenarios import (
    a_response_is_rejoined_after_a_kill,
    approved_after_a_kill,
    survives_a_kill,
)
from tests.support.cortex import SHORT_LEASE, calls_in, serve
from tests.support.processes import ROOT, eventually
from tests.support.provider import Say

KILLS = 20
ROUNDS = 10
EVENTS_BEFORE_THE_LAST_ROUND = 2 + 5 * (ROUNDS - 1)


@pytest.mark.slow
def test_twenty_kills_lose_nothing_and_repeat_nothing(tmp_path, config, provider, shop):
    chance, interrupted = random.Random(20), Counter()
    with ExitStack() as servers:
        cortex = servers.enter_context(serve(tmp_path, config))
        for kills in range(3 * KILLS):
            # Where a kill lands is partly chance, so go on until each kind of step has had one.
            if kills >= KILLS and len(interrupted) == 2:
                break
            key = uuid4().hex
            charges = [{"key": f"{key}-{n}", "seconds": 0.02} for n in range(ROUNDS - 1)]
            turns = [Say("One more.", [("shop__charge", c)], pause=0.004) for c in charges]
            script = provider.script(*turns, Say("All done."))
            run, seen = cortex.start_run(script), []

            kill_after = chance.randrange(1, EVENTS_BEFORE_THE_LAST_ROUND)
            with suppress(httpx.TransportError):
                for event in cortex.events(run):
                    seen.append(event)
                    if event["id"] == kill_after:
                        time.sleep(chance.uniform(0, 0.02))
                        cortex.process.kill()
            cortex = servers.enter_context(serve(tmp_path, config))
            seen += cortex.events(run, after=seen[-1]["id"])

            assert seen[-1]["output"] == "All done."
            assert [event["id"] for event in seen] == list(range(1, len(seen) + 1))
            assert seen == list(cortex.events(run))
            check_model_calls(script, seen)
            check_charges(calls_in(shop.ledger, key), seen)
            interrupted.update(e["type"] for e in seen if e["type"].endswith(".restarted"))

    assert set(interrupted) == {"model.restarted", "tool.restarted"}, "the kills missed the work"


def check_model_calls(script, events):
    """A round is asked again only if its first attempt left no recorded answer."""
    for turn in range(ROUNDS):
        steps = [e["type"] for e in events if e.get("step") == f"main/{turn + 1}"]
        assert (steps.count("model.finished"), steps[-1]) == (1, "model.finished")
        assert 1 <= script.turns_asked.count(turn) <= 1 + steps.count("model.restarted")


def check_charges(received, events):
    outcomes = [event["outcome"] for event in events if event["type"] == "tool.finished"]
    assert len(outcomes) == ROUNDS - 1
    for number, outcome in enumerate(outcomes):
        times = sum(line.endswith(f"-{number}") for line in received)
        assert (outcome, times) in {("ok", 1), ("unknown", 0), ("unknown", 1)}


def test_after_a_crash_only_a_write_is_not_sent_again(tmp_path, config, provider, shop):
    key, gate = uuid4().hex, tmp_path / "gate"
    calls = [
        (f"shop__{t}", {"key": key, "until": str(gate)}) for t in ("lookup", "label", "charge")
    ]
    script = provider.script(Say(calls=calls), "Please check the charge.")
    with serve(tmp_path, config) as cortex:
        run = cortex.start_run(script)
        eventually(lambda: len(calls_in(shop.ledger, key)) == 3)
        cortex.process.kill()
    gate.touch()

    with serve(tmp_path, config) as cortex:
        view = cortex.finished(run, seconds=15)  # Well inside the old lease.

    sent = Counter(line.split()[0] for line in calls_in(shop.ledger, key))
    assert sent == {"lookup": 2, "label": 2, "charge": 1}
    assert script.requests[-1]["messages"][-1]["content"].startswith("Outcome unknown")
    assert view["warnings"][0].startswith("Outcome unknown")
    assert script.turns_asked == [0, 1]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_shutting_down_fails_no_run(tmp_path, config, provider, shop, stop):
    key = uuid4().hex
    talking = provider.script([Say("One two", hold=threading.Event()), "Again."])
    charging = provider.script(Say(calls=[("shop__charge", {"key": key, "seconds": 1})]), "Paid.")
    with serve(tmp_path, config, forks=False) as cortex:
        stream = cortex.agent(talking, stream=True)
        next(stream)
        runs = [stream.response.headers["x-cortex-run-id"], cortex.start_run(charging)]
        eventually(lambda: calls_in(shop.ledger, key))

        cortex.process.popen.send_signal(stop)

        with pytest.raises(openai.APIError, match=f"stopping.*{runs[0]}"):
            next(stream)
        assert cortex.process.popen.wait(20) == 0
        assert "Traceback" not in cortex.process.output

    with serve(tmp_path, config) as cortex:
        views = [cortex.finished(run) for run in runs]
    assert [(view["output"], view["warnings"]) for view in views] == [("Again.", []), ("Paid.", [])]


def test_a_step_longer_than_its_lease_keeps_it(tmp_path, config, provider, shop):
    key = uuid4().hex
    script = provider.script(Say(calls=[("shop__charge", {"key": key, "seconds": 5})]), "Paid.")

    with serve(tmp_path, config, **SHORT_LEASE) as cortex:
        types = [event["type"] for event in cortex.events(cortex.start_run(script))]

    assert "step.alive" in types
    assert not {"run.resumed", "tool.restarted"} & set(types)
    assert script.requests[-1]["messages"][-1]["content"] == f"charge {key} done"


def test_a_run_whose_entity_is_gone_fails_and_says_why(tmp_path, config, provider):
    script = provider.script(Say("One two", hold=threading.Event()))
    with serve(tmp_path, config | {"entityConfig": {"temp": {}}}) as cortex:
        run = cortex.start_run(script, entity="temp")

    with serve(tmp_path, config) as cortex:
        assert cortex.finished(run)["error"]["code"] == "entity_not_found"


def test_a_long_job_goes_on_from_where_it_was_killed(tmp_path, config, provider):
    with ExitStack() as servers:

        def start():
            return servers.enter_context(serve(tmp_path, config))

        survives_a_kill(provider, start(), start)


def test_a_pathways_code_is_not_run_twice(tmp_path, config, provider):
    config["pathwaysPath"] = str(ROOT / "examples" / "pathways")
    script = provider.script([Say("One two", hold=threading.Event()), "Again"])
    with serve(tmp_path, config) as cortex:
        request = cortex.rest("in_tone", text=script.prompt, **{"async": True}).text
        eventually(lambda: script.requests)
        cortex.process.kill()

    with serve(tmp_path, config) as cortex:
        assert cortex.finished(request)["error"]["code"] == "outcome_unknown"
    assert len(script.requests) == 1


def test_a_background_response_outlives_the_server(tmp_path, config, provider, shop):
    with ExitStack() as servers:
        a_response_is_rejoined_after_a_kill(
            provider, shop, lambda: servers.enter_context(serve(tmp_path, config))
        )


def test_an_approval_outlives_the_server(tmp_path, config, provider, shop):
    with ExitStack() as servers:
        approved_after_a_kill(
            provider,
            shop,
            lambda: servers.enter_context(serve(tmp_path, config, **SHORT_LEASE)),
        )
