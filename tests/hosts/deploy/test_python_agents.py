"""`cortex deploy` of a project that is a Python file of agents."""

import json
from zipfile import ZipFile

from cortex.cli.deploy.package import CONFIG, LIBRARIES
from tests.hosts.deploy.conftest import OPENAI, deploy, small_checkout, write
from tests.hosts.deploy.test_package import WHEEL, _as_under_uv_run  # noqa: F401

APP = """
import greeting
from cortex import Agent
from tools.words import word

agent = Agent("greeter", tools=[word])
"""
WORDS = "def word() -> str:\n    return 'Hello'"


def test_the_package_serves_the_named_file_with_the_dependencies_of_its_pyproject(tmp_path):
    checkout, out = small_checkout(tmp_path / "checkout"), tmp_path / "package"
    with ZipFile(wheel := tmp_path / "greeting-1-py3-none-any.whl", "w") as archive:
        for name, text in WHEEL.items():
            archive.writestr(name, text)
    needs = ["cortex-control-plane", f"greeting @ {wheel.as_uri()}"]
    pyproject = f"[project]\ndependencies = {json.dumps(needs)}"
    files = {"app.py": APP, "tools/words.py": WORDS, "pyproject.toml": pyproject}
    app = write(tmp_path / "mine", files) / "app.py"

    for command in (["check"], ["package", "--out", out]):
        done = deploy(*command, "--project", app, checkout=checkout, **OPENAI)
        assert done.returncode == 0, done.stderr

    assert json.loads((out / CONFIG).read_text()) == {"apps": ["app.py"]}
    assert (out / LIBRARIES / "greeting.py").is_file()


def test_what_an_agent_would_lack_on_azure_is_named(tmp_path):
    app = APP.replace("import greeting", "from cortex import MCPServer").replace(
        "[word]", "[word, MCPServer('near', url='http://127.0.0.1:9/mcp')]"
    )
    files = {"app.py": app, "tools/words.py": WORDS, "cortex.yaml": "apps: [app.py]"}
    project = write(tmp_path, files | {".gitignore": "tools"})

    told = deploy("check", "--project", project, **OPENAI).stderr

    assert "tools/words.py is imported, and is not in the package" in told
    assert "app.py:6: entity_config.greeter.near.url: Azure cannot reach 127.0.0.1" in told
