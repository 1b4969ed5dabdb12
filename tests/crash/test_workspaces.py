"""A workspace's whole life on real bubblewrap, with its host killed in each phase."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.support.cortex import SHORT_LEASE, function_app, model, serve
from tests.support.provider import Say
from tests.support.workspaces import AWKWARD, LISTING, Workspace, sandboxes

PROGRAM = "echo 'print(6 * 7)' > p.py; python3 p.py; head -c 60M /dev/urandom > noise"


@pytest.mark.parametrize("host", [serve, function_app])
@pytest.mark.slow
def test_the_files_outlast_a_kill_in_each_phase(host, request, tmp_path, provider):
    stores = request.getfixturevalue("emulators").settings() if host is function_app else {}
    settings = stores | SHORT_LEASE | {"CORTEX_ENCRYPTION_KEY": "k" * 32}
    config = {
        "models": {"m": model(provider)},
        "entityConfig": {"coder": {"workspace": True}},
        "workspaces": {"idle_timeout_ms": 1500, "idle_checkpoint_ms": 500},
    }
    with ExitStack() as stack:
        place, pool = (
            stack.enter_context(sandboxes(tmp_path)),
            stack.enter_context(ThreadPoolExecutor()),
        )
        workspace = Workspace(stack.enter_context(host(tmp_path, config, **settings)))

        def has(pattern, is_so=bool):
            with suppress(OSError):
                return any(map(is_so, place.home.glob(pattern)))

        def sweep_until(condition):
            """It looks often and sweeps in the background, since some phases are brief."""
            deadline, swept = time.monotonic() + 60, time.monotonic()
            while not condition():
                assert time.monotonic() < deadline
                time.sleep(0.002)
                if stores and time.monotonic() > swept + 0.5:
                    swept = time.monotonic()
                    pool.submit(workspace.cortex.sweep)

        def kill_when(condition):
            sweep_until(condition)
            workspace.cortex.process.kill()
            workspace.cortex = stack.enter_context(host(tmp_path, config, **settings))

        calls = [
            Say(calls=[("WorkspaceSSH", {"command": c})])
            for c in (PROGRAM, "echo sent >> sent; sleep 60")
        ]
        script = provider.script(*calls, Say("Done."))
        run = workspace.cortex.start_run(script, entity="coder", user=workspace.user)
        kill_when(place.names)  # Provisioning.
        kill_when(lambda: has("*/inner/workspace/sent"))  # A command.
        assert workspace.cortex.recovered(run)["output"] == "Done."
        assert len(script.requests) == 3
        assert json.loads(script.results[0])["stdout"] == "42\n"
        assert script.results[1].startswith("Outcome unknown")

        before = workspace.out(AWKWARD + LISTING)
        kill_when(
            lambda: has("*/inner/workspace/locked", lambda p: p.stat().st_mode & 0o400)
        )  # Checkpoint.
        sweep_until(lambda: not has("*/inner/workspace/locked"))
        kill_when(lambda: True)  # Reaping.
        sweep_until(lambda: not place.names())
        workspace.cortex.sweep_until(lambda: workspace.view["status"] == "asleep")

        pool.submit(workspace.attempt, "true")
        kill_when(lambda: has("*/inner/workspace/.cortex-archive-*"))  # Restoring.
        assert workspace.out(LISTING) == before
        assert workspace.out("cat sent") == "sent\n"
        sweep_until(lambda: not place.names())  # No kill has left a sandbox behind.
