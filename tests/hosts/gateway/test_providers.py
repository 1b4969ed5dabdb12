"""A key is enough for each vendor, whose address is here replaced by the stand-in's."""

import json
from base64 import b64decode
from struct import unpack
from uuid import uuid4

import httpx
import openai
import pytest

from cortex import load_config
from shared.accounts.prices import _published
from shared.config.catalog import vendor_of
from shared.config.models import ModelConfig
from shared.llm.conversation import Usage
from tests.support.cortex import cortex_command
from tests.support.provider import fail
from tests.support.studio import MEDIA_NAMES

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def cortex(vendors):
    return vendors


def test_every_model_in_the_catalog_answers_and_has_a_price(cortex):
    names = [
        listed.id
        for listed in cortex.openai.models.list()
        if "/" not in listed.id or listed.owned_by == "groq"
    ]
    for name in set(names) - {"cortex-agent", "dotted", "installed", "deployment", "sized"}:
        if "embed" in name:
            assert cortex.openai.embeddings.create(model=name, input="a").data
        elif not MEDIA_NAMES.search(name):
            reply = cortex.openai.chat.completions.create(model=name, messages=HELLO, max_tokens=99)
            assert reply.choices[0].message.content == "Hello."

    assert "ollama-qwen3:4b" in names
    assert not {"gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro", "grok-3"} & set(names)
    rows = cortex.http.get("/v1/usage?group_by=model").json()["data"]
    assert [row["model"] for row in rows if row["unpriced_requests"]] == []


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai/gpt-9-codex", "/responses"),
        ("azure/my-deployment", "/openai/v1/chat/completions"),
        ("anthropic/claude-next", "/v1/messages"),
        ("azure_ai/claude-next", "/anthropic/v1/messages"),
        ("gemini/gemini-9/../x", "/v1beta/models/gemini-9%2F..%2Fx:generateContent"),
        (
            "vertex/gemini-9",
            "/v1/projects/p1/locations/global/publishers/google/models/gemini-9:generateContent",
        ),
        (
            "claude-46-sonnet-vertex",
            "/v1/projects/p1/locations/global/publishers/anthropic/models/claude-sonnet-4-6:rawPredict",
        ),
        ("bedrock/arn:aws:bedrock:a/b", "/model/arn%3Aaws%3Abedrock%3Aa%2Fb/converse"),
        ("grok/grok-9", "/chat/completions"),
        ("local/org/model", "/chat/completions"),
        ("ollama/llama3:8b", "/api/chat"),
        ("deployment", "/deployments/d1/chat/completions?api-version=2024-10-21"),
    ],
)
def test_a_model_is_reached_at_its_vendors_path(cortex, provider, name, path):
    script = provider.script("Hi.")

    assert cortex.chat(script, name).choices[0].message.content == "Hi."
    assert script.calls[0].raw_path == path


def test_a_vendors_name_for_a_model_is_that_model_or_a_404(cortex, provider):
    listed = cortex.http.post(
        "/v1/chat/completions", json={"model": "openai/gpt-4o", "messages": HELLO}
    )

    assert listed.headers["x-cortex-model"] == "gpt-4o"
    run = cortex.start_run(provider.script("Hi."), entity="_plain", model="oai-gpt4o")
    cortex.finished(run)
    for part in ("steps", "prompts"):
        assert cortex.http.get(f"/v1/runs/{run}/{part}").json()["data"][0]["model"] == "gpt-4o"
    with pytest.raises(openai.NotFoundError):
        cortex.chat(provider.script(fail(404)), "openai/typo")


@pytest.mark.parametrize("name", ["dotted", "installed"])
def test_a_custom_provider(cortex, name):
    tools = [{"name": "now", "input_schema": {"type": "object"}}]

    reply = cortex.anthropic.messages.create(
        model=name, max_tokens=9, system="Oh.", messages=HELLO, tools=tools
    )

    assert (reply.content[0].text, reply.content[1].name, reply.usage.output_tokens) == (
        "Oh. Hi",
        "now",
        4,
    )
    with pytest.raises(openai.InternalServerError) as raised:
        cortex.openai.chat.completions.create(
            model=name, messages=[{"role": "user", "content": "Fail"}]
        )
    assert "secret" not in raised.value.message


@pytest.mark.parametrize(
    ("environ", "name", "url"),
    [
        ({"ANTHROPIC_API_KEY": "k"}, "claude-haiku-4-5", "https://api.anthropic.com/v1/messages"),
        (
            {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "https://proxy.test/v1/"},
            "anthropic/a",
            "https://proxy.test/v1/messages",
        ),
        (
            {"AWS_BEARER_TOKEN_BEDROCK": "k", "AWS_DEFAULT_REGION": "eu-west-1"},
            "bedrock/a",
            "https://bedrock-runtime.eu-west-1.amazonaws.com",
        ),
        (
            {"GCP_SERVICE_ACCOUNT_KEY": '{"project_id": "p"}'},
            "vertex/a",
            "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/google/models/a",
        ),
    ],
)
def test_a_key_alone_gives_the_vendors_real_address(environ, name, url):
    assert load_config({}, environ=environ).find_model(name)[1].url == url


@pytest.mark.parametrize(
    ("location", "host"),
    [("eu", "aiplatform.eu.rep"), ("us", "aiplatform.us.rep"), ("us-east5", "us-east5-aiplatform")],
)
def test_each_kind_of_vertex_location_has_its_host(location, host):
    environ = {"GCP_SERVICE_ACCOUNT_KEY": '{"project_id": "p"}', "VERTEX_LOCATION": location}

    url = load_config({}, environ=environ).find_model("vertex/a")[1].url

    assert url.startswith(f"https://{host}.googleapis.com/v1/projects/p/locations/{location}/")
    assert vendor_of(ModelConfig(type="GEMINI-CHAT", url=url), url) == "vertex"


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "gpt-5.4", "gemini-2.5-pro"])
@pytest.mark.parametrize("size", [1000, 200_000, 300_000])
def test_costs_agree_with_genai_prices(name, size):
    import genai_prices

    theirs = genai_prices.Usage(
        input_tokens=size, output_tokens=50, cache_read_tokens=600, cache_write_tokens=100
    )

    cost = _published(name, [None]).cost(Usage(size, 50, 600, 0, 100))

    assert cost == pytest.approx(float(genai_prices.calc_price(theirs, name).total_price))


def test_keys_and_usage_from_the_command_line_beside_a_running_server(cortex):
    def run(*arguments):
        done = cortex_command(cortex.folder, *arguments, CORTEX_DATA_DIR="data")
        return done.stdout + done.stderr

    key = json.loads(
        run("keys", "create", "--tenant", "acme", "--models", "gpt-*", "--daily", 5, "--json")
    )
    body = {"model": "gpt-4.1", "messages": HELLO}
    httpx.post(
        f"{cortex.url}/v1/chat/completions", json=body, headers={"x-api-key": key["key"]}
    ).raise_for_status()
    cortex.http.get("/v1/usage")  # Which stores what is pending.

    assert run("usage", "--tenant", "acme").splitlines()[1].split() == [
        "acme",
        "gpt-4.1",
        "1",
        "10",
        "5",
        *"0000",
        "0.00006",
    ]
    assert "5 daily, 9 monthly" in run(
        "keys", "edit", key["id"], "--monthly", 9, "--models", "none"
    )
    assert "0.00006 daily" in run("budgets", "list", "--tenant", "acme")
    assert "revoked" in run("keys", "revoke", key["id"])
    assert key["key"] not in (listing := run("keys", "list"))
    assert "revoked_at" in listing
    assert run("keys", "create", "--role", "boss").startswith("role: should be")
    assert key["key"].encode() not in b"".join(
        f.read_bytes() for f in cortex.folder.glob("data/cortex.db*")
    )


EMBEDDERS = [
    "text-embedding-3-small",
    "gemini-embedding-2",
    "mistral/codestral-embed",
    "vertex/text-embedding-005",
    "vertex/gemini-embedding-001",
    "vertex/gemini-embedding-2",
    "ollama/nomic-embed-text",
]


def embed(cortex, name, given, headers=None, **fields):
    body = {"model": name, "input": given, **fields}
    return cortex.http.post("/v1/embeddings", json=body, headers=headers)


@pytest.mark.parametrize("name", [*EMBEDDERS, "local/plain-embedder"])
def test_embeddings_come_in_the_encoding_asked_for(cortex, name):
    packed = embed(cortex, name, ["a", "abc"], encoding_format="base64", user="u").json()
    plain = embed(cortex, name, "abc").json()

    rows = [(row["index"], unpack("<2f", b64decode(row["embedding"]))) for row in packed["data"]]
    assert rows == [(0, (1, 0.5)), (1, (3, 0.5))]
    assert (plain["data"][0]["embedding"], plain["usage"]["total_tokens"] > 0) == ([3, 0.5], True)


@pytest.mark.parametrize(
    ("name", "count", "padding"),
    [
        ("text-embedding-3-small", 2100, 0),
        ("gemini-embedding-001", 150, 0),
        ("mistral-embed", 20, 2000),
        ("vertex/text-embedding-005", 300, 0),
        ("vertex/text-embedding-005", 30, 2000),
        ("vertex/gemini-embedding-001", 9, 0),
        ("vertex/gemini-embedding-2", 9, 0),
    ],
)
def test_a_large_batch_is_split_joined_in_order_and_charged_once(cortex, name, count, padding):
    texts, user = ["a" * (padding + 1 + n % 37) for n in range(count)], uuid4().hex

    answer = embed(cortex, name, texts, {"x-cortex-user": user}).raise_for_status().json()

    assert [(row["index"], row["embedding"][0]) for row in answer["data"]] == [
        (n, len(text)) for n, text in enumerate(texts)
    ]
    (row,) = cortex.http.get("/v1/usage", params={"user": user}).json()["data"]
    assert (row["requests"], row["input_tokens"]) == (1, answer["usage"]["prompt_tokens"])
    assert "vertex" not in name or row["input_tokens"] == count


def test_the_batches_before_a_failure_are_charged(cortex, provider):
    texts, user = ["a", "b", provider.script(fail(400)).prompt], uuid4().hex

    response = embed(cortex, "vertex/gemini-embedding-001", texts, {"x-cortex-user": user})

    (row,) = cortex.http.get("/v1/usage", params={"user": user}).json()["data"]
    assert (response.status_code, row["input_tokens"]) == (400, 2)


def test_dimensions_and_tokens_are_honoured_or_refused(cortex):
    def outcome(name, given="a", **fields):
        answer = embed(cortex, name, given, **fields).json()
        return answer["error"]["code"] if "error" in answer else answer["data"][0]["embedding"]

    for name in EMBEDDERS:
        assert outcome(name, dimensions=3) == [1, 0.5, 0.5]
        assert outcome(name, [7, 8, 9]) == ([3, 0.5] if name == EMBEDDERS[0] else "unsupported")
    assert outcome("mistral-embed", dimensions=3) == "unsupported"
    assert outcome("local/plain-embedder", dimensions=3) == "unsupported"
    assert embed(cortex, "ollama/nomic-embed-text", "a" * 9000).status_code == 400
