"""What a router or a route declares about its callers. Each default is the strict choice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from starlette.requests import HTTPConnection

from functions.api.http.dialect import Dialect

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


@dataclass(frozen=True)
class Policy:
    dialect: Dialect = field(default_factory=Dialect)
    overdue_advice: str = "It may have taken effect."
    is_gateway: bool = False  # Each POST that begins no run goes into the request log.

    # Signing in.
    is_public: bool = False  # No key is asked for, and the caller is `NOBODY`.
    allows_approvers: bool = False  # Only where nothing starts, or one could approve its own calls.
    key_header: str | None = None  # One more place for the key.
    is_for_supabase_users: bool = False  # Their tokens need not be JWTs, and one is required.
    is_oauth_resource: bool = False  # It has metadata of its own, by RFC 9728.
    always_counts: bool = False  # Against the key's rate, as a POST does.
    # What stops, denies or revokes is never refused for the key's rate.
    only_stops: bool = False
    may_stop: bool = False  # The route calls `Call.check_rate` for any request that does more.

    # Reading the request.
    allows_any_query: bool = False
    body_names_user: bool = True  # False if the body is streamed, or its `user` means another.
    max_body_bytes: int | None = None  # In place of the setting.


USUAL = Policy()


def policy(**changes: Any) -> Callable[[Endpoint], Endpoint]:
    """Where one route differs from its router. It goes below the router's decorator."""

    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["policy_changes"] = changes
        return endpoint

    return mark


def policy_of(request: HTTPConnection) -> Policy:
    """A socket has the usual one, as does a path that no route matches."""
    return getattr(request.scope.get("route"), "policy", USUAL)
