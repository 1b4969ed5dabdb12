"""Deleting a run, or erased words from one."""

import logging
from collections.abc import Callable

from shared.core.errors import Conflict, CortexError, Unavailable
from shared.core.principal import Principal, user_of
from shared.llm.conversation import Json
from shared.runs.entries import ToolAnswered
from shared.runs.family import children_of
from shared.runs.log import RunLog, RunRef
from shared.runs.queries import matching_runs
from shared.runs.runs import Runs
from shared.runs.task import REPLAYS

logger = logging.getLogger("cortex.runs")


async def delete_run(runs: Runs, log: RunLog, even_if_awaited: bool = False) -> None:
    """With its children. One that is at work is cancelled first."""
    state = await log.refresh()
    if state.created:
        if not even_if_awaited:
            await _check_not_awaited(runs, log)
        await runs.cancel(log)
        await runs.announce(log)
        for child in children_of(runs, log):
            await delete_run(runs, child)
        if runs.keeper and not log.created.is_internal:
            await runs.keeper.forget(log.ref)
        await runs.release(log)
        await _delete_masked_values(runs, log)
        await runs.listing.remove(log)
    await log.stored.delete()
    if state.created:
        await runs.listing.remove(log)  # Again: the run's own end may have listed it.
    runs.forget(log.ref)
    if state.ended:
        await runs.ended.remove(log.ref, state.ended.at)


async def delete_with_replays(runs: Runs, log: RunLog) -> None:
    """They hold copies of its words."""
    everyone = Principal(log.ref.tenant, "operator", user_of(log.created.caller.user))
    filters = {"replay_of": log.ref.id}

    async def delete_replays() -> None:
        for view in [view async for view in matching_runs(runs, everyone, filters, REPLAYS)]:
            replay = runs.log(RunRef(log.ref.tenant, view["id"]))
            await delete_run(runs, replay, even_if_awaited=True)

    await delete_replays()  # First, so that a deletion that was cut short can be asked for again.
    await delete_run(runs, log)
    await delete_replays()  # An evaluation may have begun another meanwhile.


async def delete_if_ended_at(runs: Runs, ref: RunRef, ended_at: float) -> None:
    """Only if it is the run that ended then, as an id can be used again."""
    log = runs.log(ref)
    state = await log.refresh()
    if not state.created or (state.ended and state.ended.at == ended_at):
        await delete_run(runs, log)
    await runs.ended.remove(ref, ended_at)


async def delete_settled(runs: Runs, ref: RunRef, ended_at: float) -> None:
    """For a run in the index of ended ones: it has its rows, and its end has been announced."""
    log = runs.log(ref)
    state = await log.refresh()
    is_same_run = state.ended and state.ended.at == ended_at  # An id can be used again.
    if is_same_run and await _is_kept(runs, log):
        await runs.ended.remove(ref, ended_at)  # Its keeper puts that back.
        return
    if is_same_run:
        await _check_not_awaited(runs, log)
        for child in children_of(runs, log):
            await delete_run(runs, child)
        await _delete_masked_values(runs, log)
        await runs.listing.remove(log)
    if is_same_run or not state.created:
        await log.stored.delete()
        runs.forget(ref)
    await runs.ended.remove(ref, ended_at)


async def erase_run(runs: Runs, ref: RunRef) -> None:
    """No listener is told, since each would store the run's words again."""
    log = runs.unshared_log(ref)
    try:
        await log.refresh()
    except Unavailable:
        raise
    except (CortexError, ValueError) as error:
        logger.warning("%s is damaged, and is erased all the same: %s", ref.id, error)
    if log.state.created:
        await runs.listing.remove(log)
    if log.state.ended:
        await runs.ended.remove(ref, log.state.ended.at)
    await runs.credentials.delete(ref)
    await runs.masked_values.delete(ref)
    await runs.due.clear(ref)
    await log.stored.delete()
    runs.forget(ref)


async def rewrite_run(runs: Runs, log: RunLog, change: Callable[[Json], Json]) -> bool:
    """Take erased words out of an ended run. Whether there were any."""
    was_in_blobs = await _rewrite_long_results(log, change)
    if not await log.stored.rewrite_all(change):
        return was_in_blobs
    await log.reload()
    await runs.listing.record(log)
    return True


async def _rewrite_long_results(log: RunLog, change: Callable[[Json], Json]) -> bool:
    """Their entries hold only their starts, so each is changed as if it held the whole."""
    is_changed = False
    for result in [*log.state.results.values()]:
        if not (isinstance(result, ToolAnswered) and result.blob):
            continue
        text = (await log.stored.get_blob(result.blob)).decode()
        entry = {"type": result.type, "step": result.step, "tool": result.tool, "text": text}
        changed = change(entry)["text"]
        if changed != text:
            await log.stored.replace_blob(result.blob, changed.encode())
            is_changed = True
    return is_changed


async def _is_kept(runs: Runs, log: RunLog) -> bool:
    return bool(runs.keeper and not log.created.is_internal and await runs.keeper.keeps(log.ref))


async def _delete_masked_values(runs: Runs, log: RunLog) -> None:
    if log.created.caller.guardrails:  # No other run has any.
        await runs.masked_values.delete(log.ref)


async def _check_not_awaited(runs: Runs, log: RunLog) -> None:
    """A parent that found no child would begin it again."""
    if link := log.created.parent:
        parent = await runs.log(RunRef(log.ref.tenant, link.run)).refresh()
        if link.step in parent.children and not parent.ended:
            message = f"Its parent, {link.run}, waits for it. Cancel it first, or delete that."
            raise Conflict(message, code="run_awaited")
