"""From the tasks' results to the answer: synthesis, scoring and remediation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial

from pydantic import TypeAdapter

from shared.config.llm_access import DEFAULT
from shared.config.models import LOCAL_MODEL
from shared.config.pipeline import Share
from shared.core.text.sections import bullets, joined, section, sections
from shared.features.planning import prompts
from shared.features.planning.plan import Task
from shared.features.planning.session import Session, parsed_output
from shared.llm.conversation import FinishReason, Json, Message, Text, text_message
from shared.runs.entries import BranchOpened, Ended

DIMENSIONS = ("intent_match", "completeness", "coherence")


@dataclass(frozen=True)
class Finding:
    dimension: str = ""
    issue: str = ""
    suggestion: str = ""


@dataclass(frozen=True)
class Scores:
    intent_match: Share
    completeness: Share
    coherence: Share
    findings: list[Finding] = field(default_factory=list)


SCORES = TypeAdapter(Scores)


@dataclass(frozen=True)
class SessionAnswer:
    text: str
    finish: FinishReason | None = "stop"
    report: Json | None = None

    @property
    def score(self) -> float | None:
        return self.report["composite_score"] if self.report else None


async def direct_reply(session: Session) -> SessionAnswer:
    def opening() -> BranchOpened:
        types = bullets(f"{name}: {kind.description}" for name, kind in session.types.items())
        earlier = bullets(session.noted("context")["sessions"])
        system = session.system_prompt(
            prompts.CHAT, types, section("This user's earlier sessions", earlier)
        )
        return session.model_branch(system, session.conversation(), is_answer=True)

    await _cancel_outdated(session)
    ended = await session.branch(f"reply-{len(session.log.state.inbox)}", opening)
    return _answer_in(session, ended)


async def answer(session: Session, tasks: Sequence[Task]) -> SessionAnswer:
    await _cancel_outdated(session)
    config = session.config
    messages_seen = len(session.log.state.inbox)
    kinds = [session.types.get(task.type) for task in tasks]
    is_code = all(kind and kind.handler for kind in kinds)
    if is_code and [*config.served_models] == [LOCAL_MODEL] and not session.task.model:
        # No model was set up, and nodes need none. What nothing depends on is the answer.
        needed = {need for task in tasks for need in task.depends_on}
        last = [task for task in tasks if task.id not in needed]
        return SessionAnswer(joined(*(session.result_of(task.id)["output"] for task in last)))
    # An answer that admits a failure is not scored: no rewriting could mend it.
    is_whole = all(session.status_of(task.id) == "completed" for task in tasks)
    is_scored = config.validation.enabled and is_whole
    if len(tasks) == 1 and not (is_code or session.agent.synthesis_guidance or messages_seen):
        first = SessionAnswer(session.result_of(tasks[0].id)["output"])
    else:
        opening = partial(_synthesis_branch, session, tasks, [], is_final=not is_scored)
        first = _answer_in(session, await session.branch(f"synthesis-{messages_seen}", opening))
    return await _best_answer(session, tasks, first, messages_seen) if is_scored else first


def answer_being_scored(session: Session, tasks: Sequence[Task]) -> SessionAnswer | None:
    branches = session.log.state.branches
    if not any(name.startswith("validation-") for name in branches):
        return None
    for name, branch in reversed(branches.items()):
        if name.startswith(("synthesis-", "remediation-")) and branch.ended and branch.ended.output:
            return _answer_in(session, branch.ended)
    return SessionAnswer(session.result_of(tasks[0].id)["output"])


async def _cancel_outdated(session: Session) -> None:
    """Answers that are being written without the user's latest message."""
    state = session.log.state
    for name, branch in list(state.branches.items()):
        is_outdated = branch.opened.messages_seen < len(state.inbox)
        if is_outdated and not (branch.ended or branch.opened.call):
            await session.end_branch(name, Ended(status="cancelled"))


async def _best_answer(
    session: Session, tasks: Sequence[Task], first: SessionAnswer, messages_seen: int
) -> SessionAnswer:
    """Score it, and have it rewritten for as long as its score is middling."""
    settings = session.config.validation
    tried = [await _scored(session, f"validation-{messages_seen}-0", first)]
    for number in range(1, settings.max_remediation_attempts + 1):
        score = tried[-1].score
        if score is None or not settings.critical_threshold <= score < settings.threshold:
            break
        opening = partial(_synthesis_branch, session, tasks, tried, is_final=False)
        ended = await session.branch(f"remediation-{messages_seen}-{number}", opening)
        if ended.error:
            break
        rewritten = _answer_in(session, ended)
        tried.append(await _scored(session, f"validation-{messages_seen}-{number}", rewritten))
    return max(tried, key=lambda candidate: -1 if candidate.score is None else candidate.score)


def _answer_in(session: Session, ended: Ended) -> SessionAnswer:
    if ended.error:
        raise ended.error.as_error()
    return SessionAnswer(session.scrubbed(ended.output or ""), ended.finish)


def _synthesis_branch(
    session: Session, tasks: Sequence[Task], tried: list[SessionAnswer], is_final: bool
) -> BranchOpened:
    results = {}
    for task in tasks:
        result = session.result_of(task.id)
        text = result["output"] or result["error"] or "It is empty."
        results[f"Task {task.id}: {result['status']}"] = text
    messages = session.conversation(sections(results))
    for earlier in tried:
        assert earlier.report
        findings = (f"{f['issue']} {f['suggestion']}" for f in earlier.report["findings"])
        messages.append(text_message(earlier.text, "assistant"))
        messages.append(text_message(joined(prompts.REMEDY, bullets(findings))))
    system = session.system_prompt(prompts.SYNTHESIS, session.agent.synthesis_guidance.strip())
    return session.model_branch(system, messages, is_answer=is_final)


async def _scored(session: Session, branch: str, candidate: SessionAnswer) -> SessionAnswer:
    settings = session.config.validation

    def opening() -> BranchOpened:
        judged = sections({"Request": session.request, "Answer": candidate.text})
        return session.model_branch(
            prompts.SCORE,
            [Message("user", [Text(judged), *session.documents])],
            settings.model or DEFAULT,
            seconds=settings.timeout_seconds,
            schema=SCORES.json_schema(),
        )

    scores = parsed_output(await session.branch(branch, opening), SCORES)
    if not scores:
        await session.warn("An answer could not be scored.")
        return candidate
    weights = {name: getattr(settings, f"weights_{name}") for name in DIMENSIONS}
    weighted = sum(getattr(scores, name) * weight for name, weight in weights.items())
    composite = round(weighted / sum(weights.values()), 4)
    report = {
        "composite_score": composite,
        "passed": composite >= settings.threshold,
        **{f"{name}_score": getattr(scores, name) for name in DIMENSIONS},
        "findings": [asdict(finding) for finding in scores.findings],
    }
    return replace(candidate, report=report)
