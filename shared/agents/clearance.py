"""What stands between a model's tool call and its sending: checks, people and preparation."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import orjson

from shared.agents.entities import Entity
from shared.agents.guarded_calls import CallGuard
from shared.agents.rounds import (
    asks_before_writes,
    call_key,
    calls_of,
    pending_id,
    task_of,
    tool_step,
)
from shared.agents.selection import ToolSelection
from shared.agents.terms import change_in, defaults_in, terms_of
from shared.agents.tool_errors import interrupts_step, output_for
from shared.config.tools import strictest
from shared.core.errors import Forbidden
from shared.core.json_text import has_too_long_number, valid_json
from shared.core.redaction import masked
from shared.core.validation import did_you_mean
from shared.llm.conversation import Json, ToolCall
from shared.runs.entries import Answered, Asked, Delayed, Edit, Replayed, Shown, ToolAnswered
from shared.runs.errors import RetryAt
from shared.runs.log import RunLog
from shared.tools.tool import NotReady, Tool, ToolContext, ToolFailed, ToolOutput

SLOWEST_POLL_SECONDS = 3
CLIENT_SECONDS = 300
"""Limit: Seconds that a client has to answer a call of its tool, unless the definition has a
`timeout`. The call then fails.
"""
FEWEST_CLIENT_SECONDS = 10
MOST_CLIENT_SECONDS = 900
"""Limit: Seconds that a client's tool can be given by its `timeout`. A longer one is cut to
this.
"""
DENIED = "The call was denied, and was not made."
UNCHECKED = (
    "The tool was not called: the same call may already have taken effect. Find out with another "
    "call, or tell the user."
)
CALLER_SECONDS = 3600
"""Limit: Seconds that a run waits for the results of an OpenAI or Anthropic client's own tools. It
then completes. Later results begin a new run, or get 409 `run_ended` on a thread or after a write.
"""


class NotAsApproved(ToolFailed):
    """The call would no longer do what a person agreed to."""


@dataclass
class PlannedCall:
    log: RunLog
    entity: Entity
    selection: ToolSelection
    round: int
    index: int
    made: ToolCall
    tool: Tool | None
    secrets: Mapping[str, str]
    arguments: Json = field(default_factory=dict)
    why_down: str | None = None
    replayed: Replayed | None = None
    recorded_as_write: bool | None = None
    guard: CallGuard | None = None

    def masked(self, text: str) -> str:
        """For what is stored of its tool's words, which may repeat a secret or a real value."""
        text = masked(text, self.secrets.values())
        return self.guard.masked(text) if self.guard else text

    @property
    def step(self) -> str:
        return tool_step(self.log, self.round, self.index)

    @property
    def pending(self) -> str:
        """The id of what it asks of a person or a client, if it does."""
        return pending_id(self.log, self.round, self.index)

    @property
    def name(self) -> str:
        return self.tool.spec.name if self.tool else self.made.name

    @property
    def cannot_wait(self) -> str | None:
        """Why nobody can be asked, if nobody can."""
        limits = task_of(self.log).bounds or self.log.created.parent
        return limits.cannot_wait if limits else None

    @property
    def edit(self) -> Edit | None:
        answer = self.log.state.answers.get(self.pending)
        return answer.edit if answer else None

    @property
    def approved(self) -> Asked | Edit | None:
        """What a person has said yes to."""
        answer = self.log.state.answers.get(self.pending)
        if not (answer and answer.ok):
            return None
        return answer.edit or self.log.state.asked[self.pending]

    def context(self) -> ToolContext:
        log = self.log
        chat = task_of(log).chat
        return ToolContext(
            log.created.caller,
            self.secrets,
            call_key(log, self.step),
            self.approved.preview if self.approved else None,
            chat.time_zone if chat else None,
            self.step,
            self.tool.approval if self.tool else "never",
        )

    @property
    def shown(self) -> Shown | None:
        if not (self.tool and self.tool.icon):
            return None
        given = self.arguments.get("userMessage")
        message = given if isinstance(given, str) and given else self.tool.message
        message = message and self.masked(message)
        return Shown(self.tool.icon, (message or f"Using {self.tool.spec.name}")[:500])

    async def note_delay(self, phase: str, message: str, **fields: Any) -> None:
        delayed = Delayed(
            step=self.step, call=self.made, shown=self.shown, phase=phase, message=message, **fields
        )
        await self.log.append(delayed)


def from_outside(call: PlannedCall, answer: Answered) -> ToolOutput | None:
    """The call's result, if its answer is one."""
    if call.log.state.asked[call.pending].kind != "approval":
        return ToolOutput(answer.text, answer.images, not answer.ok)
    if not answer.ok:
        reason = f" The reason given: {answer.text}" if answer.text else ""
        if call.tool and call.tool.ends_if_denied:
            raise Forbidden(f"{call.tool.spec.name} was denied.{reason}", code="approval_denied")
        return ToolOutput(DENIED + reason, is_error=True)
    return None


async def clear_to_send(call: PlannedCall, answer: Answered | None) -> None:
    """Raises `RetryAt` until it may be sent, or `ToolFailed` if it may not."""
    if answer:
        await _check_as_approved(call, answer)
    else:
        await _ask_if_needed(call)
    await _prepare(call)


async def preview_of(call: PlannedCall) -> str | None:
    assert call.tool
    preview = await call.tool.preview(call.arguments, call.context()) if call.tool.preview else None
    if not call.guard:
        return preview
    return (
        "\n\n".join(filter(None, [call.guard.question, preview and call.masked(preview)])) or None
    )


async def _ask_if_needed(call: PlannedCall) -> None:
    preview = await preview_of(call)
    if asked := _question(call):
        if call.cannot_wait:
            raise ToolFailed(call.cannot_wait)
        await call.log.append(replace(asked, preview=preview))
        raise RetryAt(call.log.state.deadline(asked))


async def _check_as_approved(call: PlannedCall, answer: Answered) -> None:
    """The tool, its rule or what it works on may have changed during the wait."""
    assert call.tool
    assert call.approved
    if call.tool.approval == "operator" and not answer.by_operator:
        raise NotAsApproved("The call was not made: it now takes an operator's approval.")
    if change := change_in(call.approved.terms, call.tool, call.arguments):
        raise NotAsApproved(f"The call was not made: since it was proposed, {change}.")
    if await preview_of(call) != call.approved.preview:
        raise NotAsApproved("The call was not made: what it would change is no longer as approved.")


async def problem_with(call: PlannedCall) -> str | None:
    """Why the call cannot be made. Fills in what it learns."""
    if not call.tool:
        call.why_down = call.selection.why_down(call.made.name)
        names = [tool.spec.name for tool in call.selection.tools.values()]
        fix = did_you_mean(call.made.name, names)
        return " ".join([f"There is no tool '{call.made.name}'.{fix}", *call.selection.warnings])
    given = call.made  # Earlier calls are kept as they were before any guardrail.
    if call.guard:
        try:
            call.made = await call.guard.checked(call.step, call.made, call.tool)
        except ToolFailed as error:
            return f"The tool was not called. {error}"
    try:
        arguments = orjson.loads(call.made.arguments)
    except orjson.JSONDecodeError as error:
        return f"The tool was not called: its arguments are not valid JSON ({error})."
    if not isinstance(arguments, dict):
        return "The tool was not called: its arguments must be a JSON object."
    if has_too_long_number(call.made.arguments):
        return "The tool was not called: a number in its arguments is too long. Send it as text."
    arguments = call.guard.revealed(arguments) if call.guard else arguments
    call.arguments = arguments
    try:
        call.tool = call.tool.given(arguments)
        if call.guard and call.guard.question:  # Its caller must not be able to wave it through.
            call.tool = replace(call.tool, approval="operator")
        if call.tool.effect == "write" and asks_before_writes(call.log):
            call.tool = replace(call.tool, approval=strictest(call.tool.approval, "always"))
        if call.tool.rule:
            rule = await call.tool.rule(arguments, call.context())
            call.tool = replace(call.tool, approval=strictest(call.tool.approval, rule))
    except Exception as error:  # A check that crashes lets nothing through.
        if interrupts_step(error):
            raise
        return f"The tool was not called: {output_for(error, call.name).text.removesuffix('.')}."
    return _why_not_now(call, call.tool, given)


def _why_not_now(call: PlannedCall, tool: Tool, given: ToolCall) -> str | None:
    """What the run's earlier calls have ruled out."""
    if tool.effect == "write" and _repeats_unchecked(call, given):
        return UNCHECKED
    this_round = calls_of(call.log, call.round)
    spent = call.log.state.points - sum(result.points for _, result in this_round if result)
    spent += sum(
        earlier.cost
        for made, _ in this_round[: call.index]
        if (earlier := call.selection.find(made.name))
    )
    if spent >= call.entity.settings.points:
        return "The tool was not called: the run's tool budget is spent. Answer with what you have."
    return None


def _repeats_unchecked(call: PlannedCall, given: ToolCall) -> bool:
    """Whether this call's outcome was unknown before, and the model has made no other since."""
    for round_number in range(call.round - 1, 0, -1):
        calls = [(made, result) for made, result in calls_of(call.log, round_number) if result]
        unknown = [(made, result) for made, result in calls if result.outcome == "unknown"]
        if any(_is_same(given, made, result) for made, result in unknown):
            return True
        if any(_may_be_a_check(result) for _, result in calls):
            return False
    return False


def _is_same(given: ToolCall, earlier: ToolCall, result: ToolAnswered) -> bool:
    """As the model proposed the earlier call, or as an approver had it made."""
    if given.name.lower() != earlier.name.lower():
        return False
    forms = (earlier.arguments, result.edited_arguments or earlier.arguments)
    return valid_json(given.arguments) in map(valid_json, forms)


def _may_be_a_check(result: ToolAnswered) -> bool:
    return result.outcome != "unknown" and result.text != UNCHECKED


def _question(call: PlannedCall) -> Asked | None:
    """What must come from outside before the call has a result."""
    tool = call.tool
    assert tool
    asked = partial(
        Asked,
        id=call.pending,
        step=call.step,
        call=replace(call.made, name=tool.spec.name),
        shown=call.shown,
        until=tool.answer_seconds and time.time() + tool.answer_seconds,
    )
    if tool.call == "question":
        return asked(kind="question")
    if tool.call == "tool_call":
        return asked(kind="tool_call", until=time.time() + CALLER_SECONDS)
    if tool.call == "client_tool":
        wanted = tool.timeout or CLIENT_SECONDS
        seconds = min(max(wanted, FEWEST_CLIENT_SECONDS), MOST_CLIENT_SECONDS)
        return asked(kind="client_tool", until=time.time() + seconds)
    if tool.approval == "never":
        return None
    return asked(
        kind="approval",
        for_operator=tool.approval == "operator",
        terms=terms_of(tool, call.arguments),
        defaults=defaults_in(tool.spec.parameters, call.arguments),
    )


async def _prepare(call: PlannedCall) -> None:
    """Before the call's intent is recorded, so that a crash during the wait loses nothing."""
    assert call.tool
    delay = call.log.state.delays.get(call.step)
    now = time.time()
    since = delay.at if delay else now
    try:
        if call.tool.prepare:
            await call.tool.prepare(call.arguments, since)
        if call.tool.begin:
            await call.tool.begin(call.arguments, call.context())
    except NotReady as wait:
        if not delay:
            await call.note_delay(wait.phase, str(wait), at=now)
        raise RetryAt(time.time() + min((now - since) / 4, SLOWEST_POLL_SECONDS)) from None
