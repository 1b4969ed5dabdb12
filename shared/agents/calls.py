"""The agent loop's second step: one tool call, from its checks to its recorded result.

A repeated call is always made, so that a model which waits for a change sees it. When a read gives
the same result for the third time, the model is told so.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import orjson

from shared.agents.channel import Channel, questions_of, withdraw_questions
from shared.agents.children import Children
from shared.agents.clearance import (
    NotAsApproved,
    PlannedCall,
    clear_to_send,
    from_outside,
    problem_with,
)
from shared.agents.entities import Entities, entity_of
from shared.agents.guarded_calls import CallGuard
from shared.agents.replay import answer_in_replay
from shared.agents.results import MAX_CHARACTERS, kept
from shared.agents.rounds import calls_of, pending_id, task_of, tool_step, warn
from shared.agents.sources import with_source_ids
from shared.agents.threads import Threads
from shared.agents.tool_errors import interrupts_step, is_outage, output_for, unknown_outcome
from shared.core.errors import Unavailable
from shared.core.redaction import masked
from shared.core.telemetry.spans import Span, may_record_content, recording
from shared.llm.conversation import ToolCall
from shared.llm.guardrails.verdicts import GuardrailBlocked
from shared.llm.routing.metering import Costs, counting
from shared.runs.entries import Answered, Ended, Outcome, ToolAnswered
from shared.runs.errors import Busy, Refused, RetryAt, Superseded
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.steps import Attempt, Steps
from shared.tools.tool import Caller, Delegation, NeedsAnswer, NoAnswer, ToolOutput

MAX_DEFERRALS = 5
"""Limit: Times that a tool call is put off while its server or the store is down. The model is then
told.
"""
REPEATS_ALLOWED, ROUNDS_COMPARED = 2, 20
IMAGE_TYPES = tuple(f"data:image/{kind};" for kind in ("png", "jpeg", "gif", "webp"))
MAX_IMAGES = 10
"""Limit: Pictures in one tool result. The model is not shown the rest."""
MAX_IMAGE_CHARACTERS = 5_000_000
"""Limit: Characters of a picture's URL in a tool result, with its base64. The model is not shown a
larger one.
"""
REPEATED = "\n[You have made this call twice already, with the same result.]"


@dataclass(frozen=True)
class ToolCalls:
    entities: Entities
    children: Children
    threads: Threads
    runs: Runs
    steps: Steps

    async def make(self, log: RunLog, epoch: int, round_number: int, index: int) -> None:
        """May be asked for any number of times. Raises `RetryAt` while a person is awaited."""
        made, result = calls_of(log, round_number)[index]
        if result:
            return
        try:
            await self._make(log, epoch, round_number, index, made)
        finally:
            if log.state.status == "waiting":
                await self.runs.announce(log)

    async def _make(
        self, log: RunLog, epoch: int, round_number: int, index: int, made: ToolCall
    ) -> None:
        answer = await self._awaited(log, pending_id(log, round_number, index))
        _rest_for_question(log, tool_step(log, round_number, index))
        entity = await entity_of(self.entities, log)
        tools = await self.children.tools_of(log, entity)
        tool = tools.find(made.name)
        if answer and answer.edit:
            made = replace(made, arguments=answer.edit.arguments)
        secrets = self.entities.secrets_of(log.ref.tenant, tools.lender or entity)
        call = PlannedCall(log, entity, tools, round_number, index, made, tool, secrets)
        call.guard = CallGuard.of(self.children.guarding, log, entity, tools.lender or entity)
        claim = log.state.claims.get(call.step)
        was_sent = claim is not None and claim.once
        output = await self.children.outcome(call)
        if not output and answer:
            output = from_outside(call, answer)
        if not output and (problem := await problem_with(call)):
            output = ToolOutput(problem, is_error=True)
            has_waited = bool(answer or questions_of(log, call.step))
            if has_waited and not (was_sent or call.why_down):
                await _warn_of_change(call, call.masked(problem))
        most = await self.children.cost_limit(log, entity)
        if replay := task_of(log).replay:
            output = answer_in_replay(call, replay, output)
        elif not (output or was_sent):
            output = await self._clear(call, answer, most)
        if output and (call.guard or output.is_error):
            output = replace(output, text=call.masked(output.text))
        once = not output and call.tool is not None and call.tool.effect == "write"
        doing = partial(self._work, call, output, bool(answer), most)
        await self.steps.perform(
            log, epoch, call.step, doing, once=once, call=call.made, shown=call.shown
        )
        if call.step not in log.state.results:
            _rest_for_question(log, call.step)
            raise Busy("The step is waiting for its tool server.")

    async def _clear(
        self, call: PlannedCall, answer: Answered | None, most: float | None
    ) -> ToolOutput | None:
        """All that comes before the call's claim. None means that it is to be sent."""
        assert call.tool
        costs = Costs(call.log.ref.id)
        self.steps.limit_cost(costs, call.log, most)  # For a job that it begins.
        try:
            with counting(costs):
                await clear_to_send(call, answer)
        except NotAsApproved as error:
            await _warn_of_change(call, str(error))
            return ToolOutput(str(error), is_error=True)
        except Exception as error:
            if interrupts_step(error):
                raise
            return output_for(error, call.tool.spec.name)
        if isinstance(call.tool.call, Delegation):
            try:
                await self.children.begin(call, call.tool.call)
            except GuardrailBlocked as error:
                return output_for(error, call.tool.spec.name)
            return await self.children.outcome(call)
        return None

    async def _awaited(self, log: RunLog, pending: str) -> Answered | None:
        """The answer, if this call has asked for one. Running out of time is an answer too."""
        if asked := log.state.pending.get(pending):
            deadline = log.state.deadline(asked)
            if time.time() < deadline:
                raise RetryAt(deadline)
            if asked.kind == "tool_call":
                await self._end_unanswered(log)
                raise Superseded("Its caller never came back.")
            who = "client" if asked.kind == "client_tool" else "user"
            text = f"The {who} did not answer in time."
            if deadline != asked.until:
                text = "CLIENT_TOOL_HEARTBEAT_TIMEOUT: the client stopped answering."
            with suppress(Refused):  # A real answer has just come.
                await log.append(Answered(id=pending, ok=False, text=text, timed_out=True))
        return log.state.answers.get(pending)

    async def _end_unanswered(self, log: RunLog) -> None:
        """The calls were its caller's answer, as when a client takes a typed result from one."""
        state = log.state
        if state.waits_only_for("tool_call") and state.messages_seen == len(state.inbox):
            await self.runs.end(log, Ended(status="completed", finish="tool_calls"))
            await self.runs.wake(log)
        else:
            await self.runs.cancel(log)

    async def _work(
        self,
        call: PlannedCall,
        output: ToolOutput | None,
        was_asked: bool,
        most: float | None,
        attempt: Attempt,
    ) -> None:
        self.steps.limit_cost(attempt.costs, attempt.log, most)
        if call.guard or not output:  # Otherwise no model can be called.
            attempt.costs.shared = await self.children.limit_of_replay(attempt.log)
        await withdraw_questions(call.log, call.step)  # Those of an interrupted attempt.
        pause = 2 ** min(attempt.deferrals, MAX_DEFERRALS)
        if call.why_down and not attempt.already_sent and attempt.deferrals < MAX_DEFERRALS:
            # After a reboot, Cortex may well be back before its tool servers are.
            await attempt.defer(pause, call.why_down)
            return
        try:
            if attempt.already_sent:
                output = await self._recover(call, attempt)
            elif not output:
                output = await self._send(call, attempt)
            elif call.guard and call.replayed == "recorded":
                output = await call.guard.result(call.name, output)
        except Unavailable:  # Unless it is deferred, the step is held until its lease runs out.
            await attempt.defer(pause, "An outage interrupted the call.")
            return
        if output:
            if call.replayed != "recorded":  # Then it has its ids.
                output = await with_source_ids(self.threads, call, output)
            await _record(call, output, was_asked, attempt)

    async def _send(self, call: PlannedCall, attempt: Attempt) -> ToolOutput | None:
        assert call.tool
        assert callable(call.tool.call)
        span = _span(call)
        with recording(span):
            output = await self._run(call, call.tool.call, attempt)
            if not output:
                return None
            if output.is_error or output.is_unknown:
                span.fail("outcome_unknown" if output.is_unknown else "tool_error")
            if may_record_content():
                span.details["gen_ai.tool.call.arguments"] = call.made.arguments
                span.details["gen_ai.tool.call.result"] = _fit_to_keep(output).text
        return output

    async def _recover(self, call: PlannedCall, attempt: Attempt) -> ToolOutput:
        if call.tool and call.tool.recover:
            output = await self._run(call, call.tool.recover, attempt)
            if output and not output.is_error:
                return output
        return unknown_outcome("Cortex was interrupted during this call.")

    async def _run(
        self, call: PlannedCall, function: Caller, attempt: Attempt
    ) -> ToolOutput | None:
        """None if the tool has asked a question, and is to be called again with the answer."""
        tool = call.tool
        assert tool
        redact = partial(masked, secrets=call.secrets.values())
        try:
            async with Channel(call, attempt, call.masked) as channel:
                context = replace(call.context(), channel=channel)
                output = await _in_time(function(call.arguments, context), tool.timeout)
        except NeedsAnswer as need:
            objection = await channel.suspend(need)
            if not objection:
                return None
            output = ToolOutput(objection, is_error=True)
        except Exception as error:
            has_lasted = is_outage(error) and attempt.deferrals >= MAX_DEFERRALS
            if interrupts_step(error) and not has_lasted:
                raise
            output = output_for(error, tool.spec.name, may_have_written=tool.effect == "write")
        sources = [source.with_texts(redact) for source in output.sources]
        output = replace(output, text=redact(output.text), sources=sources)
        return await call.guard.result(call.name, output) if call.guard else output


async def _in_time(work: Awaitable[ToolOutput], seconds: float | None) -> ToolOutput:
    try:
        async with asyncio.timeout(seconds) as clock:
            return await work
    except TimeoutError:
        if clock.expired():
            raise NoAnswer(f"The tool did not answer within {seconds:g} s.") from None
        raise


async def _record(call: PlannedCall, output: ToolOutput, was_asked: bool, attempt: Attempt) -> None:
    tool = call.tool
    output = _fit_to_keep(output)
    if _is_repeated(call, output.text):
        output.text += REPEATED
    text, blob = await kept(call.log, output.text)
    outcome: Outcome = "error" if output.is_error else "ok"
    can_write = tool is not None and tool.effect != "read"
    if call.recorded_as_write is not None:  # So that a replay's writes compare with its source's.
        can_write = call.recorded_as_write
    await attempt.record(
        ToolAnswered(
            step=call.step,
            attempt=attempt.number,
            tool=call.name,
            outcome="unknown" if output.is_unknown else outcome,
            text=text,
            blob=blob,
            length=len(output.text),
            images=output.images,
            files=output.files,
            sources=output.sources,
            points=tool.cost if tool else 1,
            may_have_written=was_asked or attempt.already_sent or can_write,
            is_compactable=not tool or tool.is_compactable,
            edited_arguments=call.edit.arguments if call.edit else None,
            replayed=call.replayed,
        )
    )


async def _warn_of_change(call: PlannedCall, why: str) -> None:
    """Whoever answered takes the call as made, and the model may not tell them otherwise."""
    await warn(call.log, f"'{call.name}' changed while the call at step {call.step} waited. {why}")


def _rest_for_question(log: RunLog, step: str) -> None:
    """One that holds its call open is the business of the worker that has the step."""
    for asked in questions_of(log, step):
        if asked.id in log.state.pending and not asked.holds_a_call:
            raise RetryAt(log.state.deadline(asked))


def _is_repeated(call: PlannedCall, text: str) -> bool:
    """Whether the model keeps making this read, and keeps getting this result."""
    if not (call.tool and call.tool.effect == "read"):
        return False
    rounds = range(max(1, call.round - ROUNDS_COMPARED), call.round)
    same = [
        made
        for number in rounds
        for made, result in calls_of(call.log, number)
        if result
        and result.outcome == "ok"
        and result.text.removesuffix(REPEATED) == text
        and made.name.lower() == call.made.name.lower()
        and orjson.loads(made.arguments or "{}") == call.arguments
    ]
    return len(same) >= REPEATS_ALLOWED


def _span(call: PlannedCall) -> Span:
    labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
    details = {"gen_ai.tool.call.id": call.made.id, "gen_ai.tool.type": "function"}
    return Span(f"execute_tool {call.name}", "cortex.tool.duration", labels, details)


def _fit_to_keep(output: ToolOutput) -> ToolOutput:
    """An image that a provider would refuse would fail the whole run, so it goes."""
    text = output.text.encode(errors="replace").decode()
    if (excess := len(text) - MAX_CHARACTERS) > 0:
        text = f"{text[:MAX_CHARACTERS]}\n[{excess} more characters were left out.]"
    usable = [
        url
        for url in output.images
        if url.startswith(("http", *IMAGE_TYPES)) and len(url) <= MAX_IMAGE_CHARACTERS
    ]
    images = usable[:MAX_IMAGES]
    if lost := len(output.images) - len(images):
        text += f"\n[{lost} images cannot be shown, for their type, size or number.]"
    return replace(output, text=text, images=images)
