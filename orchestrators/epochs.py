"""What every workflow shares: activities' verdicts, waiting, and handing over to a new epoch."""

import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from itertools import islice
from typing import Any

from durabletask.task import CancellableTask, OrchestrationContext, Task, when_any

from shared.errors import CortexError, Unavailable
from shared.llm.routing.attempts import MAX_COPIES
from shared.runs.log import RunLog
from shared.runs.scheduler import Epoch
from shared.runs.state import Busy, Resting, Superseded
from shared.services import Services

logger = logging.getLogger("cortex.runs")

Payload = dict[str, Any]
Orchestration = Generator[Task[Any], Any, Any]
Orchestrator = Callable[[OrchestrationContext, Any], Orchestration]
Activity = Callable[[Services, Payload], Coroutine[Any, Any, Payload]]

WAKE = "wake"
# An activity's verdict.
DONE, BUSY, OVER = "done", "busy", "over"
# The whole history is replayed at each step, so it is kept short.
TASKS_PER_EPOCH = 16
MAX_TASKS = 256  # While some are still at work.
LONGEST_REST_SECONDS = 86_400
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.1, 5.0


def activity(work: Callable[[Services, RunLog, Payload], Awaitable[Payload | None]]) -> Activity:
    """Give `work` its run's log, and turn whatever happens into a verdict."""

    async def attempt(services: Services, task: Payload) -> Payload:
        log = await services.runs.for_work(task["epoch"])
        epoch = task["epoch"]["number"]
        try:
            result = await work(services, log, task) or {}
        except (Busy, Superseded, Unavailable):
            raise
        except CortexError as error:
            await services.runs.fail(log, error, epoch)
        except Exception:
            logger.exception("%s met a fault in Cortex.", log.ref.id)
            await services.runs.fail(log, CortexError("The run met a fault in Cortex."), epoch)
        else:
            return result | {"verdict": OVER if log.state.ended else DONE}
        return {"verdict": OVER}

    @wraps(work)
    async def run(services: Services, task: Payload) -> Payload:
        try:
            return await attempt(services, task)
        except Unavailable as error:
            logger.warning("%s is waiting: %s", task["epoch"]["run"], error)
        except Superseded:
            # Losing a step to a duplicate of this activity does not end the epoch.
            try:
                with suppress(Unavailable):
                    await services.runs.for_work(task["epoch"])
            except Superseded:
                return {"verdict": OVER}
        except Resting as resting:
            seconds = max(resting.until - time.time(), FIRST_WAIT_SECONDS)
            return {"verdict": BUSY, "wait": min(seconds, LONGEST_REST_SECONDS)}
        except Busy:
            pass
        return {"verdict": BUSY}

    return run


@activity
async def next_epoch(services: Services, log: RunLog, task: Payload) -> None:
    await services.runs.begin_epoch(log, task["epoch"]["number"] + 1, "history")


class EpochOver(Exception):
    """The orchestration has nothing more to do."""


class Tasks:
    """An orchestration's way to have work done. Each method is used with `yield from`."""

    def __init__(self, context: OrchestrationContext, epoch: Epoch) -> None:
        self._context = context
        self._epoch = epoch
        self._count = 0

    def finish(
        self, work: Activity, inputs: list[Payload]
    ) -> Generator[Task[Any], Any, list[Payload]]:
        """Run `work` on all inputs at once. One that is busy, or waits for a person, is asked
        again when the run is woken or a timer fires, whether or not the others have finished.
        """
        results: dict[int, Payload] = {}
        running: dict[Task[Any], int] = {}
        parked: dict[int, float] = dict.fromkeys(range(len(inputs)), 0)  # For how many seconds.
        overtaken: set[Task[Any]] = set()  # These may have read the log before the news.
        backoff, woken = FIRST_WAIT_SECONDS, None
        while len(results) < len(inputs):
            if 0 in parked.values():
                if self._count >= (MAX_TASKS if running else TASKS_PER_EPOCH):
                    yield self._call(next_epoch, {})
                    raise EpochOver
                running |= {self._call(work, inputs[index]): index for index in parked}
                parked = {}
            timer = self._timer(min(parked.values())) if parked else None
            woken = woken or (timer and self._context.wait_for_external_event(WAKE))
            winner = yield when_any([*running, *filter(None, (timer, woken))])
            if timer:
                timer.cancel()
            if winner not in running:
                if winner is woken:
                    woken, overtaken = None, set(running)
                parked, backoff = dict.fromkeys(parked, 0), min(backoff * 2, LONGEST_WAIT_SECONDS)
            elif (result := winner.get_result())["verdict"] == OVER:
                raise EpochOver
            elif result["verdict"] == DONE:
                results[running.pop(winner)] = result
            else:
                parked[running.pop(winner)] = (
                    0 if winner in overtaken else result.get("wait", backoff)
                )
        if woken:
            woken.cancel()  # Or it would swallow the next event.
        return [results[index] for index in range(len(inputs))]

    def hedged_call(self, work: Activity, payload: Payload, after: float) -> Orchestration:
        """Race copies of `work`, one more each time a wait that starts at `after` runs out.

        Each copy claims a step of its own. The first result recorded ends the others' claims.
        """
        first = self._call(work, payload | {"copy": 0})
        hedge = self._timer(after) if after else None
        racing, copies, wait = [first, hedge] if hedge else [first], 1, FIRST_WAIT_SECONDS
        while True:
            racing.remove(winner := (yield when_any(racing)))
            if winner is hedge:
                racing.append(self._call(work, payload | {"copy": copies}))
                if (copies := copies + 1) < MAX_COPIES:
                    racing.append(hedge := self._timer(after * 2 ** (copies - 1)))
            elif not (result := winner.get_result()):  # The first copy's pause is over.
                racing.append(first := self._call(work, payload | {"copy": 0}))
            elif result["verdict"] == OVER:
                raise EpochOver
            elif result["verdict"] == DONE or self._count > MAX_TASKS:
                if hedge:
                    hedge.cancel()
                return result
            elif winner is first:
                racing.append(self._timer(wait))
                wait = min(wait * 2, LONGEST_WAIT_SECONDS)

    def fan_out(self, jobs: Iterable[Orchestration], limit: int) -> Orchestration:
        """Keep `limit` jobs going. After one that returns `stop`, no more are started."""
        queue = iter(jobs)
        waiting: dict[Task[Any], Orchestration] = {}
        while True:
            waiting |= {next(job): job for job in islice(queue, limit - len(waiting))}
            if not waiting:
                return
            job = waiting.pop(finished := (yield when_any(list(waiting))))
            try:
                waiting[job.send(finished.get_result())] = job
            except StopIteration as ended:
                if ended.value.get("stop"):
                    return

    def _timer(self, seconds: float) -> CancellableTask[None]:
        return self._context.create_timer(timedelta(seconds=seconds))

    def _call(self, work: Activity, payload: Payload) -> Task[Any]:
        self._count += 1
        return self._context.call_activity(work.__name__, input={"epoch": self._epoch, **payload})
