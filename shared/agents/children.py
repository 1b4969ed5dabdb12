"""A tool call that is another entity's run. That run can spend only what its parent can.

A child has its own log and epochs, so it outlasts any one orchestration of its parent.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from shared.agents.clearance import PlannedCall
from shared.agents.entities import Entities, Entity, entity_of
from shared.agents.guarding import Guarding
from shared.agents.rounds import asks_before_writes, has_own_tools, task_of, warn
from shared.agents.selection import ToolSelection
from shared.agents.task import AGENT, AgentTask
from shared.agents.tool_registry import ToolRegistry
from shared.agents.versions import Versions
from shared.core.errors import Forbidden
from shared.llm.conversation import text_message
from shared.llm.routing.metering import SharedLimit
from shared.runs.branch import BranchLog
from shared.runs.citations import cited_sources
from shared.runs.entries import Answered, Asked, Ended, Parent
from shared.runs.errors import Refused, RetryAt, Superseded
from shared.runs.family import child_ending, live_parent, name_in_parent
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.views import files_of, run_view
from shared.tools.tool import Delegation, ToolOutput

LOOK_SECONDS = 60  # A child wakes its parent. This is in case that is lost.
CUT_SHORT = "[This answer was cut short.]"
HALF_DONE = "Some of its calls may have taken effect. Check before you repeat them."


@dataclass(frozen=True)
class Children:
    entities: Entities
    versions: Versions
    tools: ToolRegistry
    runs: Runs
    guarding: Guarding
    _limits: WeakValueDictionary[RunRef, SharedLimit] = field(default_factory=WeakValueDictionary)

    async def cost_limit(self, log: RunLog, entity: Entity) -> float | None:
        """The cost at which the run must stop, by its own `max_cost` and its ancestors'."""
        left = await self._left(log, entity)
        return None if left is None else round(self.runs.log(log.ref).state.dollars + left, 9)

    async def _left(self, log: RunLog, entity: Entity) -> float | None:
        amounts = []
        if most := entity.settings.max_cost:
            amounts.append(round(most - await self._spent(self.runs.log(log.ref)), 9))
        parent = await self._parent_of(log)
        if parent and not task_of(log).replay:  # A replay's parent is an evaluation.
            theirs = await self._left(parent, await entity_of(self.entities, parent))
            if theirs is not None:
                amounts.append(theirs)
        return min(amounts, default=None)

    async def limit_of_replay(self, log: RunLog) -> SharedLimit | None:
        """That of its evaluation, if the run is a replay and has one."""
        replay = task_of(log).replay
        parent = await self._parent_of(log) if replay else None
        return await self.shared_limit(parent, replay.max_cost) if replay and parent else None

    async def shared_limit(self, parent: RunLog, most: float | None) -> SharedLimit | None:
        """For the calls of a run and of its children. It counts those that no log has yet."""
        if most is None:
            return None
        limit = self._limits.setdefault(parent.ref, SharedLimit(parent.ref.id, most))
        recorded = await self._spent(parent)
        limit.spent = max(limit.spent, recorded)
        return limit

    async def tools_of(self, log: RunLog, entity: Entity) -> ToolSelection:
        if task_of(log).replay or not (parent := await self._parent_of(log)):
            return await self.tools.for_run(log, entity)
        parents_entity = await entity_of(self.entities, parent)
        theirs = await self.tools_of(parent, parents_entity)
        if not has_own_tools(log):
            return self.tools.for_child(log, entity, parents_entity, theirs)
        offered = (tool.call for tool in theirs.tools.values())
        if not any(isinstance(work, Delegation) and work.entity == entity.id for work in offered):
            message = f"'{entity.id}' is no longer one of the agents of '{parents_entity.id}'."
            raise Forbidden(message, code="agent_removed")
        return await self.tools.for_run(log, entity)

    async def outcome(self, call: PlannedCall) -> ToolOutput | None:
        """None if the call has begun no child. Raises `RetryAt` until that has ended."""
        log = call.log
        if call.step not in log.state.children:
            return None
        child = self._child_of(call)
        ended = await child_ending(self.runs, child)
        if not child.state.created:
            return None
        await self._exchange(self.runs.log(log.ref), child)
        if ended:
            await warn(log, *_warnings_of(child, ended))
            return _output_of(child, ended)
        waits = [log.state.deadline(a) for a in log.state.pending.values() if a.step == call.step]
        raise RetryAt(min(waits, default=time.time() + LOOK_SECONDS))

    async def pass_on(self, log: RunLog) -> None:
        """That a run waits or has ended, to its children and its parent. It may be repeated."""
        for child in await self.of(log):
            if log.state.ended:
                await self.runs.cancel(child)
            else:
                await self._exchange(log, child)
        if link := log.created.parent:
            parent = self.runs.log(RunRef(log.ref.tenant, link.run))
            if link.step in (await parent.refresh()).children and not parent.state.ended:
                tail = parent.state.tail
                await self._exchange(parent, log)
                if log.state.ended or parent.state.tail != tail:
                    await self.runs.wake(parent, was_waiting=True)

    async def cancel_strays(self, log: RunLog) -> None:
        """Those of branches that have ended, as by a time-out, while their run goes on."""
        for name, branch in [*log.state.branches.items()]:
            if branch.ended and branch.children:
                for child in await self.of(BranchLog(log, name)):
                    await self.runs.cancel(child)

    async def of(self, log: RunLog) -> list[RunLog]:
        """Those whose results it has yet to record."""
        logs = [self.runs.log(RunRef(log.ref.tenant, run)) for run in log.state.children.values()]
        return [child for child in logs if (await child.refresh()).created]

    async def begin(self, call: PlannedCall, work: Delegation) -> None:
        log = call.log
        own = task_of(log)
        child = self._child_of(call)
        task = AgentTask(
            entity=work.entity,
            input=[text_message(call.arguments["task"])],
            options=work.options,
            model=work.model,
            is_private=own.is_private,
            may_remember=False,
            context_id=own.context_id,
            is_rpc=own.is_rpc,
        )
        if entity := await self.entities.find(log.ref.tenant, work.entity):
            task.version = await self.versions.for_run(log.ref.tenant, entity)
        caller = self.guarding.caller_of(log, call.entity)
        intake = self.guarding.intake(caller, entity or call.entity, is_child=True)
        task = await intake.task(task)
        if call.step not in log.state.delays:  # First, so that a cancellation finds the child.
            await call.note_delay("delegated", f"{work.entity} is working", child=child.ref.id)
        line = [*(log.created.parent.line if log.created.parent else ()), own.entity]
        link = Parent(
            log.ref.id,
            call.step,
            line,
            call.cannot_wait,
            work.has_own_tools,
            asks_before_writes(log),
        )
        await self.runs.start(
            child, AGENT, intake.caller, task, parent=link, masked_values=intake.values
        )

    async def first_asked(self, log: RunLog, asked: Asked) -> tuple[RunLog, Asked]:
        """The run whose own call a question is about, and the question as it stands there."""
        if not asked.via:
            return log, asked
        for child in await self.of(log):
            for own in child.state.pending.values():
                if name_in_parent(own) == asked.id:
                    return await self.first_asked(child, own)
        raise Superseded("The run that asked for this no longer waits.")

    def _child_of(self, call: PlannedCall) -> RunLog:
        return self.runs.log_for(call.log.created.caller, f"child {call.context().key}")

    async def _exchange(self, parent: RunLog, child: RunLog) -> None:
        """The child's approvals are asked again by the parent, where alone they can be answered.

        That is done once the child only waits, so that a client gets all of them together.
        """
        for asked in [*child.state.asked.values()]:
            name = name_in_parent(asked)
            is_open = asked.id in child.state.pending
            with suppress(Refused):  # Another worker has done the same, or one of them has ended.
                if is_open and (answer := parent.state.answers.get(name)):
                    await self.runs.tell(child, replace(answer, id=asked.id))
                elif not is_open and name in parent.state.pending:
                    await self.runs.tell(parent, Answered(id=name, ok=False, timed_out=True))
                elif is_open and name not in parent.state.asked and child.state.status == "waiting":
                    await ask_in_parent(parent, child, asked)

    async def _parent_of(self, log: RunLog) -> RunLog | None:
        """None if the run is no child. If its parent is over, so is the child."""
        if not log.created.parent:
            return None
        if parent := await live_parent(self.runs, log):
            return parent
        await self.runs.cancel(log)
        raise Superseded("Its parent has ended.")

    async def _spent(self, log: RunLog) -> float:
        """With what its children have yet to pass on."""
        spent = log.state.dollars
        for child in await self.of(log):
            if link := child.created.parent:
                spent += await self._spent(child) - log.state.costs.get((link.step, 0), 0)
        return spent


async def ask_in_parent(parent: RunLog, child: RunLog, asked: Asked) -> None:
    assert child.created.parent
    via = [task_of(child).entity, *asked.via]
    step = child.created.parent.step
    name = name_in_parent(asked)
    await parent.append(replace(asked, at=time.time(), id=name, step=step, via=via, sent=None))


def _warnings_of(child: RunLog, ended: Ended) -> list[str]:
    """For the user, who may not be able to see the child. Borrowed tools warn the parent itself."""
    if not has_own_tools(child):
        return []
    warnings = run_view(child)["warnings"]
    if ended.error and ended.error.code in ("agent_removed", "entity_not_found"):
        warnings.append(ended.error.message)
    return [f"{task_of(child).entity}: {warning}" for warning in warnings]


def _output_of(child: RunLog, ended: Ended) -> ToolOutput:
    files = list(files_of(child).values())
    if ended.status == "completed":
        sources = [replace(source, id="") for source in cited_sources(child)]
        note = "" if ended.finish in (None, "stop") else f"\n{CUT_SHORT}"
        return ToolOutput((ended.output or "") + note, files=files, sources=sources)
    why = ended.error.message if ended.error else "It was cancelled."
    if child.state.has_written:
        why += f" {HALF_DONE}"
    return ToolOutput(f"{task_of(child).entity} did not finish. {why}", is_error=True, files=files)
