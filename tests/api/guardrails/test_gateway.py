import json

import anthropic
import openai
import pytest

from cortex import ConfigError, load_config
from shared.llm.guardrails.guard import Guardrails
from shared.llm.guardrails.verdicts import PLACEHOLDER
from tests.api.gateway.conftest import PROTOCOLS
from tests.api.guardrails.conftest import CARD, EMAIL, MASK, RULES, leaks, stored_bytes
from tests.support.clients import ERRORS, Chat, Messages, Responses
from tests.support.cortex import model
from tests.support.processes import eventually
from tests.support.provider import Echo, Raw, Say, Script

CLIENTS = (Chat, Messages, Responses)
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture(scope="module")
def masked(guarded):
    return guarded(MASK)


def chat(cortex, content, **fields):
    body = {"model": "chat", "messages": [{"role": "user", "content": content}], **fields}
    return cortex.http.post("/v1/chat/completions", json=body)


def refusal(response):
    assert response.status_code == 400, response.text
    return response.json()["error"]


@pytest.mark.parametrize("target", PROTOCOLS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_card_is_masked_both_ways_in_every_pair_of_protocols(masked, provider, client, target):
    # The stand-in sends a word at a time, so each card comes in four chunks.
    calls = [("weather", {"city": f"at {CARD}"})]
    thinking = "" if target == "chat" else f"It is {CARD} then."
    script = provider.script(Say(f"Order 1042: {CARD}.", calls, thinking=thinking), f"To {EMAIL}")
    talk = client(masked, target, f"{script.prompt} Pay with {CARD}", stream=True)

    first = talk.ask()
    assert not leaks(talk.reply.to_dict())
    talk.give_results(f"Sent to {EMAIL}")
    talk.stream = False
    second = talk.ask()

    (card,) = set(PLACEHOLDER.findall(json.dumps(script.requests[0])))
    assert first.text == f"Order 1042: {card}."
    assert first.calls == [("weather", {"city": f"at {card}"})]
    assert second.text.startswith("To [EMAIL_")
    assert second.text.removeprefix("To ") in json.dumps(script.requests[1])
    assert not leaks(script.requests)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_block_is_an_error_of_each_protocol(guarded, provider, client, stream):
    strict = guarded({"pii": "block"})
    script = provider.script(f"Well then, it is {CARD} of course.")

    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)) as on_input:
        client(strict, "chat", f"{script.prompt} {CARD}", stream=stream).ask()
    assert script.requests == []
    with pytest.raises(ERRORS) as on_output:
        client(strict, "chat", script.prompt, stream=stream).ask()

    for error, subject in ((on_input.value, "the input"), (on_output.value, "the answer")):
        assert "guardrail_blocked" in str(error.body)
        assert f"blocked {subject}. It holds a card number." in str(error.body)
        assert not leaks(error.body)


def test_the_servers_guardrails_add_to_a_keys_and_cannot_be_loosened(
    start_cortex, tmp_path, provider
):
    config = {"models": {"chat": model(provider)}, "guardrails": MASK}
    script = provider.script(Echo())
    with start_cortex(tmp_path, config) as cortex:
        lax = cortex.key(guardrails={"pii": {"email": "mask", "iban": "block"}, "allow": ["*@*"]})
        cortex.http.headers.update(lax)
        del cortex.http.headers["authorization"]

        answer = chat(cortex, f"{script.prompt} {CARD} {EMAIL}", guardrails={"pii": {}})
        blocked = chat(cortex, "DE89370400440532013000")

    assert answer.headers["x-cortex-dropped"] == "guardrails"
    assert len(PLACEHOLDER.findall(script.sent[0])) == 2
    assert refusal(blocked)["code"] == "guardrail_blocked"


def test_without_guardrails_nothing_changes(cortex, provider):
    script = provider.script(Echo())

    assert CARD in chat(cortex, f"{script.prompt} {CARD}").text


def test_no_other_field_or_route_takes_a_value_to_a_provider(masked, provider):
    script = provider.script("Fine.")
    text = f"{script.prompt} {CARD}"
    tool = {"name": "t", "description": f"Mails {EMAIL}", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": tool}]
    prediction = {"type": "content", "content": CARD}

    chat(masked, text, metadata={"to": EMAIL}, stop=[CARD], prediction=prediction, tools=tools)
    masked.http.post("/v1/completions", json={"model": "instruct", "prompt": text})
    masked.openai.embeddings.create(model="embedder", input=[text, EMAIL])
    masked.rest("shout", text=text).raise_for_status()
    masked.field("shout", text=text + ".")
    job = masked.field("shout", text=text + "!", async_=True)["result"]
    list(masked.progress(job))
    stored = masked.openai.responses.create(model="responses", input=text)
    asked = [{"role": "user", "content": text}]
    assert masked.anthropic.messages.count_tokens(model="claude", messages=asked).input_tokens

    assert len(script.requests) == 7
    assert not leaks(script.requests)
    assert not leaks(masked.openai.responses.input_items.list(stored.id).to_dict())
    assert CARD.encode() not in stored_bytes(masked)


def test_a_batch_has_its_keys_guardrails(masked, provider):
    script = provider.script(f"It is {CARD}")
    body = {"model": "chat", "messages": [{"role": "user", "content": f"{script.prompt} a@b.co"}]}
    line = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": body}
    client = masked.openai
    file = client.files.create(file=("in.jsonl", json.dumps(line).encode()), purpose="batch")
    batch = client.batches.create(
        input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
    )

    output = eventually(lambda: client.batches.retrieve(batch.id).output_file_id)

    assert "It is [CARD_" in client.files.content(output).text
    assert script.sent[0].startswith(" [EMAIL_")


def test_what_cannot_be_read_is_refused_unless_media_is_allowed(masked, guarded, provider):
    script = provider.script("A cat.")
    with_picture = [{"type": "text", "text": script.prompt}, PICTURE]
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    tokens = {"model": "embedder", "input": [1, 2]}

    for response in (
        chat(masked, with_picture),
        chat(masked, [sound]),
        chat(masked, script.prompt, n=2),
        masked.http.post("/v1/embeddings", json=tokens),
        masked.http.post("/v1/realtime/client_secrets", json={"session": {"model": "chat"}}),
    ):
        assert refusal(response)["code"] == "guardrail_unsupported"
    assert script.requests == []
    assert "A cat." in chat(guarded(MASK | {"media": "allow"}), with_picture).text


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("messages", {"inference_geo": "us"}),
        ("chat/completions", {"web_search_options": {}}),
        ("chat/completions", {"logit_bias": {"13": -100}}),
        ("chat/completions", {"guided_json": {"type": "object"}}),
    ],
)
def test_a_field_that_would_change_the_answer_is_refused_not_dropped(masked, path, fields):
    asked = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
    body = {"model": "chat", **({} if "input" in fields else asked), **fields}

    error = refusal(masked.http.post(f"/v1/{path}", json=body))

    assert f"cannot check a request with this '{[*fields][-1]}" in error["message"]


def test_a_cached_prefix_keeps_its_marks_and_is_the_same_each_time(masked, provider):
    script = provider.script("Fine.")
    mark = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": f"{script.prompt} The user is {EMAIL}.", **mark}]
    tools = [{"name": "t", "input_schema": {"type": "object"}, **mark}]

    for question in ("One?", "Two?"):
        asked = [{"role": "user", "content": question}]
        masked.anthropic.messages.create(
            model="claude", max_tokens=9, system=system, tools=tools, messages=asked
        )

    first, second = ([*request["tools"], *request["system"]] for request in script.requests)
    assert first == second
    assert [part["cache_control"] for part in first] == [mark["cache_control"]] * 2


def test_file_search_works_and_its_passages_are_masked(masked, provider):
    client = masked.openai
    store = client.vector_stores.create(name="notes").id
    file = ("a.txt", b"Refunds go to bo@example.org.")
    client.vector_stores.files.upload_and_poll(
        vector_store_id=store, file=file, poll_interval_ms=20
    )
    script = provider.script(Say(calls=[("file_search", {"query": "refunds"})]), "To Bo.")
    tools = [{"type": "file_search", "vector_store_ids": [store]}]

    answer = client.responses.create(model="chat", input=script.prompt, tools=tools)

    assert answer.output_text == "To Bo."
    assert "Refunds go to [EMAIL_" in script.results[0]


def test_on_cosmos_masking_without_an_encryption_key_stops_the_start(tmp_path):
    config = {"guardrails": MASK, "cosmos": {"endpoint": "https://store.example"}}
    (tmp_path / "cortex.yaml").write_text(json.dumps(config))
    with_key = {"CORTEX_ENCRYPTION_KEY": "k" * 32}

    Guardrails(load_config(tmp_path / "cortex.yaml", environ=with_key), None).check_has_key()
    with pytest.raises(ConfigError, match="`pii` needs CORTEX_ENCRYPTION_KEY"):
        Guardrails(load_config(tmp_path / "cortex.yaml", environ={}), None).check_has_key()


def test_a_citation_follows_its_words_past_a_mask(masked, provider):
    text = f"Pay {CARD} at the shop today."
    cited = {"url": "https://shop.example", "title": "Shop", "start_index": 31, "end_index": 35}
    message = {"content": text, "annotations": [{"type": "url_citation", "url_citation": cited}]}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})

    said = chat(masked, provider.script(Raw(200, body.encode())).prompt).json()["choices"][0]

    span = said["message"]["annotations"][0]["url_citation"]
    assert said["message"]["content"][span["start_index"] : span["end_index"]] == "shop"


def test_a_function_rewrites_and_blocks_at_each_stage(guarded, provider):
    ruled = guarded(RULES)
    script = provider.script(Say("It was EMP-7 who did it.", [("now", {"city": "EMP-8"})]))

    heard = Chat(ruled, "chat", f"{script.prompt} EMP-12", stream=True).ask()

    assert script.sent == [" [employee]"]
    assert heard.text == "It was [employee] who did it."
    assert heard.calls == [("now", {"city": "[employee]"})]
    for prompt, said, why in (
        ("block-input", "", "'house_rules' blocked the input. That is against the house rules."),
        ("ask-input", "", "It takes an approval, and nobody can be asked here."),
        ("", "Fine so far, but block-output", "blocked the answer"),
        ("", Say(calls=[("now", {"city": "block-tool_arguments"})]), "blocked a tool call"),
    ):
        response = chat(ruled, f"{provider.script(said).prompt} {prompt}", stream=True)
        assert why in response.text
        assert "Fine" not in response.text


@pytest.mark.parametrize(
    ("check", "why"),
    [
        ("crashing", "It failed (RuntimeError)."),
        ("vague", "It failed (TypeError)."),
        ({"function": "endless", "timeout_seconds": 0.01}, "It did not answer within 0.01 s."),
        ({"block_if": "It is rude.", "model": "gone"}, "It failed (model_not_found)."),
    ],
)
def test_a_check_that_fails_blocks(guarded, provider, check, why):
    script = provider.script("Hello.")

    error = refusal(chat(guarded({"checks": [check]}), script.prompt))

    assert (error["code"], script.requests) == ("guardrail_blocked", [])
    assert error["message"].endswith(why)


def test_a_check_that_meets_a_spent_budget_says_so(guarded, provider, caplog):
    script = provider.script("Hello.")
    spent = guarded({"checks": [{"block_if": "It is rude."}]}, budget={"daily": 0})

    answers = [chat(spent, script.prompt), chat(spent, script.prompt, model="cortex-agent")]

    refusals = [(answer.status_code, answer.json()["error"]["code"]) for answer in answers]
    assert refusals == [(429, "budget_exceeded")] * 2
    assert script.requests == []
    assert not any(record.exc_info for record in caplog.records)


@pytest.mark.parametrize(("verdict", "status"), [("No.", 200), ("YES", 400), ("Perhaps", 400)])
def test_a_model_judges_the_masked_text(guarded, provider, verdict, status):
    judge = provider.add(Script((verdict,)))
    check = {"block_if": f"It is rude. {judge.prompt}", "stages": ["input"]}

    response = chat(guarded(MASK | {"checks": [check]}), f"You and your {CARD}")

    assert response.status_code == status
    assert "You and your [CARD_" in judge.sent[0]


def test_a_key_cannot_shed_its_guardrails_or_run_its_own_code(cortex, guarded):
    admin = guarded(MASK, role="operator")
    made = admin.http.post("/v1/keys", json={}).json()
    code = {"guardrails": {"checks": ["json:loads"]}}

    assert made["guardrails"]["pii"]["card"] == "mask"
    for weaker in (None, {}, {"pii": {"card": "mask"}}, MASK | {"allow": ["*"]}):
        change = {"guardrails": weaker}
        assert admin.http.post("/v1/keys", json=change).status_code == 403
        assert admin.http.patch(f"/v1/keys/{made['id']}", json=change).status_code == 403
    assert admin.http.post("/v1/keys", json={"guardrails": {"pii": "block"}}).is_success
    for path in ("/v1/keys", "/v1/entities"):
        assert "guardrail_functions" in refusal(cortex.http.post(path, json=code))["message"]


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("{pi: mask}", "guardrails.pi"),
        ("{pii: true}", "should be mask or block"),
        ("{pii: {ssn: mask}}", "'card'"),
        ("{pii: mask, reveal: [refund]}", "can only be set on an agent"),
        ("{checks: [{model: m}]}", "needs exactly one of"),
    ],
)
def test_a_mistake_stops_the_start(tmp_path, written, why):
    (tmp_path / "cortex.yaml").write_text(f"guardrails: {written}")

    with pytest.raises(ConfigError, match=why):
        load_config(tmp_path / "cortex.yaml", environ={})
