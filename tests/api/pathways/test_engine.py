import json
import threading

import openai
import pytest

from tests.support.cortex import paragraphs
from tests.support.processes import eventually
from tests.support.provider import Echo, Say, Script, fail

TWO = ["this is part 0 of a longer text\n", "this is part 1 of a longer text\n"]


def test_a_file_replaces_a_built_in_and_the_config_changes_both(cortex, provider):
    script = provider.script(Echo())

    assert (
        cortex.field("paraphrase", text=script.prompt, kept=2, added=False)["result"] == "Config "
    )
    assert cortex.rest("complete", text="a").status_code == 404


def test_a_callers_text_is_never_a_template_and_never_escaped(cortex, provider):
    script, x = provider.script(Echo()), '<b>{{brand}} & "{{#if"</b>'

    said = cortex.rest("helpers", text=script.prompt, x=x).text

    assert said.split("|") == ['{{brand}} & "{{#if"', json.dumps(x), "10", "<Acme>", x, str(len(x))]


def test_a_chain_joins_its_chunks_for_the_next_step(cortex, provider):
    envelope = cortex.field(
        "chain", "result previousResult", text="".join(TWO), tag=provider.script(Echo()).prompt
    )

    joined = f"<{TWO[0]}>+<{TWO[1]}>"
    assert envelope == {"result": f"[{joined}]", "previousResult": joined}


def test_in_parallel_each_chunk_has_a_chain_of_its_own(cortex, provider):
    said = cortex.rest("apart", text="".join(TWO), tag=provider.script(Echo()).prompt).text

    assert said == f"[<{TWO[0]}>]+[<{TWO[1]}>]"


def test_html_is_cut_between_elements(cortex, provider):
    script, blocks = (
        provider.script(Echo()),
        [f"<p>Part {n}.\nIt has <b>bold</b> words.</p>" for n in range(3)],
    )

    assert cortex.rest("page", text="".join(blocks), tag=script.prompt).text == "".join(blocks)
    assert sorted(script.sent) == blocks


def test_chunks_are_as_large_as_the_model_allows(cortex, provider):
    script, text = provider.script(Echo()), paragraphs(50)

    assert cortex.rest("small", text=text, tag=script.prompt).text == text
    assert 5 <= len(script.requests) <= 9
    refused = cortex.rest("small", text=text, tag="word " * 200)
    assert (refused.status_code, "no room for `text`" in refused.text) == (400, True)


def test_without_chunking_one_end_is_kept_with_a_warning(cortex, provider):
    text, tag = paragraphs(9), provider.script(Echo()).prompt

    tail, head, whole = (
        cortex.field(name, text=text, tag=tag) for name in ("tail", "head", "whole")
    )

    assert (text.endswith(tail["result"]), text.startswith(head["result"])) == (True, True)
    assert 30 < len(tail["result"]) < 60
    assert tail["warnings"] == ["The text was too long for the model, so only its end was used."]
    assert (whole["result"], whole["warnings"]) == (text, [])
    assert "too long" in cortex.rest("head", text=text, tag=tag).headers["x-cortex-warnings"]


def test_input_that_does_not_fit_is_refused_unless_the_pathway_allows_cuts(cortex, provider):
    script = provider.script("Yes.")
    history = [{"role": "user", "content": ["word " * 20]}] * 9

    text = cortex.rest("single", text=paragraphs(9), tag=script.prompt)
    turns = cortex.rest(
        "recall", chatHistory=[*history, {"role": "user", "content": [script.prompt]}]
    )

    assert (text.status_code, "allowCuts: [text]" in text.text) == (400, True)
    assert (turns.status_code, "allowCuts: [history]" in turns.text) == (400, True)
    assert script.requests == []


def test_old_turns_are_left_out_whole(cortex, provider):
    # A random prompt's tokens vary enough to decide whether one more turn fits.
    script = provider.add(Script(("Yes.",), prompt="script-" + "a12b" * 8))
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    turn = [
        {"role": "user", "content": ["word " * 20]},
        {"role": "assistant", "tool_calls": [json.dumps(call)]},
        {"role": "tool", "tool_call_id": "c1", "content": ["done"]},
    ]
    history = [
        {"role": "system", "content": ["Rules."]},
        *turn * 6,
        {"role": "user", "content": [script.prompt]},
    ]

    answer = cortex.graphql(
        "query($h: [MultiMessage]) { talk(chatHistory: $h) { result warnings } }", h=history
    )

    assert answer.json()["data"]["talk"]["warnings"] == [
        "The 15 oldest messages were left out, to fit the model."
    ]
    assert [m["role"] for m in script.requests[0]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "user",
    ]


def test_input_can_be_summarised_first(cortex, provider):
    second = provider.script(Echo())

    assert (
        cortex.rest("digest", text=provider.script(f"gist{second.prompt}").prompt).text
        == "Digest gist"
    )


@pytest.mark.parametrize(
    ("said", "items"),
    [
        ("Here:\n1. a\n2) b\n[3] c\n4- d\n5: e", ["a", "b", "c", "d", "e"]),
        ("1. a\n   more\n\n2. b\nHope that helps.", ["a\nmore", "b"]),
        ("5-star hotel, spa", ["5-star hotel", "spa"]),
        ("1. One\nwhich wraps\n2. Two", ["One\nwhich wraps", "Two"]),
        ("red, 1,000 greens,blue", ["red", "1,000 greens", "blue"]),
        ("3.5 percent\nof it", ["3.5 percent\nof it"]),
        ('```json\n["a, b", "c"]\n```', ["a, b", "c"]),
    ],
)
def test_lists_are_read_in_their_usual_forms(cortex, provider, said, items):
    assert cortex.rest("listed", text=provider.script(said).prompt).json() == items


def test_records_need_a_second_call_only_when_they_are_unclear(cortex, provider):
    clear, second = (
        provider.script("1. Oslo: Norway"),
        provider.script('[{"City": "Rome", "country": "Italy"}]'),
    )
    unclear = provider.script(f"1. Rome lies in Italy {second.prompt}")

    results = [
        cortex.field("records", "result { city country }", text=s.prompt)["result"]
        for s in (clear, unclear)
    ]

    assert results == [
        [{"city": "Oslo", "country": "Norway"}],
        [{"city": "Rome", "country": "Italy"}],
    ]
    assert len(clear.requests) == 1


def test_json_is_unfenced_mended_or_asked_for_again_but_never_guessed(cortex, provider):
    def result(answer):
        return cortex.field("data", text=provider.script(answer).prompt)

    assert result('Sure:\n```json\n{"a": 1}\n```')["result"] == '{"a": 1}'
    assert result("{'a': 1,}")["result"] == '{"a":1}'
    assert result(f"Prose {provider.script('[2]').prompt}")["result"] == "[2]"
    assert result("I cannot [see policy] {sorry}.") == {
        "result": None,
        "warnings": [],
        "errors": ["The model gave no JSON in 3 attempts."],
    }
    assert "cut short" in result(Say('{"a": "hal', finish="length"))["errors"][0]


def test_each_chunks_answer_is_parsed_on_its_own(cortex, provider):
    def result(name, *answers):
        tag = provider.script(Echo(lambda chunk: answers[int(chunk.split()[3])])).prompt
        return cortex.field(name, text=paragraphs(len(answers)), tag=tag)

    assert result("lists", "1. a\n2. b", "- c", '["d"]', "e, f")["result"] == list("abcdef")
    merged = result("datas", '{"names": ["a"], "n": 1}', '{"names": ["b"], "n": 2}')
    assert merged["result"] == '{"names":["a","b"],"n":1}'
    assert merged["warnings"] == ["The chunks' answers differ at $.n, and the first was kept."]


def test_custom_parsers_callbacks_and_types_work(cortex, provider):
    calling = provider.script(
        Say(calls=[("forecast", {})]), Echo(lambda result: f"{result} today.")
    )

    assert cortex.field("parsed", text=provider.script("a b").prompt)["result"] == ["b", "a"]
    assert cortex.field("weather", text=calling.prompt)["result"] == "Rain today."
    assert cortex.field("adder", "total", a=1, b=2) == {"total": 3}
    assert cortex.rest("adder", a=1, b=2).json() == {"total": 3}


def test_the_model_is_the_override_the_pathways_the_arguments_or_the_default(cortex, provider):
    script = provider.script("ok")
    for name, given in [
        ("small", {"modelOverride": "old"}),
        ("small", {}),
        ("chosen", {"model": "fast"}),
        ("chosen", {}),
        ("echo", {}),
    ]:
        cortex.rest(name, text=script.prompt, **given).raise_for_status()

    assert [body["model"] for body in script.requests] == [
        "stand-in",
        "small",
        "stand-in",
        "small",
        "stand-in",
    ]
    assert cortex.rest("chosen", text="a", model="nope").status_code == 404


def test_a_limited_key_needs_the_pathway_and_any_model_that_it_names(cortex):
    key = cortex.key(models=["pathway/chosen"])

    def status(name, **given):
        return cortex.http.post(
            f"/rest/{name}", json={"text": "a", **given}, headers=key
        ).status_code

    assert [
        status("chosen"),
        status("chosen", model="m"),
        status("chosen", modelOverride="m"),
        status("echo"),
    ] == [200, 403, 403, 403]


def test_a_pathways_settings_reach_the_model(cortex, provider):
    script = provider.script(Say("ok", thinking="hm"))

    envelope = cortex.field("tuned", "resultData debug", text=script.prompt)

    (body,) = script.requests
    assert [m["content"] for m in body["messages"]] == ["S Acme", "C", "I", "O", script.prompt]
    assert (body["max_tokens"], body["temperature"]) == (77, 0.5)
    assert json.loads(envelope["resultData"])["thoughts"] == "hm"
    assert "S Acme" in envelope["debug"]
    assert cortex.field("tuned", "debug", cortex.key(), text="a") == {"debug": ""}


@pytest.mark.parametrize(("name", "calls"), [("steady", 2), ("kept", 2), ("echo", 3)])
def test_only_what_is_repeatable_is_cached(cortex, provider, name, calls):
    script = provider.script("Same.")

    said = [
        cortex.field(name, headers=h, text=script.prompt)["result"]
        for h in (None, None, {"cache-control": "no-cache"})
    ]

    assert (said, len(script.requests)) == (["Same."] * 3, calls)


def test_an_answer_that_its_pathway_rejects_is_not_cached(cortex, provider):
    script = provider.script(["Bananas", "Sport"])

    answers = [
        cortex.rest("categorize", text=script.prompt, categories="Sport, News") for _ in range(3)
    ]

    assert ([a.status_code for a in answers], len(script.requests)) == ([502, 200, 200], 2)


def test_an_inline_call_races_in_process(cortex, provider):
    script = provider.script([Say("Stalled", hold=threading.Event()), "Quick"])

    assert cortex.rest("raced", text=script.prompt).text == "Quick"
    eventually(lambda: script.abandoned)


@pytest.mark.parametrize(
    ("mood", "status", "message"),
    [
        ("refuse", 400, "text: is too dull"),
        ("crash", 500, "The pathway 'moody' failed (KeyError). The server's log has the cause."),
        ("hang", 504, "'moody' had not finished after 1 s (the pathway's `timeout`)."),
        ("loop", 500, "Pathways call each other more than 10 deep."),
        ("complain", 502, "Half of it is missing."),
    ],
)
def test_a_failure_is_a_status_on_rest_and_an_error_in_the_envelope(cortex, mood, status, message):
    response = cortex.rest("moody", mood=mood)

    assert (response.status_code, response.json()["error"]["message"]) == (status, message)
    assert cortex.field("moody", mood=mood)["errors"] == [message]


def test_a_client_that_does_not_read_the_envelopes_errors_is_told_too(cortex, provider):
    text = provider.script(fail(400, "No good.")).prompt

    bare = cortex.graphql("query($t: String) { echo(text: $t) { result } }", t=text).json()
    told = cortex.graphql(
        "query($t: String) { echo(text: $t) { ...all } } fragment all on Echo { errors }", t=text
    ).json()

    assert "No good." in bare["errors"][0]["message"]
    assert ("errors" in told, "No good." in told["data"]["echo"]["errors"][0]) == (False, True)


def test_a_cut_off_or_filtered_answer_does_not_look_whole(cortex, provider):
    short = provider.script(Say("Hal", finish="length")).prompt
    cut, refused = cortex.field("brief", text=short), cortex.rest("echo", text=short)
    filtered = cortex.rest("echo", text=provider.script(Say("Hal", finish="content_filter")).prompt)

    assert ("cut short" in cut["warnings"][0], filtered.status_code) == (True, 422)
    assert (refused.status_code, "allowCuts: [answer]" in refused.text) == (422, True)


def test_repeatable_code_in_a_job_may_gather_and_catch_but_not_wander(cortex, provider):
    def job(mood, script):
        return cortex.finished(
            cortex.rest("moody", mood=mood, text=script.prompt, **{"async": True}).text
        )

    assert job("together", provider.script(Echo()))["output"] == '["1","2"]'
    assert (
        job("fall back", provider.script(Echo(lambda text: text or fail(400))))["output"] == "again"
    )
    assert job("random", provider.script("a"))["error"]["code"] == "pathway_not_repeatable"


def test_a_pathways_run_takes_no_messages(cortex, provider):
    hold = threading.Event()
    request = cortex.rest(
        "echo", text=provider.script(Say("a", hold=hold)).prompt, **{"async": True}
    ).text

    refused = cortex.http.post(f"/v1/runs/{request}/messages", json={"text": "Hi"})
    hold.set()

    assert (refused.status_code, cortex.finished(request)["status"]) == (409, "completed")


def test_as_a_model_it_streams_passes_tools_on_and_fails_by_status(cortex, provider):
    script = provider.script(Say("One two", [("f", {"a": 1})]))
    tools = [{"name": "f", "input_schema": {"type": "object"}}]

    with cortex.anthropic.messages.stream(
        model="my-front", messages=script.messages, tools=tools, max_tokens=9
    ) as stream:
        pieces, message = list(stream.text_stream), stream.get_final_message()

    assert (pieces, message.content[1].input, message.stop_reason) == (
        ["One", " two"],
        {"a": 1},
        "tool_use",
    )
    assert (script.requests[0]["max_tokens"], message.usage.output_tokens) == (9, 5)
    assert {"my-front", "my-completer"} <= {model.id for model in cortex.openai.models.list()}
    assert cortex.rest("front").status_code == 404
    with pytest.raises(openai.BadRequestError):
        cortex.chat(provider.script(fail(400)), "my-front", stream=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_as_a_completion_model_it_takes_its_parameters_from_the_body(cortex, provider):
    prompt = provider.script(Echo()).prompt

    answer = cortex.openai.completions.create(
        model="my-completer", prompt=prompt, extra_body={"mood": "wild"}
    )

    assert answer.choices[0].text == " wild"


def test_a_model_with_a_public_name_has_a_field(cortex, provider):
    script = provider.script(Say(calls=[("f", {})]))
    query = (
        "query($m: [MultiMessage], $t: String) { sys_rest_streaming_m(messages: $m, tools: $t) { "
        "resultData } }"
    )

    answer = cortex.graphql(
        query, m=script.messages, t='[{"type": "function", "function": {"name": "f"}}]'
    )

    data = json.loads(answer.json()["data"]["sys_rest_streaming_m"]["resultData"])
    assert (data["finishReason"], data["toolCalls"][0]["function"]["name"]) == ("tool_calls", "f")
