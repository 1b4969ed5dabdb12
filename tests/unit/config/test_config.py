import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic.alias_generators import to_camel
from ruamel.yaml import YAML as YamlReader  # noqa: N811

from cortex import Config, ConfigError, load_config
from docs.generate import written
from docs.generate.settings import section_in
from docs.generate.shapes import fields_of
from functions.composition import compose
from shared.config.diagnosis import keys_of
from shared.config.environment import KNOWN, WITHOUT_EFFECT
from shared.runs.scheduler import NoScheduler
from tests.support.processes import ROOT

YAML = """\
models:
  café:
    type: OPENAI-CHAT
    deployment: west
    endpoints:
      - url: https://${HOST:-example.test}/{{deployment}}
        headers:
          api-key: {{KEY}}
          api-version: 2024-10-21
entityConfig:
  clerk:
    instructions: |
      Greet {{customer}}.
      It costs $5, or $${PRICE}.
"""
ENVIRON = {"KEY": "a&b<${NOT_EXPANDED}>\n"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, name="cortex.yaml", **environ):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(name, environ=environ)

    return load


def test_variables_are_expanded_once_and_never_escaped(load):
    config = load(YAML, **ENVIRON)

    (endpoint,) = config.models["café"].endpoints
    assert endpoint.url == "https://example.test/west"
    assert endpoint.headers == {"api-key": "a&b<${NOT_EXPANDED}>", "api-version": "2024-10-21"}
    instructions = config.entity_config["clerk"].instructions
    assert instructions == "Greet {{customer}}.\nIt costs $5, or ${PRICE}.\n"
    assert config.warnings == ()
    assert "a&b" not in f"{config} {config!r}"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_file_reads_the_same_however_it_was_saved(load, encoding, newline):
    as_json = json.dumps({"entityConfig": {"café": {"name": "é"}}}, indent="\t", ensure_ascii=False)

    for text, name in ((YAML, "cortex.yaml"), (as_json, "config.json")):
        saved = load(text.replace("\n", newline).encode(encoding), name, **ENVIRON)
        assert saved.model_dump() == load(text, name, **ENVIRON).model_dump()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("models:\n\tm: 1", r"cortex.yaml:2: .*Indent with spaces"),
        ("port: 1\nport: 2", r"cortex.yaml:2: .*duplicate key \"port\"\. Remove"),
        ("port: 1\nhost: 'a\n\n", r"cortex.yaml:2: .*Close the quote"),
        ("host: a: b", r"cortex.yaml:1: .*quote a value"),
        ("- a", r"cortex.yaml:1: should hold `key: value`"),
        ("\nport: many", r"cortex.yaml:2: port: should be a valid integer"),
        ("models: [a]", r"cortex.yaml:1: models: should be `key: value` lines"),
        (
            "models:\n  m:\n    type: OPENAI-CHATT",
            r":3: models.m.type: .*Did you mean 'OPENAI-CHAT'",
        ),
        ("models:\n  m:\n    typ: OPENAI-CHAT", r":2: models.m.type: is required. Is 'typ' meant"),
        ("models:\n  m:\n    type: GROQ-CHAT\n    uri: x", r":2: models.m: needs a `url`"),
        ("models:\n  m:\n    url: ${OPENAI_URl}", r":3: .*OPENAI_URl is not set. Did you mean"),
        ("\ndefaultModelName: cortex-locl", r":2: defaultModelName: .*Did you mean 'cortex-local'"),
        ("entityConfig:\n  a:\n    model: gpt", r":3: entityConfig.a.model: there is no model"),
        ("tool_servers:\n  s:\n    transport: stdio", r":2: tool_servers.s: .* needs a `command`"),
        ("tool_servers:\n  s:\n    command: a\n    args: b", r":4: .*args: should be a list"),
        ("tool_servers:\n  s:\n    url: localhost:1", r":3: .*url: should be a URL"),
        ("tool_servers:\n  s:\n    auth:\n      token_env_var: T", r":4: .*T is not set"),
        (
            "entityConfig:\n  a:\n    tool: [x]",
            r":3: entityConfig.a.tool: .*every tool would be allowed",
        ),
        (
            "tool_servers:\n  s:\n    url: http://a\n    auth: {tokenEnvVar: OPENAI_URL}",
            r":4: .*needs a `type`",
        ),
        (
            "modelRedirects: {a: b}\nmodelGroups:\n  b:\n    members: [c]",
            r":4: .*there is no model 'c'",
        ),
        ("modelRedirects: {a: a}", r":1: modelRedirects.a: .*in a circle"),
        ("a: '{{a}}'\nhost: '{{a}}'", r":2: host: 'a' refers to itself"),
        ("port:\xa01\nhost: a", r":2: .*no-break space"),
        ("host: !env HOST", r":1: YAML tags are not read"),
    ],
)
def test_a_mistake_is_one_line_with_its_place_and_fix(load, content, message):
    with pytest.raises(ConfigError) as raised:
        load(content, OPENAI_URL="x")

    assert re.search(message, raised.value.message), raised.value.message
    assert "\n" not in raised.value.message


def test_values_mean_what_was_typed(load):
    config = load(
        "port: 0080\nlease_seconds: 1.50\napi_keys: 0012345\n"
        "models: {m: {type: GROQ-CHAT, url: 'http://a', params: {top_p: 0.50, seed: '${SEED}'}}}\n"
        "tool_servers: {s: {command: a, args: [3.10, 007, 1e3, 0x1F, 5, true]}}\n"
        "entityConfig:\n  a:\n    tools:\n    # - s\n",
        SEED="7",
    )

    assert (config.port, config.lease_seconds, config.api_keys) == (80, 1.5, ["0012345"])
    assert config.models["m"].params == {"top_p": 0.5, "seed": 7}
    assert config.tool_servers["s"].args == ["3.10", "007", "1e3", "0x1F", "5", "true"]
    assert config.entity_config["a"].tools == []


def test_a_variable_without_effect_says_what_to_use(load):
    warnings = load("", **dict.fromkeys(WITHOUT_EFFECT, "x")).warnings

    assert [warning.partition(": has no effect. ")[0] for warning in warnings] == sorted(
        WITHOUT_EFFECT
    )


def test_what_the_original_systems_needed_is_warned_of_with_the_reason(load):
    Path(".fozikio").mkdir()
    Path(".fozikio/cortex.db").touch()
    Path(".fozikio/agent.yaml").write_text("namespaces: {a: {similarity_merge: 0.9}}")
    text = (
        "agent: {name: a, streaming: {}, capabilityScout: {external_discovery: {maxStaleDays: 1}}}"
    )

    warnings = load(text + "\ntool_servers: {s.t: {url: 'http://a', tls: {}}}").warnings

    reasons = ("`observe`", "Last-Event-ID", "not kept", "SSL_CERT_FILE", "same words")
    assert [sum(reason in warning for warning in warnings) for reason in reasons] == [1] * 5
    assert len(warnings) == 5


def test_rules_under_a_planned_agents_name_are_not_lost(load):
    rules = "agent: {name: Report Writer}\nentityConfig: {%s: {approval: {bash: always}}}"

    with pytest.raises(ConfigError, match=r":2: .* Write its id here: Report-Writer"):
        load(rules % "Report Writer")

    assert load(rules % "Report-Writer").warnings == ()


def test_json_mistakes_have_lines_too(load):
    with pytest.raises(ConfigError, match=r"c.json:3: is not valid JSON"):
        load('{\n"port": 1\n"host": "a"}', "c.json")
    with pytest.raises(ConfigError, match=r"c.json:3: PORT: should be"):
        load('{\n\t"host": "a",\n\t"PORT": []}', "c.json")


def test_an_unknown_key_is_a_mistake_with_the_nearest_key(load):
    text = "defaultModelNam: a\nentityConfig:\n  a:\n    maxCots: 1\n    assocUserId: [ann]\n"
    text += "    maxRounds: 1\n    max_rounds: 9\nredis_enabled: true\nx-shared: {a: 1}"

    with pytest.raises(ConfigError) as refusal:
        load(text)

    lines = sorted(refusal.value.message.splitlines())
    assert [line.partition(". ")[0] for line in lines] == [
        "cortex.yaml:1: defaultModelNam: is not a setting",
        "cortex.yaml:4: entityConfig.a.maxCots: is not a setting",
        "cortex.yaml:5: entityConfig.a.assocUserId: is not a setting",
        "cortex.yaml:7: entityConfig.a.maxRounds: sets 'max_rounds' a second time",
        "cortex.yaml:8: redis_enabled: is not a setting.",
    ]
    assert [line.rpartition(" ")[2] for line in lines[:3]] == [
        "'defaultModelName'?",
        "'maxCost'?",
        "'assocUserIds'?",
    ]


def test_what_has_no_effect_is_warned_of_with_the_nearest_key(load):
    text = "tool_servers:\n  shop:\n    command: x\nmongoUri: ${UNSET}"

    warnings = load(text, CORTEX_PROT="1").warnings

    assert [(w.partition(": ")[0], w.rpartition(" ")[2]) for w in warnings] == [
        ("cortex.yaml:4", "place."),
        ("CORTEX_PROT", "CORTEX_PORT?"),
    ]


@pytest.mark.parametrize("agent", ["execution_mode: static", "capability_scout: {enabled: false}"])
def test_what_only_the_scout_does_is_warned_of_without_it(load, agent):
    needs = "startup: {require_all_servers: true}\nant_colony: {auto_hatch_on_gap: true}"

    warnings = load(f"agent: {{name: A, {agent}}}\ntask_types: [{{name: a}}]\n{needs}").warnings

    assert [warning.split(": ")[1] for warning in warnings] == [
        "startup.require_all_servers",
        "ant_colony.auto_hatch_on_gap",
    ]


def test_every_key_of_the_reference_can_be_written_in_either_case():
    sections = [Config]
    for section in sections:
        for field in fields_of(section):
            assert {field.name, to_camel(field.name)} <= keys_of(section).keys()
            if inner := section_in(field.kind):
                sections.append(inner[0])


def test_the_environment_wins_and_is_named_in_its_mistakes(load):
    models = json.dumps({"b": {"type": "OPENAI-CHAT", "url": "{{URL}}"}})
    text = "PORT: 1\ndefaultModelName: ${UNSET}\nmodels: {a: {type: GROQ-CHAT, url: 'http://a'}}"

    config = load(
        text, CORTEX_PORT="2", CORTEX_MODELS=models, DEFAULT_MODEL_NAME="b", URL="http://b"
    )

    assert (config.port, list(config.served_models), config.default_model) == (2, ["a", "b"], "b")
    with pytest.raises(ConfigError, match=r"^CORTEX_PORT: port: should be"):
        load("", CORTEX_PORT="70000")


def test_the_file_is_found_by_either_variable_or_in_the_folder(load):
    for port, name in enumerate(["cortex.yaml", "b.yaml", "c.json"], 1):
        load(f'{{"port": {port}}}', name)
    environs = [
        {},
        {"CORTEX_CONFIG": "b.yaml"},
        {"CORTEX_CONFIG": "b.yaml", "CORTEX_CONFIG_FILE": "c.json"},
    ]

    assert [load_config(environ=environ).port for environ in environs] == [1, 2, 3]
    with pytest.raises(ConfigError, match="CORTEX_CONFIG: there is no file"):
        load_config(environ={"CORTEX_CONFIG": "d.yaml"})


def test_the_local_model_is_the_default_only_without_a_key(load):
    assert list(load("").served_models) == ["cortex-local"]
    with_key = load("", OPENAI_API_KEY="k")
    assert with_key.default_model == with_key.model_names["gpt-5.4-mini"]
    assert "cortex-local" not in with_key.served_models


KEYS = st.sampled_from(
    ["models", "entityConfig", "tool_servers", "cosmos", "a", "type", "url", "endpoints", "auth",
     "tools", "port", "headers", "command", "model", "log_level", "api_keys", "data_dir"]
)  # fmt: skip
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["OPENAI-CHAT", "http://[", "{{a}}", ""])
)
TREES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner)
)


@given(st.dictionaries(KEYS, TREES).map(json.dumps) | st.text(":-[]{}&*!|>'\"#a1 \n\t?,"))
def test_any_file_loads_or_is_refused_in_words(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "any.yaml"
    file.write_text(text)
    try:
        outcome = load_config(file, environ={}).default_model
    except ConfigError as error:
        outcome = error.message.startswith(str(file))
    assert outcome


def test_the_reference_names_every_variable():
    reference = written("settings") + written("environment")

    assert [name for name in KNOWN if f"`{name}`" not in reference] == []


async def test_the_example_projects_load_without_a_warning(tmp_path, monkeypatch):
    """The manual's own configs need their pages' files, so tests/manual loads those."""
    for path in ROOT.glob("examples/*/cortex.yaml"):
        monkeypatch.syspath_prepend(path.parent)
        example = path.read_text()
        environ = dict.fromkeys(re.findall(r"\$\{(\w+)\}", example), "http://a.value.example")
        environ |= dict.fromkeys(re.findall(r"_env_var: (\w+)", example), "value")
        environ |= dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "k")
        data = YamlReader(typ="safe").load(example)
        config = load_config(data, environ=environ | {"CORTEX_DATA_DIR": str(tmp_path)})
        services = compose(config, NoScheduler(), is_local=True)
        await services.close()
        assert services.warnings() == []


def test_a_misspelt_variable_stops_the_start_and_a_strange_one_is_named():
    with pytest.raises(ConfigError, match="Did you mean CORTEX_API_KEY"):
        load_config({}, environ={"CORTEX_APIKEY": "secret"})

    (warning,) = load_config({}, environ={"CORTEX_SERVICE_HOST": "10.0.0.1"}).warnings

    assert warning.startswith("CORTEX_SERVICE_HOST: is not a setting")
