"""A session from its request to its end. Each pass does what the log so far allows."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf

from shared.agents.branches import run_branch
from shared.agents.earlier import recent_messages, replaced_runs
from shared.agents.rounds import EXTENSION
from shared.agents.run_kind import BranchingKind
from shared.agents.task import SESSION
from shared.agents.threads import Threads
from shared.agents.transcript import MESSAGES
from shared.config import Config
from shared.config.pipeline import TaskType
from shared.core.errors import CortexError, NotFound, Unavailable
from shared.core.text.sections import sections
from shared.features.planning import answering
from shared.features.planning.answering import SessionAnswer
from shared.features.planning.attempts import FINAL_ERRORS, has_written, work_on_task
from shared.features.planning.blueprints import Blueprint
from shared.features.planning.capabilities import Capabilities
from shared.features.planning.decomposition import plan, planned_tasks
from shared.features.planning.graph import TaskGraph, finish, has_started
from shared.features.planning.handlers import Handlers
from shared.features.planning.history import History
from shared.features.planning.intent import is_chat
from shared.features.planning.learning import Learning
from shared.features.planning.plan import MAX_PLANS, Task
from shared.features.planning.quotations import summary_of
from shared.features.planning.session import Session, is_yes
from shared.features.planning.toolset import SessionTools
from shared.features.planning.views import session_view, task_files
from shared.llm.conversation import Json
from shared.runs.entries import Ended, Failure
from shared.runs.errors import Refused
from shared.runs.log import RunLog
from shared.runs.passes import Suspended
from shared.runs.state import RunState

FAILED = ("failed", "timed_out")
SessionOutcome = tuple[SessionAnswer | None, Failure | None]  # A failed one may have an answer.


@dataclass(frozen=True)
class Pipeline(BranchingKind):
    config: Config
    threads: Threads
    tools: SessionTools
    capabilities: Capabilities
    handlers: Handlers
    history: History
    learning: Learning

    name = SESSION
    takes_messages = True

    def view(self, state: RunState) -> Json:
        return {"session": session_view(state)}

    def files(self, state: RunState) -> list[Json]:
        return task_files(state)

    async def work_on(self, log: RunLog, branch: str, epoch: int) -> None:
        work = None
        if log.state.branches[branch].opened.handler:
            work = partial(self.handlers.run, self._session(log), epoch)
        await run_branch(self.driver, log, branch, epoch, work)

    def deadline(self, log: RunLog) -> float:
        """When its time would run out, if it worked from now on."""
        now = time.time()
        left = _allowed_seconds(Session(self.config, log)) - log.state.spent_by(now)
        return now + left if left > 0 else inf

    def _session(self, log: RunLog) -> Session:
        if not self.config.agent:
            raise NotFound("The config no longer has an `agent`.", code="entity_not_found")
        return Session(self.config, log, self.tools.usual(log))

    async def ending(self, log: RunLog) -> Ended:
        session = self._session(log)
        messages_seen = len(session.log.state.inbox)
        try:
            answer, error = await self._work(session)
        except (Refused, Unavailable):
            raise
        except CortexError as cause:
            answer, error = await _cut_short(session, cause)
        return Ended(
            status="failed" if error else "completed",
            output=answer.text if answer else None,
            finish=answer.finish if answer else None,
            error=error,
            messages_seen=messages_seen,
        )

    async def _work(self, session: Session) -> SessionOutcome:
        has_time = await _has_time(session)
        await session.once("context", partial(self._context, session))
        if await is_chat(session):
            return await answering.direct_reply(session), None
        await self.capabilities.note(session)
        tasks = await _plan_and_run(session, has_time)
        if not tasks and session.is_interactive:
            return await answering.direct_reply(session), None
        if not tasks:
            await session.warn("The planner found nothing to do.")
            return SessionAnswer(""), None
        error = _fatal_failure(session, tasks)
        if all(session.status_of(task.id) != "completed" for task in tasks):
            return None, error or _failure_of(session, tasks[0])
        answer = await answering.answer(session, tasks)
        if answer.report:
            await _note_validation(session, answer.report)
        if answer.score is not None and answer.score < self.config.validation.critical_threshold:
            message = "The answer scored too low to be delivered (validation.critical_threshold)."
            return None, Failure(message, "answer_rejected", 502)
        if not error:
            learn = partial(self.learning.learn, session, tasks, answer.score)
            await session.once("learning", learn, "learning.finished")
        return answer, error

    async def _context(self, session: Session) -> Json:
        """All that the session takes from outside its log, read once."""
        config, caller = self.config, session.log.created.caller
        learned = []
        if session.agent.execution_mode == "planned":
            approved = (await self.learning.deltas.of(caller.tenant)).tasks
            learned = [
                {"name": name, "description": description, "mandatory": False}
                for name, description in approved.items()
            ]
        kinds = [*map(TaskType.model_validate, learned), *config.task_types]
        blueprints = await self.learning.blueprints.of(caller.tenant, kinds)
        days = config.blueprint.staleness_warning_days
        for name, text in blueprints.items():
            if Blueprint.read(text).is_stale(days):
                message = f"The blueprint of '{name}' has not been used for {days:g} days."
                await session.warn(message)
        if replaced := await replaced_runs(self.threads, session.log):
            await self.history.delete_for(caller.tenant, replaced)
        records = []
        if config.history.enabled and caller.user:  # One that names no user may come from anyone.
            records = await self.history.page(caller, config.history.max_sessions_in_context)
        thread = await recent_messages(self.threads, session.log)
        return {
            "learned": learned,
            "blueprints": blueprints,
            "thread": MESSAGES.dump_python(thread, mode="json"),
            "sessions": [summary_of(record) for record in reversed(records)],
        }


def _allowed_seconds(session: Session) -> float:
    limit = session.agent.time.default_max_wait_seconds
    question = session.log.state.branches.get(EXTENSION)
    if question and question.ended and is_yes(question.ended.output):
        return question.run_seconds + limit  # Tasks went on while the user was asked.
    return limit


async def _has_time(session: Session) -> bool:
    """False while the user is being asked for more."""
    if session.log.state.spent_by(time.time()) < _allowed_seconds(session):
        return True
    limit = session.agent.time.default_max_wait_seconds
    question = session.log.state.branches.get(EXTENSION)
    if not session.is_interactive or (question and question.ended):
        message = f"The session had not finished after {limit:g} s (default_max_wait_seconds)."
        raise CortexError(message, code="session_timed_out", status=504)
    with suppress(Suspended):
        text = f"This has taken {limit:g} s. Go on for as long again?"
        await session.ask_user(EXTENSION, text, ["yes", "no"])
    return False


async def _plan_and_run(session: Session, has_time: bool) -> list[Task]:
    tasks: list[Task] = []
    for number in range(1, MAX_PLANS + 1):
        added = await plan(session, number, tasks)
        tasks += added
        work = partial(work_on_task, session, tasks)
        graph = TaskGraph(session, tasks, work, session.agent.concurrency.max_parallel_tasks)
        await graph.run(may_start=has_time)
        again = _needs_another_plan(session, number, added, tasks)
        decision = await session.note(f"after {number}", {"again": again})
        if not decision["again"]:
            break
    return tasks


def _needs_another_plan(
    session: Session, number: int, added: Sequence[Task], tasks: Sequence[Task]
) -> bool:
    """After a message that the planner has not seen, and once after a failure."""
    is_full = len(tasks) >= session.agent.concurrency.max_tasks_per_session
    if session.agent.execution_mode != "planned" or is_full or session.is_stopped:
        return False
    if len(session.log.state.inbox) > session.noted(f"plan {number}")["heard"]:
        return True
    failed = [task for task in added if session.status_of(task.id) in FAILED]
    # A new task would know nothing of what the failed one has done, and do it again.
    is_safe = not any(
        session.result_of(task.id).get("code") in FINAL_ERRORS or has_written(session, task)
        for task in failed
    )
    return number == 1 and bool(failed) and is_safe


async def _note_validation(session: Session, report: Json) -> None:
    settings = session.config.validation
    shown = {"passed": report["passed"]}
    if settings.expose_report_to_user:
        shown["findings"] = report["findings"]
    if settings.expose_score_to_user:
        shown["score"] = report["composite_score"]
    await session.note("validation", report)
    await session.note("verdict", shown, "answer.validated")


async def _cut_short(session: Session, cause: CortexError) -> SessionOutcome:
    """What is finished is kept: the answer, if only its score is missing, or else the results."""
    tasks = planned_tasks(session)
    is_late = cause.code == "session_timed_out"
    for task in tasks:
        status = "timed_out" if is_late and has_started(session, task) else "skipped"
        await finish(session, task, status, error=cause.message)
    if is_late and (answer := answering.answer_being_scored(session, tasks)):
        await session.warn("The session's time ran out before its answer was scored.")
        return answer, _fatal_failure(session, tasks)
    results = sections({task.id: session.result_of(task.id)["output"] for task in tasks})
    return SessionAnswer(results) if results else None, Failure.of(cause)


def _fatal_failure(session: Session, tasks: Sequence[Task]) -> Failure | None:
    """The failure of a task that was needed, unless a later plan has made up for it."""
    if session.is_stopped:
        return None
    for index, task in enumerate(tasks):
        kind = session.types.get(task.type)
        if not kind or kind.mandatory is False:
            continue
        later = tasks[max(index + 1, len(session.noted("plan 1")["tasks"])) :]
        tries = [task, *(other for other in later if other.type == task.type)]
        if any(session.status_of(other.id) == "completed" for other in tries):
            continue
        causes = [other for other in tasks if session.status_of(other.id) in FAILED]
        is_skipped = session.status_of(task.id) == "skipped"
        return _failure_of(session, causes[0] if is_skipped and causes else task)
    return None


def _failure_of(session: Session, task: Task) -> Failure:
    result = session.result_of(task.id)
    code = "task_timed_out" if result["status"] == "timed_out" else "task_failed"
    return Failure(f"The task '{task.id}' did not complete. {result['error']}", code, 502)
