"""A kind of run that the core has never heard of gets all that a run has."""

import asyncio
import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal

import pytest

from cortex import load_config
from cortex.host.driver import AsyncioDriver
from orchestrators.activities import ACTIVITIES
from orchestrators.workflow import drive_run
from shared.agents.run_kind import AgentKind
from shared.agents.task import AgentTask
from shared.core.errors import Conflict, CortexError
from shared.core.principal import OPERATOR
from shared.llm.conversation import Message, Options, Reply, ToolCall, Usage
from shared.runs.deletion import delete_run
from shared.runs.due import ENDED_FORMAT, ENDED_SHARDS
from shared.runs.entries import (
    Answered,
    Asked,
    BranchEnded,
    BranchOpened,
    Charged,
    CustomResult,
    Ended,
    MessageReceived,
    ModelAnswered,
    Parent,
    StepClaimed,
)
from shared.runs.events import event_view
from shared.runs.family import child_ending, live_parent
from shared.runs.kinds import NextWork, RunKind
from shared.runs.queries import matching_runs
from shared.runs.retention import delete_expired
from shared.runs.runs import Runs
from shared.runs.scheduler import NoScheduler
from shared.runs.step_views import step_views
from shared.runs.steps import Steps
from shared.runs.sweep import sweep
from shared.runs.task import RunTask, Subject
from shared.runs.upgrades import FORMAT
from shared.runs.waiting import completed
from shared.storage.collection import Collection
from shared.storage.due_queue import DueQueue
from shared.storage.log import Log
from shared.storage.sqlite import VERSION_SECONDS
from shared.storage.store import open_store

TASK = AgentTask(entity="clerk", input=[], options=Options())


@dataclass(kw_only=True)
class SquaresTask(RunTask):
    count: int

    def subject(self):
        return Subject(pathway="squares")


@dataclass(kw_only=True)
class Squared(CustomResult):
    value: int
    type: Literal["squared"] = "squared"

    def event(self):
        return {"type": "number.squared", "value": self.value}


@dataclass
class Squares(RunKind):
    runs: Runs
    is_hedged: bool = False

    name = "squares"
    task_type = SquaresTask
    entry_types = (Squared,)

    def view(self, state):
        return {"squared": len(state.results)}

    async def work(self, log, epoch, item):
        if item:
            return await self._square(log, epoch, item["number"])
        numbers = range(log.task_as(SquaresTask).count)
        items = [{"number": n} for n in numbers if str(n) not in log.state.results]
        if not items:
            total = sum(result.value for result in log.state.results.values())
            return await self.runs.end(log, Ended(status="completed", output=str(total)))
        if self.is_hedged:
            return NextWork(hedged=[(item, 0) for item in items], parallel=4)
        return NextWork(items)

    async def _square(self, log, epoch, number):
        async def record(attempt):
            await attempt.record(
                Squared(step=attempt.step, attempt=attempt.number, value=number**2)
            )

        await Steps(self.runs, 30, 0).perform(log, epoch, str(number), record)


@pytest.fixture
async def store(tmp_path):
    store = open_store(load_config({"data_dir": tmp_path}, environ={}))
    yield store
    await store.close()


def runs_on(store, scheduler=None):
    runs = Runs(store, NoScheduler() if scheduler is None else scheduler, None)
    runs.register(AgentKind(driver=None))
    runs.register(Squares(runs))
    return runs


async def started(runs, kind="agent", task=TASK, name=None, **more):
    log = runs.log_for(OPERATOR, name)
    await runs.start(log, kind, OPERATOR, task, **more)
    return log


@pytest.mark.parametrize("is_hedged", [False, True])
async def test_a_new_kind_is_driven_across_epochs_and_read_by_another_instance(store, is_hedged):
    driver = AsyncioDriver(drive_run, lambda name, task: ACTIVITIES[name](services, task))
    services = SimpleNamespace(runs=runs_on(store, driver))
    services.runs.kinds["squares"].is_hedged = is_hedged

    log = await started(services.runs, "squares", SquaresTask(count=20))
    ended = await completed(log)
    await driver.stop()

    other = runs_on(store)
    read = await other.get(OPERATOR, log.ref.id)
    events = [event_view(entry, read) async for page in read.follow() for _, entry in page]
    (view,) = [view async for view in matching_runs(other, OPERATOR, {})]
    squares = sorted(event["value"] for event in events if event["type"] == "number.squared")
    assert (ended.output, read.state.epoch) == ("2470", 2)
    assert squares == [n**2 for n in range(20)]
    assert [event["type"] for event in events].count("step.started") == 20
    assert {(step["kind"], step["outcome"]) for step in await step_views(read)} == {("step", "ok")}
    assert (view["pathway"], view["status"], view["squared"]) == ("squares", "completed", 20)


class PanicException(BaseException):
    """As pyo3 raises."""


@pytest.mark.parametrize("is_in_step", [False, True])
@pytest.mark.parametrize("crash", [KeyError, PanicException, SystemExit, asyncio.CancelledError])
async def test_a_run_that_crashes_fails_with_the_cause(store, crash, is_in_step):
    async def step(attempt):
        raise crash("a secret")

    async def work(log, epoch, item):
        await (Steps(runs, 30, 0).perform(log, epoch, "1", step) if is_in_step else step(None))

    driver = AsyncioDriver(drive_run, lambda name, task: ACTIVITIES[name](services, task))
    services = SimpleNamespace(runs=(runs := runs_on(store, driver)))
    runs.kinds["squares"].work = work

    log = await started(runs, "squares", SquaresTask(count=1))
    state = await log.wait_until(lambda state: False)
    await driver.stop()

    assert state.ended.error.message == f"The run met a fault in Cortex ({crash.__name__})."


async def test_the_sweep_leaves_a_run_that_only_waits_for_its_turn(store):
    scheduler = NoScheduler()
    runs = runs_on(store, scheduler)
    log = await started(runs)

    scheduler.is_queued = lambda epoch: True
    await sweep(runs, lease_seconds=-1)
    assert log.state.epoch == 1

    scheduler.is_queued = lambda epoch: False
    await sweep(runs, lease_seconds=-1)
    assert log.state.epoch == 2


async def test_retention_goes_on_until_only_another_instances_shard_is_left(store, monkeypatch):
    monkeypatch.setattr("shared.runs.retention.BATCH", 8)
    runs = runs_on(store)
    for at in [*range(1, 200), time.time()]:
        await runs.ended.add(runs.log_for(OPERATOR, f"run {at}").ref, at)

    async def left():
        return [n for n in range(ENDED_SHARDS) async for _ in runs.ended.before(time.time(), n)]

    async with runs.ended.lease(3):
        held = (await left()).count(3)
        await delete_expired(runs, retention_days=1)
        assert (await left()).count(3) == held >= len(await left()) - 1
    await delete_expired(runs, retention_days=1)

    assert len(await left()) == 1


async def test_retention_finds_the_marks_that_were_stored_in_eight_shards(store):
    runs = runs_on(store)
    marks = Collection(store.documents, "_system/ended", ENDED_FORMAT, dict)
    logs = [await started(runs, name=f"run {number}") for number in range(12)]
    for log in logs:
        await log.append(Ended(status="completed", at=1))
        mark = {"tenant": log.ref.tenant, "run": log.ref.id, "at": 1}
        await DueQueue(marks, 8).add(f"{log.ref.tenant}/{log.ref.id}", mark, at=1)

    await delete_expired(runs, retention_days=1)

    assert not any([await log.stored.exists() for log in logs])
    assert [entry async for entry in DueQueue(marks, ENDED_SHARDS).entries()] == []


@pytest.fixture
def log_reads(monkeypatch):
    reads, read = [], Log.read

    async def counted(log, *arguments):
        reads.append(log)
        return await read(log, *arguments)

    monkeypatch.setattr(Log, "read", counted)
    return reads


async def test_the_sweep_reads_no_run_that_is_younger_than_a_lease(store, log_reads):
    log = await started(runs_on(store))

    await sweep(runs_on(store), lease_seconds=3600)
    assert log_reads == []

    await sweep(runs_on(store), lease_seconds=3600, restart=True)
    assert (await log.refresh()).epoch == 2


async def test_a_silent_run_on_sqlite_is_read_only_when_another_process_has_written(
    store, tmp_path, log_reads
):
    log = await started(runs_on(store))
    for _ in range(5):
        await log.news(0)
    assert len(log_reads) == 1

    other = open_store(load_config({"data_dir": tmp_path}, environ={}))
    command = runs_on(other)
    await command.cancel(await command.get(OPERATOR, log.ref.id))
    await other.close()
    await asyncio.sleep(2 * VERSION_SECONDS)
    await log.news(0)

    assert log.state.status == "cancelled"


async def test_a_kind_takes_messages_only_if_it_says_so(store):
    runs = runs_on(store)
    agent = await started(runs)
    squares = await started(runs, "squares", SquaresTask(count=1))

    await runs.tell(agent, MessageReceived(text="Hurry"))
    with pytest.raises(Conflict, match="takes messages"):
        await runs.tell(squares, MessageReceived(text="Hurry"))

    assert (agent.state.inbox, squares.state.inbox) == (["Hurry"], [])


async def test_a_run_of_a_kind_that_is_not_registered_is_named_in_the_error(store):
    log = await started(runs_on(store), "squares", SquaresTask(count=1))

    with pytest.raises(CortexError, match="unknown kind 'squares'"):
        await Runs(store, NoScheduler(), None).get(OPERATOR, log.ref.id)


async def test_a_repeat_meets_the_first_run_and_a_different_request_is_refused(store):
    first = await started(runs_on(store), name="an order", fingerprint="a")

    again = await started(runs_on(store), name="an order", fingerprint="a")
    with pytest.raises(Conflict, match="different body"):
        await started(runs_on(store), name="an order", fingerprint="b")

    assert (again.created, again.state.tail) == (first.created, first.state.tail)


async def test_a_child_is_paid_for_by_its_parent_sees_its_branch_end_and_goes_with_it(store):
    runs = runs_on(store)
    parent = await started(runs)
    await parent.append(BranchOpened(task=TASK, branch="side"))
    link = Parent(parent.ref.id, "side/1/0")
    child = await started(runs, "squares", SquaresTask(count=1), parent=link)
    await child.append(Charged(step="0", attempt=1, dollars=0.25))

    assert (await live_parent(runs, child)).branch == "side"
    assert await child_ending(runs, child) is None
    await parent.append(BranchEnded(branch="side", ending=Ended(status="cancelled")))
    assert await live_parent(runs, child) is None
    await child.append(Ended(status="completed"))
    assert (await child_ending(runs, child)).status == "completed"
    assert parent.state.dollars == 0.25

    other = runs_on(store)
    await delete_run(other, other.log(parent.ref))
    assert not await child.stored.exists()


class Stranded(list, NoScheduler):
    """After an upgrade, Durable takes an event for an orchestration whose function is gone."""

    async def start(self, epoch):
        self.append(epoch["number"])

    async def wake(self, epoch):
        return True


async def test_a_run_that_waited_in_an_orchestration_that_is_gone_goes_on(store, monkeypatch):
    starts = Stranded()
    runs = runs_on(store, starts)
    log = await started(runs)
    call = ToolCall("1", "refund", "{}")
    reply = Reply(Message("assistant", [call]), "tool_calls", Usage())
    await log.append(StepClaimed(step="main/1", attempt=1, epoch=1, until=0))
    await log.append(ModelAnswered(step="main/1", attempt=1, model="m", reply=reply))
    await log.append(Asked(id="q", step="main/1/0", kind="approval", call=call))

    async def sweep_after_a_lease():
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 31)
        await sweep(runs, lease_seconds=30)

    await sweep_after_a_lease()
    assert (log.state.status, starts) == ("waiting", [1])
    await runs.tell(log, Answered(id="q", ok=True))
    await sweep_after_a_lease()
    assert starts == [1, 2]


def test_branches_and_seen_messages_keep_their_stored_names():
    kind = AgentKind(driver=None)
    opened = BranchOpened(task=TASK, branch="side", messages_seen=2)

    body = kind.encode(opened)

    assert (body["type"], body["lane"], body["heard"]) == ("lane_opened", "side", 2)
    assert kind.decode(body) == opened


def created_in_format_1(workflow, task):
    caller = {"tenant": "default", "role": "operator", "user": None, "key": None}
    entry = {"type": "created", "workflow": workflow, "caller": caller, "task": task}
    return FORMAT.read({"v": 1, **entry})


def test_an_old_media_job_has_its_parent_and_an_old_voice_call_its_own_kind():
    job = created_in_format_1("media", {"parent": ["run_1", "task-a-1"]})
    call = created_in_format_1("chat", {"chat": None})
    turn = created_in_format_1("chat", {"chat": {"short_term_limit": 20}})

    assert job["parent"] == {"run": "run_1", "step": "task-a-1/job"}
    assert (call["workflow"], turn["workflow"]) == ("voice_call", "chat")
