"""Where a run's news is sent."""

from base64 import b64decode
from typing import Literal

from pydantic import Field, field_validator

from shared.config.section import HttpUrl, Section

PREFIX = "whsec_"


class WebhookConfig(Section):
    """An address that is told of runs.

    The body is `{type, timestamp, tenant, data}`, where the type is such as `run.waiting` and
    `data` is the run. Anything but a 2xx is tried eight more times over 20 hours, through restarts.
    A delivery may come twice or out of order, and its `webhook-id` stays the same.
    """

    url: HttpUrl
    """Where to post."""
    secret: str = Field(min_length=16)
    """What signs each delivery, as Standard Webhooks describes. It has 16 characters or more. One
    that does not begin with `whsec_` is used as it is.
    """
    events: list[Literal["waiting", "completed", "failed", "cancelled"]] = [
        "waiting",
        "completed",
        "failed",
    ]
    """The changes of a run that are sent."""

    @field_validator("secret")
    @classmethod
    def _can_sign(cls, secret: str) -> str:
        try:
            signing_key(secret)
        except ValueError:
            raise ValueError(f"should be base64 after {PREFIX}") from None
        return secret


def signing_key(secret: str) -> bytes:
    if not secret.startswith(PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(PREFIX).rstrip("=")
    return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
