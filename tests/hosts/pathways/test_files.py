"""Loading the folder, and the examples that the project ships."""

import json

import pytest

from cortex import ConfigError, load_config
from functions.composition import compose
from shared.features.pathways.feature import PathwaysFeature
from shared.runs.scheduler import NoScheduler
from tests.support.cortex import cortex_command, model, serve
from tests.support.processes import ROOT, eventually
from tests.support.provider import Echo

EXAMPLES = ROOT / "examples" / "pathways"
IMPORT = "from cortex import Pathway\n\n"


@pytest.fixture
def load(tmp_path):
    async def load(files, **config):
        for name, content in files.items():
            (path := tmp_path / "pathways" / name).parent.mkdir(exist_ok=True, parents=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "cortex.json").write_text(json.dumps(config, indent=1))
        environ = {"CORTEX_DATA_DIR": str(tmp_path / "data")}
        services = compose(load_config(tmp_path / "cortex.json", environ=environ), NoScheduler())
        await services.close()
        return services

    return load


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.yaml", "prompt: x\ntimeout: soon", "a.yaml:2: timeout: should be a valid number"),
        ("a.yaml", "list: true\nprompt: '{{#if x}}'", "a.yaml:2: prompt: is not a valid template"),
        (
            "a.yaml",
            "prompt:\n  - ok\n  - '{{tojson x}}'",
            "a.yaml:3: prompt[1]: uses 'tojson', which is not a helper. Did you mean 'toJSON'?",
        ),
        (
            "a.yaml",
            "model: m\nprompt: {{text}} please",
            "Put a value that starts with {{ in quotes",
        ),
        (
            "a.yaml",
            "prompt: x\ninputParameters:\n  my-size: 1",
            "a.yaml:3: inputParameters.my-size: 'my-size' cannot be a name in GraphQL",
        ),
        (
            "a.yaml",
            "prompt: x\ninputParameters:\n  n: {type: int}",
            "a.yaml:3: inputParameters.n: is not a valid JSON Schema",
        ),
        (
            "a.yaml",
            "prompt: x\ninputParameters:\n  n: {type: integer, default: x}",
            "its default: should be an integer",
        ),
        ("a.yaml", "prompt: x\nexecute: run", "a.yaml:2: execute: should be a function"),
        ("a.yaml", "prompt: x\ntypeDef: 'type A {'", "a.yaml:2: typeDef: makes no valid GraphQL"),
        (
            "a.yaml",
            "prompt: x\nemulateOpenAIChatModel: cortex-agent",
            "already the name of a model",
        ),
        (
            "a.yaml",
            "prompt: x\ninputParameters:\n  n: {type: string, description: 2024}",
            "a.yaml:2: inputParameters: makes no valid GraphQL",
        ),
        (
            "a.yaml",
            "prompt: x\ninputParameters:\n  n: {type: integer, default: 3000000000}",
            "makes no valid GraphQL",
        ),
        ("a.yaml", "", "a.yaml:1: is empty"),
        (
            "my-own.yaml",
            "prompt: x",
            "my-own.yaml:1: 'my-own' cannot be a name in GraphQL. Use letters, digits and _: "
            "my_own",
        ),
        ("message.yaml", "prompt: x", "the GraphQL type 'Message' is taken"),
        ("a.py", IMPORT + "pathway = Pathway(\n", "a.py:3: '(' was never closed"),
        ("a.py", IMPORT + "x = 1 / 0", "a.py:3: ZeroDivisionError"),
        (
            "a.py",
            IMPORT + "pathway = Pathway(timeout=-1)",
            "a.py:3: timeout: should be greater than 0",
        ),
        ("a.py", IMPORT, "a.py:1: should set `pathway = Pathway(...)`"),
        (
            "a.js",
            "export default {}",
            "a.js:1: is JavaScript, and Cortex runs Python and YAML. docs/move/",
        ),
    ],
)
async def test_a_broken_file_is_refused_with_its_line(load, name, content, complaint):
    with pytest.raises(ConfigError) as refusal:
        await load({name: content})

    assert complaint in refusal.value.message


async def test_mistakes_between_files_and_in_the_config_are_all_reported(load):
    with pytest.raises(ConfigError) as refusal:
        await load(
            {"a.yaml": "prompt: x", "more/a.yml": "prompt: y"},
            pathways={"sumary": {"timeout": 1}, "summary": {"timeout": 0}},
        )

    first, second, third = refusal.value.message.splitlines()
    assert "a.yml:1: 'a' is already the name of" in first
    assert "cortex.json:3: pathways.sumary: should change a pathway that exists" in second
    assert "cortex.json:7: pathways.summary.timeout: should be greater than 0" in third


TOOL = "prompt: x\ntoolDefinition:\n  function: {name: Refund}\n"


@pytest.mark.parametrize(
    ("content", "approval", "expected"),
    [
        ("promt: x", {}, "a.yaml:1: promt: is not a setting, and no template reads it. Did you"),
        (TOOL + "approval: operator", {}, "a.yaml:4: approval: is not a setting here"),
        (TOOL + "  timeuot: 5", {}, "timeuot: is not a setting. Did you mean 'timeout'?"),
        (TOOL + "  approval: allways", {}, "Did you mean 'always'?"),
        (TOOL, {"Refnud": "always"}, "'Refnud' names no tool, so no one would be asked. Did you"),
        (TOOL, {"memory__eraes": "always"}, "Did you mean 'memory__erase'?"),
    ],
)
async def test_a_misspelt_limit_or_approval_is_a_mistake(load, content, approval, expected):
    with pytest.raises(ConfigError) as refusal:
        await load({"a.yaml": content}, entityConfig={"e": {"approval": approval}})

    assert expected in refusal.value.message


async def test_what_has_no_effect_is_warned_of(load):
    content = "prompt: x\nmodel: nope\naspectRatio: wide\nsystemPrompt: '{{txet}}'"

    warnings = "\n".join(
        (await load({"a.yaml": content}, entityConfig={"e": {"tools": ["Nope"]}})).warnings()
    )

    for expected in (
        "a.yaml:2: model: there is no model 'nope'",
        "a.yaml:3: aspectRatio: has no effect",
        "{{txet}} is empty unless a saved context holds it. Did you mean 'text'?",
        "entityConfig.e.tools: 'Nope' names no tool",
    ):
        assert expected in warnings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_read_as_editors_save_them(load, encoding):
    files = {
        "a.yaml": "prompt: |\r\n  é {{text}}\r\nuse_input_chunking: no\r\n".encode(encoding),
        "b.py": f"{IMPORT}pathway = Pathway(prompt='é')".replace("\n", "\r\n").encode("utf-8-sig"),
        "c.yaml": "prompt: {{{text}}}",
        **dict.fromkeys(["a.js", "_draft.py", ".#a.yaml", "shared/x.py", "notes.md"], "("),
    }

    catalog = (await load(files)).feature(PathwaysFeature).catalog

    assert [catalog.find(name).prompt[0].prompt for name in catalog.custom] == [
        "é {{text}}\n",
        "é",
        "{{{text}}}",
    ]
    assert not catalog.find("a").use_input_chunking


def test_a_broken_file_stops_start_up_but_not_a_reloading_server(tmp_path):
    (folder := tmp_path / "pathways").mkdir()

    def write(answer):
        (folder / "a.py").write_text(f"{IMPORT}pathway = Pathway(execute=lambda run: {answer})")

    write("(")
    stopped = cortex_command(tmp_path, "serve", "--port", 0, OPENAI_API_KEY="unused")
    assert (stopped.returncode, "a.py:3" in stopped.stderr, "Traceback" in stopped.stderr) == (
        1,
        True,
        False,
    )

    write("'one'")
    with serve(tmp_path, flags=["--reload"], OPENAI_API_KEY="unused") as cortex:
        assert cortex.field("a")["result"] == "one"
        write("(")
        cortex.process.wait_for("The pathways stay as they were")
        assert cortex.field("a")["result"] == "one"
        write("'two'")
        (folder / "b.yaml").write_text("prompt: x")
        eventually(
            lambda: cortex.rest("a").text == "two" and cortex.rest("b", text=1).status_code == 400
        )
        assert cortex.graphql('{ __type(name: "B") { name } }').json()["data"]["__type"]


def test_every_example_runs(tmp_path, provider):
    tag = provider.script(Echo()).prompt
    expected = {
        "rewrite": ({}, "new text alone:\n\n\n"),
        "localize": (
            {"from": "nb", "tags": ["ski"]},
            "en from nb, in 1 way(s).\nKeep its layout.\nIt is about ski.\n\n\n",
        ),
        "keep_names": ({}, "as they are: List every proper name in this:\n\n\n\n"),
        "tech_edit": ({"text": f"Draft{tag}"}, "Draft"),
        "brief": ({"sentences": 2}, "in 2 sentences:\n\n"),
        "restyle": ({}, "a plain style:\n\n"),
        "shout": ({"text": " hi "}, "HI"),
        "release_note": ({"diff": f"package-lock.json\n+a{tag}"}, "for them:\n\n+a"),
        "action_items": (
            {"text": provider.script(provider.script("1. Go").prompt).prompt},
            '["Go"]',
        ),
        "in_tone": ({"text": f"Hi{tag}", "tone": "{{#if"}, "Hi"),
        "word_count": ({"text": " a  b "}, "a b"),
        "direct": ({"topic": "owls"}, "You asked about owls."),
    }
    config = {"models": {"oai-gpt54-mini": model(provider)}}
    with serve(tmp_path, config, CORTEX_PATHWAYS_PATH=str(EXAMPLES)) as cortex:
        for name, (given, ending) in expected.items():
            assert cortex.rest(name, **{"text": tag} | given).text.endswith(ending), name
        cortex.chat(script := provider.script("Hello."), "my-chat-model")
        assert script.requests[0]["messages"][0]["content"] == "Answer in British English."
        counted = cortex.field("word_count", "resultData warnings")
        assert counted == {
            "resultData": '{"wordCount":0}',
            "warnings": ["There were no words to count."],
        }
        assert cortex.field("direct", "resultData") == {"resultData": '{"field":"direct"}'}
        assert "WARNING" not in cortex.process.output
    assert {*expected, "house_model"} == {path.stem for path in EXAMPLES.glob("*.*")}
