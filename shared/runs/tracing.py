"""A run in the trace of the request that began it, on whichever instance its steps are taken.

Its own span is sent when it ends. The span's id follows from the run's, so steps can name it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256

from shared.core.telemetry.context import Work, current_work, doing
from shared.core.telemetry.spans import Position, Span, is_recording, position, recording
from shared.runs.entries import Ended, Origin
from shared.runs.log import RunLog
from shared.runs.views import subject_of


def origin() -> Origin:
    request_id, at = current_work().request_id, position()
    return Origin(request_id, at.trace, at.span) if at else Origin(request_id)


@contextmanager
def working_on(log: RunLog, activity: str, epoch: int) -> Iterator[None]:
    labels = {"cortex.workflow": log.created.workflow, "cortex.activity": activity}
    span = Span(activity, "cortex.activity.duration", labels, {"cortex.epoch": epoch})
    span.parent = _position(log) if is_recording() else None
    with doing(_work(log)), recording(span):
        yield


def record_end(log: RunLog, ended: Ended) -> None:
    if not is_recording():
        return
    created, subject, at = log.created, subject_of(log.created), _position(log)
    operation = "invoke_agent" if subject["entity"] else "invoke_workflow"
    labels = {
        "gen_ai.operation.name": operation,
        "cortex.workflow": created.workflow,
        "cortex.run.status": ended.status,
    }
    details = {"gen_ai.agent.name": subject["entity"]}
    name = f"{operation} {subject['entity'] or subject['pathway'] or created.workflow}"
    span = Span(name, "cortex.run.duration", labels, details, id=at.span, started=created.at)
    span.parent = Position(at.trace, created.origin.span)
    with doing(_work(log)), recording(span):
        if ended.error:
            span.fail(ended.error.code)


def _position(log: RunLog) -> Position:
    digits = sha256(f"{log.ref.id} {log.created.at}".encode()).hexdigest()
    return Position(log.created.origin.trace or digits[:32], digits[32:48])


def _work(log: RunLog) -> Work:
    created = log.created
    users = {created.user} if created.user else set()
    work = Work(created.origin.request_id, log.ref.tenant, log.ref.id, None, users, created.at)
    subject = created.task.subject()
    work.thread = subject.thread
    work.entity = subject.entity
    return work
