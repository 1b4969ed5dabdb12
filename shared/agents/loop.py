"""The agent loop's first step: ask the model. It may be asked for twice."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from weakref import WeakKeyDictionary

from shared.agents.attached import file_warnings
from shared.agents.children import Children
from shared.agents.compaction import tokens_in
from shared.agents.earlier import (
    OUT_OF_REACH,
    can_do_without_reader,
    leave_out_unanswered,
    opening_transcript,
)
from shared.agents.entities import Entity, entity_of
from shared.agents.held_input import wait_if_held
from shared.agents.markers import with_citations
from shared.agents.output import (
    SCHEMA_CHANGED,
    OutputType,
    ending_after,
    output_type,
    without_wrapping,
)
from shared.agents.prompt import RoundRequest, round_request
from shared.agents.prompt_recording import prompt_record, unanswered_call
from shared.agents.replay import deliver_messages, recorded_reply
from shared.agents.rounds import answer_of, calls_of, model_step, task_of, warn, whole_run
from shared.agents.selection import ToolSelection
from shared.agents.sources import marker_reader
from shared.agents.task import SESSION
from shared.agents.threads import Threads
from shared.agents.tool_registry import ToolRegistry
from shared.agents.tool_search import as_meant
from shared.agents.transcript import Transcript
from shared.config import Config
from shared.core.errors import CONTEXT_OVERFLOW, LimitReached, ModelError
from shared.llm.conversation import Reply
from shared.llm.routing.call import CallOptions, CallReport
from shared.llm.routing.gate import working_time
from shared.llm.routing.router import Router
from shared.llm.routing.signed_reasoning import with_origin
from shared.runs.entries import Compaction, Delta, Ended, Failure, ModelAnswered, Warned
from shared.runs.errors import Busy
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.steps import Attempt, Steps

MAX_REFITS = 4
# How a provider whose profile is not known says that it cannot keep to the output's schema.
REFUSES_FORMAT = re.compile(r"(response|output|text)[_. ]?format|json[_ ]?(schema|mode)", re.I)
UNFINISHED = "The agent had not finished after"


@dataclass(frozen=True)
class AgentLoop:
    config: Config
    children: Children
    threads: Threads
    tools: ToolRegistry
    router: Router
    runs: Runs
    steps: Steps
    _transcripts: WeakKeyDictionary[RunLog, Transcript] = field(default_factory=WeakKeyDictionary)

    async def ask_model(self, log: RunLog, epoch: int, round_number: int) -> list[int]:
        """Return the round's unanswered calls. If the model has the last word, end the run."""
        await wait_if_held(self.runs, log)
        if not answer_of(log, round_number):
            entity = await entity_of(self.children.entities, log)
            _check_limits(log, entity, round_number)
            most = await self.children.cost_limit(log, entity)
            await self._check_cost(log, entity, most)
            work = partial(self._ask, entity, round_number, most)
            await self.steps.perform(log, epoch, model_step(log, round_number), work)
        if not (answer := answer_of(log, round_number)):
            raise Busy("The step is resting after a failure.")
        if answer.rejected:
            entity = await entity_of(self.children.entities, log)
            if failure := ending_after(log, answer, entity.settings.output_retries):
                await self.runs.end(log, failure)
        elif not log.state.ended and (ending := _completion(log, answer)):
            await self.runs.end(log, ending)
        return [
            index for index, (_, result) in enumerate(calls_of(log, round_number)) if not result
        ]

    async def _check_cost(self, log: RunLog, entity: Entity, most: float | None) -> None:
        run = self.runs.log(log.ref)
        if most is None or run.state.dollars < most:
            return
        if run.created.parent and run.state.dollars < (entity.settings.max_cost or inf):
            raise LimitReached("Its parent's max_cost is spent.")
        error = LimitReached(f"{UNFINISHED} ${run.state.dollars:.4g} (max_cost).")
        # A planned agent would go on without this branch, and pass off what it has as an answer.
        branches = run.state.branches.values()
        has_answered = any(branch.opened.is_answer and branch.ended for branch in branches)
        if run.created.workflow == SESSION and not has_answered:
            await self.runs.end(run, Ended(status="failed", error=Failure.of(error)))
            await self.runs.wake(run)
        raise error

    async def _ask(
        self, entity: Entity, round_number: int, most: float | None, attempt: Attempt
    ) -> None:
        self.steps.limit_cost(attempt.costs, attempt.log, most)
        attempt.costs.shared = await self.children.limit_of_replay(attempt.log)
        log = attempt.log
        settings = entity.settings
        selection = await self.children.tools_of(log, entity)
        output = output_type(log, entity)
        output_schema = output.digest if output else ""
        previous = answer_of(log, round_number - 1)
        await warn(log, *selection.warnings, *file_warnings(whole_run(log)))
        if previous and previous.output_schema != output_schema and not log.state.revised:
            await warn(log, SCHEMA_CHANGED)
        model = settings.model_for(task_of(log).model, self.config.default_model)
        first = answer_of(log, 1)
        transcript = await self._transcript(log, entity)
        briefing = first.briefing if first else await self._briefing(log, entity, selection)
        guarding = self.children.guarding
        guard = guarding.for_model(log, entity)
        messages_seen = len(log.state.inbox)
        # The model was checked against the key if the caller chose it.
        caller = replace(guarding.caller_of(log, entity), models=None)
        if task_of(log).replay:  # Its user did not ask for it, and does not pay for it.
            caller = caller.as_key
        options = CallOptions(caller, use_cache=False, keeps_reasoning=True, guard=guard)
        report = CallReport()
        tried: list[RoundRequest] = []

        def prompt(cut: Compaction) -> RoundRequest:
            made = round_request(
                self.config,
                log,
                entity,
                transcript,
                selection,
                briefing,
                model,
                self.router.directory.members(model),
                round_number,
                messages_seen,
                cut,
            )
            tried.append(made)
            return made

        cut = (previous and previous.compaction) or Compaction()
        try:
            async with _within_timeout(log, settings.timeout_seconds):
                if recorded := recorded_reply(log, round_number):
                    reply, sent = recorded, prompt(cut)
                else:
                    reply, sent = await self._reply(attempt, options, report, prompt, cut, output)
        except ModelError as error:
            if await leave_out_unanswered(self.threads, log, transcript, error):
                del self._transcripts[log]
                await self._ask(entity, round_number, most, attempt)
            elif not await attempt.rest_after(error):
                await attempt.record_cost()
                failed = Ended(status="failed", error=Failure.of(error))
                failed.attempt = attempt.step, attempt.number
                failed.unanswered = unanswered_call(
                    log, round_number, tried[-1], transcript, report
                )
                await self.runs.end(log, failed)
            return
        await deliver_messages(log, round_number, reply)
        if guard:
            await guarding.keep(log, guard)
        rejected = ""
        if output and not reply.message.tool_calls:
            reply = replace(reply, message=without_wrapping(reply.message))
            rejected = await self._rejection(log, entity, output, reply)
            if not rejected and messages_seen == len(log.state.inbox):
                text = reply.message.text
                await log.append(Delta(step=attempt.step, attempt=attempt.number, text=text))
        message, indirect_calls = as_meant(with_origin(reply.message, report.origin))
        answer = ModelAnswered(
            step=attempt.step,
            attempt=attempt.number,
            model=report.model or model,
            reply=replace(reply, message=message),
            messages_seen=messages_seen,
            compaction=sent.cut,
            briefing="" if first else briefing,
            recalled=[] if first else transcript.recalled,
            rendering=sent.rendering,
            notice=sent.notice,
            indirect_calls=indirect_calls,
            output_schema=output_schema,
            rejected=rejected,
            prompt=prompt_record(log, round_number, sent, transcript, report),
        )
        ending = _completion(log, answer)
        await attempt.record(answer, ending)
        if ending and log.state.ended is ending:
            await self.runs.after_end(log, ending)

    async def _briefing(self, log: RunLog, entity: Entity, selection: ToolSelection) -> str:
        text = await self.tools.instructions(log, entity, selection)
        return await self.children.guarding.briefing(log, entity, text)

    async def _rejection(
        self, log: RunLog, entity: Entity, output: OutputType, reply: Reply
    ) -> str:
        has_type = any(toolset.has_output_type(entity) for toolset in self.tools.toolsets)
        reason = await output.problem_with(reply, output.is_entitys and has_type)
        if not reason and output.is_entitys:
            reason = await self.tools.check_output(log, entity, reply.message.text)
        return reason or ""

    async def _transcript(self, log: RunLog, entity: Entity) -> Transcript:
        first = answer_of(log, 1)
        known = self._transcripts.get(log)
        recalled = first.recalled if first else await self.tools.recall(log, entity)
        if not known or known.recalled != recalled:
            recalled_text = partial(self.tools.recalled_text, log, entity)
            self._transcripts[log] = await opening_transcript(
                self.threads, log, recalled, recalled_text
            )
        return self._transcripts[log]

    async def _reply(
        self,
        attempt: Attempt,
        options: CallOptions,
        report: CallReport,
        prompt: Callable[[Compaction], RoundRequest],
        cut: Compaction,
        output: OutputType | None,
    ) -> tuple[Reply, RoundRequest]:
        sent = prompt(cut)
        for refits_left in range(MAX_REFITS, -1, -1):
            request = sent.request
            try:
                reader = marker_reader(attempt.log, is_typed=output is not None)
                answer = with_citations(self.router.answer(request, options, report), reader)
                reply = await self.steps.listen(attempt, answer, is_held=output is not None)
                break
            except ModelError as error:
                if not (refits_left and error.status in (400, 413)):
                    raise
                if output and request.options.output and REFUSES_FORMAT.search(error.message):
                    sent = prompt(replace(sent.cut, without_format=True))
                elif can_do_without_reader(request, error):
                    await attempt.log.append(Warned(message=OUT_OF_REACH))
                    sent = replace(sent, request=replace(request, tools=[], tool_choice=None))
                elif error.code == CONTEXT_OVERFLOW:
                    sent = prompt(replace(sent.cut, window=tokens_in(request)))
                else:
                    sent = prompt(replace(sent.cut, without_images=True))
                if sent.request == request:
                    raise
        message = reply.message
        if reply.finish == "stop" and not (message.text or message.refusal or message.tool_calls):
            raise ModelError("The model's answer was empty.", transient=True, code="empty_answer")
        return reply, sent


def _completion(log: RunLog, answer: ModelAnswered) -> Ended | None:
    """The run's end, if the model has the last word."""
    message = answer.reply.message
    if answer.rejected or message.tool_calls or answer.messages_seen < len(log.state.inbox):
        return None
    return Ended(
        status="completed",
        output=message.text or message.refusal,
        is_typed=bool(answer.output_schema),
        finish=answer.reply.finish,
        messages_seen=answer.messages_seen,
    )


def _check_limits(log: RunLog, entity: Entity, round_number: int) -> None:
    settings = entity.settings
    if round_number > settings.max_rounds:
        raise LimitReached(f"{UNFINISHED} {settings.max_rounds} rounds (max_rounds).")
    if log.state.worked_seconds > settings.timeout_seconds:
        raise _timed_out(settings.timeout_seconds)


@asynccontextmanager
async def _within_timeout(log: RunLog, seconds: float) -> AsyncIterator[None]:
    try:
        async with working_time(None if seconds == inf else seconds - log.state.worked_seconds):
            yield
    except TimeoutError:
        raise _timed_out(seconds) from None


def _timed_out(seconds: float) -> LimitReached:
    return LimitReached(f"{UNFINISHED} {seconds:g} s (timeout_seconds).")
