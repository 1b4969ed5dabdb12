"""An approver's own arguments for a call, checked as the model's were."""

from dataclasses import dataclass, replace

import orjson

from shared.agents.children import Children
from shared.agents.clearance import UNCHECKED, PlannedCall, preview_of, problem_with
from shared.agents.entities import entity_of
from shared.agents.guarded_calls import CallGuard
from shared.agents.held_input import is_about_input
from shared.agents.rounds import calls_of
from shared.agents.terms import terms_of
from shared.agents.tool_errors import interrupts_step, output_for
from shared.core.errors import Forbidden, InvalidRequest, Unavailable
from shared.core.principal import Principal
from shared.core.validation import did_you_mean
from shared.llm.conversation import Json
from shared.runs.branch import BranchLog
from shared.runs.entries import Asked, Edit
from shared.runs.log import MAIN, RunLog
from shared.tools.tool import Tool

PLANNED = "no model would learn of the change. Deny the call, and say what you want instead"
REPEAT = (
    "are those of an earlier call, which may have taken effect. Find out, and deny this one with "
    "what you found as the reason."
)


@dataclass(frozen=True)
class Edits:
    children: Children

    async def checked(self, caller: Principal, log: RunLog, asked: Asked, arguments: str) -> Edit:
        """Raises if the call could not be made with these arguments, or not on this approval."""
        call = await self._call(log, asked, arguments)
        problem = await problem_with(call)
        if call.why_down:
            raise Unavailable(f"The arguments cannot be checked now. {call.why_down}")
        if problem == UNCHECKED:
            raise _invalid(REPEAT)
        if problem:
            raise _invalid(problem.removeprefix("The tool was not called: "))
        assert call.tool
        _check_names(call.tool, call.arguments.keys() - orjson.loads(asked.call.arguments).keys())
        if call.tool.approval == "operator" and not caller.approves_as_operator:
            message = "arguments: with these, only an operator or an approver may approve the call"
            raise Forbidden(message, field="arguments")
        try:
            preview = await preview_of(call)
        except Exception as error:
            if interrupts_step(error):
                raise
            raise _invalid(output_for(error, call.name).text) from None
        return Edit(arguments, preview, terms_of(call.tool, call.arguments))

    async def _call(self, run: RunLog, asked: Asked, arguments: str) -> PlannedCall:
        run, asked = await self.children.first_asked(run, asked)
        if is_about_input(asked):
            raise _invalid("cannot be edited, as this approval is of the run's input")
        branch, round_number, index = asked.step.split("/")
        log = run if branch == MAIN else BranchLog(run, branch)
        if isinstance(log, BranchLog) and log.opened.call:
            raise _invalid(f"cannot be edited for this call, as {PLANNED}")
        entity = await entity_of(self.children.entities, log)
        tools = await self.children.tools_of(log, entity)
        proposed, _ = calls_of(log, int(round_number))[int(index)]
        made = replace(proposed, arguments=arguments)
        tool = tools.find(made.name)
        secrets = self.children.entities.secrets_of(log.ref.tenant, tools.lender or entity)
        call = PlannedCall(log, entity, tools, int(round_number), int(index), made, tool, secrets)
        call.guard = CallGuard.of(self.children.guarding, log, entity, tools.lender or entity)
        return call


def as_edit(asked: Asked, arguments: Json | None) -> str | None:
    """The arguments as they are kept. None if they are those that the model gave."""
    if arguments is None:
        return None
    edited = orjson.dumps(arguments).decode()
    return None if are_same_arguments(edited, asked.call.arguments or "{}") else edited


def are_same_arguments(one: str, other: str) -> bool:
    """Whatever the order of their keys. As texts, since to Python 1, 1.0 and `true` are equal."""
    texts = {orjson.dumps(orjson.loads(each), option=orjson.OPT_SORT_KEYS) for each in (one, other)}
    return len(texts) == 1


def _check_names(tool: Tool, added: set[str]) -> None:
    """Most tools pass over an argument that they do not know, and so would a misspelt one."""
    schema = tool.spec.parameters
    declared = schema.get("properties")
    if not declared or schema.get("additionalProperties") or "patternProperties" in schema:
        return
    if unknown := added - set(declared):
        name = min(unknown)[:100]
        raise _invalid(f"{tool.spec.name} does not take '{name}'.{did_you_mean(name, declared)}")


def _invalid(why: str) -> InvalidRequest:
    return InvalidRequest(f"arguments: {why}", field="arguments")
