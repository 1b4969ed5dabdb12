"""Every failure that Cortex reports. A message is safe to show to the caller."""

# Codes that each protocol's error writer has its own words for.
CONTEXT_OVERFLOW, OVERLOADED = "context_length_exceeded", "provider_overloaded"
GUARDRAIL_BLOCKED = "guardrail_blocked"
# What was not found may well be there, in another tenant.
MISSING_IN_TENANT = {
    *("ant_not_found", "batch_not_found", "conversation_not_found", "entity_not_found"),
    *("erasure_not_found", "file_not_found", "memory_not_found", "no_cases", "run_not_found"),
    *("previous_response_not_found", "schedule_not_found", "session_not_found", "set_not_found"),
    *("thread_not_found", "vector_store_not_found", "workspace_not_found"),
}


def searched(tenant: str) -> str:
    return f"Only the tenant '{tenant}' was searched."


class CortexError(Exception):
    """The base of Cortex's errors.

    Attributes:
        message: What went wrong, in words.
        field: The field of the request that is at fault, if any.
        code: A name for programs, such as `thread_busy`.
        status: The HTTP status that goes with it.
    """

    status = 500
    code = "internal_error"

    def __init__(
        self,
        message: str,
        *,
        field: str | None = None,
        code: str | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.code = code or self.code
        self.status = status or self.status
        self.headers: dict[str, str] = {}

    def add_sentence(self, sentence: str) -> None:
        self.message = f"{self.message} {sentence}"
        self.args = (self.message,)


class ConfigError(CortexError):
    """The operator has something to fix before Cortex can start."""

    code = "invalid_config"


class CycleError(ConfigError):
    """Tasks depend on each other in a circle."""


class MissingDependencyError(ConfigError):
    """A task depends on one that does not exist."""


class InvalidRequest(CortexError):
    status = 400
    code = "invalid_request"


class Unauthorized(CortexError):
    status = 401
    code = "invalid_api_key"


class Forbidden(CortexError):
    status = 403
    code = "forbidden"


class NotFound(CortexError):
    status = 404
    code = "not_found"


class Conflict(CortexError):
    status = 409
    code = "conflict"


class Erased(CortexError):
    """The user that this work is for has been erased since it began."""

    status = 410
    code = "user_erased"

    def __init__(self) -> None:
        super().__init__("This user is being erased, or was while this was under way.")
        self.headers["x-should-retry"] = "false"


class TooLarge(CortexError):
    status = 413
    code = "too_large"


class Unavailable(CortexError):
    """A part that Cortex depends on is down or stopping; the same call may work later."""

    status = 503
    code = "unavailable"


class ModelError(CortexError):
    """A model call failed. `status` keeps the failure's meaning for the caller."""

    code = "provider_error"

    def __init__(
        self,
        message: str,
        *,
        status: int = 502,
        transient: bool = False,
        retry_after: float | None = None,
        field: str | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(message, field=field, code=code, status=status)
        self.transient = transient
        self.retry_after = retry_after
        if retry_after is not None:
            self.headers["retry-after"] = str(max(1, round(retry_after)))


class OperatorError(ModelError):
    """The provider refuses Cortex's account or its choice of model, whatever the request.

    `reason` is in the provider's words, which may describe the account. It is for the operator.
    """

    def __init__(self, summary: str, *, reason: str, code: str) -> None:
        super().__init__(f"{summary} The server's operator can see why.", code=code)
        self.summary = summary
        self.reason = reason
        self.headers["x-should-retry"] = "false"

    @property
    def with_reason(self) -> str:
        return f"{self.summary} It said: {self.reason}"

    def reveal(self) -> None:
        self.message = self.with_reason
        self.args = (self.message,)


class RateLimited(CortexError):
    status = 429
    code = "rate_limit_exceeded"


class Overdue(CortexError):
    """The answer would come later than the platform lets a request wait."""

    status = 504
    code = "request_timeout"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.headers["x-should-retry"] = "false"  # It would take as long again.


class LimitReached(CortexError):
    status = 422
    code = "limit_reached"


class MaybeAccepted(ModelError):
    """The provider may have done the work, and will bill for it, so it is not asked again."""

    def __init__(self, cause: ModelError) -> None:
        super().__init__(cause.message, status=cause.status, code=cause.code)
        self.headers["x-should-retry"] = "false"
