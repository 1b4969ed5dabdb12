"""A planned agent in a script of your own, with no server."""

import asyncio
import logging
import mimetypes
import os
from base64 import b64encode
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cortex.compat.identity import Principal
from cortex.compat.results import SessionResult
from cortex.streaming.status_events import Event
from functions.api.compat.session_events import clarify, events_of
from shared.config import Config, load_config
from shared.config.agents import ToolServerConfig
from shared.config.diagnosis import read_section
from shared.config.document import decoded
from shared.config.load import agent_of
from shared.config.pipeline import PRINCIPALS_FOR, Confidence, TaskType
from shared.core.errors import CortexError, InvalidRequest
from shared.core.principal import OPERATOR
from shared.features.planning.admission import check_file
from shared.features.planning.session import Session
from shared.llm.conversation import (
    File,
    Image,
    Json,
    ModelRequest,
    Part,
    Text,
    text_message,
)
from shared.runs.entries import Noted
from shared.runs.errors import Refused
from shared.runs.log import RunLog
from shared.runs.queries import UNFINISHED, matching_runs
from shared.runs.scrubbing import scrubbed, shown_entries
from shared.runs.views import files_of

if TYPE_CHECKING:
    from cortex.host.host import Host
    from shared.features.ants.feature import AntsFeature
    from shared.features.planning.feature import PlanningFeature
    from shared.services import Services

logger = logging.getLogger("cortex")
Events = asyncio.Queue[Event | None]


class CortexFramework:
    """Runs a planned agent in your own script, from a config file or a `CortexBuilder`'s config.

    Use it with `async with`, or call `initialize` and `shutdown`. It shares its store with any
    server, and works only on the sessions that it is given.
    """

    def __init__(
        self, config_path: str | os.PathLike[str] = "cortex.yaml", config: Config | None = None
    ) -> None:
        self._source: Config | str | os.PathLike[str] = config or config_path
        self._host: Host | None = None
        self._active: dict[str, RunLog] = {}
        self._ants: list[Json] = []
        self._sessions = 0  # Also those that have no log yet.
        self._is_outdated = False
        self._starting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return await self.initialize()

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    async def initialize(self) -> Self:
        """Open the store and check the config, or raise `CortexConfigError`. Any other method does
        this if need be.
        """
        await self._services()
        return self

    async def run_session(
        self,
        user_id: str | None,
        request: str,
        event_queue: Events | None = None,
        file_refs: Iterable[str | os.PathLike[str]] | None = None,
        user_task_types: Iterable[Mapping[str, Any]] | None = None,
        user_consent: str = "none",
        resume_session_id: str | None = None,
        principal: Principal | None = None,
    ) -> SessionResult:
        """Run one request to its end.

        A session that fails is a result with `error`. One that cannot begin raises, as with
        `CortexSessionLimitError`. Cancelling this call cancels the session.

        Args:
            event_queue: Gets the session's events, and then None.
            file_refs: The paths of text files, images or PDFs to attach.
            user_task_types: More task types, for this session only.
            user_consent: With "negative", nothing is learned from the session.
            resume_session_id: Goes on with a session that was cut off, in place of `request`.
            principal: Whom the session is for, in place of `user_id`.
        """
        from shared.agents.requests import (  # With the router, which is slow to import.
            AgentRequest,
            RunOptions,
        )

        try:
            services = await self._services()
            config, runs = services.config, services.runs
            caller = OPERATOR.acting_for(principal.user if principal else user_id)
            with self._counting_session():
                if resume_session_id:
                    log = await runs.get(caller, resume_session_id)
                    await _resume(services, log)
                    return await self._follow(services, log, event_queue)
                if not request.strip():
                    raise InvalidRequest("request: is empty", field="request")
                asked = AgentRequest(
                    caller,
                    ModelRequest("", [text_message(request)]),
                    agent_of(config).id,
                    "entity",
                    RunOptions(may_remember=user_consent != "negative"),
                    _own_types(config, user_task_types or ()),
                    attachments=[_attached(config, Path(ref)) for ref in file_refs or ()],
                )
                log = runs.log_for(caller, None)
                await services.agents.starter.start(asked, log)
                return await self._follow(services, log, event_queue)
        finally:
            if event_queue:
                await event_queue.put(None)

    async def get_resumable_sessions(self, user_id: str | None) -> list[Json]:
        """Those that a crash or a shutdown cut off, each with `session_id`, `original_request` and
        `status`. A server on the same store resumes them by itself.
        """
        services = await self._services()
        caller = OPERATOR.acting_for(user_id)
        found: list[Json] = []
        for status in UNFINISHED:
            filters = {"status": status, "entity": agent_of(services.config).id}
            async for view in matching_runs(services.runs, caller, filters):
                log = await services.runs.get(caller, view["id"])
                request = Session(services.config, log).request
                found.append(
                    {"session_id": view["id"], "original_request": request, "status": status}
                )
        return [session for session in found if session["session_id"] not in self._active]

    async def register_tool_server(
        self,
        name: str,
        url: str,
        auth: Mapping[str, Any] | None = None,
        session_id: str | None = None,
    ) -> None:
        """Add a tool server for the tasks that start from now on. With `session_id`, only that
        session gets it.
        """
        from shared.agents.server_toolsets import ServerToolset

        services = await self._services()
        settings = read_section(ToolServerConfig, {"url": url, "auth": dict(auth or {})})
        await self.deregister_tool_server(name)
        services.agents.tools.add([ServerToolset(name, settings, services.config)])
        if session_id:
            _planning(services).session_tools.only_for[name] = session_id

    async def deregister_tool_server(self, name: str) -> None:
        """Remove a tool server."""
        services = await self._services()
        _planning(services).session_tools.only_for.pop(name, None)
        await services.agents.tools.remove_server(name)

    async def apply_delta(self, min_confidence: Confidence = "high") -> list[str]:
        """Promote the staged tasks that are so well confirmed, and return their names."""
        learning = _planning(await self._services()).learning
        learned = await learning.review(OPERATOR.tenant)
        names = learned.confirmed_by(PRINCIPALS_FOR[min_confidence])
        return await learning.approve(OPERATOR.tenant, names)

    async def hatch_ant(self, name: str, capability: str, description: str = "") -> Json:
        """Add a specialist agent. This needs `ant_colony.enabled`."""
        fields = {"name": name, "capability": capability, "description": description}
        await _ants(await self._services()).hatch(OPERATOR, fields)
        return await self._announce_ant(name, "ant.hatched")

    async def stop_ant(self, name: str) -> Json:
        """Stop offering a specialist, and cancel its runs."""
        await _ants(await self._services()).stop(OPERATOR, name)
        return await self._announce_ant(name, "ant.stopped")

    def list_ants(self) -> list[Json]:
        """The specialists, as of this object's start or its latest session, hatching or stop."""
        return list(self._ants)

    async def shutdown(self, timeout_seconds: float = 30) -> None:
        """Wait for the sessions, and close the store. Those that do not end in time can be
        resumed.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while self._sessions:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        if host := self._host:
            self._host = None
            await host.stop()

    def resolve_task_clarification(self, clarification_id: str, answer: str) -> bool:
        """Answer a question or an approval, from any thread. Returns False if nothing waits for it.

        `yes`, `y`, `allow`, `approve`, `ok`, `true` and `1` approve.
        """
        for log in list(self._active.values()):
            if clarification_id in log.state.pending:
                pending, caller = self._running.agents.pending, log.created.caller
                return self._send(clarify(pending, caller, log, clarification_id, answer))
        return False

    def is_waiting_for(self, clarification_id: str) -> bool:
        """False once a question has been answered, or has lapsed."""
        return any(clarification_id in log.state.pending for log in list(self._active.values()))

    resolve_timeout_extension = resolve_task_clarification

    def inject_user_message(self, session_id: str, message: str) -> bool:
        """Send a message to a session, from any thread. Returns False if it is not running here."""
        log = self._active.get(session_id)
        return log is not None and self._send(
            self._running.agents.starter.send_message(log, message)
        )

    def hot_reload(self, new_config: Config) -> None:
        """Change the config, from the first session that begins while no other is running.
        Registered tool servers are then dropped.
        """
        self._source = new_config
        self._is_outdated = True

    async def get_sse_generator(self, queue: Events) -> AsyncIterator[str]:
        """A session's events as server-sent events."""
        while event := await queue.get():
            yield event.to_sse()

    async def _services(self) -> "Services":
        from cortex.host.host import Host

        async with self._starting:
            if self._is_outdated and not self._sessions:
                self._is_outdated = False
                await self.shutdown()
            if not self._host:
                config = (
                    self._source if isinstance(self._source, Config) else load_config(self._source)
                )
                agent_of(config)
                self._host = Host(config, is_guest=True)
                self._ants = await _ants(await self._host.services()).all(OPERATOR)
            self._running = await self._host.services()
            self._loop = asyncio.get_running_loop()
        return self._running

    async def _announce_ant(self, name: str, event: str) -> Json:
        for log in list(self._active.values()):
            with suppress(Refused):
                await log.append(
                    Noted(key=f"ant {log.state.tail}", event=event, data={"ant": name})
                )
        self._ants = await _ants(self._running).all(OPERATOR)
        return await _ants(self._running).status(OPERATOR, name)

    @contextmanager
    def _counting_session(self) -> Iterator[None]:
        self._sessions += 1
        try:
            yield
        finally:
            self._sessions -= 1

    async def _follow(
        self, services: "Services", log: RunLog, queue: Events | None
    ) -> SessionResult:
        self._active[log.ref.id] = log
        try:
            async with aclosing(shown_entries(services.config, log)) as pages:
                async for page in pages:
                    for event in (event for _, entry in page for event in events_of(log, entry)):
                        if queue:
                            await queue.put(event)
                        elif question := getattr(event, "clarification_id", None):
                            logger.warning("%s waits for an answer to %s.", log.ref.id, question)
        except asyncio.CancelledError:
            await services.runs.cancel(log)
            raise
        finally:
            self._active.pop(log.ref.id, None)
        await services.runs.settle(log)  # A script may end before the worker gets to it.
        self._ants = await _ants(services).all(OPERATOR)
        record = _planning(services).history.record_of(Session(services.config, log))
        made = {
            name: await services.files.whole(stored)
            for name, file in files_of(log).items()
            if (stored := await services.files.find(log.ref.tenant, file.get("id", "")))
        }
        return SessionResult.of(log, record if services.config.history.enabled else None, made)

    def _send(self, work: Coroutine[Any, Any, None]) -> bool:
        async def logging_errors() -> None:
            try:
                await work
            except CortexError as error:
                logger.warning("An answer was not taken: %s", error)

        asyncio.run_coroutine_threadsafe(logging_errors(), self._loop)
        return True


async def _resume(services: "Services", log: RunLog) -> None:
    """With its children, as no sweep runs here."""
    for child in await services.agents.driver.calls.children.of(log):
        await _resume(services, child)
    await services.runs.begin_epoch(log, log.state.epoch + 1, "stall")


def _own_types(config: Config, given: Iterable[Mapping[str, Any]]) -> list[Json]:
    kinds = [
        read_section(TaskType, dict(kind), ("user_task_types", n)) for n, kind in enumerate(given)
    ]
    if any(kind.handler or kind.depends_on or kind.blueprint for kind in kinds):
        raise InvalidRequest("user_task_types: take no handler, blueprint or depends_on")
    for alias in (kind.llm_provider for kind in kinds):
        if alias and not config.knows_alias(alias):
            raise InvalidRequest(f"user_task_types: there is no llm_provider '{alias}'")
    return [kind.model_dump(mode="json", exclude_unset=True) for kind in kinds]


def _attached(config: Config, path: Path) -> Part:
    kind = mimetypes.guess_type(path)[0] or "text/plain"
    try:
        check_file(config, path.name, kind, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"{path}: {error.strerror}.") from None
    if kind.startswith("image/") or kind == "application/pdf":
        url = f"data:{kind};base64,{b64encode(data).decode()}"
        return Image(url) if kind.startswith("image/") else File(url, path.name)
    text = decoded(data, path.name)
    if "\0" in text:
        raise InvalidRequest(f"{path}: is not text, an image or a PDF.")
    return Text(scrubbed(config, f"\n\n## {path.name}\n{text}"))


def _planning(services: "Services") -> "PlanningFeature":
    from shared.features.planning.feature import PlanningFeature  # `import cortex` stays quick.

    return services.feature(PlanningFeature)


def _ants(services: "Services") -> "AntsFeature":
    from shared.features.ants.feature import AntsFeature

    return services.feature(AntsFeature)
