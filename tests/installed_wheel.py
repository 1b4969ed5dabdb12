"""The last step of CI: `python -m tests.installed_wheel VENV NEW_FOLDER`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

from cortex import Client
from tests.support.cortex import TOOL_SERVER, calls_in, model
from tests.support.loopback import serving
from tests.support.processes import ROOT, Process, clean_environment, free_port
from tests.support.provider import Provider, Say
from tests.support.python_app import DONE, REFUND
from tests.support.vendored import check_served, kept

PROGRAM = """
import sys
import cortex, shared
assert shared.OWNER == "the user" and sys.version_info[:2] == (3, 11)
cortex.serve()
"""
USES = """
from typing import Any, assert_type

from app import Resolution, order, refund, support

from cortex import Agent, Client, Run, ToolContext, create_app

run = support.run_sync("Hi.", user="ann")
assert_type(run.approve(arguments={"cents": 1}).output, Resolution)
assert_type(order(ToolContext(), 7), dict[str, str])
assert_type(Agent("plain", tools=[order, support, "SearchInternet"]).run_sync("Hi."), Run[str])
assert_type(Agent("many", output=list[int], max_cost=1).get("id").output, list[int])
assert_type(Agent("schema", output={"type": "object"}).get("id").output, Any)
assert_type(Client().agent(support).waiting()[0].output, Resolution)
assert_type(Client().agent("support", output=Resolution).start("Hi.").wait().output, Resolution)
create_app(agents=[support])
Agent("greeter", instructions=lambda ctx: f"Greet {ctx.user}.")


@support.tool
def bare(text: str) -> int:
    return len(text)


async def main() -> None:
    assert_type((await (await support.run("Hi.")).approve_async()).output, Resolution)
    assert_type(await refund(ToolContext(), 7, 1), str)
    stream = support.stream("Hi.")
    async for event in stream:
        assert_type(event.text, str)
    assert_type((await stream.run).output, Resolution)


print(run.output.refunded)  # Wrong.
text: str = run.output.refunded_cents  # Wrong.
bare(1)  # Wrong.
support.run_sync("Hi.", usr="ann")  # Wrong.
support.tool(effect="reads")  # Wrong.
Agent("a", max_round=1)  # Wrong.
"""


def main(venv, project):
    (site,) = venv.glob("lib/*/site-packages")
    assert not any((site / name).exists() for name in ("shared", "functions", "orchestrators"))
    assert not any((site / name).exists() for name in ("durabletask", "grpc"))
    assert all((site / "cortex/_functions/console/vendor" / name).exists() for name in kept())
    for package in ("shared", "functions"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text('OWNER = "the user"\n')
    shutil.copytree(ROOT / "examples" / "pathways", project / "pathways")
    (project / "main.py").write_text(PROGRAM)
    python, ledger, provider = venv / "bin" / "python", project / "ledger", Provider()
    script = provider.script(Say(calls=[("shop__charge", {"key": "wheel"})]), "Paid.")

    with serving(provider.handle) as provider.url:
        shop = {"command": str(python), "args": [str(TOOL_SERVER), str(ledger), "stdio"]}
        config = {"models": {"m": model(provider)}, "tool_servers": {"shop": shop}}
        (project / "cortex.yaml").write_text(json.dumps(config))
        env = clean_environment(CORTEX_PORT=str(free_port()))
        with Process([python, "main.py"], project / "log", cwd=project, env=env) as server:
            server.wait_for("listening on")
            chat = [venv / "bin" / "cortex", "chat", script.prompt]
            said = subprocess.check_output(chat, cwd=project, env=env, text=True, timeout=60)
            url = f"http://127.0.0.1:{env['CORTEX_PORT']}/graphql"
            shouted = httpx.post(url, json={"query": '{ shout(text: "a") { result } }'}).json()
            assert shouted == {"data": {"shout": {"result": "A"}}}
            assert httpx.get(url, headers={"accept": "text/html"}).is_success
            for path in ("/", "/console/pages/chat/chat.css"):
                assert httpx.get(url.replace("/graphql", path)).is_success
            check_served(lambda path: httpx.get(url.replace("/graphql", path)))
            assert server.stop() == 0, server.output

    assert (said, calls_in(ledger)) == ("Paid.\n", ["charge wheel"])
    check_that_grpc_names_its_extra(venv, project)
    check_the_first_agent(venv, project.with_name("desk"))


def check_the_first_agent(venv, project):
    """Its test, its types, and a server that is killed while it waits."""
    python, cortex = venv / "bin" / "python", venv / "bin" / "cortex"
    subprocess.run([cortex, "init", project], check=True, capture_output=True)
    test = "import test_app; test_app.test_a_refund_waits_for_approval()"
    subprocess.run([python, "-B", "-c", test], cwd=project, env=clean_environment(), check=True)
    assert sorted(file.name for file in project.iterdir()) == [
        "app.py",
        "cortex.yaml",
        "test_app.py",
    ]
    check_types(python, project)

    provider = Provider()
    script = provider.script(Say(calls=[REFUND]), DONE)
    with serving(provider.handle) as provider.url:
        models = json.dumps({"m": model(provider)})
        env = clean_environment(CORTEX_PORT=str(free_port()), CORTEX_MODELS=models)
        client = Client(f"http://127.0.0.1:{env['CORTEX_PORT']}", "")
        command = [cortex, "serve", "app.py"]
        with Process(command, project / "first.log", cwd=project, env=env) as server:
            server.wait_for("listening on")
            run = client.agent("support").run_sync(script.prompt)
            server.kill()
        with Process(command, project / "second.log", cwd=project, env=env) as server:
            server.wait_for("listening on")
            assert run.approve().output == json.loads(DONE)


def check_types(python, project):
    """Each checker refuses the lines that are marked as wrong, and no others."""
    (project / "uses.py").write_text(USES)
    (project / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    lines = enumerate(USES.split("\n"), 1)
    wrong = {("uses.py", str(number)) for number, line in lines if line.endswith("# Wrong.")}
    # Without this, pyright asks a registry for its latest version.
    env = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    for checker in (["mypy", "--strict", "--python-executable"], ["pyright", "--pythonpath"]):
        command = [sys.executable, "-m", *checker, python, "."]
        said = subprocess.run(command, cwd=project, env=env, text=True, capture_output=True)
        refused = set(re.findall(r"(\w+\.py):(\d+)\S*(?: -)? error", said.stdout))
        assert refused == wrong, said.stdout + said.stderr


def check_that_grpc_names_its_extra(venv, project):
    env = clean_environment(
        CORTEX_PORT=str(free_port()),
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
    )
    command = [venv / "bin" / "cortex", "serve"]
    refused = subprocess.run(
        command, cwd=project, env=env, text=True, capture_output=True, timeout=60
    )
    assert refused.returncode != 0
    assert "cortex-control-plane[grpc]" in refused.stderr, refused.stderr
    assert "Traceback" not in refused.stderr, refused.stderr


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
