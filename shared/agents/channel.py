"""What a tool call tells and asks its run while it is under way."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace

import orjson

from shared.agents.clearance import PlannedCall
from shared.agents.rounds import task_of
from shared.core.errors import Unavailable
from shared.core.forms import Form
from shared.llm.conversation import Json
from shared.llm.routing.gate import clocks_stopped
from shared.runs.entries import Answered, Asked, Sent, ToolProgressed
from shared.runs.errors import Refused
from shared.runs.log import RunLog
from shared.runs.steps import WATCH_SECONDS, Attempt
from shared.tools.tool import FormAnswer, NeedsAnswer

PROGRESS_SECONDS = 1  # Between two entries. Each is a write to the store.
MAX_PROGRESS_CHARACTERS = 500
MAX_QUESTIONS = 20
"""Limit: Questions that one tool call asks its user. Another is refused."""


def questions_of(log: RunLog, step: str) -> list[Asked]:
    """Those that the step's tool has asked, in order."""
    return [asked for asked in log.state.asked.values() if asked.sent and asked.step == step]


async def withdraw_questions(log: RunLog, step: str) -> None:
    """Those for which the step's call was held open, now that it no longer waits."""
    for asked in questions_of(log, step):
        if asked.holds_a_call and asked.id in log.state.pending:
            with suppress(Refused, Unavailable):  # Refused: a real answer has just come.
                await log.append(Answered(id=asked.id, ok=False, timed_out=True))


class Channel:
    """The `RunChannel` of one attempt at a call."""

    def __init__(self, call: PlannedCall, attempt: Attempt, redact: Callable[[str], str]) -> None:
        self.run = call.log.ref.id
        self.resumed: tuple[Json, FormAnswer] | None = None
        self._call = call
        self._attempt = attempt
        self._log = call.log
        self._redact = redact
        self._context = copy_context()  # A question comes in a task of the connection's.
        self._asking = asyncio.Lock()
        self._unsent: ToolProgressed | None = None
        self._sender: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    async def __aenter__(self) -> "Channel":
        for asked in questions_of(self._log, self._call.step)[-1:]:
            if asked.sent and asked.sent.kept is not None:
                self.resumed = asked.sent.kept, await self._answer_to(asked)
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        if self._sender and failure is asyncio.CancelledError:
            self._sender.cancel()
        elif self._sender:
            await self._sender
        if failure is not asyncio.CancelledError:
            await withdraw_questions(self._log, self._call.step)

    def report(self, done: float, total: float | None, message: str | None) -> None:
        if self._closing.is_set() or not math.isfinite(done):
            return
        self._unsent = ToolProgressed(
            step=self._call.step,
            attempt=self._attempt.number,
            tool=self._call.name,
            done=done,
            total=total if total is not None and math.isfinite(total) else None,
            message=message and self._redact(message)[:MAX_PROGRESS_CHARACTERS],
        )
        if not self._sender or self._sender.done():
            self._sender = asyncio.create_task(self._send_progress())

    async def ask(self, form: Form, seconds: float) -> FormAnswer:
        async with self._asking:
            if self._closing.is_set() or self.objection:
                return FormAnswer("cancel")
            until = time.time() + seconds
            state = self._log.state
            asked = replace(self._question(form, None), until=until)
            try:
                await self._log.append(asked)
                await self._attempt.runs.announce(self._attempt.runs.log(self._log.ref))
                with clocks_stopped(self._context):
                    while asked.id in state.pending and time.time() < until:
                        await self._log.news(min(WATCH_SECONDS, until - time.time()))
            except (Refused, Unavailable):
                pass  # The run has ended, or its store is down. The server is told of no answer.
            finally:
                await asyncio.shield(withdraw_questions(self._log, asked.step))
            return await self._answer_to(asked)

    async def suspend(self, need: NeedsAnswer) -> str | None:
        """Give up the step until the question is answered, or say why it cannot be asked."""
        if objection := self.objection:
            return f"{objection} It asked: {need.form.message}"
        await self._attempt.record_cost()
        await self._log.append(self._question(need.form, need.kept))
        return None

    @property
    def objection(self) -> str | None:
        if self._call.cannot_wait or task_of(self._log).is_rpc:
            return "The tool needs an answer from a person, and nobody can be asked here."
        if len(questions_of(self._log, self._call.step)) >= MAX_QUESTIONS:
            return f"The tool has asked more than {MAX_QUESTIONS} questions."
        return None

    def _question(self, form: Form, kept: Json | None) -> Asked:
        call = self._call
        form = replace(form, message=self._redact(form.message))
        number = len(questions_of(self._log, call.step)) + 1
        # In the shape of an agent's own question, which every client can show.
        arguments = orjson.dumps({"question": form.message, "options": form.options}).decode()
        return Asked(
            id=f"{call.pending}_q{number}",
            step=call.step,
            kind="question",
            call=replace(call.made, name=call.name, arguments=arguments),
            form=form,
            sent=Sent(self._attempt.number, kept),
        )

    async def _send_progress(self) -> None:
        while self._unsent:
            entry = self._unsent
            self._unsent = None
            with suppress(Refused, Unavailable):
                await self._log.append(replace(entry, at=time.time()))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), PROGRESS_SECONDS)

    async def _answer_to(self, asked: Asked) -> FormAnswer:
        answered = self._log.state.answers.get(asked.id)
        if not answered or answered.timed_out:
            return FormAnswer("cancel")
        if not answered.ok:
            return FormAnswer("decline")
        values = orjson.loads(answered.text)
        if self._call.guard and asked.form:
            values = await self._call.guard.filled_in(asked.form, values)
        return FormAnswer("accept", values)
