"""From a past run to the task of its replay."""

from dataclasses import dataclass, replace

from shared.agents.entities import Entity
from shared.agents.guarding import Intake
from shared.agents.prompt_recording import whole_record
from shared.agents.recording import RecordedCall, RecordedMessage, Replay
from shared.agents.results import whole_text
from shared.agents.rounds import answer_of, calls_of, has_own_tools, latest_round, task_of
from shared.agents.service import Agents
from shared.agents.task import AGENT, AgentTask
from shared.agents.tool_search import as_made
from shared.agents.transcript import with_edit
from shared.core.errors import Conflict, InvalidRequest
from shared.core.principal import Principal, user_of
from shared.features.evaluation.guarding import guarded_task, with_guarded_instructions
from shared.llm.conversation import ToolSpec
from shared.runs.entries import Parent
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.services import Services

# In a model's `params`, these give it tools that its provider calls by itself.
PROVIDER_TOOL_FIELDS = ("tools", "mcp_servers")


@dataclass(frozen=True, kw_only=True)
class AgentChange:
    """What a replay does differently. The rest is the agent as it is now."""

    instructions: str | None = None
    model: str | None = None
    live_reads: bool = False

    def applied_to(self, task: AgentTask) -> AgentTask:
        assert task.replay
        replay = replace(
            task.replay,
            instructions=self.instructions,
            model=self.model,
            live_reads=self.live_reads,
        )
        return replace(task, replay=replay)


@dataclass(frozen=True)
class PreparedReplay:
    """It has passed its guardrails."""

    intake: Intake
    task: AgentTask

    async def start(self, runs: Runs, log: RunLog, parent: Parent | None = None) -> None:
        caller, values = self.intake.caller, self.intake.values
        await runs.start(log, AGENT, caller, self.task, parent=parent, masked_values=values)


@dataclass(frozen=True)
class Replays:
    services: Services

    async def start(
        self, caller: Principal, source: RunLog, change: AgentChange, from_step: int = 1
    ) -> RunLog:
        check_replayable(source)
        task = change.applied_to(await replay_task(self.services.agents, source, from_step))
        caller = as_user_of(caller, source)
        await self.check_allowed(caller, task.entity, change, task.model)
        replay = await self.prepared(caller, task)
        log = self.services.runs.log_for(caller, None)
        await replay.start(self.services.runs, log)
        return log

    async def prepared(self, caller: Principal, task: AgentTask) -> PreparedReplay:
        """Every replay begins here. Raises if a guardrail blocks what it is given."""
        agents = self.services.agents
        entity = await agents.entities.get(caller, task.entity)
        intake = agents.starter.guarding.intake(caller, entity)
        version = await agents.editor.versions.for_run(caller.tenant, entity)
        own = entity.settings.instructions or ""
        task = await with_guarded_instructions(intake.guard, task, own)
        return PreparedReplay(intake, replace(await guarded_task(intake, task), version=version))

    async def check_allowed(
        self, caller: Principal, entity_id: str, change: AgentChange, requested: str | None = None
    ) -> Entity:
        services = self.services
        entity = await services.agents.entities.get(caller, entity_id)
        if entity.is_planned:
            raise _not_replayable(f"'{entity.id}' is a planned agent")
        if entity.missing:
            raise _not_replayable(f"'{entity.id}' is disabled")
        model = self.model_for(entity, change, requested)
        if model in (change.model, requested):  # A caller chose it, and not the entity.
            services.router.members_for(caller, model)
        for member in services.router.directory.members(model):
            params = {name for each in member.endpoints for name in each.provider.target.params}
            if params.intersection(PROVIDER_TOOL_FIELDS):
                raise _not_replayable(f"'{member.key}' has tools that its provider would call")
        await services.accounts.ledger.check_budgets(caller.as_key)
        return entity

    def model_for(self, entity: Entity, change: AgentChange, requested: str | None) -> str:
        return change.model or entity.settings.model_for(
            requested, self.services.config.default_model
        )


def as_user_of(caller: Principal, source: RunLog) -> Principal:
    """So that a replay reads what its source did, and is erased with that one's user."""
    original = source.created.caller
    user = user_of(original.user) or caller.user
    guardrails = tuple(dict.fromkeys(caller.guardrails + original.guardrails))
    return replace(caller, user=user, is_person=original.is_person, guardrails=guardrails)


def why_not_replayable(log: RunLog) -> str | None:
    if log.created.workflow != AGENT:
        return f"{log.ref.id} is no run of the agent loop alone"
    if task_of(log).is_private:
        return f"{log.ref.id} was made with privateData"
    if not has_own_tools(log):
        return f"{log.ref.id} borrowed the tools of its parent"
    return None


def check_replayable(log: RunLog) -> None:
    if why := why_not_replayable(log):
        raise _not_replayable(why)


async def replay_task(agents: Agents, source: RunLog, from_step: int = 1) -> AgentTask:
    """It holds a copy of all that it needs from the run, which may be deleted before it."""
    task = task_of(source)
    rounds = range(1, latest_round(source) + 1)
    answers = [answer for number in rounds if (answer := answer_of(source, number))]
    most = len(answers) if source.state.status == "completed" else len(answers) + 1
    if from_step > most:
        message = f"from_step: should be one of the run's model calls, from 1 to {most}"
        raise InvalidRequest(message, field="from_step")
    settings = whole_record(source, 1).settings
    replay = Replay(
        source=source.ref.id,
        source_at=source.created.at,
        calls=await _recorded_calls(source),
        # Reasoning is signed for the prompt that it answered, and this one may differ.
        answers=[
            as_made(answer.reply.message, answer.indirect_calls).without_reasoning()
            for answer in answers[: from_step - 1]
        ],
        messages=[
            RecordedMessage(1 + sum(answer.messages_seen <= index for answer in answers), text)
            for index, text in enumerate(source.state.inbox)
        ],
        recalled=answers[0].recalled if answers else [],
        memories_left_out=settings.memories_left_out if settings else [],
    )
    if earlier := task.replay:  # Its own results may be made up, so the first recording holds.
        replay = replace(earlier, answers=replay.answers, max_cost=None)
    caller_tools = task.caller_tools + _tools_of_request_servers(agents, source)
    return replace(task, replay=replay, caller_tools=caller_tools)


async def _recorded_calls(log: RunLog) -> list[RecordedCall]:
    recorded = []
    for number in range(1, latest_round(log) + 1):
        for made, result in calls_of(log, number):
            if not result:
                continue
            text = await whole_text(log, result)
            call = RecordedCall(
                tool=made.name,
                arguments=made.arguments or "{}",
                text=with_edit(result, text),
                outcome=result.outcome,
                images=result.images,
                sources=result.sources,
                may_have_written=result.may_have_written,
            )
            recorded.append(call)
    return recorded


def _tools_of_request_servers(agents: Agents, log: RunLog) -> list[ToolSpec]:
    """The access to a request's own MCP servers ended with its run, so none can be asked."""
    if not log.created.has_credentials:
        return []
    declared = {spec.name for spec in task_of(log).caller_tools}
    shown = whole_record(log, latest_round(log)).tools or []
    of_config = tuple(f"{toolset.name}__" for toolset in agents.tools.toolsets)
    of_servers = (spec for spec in shown if "__" in spec.name and spec.name not in declared)
    return [spec for spec in of_servers if not spec.name.startswith(of_config)]


def _not_replayable(why: str) -> Conflict:
    return Conflict(f"There can be no replay: {why}.", code="not_replayable")
