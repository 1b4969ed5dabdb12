"""The agent loop's two steps: ask the model, and call a tool. Either may be asked for twice."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import orjson

from shared.agents.entities import Entities
from shared.agents.transcript import answer_of, model_step, task_of, tool_step, transcript
from shared.config.agents import EntityConfig
from shared.errors import CortexError, ModelError
from shared.llm.conversation import ModelRequest, ToolCall
from shared.llm.routing.router import Receipt, Router
from shared.principal import Principal
from shared.runs.entries import Ended, Failure, ModelAnswered, ToolAnswered, Warned
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.state import Busy
from shared.runs.steps import Attempt, Steps
from shared.tools.registry import Toolbox, ToolRegistry
from shared.tools.tool import NoAnswer, Tool, ToolFailed
from shared.validation import did_you_mean

MAX_RESULT_CHARACTERS = 50_000
MAX_TOOL_DEFERRALS = 5
UNKNOWN = (
    "Outcome unknown: {cause} It may or may not have taken effect. Check before you repeat it, "
    "and tell the user."
)

Outcome = tuple[Literal["ok", "error", "unknown"], str]


class LimitReached(CortexError):
    status = 422
    code = "limit_reached"


@dataclass(frozen=True)
class AgentLoop:
    entities: Entities
    router: Router
    tools: ToolRegistry
    runs: Runs
    steps: Steps

    async def ask_model(self, log: RunLog, epoch: int, round_number: int) -> list[int]:
        """Return the round's unanswered calls. If the model has the last word, end the run."""
        if not answer_of(log, round_number):
            entity = self.entities.get(task_of(log).entity)
            _check_limits(log, entity, round_number)
            work = partial(self._ask, entity, round_number)
            await self.steps.perform(log, epoch, model_step(round_number), work)
        if not (answer := answer_of(log, round_number)):
            raise Busy("The step is resting after a failure.")
        said = answer.reply.message
        if not said.tool_calls and answer.heard == len(log.state.inbox):
            output = said.text or said.refusal
            await self.runs.end(
                log, Ended(status="completed", output=output, finish=answer.reply.finish)
            )
        calls = range(len(said.tool_calls))
        return [call for call in calls if tool_step(round_number, call) not in log.state.results]

    async def call_tool(self, log: RunLog, epoch: int, round_number: int, index: int) -> None:
        if (step := tool_step(round_number, index)) in log.state.results:
            return
        answer = answer_of(log, round_number)
        assert answer, "a call is asked for only after the answer that holds it"
        call = answer.reply.message.tool_calls[index]
        toolbox = await self.tools.select(self.entities.get(task_of(log).entity).tools, call.name)
        tool = toolbox.find(call.name)

        async def work(attempt: Attempt) -> None:
            outcome: Outcome
            if attempt.already_sent:
                outcome = (
                    "unknown",
                    UNKNOWN.format(cause="Cortex was interrupted during this call."),
                )
            elif tool:
                outcome = await _call(tool, call, log.created.caller)
            elif toolbox.is_down and attempt.deferrals < MAX_TOOL_DEFERRALS:
                # After a reboot, Cortex may well be back before its tool servers are.
                await attempt.defer(2**attempt.deferrals, toolbox.warnings[0])
                return
            else:
                outcome = "error", _missing(call, toolbox)
            kind, text = outcome[0], _bounded(outcome[1])
            await attempt.record(
                ToolAnswered(
                    step=step, attempt=attempt.number, tool=call.name, outcome=kind, text=text
                )
            )

        once = tool is not None and tool.effect == "write"
        await self.steps.perform(log, epoch, step, work, once=once, call=call)
        if step not in log.state.results:
            raise Busy("The step is waiting for its tool server.")

    async def _ask(self, entity: EntityConfig, round_number: int, attempt: Attempt) -> None:
        log = attempt.log
        toolbox = await self.tools.select(entity.tools)
        for warning in toolbox.warnings:
            if warning not in log.state.warnings:
                await log.append(Warned(message=warning))
        options = task_of(log).options
        heard = len(log.state.inbox)
        request = ModelRequest(
            model=entity.model or self.entities.default_model,
            messages=transcript(log, entity, round_number),
            tools=[tool.spec for tool in toolbox.tools.values()],
            options=replace(
                options, reasoning_effort=options.reasoning_effort or entity.reasoning_effort
            ),
            stream=True,
        )
        # The entity's model is the operator's choice, so the key's own list does not apply.
        receipt = Receipt(replace(log.created.caller, models=None), keeps_reasoning=True)
        step, number = attempt.step, attempt.number
        try:
            reply = await self.steps.listen(attempt, self.router.answer(request, receipt))
            said = reply.message
            if reply.finish == "stop" and not (said.text or said.refusal or said.tool_calls):
                raise ModelError(
                    "The model's answer was empty.", transient=True, code="empty_answer"
                )
        except ModelError as error:
            if not await attempt.rest_after(error):
                await self.runs.end(
                    log, Ended(status="failed", error=Failure.of(error), attempt=(step, number))
                )
        else:
            model = receipt.model or request.model
            await attempt.record(
                ModelAnswered(step=step, attempt=number, model=model, reply=reply, heard=heard)
            )


def _check_limits(log: RunLog, entity: EntityConfig, round_number: int) -> None:
    if round_number > entity.max_rounds:
        raise LimitReached(
            f"The agent had not finished after {entity.max_rounds} rounds (max_rounds)."
        )
    if log.state.worked_seconds > entity.timeout_seconds:
        seconds = entity.timeout_seconds
        raise LimitReached(f"The agent had not finished after {seconds:g} s (timeout_seconds).")


async def _call(tool: Tool, call: ToolCall, caller: Principal) -> Outcome:
    try:
        arguments = orjson.loads(call.arguments)
    except orjson.JSONDecodeError as error:
        return "error", f"The tool was not called: its arguments are not valid JSON ({error})."
    if not isinstance(arguments, dict):
        return "error", "The tool was not called: its arguments must be a JSON object."
    try:
        return "ok", await tool.call(arguments, caller)
    except NoAnswer as error:
        if tool.effect == "write":
            return "unknown", UNKNOWN.format(cause=f"{str(error).rstrip('.')}.")
        return "error", str(error)
    except ToolFailed as error:
        return "error", str(error)


def _missing(call: ToolCall, toolbox: Toolbox) -> str:
    fix = did_you_mean(call.name, toolbox.tools)
    return " ".join([f"There is no tool '{call.name}'.{fix}", *toolbox.warnings])


def _bounded(text: str) -> str:
    if (excess := len(text) - MAX_RESULT_CHARACTERS) <= 0:
        return text
    return f"{text[:MAX_RESULT_CHARACTERS]}\n[{excess} more characters were left out.]"
