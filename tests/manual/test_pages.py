"""The manual as a whole: its length, its links, and that its reference is the code's."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command
from typer.testing import CliRunner

from cortex.cli.main import app
from cortex.cli.topics import TOPICS
from docs import generate
from docs.generate import commands as command_reference
from docs.generate import docstrings, routes, settings
from docs.generate.markdown import anchor
from shared.config import Config
from tests.manual.pages import GENERATED, WRITTEN, blocks, commands, name_of
from tests.support.processes import ROOT

MOST_WORDS = 25_000
EVERY_PAGE = [*WRITTEN, *GENERATED, ROOT / "CHANGELOG.md"]


def links_in(page):
    for token in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        for child in token.children or ():
            address = child.attrs.get("href") or child.attrs.get("src")
            if address and not address.startswith(("http:", "https:")):
                name, _, fragment = address.partition("#")
                yield (page.parent / name).resolve() if name else page, fragment


def anchors_in(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    return {anchor(heading) for heading in re.findall(r"^#+ (.*)", text, re.MULTILINE)}


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in WRITTEN) <= MOST_WORDS


def test_every_link_leads_somewhere_and_every_page_is_linked_to():
    anchors = {page: anchors_in(page) for page in EVERY_PAGE}
    links = [(page, *link) for page in EVERY_PAGE for link in links_in(page)]

    broken = [
        f"{page.name}: {target.name}#{fragment}"
        for page, target, fragment in links
        if not target.exists() or (fragment and fragment not in anchors[target])
    ]
    linked = {target for page, target, _ in links if target != page}

    assert broken == []
    assert set(EVERY_PAGE) - linked == set()


def test_every_page_that_the_code_names_exists():
    folders = (*docstrings.PACKAGES, "benchmarks", "examples", "infra")
    files = [ROOT / "Dockerfile", ROOT / "azure.yaml"]
    files += [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}

    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_page_with_an_example_is_followed_by_a_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_*.py"))
    pages = [name_of(page) for page in WRITTEN if blocks(name_of(page))]

    assert [page for page in pages if f'"{page}"' not in tests] == []


def test_every_command_in_the_manual_takes_its_arguments(monkeypatch):
    monkeypatch.setenv("AZURE_RESOURCE_GROUP", "rg-shop")
    scripts = [block for page in WRITTEN for block in blocks(name_of(page))]
    shown = [line for block in scripts if block.language == "sh" for line in commands(block.code)]
    plain = [line.replace("\\\n", "") for line in shown if re.fullmatch(r"cortex [^|>$]*", line)]
    root = get_command(app)

    assert len(plain) > 30
    for line in plain:
        command, words = root, shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert not command.hidden
        assert command.make_context("cortex", words).args == []


@pytest.mark.parametrize("name", generate.PAGES)
def test_the_reference_is_up_to_date(name):
    kept = (generate.FOLDER / f"{name}.md").read_text()

    assert kept == generate.written(name), "Run `uv run python -m docs.generate`."


def test_the_reference_explains_every_setting_and_route():
    found = settings.settings(Config)
    unexplained = [settings.key_of(place) for place, field in found if not settings.meaning(field)]
    for route in (route for same in routes.routes_by_tag().values() for route in same):
        if not docstrings.of(route.endpoint):
            unexplained.append(route.path)

    assert unexplained == []


def test_the_reference_names_every_type_of_event():
    files = [ROOT / "shared/runs/events.py", *ROOT.glob("shared/features/planning/**/*.py")]
    files += [
        file for file in ROOT.glob("shared/features/**/*.py") if "def event(" in file.read_text()
    ]
    code = "".join(file.read_text() for file in files)
    sent = re.findall(r'(?:"type": |note\(\s*)"([a-z]+\.[a-z]+)"', code)
    reference = generate.written("events")

    assert len(sent) > 20
    assert [name for name in sent if f"`{name}`" not in reference] == []


def test_help_has_each_command_under_a_topic_and_no_value_for_a_flag():
    root = get_command(app)
    shown = {name for name, command in root.commands.items() if not command.hidden}
    every = [words for words, _ in command_reference.commands(root, ())]
    helps = [CliRunner().invoke(app, [*words, "--help"]) for words in [(), ("keys",), every[2]]]

    assert shown == {name for names in TOPICS.values() for name in names}
    assert [topic for topic in TOPICS if topic not in helps[0].output] == []
    assert [each.exit_code for each in helps] == [0, 0, 0]
    assert "--reload" in helps[2].output
    assert "<bool>" not in "".join(each.output for each in helps)
