"""A media job is a run: one submission, then looks at the provider until the result is stored.

The submission is a write, so a crash during it ends the run with `outcome_unknown`.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import orjson

from shared.agents.rounds import call_key
from shared.config import Config
from shared.core.errors import CortexError, MaybeAccepted, ModelError, OperatorError, Unavailable
from shared.core.principal import Principal
from shared.features.media.media_files import MediaFiles
from shared.features.media.task import MediaMade, MediaTask
from shared.files.records import ALL
from shared.llm.conversation import Json, Message, Reply, Text, Usage
from shared.llm.media.shapes import Made, MediaRequest
from shared.llm.providers.media import MediaProvider
from shared.llm.routing.call import CallReport
from shared.llm.routing.router import Router
from shared.runs.entries import (
    Ended,
    Failure,
    ModelAnswered,
    ModelFailed,
    Parent,
    ToolAnswered,
    Warned,
)
from shared.runs.errors import RetryAt
from shared.runs.family import live_parent
from shared.runs.kinds import RunKind
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.state import RunState
from shared.runs.steps import Attempt, Steps
from shared.runs.views import files_of
from shared.tools.names import CREATE_MEDIA

SUBMIT, COLLECT = "submit", "collect"
FASTEST_POLL_SECONDS, SLOWEST_POLL_SECONDS, POLL_SHARE_OF_AGE = 0.5, 15, 0.2
CANCEL_SECONDS, INPUT_SECONDS = 5, 86_400
OVERDUE = "job_timeout"
MAKING = "making"  # The phase of a tool call that waits for its job.
logger = logging.getLogger("cortex.models")
INTERRUPTED = (
    "Outcome unknown: Cortex was interrupted as it gave the job to the provider, which may charge "
    "for it. It is not sent twice."
)


def ticket_for(made: Made, report: CallReport) -> Json:
    """All that it takes to ask about a job again."""
    assert report.endpoint
    where = {"model": report.model, "endpoint": report.endpoint.name}
    return where | {"job": made.job, "dropped": report.dropped}


@dataclass(frozen=True)
class MediaJobs(RunKind):
    config: Config
    router: Router
    media_files: MediaFiles
    runs: Runs
    steps: Steps

    name = "media"
    task_type = MediaTask
    entry_types = (MediaMade,)
    step_kind = "model"
    rests_when_deferred = True

    async def start(
        self,
        caller: Principal,
        task: MediaTask,
        log: RunLog,
        fingerprint: str | None = None,
        parent: Parent | None = None,
    ) -> None:
        """Its inputs are checked and copied first, so that the log holds no link and no bytes."""
        if await self.runs.rejoin(log, fingerprint):
            return
        if guard := self.router.guardrails.of(caller):  # Its checks run when it is sent.
            task = replace(task, prompt=await guard.without_checks().text("input", task.prompt))
        images = await self._copies(caller, task.images, "images")
        videos = await self._copies(caller, task.videos, "videos")
        task = replace(task, images=images, videos=videos)
        await self.runs.start(log, self.name, caller, task, fingerprint=fingerprint, parent=parent)

    def files(self, state: RunState) -> list[Json]:
        results = (result for result in state.results.values() if isinstance(result, MediaMade))
        return [file for result in results for file in result.made["files"]]

    def log_of_call(self, caller: Principal, key: str) -> RunLog:
        return self.runs.log_for(caller, f"media {key}")

    def unnoted_children(self, parent: RunLog) -> list[RunRef]:
        state = parent.state
        steps = {step for step, delay in state.delays.items() if delay.phase == MAKING}
        for step, result in state.results.items():
            if isinstance(result, ToolAnswered) and result.tool == CREATE_MEDIA:
                steps.add(step)
        return [self.log_of_call(parent.created.caller, call_key(parent, s)).ref for s in steps]

    async def work(self, log: RunLog, epoch: int, item: Json) -> None:
        """Raises `RetryAt` while the provider is at work."""
        state = log.state
        if not (log.task_as(MediaTask).accepted or SUBMIT in state.results):
            submit = partial(self._submit, await self._order(log))
            await self.steps.perform(log, epoch, SUBMIT, submit, once=True)
            await self.runs.charge_parent(log)
        refused = state.results.get(SUBMIT)
        if isinstance(refused, ModelFailed):
            raise refused.error.as_error()
        if _ticket(log)["job"] and COLLECT not in state.results:
            if (state.deferred_until or 0) <= time.time():
                await self.steps.perform(log, epoch, COLLECT, self._look)
            if COLLECT not in state.results:
                raise RetryAt(state.claims[COLLECT].until)
        await self._complete(log, epoch)

    async def withdraw(self, log: RunLog) -> None:
        """Stop the provider's work on a job that nobody waits for, where it can be stopped."""
        ended = log.state.ended
        if not (ended and log.created.workflow == self.name and _ticket(log).get("job")):
            return
        if ended.status == "cancelled" or (ended.error and ended.error.code == OVERDUE):
            with suppress(CortexError):
                await self._maker(_ticket(log)).cancel(_ticket(log)["job"], CANCEL_SECONDS)

    async def _copies(self, caller: Principal, given: list[str], field: str) -> list[str]:
        files = self.media_files.links.files
        ids = []
        for piece in await self.media_files.inputs(caller, given, field, video=field == "videos"):
            copy = await files.put(caller, piece.name, piece.data, lists=())
            ids.append((await files.update(copy, expires_at=time.time() + INPUT_SECONDS)).id)
        return ids

    async def _order(self, log: RunLog) -> MediaRequest:
        task = log.task_as(MediaTask)
        caller = log.created.caller
        images = await self.media_files.inputs(caller, task.images, "images")
        videos = await self.media_files.inputs(caller, task.videos, "videos", video=True)
        return MediaRequest(task.kind, task.model, task.prompt, task.options, images, videos)

    async def _submit(self, order: MediaRequest, attempt: Attempt) -> None:
        if attempt.already_sent:
            raise CortexError(INTERRUPTED, code="outcome_unknown", status=502)
        caller = replace(attempt.log.created.caller, models=None)
        report = CallReport()
        try:
            made = await self.router.make(order, caller, report)
        except (MaybeAccepted, Unavailable):
            raise
        except CortexError as error:
            failed = ModelFailed(step=SUBMIT, attempt=attempt.number, error=Failure.of(error))
            return await attempt.record(failed)
        # A job's result is left to the next step, which can be repeated.
        made = replace(made, pieces=[]) if made.job else made
        return await self._record(attempt, ticket_for(made, report), made)

    async def _look(self, attempt: Attempt) -> None:
        log = attempt.log
        ticket = _ticket(attempt.log)
        trouble = "The provider is at work."
        if log.created.parent and not await live_parent(self.runs, log):
            return await attempt.end_run(Ended(status="cancelled"))
        try:
            made = await self._maker(ticket).poll(ticket["job"])
            if made.pieces:
                return await self._record(attempt, ticket, made)
        except OperatorError as error:
            logger.warning("A media job could not be read: %s", error.with_reason)
            raise
        except ModelError as error:
            if not error.transient:
                raise
            trouble = error.message
        # After the look, so that a job which finished while Cortex was down is not lost.
        age = time.time() - log.created.at
        if age > (most := self.config.media.job_seconds):
            message = f"The job had no result after {most:g} s (media.job_seconds). {trouble}"
            raise ModelError(message, status=504, code=OVERDUE)
        pause = min(max(age * POLL_SHARE_OF_AGE, FASTEST_POLL_SECONDS), SLOWEST_POLL_SECONDS)
        return await attempt.defer(pause, trouble)

    async def _record(self, attempt: Attempt, ticket: Json, made: Made) -> None:
        log = attempt.log
        task = log.task_as(MediaTask)
        files = []
        stem = f"{task.name or task.kind}-{log.ref.id[-6:]}"
        for number, piece in enumerate(made.pieces, 1):
            file = await self.media_files.keep(
                log.created.caller,
                piece,
                f"{stem}-{number}" if len(made.pieces) > 1 else stem,
                key=f"{log.ref.id} {log.created.at} {number}",
                facts={"tags": task.tags, "context": task.context},
                lists=() if task.accepted else (ALL,),  # A route's answer is not a user's file.
            )
            files.append(file.in_run())
        usage = Usage() + made.usage
        await attempt.record(
            MediaMade(
                step=attempt.step,
                attempt=attempt.number,
                model=ticket["model"],
                reply=Reply(Message("assistant", [Text(made.text)]), "stop", usage),
                made=ticket | {"files": files},
            )
        )

    async def _complete(self, log: RunLog, epoch: int) -> None:
        links = self.media_files.links
        ticket = _ticket(log)
        files = []
        for made in files_of(log).values():
            file = await links.files.get(log.created.caller, made["id"])
            seconds = file.expires_at and file.expires_at - time.time()
            files.append(made | {"url": await links.link(file, seconds)})
        for name in ticket["dropped"]:
            if (warning := f"{name}: has no effect on this model.") not in log.state.warnings:
                await log.append(Warned(message=warning))
        answers = (r for r in log.state.results.values() if isinstance(r, ModelAnswered))
        text = "".join(answer.reply.message.text for answer in answers)
        result = {"output": [file["url"] for file in files], "files": files, "text": text}
        data = {"model": ticket["model"], "runId": log.ref.id}
        ended = Ended(
            status="completed",
            output=orjson.dumps(result).decode(),
            finish="stop",
            details={"resultData": data},
            epoch=epoch,
        )
        await self.runs.end(log, ended)

    def _maker(self, ticket: Json) -> MediaProvider:
        return self.router.directory.media_provider(ticket["model"], ticket["endpoint"])


def _ticket(log: RunLog) -> Json:
    submitted = log.state.results.get(SUBMIT)
    made = submitted.made if isinstance(submitted, MediaMade) else None
    return log.task_as(MediaTask).accepted or made or {}
