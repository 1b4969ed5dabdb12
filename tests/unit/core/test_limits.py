"""Bad and huge input is refused, or takes time in line with its size.

Nothing here is timed. Where a fault would take hours, the suite's own time limit finds it.
"""

import json
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, TypeAdapter, ValidationError

from shared.config.document import read_document
from shared.core import json_input, schemas
from shared.core.errors import ConfigError, InvalidRequest, TooLarge
from shared.core.json_input import read_json
from shared.core.json_text import as_json_text
from shared.core.offload import LARGE, off_loop_if_large
from shared.core.patterns import is_whole_match
from shared.core.schemas import flaw, output_flaw, violation
from shared.core.validation import failing_fast
from shared.features.pathways import templates
from shared.features.pathways.builtin.subtitles import read_subtitles
from shared.features.pathways.parsing import as_list, as_records
from shared.features.pathways.templates import Renderer
from shared.features.planning.blueprints import Blueprint
from shared.features.planning.outputs import WHOLLY_FENCED
from shared.llm import tokens
from shared.runs.scrubbing import scrubbed, scrubbed_input
from shared.tools.commands import RECKLESS

BACKTRACKS = "^(a|aa)+$"
NEARLY = "a" * 80 + "!"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0]) | st.text('a"\\,[{', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('ab"', max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)
QUICK = settings(max_examples=60, derandomize=True, deadline=None)


def test_a_title_that_breaks_its_pattern_is_refused():
    schema = {"properties": {"title": {"pattern": "^([A-Za-z0-9]+[ -]?)*$"}}}

    _, message = violation(schema, {"title": "Quarterly report for the northern region (final)"})

    assert message.startswith("'Quarterly report")
    assert violation(schema, {"title": "Quarterly report for the northern region"}) is None


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": BACKTRACKS}, NEARLY),
        ({"not": {"pattern": BACKTRACKS}}, NEARLY),
        ({"items": {"$schema": DIALECT, "pattern": BACKTRACKS}}, [NEARLY]),
        ({"additionalProperties": False, "patternProperties": {BACKTRACKS: {}}}, {NEARLY: 1}),
        ({"unevaluatedProperties": False, "patternProperties": {BACKTRACKS: {}}}, {NEARLY: 1}),
    ],
)
def test_no_keyword_lets_a_pattern_backtrack_for_ever(schema, value):
    assert "could not be matched" in violation(schema, value)[1]


def test_a_results_schema_is_refused_if_a_rule_of_it_cannot_be_checked():
    closed = {"unevaluatedProperties": False}

    assert output_flaw(closed) is None
    assert "additionalProperties" in output_flaw(closed | {"patternProperties": {"^a": {}}})


def test_an_untrusted_schema_cannot_leave_its_limits_by_naming_its_dialect():
    schema = {"items": {"$schema": DIALECT, "pattern": BACKTRACKS}}

    assert violation(schema, [NEARLY], is_trusted=False) is None


@QUICK
@given(VALUES)
def test_the_rewritten_keywords_judge_as_the_library_does(value):
    schema = {
        "pattern": "^a",
        "uniqueItems": True,
        "properties": {"b": {}},
        "patternProperties": {"^a": {"type": ["string", "array"]}},
        "additionalProperties": {"type": "boolean"},
    }
    assert (violation(schema, value) is None) == Draft202012Validator(schema).is_valid(value)


def test_many_objects_are_told_apart_without_comparing_each_pair():
    rows = [{"n": n} for n in range(50_000)]

    assert violation({"uniqueItems": True}, [*rows, {"n": True}]) is None
    assert violation({"uniqueItems": True}, [{"n": 1}, {"n": 1.0}])


def test_a_check_that_runs_out_of_time_fails_only_a_trusted_schema(monkeypatch):
    monkeypatch.setattr(schemas, "TRUSTED_SECONDS", -1)
    monkeypatch.setattr(schemas, "UNTRUSTED_SECONDS", -1)
    schema = {"items": {"type": "integer"}}

    assert "takes too long" in violation(schema, [1] * 100)[1]
    assert violation(schema, [1] * 100, is_trusted=False) is None
    assert violation(schema, ["one"], is_trusted=False)


def test_a_sound_schema_is_examined_once(monkeypatch):
    assert flaw({"minimum": 1}) is None
    assert flaw({"minimum": True})
    assert flaw({"minimum": True})
    monkeypatch.delattr(Draft202012Validator, "check_schema")

    assert flaw({"minimum": 1}) is None


def test_a_pattern_in_the_config_cannot_backtrack_for_ever():
    config = SimpleNamespace(security=SimpleNamespace(secret_scrub_patterns=[BACKTRACKS]))

    assert scrubbed(config, "aaa") == "[redacted]"
    assert scrubbed(config, NEARLY).startswith("[redacted: this text took too long")
    with pytest.raises(InvalidRequest, match="secret_scrub_patterns"):
        scrubbed_input(config, NEARLY)
    assert not is_whole_match(BACKTRACKS, NEARLY)


def test_validation_stops_at_the_first_wrong_item_of_every_collection():
    class Order(BaseModel):
        counts: list[int] | None
        type: dict[str, int]
        default: dict = {"type": "list"}

    shape = failing_fast(TypeAdapter(list[Order]))
    wrong = {"counts": ["x"] * 9, "type": dict.fromkeys("abc", "x")}

    with pytest.raises(ValidationError) as caught:
        shape.validate_python([wrong] * 9)

    assert [error["loc"] for error in caught.value.errors()] == [(0, "counts", 0), (0, "type", "a")]
    assert shape.validate_python([{"counts": None, "type": {}}])[0].default == {"type": "list"}


@pytest.mark.parametrize(
    ("make", "most", "problem"),
    [
        (lambda count: [[]] * (count - 1), json_input.MAX_CONTAINERS, "100000 objects and lists"),
        (lambda count: [0] * count, json_input.MAX_VALUES, "500000 values"),
        (lambda count: [dict.fromkeys(map(str, range(count)))], json_input.MAX_FIELDS, "fields"),
    ],
)
def test_json_is_read_up_to_each_limit(make, most, problem):
    assert read_json(json.dumps(make(most)), "body") == make(most)
    with pytest.raises(TooLarge, match=problem):
        read_json(json.dumps(make(most + 1)), "body")


@pytest.mark.parametrize("ending", ["", "\\", '"', '\\"'])
def test_what_is_inside_a_string_counts_for_no_limit(ending):
    texts = ['{"[,' * 60_000 + ending] * 2

    assert read_json(json.dumps(texts), "body") == texts
    with pytest.raises(TooLarge):
        read_json(json.dumps(texts)[:-1] + ",[]" * json_input.MAX_CONTAINERS + "]", "body")


async def test_only_large_input_leaves_the_event_loop():
    def thread_for(_):
        return threading.current_thread()

    here = threading.current_thread()

    assert await off_loop_if_large(thread_for, {"a": ["b"]}) is here
    assert await off_loop_if_large(thread_for, {"a": ["b" * LARGE]}) is not here
    assert await off_loop_if_large(thread_for, [None] * LARGE) is not here


@pytest.mark.parametrize(
    "template",
    [
        "{{toJSON " + "(toJSON " * 24 + "text" + ")" * 24 + "}}",
        "{{#each items}}{{#each ../items}}{{@root.long}}{{/each}}{{/each}}",
        "{{#each items}}{{#each ../items}}{{stripHTML @root.long}}{{/each}}{{/each}}",
    ],
)
def test_a_template_cannot_make_much_from_little(template):
    variables = {"text": '"', "items": [1] * 100, "long": f"<{'a' * 10_000}>"}

    with pytest.raises(InvalidRequest, match=r"makes more than 4\d{6} characters"):
        Renderer((), 0).fill(template, variables)


def test_a_template_may_repeat_a_long_argument():
    text = "a" * templates.FREE_CHARACTERS

    assert Renderer((), 0).fill("{{#if text}}{{text}}{{/if}}{{text}}", {"text": text}) == text * 2


def test_every_tag_in_a_loop_counts_as_a_step(monkeypatch):
    monkeypatch.setattr(templates, "MAX_STEPS", 100)

    with pytest.raises(InvalidRequest, match="100 steps"):
        Renderer((), 0).fill("{{#each items}}" + "{{x}}" * 20 + "{{/each}}", {"items": [1] * 9})


def test_a_million_blanks_are_split_and_do_not_fit():
    text = "a" + " " * 1_200_000 + "b"

    assert "".join(tokens.split(text, 120_000)) == text
    assert not tokens.fits(text, 120_000)


def test_the_guess_for_a_long_text_is_near_that_for_its_parts():
    parts = ["The harbour opens early. " * 6000, '{"n": 12345}, ' * 10_000, "港口" * 50_000]

    assert tokens.guess("".join(parts)) == pytest.approx(sum(map(tokens.guess, parts)), rel=0.02)
    assert tokens.is_guessed_over("one two three", 2)
    assert not tokens.is_guessed_over("one two three", 3)


def test_long_runs_of_one_character_are_parsed():
    length = 500_000
    timing = "00:00:01,000 --> 00:00:02,000"
    (cue,), _ = read_subtitles(timing + "\r" * length + "a\nb")

    assert cue.text == "a\nb"
    assert as_records(f"1. Oslo{' ' * length}a city", ["name", "kind"]) is None
    assert as_list("1. a\n b\n2.\n c") == ["a\nb", "c"]
    assert not WHOLLY_FENCED.fullmatch("```" + "a" * length)
    assert not RECKLESS.search("\n" * length + "dd " * 5000)
    assert RECKLESS.search("ls\n\n sudo ls")
    assert len(Blueprint.read(f"## a{' ' * length}b \nc").parts) == 2
    assert as_json_text("[" + "{" * 100_000) is None


def test_aliases_that_multiply_are_refused_with_their_line(tmp_path):
    lines = ["l0: &l0 [a, a, a, a, a, a, a, a, a]"]
    lines += [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 9)]
    file = tmp_path / "cortex.yaml"

    file.write_text("\n".join(lines[:2]))
    assert read_document(file).data["l1"] == [["a"] * 9] * 9
    file.write_text("\n".join(lines))
    with pytest.raises(ConfigError, match=r"cortex\.yaml:6: has more than 100000 values"):
        read_document(file)
