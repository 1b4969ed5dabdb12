"""Answers from outside to what a run has asked: approvals, and the results of a client's tools."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson

from shared.agents.children import ask_in_parent
from shared.agents.edits import Edits, are_same_arguments, as_edit
from shared.agents.guarded_forms import guarded_form
from shared.agents.guarding import Guarding
from shared.agents.rounds import task_of, warn
from shared.agents.server_toolsets import CONNECT, REAUTHENTICATE
from shared.config import Config
from shared.core.errors import Conflict, CortexError, Forbidden, InvalidRequest, NotFound
from shared.core.json_text import valid_json
from shared.core.principal import Principal
from shared.core.validation import validate
from shared.llm.conversation import Json
from shared.runs.checks import check_entry
from shared.runs.entries import Answered, Asked, Edit, Heartbeat
from shared.runs.errors import Refused
from shared.runs.family import ancestors_of, name_in_parent
from shared.runs.log import RunLog
from shared.runs.runs import Runs
from shared.runs.scrubbing import scrubbed_input
from shared.tools.caller_servers import ACCESS
from shared.tools.tool import ToolOutput

RECORDED_BEATS = 6  # For each allowed silence. More would only fill the log.


@dataclass(frozen=True)
class Pending:
    runs: Runs
    edits: Edits
    guarding: Guarding
    config: Config

    async def approve(
        self,
        caller: Principal,
        log: RunLog,
        pending: str,
        approved: bool,
        reason: str,
        arguments: Json | None = None,
    ) -> None:
        """With `arguments`, the call is made with those in place of the model's."""
        log, pending = await self._where_answered(caller, log, pending)
        asked = _asked(log, pending)
        if arguments is not None and asked.kind != "approval":
            raise InvalidRequest("arguments: are only for an approval", field="arguments")
        if asked.form:
            return await self._fill_in(caller, log, asked, {} if approved else None)
        if asked.kind != "approval":
            field = "answer" if asked.kind == "question" else "result"
            raise InvalidRequest(f"{field}: is required, as this is not an approval", field=field)
        if asked.for_operator and not caller.approves_as_operator:
            raise Forbidden("Only an operator's key, or an approver's, may answer this approval.")
        by = caller.user or caller.key
        by_operator = caller.approves_as_operator
        answer = Answered(id=pending, ok=approved, text=reason, by=by, by_operator=by_operator)
        edited = as_edit(asked, arguments)
        edited = edited and await self.guarding.edit(log, asked.call.name, edited)
        if edited and pending in log.state.pending:
            answer.edit = await self.edits.checked(caller, log, asked, edited)
        elif edited:  # It comes too late, and is only compared with the first answer.
            answer.edit = Edit(edited, None, {})
        return await self.answer(log, answer)

    async def submit(
        self, caller: Principal, log: RunLog, pending: str, result: Any, success: bool
    ) -> None:
        log, pending = await self._where_answered(caller, log, pending)
        asked = _asked(log, pending)
        if asked.kind == "approval":
            raise InvalidRequest("approved: is required, as this is an approval", field="approved")
        if asked.form:
            return await self._fill_in(caller, log, asked, result if success else None)
        _check_not_approver(caller)
        fields = valid_json(result) if isinstance(result, str) else result
        images = []
        if isinstance(fields, dict) and (
            {"screenshot", "newMcpConfig"} & fields.keys() or not success
        ):
            shot = fields.pop("screenshot", None)
            if isinstance(shot, dict):
                if not isinstance(shot.get("base64"), str):
                    raise InvalidRequest("result.screenshot.base64: is required", field="result")
                images = [f"data:{shot.get('mimeType') or 'image/png'};base64,{shot.get('base64')}"]
            access = fields.pop("newMcpConfig", None)  # Credentials never go into the log.
            if access and success and pending in log.state.pending:
                await self._connect(caller, log, asked, access)
            result = (not success and fields.get("error")) or fields
        output = ToolOutput.read(
            result if isinstance(result, str) else orjson.dumps(result).decode()
        )
        if log.schema.is_scrubbed and asked.kind == "question":
            # It becomes one of the user's messages in the thread, so it is masked as they are.
            output.text = scrubbed_input(self.config, output.text)
        ok = success and not output.is_error
        by = caller.user or caller.key
        return await self.answer(
            log, Answered(id=pending, ok=ok, text=output.text, images=images + output.images, by=by)
        )

    async def answer(self, log: RunLog, answer: Answered) -> None:
        """The first answer stands. Repeating it is harmless, and any other is refused."""
        answer = await self._guarded(log, answer)
        try:
            await self.runs.tell(log, answer)
        except Refused:
            if not (first := log.state.answers.get(answer.id)):
                raise
            is_approval = log.state.asked[answer.id].kind == "approval"
            is_same = _have_same_edit(first, answer) if is_approval else first.text == answer.text
            if first.ok != answer.ok or not is_same:
                message = (
                    "It has timed out." if first.timed_out else "It has been answered already."
                )
                raise Conflict(message, code="already_answered") from None

    async def are_repeats(self, log: RunLog, answers: list[Answered]) -> bool:
        """Of those that it has, which are stored as the guardrails let them in."""
        guarded = [await self.guarding.answer(log, answer) for answer in answers]
        return all(log.state.answers[answer.id].text == answer.text for answer in guarded)

    async def heartbeat(self, log: RunLog, pending: str) -> None:
        """Silence counts only from the first one, since some clients send none."""
        if _asked(log, pending).kind != "client_tool":
            raise InvalidRequest("Only a client's tool has heartbeats.")
        seconds = self.config.client_heartbeat_seconds
        last = log.state.heartbeats.get(pending)
        now = time.time()
        beat = Heartbeat(id=pending, until=now + seconds)
        check_entry(log.state, beat)
        if not last or now > last.at + seconds / RECORDED_BEATS:
            await self.runs.tell(log, beat)

    async def _guarded(self, log: RunLog, answer: Answered) -> Answered:
        """A denial always stands. Its reason is left out if the guardrails cannot pass it."""
        asked = log.state.asked.get(answer.id)
        if answer.ok or not asked or asked.kind != "approval":
            return await self.guarding.answer(log, answer)
        if answer.text and answer.id in log.state.pending:
            try:
                return await self.guarding.answer(log, answer)
            except CortexError as error:
                await warn(log, f"The reason for a denial was left out. {error.message}")
        return replace(answer, text="")

    async def _where_answered(
        self, caller: Principal, log: RunLog, pending: str
    ) -> tuple[RunLog, str]:
        """A child run's question is asked again by each run above it, and answered at the top."""
        if not log.created.parent:
            return log, pending
        line = await ancestors_of(self.runs, log)
        self.runs.check_visible(caller, line[-1])
        for parent in line:
            asked = _asked(log, pending)
            name = name_in_parent(asked)
            if name not in parent.state.asked and pending in log.state.pending:
                with suppress(Refused):  # It has just been asked there, or the parent is over.
                    await ask_in_parent(parent, log, asked)
            if name not in parent.state.asked:
                raise Conflict("The run no longer waits for this.", code="already_answered")
            log, pending = parent, name
        return log, pending

    async def _fill_in(self, caller: Principal, log: RunLog, asked: Asked, given: Any) -> None:
        """Answer a tool's own question. None declines it."""
        assert asked.form
        _check_not_approver(caller)
        values = asked.form.filled(given)
        values = values and await guarded_form(self.guarding, log, values)
        text = "" if values is None else orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode()
        by = caller.user or caller.key
        await self.answer(log, Answered(id=asked.id, ok=values is not None, text=text, by=by))

    async def _connect(self, caller: Principal, log: RunLog, asked: Asked, given: Any) -> None:
        """New credentials are taken only for the server that was asked for, at its known URL."""
        caller.check_backend("newMcpConfig")
        if asked.call.name not in (CONNECT, REAUTHENTICATE):
            raise InvalidRequest(
                f"newMcpConfig: answers only {CONNECT} and {REAUTHENTICATE}", field="result"
            )
        key = orjson.loads(asked.call.arguments)["serverKey"]
        access = validate(
            ACCESS, given.get(key, given) if isinstance(given, dict) else given, ("newMcpConfig",)
        )
        offered = {offer["id"]: offer for offer in task_of(log).offered_servers}

        def changed(credentials: Json) -> Json:
            servers = credentials.get("mcp", {})
            if access["url"] != (offered | servers).get(key, {}).get("url"):
                raise InvalidRequest(
                    f"newMcpConfig: should have the URL that '{key}' was offered with",
                    field="result",
                )
            return credentials | {"mcp": servers | {key: access}}

        await self.runs.credentials.change(log.ref, changed)


def _have_same_edit(one: Answered, other: Answered) -> bool:
    if one.edit and other.edit:
        return are_same_arguments(one.edit.arguments, other.edit.arguments)
    return not (one.edit or other.edit)


def _check_not_approver(caller: Principal) -> None:
    if caller.role == "approver":
        raise Forbidden("An approver's key answers only approvals.")


def _asked(log: RunLog, pending: str) -> Asked:
    if not (asked := log.state.asked.get(pending)):
        raise NotFound(
            f"{log.ref.id} has not asked for '{pending[:100]}'.", code="pending_not_found"
        )
    return asked
