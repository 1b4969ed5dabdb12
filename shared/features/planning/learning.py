"""What a session that went well leaves behind."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from shared.config.pipeline import TaskType
from shared.features.planning.attempts import attempts_at
from shared.features.planning.blueprints import (
    HINTS,
    LESSONS,
    TOPOLOGY,
    Blueprint,
    Blueprints,
    is_kept,
)
from shared.features.planning.learned_types import (
    BlueprintSection,
    Learned,
    LearnedTaskType,
    LearnedTaskTypes,
)
from shared.features.planning.plan import Task
from shared.features.planning.session import ASK_USER, Session
from shared.llm.conversation import Json
from shared.runs.entries import ToolAnswered


def complexity(session: Session, tasks: Sequence[Task]) -> float:
    state, tools = session.log.state, _tools_used(session, tasks)
    signals = (  # Each with its weight, and where it is full.
        (tools.count("code_exec"), 0.35, 1),
        (len(tools), 0.2, 8),
        (len(tasks), 0.15, 5),
        (sum(len(task.depends_on) for task in tasks), 0.15, 1),
        (state.usage.input_tokens + state.usage.output_tokens, 0.1, 10_000),
        (state.spent_seconds, 0.05, 60),
    )
    return round(sum(weight * min(1, amount / full) for amount, weight, full in signals), 4)


@dataclass(frozen=True)
class Learning:
    deltas: LearnedTaskTypes
    blueprints: Blueprints

    async def learn(self, session: Session, tasks: Sequence[Task], score: float | None) -> Json:
        settings, caller = session.config.learning, session.log.created.caller
        weight = complexity(session, tasks)
        outcome: Json = {"staged_tasks": [], "applied_tasks": [], "complexity": weight}
        if reason := _reason_to_skip(session, score):
            return outcome | {"action": f"skipped_{reason}"}
        done = [task for task in tasks if session.status_of(task.id) == "completed"]
        is_complex = weight >= settings.complexity_threshold
        proposed = {
            task.type: LearnedTaskType((task.purpose or task.type)[: settings.max_lesson_chars])
            for task in done
            if task.type not in session.types and is_complex
        }
        for kind in [*session.types.values(), *(TaskType(name=name) for name in proposed)]:
            own = [task for task in done if task.type == kind.name]
            is_updated = is_kept(session.config, kind) and session.config.blueprint.auto_update
            # A topology is proposed by the first run that succeeds, however simple.
            if own and is_updated and (is_complex or kind.complexity == "pinned"):
                await self.blueprints.note_success(caller.tenant, kind)
                proposed |= _additions(kind.name, _new_entries(session, kind, own))
        proposed = {name: replace(d, run=session.log.ref.id) for name, d in proposed.items()}
        staged = await self.deltas.stage(caller.tenant, proposed, caller) if proposed else []
        if not staged:
            return outcome | {"action": "no_change" if is_complex else "skipped_complexity"}
        types = [name for name in staged if not proposed[name].blueprint]
        return outcome | {"action": "staged", "staged_tasks": types}

    async def review(self, tenant: str) -> Learned:
        """All that waits for an operator, and the task types that one has approved."""
        for task, sections in (await self.blueprints.held(tenant)).items():
            await self.deltas.stage(tenant, _additions(task, sections), None)
            await self.blueprints.clear_held(tenant, task)
        return await self.deltas.of(tenant)

    async def approve(self, tenant: str, names: Sequence[str]) -> list[str]:
        """From now on, every user's sessions read these. Return those that there was room for."""
        learned = await self.deltas.of(tenant)
        learned.check_staged(names)
        kinds = {kind.name: kind for kind in self.deltas.config.task_types}
        for delta in (learned.staged[name] for name in names):
            if place := delta.blueprint:
                kind = kinds.get(place.task) or TaskType(name=place.task)
                entries = delta.description.splitlines()
                await self.blueprints.add(tenant, kind, place.section, entries)
        return await self.deltas.apply(tenant, names)


def _reason_to_skip(session: Session, score: float | None) -> str | None:
    settings = session.config.learning
    if not settings.enabled or session.task.is_private or not session.task.may_remember:
        return "disabled"
    has_identity = session.is_interactive or session.log.created.caller.user
    if settings.require_user_identity and not has_identity:
        return "no_identity"
    is_poor = score is None or score < settings.validation_threshold
    return "validation" if session.config.validation.enabled and is_poor else None


def _new_entries(session: Session, kind: TaskType, own: Sequence[Task]) -> dict[str, list[str]]:
    """The entries that the type's blueprint lacks, by section."""
    ids, most = [task.id for task in own], session.config.learning.max_lesson_chars
    lessons = (lesson for name in ids for lesson in session.result_of(name)["lessons"])
    found = {LESSONS: [" ".join(lesson.split())[:most] for lesson in lessons]}
    blueprint = Blueprint.read(session.noted("context")["blueprints"].get(kind.name, ""))
    if kind.complexity != "pinned":
        if tools := sorted(set(_tools_used(session, own)) - {ASK_USER}):
            found[HINTS] = [f"These tools have worked: {', '.join(tools)}."[:most]]
    elif not blueprint.lines(TOPOLOGY):
        chains = ((", ".join(n for n in task.depends_on if n in ids), task.id) for task in own)
        found[TOPOLOGY] = [" -> ".join(filter(None, chain)) for chain in chains]
    return {
        title: [entry for entry in entries if entry and f"- {entry}" not in blueprint.lines(title)]
        for title, entries in found.items()
    }


def _additions(task: str, sections: Mapping[str, list[str]]) -> dict[str, LearnedTaskType]:
    """Each entry is reviewed by itself, but a topology as a whole."""
    found = {}
    for title, entries in sections.items():
        place = BlueprintSection(task, title)
        for text in ["\n".join(entries)] if title == TOPOLOGY else entries:
            found[place.name_for(text)] = LearnedTaskType(text, blueprint=place)
    return found


def _tools_used(session: Session, tasks: Iterable[Task]) -> list[str]:
    own = (branch for task in tasks for branch in attempts_at(session, task))
    results = (r for branch in own if not branch.opened.handler for r in branch.results.values())
    return [r.tool for r in results if isinstance(r, ToolAnswered) and r.outcome == "ok"]
