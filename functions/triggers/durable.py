"""The workflow and its activities, as Durable Functions.

Payloads hold only ids. The host gives activities no time limit, but Azure can still end one: it
waits 60 minutes when it removes an instance, and 10 when it updates the platform.
"""

from collections.abc import Generator
from contextlib import suppress
from datetime import datetime
from typing import Any, cast

from azure.durable_functions import Blueprint
from durabletask.task import OrchestrationContext, Task, when_any

from functions.triggers.instance import instance
from functions.triggers.scheduler import WAKE
from orchestrators import workflow
from orchestrators.activities import ACTIVITIES, BUSY, Activity
from orchestrators.context import CancellableTask, Payload
from shared.runs.scheduler import Epoch

blueprint = Blueprint()


class DurableContext:
    """What an orchestration may ask of its host, in Durable's terms."""

    def __init__(self, durable: OrchestrationContext) -> None:
        self._durable = durable

    def now(self) -> datetime:
        return self._durable.current_utc_datetime

    def call_activity(self, name: str, payload: Payload) -> Task[Any]:
        return self._durable.call_activity(name, input=payload)

    def timer(self, at: datetime) -> CancellableTask:
        return self._durable.create_timer(at)

    def wait_for_wake(self) -> CancellableTask:
        return self._durable.wait_for_external_event(WAKE)


@blueprint.orchestration_trigger(context_name="context")
def drive_run(context: OrchestrationContext, epoch: Epoch) -> Generator[Task[Any], Any, None]:
    orchestration = workflow.drive_run(DurableContext(context), epoch)
    with suppress(StopIteration):
        awaited = next(orchestration)
        while True:
            winner = yield when_any(cast(list[Task[Any]], awaited))
            awaited = orchestration.send((winner, winner.get_result()))


def _register_activity(name: str, activity: Activity) -> None:
    # The worker's indexer rejects parameterised annotations.
    @blueprint.function_name(name)
    @blueprint.activity_trigger(input_name="task", activity=name)
    @blueprint.generic_input_binding(arg_name="client", type="durableClient")
    async def run(task: dict, client: str) -> dict:  # type: ignore[type-arg]
        async with instance.invocation(client):
            services = instance.services_if_sound()
            return await activity(services, task) if services else {"verdict": BUSY}


for _name, _activity in ACTIVITIES.items():
    _register_activity(_name, _activity)
