"""`cortex eval` on the shop's agent: record, evaluate a worse prompt, and save a test."""

import json
import re
import shlex
import sys
import threading

import pytest

from tests.api.loop.conftest import ended
from tests.support.cortex import COMMAND, KEY, SHORT_LEASE, cortex_command, model, serve
from tests.support.processes import ROOT, Process, clean_environment, eventually
from tests.support.provider import Say, Script

# The refund tool's own ledger is a file, since its calls may come from several processes.
NOTE_REFUND = """    with open(__file__ + ".ledger", "a") as ledger:
        print(order_id, cents, file=ledger)
    found = order(ctx, order_id)
"""
TRY_SAVED = """import pytest
from test_refund import support, test_{run} as test
test()
support.definition.functions.pop("refund")
with pytest.raises(AssertionError):
    test()
"""
OWN_CHECK = "def looks_first(result): return result.calls[0].tool == 'order'"
WORSE = "Keep the customer happy, whatever it takes."


class HelpDesk(Script):
    """It refunds what is broken. With the worse prompt, it also refunds what is only late."""

    hold = None

    def answer(self, body, turn):
        self.requests.append(body)
        system, asked = (message["content"] for message in body["messages"][:2])
        if "criterion" in system:
            return Say('{"reason": "It does.", "passed": true}')
        request = asked.splitlines()[-1]
        cents = int("broken" in request or ("late" in request and WORSE in system))
        if turn == 0:
            return Say(calls=[("order", {"order_id": 1001})])
        if turn == 1 and cents:
            return Say(calls=[("refund", {"order_id": 1001, "cents": cents})])
        return Say(json.dumps({"refunded_cents": cents, "reply": "Sorry."}), hold=self.hold)


@pytest.fixture(scope="module")
def desk(provider):
    return provider.add(HelpDesk(()))


@pytest.fixture(scope="module")
def cortex(tmp_path_factory, provider, desk):
    folder = tmp_path_factory.mktemp("shop")
    source = (ROOT / "examples/shop/app.py").read_text()
    (folder / "app.py").write_text(
        source.replace("    found = order(ctx, order_id)\n", NOTE_REFUND)
    )
    (folder / "worse.txt").write_text(WORSE)
    config = {
        "defaultModelName": "m",
        "models": {"m": model(provider, params={"model": desk.prompt})},
        "prices": {"m": {"input": 1, "output": 1}},
        "memory": {"model": "none"},
    }
    with serve(folder, config, flags=["app.py"]) as cortex:
        cortex.runs = {}
        for number in range(50):
            trouble = {0: "late", 1: "broken"}.get(number % 5, "fine")
            body = {"entity": "support", "user": "ann", "input": f"Tea {number} was {trouble}."}
            cortex.runs[cortex.http.post("/v1/runs", json=body).json()["id"]] = trouble
        assert {ended(cortex, run)["status"] for run in cortex.runs} == {"completed"}
        assert len(ledger(cortex)) == 10
        yield cortex
        assert "Traceback" not in cortex.process.output, cortex.process.output


def ledger(cortex):
    return (cortex.folder / "app.py.ledger").read_text().splitlines()


def settings(cortex):
    return SHORT_LEASE | {
        "CORTEX_DATA_DIR": str(cortex.folder / "data"),
        "CORTEX_CONFIG_FILE": str(cortex.folder / "config.json"),
        "CORTEX_API_KEY": KEY,
    }


def command(cortex, line):
    return cortex_command(cortex.folder, *shlex.split(line), **settings(cortex))


def runs_where(cortex, trouble):
    return [run for run, found in cortex.runs.items() if found == trouble]


def test_fifty_runs_against_a_worse_prompt_show_the_regressions_and_refund_nothing(cortex):
    done = command(cortex, f"eval support --url {cortex.url} --instructions worse.txt")

    assert done.returncode == 1, done.stderr
    assert re.match(r"50 cases. It should cost about \$0.00\d+. The limit", done.stderr)
    assert re.search(r"Passed +50 of 50 +40 of 50", done.stdout)
    assert "100% (93% to 100%)    80% (67% to 89%)" in done.stdout
    assert "--live-reads" not in done.stdout
    assert "10 got worse and 0 got better. The difference is unlikely" in done.stdout
    worse = re.findall(r"^(run_\w+) failed same_writes", done.stdout, re.MULTILINE)
    assert sorted(worse) == sorted(runs_where(cortex, "late"))
    assert len(ledger(cortex)) == 10
    assert len(cortex.http.get("/v1/runs?limit=100").json()["data"]) == 50


def test_an_evaluation_in_process_goes_on_after_a_kill(cortex, desk):
    desk.hold = threading.Event()
    asked = len(desk.requests)
    words = [*COMMAND, "eval", "support", "--app", "app.py", "--last", "3", "--max-cost", "2"]
    env = clean_environment(**settings(cortex))
    with Process(
        words, cortex.folder / "eval.log", cwd=cortex.folder, env=env, forks=True
    ) as first:
        eventually(lambda: len(desk.requests) == asked + 6)
        run = re.search(r"--resume (\w+)", first.output)[1]
        first.kill()
    desk.hold.set()

    done = command(cortex, f"eval --app app.py --resume {run} --json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["evaluation"]["candidate"]["passed"] == 3
    first_rounds = [body for body in desk.requests[asked:] if len(body["messages"]) == 2]
    assert len(first_rounds) == 3


def test_a_badly_rated_run_is_judged_and_saved_to_a_set_and_as_a_test(cortex):
    run = runs_where(cortex, "broken")[0]
    cortex.http.post(f"/v1/runs/{run}/feedback", json={"score": 0}).raise_for_status()
    (cortex.folder / "new.txt").write_text("Refund only what is broken.")
    (cortex.folder / "checks.py").write_text(OWN_CHECK)
    for line in (
        'eval support --app app.py --instructions new.txt --rated-badly --judge "It helps."',
        f"runs save {run} --set refunds --app app.py --test test_refund.py",
        "eval support --app app.py --set refunds --check checks.py:looks_first",
    ):
        done = command(cortex, line)
        assert done.returncode == 0, (line, done.stdout, done.stderr)

    (cortex.folder / "try_saved.py").write_text(TRY_SAVED.format(run=run))
    words, env = [sys.executable, "-m", "try_saved"], clean_environment()
    with Process(
        words, cortex.folder / "saved.log", cwd=cortex.folder, env=env, forks=True
    ) as test:
        assert test.popen.wait(60) == 0, test.output
    assert len(ledger(cortex)) == 10


def test_a_failed_check_and_a_mistake_have_different_exit_codes(cortex):
    (cortex.folder / "one.jsonl").write_text('{"input": "Hello."}\n')
    (cortex.folder / "own.py").write_text("def no(result): return False\ndef vague(result): pass")
    lines = {
        "--cases one.jsonl --check own.py:no": 1,
        "--cases one.jsonl --check own.py:vague": 2,
        "--cases missing.yaml": 2,
        "--set nothing": 2,
    }
    codes = {line: command(cortex, f"eval support --url {cortex.url} {line}") for line in lines}
    assert {line: done.returncode for line, done in codes.items()} == lines
    assert "Traceback" not in "".join(done.stderr for done in codes.values())
    unrecorded = "In 1 of 1 cases a read had no recording"
    assert unrecorded in codes["--cases one.jsonl --check own.py:no"].stdout
    vague, failed = cortex.http.get("/v1/evaluations").json()["data"][:2]
    assert (vague["evaluation"]["candidate"], failed["evaluation"]["candidate"]["passed"]) == (
        None,
        0,
    )
