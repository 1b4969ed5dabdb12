import json
from itertools import count, pairwise
from uuid import uuid4

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from semantic_text_splitter import TextSplitter

from shared.agents.compaction import MessageBlock, compacted, fitted, paired
from shared.llm.codecs.chat.write_request import write_request
from shared.llm.codecs.target import Target
from shared.llm.conversation import Message, ModelRequest, Text, ToolCall, ToolResult
from shared.runs.entries import Compaction
from tests.support.cortex import calls_in
from tests.support.protocols import chat
from tests.support.provider import Say, fail


def rounds(provider, number, size, refuse_over=None):
    """Counts its own turns, since compaction takes earlier ones away."""
    made = count(1)

    def answer(request):
        if refuse_over and len(json.dumps(script.requests[-1])) > refuse_over:
            return fail(400, "This model's maximum context length is 8192 tokens.")
        n = next(made)
        return Say("The end.") if n > number else Say(calls=[("shop__report", {"size": size + n})])

    script = provider.script(answer)
    return script


@pytest.mark.parametrize(
    ("model", "number", "size"), [("small", 300, 50_000), ("claude", 40, 4500)]
)
@pytest.mark.slow
def test_a_long_run_stays_inside_a_32k_window_and_seldom_changes_its_prefix(
    cortex, provider, model, number, size
):
    script = rounds(provider, number, size)

    run = cortex.finished(cortex.start_run(script, entity="long", model=model), 120)

    assert (run["output"], len(script.requests)) == ("The end.", number + 1)
    bodies = [json.dumps(body) for body in script.requests]
    window = TextSplitter.from_tiktoken_model("gpt-4o", 32_000)
    assert all(len(window.chunks(body)) == 1 for body in sorted(bodies, key=len)[-10:])
    prompts = [
        json.dumps(body["messages"]).replace(', "cache_control": {"type": "ephemeral"}', "")[:-1]
        for body in script.requests
    ]
    changes = sum(not later.startswith(earlier) for earlier, later in pairwise(prompts))
    assert 0 < changes <= number / (10 if model == "small" else 3)
    assert ("cache_control" in bodies[-1]) == (model == "claude")


def test_a_window_that_was_not_stated_is_learnt_from_the_providers_refusal(cortex, provider):
    script = rounds(provider, 12, 9000, refuse_over=30_000)

    assert cortex.finished(cortex.start_run(script))["output"] == "The end."
    assert len(script.requests) <= 13 + 2


CALLS = st.lists(st.sampled_from("abc"), unique=True).map(
    lambda ids: Message("assistant", [Text("t"), *(ToolCall(i, "f", "{}") for i in ids)])
)
RESULTS = st.builds(
    lambda i, n: Message("tool", [ToolResult(i, [Text("x" * n)])]),
    st.sampled_from("abcz"),
    st.integers(0, 3000),
)


@given(st.lists(CALLS | RESULTS | st.just(Message("user", [Text("u" * 200)])), max_size=25))
def test_calls_and_results_pair_at_every_cut(history):
    blocks = [MessageBlock.of(turn) for turn in paired([Message("user", [Text("Go")]), *history])]
    cuts = [
        Compaction(s, d) for s in range(len(blocks) + 1) for d in range(min(s + 1, len(blocks)))
    ]

    for cut in [
        *cuts[:: 1 + len(cuts) // 12],
        *(fitted(blocks, Compaction(), 0, w) for w in (50, 500, 2000)),
    ]:
        messages = compacted(blocks, cut, "Left out.")
        chat.check_request(write_request(ModelRequest("m", messages), Target("m", "m"), []))
        assert messages[0].role == "user"


def test_a_model_that_repeats_a_read_is_told_so_and_still_sees_a_change(cortex, provider):
    states = iter(["packing", "packing", "packing", "shipped"])

    async def page(_request):
        return web.Response(text=next(states))

    read = Say(calls=[("FetchWebPageContent", {"url": provider.serve(page)})])
    script = provider.script(read, read, read, read, "Done.")

    cortex.agent(script, "web")

    assert script.results == [
        "packing",
        "packing",
        "packing\n[You have made this call twice already, with the same result.]",
        "shipped",
    ]


def test_with_its_budget_spent_the_model_is_asked_without_tools(cortex, provider, shop):
    key = uuid4().hex
    script = provider.script(
        Say(calls=[("shop__lookup", {"key": f"{key}{n}"}) for n in range(3)]), "Enough."
    )

    assert cortex.agent(script, "thrifty").choices[0].message.content == "Enough."
    assert (
        len(calls_in(shop.ledger, key)),
        "budget is spent" in script.results[2],
        script.requests[1]["tool_choice"],
    ) == (2, True, "none")


def test_a_run_stops_at_its_cost_ceiling_and_needs_a_price_to_have_one(cortex, provider):
    script = provider.script(Say(calls=[("shop__charge", {"key": "again"})]))

    run = cortex.finished(cortex.start_run(script, entity="cheap"))
    unpriced = cortex.finished(cortex.start_run(script, entity="cheap", model="small"))

    assert (run["error"]["message"], run["cost"]) == (
        "The agent had not finished after $2 (max_cost).",
        2,
    )
    assert ("no known price" in unpriced["error"]["message"], len(script.requests)) == (True, 2)
