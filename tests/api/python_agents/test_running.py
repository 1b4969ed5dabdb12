"""Agents in a script or a test, with no server."""

import asyncio
import socket
from contextlib import chdir

import pytest
from pydantic import BaseModel, model_validator

from cortex import Agent, CortexError, RunError, ToolContext
from cortex.agents.settings import AgentSettings
from cortex.testing import InMemoryStore, ScriptedModel, ScriptEnded, ToolCall, at_every_step
from shared.config.agents import EntityConfig
from tests.support.cortex import model as model_on
from tests.support.provider import Say
from tests.support.python_app import APP, TEST


class Span(BaseModel):
    start: int
    end: int

    @model_validator(mode="after")
    def _is_in_order(self):
        if self.end < self.start:
            raise ValueError("the end is before the start")
        return self


def shop(name="shop", **settings):
    agent, calls = Agent(name, **settings), []

    @agent.tool(effect="idempotent")
    def hold(ctx: ToolContext) -> str:
        calls.append(("hold", ctx.idempotency_key))
        return "held"

    @agent.tool(approval="always")
    async def refund(cents: int) -> str:
        calls.append(("refund", cents))
        return "refunded"

    return agent, calls


def refunding(*first):
    return ScriptedModel([*first, ToolCall("refund", cents=5), "Done."])


def test_the_first_example_needs_no_network_and_leaves_no_files(tmp_path, monkeypatch):
    def refuse(*_):
        raise AssertionError("It has used the network.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr("shared.llm.providers.embedder.BuiltInEmbedder._load", refuse)
    monkeypatch.setenv("CORTEX_COSMOS_ENDPOINT", "http://127.0.0.1:9")
    names = {"__name__": "app"}

    with chdir(tmp_path):
        exec(APP + TEST.replace("from app import support", ""), names)
        names["test_a_refund_waits_for_approval"]()

    assert list(tmp_path.iterdir()) == []


def test_an_agent_takes_whatever_an_entity_takes():
    given_otherwise = {"name", "instructions", "tools", "output"}

    assert (
        EntityConfig.model_fields.keys() - given_otherwise <= AgentSettings.__annotations__.keys()
    )


def test_an_answer_that_a_validator_refuses_is_asked_for_again():
    model = ScriptedModel([{"start": 2, "end": 1}, Span(start=1, end=2)])

    run = Agent("a", output=Span, model="gpt-5").run_sync("When?", model=model)

    assert run.output == Span(start=1, end=2)
    assert model.requests[0].output["required"] == ["start", "end"]
    assert "the end is before the start" in model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("kind", "answer", "output"),
    [
        (list[int], "[1, 2]", [1, 2]),
        (Span | bool, "false", False),
        ({"type": "object", "required": ["a"]}, '{"a": 1}', {"a": 1}),
        (str, "[1]", "[1]"),
    ],
)
def test_output_is_any_type_or_a_schema(kind, answer, output):
    assert Agent("a", output=kind).run_sync("Go.", model=ScriptedModel([answer])).output == output


def test_a_run_that_has_not_completed_has_no_output():
    wrong = ScriptedModel(["Soon."] * 2)
    failed = Agent("a", output=Span, output_retries=1).run_sync("When?", model=wrong)
    waiting = shop()[0].run_sync("Go.", model=refunding())

    assert (failed.status, failed.error.code) == ("failed", "invalid_output")
    with pytest.raises(RunError, match="not valid JSON"):
        failed.output  # noqa: B018
    with pytest.raises(RunError, match=r"waiting for refund \(approval\)"):
        waiting.output  # noqa: B018
    with pytest.raises(RunError, match="cancelled"):
        waiting.cancel().output  # noqa: B018
    with pytest.raises(CortexError, match="does not wait"):
        waiting.approve()


def test_of_several_calls_that_wait_each_is_named():
    agent, calls = shop()
    model = ScriptedModel([[ToolCall("refund", cents=1), ToolCall("refund", cents=2)], "Done."])
    run = agent.run_sync("Go.", model=model)
    one, two = sorted(run.pending, key=lambda call: call.arguments["cents"])

    with pytest.raises(CortexError, match="waits for 2 answers"):
        run.approve()

    assert (run.approve(two).status, calls) == ("waiting", [("refund", 2)])
    assert (run.deny(call=one.id).output, calls) == ("Done.", [("refund", 2)])


def test_instructions_may_be_functions_of_the_context():
    agent = Agent("a", instructions=lambda ctx: f"You serve {ctx.user}.")

    @agent.instructions
    async def brief() -> str:
        return "Be brief."

    model = ScriptedModel(["Hi."])
    agent.run_sync("Hi.", user="ann", model=model)

    assert model.requests[0].instructions == "You serve ann.\n\nBe brief."


def test_a_run_fails_without_its_instructions():
    model = ScriptedModel(["Hi."])

    run = Agent("a", instructions=lambda ctx: {}[ctx.user]).run_sync("Hi.", model=model)

    assert (run.error.code, model.requests) == ("instructions_failed", [])


def test_memory_and_threads_are_shared_only_through_one_store():
    agent, store = Agent("a", memory=True), InMemoryStore()

    def sent(user, **options):
        model = ScriptedModel(["Noted."])
        agent.run_sync("What is my favourite tea?", user=user, model=model, **options)
        return str(model.requests)

    said = "My favourite tea is sencha."
    agent.run_sync(said, user="ann", thread="t", model=ScriptedModel(["Noted."]), store=store)

    assert "sencha" in sent("ann", store=store)
    assert "sencha" not in sent("bob", store=store, thread="t")
    assert "sencha" not in sent("ann", thread="t")


def test_a_store_has_the_knowledge_that_it_is_given(tmp_path):
    (tmp_path / "returns.md").write_text("Broken goods are refunded.")
    agent, knowledge = Agent("a", knowledge=["help"]), {"help": tmp_path}

    def search(store, **options):
        model = ScriptedModel([ToolCall("SearchKnowledge", query="broken"), "Done."])
        run = agent.run_sync("Go.", model=model, store=store, **options)
        assert (run.output, run.warnings) == ("Done.", [])
        return model.requests[-1].tool_results[0]

    store = InMemoryStore(knowledge=knowledge)
    for tenant in ("default", "default", "town"):
        assert search(store, tenant=tenant).count("Broken goods are refunded.") == 1
    crashing = next(at_every_step(knowledge=knowledge))
    assert ("Broken goods" in search(crashing), crashing.was_killed) == (True, True)

    with pytest.raises(CortexError, match="nowhere: is no file"):
        search(InMemoryStore(knowledge={"help": "nowhere"}))
    (tmp_path / "scan.pdf").write_bytes(b"\0\1")
    with pytest.raises(CortexError, match=r"(?s)'help' could not be filled.*scan\.pdf"):
        search(InMemoryStore(knowledge=knowledge))


def test_a_script_that_runs_out_fails_the_test():
    with pytest.raises(ScriptEnded, match=r"1 answers.*held"):
        shop()[0].run_sync("Go.", model=ScriptedModel([ToolCall("hold")]))


def test_a_kill_at_any_step_repeats_no_write():
    kills = 0
    for store in at_every_step():
        agent, calls = shop()

        run = agent.run_sync("Go.", model=refunding(ToolCall("hold")), store=store).approve()

        assert (run.output, calls.count(("refund", 5))) == ("Done.", 1)
        assert len({key for name, key in calls if name == "hold"}) == 1
        kills += store.was_killed
    assert kills >= 6


@pytest.mark.parametrize(("kill", "told"), [("kill_before", "refunded"), ("kill_after", "Outcome")])
def test_a_kill_around_a_call(kill, told):
    (agent, calls), store, model = shop(), InMemoryStore(**{kill: "refund"}), refunding()

    run = agent.run_sync("Go.", model=model, store=store).approve()

    assert (store.was_killed, calls, run.output) == (True, [("refund", 5)], "Done.")
    assert model.requests[-1].tool_results[0].startswith(told)


def test_a_waiting_run_meets_newer_code():
    model, newer, calls = refunding(), Agent("shop"), []
    run = shop()[0].run_sync("Go.", model=model)

    @newer.tool(approval="always")
    def refund(euros: int) -> None:
        calls.append(euros)

    run = newer.get(run.id, model=model).approve()

    assert (run.output, calls) == ("Done.", [])
    assert "'refund' changed" in run.warnings[0]


async def test_async_tools_run_on_the_loop_that_awaits_them():
    agent, loops = Agent("a"), []

    @agent.tool(approval="always")
    async def where() -> None:
        loops.append(asyncio.get_running_loop())

    model = ScriptedModel([ToolCall("where"), "Done."] * 2)
    run = await (await agent.run("Go.", model=model)).approve_async()
    as_in_a_notebook = agent.run_sync("Go.", model=model).approve()

    assert (run.output, as_in_a_notebook.output) == ("Done.", "Done.")
    assert [loop is asyncio.get_running_loop() for loop in loops] == [True, False]


async def test_a_stream_stops_at_an_approval_and_goes_on_after_it():
    stream = shop()[0].stream("Go.", model=refunding())

    before = [event async for event in stream]
    await stream.run.approve_async(wait=False)
    after = [event async for event in stream]

    assert (before[-1].type, before[-1].tool) == ("pending.created", "refund")
    assert (after[0].type, after[-1].type) == ("pending.answered", "run.completed")
    assert "".join(event.text for event in after) == stream.run.output == "Done."


async def test_cancelling_the_wait_for_a_run_cancels_it():
    agent, called = Agent("a"), asyncio.Future()

    @agent.tool(effect="read")
    async def hang(ctx: ToolContext) -> None:
        called.set_result(ctx.run)
        await asyncio.Event().wait()

    model = ScriptedModel([ToolCall("hang")])
    running = asyncio.create_task(agent.run("Go.", model=model))
    run = await agent.get_async(await called, model=model)

    running.cancel()

    assert (await run).status == "cancelled"


def test_a_run_that_waits_is_picked_up_from_the_data_folder(tmp_path, provider):
    config = {"models": {"m": model_on(provider)}, "data_dir": tmp_path}
    script = provider.script(Say(calls=[("refund", {"cents": 5})]), "Done.")
    started = shop()[0].run_sync(script.prompt, user="ann", config=config)
    later, calls = shop()

    (run,) = later.waiting(config=config)

    assert (run.id, run.user, later.waiting("bob", config=config)) == (started.id, "ann", [])
    assert (run.approve().output, calls) == ("Done.", [("refund", 5)])
    assert started.wait().usage.total_tokens > 0
