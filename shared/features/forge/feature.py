"""Forged servers as a run's tools, and the call that tries a new one and keeps it.

The trial shows that one call does not raise, and not that its result is right. A new server
replaces its user's server of the same name. After a crash, the next call starts it again, with a
pause that grows while it keeps crashing.
"""

import time
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

import orjson

from shared.agents.entities import Entity
from shared.agents.rounds import task_of
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.forge import FORGE_HINT, FORGED
from shared.core.errors import CortexError
from shared.core.schemas import flaw
from shared.feature import Feature
from shared.features.ants.feature import AntsFeature
from shared.features.ants.roster import Ant
from shared.features.forge.servers import ForgedServer, ForgedServers
from shared.llm.conversation import Json, ToolSpec
from shared.runs.log import RunLog
from shared.services import Services
from shared.tools.names import INSTALL_BRANCH, INSTALL_TOOL
from shared.tools.tool import NoAnswer, Tool, ToolContext, ToolFailed, ToolOutput, spec
from shared.workspaces.access import Access
from shared.workspaces.records import Owner
from shared.workspaces.servers import Crashed, Launch, ServerFault, WorkspaceServer, owner_of

MAX_TOOLS = 20
"""Limit: Tools of a forged server. More go back to the model as an error."""
MAX_LISTING_BYTES = 50_000
MAX_ERROR_CHARACTERS = 2000
TOOLS_NAMED = 40
HOW_TO_PLAN = (
    f'write a new tool in Python, where no tool does the job. Plan a task of type "{FORGE_HINT}" '
    "that says what the tool takes and gives. The tasks that depend on it can call the tool"
)

INSTALL = spec(
    INSTALL_TOOL,
    "Start a new tool server, call one of its tools, and keep it if that works.",
    {"code": {"type": "string"}, "tool": {"type": "string"}, "arguments": {"type": "object"}},
)


class ForgeFeature(Feature, Toolset):
    name = FORGED

    def __init__(self, services: Services) -> None:
        self.config = services.config
        self.servers = ForgedServers(services.store.documents, services.feature(AntsFeature).roster)
        self.workspaces = services.workspaces
        self.runs = services.runs
        self.personal_data = [self.servers]
        if not self.config.why_no_forge:
            self.toolsets = [self]

    def offers(self, entity: Entity) -> list[ToolOffer]:
        return [ToolOffer(FORGED, "Use the tool servers that a model has written.")]

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        owner = owner_of(log, "forge")
        if log.branch.startswith(INSTALL_BRANCH):  # No model works in these.
            install = partial(self._install, log, owner)
            wake = partial(self._wake, log, owner)
            message = "Trying the new tool"
            return [Tool(INSTALL, "idempotent", install, FORGED, prepare=wake, message=message)]
        return [
            Tool(
                spec,
                "write",
                partial(self._call, owner, ant, name),
                source=FORGED,
                name_in_source=name,
                is_trusted=False,
                prepare=partial(self._start, owner, ant, server),
            )
            for ant, server in await self._usable(log)
            for name, spec in server.tools.items()
        ]

    async def capabilities(self, log: RunLog) -> dict[str, str]:
        names = [name for _, server in await self._usable(log) for name in server.tools]
        kept = {FORGED: f"tools forged earlier: {', '.join(names[:TOOLS_NAMED])}"} if names else {}
        return kept | ({} if self._could_leak(log) else {FORGE_HINT: HOW_TO_PLAN})

    async def run_changed(self, log: RunLog) -> None:
        """After a session: its own servers, and those of its user that have been stopped."""
        if self.toolsets and log.state.ended and log.created.workflow == "session":
            owner = owner_of(log, "forge")
            for ant in await self.servers.ants_of(owner):
                if ant.status == "stopped" or ant.facts["session"] == log.ref.id:
                    await self._remove(owner, ant.facts["server"])
                    await self.servers.forget(owner, ant)

    async def _usable(self, log: RunLog) -> list[tuple[Ant, ForgedServer]]:
        owner = owner_of(log, "forge")
        return [] if self._could_leak(log) else await self.servers.usable(owner, log.ref.id)

    def _could_leak(self, log: RunLog) -> bool:
        return task_of(log).is_private and self.config.code_sandbox.allow_network

    async def _wake(self, log: RunLog, owner: Owner, _: Json, since: float) -> None:
        if self._could_leak(log):
            raise ToolFailed("A request with privateData cannot run code that has a network.")
        async with self.workspaces.service.reach(self._access(owner), since):
            pass

    async def _install(
        self, log: RunLog, owner: Owner, arguments: Json, context: ToolContext
    ) -> ToolOutput:
        """What is wrong with the code is the result's `problem`. Any other failure is an error."""
        server_id = sha256(context.key.encode()).hexdigest()[:32]
        task = task_of(log)
        lasts = self.config.tool_forge.persist_by_default and task.may_remember
        session = None if lasts and not task.is_private else log.ref.id
        await self._remove(owner, server_id)  # An interrupted attempt may have left it.
        try:
            title, server = await self._try_out(owner, server_id, arguments)
            replaced = await self.servers.add(owner, title, session, server)
        except (ToolFailed, CortexError) as error:
            await self._remove(owner, server_id)
            if isinstance(error, ServerFault | NoAnswer):
                return ToolOutput(orjson.dumps({"problem": str(error)}).decode())
            raise
        for ant in replaced:
            await self._remove(owner, ant.facts["server"])
            await self.servers.code(owner.tenant).delete(ant.facts["server"])
        run = self.runs.log(log.ref)
        await run.refresh()
        await self.run_changed(run)  # It may have been cancelled meanwhile.
        offered = {spec.name: spec.description for spec in server.tools.values()}
        return ToolOutput(orjson.dumps({"tools": offered}).decode())

    async def _try_out(
        self, owner: Owner, server_id: str, arguments: Json
    ) -> tuple[str, ForgedServer]:
        process = self._process(owner, server_id)
        launch = self._launch(arguments["code"])
        title = await process.start(launch, time.time())
        tools = await process.specs(FORGED, launch.seconds)
        _check(tools)
        if (trial := arguments["tool"]) not in tools:
            raise ServerFault(f"The trial names no tool. The server has {', '.join(tools)}.")
        output = await process.call(trial, arguments["arguments"], launch.seconds)
        if output.is_error:
            raise ServerFault(f"The trial call failed.\n{output.text[-MAX_ERROR_CHARACTERS:]}")
        return title, ForgedServer(server_id, arguments["code"], tools)

    async def _start(
        self, owner: Owner, ant: Ant, server: ForgedServer, _: Json, since: float
    ) -> None:
        try:
            await self._process(owner, server.id).start(self._launch(server.code), since)
        except Crashed as crash:
            await self.servers.stop(owner, ant, str(crash))
            raise ToolFailed(f"{crash}\nIt stays stopped (ant_colony.auto_restart).") from None

    async def _call(
        self, owner: Owner, ant: Ant, name: str, arguments: Json, _: ToolContext
    ) -> ToolOutput:
        process = self._process(owner, ant.facts["server"])
        return await process.call(name, arguments, self.config.code_sandbox.timeout_seconds)

    async def _remove(self, owner: Owner, server_id: str) -> None:
        with suppress(CortexError):  # Then it ends when its workspace sleeps.
            await self._process(owner, server_id).remove()

    def _access(self, owner: Owner) -> Access:
        return Access(owner, self.config.code_sandbox.allow_network)

    def _process(self, owner: Owner, server_id: str) -> WorkspaceServer:
        return WorkspaceServer(self.workspaces.service, self._access(owner), server_id)

    def _launch(self, code: str) -> Launch:
        return Launch(
            ["python3", "-B", "server.py"],
            {"server.py": code, "fastmcp.py": _library()},
            self.config.tool_forge.spawn_timeout_seconds,
            self.config.ant_colony.auto_restart,
        )


@cache
def _library() -> str:
    return Path(__file__).with_name("fastmcp.py").read_text(encoding="utf-8")


def _check(tools: dict[str, ToolSpec]) -> None:
    """A provider that refused one of them would fail every later request of this user."""
    if not 0 < len(tools) <= MAX_TOOLS or len(orjson.dumps(tools)) > MAX_LISTING_BYTES:
        limits = f"1 to {MAX_TOOLS} tools, described in at most {MAX_LISTING_BYTES} bytes"
        raise ServerFault(f"A server needs {limits}. This one has {len(tools)}.")
    for name, tool in tools.items():
        if mistake := flaw(tool.parameters):
            raise ServerFault(f"The schema of {name[:100]} {mistake}")
