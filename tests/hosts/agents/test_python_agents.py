"""Agents in Python, through the commands."""

import subprocess
import sys

from tests.support.cortex import cortex_command, model, serve
from tests.support.processes import ROOT, clean_environment, eventually
from tests.support.provider import Say
from tests.support.python_app import APP, TEST

EDITED = """
from cortex import Agent
from wording import WORD

agent = Agent("speaker", instructions="{instructions}")

@agent.tool(effect="read")
def word() -> str:
    return WORD
"""


def test_init_writes_the_readmes_project_and_overwrites_nothing(tmp_path):
    first = cortex_command(tmp_path, "init", "desk")
    (tmp_path / "desk/test_app.py").rename(tmp_path / "test.py")
    again = cortex_command(tmp_path, "init", "desk")
    doctor = cortex_command(tmp_path / "desk", "doctor", OPENAI_API_KEY="sk-unused")

    assert (first.returncode, again.returncode) == (0, 1)
    assert "# app.py\n" + (tmp_path / "desk/app.py").read_text() == APP
    assert (tmp_path / "test.py").read_text() == TEST
    assert not (tmp_path / "desk/test_app.py").exists()
    assert "Agent 'support' has order (read), refund (write)." in doctor.stdout


def test_reload_follows_edits_and_outlasts_a_broken_one(tmp_path, provider):
    app, wording = tmp_path / "app.py", tmp_path / "wording.py"
    app.write_text(EDITED.format(instructions="Before."))
    wording.write_text("WORD = 'one'")

    def heard():
        script = provider.script(Say(calls=[("word", {})]), "Said.")
        cortex.agent(script, "speaker")
        system, *_, result = script.requests[-1]["messages"]
        return system["content"], result["content"]

    def edit(file, text, logged, times):
        draft = file.with_suffix(".draft")
        draft.write_text(text)
        draft.replace(file)
        eventually(lambda: cortex.process.output.count(logged) == times)

    config = {"models": {"m": model(provider)}}
    with serve(tmp_path, config, flags=["app.py", "--reload"]) as cortex:
        assert heard() == ("Before.", "one")
        edit(wording, "WORD = 'two'", "Reloaded", 1)
        assert heard() == ("Before.", "two")
        edit(app, EDITED.format(instructions='Unclosed."'), "app.py:5: ", 1)
        assert heard() == ("Before.", "two")
        edit(app, EDITED.format(instructions="After."), "Reloaded", 2)
        assert heard() == ("After.", "two")


def test_the_tests_of_the_example_pass(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]")
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-q",
        "--rootdir=.",
        "-c",
        "pytest.ini",
        "-pno:cacheprovider",
    ]
    env = clean_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    files = [ROOT / "examples/shop/test_app.py"]
    done = subprocess.run([*command, *files], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "4 passed in" in done.stdout, done.stdout
