"""Scripted tasks: the operator's own functions, and what they are given.

A handler that has had to wait is called again from the top. Each model or tool call of its own is
an inner branch, named by what it asks, so that the handler then gets the recorded answer.
"""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

import orjson

from shared.agents.branches import run_branch
from shared.agents.driver import LoopDriver
from shared.agents.task import Bounds
from shared.agents.tool_errors import UNKNOWN
from shared.config.colony import ANTS
from shared.config.llm_access import DEFAULT
from shared.config.pipeline import OutputFormat, TaskType
from shared.config.task_graph import load_handler
from shared.core.errors import CortexError, ModelError, Unavailable
from shared.core.fairness import custom_code
from shared.features.planning.decomposition import planned_tasks
from shared.features.planning.errors import ToolUnavailable, error_for
from shared.features.planning.session import Session
from shared.llm.conversation import ToolCall, text_message
from shared.runs.branch import BranchLog
from shared.runs.entries import BranchOpened, Ended, ToolAnswered
from shared.runs.errors import Busy, RetryAt, Superseded
from shared.runs.passes import Suspended
from shared.runs.steps import Attempt, Steps
from shared.tools.names import tool_name

logger = logging.getLogger("cortex.tasks")
HANDLER = "handler"  # Its step, and the tool that it is shown as.
POLL_SECONDS = 0.25
DIGEST_LENGTH = 12
CANNOT_WAIT = (
    "That tool takes approval. A handler starts again after a wait, so it needs `effect: "
    "idempotent`."
)


@dataclass
class TaskContext:
    """What a task's handler is called with.

    A handler returns text, `(text, format)`, or anything that JSON can hold. A plain function runs
    on a thread, which a time-out cannot stop. Calls of `llm` and `call_tool` are recorded, so a
    handler that starts again after a crash or an approval gets the same answers.
    """

    request: str
    """The user's words."""
    deps: dict[str, str]
    """The outputs of the tasks that it depends on, as text, by id and by type."""
    user_id: str | None
    """None if the request named no user."""
    session_id: str
    """The run's id."""
    task_id: str
    """The task's id in the plan."""
    task_name: str
    """The task's type."""
    instruction: str
    """The planner's instruction, or else the type's description."""
    input_refs: list[str]
    """The ids of the tasks that it depends on."""
    _session: Session = field(repr=False)
    _kind: TaskType = field(repr=False)
    _run_inner: Callable[[object, BranchOpened], Awaitable[Ended]] = field(repr=False)

    async def llm(
        self,
        prompt: str,
        system: str | None = None,
        max_tokens: int | None = None,
        provider: str | None = None,
    ) -> str:
        """A model's answer. `provider` is an alias in `llm_access`, or any model's name."""
        alias = provider or self._kind.llm_provider or DEFAULT
        max_tokens = max_tokens or self._kind.max_tokens
        messages = [text_message(prompt)]
        opened = self._session.model_branch(system or "", messages, alias, max_tokens=max_tokens)
        return await self._output([prompt, system, alias], opened)

    async def call_tool(self, server: str, tool: str, /, **params: Any) -> str:
        """The tool's text. Raises if it fails, or is denied."""
        bounds = Bounds([server])
        if server == ANTS:  # An ant takes its own tools from these.
            bounds.tools += self._session.tools
        if self._kind.effect == "write":
            bounds.cannot_wait = CANNOT_WAIT
        opened = self._session.tool_branch(tool_name(server, tool), params, bounds)
        return await self._output([server, tool, params], opened)

    async def _output(self, request: object, opened: BranchOpened) -> str:
        ended = await self._run_inner(request, opened)
        failure = ended.error
        if not failure:
            return ended.output or ""
        if failure.code == "task_failed":
            failure = replace(failure, code="tool_unavailable")
        raise error_for(failure, ToolUnavailable if opened.call else ModelError)


@dataclass(frozen=True)
class Handlers:
    driver: LoopDriver
    steps: Steps

    async def run(self, session: Session, epoch: int, branch: BranchLog) -> ToolAnswered:
        """Call the branch's handler as its one step. Raises `Busy` if it must wait."""
        context = self._context(session, branch)
        step = f"{branch.branch}/{HANDLER}"
        if step not in branch.state.results:
            deadlines = [
                inner.deadline(asked)
                for inner in branch.state.inner
                for asked in inner.pending.values()
            ]
            if deadlines and time.time() < min(deadlines):
                raise RetryAt(min(deadlines))
            once = context._kind.effect == "write"
            call = ToolCall(step, HANDLER, "{}")
            work = partial(_attempt, context)
            await self.steps.perform(branch, epoch, step, work, once=once, call=call)
        result = branch.state.results[step]
        assert isinstance(result, ToolAnswered)
        return result

    def _context(self, session: Session, branch: BranchLog) -> TaskContext:
        tasks = {task.id: task for task in planned_tasks(session)}
        task = tasks[str(branch.opened.handler)]
        kind = session.types.get(task.type)
        if not (kind and kind.handler):
            message = f"The task '{task.type}' no longer has a handler."
            raise CortexError(message, code="handler_missing")
        by_id = {need: session.result_of(need)["output"] for need in task.depends_on}
        by_type = {tasks[need].type: output for need, output in by_id.items()}
        return TaskContext(
            request=session.with_files(session.request).text,
            deps=by_type | by_id,
            user_id=session.log.created.caller.user,
            session_id=session.log.ref.id,
            task_id=task.id,
            task_name=task.type,
            instruction=task.instruction,
            input_refs=task.depends_on,
            _session=session,
            _kind=kind,
            _run_inner=partial(self._run_inner, session, branch.branch),
        )

    async def _run_inner(
        self, session: Session, outer: str, request: object, opened: BranchOpened
    ) -> Ended:
        encoded = orjson.dumps(request, option=orjson.OPT_SORT_KEYS)
        digest, occurrence = session.identify(encoded, DIGEST_LENGTH)
        name = f"{outer}+{digest}-{occurrence}"
        await session.open_branch(name, lambda: opened)
        state = session.log.state
        inner = state.branches[name]
        while not inner.ended:
            try:
                # The handler keeps its own step across epochs, so this works in the present one.
                await run_branch(self.driver, session.log, name, state.epoch)
            except (Busy, Superseded, Unavailable) as wait:
                if inner.pending:
                    raise Suspended(wait) from None
                await asyncio.sleep(POLL_SECONDS)
        return inner.ended


async def _attempt(context: TaskContext, attempt: Attempt) -> None:
    result = ToolAnswered(
        step=attempt.step, attempt=attempt.number, tool=HANDLER, outcome="ok", text=""
    )
    result.may_have_written = context._kind.effect == "write"
    try:
        if attempt.already_sent:
            result.outcome = "unknown"
            result.text = UNKNOWN.format(cause="Cortex was interrupted in its handler.")
        else:
            result.text, result.format = await _call_handler(context)
    except Suspended as suspended:
        await attempt.defer(0, "It waits for an answer.")
        raise suspended.args[0] from None
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        own_task = asyncio.current_task()
        if own_task and own_task.cancelling():
            raise
        if isinstance(error, CortexError):
            result.code = error.code
        else:
            logger.exception("The handler of '%s' failed.", context.task_name)
        result.outcome = "error"
        result.text = context._session.scrubbed(f"{type(error).__name__}: {error}")
    await attempt.record(replace(result, at=time.time(), length=len(result.text)))


async def _call_handler(context: TaskContext) -> tuple[str, str | None]:
    """Its output, and the format if it names one."""
    assert context._kind.handler
    handler = load_handler(context._kind.handler, context._session.config.folder)
    is_async = inspect.iscoroutinefunction(handler)
    value = handler(context) if is_async else await custom_code.run(handler, context)
    if inspect.isawaitable(value):
        value = await value
    output_format = None
    if isinstance(value, tuple) and len(value) == 2 and value[1] in get_args(OutputFormat):
        value, output_format = value
    if isinstance(value, str | None):
        return (value or "").encode(errors="replace").decode(), output_format
    return orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS).decode(), output_format or "json"
