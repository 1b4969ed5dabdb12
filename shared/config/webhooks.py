"""Where a run's news is sent."""

from base64 import b64decode
from typing import Literal

from pydantic import Field, field_validator

from shared.config.section import HttpUrl, Section

PREFIX = "whsec_"


class WebhookConfig(Section):
    url: HttpUrl
    secret: str = Field(min_length=16)
    events: list[Literal["waiting", "completed", "failed", "cancelled"]] = [
        "waiting",
        "completed",
        "failed",
    ]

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
