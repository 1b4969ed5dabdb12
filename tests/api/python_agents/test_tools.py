"""Functions as tools: their schemas, their arguments, their approvals and their failures."""

from __future__ import annotations

import asyncio
import json
import threading
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, StrEnum
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from cortex import Agent, ConfigError, CortexError, MCPServer, Source, ToolContext, ToolError
from cortex.testing import ScriptedModel, ToolCall
from tests.support.cortex import calls_in


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def _is_served(cls, city: str) -> str:
        if city == "Atlantis":
            raise ValueError("we do not ship there")
        return city


def results_of(agent, *calls, **options):
    model = ScriptedModel([*calls, "Done."])
    assert agent.run_sync("Go.", model=model, **options).output == "Done."
    return model.requests[-1].tool_results


def shown(function):
    model = ScriptedModel(["Done."])
    Agent("a", tools=[function]).run_sync("Go.", model=model)
    return model.requests[0].tools[function.__name__]


def google(order: int):
    """Ship an order.

    Args:
        order: Its number.
    """


def numpy(order: int):
    """Ship an order.

    Parameters
    ----------
    order : int
        Its number.
    """


def sphinx(order: int):
    """Ship an order.

    :param order: Its number.
    """


@pytest.mark.parametrize("function", [google, numpy, sphinx])
def test_a_docstring_describes_the_tool_and_its_parameters(function):
    tool = shown(function)

    assert tool["description"] == "Ship an order."
    assert tool["parameters"] == {
        "type": "object",
        "properties": {"order": {"type": "integer", "description": "Its number."}},
        "required": ["order"],
        "additionalProperties": False,
    }


def test_what_a_partial_has_fixed_is_hidden_from_the_model():
    def find(table: str, key: Annotated[int, "Its number."]) -> str:
        return f"{table} {key}"

    model = ScriptedModel([ToolCall("find", key=1), "Done."])
    Agent("a", tools=[partial(find, table="orders")]).run_sync("Go.", model=model)

    properties = model.requests[0].tools["find"]["parameters"]["properties"]
    assert properties == {"key": {"type": "integer", "description": "Its number."}}
    assert model.requests[-1].tool_results == ["orders 1"]


def test_arguments_arrive_as_their_types_and_mistakes_go_back_to_the_model():
    class Parcel(BaseModel):
        grams: int

    agent, got = Agent("a"), []

    @agent.tool
    def ship(
        to: Address,
        /,
        context: ToolContext,
        parcel: Parcel,
        day: date,
        count: Annotated[int, Field(gt=0, description="How many.")] = 1,
        *,
        speed: Speed = Speed.SLOW,
        model_config: Literal["a", "b"] = Field("a", description="A reserved name."),
    ) -> None:
        got.append((to, context.user, parcel, day, count, speed, model_config))

    ship_to = partial(ToolCall, "ship", parcel={"grams": 5}, day="2030-01-02")
    oslo = {"city": "Oslo"}
    *refusals, _ = results_of(
        agent,
        ship_to(to={"city": "Atlantis"}),
        ship_to(to=oslo, count=0),
        ship_to(to=oslo, speed="warp"),
        ship_to(to=oslo, context={"user": "bob"}),
        ship_to(),
        ship_to(to=oslo, speed="fast"),
        user="ann",
    )

    assert got == [(Address(**oslo), "ann", Parcel(grams=5), date(2030, 1, 2), 1, Speed.FAST, "a")]
    causes = ["to.city: we do not ship there", "count", "speed", "context", "to"]
    for refusal, cause in zip(refusals, causes, strict=True):
        assert refusal.startswith("Error: The tool was not called")
        assert cause in refusal


def test_a_result_of_any_serialisable_type_is_sent_as_json():
    @dataclass
    class Bill:
        total: Decimal
        to: Address
        due: date

    def bill() -> Bill:
        return Bill(Decimal("1.10"), Address(city="Oslo"), date(2030, 1, 2))

    (result,) = results_of(Agent("a", tools=[bill]), ToolCall("bill"))

    assert json.loads(result) == {"total": "1.10", "to": {"city": "Oslo"}, "due": "2030-01-02"}


def test_a_tool_is_told_of_its_run_and_reports_progress():
    agent, seen = Agent("a", secrets={"TOKEN": "s3cret-token"}), []

    @agent.tool
    def work(ctx: ToolContext) -> str:
        seen.append((ctx, threading.current_thread().name))
        ctx.progress("Half way", done=1, total=2)
        return f"Used {ctx.secrets['TOKEN']}"

    model = ScriptedModel([[ToolCall("work"), ToolCall("work")], "Done."])
    stream = agent.stream("Go.", model=model, user="ann", thread="t", tenant="acme")
    progress = [event.data["message"] for event in stream if event.type == "tool.progress"]

    (first, thread), (second, _) = seen
    assert (first.tenant, first.user, first.thread, first.run) == (
        "acme",
        "ann",
        "t",
        stream.run.id,
    )
    assert first.idempotency_key != second.idempotency_key
    assert thread.startswith("cortex-work")
    assert progress == ["Half way"] * 2
    assert model.requests[-1].tool_results == ["Used [redacted]"] * 2
    assert "s3cret" not in repr(first)
    assert work(ToolContext(secrets={"TOKEN": "x"})) == "Used x"


def test_plain_functions_of_one_round_run_side_by_side():
    both = threading.Barrier(2, timeout=20)

    def meet() -> int:
        return both.wait()

    results = results_of(Agent("a", tools=[meet]), [ToolCall("meet"), ToolCall("meet")])

    assert sorted(results) == ["0", "1"]


def test_a_crash_tells_the_model_only_its_kind_and_the_log_no_secret(caplog):
    agent = Agent("a", secrets={"TOKEN": "s3cret-token"})

    @agent.tool
    def pay(ctx: ToolContext) -> None:
        raise OSError(f"https://bank.example?key={ctx.secrets['TOKEN']} is down")

    @agent.tool(effect="read")
    async def leave() -> None:
        raise SystemExit

    @agent.tool
    def refuse() -> None:
        raise ToolError("There is no such order.")

    @agent.tool(effect="read", timeout_seconds=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    paid, *others = results_of(agent, *map(ToolCall, ["pay", "leave", "refuse", "hang"]))

    assert paid.startswith("Outcome unknown: The tool 'pay' crashed (OSError).")
    assert others == [
        "Error: The tool 'leave' crashed (SystemExit).",
        "Error: There is no such order.",
        "Error: The tool did not answer within 0.01 s.",
    ]
    assert "key=[redacted] is down" in caplog.text
    assert "s3cret" not in caplog.text


def refunder(approval):
    agent, paid = Agent("a"), []

    @agent.tool(approval=approval)
    def refund(order: int, cents: Annotated[int, Field(gt=0)] = 10) -> str:
        paid.append((order, cents))
        return "refunded"

    return agent, paid, refund


async def is_large(cents):
    return cents > 50


@pytest.mark.parametrize(
    "rule",
    [
        lambda cents: cents > 50,
        lambda args: args["cents"] > 50,
        lambda **given: given["cents"] > 50,
        lambda ctx, cents: "operator" if ctx.user == "ann" and cents > 50 else "never",
        is_large,
    ],
)
def test_approval_may_depend_on_the_arguments(rule):
    agent, paid, _ = refunder(rule)
    calls = [ToolCall("refund", order=1), ToolCall("refund", order=2, cents=51)]

    run = agent.run_sync("Go.", user="ann", model=ScriptedModel([*calls, "Done."]))

    assert (run.status, paid) == ("waiting", [(1, 10)])
    assert (run.approve().output, paid) == ("Done.", [(1, 10), (2, 51)])


@pytest.mark.parametrize("rule", [lambda cents: 1 / 0, lambda cents: None, lambda cents: "no"])
def test_an_approval_function_that_fails_lets_nothing_through(rule):
    agent, paid, _ = refunder(rule)

    (result,) = results_of(agent, ToolCall("refund", order=1))

    assert (result.startswith("Error: The tool was not called"), paid) == (True, [])


def test_edited_arguments_are_checked_again():
    agent, paid, _ = refunder("always")
    run = agent.run_sync("Go.", model=ScriptedModel([ToolCall("refund", order=7, cents=90), "Ok."]))

    with pytest.raises(CortexError, match="cents"):
        run.approve(arguments={"cents": -1})

    assert run.refresh().pending[0].arguments == {"order": 7, "cents": 90}
    assert (run.approve(arguments={"cents": 40}).output, paid) == ("Ok.", [(7, 40)])


def test_a_function_keeps_its_approval_when_another_agent_lists_it():
    _, paid, refund = refunder("always")

    model = ScriptedModel([ToolCall("refund", order=7), "Sorry."])
    run = Agent("b", tools=[refund]).run_sync("Go.", model=model)

    assert (run.deny("Too late.").output, paid) == ("Sorry.", [])
    assert "Too late." in model.requests[-1].tool_results[0]


def test_an_entitys_rule_reaches_its_functions_and_a_misspelt_one_is_refused():
    model = ScriptedModel([ToolCall("google", order=1)])

    run = Agent("a", tools=[google], approval={"goo*": "operator"}).run_sync("Go.", model=model)

    assert run.pending[0].operator_only
    with pytest.raises(ConfigError, match="Did you mean 'google'"):
        Agent("a", tools=[google], approval={"gogle": "always"}).run_sync("Go.", model=model)


def test_servers_and_built_in_tools_are_listed_beside_functions(shop):
    server = MCPServer("shop", **shop.http)
    rules = {"shop__charge": "always"}
    agent = Agent("a", tools=[google, "FetchWebPageContent", server], approval=rules)
    model = ScriptedModel([ToolCall("shop__charge", key="beside"), "Done."])

    run = agent.run_sync("Go.", model=model)

    assert {"google", "FetchWebPageContent", "shop__lookup"} <= model.requests[0].tools.keys()
    assert (run.status, calls_in(shop.ledger, "beside")) == ("waiting", [])
    assert (run.approve().output, calls_in(shop.ledger, "beside")) == ("Done.", ["charge beside"])


def test_a_server_whose_rule_is_misspelt_is_withheld(shop):
    agent = Agent("a", tools=[MCPServer("shop", **shop.http)], approval={"shop__chrge": "always"})
    model = ScriptedModel(["Done."])

    run = agent.run_sync("Go.", model=model)

    assert model.requests[0].tools == {}
    assert "Did you mean 'shop__charge'" in run.warnings[0]


def test_a_tool_can_return_sources():
    def search() -> list[Source]:
        return [Source("Returns", "Within 30 days.", url="https://shop.example/returns")]

    model = ScriptedModel([ToolCall("search"), "30 days: https://shop.example/returns"])
    run = Agent("a", tools=[search]).run_sync("Go.", model=model)

    assert "Within 30 days." in model.requests[-1].tool_results[0]
    assert [source.title for source in run.sources] == ["Returns"]


def many(*names: str): ...


def opaque(lock: threading.Thread): ...


def unknown(what: Missing): ...  # noqa: F821


def pieces():
    yield "one"


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        (lambda: Agent("a b"), "cannot name an agent"),
        (lambda: Agent("a", max_round=1), "max_rounds|maxRounds"),
        (lambda: Agent("a", output=threading.Thread), "`output` that JSON lacks"),
        (lambda: Agent("a", tools=[many]), r"cannot take \*names"),
        (lambda: Agent("a", tools=[opaque]), "a type that JSON lacks"),
        (lambda: Agent("a", tools=[unknown]), "'Missing' is not defined"),
        (lambda: Agent("a", tools=[pieces]), "should return its result"),
        (lambda: Agent("a", tools=[lambda: 1]), "Give a `name`"),
        (lambda: Agent("a", tools=[sphinx, sphinx]), "called 'sphinx' already"),
        (lambda: Agent("a").tool(numpy, aproval="always"), "Did you mean 'approval'"),
        (lambda: Agent("a").tool(numpy, approval="yes"), "`approval` should be"),
        (lambda: Agent("a").tool(numpy, effect="reads"), "`effect` should be"),
        (lambda: Agent("a").tool(numpy, approval=lambda ordr: True), "It can take order"),
        (lambda: MCPServer("shop"), "needs a `url`"),
    ],
)
def test_a_mistake_in_a_definition_is_named_at_once(define, cause):
    with pytest.raises(ConfigError, match=cause):
        define()


def test_a_tool_whose_own_task_is_cancelled_has_crashed_and_the_run_goes_on():
    async def fetch():
        task = asyncio.create_task(asyncio.Event().wait())
        task.cancel()
        await task

    (result,) = results_of(Agent("a", tools=[fetch]), ToolCall("fetch"))

    assert result.startswith("Outcome unknown: The tool 'fetch' crashed")


def test_a_write_whose_outcome_is_unknown_is_repeated_only_after_another_call():
    paid = []

    def pay(cents: int, to: str) -> str:
        paid.append(cents)
        if len(paid) == 1:
            raise TimeoutError
        return "Paid."

    def payments() -> str:
        return "None."

    first, again = ToolCall("pay", cents=5, to="ann"), ToolCall("pay", to="ann", cents=5)
    model = ScriptedModel([first, again, again, ToolCall("payments"), again, again, "Done."])
    Agent("a", tools=[pay, payments]).run_sync("Pay.", model=model)
    unknown, *refused, _, checked, on_purpose = model.requests[-1].tool_results

    assert unknown.startswith("Outcome unknown")
    assert ["may already have taken effect" in result for result in refused] == [True, True]
    assert (checked, on_purpose, paid) == ("Paid.", "Paid.", [5, 5, 5])


def test_an_unknown_write_is_known_by_the_models_arguments_and_by_its_approvers():
    agent, paid = Agent("a"), []

    @agent.tool(approval="always")
    def pay(cents: int) -> str:
        paid.append(cents)
        raise TimeoutError

    calls = [ToolCall("pay", cents=cents) for cents in (90, 40, 90, 40, 60)]
    model = ScriptedModel([*calls, "Sorry."])

    run = agent.run_sync("Pay.", model=model).approve(arguments={"cents": 40})

    assert run.pending[0].arguments == {"cents": 60}
    with pytest.raises(CortexError, match="those of an earlier call"):
        run.approve(arguments={"cents": 40})
    assert (run.deny().output, paid) == ("Sorry.", [40])


def test_a_function_keeps_its_rule_though_it_was_listed_before_it_was_declared():
    def pay():
        return "paid"

    Agent("first", tools=[pay])
    Agent("second").tool(pay, approval="always")

    run = Agent("third", tools=[pay]).run_sync("Go.", model=ScriptedModel([ToolCall("pay")]))

    assert run.status == "waiting"


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"currency": (str, "USD")}, "the default of 'lines.currency' has changed"),
        ({"cents": (int, Field(description="Dollars"))}, "description of 'lines.cents' has"),
        ({"note": (str, "")}, "paid"),
    ],
)
def test_a_deployment_cannot_change_what_a_nested_field_means(fields, result):
    def deployed(**changes):
        line = create_model("Line", **{"cents": (int, ...), "currency": (str, "EUR")} | changes)

        def pay(lines):
            return "paid"

        pay.__annotations__["lines"] = list[line] | None
        agent = Agent("a")
        agent.tool(pay, approval="always")
        return agent

    model = ScriptedModel([ToolCall("pay", lines=[{"cents": 5}]), "Done."])
    run = deployed().run_sync("Go.", model=model)

    deployed(**fields).get(run.id, model=model).approve()

    assert result in model.requests[-1].tool_results[0]


class Size(StrEnum):
    LARGE = "large"


@pytest.mark.parametrize(
    ("output", "value"),
    [(list[str], ["a", "b"]), (Size, Size.LARGE), (datetime, datetime.fromisoformat("2030-01-31"))],
)
def test_a_script_takes_a_result_of_any_type(output, value):
    assert Agent("a", output=output).run_sync("Go.", model=ScriptedModel([value])).output == value


def test_arguments_that_are_changed_in_place_are_an_edit():
    agent = Agent("a")

    @agent.tool(approval=lambda context: context.user != "boss")
    def pay(context: ToolContext, cents: int):
        return cents

    model = ScriptedModel([ToolCall("pay", cents=900), "Done."])
    run = agent.run_sync("Go.", model=model)

    run.pending[0].arguments["cents"] = 5
    run.approve()

    assert model.requests[-1].tool_results[0].endswith("]\n5")


class Line(BaseModel):
    item: str
    count: int = 12


class ByCard(BaseModel):
    card: str
    tip: int = 5


def test_an_approval_shows_the_defaults_that_the_tool_will_get():
    def buy(lines: list[Line], pay: Address | ByCard, cents: int = 900, note: str | None = None):
        return [lines[1].count, cents]

    agent = Agent("a")
    agent.tool(approval="always")(buy)
    lines = [{"item": "tea", "count": 1}, {"item": "jam"}]
    model = ScriptedModel([ToolCall("buy", lines=lines, pay={"city": "Oslo"}), "Done."])

    run = agent.run_sync("Go.", model=model)

    assert run.pending[0].defaults == {"lines[1].count": 12, "cents": 900}
    run.approve()
    assert model.requests[-1].tool_results == ["[12,900]"]
