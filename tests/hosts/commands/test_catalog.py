"""Defaults, models that end, and `cortex doctor --live`."""

import json
import re
from datetime import date, timedelta

import pytest

from cortex import load_config
from cortex.cli.wizard import PROVIDERS
from cortex.host.report import missing_default
from shared.config.catalog import catalog, end_of, today
from shared.config.memory import USUAL_EMBEDDERS
from shared.config.profiles import known_profiles
from shared.features.media.choice import usual_model
from shared.features.media.pathways import FAMILIES
from tests.support.cortex import cortex_command, model, serve
from tests.support.loopback import serving
from tests.support.processes import ROOT
from tests.support.provider import PROVIDER_KEY, Provider, Say, Script

ENDING = [name for name, entry in known_profiles()["models"].items() if "ends" in entry]
ACCESS = {"api_key": "k", "base_url": "http://localhost:1"}


def with_vendors(*vendors, **settings):
    return load_config({"providers": dict.fromkeys(vendors, ACCESS), **settings}, environ={})


def ending(config, names):
    return [name for name in names if end_of(config.find_model(name)[1]) != date.max]


@pytest.mark.parametrize("vendor", [name for name, entry in catalog().items() if "models" in entry])
def test_no_default_has_an_announced_end(vendor):
    config = with_vendors(vendor)
    defaults = [config.default_model, *config.media_models.values()]
    for is_kind in (lambda m: m.embeds, lambda m: m.type == "OPENAI-REALTIME"):
        defaults += [key for key, each in config.served_models.items() if is_kind(each)][:1]

    assert ending(config, defaults) == []


def test_no_built_in_choice_or_successor_has_an_announced_end():
    config = with_vendors(*catalog())
    names = [usual_model(config, kind, family) for kind, family in FAMILIES.values()]
    names += [f"{vendor}/{name}" for vendor, name in USUAL_EMBEDDERS.items()]
    names.append(f"openai/{config.voice.transcription_model}")
    for name in ENDING:
        names.append(f"{name.partition('/')[0]}/{known_profiles()['models'][name]['successor']}")

    assert ending(config, names) == []


def test_no_example_uses_a_model_with_an_announced_end():
    names = "|".join(re.escape(name.partition("/")[2]) for name in ENDING)
    used = re.compile(rf"""model["']? ?[:=] ?["']?(\w+/)?({names})(?![\w.-])""", re.IGNORECASE)
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("infra/**/*.bicep")]
    files += [*ROOT.glob("examples/**/*.yaml"), *ROOT.glob("examples/**/*.py")]

    assert [
        (file.name, found[0]) for file in files for found in used.finditer(file.read_text())
    ] == []


def test_the_wizard_suggests_the_catalogs_default(tmp_path):
    cortex_command(tmp_path, "setup", stdin="\n\ngrok\n\n")

    config = load_config(tmp_path / "cortex.yaml", environ={PROVIDERS["grok"]: "k"})
    assert config.llm_access.default.model == with_vendors("xai").default_model


def test_a_config_that_names_an_ended_model_is_warned_and_still_loads():
    access = {"default": {"provider": "anthropic", "model": "claude-sonnet-4-5-20250929"}}
    pathways = {"old": {"prompt": "{{text}}", "model": "oai-gpt5"}}

    config = with_vendors(
        "openai", default_model_name="oai-gpt5", llm_access=access, pathways=pathways
    )

    assert [warning.partition(": ")[2] for warning in config.warnings] == [
        "llm_access.default: 'claude-sonnet-4-5-20250929' ended on 2026-11-30. "
        "Use claude-sonnet-5-5.",
        "default_model_name: 'gpt-5' ended on 2026-12-11. Use gpt-6.2-sol.",
    ]


def doctor(folder, config, *flags):
    (folder / "cortex.yaml").write_text(json.dumps(config))
    done = cortex_command(folder, "doctor", *flags)
    return done.returncode, " ".join(done.stdout.split())


class Obliging(Provider):
    """Does as each of the doctor's requests asks."""

    def __init__(self):
        super().__init__()
        self.paths = []

    async def handle(self, request):
        self.paths.append(request.path)
        return await super().handle(request)

    def unscripted(self, text):
        if "`note`" in text:
            return Script((Say(calls=[("note", {"word": "OK"})]),))
        return Script(('{"word": "OK"}',))


@pytest.fixture
def obliging():
    provider = Obliging()
    with serving(provider.handle) as provider.url:
        yield provider


def test_doctor_names_what_ends_soon_and_calls_no_model(obliging, tmp_path):
    day = today() + timedelta(days=30)
    config = {
        "models": {"m": model(obliging, profile={"ends": str(day), "successor": "next"})},
        "providers": {"openai": {"api_key": PROVIDER_KEY, "base_url": obliging.url}},
        "pathways": {"old": {"prompt": "{{text}}", "model": "oai-gpt5"}},
    }

    status, said = doctor(tmp_path, config)

    assert (status, obliging.paths) == (0, [])
    assert f"models.m: 'stand-in' ends on {day}. Use next." in said
    assert "pathways.old.model: 'gpt-5' ended on 2026-12-11" in said


def test_doctor_live_makes_one_call_of_each_kind_to_each_provider(obliging, tmp_path):
    access = {"api_key": PROVIDER_KEY, "base_url": obliging.url}
    vendors = ("openai", "anthropic", "gemini", "bedrock", "azure")

    status, said = doctor(tmp_path, {"providers": dict.fromkeys(vendors, access)}, "--live")

    assert (status, len(obliging.paths), said.count("It works.")) == (0, 18, 18), said
    assert re.search(r"The 18 calls cost \$0\.00\d*[1-9]", said)
    assert "azure was not called" in said


@pytest.mark.parametrize("vendor", [name for name in catalog() if "models" not in catalog()[name]])
def test_a_provider_with_no_default_model_has_a_step_left(vendor):
    assert f"DEFAULT_MODEL_NAME={vendor}/MODEL" in missing_default(with_vendors(vendor))
    assert missing_default(with_vendors(vendor, "openai")) is None
    for name in (f"{vendor}/mine", "cortex-local"):
        assert missing_default(with_vendors(vendor, default_model_name=name)) is None


def test_doctor_and_start_up_say_first_that_a_model_must_be_named(obliging, tmp_path):
    config = {"providers": {"local": {"base_url": obliging.url}}}
    step = "Set DEFAULT_MODEL_NAME=local/MODEL"

    status, said = doctor(tmp_path, config, "--live")
    with serve(tmp_path, config) as cortex:
        started = cortex.process.wait_for("Pathways").output

    assert status == 1
    assert re.search(f"Checks (PROBLEM|warning) {step}", said)
    assert re.search(f"listening on .*\n +To do +{step}", started)
    assert not re.search("local extra|no provider to call", said + started)


def test_doctor_live_says_what_failed_at_which_endpoint(obliging, provider, tmp_path):
    wrong = {"Authorization": "Bearer sk-wrong-0123456789"}
    endpoints = [{"name": "good"}, {"name": "bad", "headers": wrong}]
    models = {"m": model(obliging, endpoints=endpoints), "lazy": model(provider)}

    status, said = doctor(tmp_path, {"models": models}, "--live")

    assert (status, said.count("PROBLEM"), "sk-wrong" in said) == (1, 6, False)
    assert "ok m at endpoint good, tool: It works." in said
    assert re.search(r"PROBLEM m at endpoint bad, plain: .*401.*It said: Bad key", said)
    assert "PROBLEM lazy, schema: Its answer does not fit the schema." in said


def test_a_models_usage_is_found_by_its_name_after_its_provider_is_gone():
    for config in (with_vendors("openai"), with_vendors()):
        assert config.shown_name("oai-gpt41") == "gpt-4.1"
        assert config.model_key("gpt-4.1") == "oai-gpt41"
