"""What may be appended to a run's log next."""

from shared.runs.entries import (
    Answered,
    Asked,
    BranchEnded,
    BranchOpened,
    Charged,
    Created,
    Delayed,
    Ended,
    Entry,
    EpochClaimed,
    Heartbeat,
    MessageReceived,
    Noted,
    OfStep,
    Paused,
    Rated,
    StepClaimed,
)
from shared.runs.errors import Busy, Refused, Superseded
from shared.runs.state import Claim, RunState, original

AFTERWARDS = "afterwards: "  # Begins the key of a note that may follow the run's end.


def check_entry(state: RunState, entry: Entry) -> None:
    """Raises `Refused` if the entry does not follow from those that `state` was made of."""
    if isinstance(entry, Created) != (state.tail == 0):
        raise Refused("A run is created once, by its first entry.")
    is_late_note = isinstance(entry, Noted) and entry.key.startswith(AFTERWARDS)
    if state.ended and not (is_late_note or isinstance(entry, Charged | Rated)):
        raise Superseded(f"The run has already ended: it is {state.ended.status}.")
    _check_branches(state, entry)
    match entry:
        case EpochClaimed() if entry.epoch != state.epoch + 1:
            raise Superseded("Another epoch was claimed first.")
        case StepClaimed():
            _check_claim(state, entry)
        case OfStep() if not state.holds(entry.step, entry.attempt):
            raise Superseded("Another attempt has taken the step.")
        case Asked():
            _check_question(state, entry)
        case Delayed() if entry.step in state.delays or entry.step in state.results:
            raise Busy("That delay has been recorded already.")
        case Answered() | Heartbeat() if entry.id not in state.pending:
            raise Refused("That has been answered already.", code="already_answered")
        case MessageReceived() if entry.fingerprint in state.message_fingerprints:
            raise Refused("That message has been received already.")
        case Noted() if entry.key in state.notes:
            raise Busy("That has been noted already.")
        case Ended():
            _check_end(state, entry)


def _check_branches(state: RunState, entry: Entry) -> None:
    match entry:
        case BranchOpened() if entry.branch in state.branches:
            raise Busy("That branch is open already.")
        case Paused() if entry.after != state.tail:
            raise Busy("There is news.")
        case BranchEnded():
            check_entry(state.branches[entry.branch], entry.ending)
        case OfStep() | Asked() | Delayed():
            branch = state.branch_of(entry)
            if branch and branch.ended:
                raise Superseded("Its branch has ended.")


def _check_claim(state: RunState, entry: StepClaimed) -> None:
    if entry.epoch != state.epoch:
        raise Superseded("A later epoch is running.")
    earlier = state.claims.get(entry.step) or Claim()
    is_free = entry.attempt == earlier.attempt + 1 and earlier.until <= entry.at
    if original(entry.step) in state.results or not is_free:
        raise Busy("Another attempt has the step.")


def _check_question(state: RunState, entry: Asked) -> None:
    claim = state.claims.get(entry.step)
    if entry.sent:
        if entry.id in state.asked or not state.holds(entry.step, entry.sent.attempt):
            raise Superseded("Another attempt has taken the step.")
    elif entry.id in state.asked or entry.step in state.results or (claim and claim.once):
        raise Busy("That has been asked already, or needs no asking.")


def _check_end(state: RunState, entry: Ended) -> None:
    if entry.epoch not in (None, state.epoch):
        raise Superseded("A later epoch is running.")
    if entry.attempt and not state.holds(*entry.attempt):
        raise Superseded("Another attempt has taken the step.")
    seen = max(state.messages_seen, entry.messages_seen)
    if entry.status == "completed" and seen < len(state.inbox):
        raise Busy("A message has arrived that the model has not seen.")
