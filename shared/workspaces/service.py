"""Reaching a workspace, waking it if need be, and what can be done to it as a whole."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from shared.config import Config
from shared.core.errors import Conflict, NotFound, Unavailable
from shared.core.principal import user_of
from shared.runs.runs import Runs
from shared.runs.steps import Steps
from shared.storage.documents import Stale
from shared.storage.sealing import Sealer
from shared.storage.store import Store
from shared.tools.tool import NotReady
from shared.workspaces.access import Access
from shared.workspaces.backends.backend import StartFailed
from shared.workspaces.checkpoints import Checkpoints
from shared.workspaces.client import Helper
from shared.workspaces.lifecycle import RETIRE_TRIES, Lifecycle
from shared.workspaces.machines import Machines
from shared.workspaces.pool import Pool
from shared.workspaces.records import Overtaken, Owner, Records, Workspace

WAIT_SECONDS = 200  # Azure ends a silent request at 230.
"""Limit: Seconds that a request waits for a workspace to start. It then gets a 503."""
FASTEST_POLL_SECONDS = 0.02
SLOWEST_POLL_SECONDS = 1
ARCHIVE_MARGIN = 2  # A disk's limit is kept by counting now and then.


class Workspaces:
    def __init__(
        self, config: Config, store: Store, sealer: Sealer, runs: Runs, steps: Steps
    ) -> None:
        settings = config.workspaces
        documents = store.documents
        self.records = Records(documents)
        self.machines = Machines(config, documents, sealer)
        max_bytes = settings.disk_size * ARCHIVE_MARGIN + 2**30
        self._checkpoints = Checkpoints(self.records, store.blobs, sealer, max_bytes)
        self.lifecycle = Lifecycle(
            settings,
            config.lease_seconds,
            self.records,
            self.machines,
            Pool(settings, documents, self.machines),
            self._checkpoints,
            runs,
            steps,
        )

    @asynccontextmanager
    async def reach(self, access: Access, since: float) -> AsyncIterator[tuple[Workspace, Helper]]:
        """Raises `NotReady`, having seen to it that it wakes, or why it has failed to `since`."""
        workspace = await self.records.of(access.owner) or Workspace(access.owner)
        machine = workspace.machine
        self.machines.backend(machine.backend if machine else self.machines.chosen)  # Or why not.
        if workspace.state == "awake" and machine and machine.network == access.network:
            async with self.machines.connect(machine) as helper:
                if await helper.touch():
                    yield workspace, helper
                    return
        if workspace.state != "waking" and workspace.error and workspace.failed_at >= since:
            message = f"The workspace could not be started. {workspace.error}"
            if machine and workspace.checkpoint:
                message += " `restore` gives its machine up for its checkpoint."
            raise StartFailed(message)
        is_under_way = workspace.state == "waking" and await self.lifecycle.run_of(workspace)
        if not is_under_way:
            with suppress(Conflict):  # Another caller was first.
                await self.lifecycle.hand_over(workspace, state="waking", network=access.network)
        if machine:
            raise NotReady("workspace-reconnect", "Reconnecting to the workspace")
        if workspace.checkpoint:
            raise NotReady("workspace-wake", "Waking the workspace")
        raise NotReady("workspace-provision", "Setting up the workspace")

    @asynccontextmanager
    async def awake(self, access: Access) -> AsyncIterator[tuple[Workspace, Helper]]:
        since = time.time()
        async with AsyncExitStack() as stack:
            while True:
                with suppress(NotReady):
                    reached = await stack.enter_async_context(self.reach(access, since))
                    break
                waited = time.time() - since
                if waited > WAIT_SECONDS:
                    raise Unavailable("The workspace is still starting.", code="workspace_starting")
                await asyncio.sleep(
                    min(max(waited / 10, FASTEST_POLL_SECONDS), SLOWEST_POLL_SECONDS)
                )
            yield reached

    async def existing(self, owner: Owner) -> Workspace:
        if not (workspace := await self.records.of(owner)):
            whose = f" for the user '{owner.user}'" if user_of(owner.user) else ""
            message = f"'{owner.entity}' has no workspace{whose} yet."
            raise NotFound(message, code="workspace_not_found")
        return workspace

    async def checkpoint(self, access: Access) -> Workspace:
        for _ in range(RETIRE_TRIES):
            workspace = await self.existing(access.owner)
            if workspace.state == "asleep":
                return workspace  # Its checkpoint is all that it has.
            with suppress(Overtaken):
                async with self.awake(access) as (workspace, helper):
                    return await self._checkpoints.take(workspace, helper)
        raise Overtaken

    async def restore(self, access: Access) -> Workspace:
        if not (await self.existing(access.owner)).checkpoint:
            raise Conflict("The workspace has no checkpoint yet.", code="no_checkpoint")
        try:
            async with self.awake(access) as (workspace, helper):
                if not workspace.checkpoint:
                    raise Overtaken
                await self._checkpoints.restore(access.owner, workspace.checkpoint, helper)
        except StartFailed:
            workspace = await self.existing(access.owner)
            if not (workspace.machine and workspace.checkpoint):
                raise
            await self._checkpoints.verify(access.owner, workspace.checkpoint)
            await self.lifecycle.hand_over(workspace, state="waking", machine=None)
            async with self.awake(access) as (workspace, _):
                pass
        return workspace

    async def archive(self, workspace: Workspace) -> AsyncGenerator[bytes, None]:
        """Its files as they are now, as a compressed tar. Nothing if it never had any."""
        if workspace.machine and workspace.machine.is_filled:
            async with (
                self.awake(Access(workspace.owner, workspace.network)) as (_, helper),
                helper.fetch("/archive") as (pieces, _),
            ):
                async for piece in pieces:
                    yield piece
        elif workspace.checkpoint:
            async for piece in self._checkpoints.read(workspace.owner, workspace.checkpoint):
                yield piece

    async def replace_machine(self, access: Access) -> None:
        """The files move to a new one, through a checkpoint."""
        async with self.awake(access) as (workspace, helper):
            if not await self.lifecycle.retire(workspace, helper):
                raise Overtaken
        with suppress(NotReady):
            async with self.reach(access, time.time()):
                pass

    async def close(self) -> None:
        await self._checkpoints.close()
        await self.machines.close()

    async def destroy(self, owner: Owner) -> None:
        """The record goes last, so that whatever a crash leaves can be destroyed again."""
        versions = await self.records.empty(owner)
        if not versions:
            return
        workspace, emptied = versions
        await self.lifecycle.end_run(workspace)
        await self._checkpoints.delete(owner, emptied.drafts)
        if workspace.machine:
            with suppress(Unavailable, StartFailed):  # The timer removes orphans.
                await self.machines.remove(workspace.machine.name, workspace.machine.backend)
        with suppress(Stale):  # It has been woken since, as a new workspace.
            await self.records.delete(emptied)
