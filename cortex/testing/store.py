"""A store that lasts as long as a test, and the host that works on it."""

import asyncio
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from weakref import WeakValueDictionary

from cortex.agents.background import close_with
from cortex.agents.local import LocalConnection, resume
from cortex.agents.stand_ins import StandInModel
from cortex.host.host import Host
from cortex.testing.embedder import WordEmbedder
from cortex.testing.kills import Kill, KillableDocuments
from cortex.testing.knowledge import Bases, add_base
from cortex.testing.settings import config_for_test
from shared.config import Config, ConfigSource
from shared.config.apps import DefinesEntity
from shared.config.models import BUILT_IN_EMBEDDER
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.services import Services
from shared.storage.store import in_memory


class InMemoryStore:
    """A store for tests. Runs that are given the same one share their threads and memory.

    It can simulate one crash. Cortex then starts again, and the run goes on as it would after a
    real one.

    Args:
        knowledge: Knowledge bases by name, each with the file or folder that fills it. With a
            `ScriptedModel`, a search matches words and not meanings.
        kill_at: Crash before this step, counted from 1.
        kill_before: Crash just before the tool of this name is called.
        kill_after: Crash when the tool of this name has been called, and its result is not yet
            stored.
    """

    def __init__(
        self,
        *,
        knowledge: Bases | None = None,
        kill_at: int | None = None,
        kill_before: str | None = None,
        kill_after: str | None = None,
    ) -> None:
        self._data = _Data(Kill(kill_at, kill_before, kill_after), knowledge or {})

    @property
    def was_killed(self) -> bool:
        """Whether the crash has come."""
        return self._data.kill.has_come

    def connect(
        self,
        agent: DefinesEntity,
        source: Config | ConfigSource,
        model: StandInModel | None,
        tenant: str,
    ) -> LocalConnection:
        """Open the store for an agent. Cortex calls this itself."""
        data = self._data
        key = agent, id(source), model, tenant
        if not (connection := data.connections.get(key)):
            script = model.settings if model else None
            config = config_for_test(source, agent, script, data.folder)
            connection = data.connections[key] = _TestConnection(config, data, model, tenant)
        return connection


def at_every_step(*, knowledge: Bases | None = None) -> Iterator[InMemoryStore]:
    """Give a store that crashes at the first step, then one for the second, until no step is left.

    Pass each to a run as `store=`. Each has the `knowledge`, as `InMemoryStore` takes it.
    """
    for step in count(1):
        store = InMemoryStore(knowledge=knowledge, kill_at=step)
        yield store
        if not store.was_killed:
            if step == 1:
                raise AssertionError("Nothing was killed. Give the store to a run, as `store=`.")
            return


class _Data:
    """It goes when its store and all its runs have."""

    def __init__(self, kill: Kill, knowledge: Bases) -> None:
        self.kill = kill
        self.knowledge = knowledge
        self.filled_tenants: set[str] = set()
        self.filling = asyncio.Lock()
        self.documents = KillableDocuments(kill)
        self.folder = Path(mkdtemp(prefix="cortex-test-"))  # For large values.
        in_memory[self.folder] = self.documents
        self.hosts: list[Host] = []
        self.connections: WeakValueDictionary[object, _TestConnection] = WeakValueDictionary()
        close_with(self, partial(_discard, self.hosts, self.documents, self.folder))


async def _discard(hosts: list[Host], documents: KillableDocuments, folder: Path) -> None:
    for host in hosts:
        await host.stop()
    await documents.discard()
    shutil.rmtree(folder, ignore_errors=True)


class _TestHost(Host):
    is_scripted = False

    async def _start(self) -> Services:
        services = await super()._start()
        if self.is_scripted:
            (model,) = services.router.directory.members(BUILT_IN_EMBEDDER)
            model.endpoints[0].provider = WordEmbedder(model.config)
        return services


class _TestConnection(LocalConnection):
    poll_seconds = 0.01

    def __init__(
        self, config: Config, data: _Data, model: StandInModel | None, tenant: str
    ) -> None:
        host = _TestHost(config, is_guest=True)
        host.is_scripted = model is not None
        super().__init__(host, tenant)
        data.hosts.append(host)
        self._data = data
        self._model = model

    async def start(self, body: Json) -> Json:
        async with self._data.filling:
            if self.operator.tenant not in self._data.filled_tenants:
                await self._fill()
        return await super().start(body)

    async def _fill(self) -> None:
        data = self._data
        data.kill.is_paused = True  # Reading files takes steps too, which are not the agent's.
        try:
            with self.working():
                for name, place in data.knowledge.items():
                    await add_base(await self.services(), self.operator, name, place)
        finally:
            data.kill.is_paused = False
        data.filled_tenants.add(self.operator.tenant)

    async def _after_news(self, log: RunLog) -> RunLog:
        if not self._data.documents.is_dead:
            return await super()._after_news(log)
        await self._host.stop()
        self._data.documents.is_dead = False
        log = await self._log(log.ref.id)
        await self._note_caller(log.ref.id)
        await resume(await self._host.services(), log, "restart")
        return log

    async def _left(self, log: RunLog) -> Json:
        if self._model:
            self._model.raise_failure()
        return await super()._left(log)
