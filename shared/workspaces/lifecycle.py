"""A workspace from waking to sleep, as one run that does what is due and then rests on a timer.

Each step looks at the record and the machine as they are, so it can follow a crash anywhere.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from shared.config.workspaces import WorkspacesConfig
from shared.core.errors import CortexError, Unavailable
from shared.core.principal import Principal
from shared.runs.entries import Ended
from shared.runs.log import RunLog, RunRef
from shared.runs.runs import Runs
from shared.runs.steps import Attempt, Steps
from shared.workspaces.backends.backend import StartFailed, Vanished
from shared.workspaces.checkpoints import Checkpoints
from shared.workspaces.client import Helper, Restarted, Status, Unreachable
from shared.workspaces.machines import Machines
from shared.workspaces.pool import Pool
from shared.workspaces.records import Overtaken, Owner, Records, Workspace
from shared.workspaces.run_kind import WorkspaceKind, WorkspaceTask

logger = logging.getLogger("cortex.workspaces")
STEP = "tend"  # The name is stored in the logs of runs.
MAX_STARTS = 3
FASTEST_POLL_SECONDS = 0.1
SLOWEST_POLL_SECONDS = 5
RETRY_SECONDS = 300
LONGEST_REST_SECONDS = 86_400
BUSY_INTERVALS = 4  # A workspace that never idles is checkpointed after this many intervals.
RETIRE_TRIES = 3
GRACE_SECONDS = 5


@dataclass(frozen=True)
class Lifecycle:
    settings: WorkspacesConfig
    lease_seconds: float
    records: Records
    machines: Machines
    pool: Pool
    checkpoints: Checkpoints
    runs: Runs
    steps: Steps

    async def hand_over(self, workspace: Workspace, **changes: Any) -> RunLog:
        """To a new run. Raises `Conflict` if the workspace has changed since it was read."""
        log = self.runs.log_for(_caller(workspace.owner), None)
        fresh: dict[str, Any] = {"run": log.ref.id, "woken_at": time.time(), "failed_starts": 0}
        successor = replace(workspace, **fresh | changes)
        await self.records.save(successor)
        await self.run_of(successor)
        if workspace.run:
            await self.end_run(workspace)
        return log

    async def run_of(self, workspace: Workspace) -> RunLog | None:
        """None if it has ended or stalled. Whoever named it may have crashed before making it."""
        log = self.runs.log(RunRef(workspace.owner.tenant, str(workspace.run)))
        task = WorkspaceTask(entity=workspace.owner.entity)
        await self.runs.start(
            log, WorkspaceKind.name, _caller(workspace.owner), task, fingerprint="life"
        )
        leases = [claim.until + GRACE_SECONDS for claim in log.state.claims.values()]
        is_stalled = time.time() > max(leases, default=log.state.last_at + self.lease_seconds)
        return None if log.state.ended or is_stalled else log

    async def is_looked_after(self, workspace: Workspace) -> bool:
        """And often enough: a command with other settings may have set its timer."""
        log = await self.run_of(workspace)
        latest = time.time() + self._interval + GRACE_SECONDS
        return log is not None and (log.state.deferred_until or 0) < latest

    async def end_run(self, workspace: Workspace) -> None:
        log = self.runs.log(RunRef(workspace.owner.tenant, str(workspace.run)))
        if (await log.refresh()).created:
            await self.runs.cancel(log)

    async def advance(self, log: RunLog, epoch: int) -> None:
        await self.steps.perform_when_due(log, epoch, STEP, self._step)

    async def retire(self, workspace: Workspace, helper: Helper, idle_ms: int = 0) -> bool:
        """Checkpoint until the helper agrees that nothing has changed, and stops taking work.

        With no `idle_ms`, its jobs are stopped for that.
        """
        for _ in range(RETIRE_TRIES):
            saved = workspace.checkpoint.version if workspace.checkpoint else ""
            if workspace.owner.is_scratch:
                saved = (await helper.status()).version
            answer = await helper.call("POST", "/retire", {"version": saved, "idleMs": idle_ms})
            if answer["retired"]:
                return True
            status = await helper.status()
            if status.idle_ms < max(idle_ms, 1) or status.version == saved:
                break  # It is in use.
            workspace = await self.checkpoints.take(workspace, helper)
        return False

    async def _step(self, attempt: Attempt) -> None:
        log = attempt.log
        task = log.task_as(WorkspaceTask)
        rest: float | None = None
        owner = Owner(log.ref.tenant, task.entity, log.created.caller.user)
        workspace = await self.records.of(owner)
        if workspace and workspace.run == log.ref.id:
            try:
                if workspace.state == "waking":
                    rest = await self._wake(workspace)
                else:
                    rest = await self._check_idle(workspace)
            except Overtaken:
                rest = FASTEST_POLL_SECONDS
            except CortexError as error:
                rest = await self._after_failure(workspace, error)
        if rest is None:
            await attempt.end_run(Ended(status="completed"))
        else:
            await attempt.defer(rest, "Nothing is due.")

    async def _wake(self, workspace: Workspace) -> float:
        if not workspace.machine:
            await self._assign(workspace)
        assert workspace.machine
        if not (status := await self._bring_up(workspace)):
            waited = time.time() - max(workspace.woken_at, workspace.machine.created_at)
            if waited > self.settings.start_seconds:
                raise StartFailed(
                    f"The container {workspace.machine.name} did not answer in "
                    f"{self.settings.start_seconds:g} s (WORKSPACE_START_SECONDS).",
                    may_pass=True,
                )
            return min(max(waited / 5, FASTEST_POLL_SECONDS), SLOWEST_POLL_SECONDS)
        if not status.retired and workspace.machine.network == workspace.network:
            await self._update(workspace, state="awake", error=None, notice=None)
            await self.pool.fill_gaps()
            return self._interval
        async with self.machines.connect(workspace.machine) as helper:
            if not await self.retire(workspace, helper):
                if time.time() > workspace.woken_at + self.settings.start_seconds:
                    raise StartFailed("Its network has changed, and its old machine is in use.")
                return 1
        moved = "The workspace has moved to a new machine, which stopped its jobs."
        await self._drop_machine(workspace, notice=moved if status.background_jobs else None)
        return 0

    async def _assign(self, workspace: Workspace) -> None:
        tenant = workspace.owner.tenant
        most = self.settings.max_awake
        if sum(mark.tenant == tenant for mark in await self.machines.marks()) >= most:
            raise StartFailed(f"{most} workspaces are awake already (WORKSPACE_MAX_AWAKE).")
        async with self.pool.claim(workspace.network) as claimed:
            machine = claimed or self.machines.new(workspace.network)
            machine.secret = self.machines.new_secret(machine.name)
            await self._update(workspace, machine=machine)
            await self.machines.mark(machine, workspace.owner)

    async def _bring_up(self, workspace: Workspace) -> Status | None:
        """None while it is starting. The secret is changed last, so it proves the rest."""
        assert workspace.machine
        machine = replace(workspace.machine)
        await self.machines.mark(machine, workspace.owner)
        await self.machines.start(machine)
        if machine != workspace.machine:
            await self._update(workspace, machine=machine)
        if not machine.address:
            return None
        with suppress(Unreachable):
            async with self.machines.connect(machine) as helper:
                try:
                    status = await helper.status()
                except Restarted:
                    status = await self._set_up_helper(workspace, helper)
            if not machine.is_filled:
                await self._update(workspace, machine=replace(machine, is_filled=True))
            return status
        return None

    async def _set_up_helper(self, workspace: Workspace, helper: Helper) -> Status:
        machine = workspace.machine
        assert machine
        first = replace(helper, secret=self.machines.opened(machine, machine.first_secret))
        notice = workspace.notice
        is_empty = (await first.status()).empty
        is_wiped = is_empty and not self.machines.backend(machine.backend).keeps_files
        if workspace.checkpoint and (is_wiped or not machine.is_filled):
            await self.checkpoints.restore(workspace.owner, workspace.checkpoint, first)
            as_counted_now = replace(workspace.checkpoint, version=(await first.status()).version)
            await self._update(workspace, checkpoint=as_counted_now)
        if machine.is_filled and is_wiped:
            notice = _loss(workspace, f"The container {machine.name} was restarted.")
        await first.call("POST", "/reconfigure", {"secret": helper.secret, "notice": notice})
        return await helper.status()

    async def _check_idle(self, workspace: Workspace) -> float | None:
        """Checkpoint it and put it to sleep, as far as it has been idle."""
        if not workspace.machine:
            return None
        if not (status := await self._bring_up(workspace)):
            raise Unreachable(f"The container {workspace.machine.name} does not answer.")
        now = time.time()
        timeout_ms = self.settings.idle_timeout_ms
        used_at = now - status.idle_ms / 1000
        saved = workspace.checkpoint
        saved_at = saved.at if saved else 0
        interval = self.settings.idle_checkpoint_ms / 1000 or inf
        save_at = min(
            max(used_at, saved_at) + interval,
            max(workspace.woken_at, saved_at) + interval * BUSY_INTERVALS,
        )
        sleep_at = used_at + (timeout_ms / 1000 or inf)
        async with self.machines.connect(workspace.machine) as helper:
            if status.retired or (now >= sleep_at and not status.background_jobs):
                if await self.retire(workspace, helper, timeout_ms):
                    await self._drop_machine(workspace, state="asleep")
                    return None
            elif now >= save_at and not (saved and saved.version == status.version):
                await self.checkpoints.take(workspace, helper)
        coming = [moment for moment in (save_at, sleep_at) if moment > now]
        return max(min([now + self._interval, *coming]) - time.time(), 0)

    async def _after_failure(self, workspace: Workspace, error: CortexError) -> float | None:
        """A machine is given up only if it has vanished, or holds nothing of its own."""
        logger.warning("Workspace %s: %s", workspace.owner.id, error)
        machine = workspace.machine
        starts = workspace.failed_starts + 1
        is_vanished = isinstance(error, Vanished)
        is_filled = bool(machine and machine.is_filled)
        lost = {"notice": _loss(workspace, error.message)} if is_vanished and is_filled else {}
        may_pass = isinstance(error, Unavailable) or getattr(error, "may_pass", False)
        is_dead = is_vanished or (isinstance(error, StartFailed) and not is_filled)
        with suppress(Overtaken):
            if workspace.state == "waking" and may_pass and starts < MAX_STARTS:
                if is_dead:
                    await self._drop_machine(workspace, failed_starts=starts, **lost)
                else:
                    await self._update(workspace, failed_starts=starts, **lost)
                return 0 if is_vanished else float(starts)
            failure = {"error": error.message, "failed_at": time.time(), **lost}
            if is_vanished or not is_filled:
                await self._drop_machine(workspace, state="asleep", **failure)
                return None
            await self._update(workspace, state="awake", **failure)
        return min(self._interval, RETRY_SECONDS)

    @property
    def _interval(self) -> float:
        times = (self.settings.idle_checkpoint_ms, self.settings.idle_timeout_ms)
        return min([LONGEST_REST_SECONDS, *(ms / 1000 for ms in times if ms)])

    async def _drop_machine(self, workspace: Workspace, **changes: Any) -> None:
        machine = workspace.machine
        await self._update(workspace, machine=None, **changes)
        if machine:
            with suppress(CortexError):  # It is an orphan now, and the timer removes those.
                await self.machines.remove(machine.name, machine.backend)

    async def _update(self, workspace: Workspace, **changes: Any) -> None:
        def edit(stored: Workspace) -> None:
            if stored.run != workspace.run:
                raise Overtaken
            vars(stored).update(changes)

        vars(workspace).update(vars(await self.records.change(workspace.owner, edit)))


def _caller(owner: Owner) -> Principal:
    return Principal(owner.tenant, "service", owner.user)


def _loss(workspace: Workspace, cause: str) -> str:
    if not workspace.checkpoint:
        return f"{cause} There was no checkpoint, so its files are lost."
    moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(workspace.checkpoint.at))
    return f"{cause} The files are those of the checkpoint of {moment}; later changes are lost."
