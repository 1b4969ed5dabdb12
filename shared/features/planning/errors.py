"""The failures that Python callers tell apart."""

from shared.core.errors import CortexError, RateLimited
from shared.runs.entries import Failure


class SessionLimit(RateLimited):
    """A session cannot begin, because too many are running."""

    code = "session_limit"


class TaskFailed(CortexError):
    """A task that the session needed has failed."""

    code = "task_failed"


class TaskTimedOut(TaskFailed):
    """A task, or the whole session, ran out of time."""

    code = "task_timed_out"


class ToolUnavailable(CortexError):
    """A tool could not be reached, or its call failed."""

    code = "tool_unavailable"


class ApprovalDenied(CortexError):
    """A person denied a tool call."""

    code = "approval_denied"


class QuotaExceeded(CortexError):
    """A budget or a quota is used up."""

    code = "budget_exceeded"


ERRORS_BY_CODE: dict[str, type[CortexError]] = {
    kind.code: kind
    for kind in (TaskFailed, TaskTimedOut, ToolUnavailable, ApprovalDenied, QuotaExceeded)
}
ERRORS_BY_CODE["session_timed_out"] = TaskTimedOut


def error_for(failure: Failure, otherwise: type[CortexError]) -> CortexError:
    kind = ERRORS_BY_CODE.get(failure.code, otherwise)
    return kind(failure.message, code=failure.code, status=failure.status)
