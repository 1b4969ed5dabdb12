"""The agent of `cortex init` under the Function app."""

import json
import sys
import time

from cortex import Client
from tests.support.cortex import FUNCTIONS_HOST, KEY, SHORT_LEASE, function_app, model
from tests.support.processes import Process, free_port
from tests.support.provider import Say
from tests.support.python_app import APP, DONE, REFUND


def test_a_kill_between_the_approval_and_the_call(tmp_path, provider, emulators):
    (tmp_path / "app.py").write_text(APP)
    config = {"apps": ["app.py"], "models": {"m": model(provider)}}
    settings = emulators.settings() | SHORT_LEASE | {"CORTEX_ENCRYPTION_KEY": "k" * 32}
    script = provider.script(Say(calls=[REFUND]), DONE)
    port = free_port()
    command = [sys.executable, FUNCTIONS_HOST, "scheduler", "--port", port]

    with Process(command, tmp_path / "scheduler.log", forks=True) as scheduler:
        scheduler.wait_for("scheduler on")
        with function_app(tmp_path, config, flags=["--scheduler", port], **settings) as victim:
            run = Client(victim.url, KEY).agent("support").run_sync(script.prompt, user="ann")
            scheduler.kill()  # So the approval is stored, and nothing acts on it.
            run.approve(wait=False)
            victim.process.kill()
    killed_at = time.time()
    with function_app(tmp_path, config, **settings) as successor:
        ended = successor.recovered(run.id)
        events = list(successor.events(run.id))

    assert ended["output_parsed"] == json.loads(DONE)
    assert [e["result"] for e in events if e["type"] == "tool.finished"] == ["refunded"]
    assert [e["at"] > killed_at for e in events if e["type"] == "tool.started"] == [True]
