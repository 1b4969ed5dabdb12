"""The pages on operating and deploying Cortex."""

import json
import re
import zipfile

import openai
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from cortex.cli.main import app
from shared.config import load_config
from shared.core.errors import ConfigError
from tests.manual.pages import blocks, path_of
from tests.support.issuer import AUDIENCE, issuer
from tests.support.loopback import serving
from tests.support.processes import ROOT, eventually
from tests.support.provider import PROVIDER_KEY, Say, fail

HELLO = [{"role": "user", "content": "Hello."}]
KEY = re.compile(r"(cx-\S+)\nIts id is (key_\w+)")


def is_shown(page, output):
    """Whether the page has this output as one of its `text` blocks."""
    return f"```text\n{output.strip()}\n```" in path_of(page.page).read_text()


def as_asked(body):
    """What `cortex doctor --live` expects of a model."""
    if body.get("tools"):
        return Say(calls=[(body["tools"][0]["function"]["name"], {"word": "ready"})])
    return '{"word": "ready"}' if body.get("response_format") else "ready"


def test_providers(read):
    page = read("operate/providers", as_asked, EU_KEY=PROVIDER_KEY, US_KEY=PROVIDER_KEY)
    page.env |= dict.fromkeys(("EU_URL", "US_URL"), f"{page.model.url}/v1/chat/completions")

    assert page.follow(until="LOCAL_LLM").count("It works.") == 5
    assert len(page.model.requests) == 5
    page.instead["http://127.0.0.1:8000"] = page.model.url
    page.env["LOCAL_LLM_API_KEY"] = PROVIDER_KEY
    assert "local/my-model, plain: It works." in page.follow(until="company-chat")
    page.follow(until="curl")
    assert json.loads(page.next())["choices"][0]["message"]["content"] == "HELLO"
    page.cortex.openai.chat.completions.create(model="company-chat", messages=HELLO)
    assert page.model.requests[-1]["model"] == "my-deployment"


def test_routing(read):
    def only_claude(body):
        return "Hello." if body["model"].startswith("claude") else fail(503)

    page = read("operate/routing", only_claude, ANTHROPIC_API_KEY=PROVIDER_KEY)
    page.env["ANTHROPIC_BASE_URL"] = page.model.url

    answer = page.follow(until="/v1/endpoints")
    assert is_shown(page, re.search("x-cortex-model: .*", answer)[0])
    assert [body["model"] for body in page.model.requests] == ["gpt-5.4-mini", "claude-haiku-5-5"]
    used = [row for row in json.loads(page.next())["data"] if row["calls"]]
    assert [row["errors"] for row in used] == [1, 0]
    redirected = page.cortex.openai.chat.completions.create(model="old-default", messages=HELLO)
    assert redirected.choices[0].message.content == "Hello."


def test_keys(read):
    page = read("operate/keys")

    key, key_id = KEY.search(page.follow(until="OpenAI")).groups()
    page.instead |= {"cx-...": key, "KEY_ID": key_id}
    assert page.next() == "Hello.\n"
    limited = page.cortex.openai.with_options(api_key=key)
    with pytest.raises(openai.PermissionDeniedError):
        limited.embeddings.create(model="text-embedding-3-small", input="Hello.")
    eventually(lambda: page.cortex.http.get("/v1/usage").json()["data"])
    page.follow(until="cortex usage")
    usage = page.next()
    assert is_shown(page, usage)
    for name in ("gpt-5.4-mini", "openai/gpt-5.4-mini", "oai-gpt54-mini"):
        report = page.cortex.http.get("/v1/usage", params={"model": name}).json()
        assert [(row["model"], row["requests"]) for row in report["data"]] == [("gpt-5.4-mini", 1)]
    assert '"model":"gpt-5.4-mini"' in page.cortex.http.get("/v1/endpoints").text
    served = "/v1/requests?served_by=gpt-5.4-mini"
    logged = eventually(lambda: page.cortex.http.get(served).json()["data"])
    assert [request["served_by"] for request in logged] == ["gpt-5.4-mini"]

    page.follow(until="--replaces")
    config = load_config(page.folder / "cortex.yaml", environ=page.env)
    assert config.prices["gpt-5.4-mini"].output == 3
    page.follow()
    keys = page.cortex.http.get("/v1/keys").json()["data"]
    [successor] = [each for each in keys if not each["revoked_at"]]
    assert successor["id"] != key_id
    assert (successor["requests_per_minute"], successor["budget"]["monthly"]) == (600, 50)


def test_users(read):
    with issuer() as entra:
        instead = {
            "https://login.microsoftonline.com/DIRECTORY_ID/v2.0": entra.url,
            "APPLICATION_ID": AUDIENCE,
        }
        page = read("operate/users", instead=instead, TOKEN=entra.token(sub="cleo"))

        page.follow(until="curl")
        run = json.loads(page.next())["id"]
        assert json.loads(page.next())["data"] == []
        assert page.cortex.http.get(f"/v1/runs/{run}?user=bob").status_code == 404
        page.cortex.finished(run)

        assert is_shown(page, page.follow(until="oidc"))
        with zipfile.ZipFile(page.folder / "ann.zip") as export:
            assert any(run in name for name in export.namelist())
        assert page.cortex.http.get(f"/v1/runs/{run}").status_code == 404

        page.follow(until="curl")
        run = page.cortex.finished(json.loads(page.next())["id"])
        assert (run["user"], run["entity"], run["status"]) == ("cleo", "support", "completed")


def test_configuration(read):
    page = read("operate/configuration")

    assert "gpt-5.4" in page.follow(until="create_app")
    page.follow()
    page.python("from starlette.testclient import TestClient")
    ask = "print(TestClient(app).get('/ai/v1/models').status_code)"
    assert page.python(ask).endswith("401\n")

    file = page.folder / "cortex.yaml"
    file.write_text(file.read_text().replace("retention", "retension"))
    with pytest.raises(ConfigError) as refusal:
        load_config(file, environ=page.env)
    assert is_shown(page, refusal.value.message.replace(f"{page.folder}/", ""))


def test_monitoring(read):
    spans = []

    async def collect(request):
        if request.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(
                await request.read()
            ).resource_spans:
                spans.extend(span.name for scope in resource.scope_spans for span in scope.spans)
        return web.Response()

    with serving(collect) as collector:
        page = read("operate/monitoring", instead={"http://localhost:4318": collector})

        page.follow(until="gpt-9")
        refused = json.loads(page.shell(f"{page.take('gpt-9')} || true"))
        eventually(lambda: page.cortex.http.get("/v1/requests").json()["data"])
        [row] = json.loads(page.next())["data"]
        assert (row["model"], row["status"], row["error"]) == (
            "gpt-9",
            404,
            refused["error"]["code"],
        )

        page.follow(until="/metrics")
        page.cortex.openai.chat.completions.create(model="cortex-agent", messages=HELLO)
        assert "gen_ai_client_token_usage" in page.next()
        assert is_shown(page, page.next())
        page.cortex.process.stop()  # It sends what it still holds.

    assert {"ask_model", "chat gpt-5.4-mini"} <= set(spans)
    assert '"request_id":' in page.cortex.process.output


def test_self_hosting(read, redis_url):
    page = read("deploy/self-hosting")
    page.take("docker compose up")  # Not run: it needs a Docker engine and a registry.
    _, kept = KEY.search(page.shell("cortex keys create --tenant acme")).groups()

    page.follow(until="cortex restore")
    page.shell("cortex keys create --tenant acme")
    page.follow(until="redis")

    page.next()
    (page.folder / "cortex.yaml").rename(page.folder / "new-store.yaml")
    page.env["REDIS_URL"] = redis_url
    page.follow()
    moved = json.loads(page.shell("cortex keys list --json --config new-store.yaml"))
    assert [key["id"] for key in moved] == [kept]


def test_azure(read):
    page = read("deploy/azure")
    page.save("../my-project/cortex.yaml", "default_model_name: gpt-5.4\n")
    project = page.folder.parent / "my-project"
    page.instead["../my-project"] = project
    del page.env["OPENAI_BASE_URL"], page.env["CORTEX_PORT"]  # The check calls no model.
    page.next()
    page.folder = ROOT

    checked = page.next().replace(str(project), "/home/ann/my-project")
    assert is_shown(page, checked)

    # Not run: these need a subscription, azd or Core Tools. tests/hosts/deploy tries azd's hooks.
    for command in (
        *("az login", "azd env new", "azd env set DEPLOY_PROJECT", "azd up"),
        *("azd env get-values", "az keyvault secret show", "cortex doctor --url"),
        *("azd provision", "secret cortex-encryption-key", "cortex keys list"),
        *("cp local.settings.example.json", "npx azurite", "func start"),
    ):
        page.take(command)


@pytest.mark.parametrize("page", ["operate/performance", "deploy/scale"])
def test_the_figures_name_benchmarks_that_exist(page):
    text = path_of(page).read_text()
    named = re.findall(r"benchmarks\.(\w+)", text) + re.findall(r"\| `(\w+)` \|$", text, re.M)

    assert blocks(page) == []
    assert named
    assert [name for name in named if not (ROOT / f"benchmarks/{name}.py").exists()] == []


def test_a_commands_help_is_wrapped_only_by_the_terminal():
    shown = CliRunner().invoke(app, ["deploy", "check", "--help"], env={"COLUMNS": "80"}).output
    about = shown.partition("╭")[0].strip()

    for paragraph in re.split(r"\n\s*\n", about):
        lines = [line.strip() for line in paragraph.splitlines()]
        assert [line for line in lines[:-1] if len(line) < 60] == []
