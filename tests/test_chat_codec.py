import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import InvalidRequest, ModelError
from shared.llm.codecs.chat.read_answer import ChatAnswerReader
from shared.llm.codecs.chat.read_request import read_request
from shared.llm.codecs.chat.write_answer import ChatAnswerWriter
from shared.llm.codecs.chat.write_request import write_request
from shared.llm.codecs.target import Target
from shared.llm.conversation import ModelRequest, Usage
from shared.llm.events import Finished, TextDelta, ToolCallDelta, ToolCallStarted, collect
from shared.sse import SseReader
from tests.support.processes import ROOT
from tests.support.protocols.chat import check_request

TARGET = Target("m", "issuer")
TRAFFIC = ROOT.parent / "shared" / "data" / "traffic"
INDEX = json.loads((TRAFFIC / "index.json").read_text()) if TRAFFIC.exists() else []
RECORDINGS = [r for r in INDEX if r["protocol"] == "openai-chat" and not r["expect"]["error"]]


def read(pieces):
    reader, events = ChatAnswerReader(TARGET, relay=False), []
    for piece in pieces:
        reader.feed(piece, events)
    reader.end(events)
    return collect(events)


def split(data, cuts):
    edges = sorted({cut % (len(data) + 1) for cut in cuts})
    return [data[start:end] for start, end in zip([0, *edges], [*edges, None], strict=True)]


def stream_of(*deltas, finish="tool_calls"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    return [f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices]


@given(st.lists(st.text(min_size=1), min_size=1), st.text(min_size=1), st.lists(st.integers(0)))
def test_a_stream_reads_back_wherever_its_bytes_are_split(texts, arguments, cuts):
    events = [*map(TextDelta, texts), ToolCallStarted(0, "a", "f"), ToolCallDelta(0, arguments)]
    events.append(Finished("tool_calls", Usage()))
    written = ChatAnswerWriter(ModelRequest("m", [])).stream(events)

    assert read(split(written, cuts)) == collect(events)


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0), max_size=40))
def test_sse_is_read_with_any_line_ending(newline, cuts):
    data = "\ufeffdata: é\ndata:  b\n\n: note\n\nevent: x\ndata:c".encode().replace(b"\n", newline)
    reader = SseReader()

    events = [event for piece in split(data, cuts) for event in reader.feed(piece)]

    assert events + reader.end() == ["é\n b".encode(), b"c"]


def test_calls_that_share_an_index_stay_apart():
    def call(**fields):
        return {"tool_calls": [{"index": 0, **fields}]}

    reply = read(
        stream_of(
            {"content": "hi", "tool_calls": []},
            call(id="a", function={"name": "day", "arguments": '{"d":'}),
            call(id="a", function={"name": "day", "arguments": "1}"}),
            call(id="b", function={"name": "day", "arguments": ""}),
            finish="stop",
        )
    )

    calls = [(call.id, call.arguments) for call in reply.message.tool_calls]
    assert (reply.message.text, calls, reply.finish) == (
        "hi",
        [("a", '{"d":1}'), ("b", "{}")],
        "tool_calls",
    )


@pytest.mark.parametrize("ending", [b"", b"data: [DONE]\n\n", b'data: {"choi'])
def test_a_stream_without_a_finish_reason_is_an_error(ending):
    with pytest.raises(ModelError, match="broke off"):
        read([stream_of({"content": "The total is"})[0], ending])


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording["file"])
def test_real_providers_recordings_are_understood(recording):
    data, expect = (TRAFFIC / recording["file"]).read_bytes(), recording["expect"]
    if recording["stream"]:
        reply = read(split(data, range(0, len(data), 7)))
    else:
        ChatAnswerReader(TARGET, relay=False).read_plain(json.loads(data), events := [])
        reply = collect(events)

    calls = [
        {"name": c.name, "arguments": json.loads(c.arguments)} for c in reply.message.tool_calls
    ]
    assert (reply.message.text, calls) == (expect["text"], expect["tool_calls"])
    assert (reply.finish, reply.usage.input_tokens) == (
        expect["finish"],
        expect["input_tokens"] or 0,
    )


def test_a_request_survives_translation():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": "https://example.test/a.png", "detail": "low"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,AA", "filename": "a"}},
        {"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}},
    ]
    body = {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": parts, "name": "u"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": "7", "tool_call_id": "a"},
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
        ],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
        "parallel_tool_calls": False,
        "temperature": 0,
        "stop": ["END"],
        "max_tokens": 9,
    }
    request = read_request(body)
    request.wire = None

    check_request(written := write_request(request, TARGET))
    assert written == body


WORDS = st.sampled_from(
    ["role", "content", "type", "text", "function", "name", "id", "tool_calls", "image_url", "file",
     "user", "assistant", "tool", "json_schema", "refusal", "custom"]
)  # fmt: skip
ANYTHING = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)
MESSAGES = st.lists(
    st.fixed_dictionaries({"role": WORDS}, optional={"content": ANYTHING, "tool_calls": ANYTHING})
)
OPTIONAL = dict.fromkeys(["tools", "tool_choice", "response_format", "stop", "n"], ANYTHING)


@given(st.fixed_dictionaries({"messages": MESSAGES}, optional=OPTIONAL))
def test_any_body_is_read_or_refused_by_field(body):
    try:
        outcome = read_request(body).messages
    except InvalidRequest as error:
        outcome = error.field
    assert outcome
