"""Async pathways, as runs.

A pass runs the pathway from the top, and takes its model answers from the log. Where one is
missing, the pass ends with a plan of the calls that it needs, and a later pass gets further.
Code that may not be repeated has a single pass instead, which makes its own calls.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import orjson

from shared.agents.prompt_recording import record_of_call
from shared.core.errors import CortexError, ModelError, Unavailable
from shared.features.pathways.calls import Invocation, options_for, timed_out
from shared.features.pathways.catalog import Catalog
from shared.features.pathways.engine import Engine
from shared.features.pathways.entries import CallAnswered, CallsPlanned, ModelCall
from shared.features.pathways.envelope import Envelope
from shared.features.pathways.pathway import Pathway
from shared.features.pathways.task import PathwayTask
from shared.llm.conversation import Json, Reply
from shared.llm.events import collect
from shared.llm.routing.call import CallReport
from shared.runs.entries import Ended, Failure, ModelAnswered, ModelFailed
from shared.runs.errors import Busy, Refused
from shared.runs.kinds import NextWork, RunKind
from shared.runs.log import RunLog
from shared.runs.passes import Pass, Suspended
from shared.runs.runs import Runs
from shared.runs.state import copy_of, original
from shared.runs.steps import MAX_REST_SECONDS, Attempt, Steps

DIGEST_LENGTH = 24
# Stored steps are named by their request's digest, so a newer field counts only when it is set.
FIELDS_SINCE_FORMAT_1 = (b',"hosted":null', b',"reasoning_summary":null')
INTERRUPTED = (
    "Outcome unknown: Cortex was interrupted while the pathway's code ran, and does not run it "
    "twice. If that is safe, give the pathway `effect='idempotent'`."
)
UNSTEADY = (
    "The pathway asked for something else each time it was run. With `effect` read or idempotent, "
    "the same arguments and answers must lead to the same prompts."
)


@dataclass(frozen=True)
class PathwayJobs(RunKind):
    catalog: Catalog
    engine: Engine
    runs: Runs
    steps: Steps

    name = "pathway"
    task_type = PathwayTask
    entry_types = (CallsPlanned, CallAnswered)
    step_kind = "model"

    async def work(self, log: RunLog, epoch: int, item: Json) -> NextWork:
        if not item:
            return await self._advance(log, epoch)
        is_answered = await self._answer(log, epoch, item["step"], item["copy"])
        return NextWork(stop=not is_answered)

    def span_name(self, item: Json) -> str:
        return "answer_call" if item else "advance_pathway"

    async def _advance(self, log: RunLog, epoch: int) -> NextWork:
        """Make a pass if one is due, and name the planned calls that have no answer yet."""
        pathway = self.catalog.find(log.task_as(PathwayTask).pathway)
        number, plan = _last_plan(log)
        results = [log.state.results.get(step) for step in plan.calls] if plan else []
        if all(results) or any(isinstance(result, ModelFailed) for result in results):
            once = self.catalog.effect_of(pathway) == "write"
            work = partial(self._pass, pathway, epoch, once)
            await self.steps.perform(
                log, epoch, f"pass/{number + 1}", work, once=once, pathway=pathway.name
            )
            _, plan = _last_plan(log)
        calls = plan.calls.items() if plan else ()
        unanswered = [
            # A stream races in process, up to its first token.
            ({"step": step}, 0 if call.request.stream else call.hedge_after)
            for step, call in calls
            if step not in log.state.results
        ]
        return NextWork(hedged=unanswered, parallel=pathway.max_parallel_chunks)

    async def _answer(self, log: RunLog, epoch: int, step: str, copy: int) -> bool:
        """Make one planned call, and return whether the model answered."""
        _, plan = _last_plan(log)
        if plan and step in plan.calls and step not in log.state.results:
            call = plan.calls[step]
            call = call if call.request.stream else replace(call, hedge_after=0)

            async def work(attempt: Attempt) -> None:
                error = await self._call(attempt, call, plan.expected)
                if not error:
                    return
                if copy:  # The first may yet answer, and alone decides that the call has failed.
                    await attempt.defer(MAX_REST_SECONDS, error.message)
                elif not await attempt.rest_after(error):
                    await _record_failure(attempt, error)

            await self.steps.perform(log, epoch, copy_of(step, copy), work)
            if step not in log.state.results:
                raise Busy("The step is resting after a failure.")
        return not isinstance(log.state.results.get(step), ModelFailed)

    async def _call(self, attempt: Attempt, call: ModelCall, expected: int) -> CortexError | None:
        options = options_for(attempt.log.created.caller, call)
        report = CallReport()
        answer = self.engine.services.router.answer(call.request, options, report)
        try:
            async with asyncio.timeout(call.timeout):
                if call.request.stream:
                    reply = await self.steps.listen(attempt, answer)
                else:
                    reply = collect([event async for batch in answer for event in batch])
        except TimeoutError:
            return timed_out(call.timeout, "A model call")
        except (Refused, Unavailable):
            raise
        except CortexError as error:
            return error
        prompt = record_of_call(call.request, report)
        _, plan = _last_plan(attempt.log)
        if prompt and not (plan and original(attempt.step) in plan.calls):  # No plan holds them.
            prompt.system, prompt.tools = call.request.messages, call.request.tools
        await attempt.record(
            CallAnswered(
                step=attempt.step,
                attempt=attempt.number,
                model=report.model or call.request.model,
                reply=reply,
                expected=expected,
                prompt=prompt,
            )
        )
        return None

    async def _pass(self, pathway: Pathway, epoch: int, once: bool, attempt: Attempt) -> None:
        log = attempt.log
        this_pass = Pass(log)
        clock = _PassClock(pathway.timeout)
        missing: dict[str, ModelCall] = {}

        async def ask_now(call: ModelCall) -> Reply:
            async def work(calling: Attempt) -> None:
                if error := await self._call(calling, call, invocation.expected):
                    await _record_failure(calling, error)

            step = _step_of(this_pass, call)
            with clock.stopped():  # The call has a time-out of its own.
                # The pass may outlive its epoch, so the call is claimed in the present one.
                await self.steps.perform(log, log.state.epoch, step, work)
            return _reply_at(log, step)

        async def ask_later(call: ModelCall) -> Reply:
            step = _step_of(this_pass, call)
            if step not in log.state.results:
                missing[step] = call
                invocation.is_suspended = True
            return _reply_at(log, step)

        invocation = Invocation(
            log.created.caller,
            ask_now if once else ask_later,
            id=log.ref.uuid,
            began_at=log.created.at,
            this_pass=this_pass,
            run_id=log.ref.id,
        )
        try:
            if attempt.already_sent:
                raise CortexError(INTERRUPTED, code="outcome_unknown")
            try:
                envelope = await self.engine.perform(
                    invocation, pathway, log.task_as(PathwayTask), clock.deadline
                )
            except* Suspended:
                await attempt.record(_next_plan(this_pass, attempt, missing, invocation.expected))
            else:
                for warning in envelope.warnings:
                    await this_pass.warn(warning)
                await attempt.end_run(_ending(envelope))
        except (Refused, Unavailable):
            raise
        except CortexError as error:
            await attempt.end_run(Ended(status="failed", error=Failure.of(error)))


def _ending(envelope: Envelope) -> Ended:
    return Ended(
        status="completed",
        output=envelope.text,
        finish="length" if envelope.result_data.get("finishReason") == "length" else "stop",
        details={
            "result": envelope.result,
            "resultData": envelope.result_data,
            "errors": envelope.errors,
        },
    )


class _PassClock:
    """Times a pass's code. It begins again after each model call."""

    def __init__(self, seconds: float) -> None:
        self.deadline = asyncio.timeout(seconds)
        self._seconds = seconds
        self._calls = 0

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._calls += change
        with suppress(RuntimeError):  # It has run out already.
            until = asyncio.get_running_loop().time() + self._seconds
            self.deadline.reschedule(None if self._calls else until)


def _step_of(this_pass: Pass, call: ModelCall) -> str:
    request = orjson.dumps(call.request)
    for unset in FIELDS_SINCE_FORMAT_1:
        request = request.replace(unset, b"")
    digest, occurrence = this_pass.identify(request, DIGEST_LENGTH)
    return f"call/{digest}/{occurrence}"


def _reply_at(log: RunLog, step: str) -> Reply:
    match log.state.results.get(step):
        case ModelAnswered(reply=reply):
            return reply
        case ModelFailed(error=failure):
            raise ModelError(failure.message, status=failure.status, code=failure.code)
    raise Suspended


def _next_plan(
    this_pass: Pass, attempt: Attempt, missing: dict[str, ModelCall], expected: int
) -> CallsPlanned:
    _, last = _last_plan(this_pass.log)
    began_anew = last is not None and not any(
        step.split("/")[1] in this_pass.occurrences for step in last.calls
    )
    # Once, the pathway may have been edited. Twice, passes pay for answers that none reads.
    if last and began_anew and last.began_anew:
        raise CortexError(UNSTEADY, code="pathway_not_repeatable")
    return CallsPlanned(
        step=attempt.step,
        attempt=attempt.number,
        calls=dict(missing),
        expected=expected,
        began_anew=began_anew,
    )


async def _record_failure(attempt: Attempt, error: CortexError) -> None:
    await attempt.record(
        ModelFailed(step=attempt.step, attempt=attempt.number, error=Failure.of(error))
    )


def _last_plan(log: RunLog) -> tuple[int, CallsPlanned | None]:
    number = next(n for n in count() if f"pass/{n + 1}" not in log.state.results)
    plan = log.state.results.get(f"pass/{number}")
    return number, plan if isinstance(plan, CallsPlanned) else None
