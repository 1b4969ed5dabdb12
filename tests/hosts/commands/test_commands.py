"""`cortex serve`, `chat` and `doctor`, and the same from Python."""

import json
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from tests.support.cortex import (
    KEY,
    cortex_command,
    function_app,
    model,
    serve,
    stdio_server,
)
from tests.support.processes import ROOT, Process, accepts, free_port, program
from tests.support.provider import PROVIDER_KEY, fail
from tests.support.studio import MEDIA_NAMES


@pytest.fixture(scope="module")
def keyless(tmp_path_factory, provider):
    openai = {"OPENAI_API_KEY": PROVIDER_KEY, "OPENAI_BASE_URL": f"{provider.url}/v1"}
    with serve(tmp_path_factory.mktemp("keyless"), key=None, forks=False, **openai) as cortex:
        yield cortex


def test_an_openai_key_alone_gives_working_models(keyless, provider):
    names = (listed.id for listed in keyless.openai.models.list())
    for name in (n for n in names if not ("embed" in n or MEDIA_NAMES.search(n))):
        reply = keyless.chat(provider.script("Hi."), name, max_tokens=9)
        assert reply.choices[0].message.content == "Hi."


def test_the_curl_line_printed_at_start_up_works(keyless):
    program("curl")
    (line,) = re.findall(r"curl .*", keyless.process.output)

    answer = subprocess.run(line, shell=True, capture_output=True, check=True).stdout

    assert json.loads(answer)["choices"][0]["message"]["content"] == "Hello."
    assert "gpt-5.4-mini (default)" in keyless.process.output


def check_keyless(cortex):
    def status(**headers):
        return cortex.http.get("/v1/models", headers=headers).status_code

    assert (status(), status(host="localhost:1"), status(origin="http://[::1]:3000")) == (200,) * 3
    foreign = ["https://site.example", "null", "http://localhost.site.example", "http://["]
    assert {status(host="site.example"), *(status(origin=origin) for origin in foreign)} == {403}
    forwarded = ["192.168.1.7", "127.0.0.1, [2001:db8::7]:80", "::ffff:127.0.0.1"]
    assert [status(**{"x-forwarded-for": hops}) for hops in forwarded] == [403, 403, 200]


def test_without_a_key_other_sites_are_refused(keyless):
    check_keyless(keyless)


def test_the_function_app_is_keyless_only_if_asked(tmp_path, provider):
    config = {"models": {"m": model(provider)}}
    app = tmp_path / "app"
    app.mkdir()
    for name in ("function_app.py", "host.json"):
        (app / name).symlink_to(ROOT / name)
    (app / "local.settings.json").symlink_to(ROOT / "local.settings.example.json")
    with function_app(tmp_path, config, key=None, app=app) as cortex:
        assert cortex.http.get("/v1/models").status_code == 401

    with function_app(tmp_path, config, key=None, CORTEX_KEYLESS="true") as cortex:
        check_keyless(cortex)
        beside = cortex_command(tmp_path, "serve", "--port", free_port(), CORTEX_DATA_DIR="data")
        assert "Another Cortex is using" in beside.stderr
        assert (
            cortex.agent(provider.script("On SQLite.")).choices[0].message.content == "On SQLite."
        )


def test_what_stops_a_start_is_one_line(keyless, tmp_path):
    (tmp_path / "bad.yaml").write_text("port: many")
    (tmp_path / "file").touch()
    port = free_port()
    looping = {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": f"http://localhost:{port}/v1"}
    cases = [
        (["--port", keyless.port], {}, f"Port {keyless.port} is in use"),
        ([], {"CORTEX_DATA_DIR": str(keyless.folder / "data")}, "Another Cortex is using"),
        ([], {"CORTEX_DATA_DIR": "file/data"}, "cannot be created"),
        (["--host", "0.0.0.0"], {}, "Set CORTEX_API_KEY"),
        (["--config", "bad.yaml"], {"CORTEX_PORT": ""}, "bad.yaml:1: port"),
        ([], looping, "points at this server itself"),
    ]
    for arguments, env, says in cases:
        done = cortex_command(tmp_path, "serve", *arguments, **{"CORTEX_PORT": str(port), **env})

        (line,) = (done.stdout + done.stderr).splitlines()
        assert (done.returncode, says in line) == (1, True), line


def test_chat_streams_and_remembers(keyless, provider, tmp_path):
    script = provider.script("First [b]answer", "Second é")

    done = cortex_command(
        tmp_path,
        "chat",
        stdin=f"{script.prompt}\n\nMore\n",
        CORTEX_PORT=str(keyless.port),
        PYTHONIOENCODING="ascii",
    )

    assert (done.returncode, done.stdout) == (0, "First [b]answer\nSecond ?\n")


def test_chat_reports_failures_plainly(keyless, provider, tmp_path):
    cases = [
        (["Hi", "--url", f"http://127.0.0.1:{free_port()}"], "Start it with `cortex serve`"),
        (["Hi", "--url", keyless.url, "--entity", "nobody"], "there is no agent 'nobody'"),
        ([provider.script(fail(400, "Too long.")).prompt, "--url", keyless.url], "Too long."),
    ]
    for arguments, says in cases:
        done = cortex_command(tmp_path, "chat", *arguments)

        (line,) = done.stderr.splitlines()
        assert (done.returncode, done.stdout, says in line) == (1, "", True), line


def test_doctor_says_what_works_and_what_does_not(provider, tmp_path):
    config = {"models": {"m": model(provider)}, "tool_servers": {"shop": stdio_server("ledger")}}
    (tmp_path / "cortex.yaml").write_text(json.dumps(config))
    healthy = cortex_command(tmp_path, "doctor")
    config["tool_servers"]["gone"] = {"command": "no-such-program"}
    (tmp_path / "cortex.yaml").write_text(json.dumps(config))
    broken = cortex_command(tmp_path, "doctor")

    assert (healthy.returncode, broken.returncode) == (0, 1)
    assert "shop__lookup (read), shop__label (idempotent)" in " ".join(healthy.stdout.split())
    assert "CORTEX_API_KEY is not set" in healthy.stdout
    assert re.search(r"PROBLEM +Tool server 'gone'", broken.stdout)
    assert PROVIDER_KEY not in healthy.stdout


PROGRAMS = {
    "serve": "cortex.serve(config, port=port)",
    "create_app": "uvicorn.run(cortex.create_app(config), port=port)",
    "mounted": (
        "app = fastapi.FastAPI(); app.mount('/', cortex.create_app(config)); "
        "uvicorn.run(app, port=port)"
    ),
}


@pytest.mark.parametrize("how", PROGRAMS)
def test_a_python_program_serves_an_agent(provider, tmp_path, how):
    port, config = free_port(), {"models": {"m": model(provider)}, "api_keys": [KEY]}
    code = f"import cortex, fastapi, uvicorn; config, port = {config!r}, {port}; {PROGRAMS[how]}"
    body = {"model": "cortex-agent", "messages": provider.script("Embedded.").messages}

    with Process([sys.executable, "-c", code], tmp_path / "log", cwd=tmp_path) as process:
        process.wait_until(lambda: accepts(port))
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        reply = httpx.post(url, json=body, headers={"x-api-key": KEY}, timeout=30).json()
        process.popen.send_signal(signal.SIGINT)
        assert process.popen.wait(20) == 0

    assert reply["choices"][0]["message"]["content"] == "Embedded."


def test_approvals_says_plainly_that_no_server_answers(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # It does not listen, so a connection is refused.
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        done = cortex_command(tmp_path, "approvals", "list", "--url", url)

    assert done.returncode == 1
    assert done.stderr == f"Nothing answers at {url}. Start it with `cortex serve`.\n"
