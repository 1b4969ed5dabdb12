"""How each entry changes a run's state."""

from dataclasses import replace

from shared.llm.conversation import Message, Reply, Usage
from shared.runs.entries import (
    Answered,
    Asked,
    BranchEnded,
    BranchOpened,
    Charged,
    Created,
    Delayed,
    Delta,
    Ended,
    Entry,
    EpochClaimed,
    Heartbeat,
    LeaseRenewed,
    MessageReceived,
    ModelAnswered,
    Noted,
    OfStep,
    Paused,
    Rated,
    Revised,
    StepClaimed,
    StepDeferred,
    StepResult,
    ToolAnswered,
    Warned,
)
from shared.runs.state import BranchState, Claim, RunState, original

BRANCH = "branch"  # What a branch has in place of its run's kind.


def apply_entry(state: RunState, entry: Entry) -> None:
    if isinstance(entry, Charged | Rated):
        _apply_beside_progress(state, entry)
    elif state.ended and isinstance(entry, Noted):
        state.late.append(entry)
        _keep(state, entry)
    else:
        _count_time(state, entry)
        state.tail += 1
        _apply_progress(state, entry)
    branch = state.branch_of(entry)
    if branch:
        apply_entry(branch, entry)


def _count_time(state: RunState, entry: Entry) -> None:
    # Only a worker's own entries count the time before them, so down time never does.
    is_work = isinstance(entry, OfStep) and not isinstance(entry, StepClaimed)
    if is_work and state.status != "waiting":
        state.worked_seconds += max(0, entry.at - state.last_at)
    follows_down_time = isinstance(entry, EpochClaimed) and entry.cause != "history"
    if state.created and not follows_down_time:
        state.spent_seconds = state.spent_by(entry.at)
    if not isinstance(entry, EpochClaimed | Heartbeat | MessageReceived):
        state.is_paused = isinstance(entry, Paused)
    state.last_at = max(state.last_at, entry.at)


def _apply_progress(state: RunState, entry: Entry) -> None:
    match entry:
        case Created():
            state.created = entry
        case EpochClaimed():
            _begin_epoch(state, entry)
        case OfStep():
            _apply_to_step(state, entry)
        case Asked() | Heartbeat() | Answered():
            _apply_to_pending(state, entry)
        case BranchOpened():
            _open_branch(state, entry)
        case BranchEnded():
            _end_branch(state, state.branches[entry.branch], entry.ending)
        case Ended():
            _end(state, entry)
        case _:
            _keep(state, entry)


def _keep(state: RunState, entry: Entry) -> None:
    match entry:
        case MessageReceived():
            state.inbox.append(entry.text)
            if entry.fingerprint:
                state.message_fingerprints.add(entry.fingerprint)
        case Delayed():
            state.delays[entry.step] = entry
        case Revised():
            state.revised = entry
        case Noted():
            state.notes[entry.key] = entry
        case Warned():
            state.warnings.append(entry.message)


def _begin_epoch(state: RunState, entry: EpochClaimed) -> None:
    state.epoch = entry.epoch
    if state.claims and entry.cause in ("restart", "stall"):
        state.fruitless_epochs += 1
    if entry.cause == "restart":
        for claim in state.claims.values():
            claim.until = 0


def _end(state: RunState, entry: Ended) -> None:
    for branch in state.branches.values():
        _end_branch(state, branch, Ended(status="cancelled"))
    state.ended = entry
    state.pending.clear()


def _apply_to_step(state: RunState, entry: OfStep) -> None:
    match entry:
        case StepClaimed():
            earlier = state.claims.get(entry.step) or Claim()
            once = entry.once or earlier.once
            state.claims[entry.step] = Claim(entry.attempt, entry.until, once, earlier.deferrals)
            if not entry.call:
                state.messages_before_call = len(state.inbox)
            if not entry.call and state.is_writing_text:
                state.latest_text = []
        case LeaseRenewed():
            claim = state.claims[entry.step]
            claim.until = entry.until
            claim.is_deferred = False
        case StepDeferred():
            claim = state.claims[entry.step]
            claim.until = entry.until
            claim.is_deferred = True
            claim.deferrals += 1
            state.fruitless_epochs = 0
        case Delta():
            if not state.is_writing_text:
                state.latest_text = []
            state.latest_text.append(entry.text)
            state.is_writing_text = True
        case _ if isinstance(entry, StepResult):
            _apply_result(state, entry)


def _apply_result(state: RunState, entry: StepResult) -> None:
    step = original(entry.step)
    state.claims = {name: c for name, c in state.claims.items() if original(name) != step}
    state.fruitless_epochs = 0
    state.results[step] = entry
    if isinstance(entry, ModelAnswered):
        state.usage += entry.reply.usage
        state.messages_seen = max(state.messages_seen, entry.messages_seen)
        state.open_calls = len(entry.reply.message.tool_calls)
        state.is_writing_text = False
        _add_cost(state, entry.step, entry.attempt, entry.dollars or 0, entry.lacks_price)
    elif isinstance(entry, ToolAnswered):
        state.open_calls -= 1
        state.points += entry.points
        _add_cost(state, entry.step, entry.attempt, entry.dollars, entry.is_unpriced)


def _apply_to_pending(state: RunState, entry: Asked | Heartbeat | Answered) -> None:
    if isinstance(entry, Heartbeat):
        state.heartbeats[entry.id] = entry
    elif isinstance(entry, Answered):
        state.answers[entry.id] = entry
        del state.pending[entry.id]
    else:
        state.asked[entry.id] = entry
        state.pending[entry.id] = entry
        state.asked_in_entry[entry.id] = state.tail
        if not entry.sent:
            state.claims.pop(entry.step, None)  # It may have waited for its tool server first.
        elif not entry.holds_a_call:
            # The server has answered with a question, so the call may be sent again.
            claim = state.claims[entry.step]
            claim.until = 0
            claim.once = False
            claim.is_deferred = True


def _apply_beside_progress(state: RunState, entry: Charged | Rated) -> None:
    if state.ended:
        state.late.append(entry)
    else:
        state.tail += 1
    if isinstance(entry, Rated):
        state.ratings.append(entry)
    elif state.is_news(entry):
        _add_cost(state, entry.step, entry.attempt, entry.dollars, entry.is_unpriced)
        state.usage += entry.usage


def _add_cost(state: RunState, step: str, attempt: int, total: float, is_unpriced: bool) -> None:
    """Each entry gives its attempt's total, so a repeated one adds nothing."""
    added = total - state.costs.get((step, attempt), 0)
    if added > 0:
        state.costs[step, attempt] = total
        state.dollars = round(state.dollars + added, 9)
    if is_unpriced:
        state.unpriced.add((step, attempt))


def _open_branch(state: RunState, opened: BranchOpened) -> None:
    assert state.created
    branch = BranchState(opened=opened, warnings=state.warnings)
    state.branches[opened.branch] = branch
    apply_entry(branch, replace(state.created, at=opened.at, task=opened.task, workflow=BRANCH))
    outer = state.branches.get(opened.branch.rpartition("+")[0])
    if outer:
        outer.inner.append(branch)
    if opened.call:  # As if a model had asked for it.
        reply = Reply(Message("assistant", [opened.call]), "tool_calls", Usage())
        step = f"{opened.branch}/1"
        apply_entry(
            branch, ModelAnswered(at=opened.at, step=step, attempt=1, model="", reply=reply)
        )


def _end_branch(state: RunState, branch: BranchState, ending: Ended) -> None:
    if branch.ended:
        return
    state.pending = {key: a for key, a in state.pending.items() if key not in branch.pending}
    apply_entry(branch, ending)
    branch.run_seconds = state.spent_seconds
    for inner in branch.inner:
        _end_branch(state, inner, Ended(status="cancelled"))
