"""Runs that do the work of other runs' calls. `Runs.start` makes one, when given a `parent`."""

from hashlib import sha256

from shared.core.errors import NotFound
from shared.runs.branch import BranchLog
from shared.runs.entries import Asked, Ended
from shared.runs.log import MAIN, RunLog, RunRef
from shared.runs.runs import Runs


async def family_of(runs: Runs, log: RunLog) -> list[RunLog]:
    """The run, and after it those that did the work of its calls. Empty if it is gone."""
    if not (await log.refresh()).created:
        return []
    family = [log]
    for child in children_of(runs, log):
        family += await family_of(runs, child)
    return family


async def ancestors_of(runs: Runs, log: RunLog) -> list[RunLog]:
    """Its parent comes first. Raises if one of them is gone."""
    if not (link := log.created.parent):
        return []
    parent = runs.log(RunRef(log.ref.tenant, link.run))
    if not (await parent.refresh()).created:
        raise NotFound(f"There is no run '{link.run}'.", code="run_not_found")
    return [parent, *await ancestors_of(runs, parent)]


async def live_parent(runs: Runs, log: RunLog) -> RunLog | None:
    """The run, or its branch, whose call a child answers. None if that is over."""
    link = log.created.parent
    assert link
    run = runs.log(RunRef(log.ref.tenant, link.run))
    if not (await run.refresh()).created:
        return None
    branch = link.step.partition("/")[0]
    parent = run if branch == MAIN else BranchLog(run, branch)
    return None if parent.state.ended else parent


async def child_ending(runs: Runs, child: RunLog) -> Ended | None:
    """How it ended, if it has. Its cost is then in its parent's log."""
    state = await child.refresh()
    if state.ended:
        await runs.charge_parent(child)
    return state.ended


def name_in_parent(asked: Asked) -> str:
    """The id under which a child's parent asks it again."""
    return f"via_{sha256(asked.id.encode()).hexdigest()[:24]}"


def children_of(runs: Runs, log: RunLog) -> list[RunLog]:
    """Some may never have been started."""
    refs = [RunRef(log.ref.tenant, child) for child in log.state.child_ids]
    for kind in runs.kinds.values():
        refs += kind.unnoted_children(log)
    return [runs.log(ref) for ref in dict.fromkeys(refs)]
