"""Who a request acts as."""

from dataclasses import dataclass, replace
from typing import Literal

from shared.errors import InvalidRequest

DEFAULT_TENANT = "default"
SYSTEM_TENANT = "_system"
MAX_USER_LENGTH = 256


@dataclass(frozen=True, slots=True)
class Principal:
    tenant: str
    role: Literal["operator"]
    user: str | None = None

    def acting_for(self, user: str | None) -> "Principal":
        if not user:
            return self
        if len(user) > MAX_USER_LENGTH:
            raise InvalidRequest(f"user: longer than {MAX_USER_LENGTH} characters", field="user")
        if self.user not in (None, user):
            raise InvalidRequest("user: differs from the x-cortex-user header", field="user")
        return replace(self, user=user)

    def may_see(self, owner: str | None) -> bool:
        """Acting for a user narrows the tenant's records to that user's own."""
        return self.user is None or self.user == owner
