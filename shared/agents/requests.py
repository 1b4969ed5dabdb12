"""From a request for an agent, in any protocol, to its run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Protocol

from shared.accounts.ledger import Ledger
from shared.agents.attached import check_readable
from shared.agents.entities import PLAIN, Entities, Entity
from shared.agents.guarding import Guarding
from shared.agents.held_input import input_approval
from shared.agents.new_messages import check_awaits_answer, check_has_request, new_messages
from shared.agents.output import check_requested
from shared.agents.rewinding import Rewind, ends_with_replaced_writes, request_of
from shared.agents.rounds import model_step
from shared.agents.task import AGENT, CHAT, SESSION, AgentTask, ChatTurn, ThreadTurn
from shared.agents.thread_records import Thread
from shared.agents.threads import Threads
from shared.agents.transcript import MESSAGES
from shared.agents.versions import Versions
from shared.config import Config
from shared.config.webhooks import WebhookConfig
from shared.core.addresses import AddressRules
from shared.core.errors import Conflict, InvalidRequest, Unavailable
from shared.core.principal import Principal
from shared.files.hashes import Attach
from shared.llm.conversation import Json, Message, ModelRequest, Part, Text
from shared.llm.guardrails.verdicts import Unguardable
from shared.llm.routing.router import Router
from shared.runs.entries import MessageReceived
from shared.runs.errors import Refused
from shared.runs.log import RunLog
from shared.runs.runs import FirstStep, Runs


@dataclass(frozen=True)
class RunOptions:
    """What a request may say besides its messages. `AgentTask` describes most of these."""

    thread: str | None = None
    title: str = ""  # Of a new thread.
    files: list[str] = field(default_factory=list)  # Stored ones, to attach to the last message.
    briefing: str = ""
    reasoning_effort: str | None = None
    is_private: bool = False
    may_remember: bool = True
    context_id: str = ""
    chat_id: str = ""
    client_tools: list[Json] = field(default_factory=list)
    servers: Json = field(default_factory=dict)  # The caller's own MCP servers, by name.
    offered_servers: list[Json] = field(default_factory=list)
    webhook: WebhookConfig | None = None
    metadata: Json = field(default_factory=dict)
    message_id: str = ""
    keeps_own_tools: bool = False
    sealed: Json = field(default_factory=dict)  # A feature's own, kept with the run's credentials.


@dataclass(frozen=True)
class AgentRequest:
    caller: Principal
    request: ModelRequest  # Its `model` is empty unless the caller chose one.
    entity: Any
    entity_field: str
    options: RunOptions = field(default_factory=RunOptions)
    task_types: list[Json] = field(default_factory=list)
    is_rpc: bool = False
    attachments: list[Part] = field(default_factory=list)  # Not counted as part of the request.
    chat: ChatTurn | None = None
    is_followed: bool = False  # The request stays open for the answer.
    is_all_new: bool = False  # Its protocol never repeats what the thread holds.
    output_field: str = "response_format"
    rewind: Rewind | None = None  # With no messages, those of its turn are sent again.
    kept_files: list[Part] = field(default_factory=list)  # Those of that turn.


class SessionAdmission(Protocol):
    """A planned agent's own rules. Each method raises if they are broken."""

    async def admit(
        self, caller: Principal, task: AgentTask, log: RunLog, has_servers: bool
    ) -> None: ...

    def checked(self, text: str) -> str: ...

    def attachable(self, parts: Sequence[Part]) -> list[Part]: ...


@dataclass
class Starter:
    config: Config
    entities: Entities
    threads: Threads
    router: Router
    ledger: Ledger
    rules: AddressRules
    runs: Runs
    attach: Attach
    versions: Versions
    guarding: Guarding
    admission: SessionAdmission = field(init=False)  # The planning feature sets it.

    async def start(self, asked: AgentRequest, log: RunLog, fingerprint: str | None = None) -> None:
        # A repeat was admitted once, and may itself have used up the budget since.
        if await self.runs.rejoin(log, fingerprint):
            await self.runs.get(asked.caller, log.ref.id)  # It may come with a narrower key.
        else:
            await self._create(asked, log, fingerprint)
            self.runs.check_visible(asked.caller, log)  # Another request may have been first.

    async def _create(self, asked: AgentRequest, log: RunLog, fingerprint: str | None) -> None:
        caller = asked.caller
        name = asked.options.thread
        head = await self.threads.head(caller, name) if name else None
        thread = head.value if head else None
        asked = await self._with_replaced_turn(asked, thread, log)
        options = asked.options
        entity = await self._entity_for(asked, thread)
        self._check_model(caller, entity.id, asked.request.model)
        await self.ledger.check_budgets(caller)
        credentials = await self._credentials(options)
        kind = _kind_for(asked, entity)
        intake = self.guarding.intake(caller, entity, may_ask=kind == AGENT and not asked.is_rpc)
        task = await intake.task(_task_for(asked, entity))
        await self._check_earlier_turns(intake.caller, entity, thread)
        if entity.id != PLAIN:
            task.version = await self.versions.for_run(caller.tenant, entity)
        roles = {message.role for message in task.input}
        if thread and "assistant" in roles and not asked.is_all_new:
            task.input = new_messages(task.input, await self._history(caller, thread))
        if thread and "user" not in roles and not _needs_message(asked, entity):
            check_awaits_answer(task.input, await self._history(caller, thread))
        else:
            check_has_request(task.input)
        await _check_output(asked, entity, kind)
        if kind == SESSION:
            has_servers = bool(options.servers or options.offered_servers)
            await self.admission.admit(caller, task, log, has_servers)
            task.input[-1].parts += await intake.parts(asked.attachments)
        elif entity.is_planned:
            task.input = [
                Message(m.role, [Text(self.admission.checked(m.text))]) for m in task.input
            ]
        if options.files or asked.kept_files:
            latest = next(message for message in reversed(task.input) if message.role == "user")
            stored = await self.attach(caller, options.files, task.context_id or None)
            attached = [*asked.kept_files, *stored]
            attached = self.admission.attachable(attached) if entity.is_planned else attached
            latest.parts += await intake.parts(attached)
        check_readable(task, entity)
        if options.thread:
            if await self.runs.rejoin(log, fingerprint):  # A repeat has overtaken this request.
                return
            opening = next((m.own_words for m in task.input if m.role == "user"), "")
            task.turn = await self.threads.claim(
                caller, options.thread, head, log.ref, task, intake.label(options.title), opening
            )
            await self._note_replaced(asked, task.turn)
        approval = input_approval(log, intake.guard, task.input)
        first_step = None
        if asked.is_followed and kind == AGENT and not approval:
            first_step = FirstStep(model_step(log, 1), self.config.lease_seconds)
        await self.runs.start(
            log,
            kind,
            intake.caller,
            task,
            fingerprint=fingerprint,
            credentials=credentials,
            first_step=first_step,
            masked_values=intake.values,
            asked=approval,
        )
        with suppress(Unavailable):  # The run has begun, and its end does this too.
            await self.threads.rewind(log)

    async def _with_replaced_turn(
        self, asked: AgentRequest, thread: Thread | None, log: RunLog
    ) -> AgentRequest:
        """What a request leaves out comes from the turn that it replaces, as does its privacy."""
        if not asked.rewind:
            return asked
        if not (thread and thread.is_visible_to(asked.caller)):
            raise InvalidRequest("thread: should name one of yours, for `replaces`", field="thread")
        turns = await self.threads.turns_from(thread, asked.rewind.turn, log.ref)
        asked.rewind.check(turns)
        first = turns[0]
        messages, files = request_of(first)
        request = replace(asked.request, messages=asked.request.messages or messages)
        if not (asked.entity or request.model):
            request.model = thread.model or ""
        options = replace(
            asked.options,
            is_private=asked.options.is_private or first.get("is_private", False),
            may_remember=asked.options.may_remember and first.get("may_remember", True),
            context_id=asked.options.context_id or first["context_id"],
        )
        files = files if asked.rewind.keeps_files else []
        return replace(asked, request=request, options=options, kept_files=files, is_all_new=True)

    async def _note_replaced(self, asked: AgentRequest, turn: ThreadTurn) -> None:
        """A chat page sends a message's id again, and has no way to confirm writes beforehand."""
        tenant = asked.caller.tenant
        if asked.rewind:
            turn.replaces = asked.rewind.turn
        elif message_id := asked.options.message_id:
            turn.replaces = await self.threads.earlier_turn_of(tenant, turn, message_id)
            if turn.replaces:
                turns = await self.threads.recent_turns(tenant, turn)
                turn.asks_before_writes = ends_with_replaced_writes(turns)

    async def _history(self, caller: Principal, thread: Thread) -> list[Message]:
        next_turn = ThreadTurn(thread.id, thread.log, thread.turn + 1)
        return await self.threads.history(caller.tenant, next_turn)

    async def _check_earlier_turns(
        self, caller: Principal, entity: Entity, thread: Thread | None
    ) -> None:
        """Those that a caller added, or another agent took, have not met this agent's checks."""
        guard = self.router.guardrails.of(caller)
        if not (thread and guard and guard.checks_at("input")):
            return
        next_turn = ThreadTurn(thread.id, thread.log, thread.turn + 1)
        texts: list[str] = []
        for turn in reversed(await self.threads.recent_turns(caller.tenant, next_turn)):
            if turn["entity"] == entity.id:  # Those before it were checked when it began.
                break
            if turn["is_replayed"]:
                texts += [message.text for message in MESSAGES.validate_python(turn["messages"])]
        if await guard.texts("input", texts) != guard.masked(texts):
            raise Unguardable("the thread's earlier turns", "A check would rewrite them.")

    async def _entity_for(self, asked: AgentRequest, thread: Thread | None) -> Entity:
        caller = asked.caller
        if not isinstance(asked.entity, str | None):
            message = f"{asked.entity_field}: should be a valid string"
            raise InvalidRequest(message, field=asked.entity_field)
        name = asked.entity or (thread and thread.entity) or await self.entities.default_for(caller)
        entity = await self.entities.get(caller, name, asked.entity_field)
        if entity.missing:
            message = f"'{entity.id}' is disabled until it has {', '.join(entity.missing)}."
            raise Conflict(message, code="entity_disabled")
        if self.config.ant_colony.enabled:
            entity.check_direct_run(caller)
        return entity

    async def send_message(self, log: RunLog, text: str, key: str | None = None) -> None:
        """A repeat with the same `key` adds nothing, even after the run's end."""
        fingerprint = key and sha256(f"{key}\n{text}".encode()).hexdigest()
        text = self.admission.checked(text) if log.created.workflow == SESSION else text
        try:
            await self.runs.tell(log, MessageReceived(text=text, fingerprint=fingerprint or None))
        except Refused:
            if fingerprint not in log.state.message_fingerprints:
                raise

    def _check_model(self, caller: Principal, entity: str, model: str) -> None:
        if model:
            self.router.members_for(caller, model)
        elif entity == PLAIN:
            raise InvalidRequest(f"model: is required with the agent {PLAIN}", field="model")

    async def _credentials(self, options: RunOptions) -> Json | None:
        """What is sealed beside the run. A server that is only offered may be added to it later."""
        configured = {name.lower() for name in self.config.tool_servers}
        for key in (*options.servers, *(offer["id"] for offer in options.offered_servers)):
            if key.lower() in configured:
                message = f"mcpConfig: '{key}' is the name of one of this server's own"
                raise InvalidRequest(message, field="mcpConfig")
        credentials: Json = {"mcp": options.servers} if options.servers else {}
        credentials |= options.sealed
        if options.webhook:
            await self.rules.check_url(options.webhook.url)
            credentials["webhook"] = options.webhook.model_dump()
        if not (credentials or options.offered_servers):
            return None
        self.runs.credentials.check_ready()  # Before a thread is claimed for nothing.
        return credentials


def _task_for(asked: AgentRequest, entity: Entity) -> AgentTask:
    request = asked.request
    options = asked.options
    effort = request.options.reasoning_effort or options.reasoning_effort
    return AgentTask(
        entity=entity.id,
        input=request.messages,
        options=replace(request.options, reasoning_effort=effort),
        model=request.model or None,
        briefing=options.briefing,
        client_tools=options.client_tools,
        caller_tools=request.tools,
        tool_choice=request.tool_choice,
        offered_servers=options.offered_servers,
        is_private=options.is_private,
        may_remember=options.may_remember,
        is_stream=request.stream,
        context_id=options.context_id,
        chat_id=options.chat_id,
        metadata=options.metadata,
        task_types=asked.task_types,
        is_rpc=asked.is_rpc,
        chat=asked.chat,
        message_id=options.message_id,
        keeps_own_tools=options.keeps_own_tools,
    )


def _needs_message(asked: AgentRequest, entity: Entity) -> bool:
    """A plan is made for a user's message, and files are attached to one."""
    return not asked.is_all_new or entity.is_planned or bool(asked.options.files or asked.rewind)


def _kind_for(asked: AgentRequest, entity: Entity) -> str:
    if asked.chat:
        return CHAT
    return SESSION if entity.is_planned else AGENT


async def _check_output(asked: AgentRequest, entity: Entity, kind: str) -> None:
    requested = asked.request.options.output
    if kind != AGENT and (requested or entity.settings.output is not None):
        name = asked.output_field if requested else asked.entity_field
        what = "a thread chat" if kind == CHAT else "a planned agent"
        message = f"{name}: {what} answers in prose, and cannot give a typed result"
        raise InvalidRequest(message, field=name, code="output_not_supported")
    await check_requested(requested, asked.output_field)
