"""A provider's failure, in terms that keep its meaning for our caller."""

from typing import Any

from shared.errors import ModelError

MAX_MESSAGE_LENGTH = 2000
CALLERS_FAULT = {400, 413, 422}


def provider_failure(status: int | None, body: Any, retry_after: float | None = None) -> ModelError:
    """`status` is None for an error inside a stream, whose body may then carry one."""
    error = body.get("error", body) if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {"message": error}
    message = str(details.get("message") or details.get("detail") or error)[:MAX_MESSAGE_LENGTH]
    code, field = details.get("code"), details.get("param")
    if status is None:
        status = code if isinstance(code, int) and 400 <= code < 600 else 502
    if status in (401, 403):
        # As a 401 this would blame the caller's key, and providers quote parts of ours.
        return ModelError(
            f"The provider refused Cortex's credentials (status {status}). "
            "The operator should check this model's key.",
            code="provider_credentials",
        )
    ours = status if status in CALLERS_FAULT or status == 429 else 502
    return ModelError(
        message if ours == status != 502 else f"The provider failed (status {status}): {message}",
        status=504 if status in (408, 504) else ours,
        transient=status in (408, 429) or status >= 500,
        retry_after=retry_after,
        field=field if isinstance(field, str) else None,
        code=code if isinstance(code, str) else None,
    )


def cut_off() -> ModelError:
    return ModelError("The provider's answer broke off.", transient=True, code="answer_cut_off")
