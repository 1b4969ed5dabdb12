"""A planned agent's attempts at one task: its prompt, its checks and its retries."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import orjson
from pydantic import TypeAdapter

from shared.agents.rounds import asks_before_writes
from shared.agents.task import Bounds
from shared.agents.transcript import turn_of
from shared.config.forge import FORGE_HINT
from shared.config.llm_access import DEFAULT
from shared.config.pipeline import TaskType
from shared.core.text.sections import bullets, clipped, joined, section, sections
from shared.features.planning import forging, prompts
from shared.features.planning.blueprints import advice_in
from shared.features.planning.graph import finish
from shared.features.planning.outputs import Unacceptable, checked, file_of
from shared.features.planning.plan import Task
from shared.features.planning.session import ASK_USER, Session, is_yes, parsed_output
from shared.files.records import COLLECTION
from shared.llm.conversation import text_message
from shared.runs.branch import BranchLog
from shared.runs.entries import BranchOpened, Ended, Failure
from shared.runs.state import BranchState

CHECKED_ATTEMPTS = 3
"""Limit: Results that a task's model may give before one passes its checks. The task then fails."""
SCRATCHPAD_CHARACTERS = 1500
CHARACTERS_A_TOKEN = 4
# After these, another attempt would ask a person again, or might do a thing twice.
FINAL_ERRORS = ("approval_denied", "outcome_unknown", "budget_exceeded")


@dataclass(frozen=True)
class Review:
    passed: bool
    feedback: str = ""
    lesson: str = ""


REVIEW = TypeAdapter(Review)


def attempts_at(session: Session, task: Task) -> list[BranchState]:
    found: list[BranchState] = []
    while branch := session.log.state.branches.get(_branch_name(task, len(found) + 1)):
        found.append(branch)
    return found


def has_written(session: Session, task: Task) -> bool:
    kind = session.types.get(task.type)
    if kind and kind.handler:
        return kind.effect == "write"
    return any(branch.has_written for branch in attempts_at(session, task))


async def work_on_task(session: Session, tasks: Sequence[Task], task: Task) -> None:
    """Raises `Suspended` until the task has its result."""
    await TaskAttempts(session, tasks, task, _type_of(session, task)).run()


def _branch_name(task: Task, attempt: int) -> str:
    return f"task-{task.id}-{attempt}"


def _type_of(session: Session, task: Task) -> TaskType:
    kind = session.types.get(task.type) or TaskType(name=task.type, mandatory=False)
    if kind.name == FORGE_HINT and kind.capability_hint == "auto" and not kind.handler:
        return kind.model_copy(update={"capability_hint": FORGE_HINT})
    return kind


@dataclass(frozen=True)
class TaskAttempts:
    session: Session
    tasks: Sequence[Task]  # All of the session's.
    task: Task
    kind: TaskType

    async def run(self) -> None:
        session, kind = self.session, self.kind
        if self._forges and session.config.why_no_forge:
            why = session.config.why_no_forge
            return await self._finish("failed", error=why, code="forge_unavailable")
        if not await self._may_begin():
            why = "The user did not agree to run it again."
            return await self._finish("failed", error=why, code="approval_denied")
        # A handler that raised may have done half of its work.
        is_risky = kind.handler and kind.effect == "write" and "retry" not in kind.model_fields_set
        max_failures = 1 if is_risky else kind.retry.max_attempts
        max_rejections = max_failures if kind.handler else CHECKED_ATTEMPTS
        problem = ""
        failures = 0
        lessons: list[str] = []  # One for each rejected result.
        for number in count(1):
            name = _branch_name(self.task, number)
            ended = await session.branch(name, partial(self._opening, number, problem, failures))
            if ended.error:
                problem = ended.error.message
                failures += 1
                code = ended.error.code
                is_final = code in FINAL_ERRORS or session.log.state.branches[name].is_writing
                if is_final or failures >= max_failures:
                    status = "timed_out" if code == "timed_out" else "failed"
                    return await self._finish(status, error=problem, code=code, lessons=lessons)
                continue
            try:
                return await self._accept(number, ended, lessons)
            except Unacceptable as rejection:
                problem = str(rejection)
                lessons.append(rejection.lesson)
            if len(lessons) >= max_rejections:
                break
        return await self._finish("failed", error=problem, code="check_failed", lessons=lessons)

    async def _may_begin(self) -> bool:
        """A handler's own writes are no tool calls, so no approval would come before them."""
        writes = self.kind.handler and self.kind.effect == "write"
        if not (writes and asks_before_writes(self.session.log)):
            return True
        question = f"The earlier answer may have changed something. Run '{self.task.type}' anyway?"
        answer = await self.session.ask_user(f"again-{self.task.id}", question, ["yes", "no"])
        return is_yes(answer)

    @property
    def _forges(self) -> bool:
        return self.kind.capability_hint == FORGE_HINT and not self.kind.handler

    async def _finish(self, status: str, **more: object) -> None:
        await finish(self.session, self.task, status, **more)

    async def _accept(self, number: int, ended: Ended, lessons: list[str]) -> None:
        """Finish the task with this attempt's result, or raise `Unacceptable`."""
        session, kind = self.session, self.kind
        written = ended.output or ""
        form = (ended.details or {}).get("format") or kind.output_format
        if ended.finish in ("length", "content_filter"):
            raise Unacceptable(f"The result was cut short ({ended.finish}). Make it shorter.")
        output = checked(session.scrubbed(written), form, kind)
        kept = sum(session.result_of(other.id).get("bytes", 0) for other in self.tasks)
        if kept + len(output.encode()) > session.config.storage.session_quota_mb * 2**20:
            raise Unacceptable("The session's results would be over storage.session_quota_mb.")
        if kind.validation_notes:
            await self._review(number, output)
        if self._forges:
            installed = await forging.install(session, self.task, number, written)
            if isinstance(installed, Failure):
                return await self._finish("failed", error=installed.message, code=installed.code)
            output = installed
            form = "text"
        if kind.capability_hint == "document_generation" and form in ("text", "md", "html"):
            await self._make_documents(output)
        return await self._finish(
            "completed",
            output=output,
            format=form,
            bytes=len(output.encode()),
            file=file_of(self.task.id, written, output, form, kind),
            attempts=number,
            lessons=lessons,
        )

    async def _review(self, number: int, output: str) -> None:
        opening = partial(self._review_branch, output)
        ended = await self.session.branch(f"check-{self.task.id}-{number}", opening)
        review = parsed_output(ended, REVIEW)
        if not review:
            raise Unacceptable("The result could not be checked against its validation_notes.", "")
        if not review.passed:
            raise Unacceptable(review.feedback or "It misses the requirements.", review.lesson)

    def _review_branch(self, output: str) -> BranchOpened:
        config = self.session.config
        routing = config.adaptive_model_routing
        alias = config.validation.wave_gate_llm_provider
        if routing.enabled and not alias:
            alias = routing.validation_provider or next(iter(config.llm_access.providers), None)
        shown = {
            "Task": self.task.instruction,
            "Requirements": self.kind.validation_notes,
            "Result": output,
        }
        return self.session.model_branch(
            prompts.CHECK,
            [text_message(sections(shown))],
            alias or DEFAULT,
            seconds=config.validation.timeout_seconds,
            schema=REVIEW.json_schema(),
        )

    async def _make_documents(self, content: str) -> None:
        """Without them the task still has its text, so their failure is only a warning."""
        session = self.session
        for extension in ("docx", "pdf"):
            name = f"{self.task.id}.{extension}"
            arguments = {"operation": "create", "name": name, "content": content}
            opening = partial(session.tool_branch, COLLECTION, arguments, Bounds([COLLECTION]))
            ended = await session.branch(f"task-{self.task.id}-{extension}", opening)
            if ended.error:
                await session.warn(f"{name} could not be made. {ended.error.message}")

    def _opening(self, number: int, problem: str, failures: int) -> BranchOpened:
        session, kind = self.session, self.kind
        if kind.handler:
            messages = [text_message(self.task.instruction)]
            opened = session.model_branch("", messages, self._model_alias())
            opened.handler = self.task.id
        else:
            opened = self._loop_branch(number, problem)
        seconds = kind.timeout_seconds or session.agent.time.default_task_timeout_seconds
        pause = kind.retry.backoff_initial_ms / 1000 * 2 ** (failures - 1) if failures else 0
        return replace(opened, seconds=seconds, not_before=time.time() + pause)

    def _loop_branch(self, number: int, problem: str) -> BranchOpened:
        session, kind = self.session, self.kind
        if number == 1:
            messages = [session.with_files(self._brief())]
        else:  # It goes on from what was done, so that nothing is done twice.
            messages = turn_of(BranchLog(session.log, _branch_name(self.task, number - 1)))
            if len(messages) > 1:
                messages.append(text_message(prompts.RETRY.format(problem=problem)))
        bounds = Bounds(
            tools=self._tools(),
            rounds=kind.react.max_iterations,
            result_characters=kind.react.observation_max_tokens * CHARACTERS_A_TOKEN,
            context_characters=kind.react.context_char_budget,
            is_ad_hoc=kind not in session.config.task_types,
        )
        return session.model_branch(
            self._system_prompt(),
            messages,
            self._model_alias(),
            bounds=bounds,
            max_tokens=kind.max_tokens,
            schema=None if bounds.tools else kind.output_schema,
        )

    def _model_alias(self) -> str:
        config = self.session.config
        if self.kind.llm_provider:
            return self.kind.llm_provider
        if f"task:{self.kind.name}" in config.llm_entries:
            return f"task:{self.kind.name}"
        if self._forges and config.tool_forge.codegen_llm_provider not in ("", DEFAULT):
            return config.tool_forge.codegen_llm_provider
        routing = config.adaptive_model_routing
        tier = dict(routing.tiers).get(self.task.model_tier or "")
        return tier if routing.enabled and tier and config.knows_alias(tier) else DEFAULT

    def _tools(self) -> list[str]:
        kind = self.kind
        if kind.tool_servers is not None:
            tools = list(kind.tool_servers)
        elif kind.capability_hint in ("llm_synthesis", FORGE_HINT):
            tools = []
        else:
            tools = list(self.session.tools)
        if kind.human_in_loop and self.session.is_interactive:
            tools.append(ASK_USER)
        return tools

    def _system_prompt(self) -> str:
        session, kind = self.session, self.kind
        blueprint = session.noted("context")["blueprints"].get(kind.name, "")
        advice = clipped(advice_in(blueprint), session.config.blueprint.inject_max_chars)
        request = None if self._is_general else session.request  # Or its brief has that.
        context = {
            "The user's whole request, for context only": request,
            "What other tasks have found": clipped(self._scratchpad(), SCRATCHPAD_CHARACTERS),
        }
        return session.system_prompt(
            prompts.WORK,
            self._format_rules(),
            self._tool_preference(),
            section("Requirements", kind.validation_notes),
            section("Learned from earlier runs", advice),
            session.agent.inject_session_context and sections(context),
        )

    def _format_rules(self) -> str:
        rules = prompts.FORMATS[self.kind.output_format]
        if self._forges:
            network = "a" if self.session.config.code_sandbox.allow_network else "no"
            rules = f"{prompts.FORGE} It will have {network} network."
        if schema := self.kind.output_schema:
            return joined(rules, f"It must be JSON of this schema: {orjson.dumps(schema).decode()}")
        return rules

    def _tool_preference(self) -> str | None:
        kind, hint = self.kind, self.kind.capability_hint
        servers = self.session.config.tool_servers
        able = [name for name, server in servers.items() if hint in server.all_capabilities]
        if kind.tool_hint or able:
            return f"Prefer the tools of {kind.tool_hint or ', '.join(able)}."
        capability = self.session.noted("sources").get(hint)
        if capability and kind.tool_servers is None and self._tools():
            return f"Prefer this capability. {hint}: {capability}"
        return None

    @property
    def _is_general(self) -> bool:
        """No planner wrote its instruction for the request, so the request comes with it."""
        return self.task.instruction.startswith(self.kind.description or self.task.type)

    def _brief(self) -> str:
        session = self.session
        inputs = {f"Result of {n}": session.result_of(n)["output"] for n in self.task.depends_on}
        request = self._is_general and section("The request", session.request)
        return joined(self.task.instruction, request, sections(inputs))

    def _scratchpad(self) -> str:
        lines = []
        for other in self.tasks:
            output = self.session.result_of(other.id).get("output")
            if output and other.id not in self.task.depends_on:
                tokens = _type_of(self.session, other).output.content_summary_tokens
                lines.append(f"{other.id}: {clipped(output, tokens * CHARACTERS_A_TOKEN)}")
        return bullets(lines)
