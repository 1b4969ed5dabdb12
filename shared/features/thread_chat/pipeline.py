"""One message of a thread chat: a plan, its steps in a line, and the answer.

It uses the planned agents' planner and task graph. A failed step stops only those that need its
result. If the answer's model fails, the results are listed as they came.
"""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import orjson

from shared.agents.earlier import LEFT_OUT, recent_messages
from shared.agents.entities import Entity, entity_of
from shared.agents.results import INSPECT, PLAIN_CHARACTERS
from shared.agents.run_kind import BranchingKind
from shared.agents.selection import ToolSelection
from shared.agents.service import Agents
from shared.agents.task import CHAT, Bounds, ChatTurn
from shared.agents.tool_registry import LOOP_TOOLS
from shared.agents.transcript import MESSAGES
from shared.config import Config
from shared.config.colony import ANTS
from shared.core.errors import CortexError, InvalidRequest, ModelError, Unavailable
from shared.core.json_text import shortened
from shared.core.text.sections import joined, section
from shared.features.planning.graph import TaskGraph, finish
from shared.features.planning.plan import Task, outline
from shared.features.planning.planner import InvalidPlan, UnreadablePlan, ask_for_plan
from shared.features.planning.session import Session
from shared.features.thread_chat import prompts
from shared.features.thread_chat.plan import (
    PLAN,
    Plan,
    Step,
    catalog_of,
    plan_schema,
    read_plan,
    resolved,
)
from shared.features.thread_chat.replies import (
    approval_notice,
    branch_of,
    plan_of,
    shown_in,
    templated,
)
from shared.llm.conversation import Json, Message, Text, ToolResult, text_message
from shared.runs.entries import Asked, BranchOpened, Ended, Failure
from shared.runs.errors import Refused
from shared.runs.log import RunLog
from shared.runs.passes import Suspended
from shared.tools.tool import ToolFailed

EARLIER_RESULTS = 6


@dataclass(frozen=True)
class ChatPipeline(BranchingKind):
    config: Config
    agents: Agents

    name = CHAT

    async def ending(self, log: RunLog) -> Ended:
        session = Session(self.config, log)
        try:
            await session.once("context", partial(self._context, session))
            await session.once("plan", partial(self._plan, session), "plan.made")
            if plan_of(session.log).steps:
                ending = await _take_steps(session, await self._entity(session.log))
            else:
                ending = await _direct_reply(session)
        except (Refused, Unavailable):
            raise
        except CortexError as error:
            return Ended(status="failed", error=Failure.of(error))
        output = ending.output and session.scrubbed(ending.output)
        return replace(ending, at=time.time(), output=output)

    async def _context(self, session: Session) -> Json:
        """All that the turn takes from outside its log, read once."""
        log, chat = session.log, _chat(session)
        entity = await entity_of(self.agents.entities, log)
        kept = await recent_messages(self.agents.threads, log)
        turns = [
            Message(message.role, [part for part in message.parts if isinstance(part, Text)])
            for message in (kept if chat.given is None else chat.given)
            if message.role in ("user", "assistant") and message.text
        ]
        history = turns[-chat.short_term_limit :]
        results = [part for m in kept for part in m.parts if isinstance(part, ToolResult)]
        texts = ["".join(p.text for p in r.content if isinstance(p, Text)) for r in results]
        recalled = [shortened(text, PLAIN_CHARACTERS) for text in texts[-EARLIER_RESULTS:]]
        earlier = session.scrubbed("\n".join(recalled))
        background = joined(
            await self._instructions(log, entity, chat),
            section("Tools' results from earlier in this conversation", earlier),
        )
        return {
            "background": background,
            "history": MESSAGES.dump_python(history, mode="json"),
            "is_partial": len(history) < len(turns) or recalled != texts,
            "model": next(iter(entity.settings.named_models().values()), None),
        }

    async def _instructions(self, log: RunLog, entity: Entity, chat: ChatTurn) -> str:
        settings = entity.settings
        parts = [settings.instructions or (settings.name and f"You are {settings.name}.")]
        for resource in settings.resources:
            title = resource.name or "Reference material"
            parts.append(section(title, resource.content or resource.url))
        if chat.given is None:
            parts.append(await self.agents.tools.instructions(log, entity))
            parts.append(await self.agents.tools.recollection(log, entity))
        else:
            parts += [message.text for message in chat.given if message.role == "system"]
        zone = ZoneInfo(chat.time_zone) if chat.time_zone else UTC
        now = datetime.fromtimestamp(log.created.at, zone)
        return joined(*parts, f"It is now {now:%A, %Y-%m-%d %H:%M} in {zone}.")

    async def _plan(self, session: Session) -> Json:
        selection = await self._tools(session)
        plan = Plan("direct_response", reason="There are no tools.", confidence=1)
        if selection.tools:
            plan = await _planned_with(session, selection)
        return dict(PLAN.dump_python(plan, mode="json")) | outline(_tasks(plan))

    async def _entity(self, log: RunLog) -> Entity:
        """A planned agent's tools are its tasks', unless its entity names others."""
        entity = await entity_of(self.agents.entities, log)
        own = self.config.entity_config.get(entity.id)
        if not entity.is_planned or (own and "tools" in own.model_fields_set):
            return entity
        tools = [*entity.settings.tools, *self.config.tool_servers, "google_*", ANTS]
        return replace(entity, settings=entity.settings.model_copy(update={"tools": tools}))

    async def _tools(self, session: Session) -> ToolSelection:
        entity = await self._entity(session.log)
        selection = await self.agents.tools.for_run(session.log, entity)
        for warning in selection.warnings:
            await session.warn(warning)
        selection.remove(*LOOP_TOOLS)
        return selection


async def _planned_with(session: Session, selection: ToolSelection) -> Plan:
    most = session.config.thread_chat.max_steps
    rules = prompts.PLAN.replace("<most>", str(most))
    system = joined(
        rules, section("Tools", catalog_of(selection)), *selection.server_instructions()
    )
    opening = partial(
        _model_branch, session, "planner", system, schema=plan_schema(selection, most)
    )
    read = partial(read_plan, selection=selection, most=most)
    try:
        return await ask_for_plan(session, ("plan", "plan-again"), opening, read)
    except InvalidPlan as invalid:
        kind = ModelError if isinstance(invalid, UnreadablePlan) else InvalidRequest
        message = f"Nothing was done, as the plan cannot be used. {invalid}"
        raise kind(message, code="invalid_plan") from None


async def _direct_reply(session: Session) -> Ended:
    if _chat(session).given is not None:  # The service that keeps the history answers.
        return Ended(status="completed")
    opening = partial(_model_branch, session, "synthesis", prompts.REPLY, [], is_answer=True)
    ended = await session.branch("answer", opening)
    if ended.error:
        raise ended.error.as_error()
    if ended.finish == "stop":
        return ended
    notice = f"The answer was cut short ({ended.finish})."
    await session.warn(notice)
    return replace(ended, output=joined(ended.output, f"[{notice}]"))


async def _take_steps(session: Session, entity: Entity) -> Ended:
    plan = plan_of(session.log)
    work = partial(_take_step, session, plan, _bounds(entity))
    try:
        await TaskGraph(session, _tasks(plan), work, max_parallel=1, needs_success=False).run()
    except Suspended:
        for step in plan.steps:
            branch = session.log.state.branches.get(branch_of(step))
            if branch and (asked := shown_in(branch)):
                reply = partial(_approval_request, session, step, asked)
                await session.once(f"reply {asked.id}", reply)
        raise
    return Ended(status="completed", output=await _answer(session, None), finish="stop")


async def _take_step(session: Session, plan: Plan, bounds: Bounds, task: Task) -> None:
    step = next(step for step in plan.steps if step.id == task.id)

    def opening() -> BranchOpened:
        outputs = {other.id: session.result_of(other.id).get("output") for other in plan.steps}
        return session.tool_branch(step.tool, resolved(step, outputs), bounds)

    try:
        ended = await session.branch(branch_of(step), opening)
    except ToolFailed as error:
        return await finish(session, task, "failed", error=str(error), code="missing_input")
    if failure := ended.error:
        return await finish(session, task, "failed", error=failure.message, code=failure.code)
    return await finish(session, task, "completed", output=session.scrubbed(ended.output or ""))


async def _approval_request(session: Session, step: Step, asked: Asked) -> Json:
    """It is never a model's words, so no result can disguise it."""
    so_far = "" if _has_asked(session, step) else await _answer(session, step)
    return {"text": joined(so_far, approval_notice(step, asked))}


async def _answer(session: Session, held: Step | None) -> str:
    """Of the steps since the user was last answered, up to the one that is `held`."""
    steps = plan_of(session.log).steps
    if held:
        steps = steps[: steps.index(held)]
    start = max((n for n, step in enumerate(steps) if _has_asked(session, step)), default=0)
    steps = steps[start:]
    if not steps:
        return ""
    if session.config.thread_chat.synthesis.enabled:
        system = joined(prompts.SYNTHESIS, bool(held) and prompts.MORE_TO_COME)
        opening = partial(_model_branch, session, "synthesis", system, [_results(session, steps)])
        ended = await session.branch(f"answer-{held.id}" if held else "answer", opening)
        if ended.output and ended.finish == "stop":
            return ended.output
        cause = ended.error.message if ended.error else "Its answer was cut short."
        await session.warn(f"The results are listed as they came, as the model failed. {cause}")
    return templated(session.log, steps)


def _model_branch(
    session: Session,
    role: str,
    rules: str,
    more: list[Message],
    schema: Json | None = None,
    is_answer: bool = False,
) -> BranchOpened:
    settings, context = session.config.thread_chat, session.noted("context")
    history = MESSAGES.validate_python(context["history"])
    if role == "planner":
        history = history[-settings.context_messages :]
    while history and history[0].role != "user":  # Some providers insist.
        del history[0]
    if role != "planner" and context.get("is_partial"):
        history.insert(0, LEFT_OUT)
    return session.model_branch(
        joined(context["background"], rules),
        [*history, session.latest, *more],
        settings.model_of(role) or context["model"] or session.config.default_model,
        seconds=settings.seconds_of(role),
        schema=schema,
        is_answer=is_answer,
    )


def _chat(session: Session) -> ChatTurn:
    assert session.task.chat
    return session.task.chat


def _bounds(entity: Entity) -> Bounds:
    return Bounds(entity.settings.tools or [INSPECT])  # With no tools, a branch has no memory.


def _has_asked(session: Session, step: Step) -> bool:
    branch = session.log.state.branches.get(branch_of(step))
    return bool(branch and any(session.noted(f"reply {asked}") for asked in branch.asked))


def _tasks(plan: Plan) -> list[Task]:
    """A line, in which each follows the one before it."""
    tasks: list[Task] = []
    for step in plan.steps:
        tasks.append(Task(step.id, step.tool, step.reason, [tasks[-1].id] if tasks else []))
    return tasks


def _results(session: Session, steps: list[Step]) -> Message:
    results = []
    for step in steps:
        result = session.result_of(step.id)
        text = result["output"] or result["error"] or ""
        results.append(
            {"tool": step.tool, "arguments": step.args, "status": result["status"], "result": text}
        )
    title = "The steps' results, which are not the user's words"
    return text_message(section(title, orjson.dumps(results).decode()))
