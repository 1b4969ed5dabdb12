"""`cortex.yaml` itself: real files, mistakes, providers, and the commands that read it."""

import asyncio
import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

import cortex
from cortex.cli.main import app
from shared.config.models import GateConfig
from shared.core.errors import ModelError
from shared.llm.events import Finished, TextDelta
from shared.llm.routing.gate import Gate
from tests.api.planning.conftest import command
from tests.support.processes import ROOT
from tests.support.provider import PROVIDER_KEY

REAL = sorted((ROOT.parent / "shared" / "data" / "cortex-yaml").glob("*.yaml"))
MISTAKES = """\
agent:
  name: Ada
  description: ${NOT_SET}
task_types:
  - name: a
    depends_on: [b]
  - name: b
    depends_on: [a, cc]
  - name: c
    handler: nowhere.run
    tool_servers: [shop]
    output_format: pdf
validation:
  threshold: 0.5
"""


@pytest.mark.parametrize(
    "file", [*REAL, ROOT / "examples" / "report" / "cortex.yaml"], ids=lambda path: path.name
)
async def test_real_files_dry_run_with_no_key_and_fit_the_schema(file, monkeypatch, tmp_path):
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1:1")
    written = YAML().load(file)

    shown = await command("dry-run", "--json", "--config", str(file))

    graph = {
        task["id"]: task["depends_on"] for task in json.loads(re.search("{.*", shown)[0])["tasks"]
    }
    assert graph == {
        task["name"]: task.get("depends_on", []) for task in written.get("task_types", ())
    }
    # These files name models that have ended since they were written.
    others = [line for line in shown.splitlines() if "' ended on " not in line]
    warned_of = {*re.findall(r"warning: \S+ ([\w.]+)", "\n".join(others))}
    assert all(key.startswith(("ant_colony", "learning.auto_apply")) for key in warned_of)
    jsonschema.validate(written, json.loads(await command("config", "schema")))
    assert not [*tmp_path.iterdir()]


def test_every_mistake_is_told_at_once_with_its_line():
    Path("cortex.yaml").write_text(MISTAKES)

    with pytest.raises(cortex.CortexConfigError) as raised:
        cortex.load_config()

    told = {int(line.split(":")[1]): line for line in str(raised.value).splitlines()}
    named = {
        3: "NOT_SET",
        6: "cycle",
        8: "no task 'cc'",
        10: "No module named",
        11: "no tool server",
        12: "'pdf'",
        14: "0.6",
    }
    assert {line: text in told[line] for line, text in named.items()} == dict.fromkeys(told, True)
    assert CliRunner().invoke(app, ["config", "validate"]).exit_code == 1
    with pytest.raises(cortex.CortexCycleError):
        cortex.CortexBuilder("a").task("a", depends_on=["a"]).build()
    with pytest.raises(
        cortex.CortexConfigError,
        match=r"no model 'fats'\. Did you mean 'fast'",
    ):
        cortex.CortexBuilder("a").provider("fast", "openai", "m").task(
            "a", llm_provider="fats"
        ).build()


async def custom_model(messages, system, config):
    yield f"Custom, at {config['temperature']}."


@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [
        ("anthropic", "ANTHROPIC_API_KEY", "/v1/messages"),
        ("anthropic_compatible", "ANTHROPIC_API_KEY", "/v1/messages"),
        ("azure_ai", "AZURE_AI_API_KEY", "/anthropic/v1/messages"),
        ("openai", "OPENAI_API_KEY", "/chat/completions"),
        ("gemini", "GEMINI_API_KEY", ":streamGenerateContent"),
        ("grok", "XAI_API_KEY", "/chat/completions"),
        ("mistral", "MISTRAL_API_KEY", "/chat/completions"),
        ("deepseek", "OWN_KEY", "/chat/completions"),
        ("local", "LOCAL_LLM_API_KEY", "/chat/completions"),
        ("bedrock", "OWN_SECRET", "/converse-stream"),
    ],
)
async def test_each_provider_is_called_with_its_key(
    agent, provider, monkeypatch, name, variable, path
):
    script = provider.script("Hello.")
    base = provider.url + ("/v1" if "completions" in path else "")
    own = {
        "OWN_KEY": {"api_key_env_var": variable},
        "OWN_SECRET": {"secret_key_env_var": variable, "access_key_env_var": "OWN_ID"},
    }
    model = {
        "provider": name,
        "model": "claude-sonnet-4-5",
        "endpoint_env_var": "OWN_URL",
        **own.get(variable, {}),
    }
    model |= {"thinking_budget_tokens": 2000} if name == "anthropic" else {}
    for key, value in ((variable, PROVIDER_KEY), ("OWN_ID", "STANDIN"), ("OWN_URL", base)):
        monkeypatch.setenv(key, value)
    builder = cortex.CortexBuilder("Ada", script.prompt).configure(llm_access={"default": model})

    result = await (await agent(builder=builder)).ask("Hi!")

    assert (result.response, script.calls[0].path.endswith(path)) == ("Hello.", True), result.error
    assert script.requests[0].get("thinking", {}).get("budget_tokens") == model.get(
        "thinking_budget_tokens"
    )


async def test_a_custom_provider_runs_and_a_missing_key_is_named(agent):
    custom = cortex.CortexBuilder("Ada").llm(
        "custom", function=f"{__name__}.custom_model", temperature=0.5
    )
    keyless = cortex.CortexBuilder("Ada").llm(
        "openai", "m", api_key_env="MY_KEY", base_url="http://127.0.0.1:1"
    )

    assert (await (await agent(builder=custom)).ask("Hi!")).response == "Custom, at 0.5."
    with pytest.raises(cortex.CortexException, match="needs the variable MY_KEY"):
        await (await agent(builder=keyless)).ask("Hi!")


@pytest.mark.parametrize(
    ("name", "caps", "limit"),
    [
        ("local:x", {}, 1),
        ("openai:gpt-4o-mini", {}, 8),
        ("openai:gpt-4o", {}, 6),
        ("anthropic:claude-opus-4", {}, 4),
        ("deepseek:x", {}, 2),
        ("local:x", {"max_parallel_llm_calls": 3, "adaptive_llm_concurrency": False}, 3),
    ],
)
def test_the_gate_starts_from_its_table_unless_pinned(name, caps, limit):
    (model,) = (
        cortex.CortexBuilder("a")
        .llm(*name.split(":"))
        .agent(concurrency=caps)
        .build()
        .served_models.values()
    )

    assert (model.gate.limit, model.gate.adaptive) == (limit, not caps)


@pytest.mark.parametrize(("adaptive", "limits"), [(True, {4, 5}), (False, {8})])
async def test_the_gate_finds_what_a_provider_takes(adaptive, limits):
    gate, running, seen = Gate("m", GateConfig(limit=8, adaptive=adaptive)), [], []

    async def answer():
        if len(running) >= 4:
            raise ModelError("Slow down.", status=429, transient=True)
        running.append(None)
        await asyncio.sleep(0.001)
        running.pop()
        yield [TextDelta("x"), Finished("stop", None)]

    async def call():
        try:
            [batch async for batch in gate.through(answer(), is_stream=True)]
        except ModelError:
            return False
        seen.append(gate.limit)
        return True

    succeeded = await asyncio.gather(*(call() for _ in range(300)))

    assert ({*seen[-200:]} <= limits, sum(succeeded) > 285) == (True, adaptive)


async def test_setup_writes_a_file_that_loads_and_show_hides_its_secrets(monkeypatch):
    typed = 'A: "b" # ${X}\n{{HOME}} or not\nopenia\nopenai\n\n'

    assert "Set OPENAI_API_KEY" in CliRunner().invoke(app, ["setup"], input=typed).output

    agent = cortex.load_config().agent
    assert (agent.name, agent.description) == ('A: "b" # ${X}', "{{HOME}} or not")
    assert "exists" in await command("setup")
    assert await command("config", "validate", "--strict") == "cortex.yaml is valid.\n"
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hidden")
    with Path("cortex.yaml").open("a") as file:
        file.write(
            "redis: {url: 'redis://:hidden@host/0'}\ntool_servers: {s: {url: "
            "'http://h/mcp?t=hidden', headers: {A: hidden}}, t: {command: c, args: [--token, "
            "hidden]}}"
        )
    for flags in ([], ["--all", "--json"]):
        shown = await command("config", "show", *flags)
        assert ("hidden" in shown, "gpt-5.4-mini" in shown) == (False, True)
    assert "cortex usage" in await command("stats", "--anything")
    assert "`tool_forge`" in await command("ants", "forge", "x")


def test_validate_finds_what_only_a_start_would():
    def validate(text):
        Path("cortex.yaml").write_text(text)
        return CliRunner().invoke(app, ["config", "validate", "--strict"])

    unknown_tool = validate("entityConfig: {a: {tools: [StoreSecret]}}")
    unknown_pathway = str(validate("pathways: {translate_azure: {timeout: 3}}").exception)

    assert (unknown_tool.exit_code, "'StoreSecret' names no tool" in unknown_tool.output) == (
        1,
        True,
    )
    assert re.match(r"cortex.yaml:1: pathways.translate_azure: .* translate, ", unknown_pathway)
    assert not Path(".cortex").exists()


async def test_names_that_lead_nowhere_or_collide_are_reported(monkeypatch):
    Path("build.md").write_text("## Topology\ncode -> test")
    types = [
        {"name": "build", "complexity": "pinned", "blueprint": "build.md"},
        {"name": "build-test", "blueprint": "none.md"},
    ]
    access = {
        "default": {"provider": "openai", "model": "m", "api_key_env_var": ""},
        "task_overrides": {"biuld": {}},
        "providers": {"big": {"provider": "openai", "model": "m", "task_overrides": {"build": {}}}},
    }
    Path("cortex.yaml").write_text(
        json.dumps({"agent": {"name": "a"}, "task_types": types, "llm_access": access})
    )
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-it")

    config = cortex.load_config()

    assert [text.rpartition(": ")[2][:20] for text in config.warnings] == [
        "is not in `task_type",
        "only `default` has o",
        "is not a file, so th",
    ]
    assert config.served_models["llm:default"].headers == {}
    assert "'build-test' is used twice" in await command("config", "validate")
