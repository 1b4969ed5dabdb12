"""What the code that is running is for: a request, or a run that a request began."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Work:
    request_id: str | None = None
    tenant: str | None = None
    run_id: str | None = None
    deadline: float | None = None  # On the event loop's clock: when the answer must have begun.
    users: set[str] = field(default_factory=set)  # Whose data it stores.
    began_at: float = field(default_factory=time.time)
    is_background: bool = False  # Nobody waits for it, so it comes last at every queue.
    thread: str | None = None
    entity: str | None = None  # Of the run, whose usage is counted under it.
    # For the request log. The ledger adds each attempt, if there is a list.
    model_calls: list[Any] | None = None
    error_code: str | None = None


_current: ContextVar[Work] = ContextVar("work")


def current_work() -> Work:
    return _current.get(None) or Work()


def note_user(user: str | None) -> None:
    """What the current work stores is this user's, and it must store no more after an erasure."""
    if user:
        current_work().users.add(user)


@contextmanager
def doing(work: Work) -> Iterator[Work]:
    token = _current.set(work)
    try:
        yield work
    finally:
        _current.reset(token)
