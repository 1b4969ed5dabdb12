"""Two Function instances on one scheduler and one store."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import psutil
import pytest

from tests.crash.scenarios import (
    a_response_is_rejoined_after_a_kill,
    approved_after_a_kill,
    survives_a_kill,
)
from tests.support.cortex import (
    FUNCTIONS_HOST,
    KEY,
    SHORT_LEASE,
    calls_in,
    function_app,
    serve,
)
from tests.support.processes import Process, eventually, free_port
from tests.support.provider import Say


@pytest.fixture
def start_instance(tmp_path, config, emulators):
    settings = emulators.settings() | SHORT_LEASE | {"CORTEX_ENCRYPTION_KEY": "k" * 32}
    settings["CORTEX_PUBLIC_URL"] = "http://localhost"  # Instances share an address, and cookies.
    with ExitStack() as stack:

        def start_scheduler():
            port = free_port()
            command = [sys.executable, FUNCTIONS_HOST, "scheduler", "--port", port]
            process = Process(command, tmp_path / f"{port}.log", forks=True)
            stack.enter_context(process).wait_for("scheduler on")
            return port

        shared = start_scheduler()

        def start(own_scheduler=False):
            flags = [] if own_scheduler else ["--scheduler", shared]
            instance = stack.enter_context(function_app(tmp_path, config, flags=flags, **settings))
            stack.callback(instance.process.kill)  # A stopped process ignores anything milder.
            return instance

        yield start


def test_one_instance_streams_the_work_of_the_other(start_instance, provider):
    hold = threading.Event()
    script = provider.script(Say("One two", hold=hold))
    worker = start_instance()
    run = worker.start_run(script)
    eventually(lambda: script.requests)  # Before there is another instance to take the step.

    reader = start_instance()
    del reader.http.headers["authorization"]  # It reads as a browser that signed in at the other.
    reader.http.cookies = worker.http.post("/api/login", json={"key": KEY}).cookies
    events = reader.events(run)

    assert next(e["text"] for e in events if e["type"] == "text.delta") == "One"
    hold.set()
    assert [(e["type"], e.get("text")) for e in events if e["type"] != "step.alive"] == [
        ("text.delta", " two"),
        ("model.finished", "One two"),
        ("run.completed", None),
    ]
    assert len(script.requests) == 1


def test_the_instance_with_the_request_takes_the_first_step_and_another_takes_over(
    start_instance, provider
):
    script = provider.script([Say("One two", hold=threading.Event()), "Again."])
    survivor, taker = start_instance(), start_instance()
    survivor.process.popen.send_signal(signal.SIGSTOP)  # So that it can have no part in the step.
    body = {"model": "cortex-agent", "messages": script.messages, "stream": True}

    with taker.http.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        assert any('"One"' in line for line in lines)
        survivor.process.popen.send_signal(signal.SIGCONT)
        run = response.headers["x-cortex-run-id"]
        events = survivor.events(run)
        assert next(e["text"] for e in events if e["type"] == "text.delta") == "One"
        assert [view["id"] for view in survivor.http.get("/v1/runs").json()["data"]] == [run]
        taker.process.kill()

    rest = list(events)  # With no sweep: the orchestration was behind the step.
    assert (rest[-1]["output"], script.turns_asked) == ("Again.", [0, 0])


def test_a_cancellation_on_one_instance_stops_the_call_on_the_other(start_instance, provider):
    script = provider.script(Say("One two", hold=threading.Event()))
    run = start_instance().start_run(script)
    eventually(lambda: script.requests)

    start_instance().http.post(f"/v1/runs/{run}/cancel")

    assert eventually(lambda: script.abandoned) == 1


def test_the_survivor_finishes_a_killed_instances_runs(start_instance, provider, shop):
    key, never = uuid4().hex, threading.Event()
    scripts = [
        provider.script([Say("One two", hold=never), "Done."]),
        provider.script(Say(calls=[("shop__charge", {"key": key, "seconds": 600})]), "Done."),
    ]
    victim = start_instance()
    runs = [victim.start_run(script) for script in scripts]
    eventually(lambda: scripts[0].requests and calls_in(shop.ledger, key))
    survivor = start_instance()

    victim.process.kill()

    assert [survivor.finished(run)["output"] for run in runs] == ["Done.", "Done."]
    assert (calls_in(shop.ledger, key), scripts[1].turns_asked) == ([f"charge {key}"], [0, 1])


def test_a_frozen_instance_changes_nothing_when_it_wakes(start_instance, provider, shop, tmp_path):
    key, thaw, gate = uuid4().hex, threading.Event(), tmp_path / "gate"
    stale = Say("Stale answer", [("shop__charge", {"key": f"{key}-stale"})], hold=thaw)
    scripts = [
        provider.script([stale, "Fresh."]),
        provider.script(Say(calls=[("shop__charge", {"key": key, "until": str(gate)})]), "Fresh."),
    ]
    sleeper = start_instance()
    runs = [sleeper.start_run(script) for script in scripts]
    eventually(lambda: scripts[0].requests and calls_in(shop.ledger, key))
    other = start_instance()

    sleeper.process.popen.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(sleeper.process.popen.pid).status() == psutil.STATUS_STOPPED)
    thaw.set()
    gate.touch()
    assert [other.finished(run, 60)["output"] for run in runs] == ["Fresh.", "Fresh."]
    stories = [list(other.events(run)) for run in runs]
    sleeper.process.popen.send_signal(signal.SIGCONT)
    other.process.kill()
    # The scheduler has dropped its connection, so the start may be left to the sweep.
    assert sleeper.recovered(sleeper.start_run(provider.script("Awake.")))["output"] == "Awake."

    assert [list(sleeper.events(run)) for run in runs] == stories
    assert calls_in(shop.ledger, key) == [f"charge {key}"]
    assert [script.turns_asked for script in scripts] == [[0, 0], [0, 1]]


def test_the_sweep_restarts_a_run_that_the_scheduler_lost(start_instance, provider):
    script = provider.script([Say("One two", hold=threading.Event()), "Found again."])
    lost = start_instance(own_scheduler=True)
    run = lost.start_run(script)
    eventually(lambda: script.requests)
    lost.process.kill()
    other = start_instance()

    other.recovered(run)

    events = list(other.events(run))
    assert events[-1]["output"] == "Found again."
    assert [event["cause"] for event in events if "epoch" in event] == ["start", "stall"]


def test_budgets_and_rates_hold_across_instances(start_instance, provider):
    first, second = start_instance(), start_instance()
    hello = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    budgeted, paced = (
        {"cortex-api-key": first.http.post("/v1/keys", json=limit).json()["key"]}
        for limit in ({"budget": {"daily": 3}}, {"requests_per_minute": 40})
    )

    def allowed(instance, key):
        return instance.http.post("/v1/chat/completions", json=hello, headers=key).is_success

    assert [allowed(first, budgeted) for _ in range(4)] == [True, True, True, False]
    first.http.get("/v1/usage")  # Which stores what is pending.
    assert not allowed(second, budgeted)

    # A call outlasts the second in which instances tell each other what they hold. With quicker
    # ones the margin is wider, by what the other instance has just finished.
    shared, slow = first.key(budget={"daily": 10}), provider.script(Say("Hi.", wait=1.5))
    hello["messages"] = slow.messages
    with ThreadPoolExecutor(40) as pool:
        assert 10 <= sum(pool.map(allowed, [first, second] * 20, [shared] * 40)) <= 12
    hello["messages"] = provider.script("Hi.").messages

    eventually(lambda: time.time() % 60 < 35, 60)  # So that all fall in one minute.
    assert sum(allowed(instance, paced) for _ in range(40) for instance in (first, second)) == 40


def test_a_long_job_goes_on_from_where_its_instance_was_killed(start_instance, provider):
    survives_a_kill(provider, start_instance(), start_instance, chunks=100)


def test_a_background_response_outlives_the_instance(start_instance, provider, shop):
    a_response_is_rejoined_after_a_kill(provider, shop, start_instance)


def test_an_approval_outlives_the_instance(start_instance, provider, shop):
    approved_after_a_kill(provider, shop, start_instance)


def test_a_second_server_on_cosmos_leaves_the_firsts_work_alone(
    tmp_path, config, emulators, provider
):
    hold, settings = threading.Event(), emulators.settings() | {"CORTEX_ENCRYPTION_KEY": "k" * 32}
    script = provider.script(Say("One two", hold=hold))
    (other := tmp_path / "other").mkdir()
    with serve(tmp_path, config, **settings) as first:
        run = first.start_run(script)
        eventually(lambda: script.requests)
        with serve(other, config, **settings):
            hold.set()
            ended = first.finished(run)

    assert (ended["output"], len(script.requests), script.abandoned) == ("One two", 1, 0)
