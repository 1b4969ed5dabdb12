"""A plan: the tasks of one session, from the config or from a model, checked before any runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from shared.config.pipeline import TASK_NAME, TaskType
from shared.config.task_graph import cycles, waves
from shared.core.errors import ConfigError
from shared.features.planning.planner import MAX_PROBLEMS, InvalidPlan, object_schema
from shared.llm.conversation import Json

Topology = Mapping[str, Sequence[str]]  # Steps, each with those that it follows.
MAX_PLANS = 5
"""Limit: Plans in one run of a planned agent. It then answers from the results that it has."""
SMALL_PLAN_TASKS = 3
SMALL_PLAN_CHARACTERS = 120
TEXT: Json = {"type": "string"}


@dataclass(frozen=True)
class Task:
    id: str
    type: str
    instruction: str
    depends_on: list[str] = field(default_factory=list)
    purpose: str = ""  # Of a type that the planner made up: what any task of it does.
    model_tier: str | None = None


@dataclass(frozen=True)
class Proposal:
    tasks: list[Task]
    question: str | None = None


def _as_proposal(written: Any) -> Any:
    return {"tasks": written} if isinstance(written, list) else written


PROPOSAL: TypeAdapter[Proposal] = TypeAdapter(Annotated[Proposal, BeforeValidator(_as_proposal)])
TASKS = TypeAdapter(list[Task])


def static_plan(types: Sequence[TaskType], topologies: Mapping[str, Topology]) -> list[Task]:
    tasks = [Task(t.name, t.name, t.description or t.name, t.depends_on) for t in types]
    tasks = _with_pinned_steps(tasks, topologies)
    try:
        _check_graph(tasks, [])
    except InvalidPlan as invalid:
        raise ConfigError(f"task_types: with the steps of pinned types: {invalid}") from None
    return tasks


def completed(
    proposed: Sequence[Task],
    types: Mapping[str, TaskType],
    earlier: Sequence[Task],
    topologies: Mapping[str, Topology],
    most: int,
) -> list[Task]:
    """With the tasks and dependencies that the types demand. Raises `InvalidPlan`."""
    for task in proposed:
        for name in (task.id, task.type):
            if not TASK_NAME.fullmatch(name):
                raise InvalidPlan(
                    f"Ids and types are short names of letters, digits and _, not {name[:70]!r}."
                )
    _check_graph(proposed, earlier)
    tasks = _with_required_types(proposed, types, earlier)
    tasks = [_with_required_dependencies(task, types, tasks, earlier) for task in tasks]
    tasks = _with_pinned_steps(tasks, topologies)
    _check_graph(tasks, earlier)
    room = most - len(earlier)
    if len(tasks) > room:
        raise InvalidPlan(f"It has {len(tasks)} tasks, and there is room for {room}.")
    return tasks


def outline(tasks: Sequence[Task]) -> Json:
    """A wave says how deep a task lies. Nothing waits for one."""
    depth = waves({task.id: task.depends_on for task in tasks})
    listed = [
        {
            "id": task.id,
            "name": task.type,
            "description": task.instruction,
            "depends_on": task.depends_on,
            "wave": depth[task.id],
        }
        for task in tasks
    ]
    return {"tasks": listed, "waves": max(depth.values(), default=0)}


def plan_schema(types: Collection[str], most: int, taken: Collection[str], is_small: bool) -> Json:
    """For constrained decoding. A very small model is held to plans that cannot be invalid."""
    if not is_small:
        texts = dict.fromkeys(("id", "type", "instruction", "purpose", "model_tier"), TEXT)
        task = object_schema(**texts, depends_on={"type": "array", "items": TEXT})
        return object_schema(tasks={"type": "array", "items": task}, question=TEXT)
    ids: list[str] = []
    items = []
    for _ in range(max(1, min(SMALL_PLAN_TASKS, most - len(types)))):
        name = _unused("t", [*taken, *ids, "t"])
        task = object_schema(
            id={"const": name},
            type={"enum": [*types] or ["answer"]},
            instruction=TEXT | {"minLength": 1, "maxLength": SMALL_PLAN_CHARACTERS},
            # By the types' own dependencies, which these could contradict, if there are types.
            depends_on={"const": [] if types else ids[-1:]},
        )
        ids.append(name)
        items.append(task)
    tasks = {"type": "array", "prefixItems": items, "items": False, "minItems": 1}
    return object_schema(tasks=tasks)


def _needed_types(task: Task, types: Mapping[str, TaskType]) -> list[str]:
    return types[task.type].depends_on if task.type in types else []


def _with_required_types(
    proposed: Sequence[Task], types: Mapping[str, TaskType], earlier: Sequence[Task]
) -> list[Task]:
    tasks = list(proposed)
    required = [] if earlier else [name for name, kind in types.items() if kind.mandatory]
    required += [name for task in tasks for name in _needed_types(task, types)]
    while required:
        name = required.pop(0)
        planned = [*earlier, *tasks]
        if all(task.type != name for task in planned):
            task_id = _unused(name, [task.id for task in planned])
            tasks.append(Task(task_id, name, types[name].description or name))
            required += types[name].depends_on
    return tasks


def _with_required_dependencies(
    task: Task, types: Mapping[str, TaskType], tasks: Sequence[Task], earlier: Sequence[Task]
) -> Task:
    """It follows this plan's tasks of each type that it needs, or else the last earlier one."""
    for name in _needed_types(task, types):
        new = [other.id for other in tasks if other.type == name]
        old = [other.id for other in earlier if other.type == name]
        needs = dict.fromkeys([*task.depends_on, *(new or old[-1:])])
        task = replace(task, depends_on=list(needs))
    return task


def _with_pinned_steps(tasks: Sequence[Task], topologies: Mapping[str, Topology]) -> list[Task]:
    """A task whose type has a topology becomes its steps."""
    step_ids = {
        task.id: [f"{task.id}-{step}" for step in topologies[task.type]]
        for task in tasks
        if task.type in topologies
    }
    found = []
    for task in tasks:
        needs = [step for need in task.depends_on for step in step_ids.get(need, [need])]
        if task.id not in step_ids:
            found.append(replace(task, depends_on=needs))
            continue
        for step, after in topologies[task.type].items():
            step_task = replace(
                task,
                id=f"{task.id}-{step}",
                instruction=f"{task.instruction}\n\nDo only this step of it: {step}.",
                depends_on=needs + [f"{task.id}-{name}" for name in after],
            )
            found.append(step_task)
    return found


def _check_graph(tasks: Sequence[Task], earlier: Sequence[Task]) -> None:
    ids = [task.id for task in (*earlier, *tasks)]
    problems = []
    for task in tasks:
        if ids.count(task.id) > 1:
            problems.append(f"The id '{task.id[:70]}' is used twice.")
        problems += [
            f"'{task.id[:70]}' depends on '{need[:70]}', which is no task's id."
            for need in task.depends_on
            if need not in ids
        ]
    graph = {task.id: task.depends_on for task in tasks}
    problems += [f"There is a cycle: {' -> '.join(cycle)}." for cycle in cycles(graph)]
    if problems:
        raise InvalidPlan(" ".join(list(dict.fromkeys(problems))[:MAX_PROBLEMS]))


def _unused(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name[:60]}{number or ''}" for number in range(len(taken) + 1))
    return next(candidate for candidate in numbered if candidate not in taken)
